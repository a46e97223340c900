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
_BARE, _BLOCKS, _SEQUENTIAL = "shuffled np.memmap", "block loop by hand", "sequential read"
_WHOLE, _RUNS = "np.fromfile, then take", "random runs, only read"


def results(data: Data) -> Iterator[Result]:
    with repeated(data, 64) as folder:
        yield from _races(data, folder, "Cold 3 GB, first 2 s", 2, {_BARE: (4, 10)})
        yield from _races(data, folder, "Cold 3 GB, whole epoch", np.inf, {_WHOLE: (0.9, 1.3)})


def beyond_memory(data: Data) -> Iterator[Result]:
    times = int(1.3 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / _SET_BYTES)
    if shutil.disk_usage(data.root).free < 1.2 * times * _SET_BYTES:
        print("Skipped: the disk has no room for a file larger than memory.")
        return
    with repeated(data, times) as folder:
        title = f"Cold {times * _SET_BYTES / 1e9:.0f} GB (beyond memory), first 10 s"
        targets = {_BARE: (50, 100), _SEQUENTIAL: (0.65, 0.9), _BLOCKS: (1.2, 2)}
        yield from _races(data, folder, title, 10, targets)


def _ours(folder: Path, shuffle: Any) -> Iterator[Any]:
    dataset = mnist_store.open(folder)["train"]
    return ((b.indices, *b[:2]) for b in dataset.batches(BATCH, shuffle=shuffle, with_indices=True))


def _bare(folder: Path) -> Iterator[Any]:
    images, labels = memmaps(folder)
    return ((rows, images[rows], labels[rows]) for rows in shuffled_indices(len(labels)))


def _read_whole(folder: Path) -> Iterator[Any]:
    images = np.fromfile(folder / IMAGES, np.uint8, offset=16).reshape(-1, 28, 28)
    labels = np.array(memmaps(folder)[1])
    return ((rows, images.take(rows, 0), labels[rows]) for rows in shuffled_indices(len(labels)))


def _sequential(folder: Path) -> Iterator[Any]:
    buffer = np.empty((4096, 784), np.uint8)
    with (folder / IMAGES).open("rb", buffering=0) as file:
        while count := file.readinto(buffer):
            yield [range(count // 784)]


def _windows(folder: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows and images of 1,024 runs of 64 rows at a time, with a hint for each run."""
    window = np.empty((1024, 64, 28, 28), np.uint8)
    shuffled = np.random.permutation(len(memmaps(folder)[1]) // 64)
    with (folder / IMAGES).open("rb", buffering=0) as file:
        for first in range(0, len(shuffled), 1024):
            runs = np.sort(shuffled[first : first + 1024])
            offsets = (16 + runs * window[0].nbytes).tolist()
            for offset in offsets:
                os.posix_fadvise(file.fileno(), offset, window[0].nbytes, os.POSIX_FADV_WILLNEED)
            for run, offset in zip(window, offsets, strict=False):
                os.preadv(file.fileno(), [run], offset)
            yield np.add.outer(runs * 64, np.arange(64)).ravel(), window.reshape(-1, 28, 28)


def _by_blocks(folder: Path) -> Iterator[Any]:
    labels = np.asarray(memmaps(folder)[1])
    for rows, images in _windows(folder):
        for places in shuffled_indices(len(rows)):
            yield rows[places], images.take(places, 0), labels[rows[places]]


def _races(
    data: Data, folder: Path, title: str, seconds: float, targets: dict[str, Any]
) -> Iterator[Result]:
    runs = {
        "full": partial(_ours, folder, True),
        "block": partial(_ours, folder, "block"),
        _BARE: partial(_bare, folder),
        _BLOCKS: partial(_by_blocks, folder),
    }
    if seconds == np.inf:
        runs[_WHOLE] = partial(_read_whole, folder)
    for run in runs.values():
        _check(run, *data.arrays())
    runs |= {_SEQUENTIAL: partial(_sequential, folder), _RUNS: partial(_windows, folder)}
    turns = [{name: _rate(run, folder, seconds) for name, run in runs.items()} for _ in range(3)]
    rates = {name: statistics.median(turn[name] for turn in turns) for name in runs}
    for order, peers in {"full": (_BARE, _WHOLE), "block": (_BLOCKS, _RUNS, _SEQUENTIAL)}.items():
        figures = {US: rates[order]} | {peer: rates[peer] for peer in peers if peer in rates}
        yield Result(f"{title}, {order} shuffle", "images/s", figures, targets)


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
