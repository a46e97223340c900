"""Zarr: our archives, and what others wrote. zarr-python is imported only when some is met."""

import os
from collections.abc import Iterator
from typing import Any

from mnist_store._formats.base import File, Finding, Format
from mnist_store._formats.contents import Contents, OpenOptions
from mnist_store._formats.zarr.markers import MARKERS, root_in
from mnist_store._storage.entry import Entry


def _recognises_tree(entry: Entry, is_file: bool) -> Any:
    if is_file:
        return root_in(entry.members()) is not None
    if tree := getattr(entry, "tree", None):  # a version of an archive
        return tree
    if entry.is_remote:
        from mnist_store._archive import zarr_tree
        from mnist_store._storage.connection import HiddenError
        from mnist_store._storage.keyed import storage_of

        try:
            return zarr_tree.find(storage_of(entry))
        except HiddenError:
            if entry.name.lower().endswith(".zarr"):
                raise
            return None
    # An archive that has lost its root still has this, and deserves to be told so.
    markers = (*MARKERS, "train/images/c") if entry.path.endswith(".zarr") else MARKERS
    return any(os.path.exists(f"{entry.path}/{marker}") for marker in markers)


def _claim(file: File, options: OpenOptions) -> Contents:
    from mnist_store._formats.zarr import reader

    return reader.contents_of(reader.tree_of(file), options)


def _check(file: File, progress: bool) -> Iterator[Finding]:
    from mnist_store._formats.zarr import reader

    return reader.findings(reader.tree_of(file), progress)


FORMAT = Format(
    "zarr",
    _claim,
    recognises_tree=_recognises_tree,
    is_lazy=True,
    check=_check,
)
