"""What a program written against a release can observe.

`python -m tests.support.released`, run on a release, prints the record in `tests/fixtures`.
"""

import hashlib
import inspect
import json

import numpy as np

import mnist_store
from mnist_store import Dataset, augment, compat
from tests.support.public import members

_MADE_BY_USERS = ("IdxWriter", "Report", "TorchDataset", "TorchLoader")


def signatures(module):
    """Each public callable's parameters, as [name, kind, default]."""
    found = {}
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.isfunction(value) or name in _MADE_BY_USERS:
            found[name] = _parameters(value)
        if inspect.isclass(value):
            for member in (key for key in members(value) if not key.startswith("_")):
                own = getattr(value, member)
                found[f"{name}.{member}"] = _parameters(own) if callable(own) else []
    return found


def _parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, repr(p.default)] for p in parameters]


def _digest(batches):
    digest = hashlib.sha256()
    for array in (np.asarray(member) for batch in batches for member in batch):
        digest.update(f"{array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()[:16]


def _stamp_draws(images, rng):
    """Raw bits, which unlike NumPy's distributions are the same in every version."""
    return images + (rng.bit_generator.random_raw(len(images)) % 7).reshape(-1, 1, 1).astype("u1")


def behaviours():
    """A digest of the values of each view, split and loader."""
    grey = mnist_store.fetch("sample")["train"]
    pixels, labels = grey[:60]
    colour = Dataset.from_arrays(np.stack([pixels, pixels // 2, ~pixels], -1), labels)
    planar = Dataset.from_arrays(np.moveaxis(colour[:].images, -1, 1), labels)
    bands = Dataset.from_arrays(pixels.reshape(60, -1)[:, :384].reshape(60, 8, 8, 6), labels)
    long = Dataset.from_arrays(np.arange(300_000, dtype=np.int32)[:, None], np.zeros(300_000, "u1"))
    mean, std = (0.49, 0.48, 0.45), (0.25, 0.24, 0.26)
    views = {
        "normalize": grey.normalize(),
        "standardize": grey.normalize(0.1307, 0.3081).channels_first(),
        "colour": colour.normalize(mean, std),
        "colour, then planes": colour.normalize(mean, std).channels_first(),
        "planes, then colour": colour.channels_first().normalize(mean, std).flatten(),
        "stored planes": planar.normalize(mean, std).channels_first().transpose(),
        "six bands": bands.normalize(np.arange(6) / 8).transpose(),
        "volume": Dataset.from_arrays(pixels[:56].reshape(2, 28, 28, 28), [0, 1]).channels_first(),
        "to_uint8": grey.normalize().to_uint8().transpose().flatten().one_hot(),
        "map": grey.map(lambda x: x[:, ::2] // 3, lambda y: y * 100).select([5, 1, 5]),
        "concat": mnist_store.concat([grey.select(slice(9, None, -2)), grey]).normalize(),
        "split": grey.split(0.8)[1],
        "shuffled split": grey.split(100, shuffle=True, seed=3)[0],
        "stratified split": grey.split(0.25, stratify=True)[0],
        "shuffled, stratified split": grey.split(0.25, shuffle=True, stratify=True, seed=1)[0],
        "long split": long.split(0.01, shuffle=True, stratify=True)[0],
    }
    found = {}
    for name, view in views.items():
        found[name] = _digest([view[:], view[1], view[[1, 0]]])
        found[f"{name}, in batches"] = _digest(view.batches(7, shuffle=True, seed=1))
    for shuffle in (False, True, "block"):
        for rank, ranks in ((0, 1), (2, 3)):
            options = {"shuffle": shuffle, "seed": 5, "rank": rank, "world_size": ranks}
            loader = grey.batches(96, **options, augment=_stamp_draws, with_indices=True)
            found[f"two epochs, {options}"] = _digest([*loader, *loader])
            found[f"a long epoch, {options}"] = _digest(long.batches(5000, **options, epoch=2))
    return found


def augmentations():
    """A digest of a seeded epoch under each kind of step."""
    pixels, labels = mnist_store.fetch("sample")["train"][:60]
    colour = Dataset.from_arrays(np.stack([pixels, pixels // 2, ~pixels], -1), labels)
    recipes = {
        "crop, flip and cutout": [
            augment.RandomCrop(28, 4),
            augment.RandomHorizontalFlip(),
            augment.Cutout(9),
        ],
        "affine": augment.RandomAffine(15, (0.1, 0.1), (0.9, 1.1), interpolation="bilinear"),
        "shear": augment.RandomAffine(30, shear=(-10, 10, -20, 20)),
        "elastic": augment.ElasticTransform(34, 4),
        "resized crop": augment.RandomResizedCrop(20),
        "jitter": augment.ColorJitter(0.4, 0.4, 0.4, 0.1),
        "policy": augment.RandAugment(),
    }
    return {
        name: _digest(colour.batches(16, shuffle=True, seed=2, augment=recipe))
        for name, recipe in recipes.items()
    }


if __name__ == "__main__":
    from mnist_store import torch

    modules = {module.__name__: signatures(module) for module in (mnist_store, compat, torch)}
    record = {"signatures": modules, "behaviours": behaviours(), "augmentations": augmentations()}
    print(json.dumps(record, separators=(",", ":")))
