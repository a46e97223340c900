"""What a long past costs: on the disk, in the next edit, and to a reader."""

import shutil
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

import mnist_store
from benchmarks.data import Data
from benchmarks.race import US, Result, race, scaled

_YOUNG = "an archive with no past"
_PRESENT = "the present"


def _megabytes(*folders: Path) -> float:
    """As `du` counts them."""
    paths = (path for folder in folders for path in (folder, *folder.rglob("*")))
    return sum(path.stat().st_blocks for path in paths) * 512 / 1e6


def results(data: Data) -> Iterator[Result]:
    images, labels = data.arrays()
    aged, young, clean = (data.root / f"{name}.zarr" for name in ("aged", "young", "clean"))
    for path in (aged, clean):
        mnist_store.convert(data.folder, path)
    turns = count()

    def relabel(path: Path) -> Path:
        with mnist_store.edit(path) as splits:
            changed = np.array(splits["train"].labels)
            rows = np.random.default_rng(next(turns)).choice(len(changed), 20, replace=False)
            changed[rows] = (changed[rows] + 1) % 10
            splits["train"] = splits["train"].with_labels(changed)
        return path

    for _ in range(100):
        relabel(aged)
    sizes = {US: _megabytes(aged, Path(f"{aged}.versions")), _YOUNG: _megabytes(clean)}
    yield Result("Disk after 100 edits of 20 labels", "MB", sizes, {_YOUNG: (0.67, 0.91)})
    for _ in range(899):
        relabel(aged)

    def start_afresh() -> None:
        for folder in (young, f"{young}.versions"):
            shutil.rmtree(folder, ignore_errors=True)
        mnist_store.convert(clean, young)

    def check_edit(path: Path) -> None:
        assert (mnist_store.open(path)["train"].labels[:] != labels).any()

    contestants = {US: partial(relabel, aged), _YOUNG: partial(relabel, young)}
    seconds = race(contestants, check_edit, before=start_afresh)
    yield Result("The 1,000th edit", "ms", scaled(seconds, 1e3), {_YOUNG: (0.5, 1)})

    def read(source: object, rows: slice) -> np.ndarray:
        return mnist_store.open(source)["train"].images[rows]

    def check_read(found: np.ndarray) -> None:
        assert np.array_equal(found, images[: len(found)])

    contestants = {US: partial(read, aged, slice(1)), _YOUNG: partial(read, clean, slice(1))}
    seconds = race(contestants, check_read, calls=10)
    yield Result("Open after 1,000 edits", "ms", scaled(seconds, 1e3), {_YOUNG: (0.5, 1)})

    whole = slice(None)
    contestants = {US: partial(read, f"{aged}@1", whole), _PRESENT: partial(read, aged, whole)}
    seconds = race(contestants, check_read)
    yield Result("Read version 1 of 1,000", "ms", scaled(seconds, 1e3), {_PRESENT: (0.9, 1)})
    for path in (aged, young, clean):
        for folder in (path, f"{path}.versions"):
            shutil.rmtree(folder, ignore_errors=True)
