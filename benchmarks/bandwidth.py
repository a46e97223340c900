"""The bytes that each epoch reads and writes in a second, beside a plain copy on every core."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import mnist_store
from benchmarks.data import MEAN, STD, Data, repeated
from benchmarks.race import BATCH, US, Result, exhaust, race
from mnist_store import augment

_COPY = "copying 470 MB on every core"
_SIMCLR = [
    augment.RandomResizedCrop(32),
    augment.RandomHorizontalFlip(),
    augment.RandomApply([augment.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8),
    augment.RandomGrayscale(0.2),
]


def results(data: Data) -> Iterator[Result]:
    images, labels = data.arrays()
    grey = np.pad(images[:50_000], ((0, 0), (2, 2), (2, 2)))
    colour = mnist_store.Dataset.from_arrays(
        np.stack([grey, grey // 2, ~grey], -1), labels[:50_000]
    )
    digits = mnist_store.open(data.folder)["train"]
    colour_floats = colour.normalize(MEAN, STD).channels_first()
    cifar = [augment.RandomCrop(32, padding=4), augment.RandomHorizontalFlip(), augment.Cutout(8)]
    affine = augment.RandomAffine(15, (0.1, 0.1), (0.9, 1.1), interpolation="bilinear")
    with repeated(data, 10) as folder:
        large = mnist_store.open(folder)["train"]
        epochs = {
            "shuffled bytes, 470 MB": (large, large, None),
            "shuffled float32": (digits, digits.normalize(), None),
            "CIFAR recipe": (colour, colour_floats, cifar),
            "digit recipe": (digits, digits.normalize(MEAN[0], STD[0]), affine),
            "SimCLR's two views": (colour, colour_floats, augment.Views(_SIMCLR, _SIMCLR)),
        }
        source = np.array(large.images)
        for name, (stored, dataset, steps) in epochs.items():
            loader = dataset.batches(BATCH, shuffle=True, augment=steps)
            views = 2 if isinstance(steps, augment.Views) else 1
            nbytes = views * (stored.images.nbytes + dataset.images.nbytes)
            yield _beside_a_copy(name, loader, nbytes, source)


def _beside_a_copy(
    name: str, loader: mnist_store.Loader, nbytes: int, source: np.ndarray
) -> Result:
    cores, target = len(os.sched_getaffinity(0)), np.empty_like(source)
    parts = np.array_split(target, cores), np.array_split(source, cores)
    with ThreadPoolExecutor(cores) as pool:
        contestants = {US: loader.__iter__, _COPY: lambda: pool.map(np.copyto, *parts)}
        seconds = race(contestants, exhaust, finish=exhaust)
    assert np.array_equal(target, source)
    figures = {US: nbytes / seconds[US] / 1e9, _COPY: 2 * source.nbytes / seconds[_COPY] / 1e9}
    return Result(f"Share of the memory's bandwidth: {name}", "GB/s", figures, {})
