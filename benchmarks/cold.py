"""Large files that are not in the page cache."""

import gc
import os
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import mnist_store
from benchmarks.data import IMAGES, Data, evict, memmaps, repeated, shuffled_indices
from benchmarks.race import BATCH, US, Result

_SET_BYTES = 60_000 * 784
_BARE, _SEQUENTIAL = "np.memmap", "sequential read"


def results(data: Data) -> Iterator[Result]:
    with repeated(data, 64) as folder:
        yield from _races(data, folder, "Cold 3 GB, first second", 1, (10, None))
        yield from _races(data, folder, "Cold 3 GB, whole epoch", np.inf, None)


def beyond_memory(data: Data) -> Iterator[Result]:
    times = int(1.3 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / _SET_BYTES)
    if shutil.disk_usage(data.root).free < 1.2 * times * _SET_BYTES:
        print("Skipped: the disk has no room for a file larger than memory.")
        return
    with repeated(data, times) as folder:
        title = f"Cold {times * _SET_BYTES / 1e9:.0f} GB (beyond memory), first 30 s"
        yield from _races(data, folder, title, 30, (30, 200))


def _races(
    data: Data, folder: Path, title: str, seconds: float, aims: tuple[int, int | None] | None
) -> Iterator[Result]:
    def ours(shuffle: Any) -> Iterator[Any]:
        dataset = mnist_store.open(folder)["train"]
        return (
            (b.indices, *b[:2]) for b in dataset.batches(BATCH, shuffle=shuffle, with_indices=True)
        )

    def bare() -> Iterator[Any]:
        images, labels = memmaps(folder)
        return ((rows, images[rows], labels[rows]) for rows in shuffled_indices(len(labels)))

    def sequential() -> Iterator[Any]:
        buffer = np.empty((4096, 784), np.uint8)
        with (folder / IMAGES).open("rb", buffering=0) as file:
            while count := file.readinto(buffer):
                yield [range(count // 784)]

    runs = {"full": partial(ours, True), "block": partial(ours, "block"), _BARE: bare}
    for run in runs.values():
        _check(run, *data.arrays())
    runs[_SEQUENTIAL] = sequential
    turns = [[_rate(run, folder, seconds) for run in runs.values()] for _ in range(3)]
    full, block, *peers = map(statistics.median, zip(*turns, strict=True))
    figures = dict(zip((_BARE, _SEQUENTIAL), peers, strict=True))
    targets = {_BARE: (4, aims[0])} if aims else {}
    yield Result(f"{title}, full shuffle", "images/s", {US: full, _BARE: peers[0]}, targets)
    targets = {_BARE: (25, aims[1]), _SEQUENTIAL: (0.25, 0.8)} if aims else {}
    yield Result(f"{title}, block shuffle", "images/s", {US: block, **figures}, targets)


def _check(run: Callable[[], Iterator[Any]], images: np.ndarray, labels: np.ndarray) -> None:
    for rows, x, y in islice(run(), 10):
        assert (x == images[rows % len(images)]).all() and (y == labels[rows % len(images)]).all()


def _rate(run: Callable[[], Iterator[Any]], folder: Path, seconds: float) -> float:
    gc.collect()
    evict(folder)
    count, start = 0, time.perf_counter()
    for batch in run():
        count, elapsed = count + len(batch[0]), time.perf_counter() - start
        if elapsed > seconds:
            break
    return count / elapsed
