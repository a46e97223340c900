"""Full shuffles of archives that are far larger than the chunk cache."""

import os
import shutil
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import mnist_store
from benchmarks.archives import tensorstores
from benchmarks.data import Data, repeated
from benchmarks.race import BATCH, US, Result, race

_AT_ONCE = 4096
_TENSORSTORE, _IDX = "TensorStore, 4,096 rows a read", "the same rows as IDX"


def results(data: Data) -> Iterator[Result]:
    for times in map(int, os.environ.get("SHUFFLED_TIMES", "20 213").split()):
        with repeated(data, times) as folder:
            archive = data.root / "large.zarr"
            mnist_store.convert(folder, archive)
            yield from _on_disk(data, folder, archive, f"{times * 0.047:.2g} GB")
            shutil.rmtree(archive)
            _clear()


def _clear() -> None:
    shutil.rmtree(os.environ["MNIST_STORE_CACHE"], ignore_errors=True)


def _ours(source: Any, **order: Any) -> Iterator[Any]:
    train = mnist_store.open(source)["train"]
    return iter(train.batches(BATCH, shuffle=True, **order))


def _scattered(archive: Path, count: int) -> Iterator[Any]:
    """Only a part of an epoch, as its speed does not change."""
    stores = tensorstores(archive)
    for rows in np.random.default_rng().choice(count, (8, _AT_ONCE), replace=False):
        yield [read.result() for read in [store[np.sort(rows)].read() for store in stores]]


def _rates(data: Data, contestants: dict[str, Any], **options: Any) -> dict[str, float]:
    images, labels = data.arrays()
    known = {image.tobytes(): label for image, label in zip(images, labels, strict=True)}
    counts: dict[str, int] = {}

    def check(started: tuple[str, Iterator[Any]]) -> None:
        for x, y in islice(started[1], 3):
            assert [known[np.asarray(image).tobytes()] for image in x] == list(y)

    def finish(started: tuple[str, Iterator[Any]]) -> None:
        counts[started[0]] = sum(len(labels) for _, labels in started[1])

    named = {name: lambda name=name, run=run: (name, run()) for name, run in contestants.items()}
    seconds = race(named, check, finish=finish, **options)
    return {name: counts[name] / seconds[name] / 1e3 for name in seconds}


def _on_disk(data: Data, folder: Path, archive: Path, size: str) -> Iterator[Result]:
    count = len(mnist_store.open(folder)["train"])
    first = {US: partial(_ours, archive), _TENSORSTORE: partial(_scattered, archive, count)}
    rates = _rates(data, first, before=_clear)
    yield Result(f"First shuffled epoch, {size}", "k rows/s", rates, {_TENSORSTORE: (15, 30)})
    for title, order in {"shuffled": {}, "weighted": {"weights": np.ones(count)}}.items():
        later = {US: partial(_ours, archive, **order), _IDX: partial(_ours, folder, **order)}
        rates = _rates(data, later)
        yield Result(f"Later {title} epoch, {size}", "k rows/s", rates, {_IDX: (0.8, 1)})
