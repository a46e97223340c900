"""The files that are raced on, read and made without the product."""

import gzip
import os
import shutil
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.race import BATCH

IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
MEAN, STD = np.float32([0.49, 0.48, 0.45]), np.float32([0.25, 0.24, 0.26])


class Data(NamedTuple):
    name: str
    downloads: Path
    """The four `.gz` files."""
    root: Path
    """Room for each peer's own form of the data."""

    @property
    def folder(self) -> Path:
        return self.root / "MNIST/raw"  # where torchvision looks

    def unpack(self) -> "Data":
        self.folder.mkdir(parents=True)
        for path in self.downloads.glob("*-ubyte.gz"):
            (self.folder / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
        return self

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        images, labels = memmaps(self.folder)
        return np.array(images), np.array(labels)


def memmaps(folder: Path) -> tuple[np.memmap, np.memmap]:
    images = np.memmap(folder / IMAGES, np.uint8, "r", 16).reshape(-1, 28, 28)
    return images, np.memmap(folder / LABELS, np.uint8, "r", 8)


def plain_maps(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Without the memmap subclass, which makes every index several times slower."""
    images, labels = memmaps(folder)
    return np.asarray(images), np.asarray(labels)


def by_take(images: np.ndarray, labels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    return ((images.take(rows, 0), labels.take(rows)) for rows in shuffled_indices(len(labels)))


def shuffled_indices(count: int) -> Iterator[np.ndarray]:
    order = np.random.default_rng().permutation(count)
    return (order[start : start + BATCH] for start in range(0, count, BATCH))


def normalized(planes: np.ndarray) -> np.ndarray:
    """In two passes rather than three, as a skilled user would fold the constants."""
    channels = planes.shape[1]
    floats = np.multiply(
        planes, 1 / (255 * STD[:channels, None, None]), dtype=np.float32, order="C"
    )
    floats -= (MEAN / STD)[:channels, None, None]
    return floats


@contextmanager
def repeated(data: Data, times: int, suffix: str = "") -> Iterator[Path]:
    """A folder with the training set `times` over, removed afterwards."""
    folder = data.root / f"times{times}{suffix}"
    folder.mkdir()
    pack = (lambda raw: gzip.compress(raw, 6)) if suffix else bytes
    try:
        for name, array in zip((IMAGES, LABELS), data.arrays(), strict=True):
            sizes = (len(array) * times, *array.shape[1:])
            body = pack(array.tobytes())
            with (folder / f"{name}{suffix}").open("wb") as file:
                file.write(pack(struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *sizes)))
                file.writelines([body] * times)
        os.sync()
        yield folder
    finally:
        shutil.rmtree(folder)


def evict(folder: Path) -> None:
    """Drop a folder's files from the page cache. Nothing may have them mapped."""
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
