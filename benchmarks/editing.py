"""Changing an archive of 600,000 images, and how that grows with its size and age."""

import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any
from unittest import mock

import lance
import numpy as np
import pyarrow as arrow

import mnist_store
from benchmarks.data import Data
from benchmarks.race import US, Result, race, scaled

_AGAIN = "converting it all again"
_LANCE = "Lance"
_LANCE_FLUSHED = "Lance, flushed"
_FIRST = "the first append to 600,000"


def _as_arrow(images: np.ndarray, labels: np.ndarray, first: int) -> arrow.Table:
    pixels = arrow.FixedSizeListArray.from_arrays(images.reshape(-1), 784)
    return arrow.table({"id": first + np.arange(len(labels)), "image": pixels, "label": labels})


def _append(path: Path, added: mnist_store.Dataset) -> mnist_store.Dataset:
    with mnist_store.edit(path) as splits:
        splits["train"] = mnist_store.concat([splits["train"], added])
    return mnist_store.open(path)["train"]


def _remove(archive: Path) -> None:
    shutil.rmtree(archive, ignore_errors=True)
    shutil.rmtree(f"{archive}.versions", ignore_errors=True)


def _flushed(folder: Path, change: Callable[[], object]) -> Callable[[], object]:
    """Lance leaves its new files to the system. This forces them onto the disk, as ours are."""

    def run() -> object:
        before = {path for inner in folder.iterdir() if inner.is_dir() for path in inner.iterdir()}
        result = change()
        after = {path for inner in folder.iterdir() if inner.is_dir() for path in inner.iterdir()}
        new = after - before
        for path in (*new, *{path.parent for path in new}):
            descriptor = os.open(path, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)
        return result

    return run


def _unflushed(change: Callable[[], object]) -> Callable[[], object]:
    """No option of ours does this. It shows what the flushes cost."""

    def run() -> object:
        with mock.patch("os.fsync", lambda descriptor: None):
            return change()

    return run


def _against_lance(
    job: str, contestants: dict[str, Any], folder: Path, check: Callable[[Any], None], floor: float
) -> Iterator[Result]:
    """As each comes, when only we flush. Then with both flushing, and with neither."""
    more = {_LANCE_FLUSHED: _flushed(folder, contestants[_LANCE]), "": _unflushed(contestants[US])}
    figures = scaled(race(contestants | more, check), 1e3)
    unflushed = {US: figures.pop(""), _LANCE: figures[_LANCE]}
    yield Result(job, "ms", figures, {_LANCE: (floor, 1)})
    yield Result(f"{job}, without our flushes", "ms", unflushed, {})


def _growth(root: Path, whole: mnist_store.Dataset, added: mnist_store.Dataset) -> Iterator[Result]:
    """Each turn appends to fresh links to the same archive, and to its past if it has one."""
    small, large, aged = (root / f"{name}.zarr" for name in ("small", "large", "aged"))
    mnist_store.convert(whole, small)
    mnist_store.convert(mnist_store.concat([whole] * 10), large)
    shutil.copytree(small, aged, copy_function=os.link)
    for _ in range(199):
        _append(aged, added)
    turn = root / "turn"

    def reset(*archives: Path) -> None:
        shutil.rmtree(turn, ignore_errors=True)
        for folder in (path for archive in archives for path in root.glob(f"{archive.name}*")):
            shutil.copytree(folder, turn / folder.name, copy_function=os.link)
        os.sync()

    def check(result: mnist_store.Dataset) -> None:
        assert len(result) in (601_000, 800_000, 6_001_000)
        assert (result[-1][0] == added[-1][0]).all()

    for job, archive in (("Append 1,000 rows to 6,000,000", large), ("The 200th append", aged)):
        contestants = {
            US: partial(_append, turn / archive.name, added),
            _FIRST: partial(_append, turn / small.name, added),
        }
        seconds = race(contestants, check, before=partial(reset, small, archive))
        yield Result(job, "ms", scaled(seconds, 1e3), {_FIRST: (0.5, 1)})
    for path in (small, large, aged, turn):
        _remove(path)


def results(data: Data) -> Iterator[Result]:
    """Each turn changes the same archives further."""
    images, labels = data.arrays()
    whole = mnist_store.concat([mnist_store.open(data.folder)["train"]] * 10)
    ours, again, theirs = (data.root / name for name in ("edited.zarr", "again.zarr", "a.lance"))
    mnist_store.convert(whole, ours)
    parts = [_as_arrow(images, labels, n * len(labels)) for n in range(10)]
    lance.write_dataset(arrow.concat_tables(parts), theirs)
    added = mnist_store.Dataset.from_arrays(images[:1000], labels[:1000])
    added_table = _as_arrow(images[:1000], labels[:1000], len(whole))

    def by_converting(dataset: mnist_store.Dataset) -> mnist_store.Dataset:
        return mnist_store.convert(dataset, again, overwrite=True)["train"]

    def check_append(result: object) -> None:
        if isinstance(result, mnist_store.Dataset):
            length, last = len(result), result[-1][0].ravel()
        else:
            length = result.count_rows()
            last = result.take([length - 1])["image"][0].as_py()
        assert length - len(whole) in (1000, 2000) and (last == images[999].ravel()).all()

    contestants = {
        US: partial(_append, ours, added),
        _AGAIN: lambda: by_converting(mnist_store.concat([whole, added])),
        _LANCE: lambda: lance.write_dataset(added_table, theirs, mode="append"),
    }
    job = "Append 1,000 rows to 600,000"
    yield from _against_lance(job, contestants, theirs, check_append, 0.2)

    rows, values = np.arange(20) * 29_000, (10 + n % 100 for n in count())
    where = f"id IN ({', '.join(map(str, rows))})"

    def fixed(dataset: mnist_store.Dataset) -> mnist_store.Dataset:
        corrected = np.array(dataset.labels)
        corrected[rows] = next(values)
        return dataset.with_labels(corrected)

    def fix() -> mnist_store.Dataset:
        with mnist_store.edit(ours) as splits:
            splits["train"] = fixed(splits["train"])
        return mnist_store.open(ours)["train"]

    def fix_by_lance() -> object:
        lance.dataset(theirs).update({"label": str(next(values))}, where)
        return lance.dataset(theirs)

    def check_fix(result: object) -> None:
        is_ours = isinstance(result, mnist_store.Dataset)
        assert ((result.labels > 9).sum() if is_ours else result.count_rows("label > 9")) == 20

    contestants = {US: fix, _AGAIN: lambda: by_converting(fixed(whole)), _LANCE: fix_by_lance}
    yield from _against_lance("Fix 20 labels of 600,000", contestants, theirs, check_fix, 0.5)
    for path in (ours, again, theirs):
        _remove(path)
    yield from _growth(data.root, whole, added)
