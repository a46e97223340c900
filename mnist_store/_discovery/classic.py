"""The short way for the commonest source: a folder of just MNIST's four files, unpacked."""

import os
from contextlib import suppress

from mnist_store._base.errors import MnistStoreError
from mnist_store._discovery import classes
from mnist_store._discovery.account import Account, Use
from mnist_store._formats import idx
from mnist_store._storage.entry import Entry
from mnist_store._table.table import IMAGES, LABELS, Table

_FILES = {
    "t10k-images-idx3-ubyte": ("test", IMAGES),
    "t10k-labels-idx1-ubyte": ("test", LABELS),
    "train-images-idx3-ubyte": ("train", IMAGES),
    "train-labels-idx1-ubyte": ("train", LABELS),
}


def open_folder(path: str) -> tuple[dict[str, Table], Account] | None:
    """`None` if anything is out of the ordinary, for the plan to deal with."""
    with suppress(OSError, MnistStoreError):
        before = os.stat(path)
        if sorted(os.listdir(path)) != list(_FILES):
            return None
        uses = [Use(path + os.sep + name, "", "idx", *role) for name, role in _FILES.items()]
        columns = {(use.split, use.column): idx.mapped(Entry(use.file), False) for use in uses}
        pairs = {
            split: (columns[split, IMAGES], columns[split, LABELS]) for split in ("test", "train")
        }
        are_pairs = all(len(x.shape) == 3 and y.shape == x.shape[:1] for x, y in pairs.values())
        if are_pairs and os.path.samestat(before, os.stat(path)):
            names = classes.official([labels for _, labels in pairs.values()])
            splits = {
                split: Table({IMAGES: x, LABELS: y}, names) for split, (x, y) in pairs.items()
            }
            files = [use.file for use in sorted(uses, key=lambda use: use.column)]
            return splits, Account(files, uses)
    return None
