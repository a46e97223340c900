"""What a Zarr tree holds, whether it is one of our archives or not."""

import os

from mnist_store._archive import finding, manifest
from mnist_store._archive.finding import Tree
from mnist_store._archive.manifest import METADATA
from mnist_store._archive.reader import read_arrays
from mnist_store._formats.contents import Contents
from mnist_store._formats.names import zarr_prefix
from mnist_store._formats.zarr import added, foreign
from mnist_store._storage.containers import members
from mnist_store._storage.keyed import Folder, Zipped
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
    for key in added.added_nodes(storage, root):
        if only_split in ("", key.partition("/")[0]):
            added.read_node(storage, root, key, contents)
    return contents
