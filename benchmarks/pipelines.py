"""Today's recipes against other libraries."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from itertools import chain, count, islice
from typing import Any

import numpy as np
import torch
import torchvision
from torch.utils.data import DataLoader
from torchvision import transforms as v1

import mnist_store
from benchmarks.data import MEAN, STD, Data, by_take, normalized
from benchmarks.race import BATCH, US, Result, race
from mnist_store import augment

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
_FLOATS = [v1.ToTensor(), v1.Normalize(MEAN.tolist(), STD.tolist())]
_JITTER = v1.RandomApply([v1.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8)
_SIMCLR = [v1.RandomResizedCrop(32), v1.RandomHorizontalFlip(), _JITTER, v1.RandomGrayscale(0.2)]


class _Twice:
    def __init__(self, transform: Any) -> None:
        self.transform = transform

    def __call__(self, image: Any) -> list[Any]:
        return [self.transform(image), self.transform(image)]


_RECIPES = {
    "TrivialAugmentWide": ([v1.TrivialAugmentWide()], 1),
    "RandAugment": ([v1.RandAugment()], 1),
    "SimCLR's two views": (_SIMCLR, 2),
}


def results(data: Data) -> Iterator[Result]:
    digits, labels = (array[:20_480] for array in data.arrays())
    grey = np.pad(digits, ((0, 0), (2, 2), (2, 2)))
    images = np.stack([grey, grey // 2, ~grey], -1)
    ours = mnist_store.Dataset.from_arrays(images, labels).normalize(MEAN, STD).channels_first()
    for name, (steps, views) in _RECIPES.items():
        theirs = v1.Compose([*steps, *_FLOATS])
        recipe, theirs = (
            (steps, theirs) if views == 1 else (augment.Views(steps, steps), _Twice(theirs))
        )
        contestants = {
            US: ours.batches(BATCH, shuffle=True, augment=recipe).__iter__,
            "torchvision, two workers": _two_workers(images, labels, theirs),
            **_others(name, images, labels, views),
        }
        yield _rates(name, contestants).against_best(contestants.keys() - {US}, 10, 30)


def _two_workers(images: Any, labels: Any, transform: Any) -> Any:
    """Coloured digits stand in for CIFAR's files. torchvision is slow enough for a part of them."""
    dataset = torchvision.datasets.CIFAR10.__new__(torchvision.datasets.CIFAR10)
    dataset.data, dataset.targets = images[:4096], labels[:4096].tolist()
    dataset.transform, dataset.target_transform = transform, None
    return DataLoader(dataset, BATCH, shuffle=True, num_workers=2, persistent_workers=True).__iter__


def _rates(job: str, contestants: dict[str, Any]) -> Result:
    """The libraries' policies differ in detail, so the check is of form and rough brightness."""
    counts, means = {}, []
    torch.manual_seed(0)  # or Kornia's few draws, one a batch, could fail the check by chance

    def check(started: tuple[str, Iterator[Any]]) -> None:
        batches = [np.asarray(x[0] if isinstance(x, list | tuple) else x) for x, _ in started[1]]
        counts[started[0]] = sum(map(len, batches))
        means.append(np.mean([batch.mean() for batch in batches]))
        assert batches[0].dtype == np.float32 and abs(means[-1] - means[0]) < 0.35, (job, means)

    named = {name: lambda name=name, run=run: (name, run()) for name, run in contestants.items()}
    seconds = race(named, check, finish=lambda started: sum(1 for _ in started[1]), seconds_each=2)
    return Result(job, "images/s", {name: counts[name] / seconds[name] for name in seconds}, {})


def _others(recipe: str, images: np.ndarray, labels: np.ndarray, views: int) -> dict[str, Any]:
    """Albumentations has neither policy. Kornia picks a policy's changes once for a whole batch."""
    import albumentations
    from kornia import augmentation as kornia

    def batched(change: Callable[[np.ndarray], Any]) -> Iterator[Any]:
        return (
            ([change(x) for _ in range(views)], y) for x, y in islice(by_take(images, labels), 8)
        )

    if views == 2:
        jitter = kornia.ColorJiggle(0.4, 0.4, 0.4, 0.1, p=0.8)
        crop = kornia.RandomResizedCrop((32, 32), cropping_mode="resample")
        steps = torch.nn.Sequential(
            crop, kornia.RandomHorizontalFlip(), jitter, kornia.RandomGrayscale(p=0.2)
        )
    else:
        steps = (
            kornia.auto.RandAugment(2, 9)
            if recipe == "RandAugment"
            else kornia.auto.TrivialAugment()
        )

    @torch.no_grad()
    def by_kornia(x: np.ndarray) -> Any:
        return _FLOATS[1](steps(torch.from_numpy(x).permute(0, 3, 1, 2).contiguous() / 255))

    found: dict[str, Any] = {"Kornia": partial(batched, by_kornia)}
    if views == 2:
        theirs = albumentations.Compose(
            [
                albumentations.RandomResizedCrop((32, 32)),
                albumentations.HorizontalFlip(),
                albumentations.ColorJitter(0.4, 0.4, 0.4, 0.1, p=0.8),
                albumentations.ToGray(p=0.2),
            ]
        )

        def change(picture: Any) -> np.ndarray:
            return normalized(theirs(image=np.asarray(picture))["image"].transpose(2, 0, 1)[None])[
                0
            ]

        found["Albumentations, two workers"] = _two_workers(images, labels, _Twice(change))
    if find_spec("nvidia") and find_spec("nvidia.dali"):
        found["DALI on the CPU"] = _dali(recipe, images, labels, views)
    return found


def _dali(recipe: str, images: np.ndarray, labels: np.ndarray, views: int) -> Any:
    from nvidia.dali import fn, pipeline_def
    from nvidia.dali.auto_aug import rand_augment, trivial_augment

    def view(x: Any) -> Any:
        if recipe == "RandAugment":
            x = rand_augment.rand_augment(x, 2, 9, shape=[32, 32], fill_value=0)
        elif views == 1:
            x = trivial_augment.trivial_augment_wide(x, fill_value=0)
        else:
            x = fn.flip(fn.random_resized_crop(x, size=32), horizontal=fn.random.coin_flip())
            amounts = {
                name: fn.random.uniform(range=(0.6, 1.4))
                for name in ("brightness", "contrast", "saturation")
            }
            amounts["saturation"] *= fn.random.coin_flip(probability=0.8)  # for grey
            x = fn.color_twist(x, hue=fn.random.uniform(range=(-36, 36)), **amounts)
        return fn.crop_mirror_normalize(x, mean=(255 * MEAN).tolist(), std=(255 * STD).tolist())

    @pipeline_def(batch_size=BATCH, num_threads=2, device_id=None, enable_conditionals=True)
    def graph() -> Any:
        x, y = fn.external_source(endless, 2, layout=["HWC", ""])
        return y, *[view(x) for _ in range(views)]

    endless = chain.from_iterable(by_take(images, labels) for _ in count())
    pipeline = graph()
    return lambda: (
        ([x.as_array() for x in xs], y) for y, *xs in (pipeline.run() for _ in range(16))
    )
