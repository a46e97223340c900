"""What a Zarr tree holds, whether it is one of our archives or not."""

from collections.abc import Iterator

from mnist_store._archive import consolidated, manifest, zarr_tree
from mnist_store._archive.faults import faults
from mnist_store._archive.manifest import METADATA, Manifest
from mnist_store._archive.reader import misdescribed, read_arrays
from mnist_store._archive.zarr_tree import Tree
from mnist_store._base.progress import progress_bar
from mnist_store._base.text import counted, listed
from mnist_store._formats.base import File, Finding
from mnist_store._formats.contents import Contents, OpenOptions
from mnist_store._formats.zarr import added, foreign
from mnist_store._formats.zarr.markers import root_in
from mnist_store._formats.zarr.nodes import Node
from mnist_store._storage.entry import Entry
from mnist_store._storage.keyed import Folder, Storage, storage_of
from mnist_store._storage.remote import Remote
from mnist_store._table.table import IMAGES
from mnist_store._versions.pinned import Pinned
from mnist_store._versions.records import VersionId


def tree_of(file: File) -> Tree:
    """The Zarr in a folder, a zip or a tar, or at a URL."""
    tree = file.found if isinstance(file.found, Tree) else _find(file.entry)
    if tree.manifest is None or not isinstance(tree.storage, Folder | Remote):
        return tree
    return tree._replace(storage=Pinned(tree.storage, VersionId.of(tree.manifest)))


def _find(entry: Entry) -> Tree:
    inner_root = None
    if entry.is_file():  # a zip or a tar
        inner_root = root_in(entry.members()) or ""
    storage = storage_of(entry, inner_root)
    if (tree := zarr_tree.find(storage)) is None:
        raise manifest.damaged_error(storage.where(METADATA), "it is missing")
    return tree


def contents_of(tree: Tree, options: OpenOptions) -> Contents:
    storage, root, inner = tree
    if root is None:
        return foreign.read(Node(storage), options)
    contents = Contents(is_as_written=True)
    only_split = inner.partition("/")[0]
    for key, rows in read_arrays(storage, root).items():
        if only_split in ("", rows.sharding.split):
            contents.add(key, rows, rows.sharding.split, rows.sharding.column)
    for split, traits in root.splits.items():
        if traits.classes:
            contents.classes[f"{split}/{IMAGES}"] = traits.classes
        if traits.channels:
            contents.channels[f"{split}/{IMAGES}"] = traits.channels
    for key in added.added_nodes(storage, root):
        if only_split in ("", key.partition("/")[0]):
            added.read_node(storage, root, key, contents)
    return contents


def findings(tree: Tree, progress: bool) -> Iterator[Finding]:
    storage, root, _ = tree
    if root is None or added.added_nodes(storage, root):
        yield Finding(
            f"{storage.location} has arrays that another program wrote. Every chunk is decoded, "
            "but only those with a checksum can show damage."
        )
    if root is None:
        return
    yield from _summary_findings(storage, root)
    shard_infos = [info for shard_infos in root.arrays.values() for info in shard_infos]
    with progress_bar("Verifying", sum(info.size for info in shard_infos), progress) as advance:
        found = faults(storage, root, advance)
    yield from (Finding(str(error), path, rows) for path, rows, error in found)
    shards = counted(len(shard_infos), "shard")
    yield Finding(f"Checked the digest, the index and every chunk of {shards}.")


def _summary_findings(storage: Storage, root: Manifest) -> Iterator[Finding]:
    """We do not need the consolidated metadata where we can list, but other readers believe it."""
    where = storage.where(METADATA)
    (data,) = storage.read_metadata([METADATA])
    summary = consolidated.summary_of(manifest.load_json(data or b"{}", where))
    if summary is None:
        return
    remedy = "Renew it with zarr.consolidate_metadata()."
    if wrong := misdescribed(summary, root):
        yield Finding(
            f"{where} has wrong consolidated metadata for {listed(wrong)}. {remedy}", where
        )
    ours = {*root.splits, *(sharding.key for sharding in root.arrays)}
    named = {node for node in summary if node.rpartition("/")[0] in ("", *root.splits)}
    if stale := sorted((named - ours) ^ set(added.added_nodes(storage, root))):
        yield Finding(
            f"Another program added or removed {listed(stale)}, and the consolidated metadata, "
            f"which xarray and zarr-python go by, does not show it. {remedy}"
        )
