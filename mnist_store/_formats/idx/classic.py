"""The short way for the commonest source: a folder of just MNIST's four files, unpacked."""

import os
from contextlib import suppress

from mnist_store._base.errors import MnistStoreError
from mnist_store._formats.idx.reader import mapped
from mnist_store._storage.entry import Entry
from mnist_store._table.table import IMAGES, LABELS, Table

_NAMES = [
    f"{split}-{kind}-ubyte"
    for split in ("t10k", "train")
    for kind in ("images-idx3", "labels-idx1")
]


def open_folder(path: str) -> dict[str, Table] | None:
    """`None` if anything is out of the ordinary, for discovery to deal with."""
    with suppress(OSError, MnistStoreError):
        before = os.stat(path)
        if sorted(os.listdir(path)) != _NAMES:
            return None
        arrays = [mapped(Entry(path + os.sep + name), False) for name in _NAMES]
        pairs = {"test": arrays[:2], "train": arrays[2:]}
        are_pairs = all(len(x.shape) == 3 and y.shape == x.shape[:1] for x, y in pairs.values())
        if are_pairs and os.path.samestat(before, os.stat(path)):
            return {split: Table({IMAGES: x, LABELS: y}) for split, (x, y) in pairs.items()}
    return None
