"""What a Zarr tree holds, whether it is one of our archives or not."""

import os

from mnist_store._archive import finding, manifest
from mnist_store._archive.finding import Tree
from mnist_store._archive.manifest import METADATA, Manifest
from mnist_store._archive.reader import read_arrays
from mnist_store._formats.contents import FIELD, Contents
from mnist_store._formats.names import ZARR_MARKERS, zarr_prefix
from mnist_store._formats.zarr import foreign
from mnist_store._storage.containers import members
from mnist_store._storage.keyed import Folder, Storage, Zipped
from mnist_store._storage.paths import safe_name
from mnist_store._table.table import IMAGES


def locate(path: str) -> Tree:
    """The Zarr in a folder, a zip or a tar."""
    storage = (
        Zipped(path, zarr_prefix(members(path)) or "") if os.path.isfile(path) else Folder(path)
    )
    if (tree := finding.find(storage)) is None:
        raise manifest.damaged_error(storage.where(METADATA), "it is missing")
    return tree


def contents_of(tree: Tree) -> Contents:
    storage, root, inner = tree
    contents = Contents(is_as_written=root is not None)
    if root is None:
        foreign.read(foreign.Node(storage), contents)
        return contents
    only_split = inner.partition("/")[0]
    for key, rows in read_arrays(storage, root).items():
        if only_split in ("", rows.sharding.split):
            contents.add(key, rows, rows.sharding.split, rows.sharding.column)
    for split, traits in root.splits.items():
        if traits.classes:
            contents.classes[f"{split}/{IMAGES}"] = traits.classes
        if traits.channels_first:
            contents.planar.append(f"{split}/{IMAGES}")
    for key in added_keys(storage, root):
        if only_split in ("", key.partition("/")[0]):
            _read_added(storage, root, key, contents)
    return contents


def added_keys(storage: Storage, root: Manifest) -> list[str]:
    """The files and folders that others have put into an archive. A web server is not asked."""
    if storage.is_http:
        return []
    ours = {METADATA, *root.splits, *(f"{split}/{METADATA}" for split in root.splits)}
    ours |= {f"{sharding.split}/{safe_name(sharding.column)}" for sharding in root.arrays}
    folders = ("", *root.splits)
    keys = (
        f"{folder}/{name}".lstrip("/")
        for folder in folders
        for name in storage.children(folder) or ()
    )
    return [key for key in keys if key not in ours]


def _read_added(storage: Storage, root: Manifest, key: str, contents: Contents) -> None:
    """An added array with a row for each image of its split is a field."""
    if all(
        data is None
        for data in storage.read_metadata([f"{key}/{marker}" for marker in ZARR_MARKERS])
    ):
        return
    added = Contents()
    foreign.read(foreign.Node(storage, key), added, key)
    contents.unread |= added.unread
    for path, rows in added.arrays.items():
        split, _, name = path.partition("/")
        if split in root.splits and len(rows) == len(contents.arrays[f"{split}/{IMAGES}"]):
            contents.add(path, rows, split, name)
            contents.roles[path] = FIELD  # even if it is called `labels`
        else:
            contents.unread[path] = (
                "it was added to the archive, and is no field of a split. Use open_pair()"
            )
