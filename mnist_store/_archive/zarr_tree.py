"""Finding the root of the archive that a storage is, or lies inside."""

from typing import NamedTuple

from mnist_store._archive import manifest
from mnist_store._archive.manifest import METADATA, Manifest
from mnist_store._archive.reader import read_manifest
from mnist_store._storage.keyed import Storage, Zipped
from mnist_store._storage.remote import Remote

_USUAL_METADATA = [
    f"{split}/{node}{METADATA}"
    for split in ("train", "test")
    for node in ("", "images/", "labels/")
]


class Tree(NamedTuple):
    """A Zarr hierarchy, and its manifest if it is an archive of ours."""

    storage: Storage
    manifest: Manifest | None
    """`None` for Zarr that is not ours."""
    inner: str = ""
    """A split or an array, if the source named one inside our archive."""


def find(storage: Storage) -> Tree | None:
    """`None` if there is no Zarr at all."""
    data, *older = storage.read_metadata([METADATA, ".zgroup", ".zarray"], _USUAL_METADATA)
    if data is None:
        if any(document is not None for document in older):
            return Tree(storage, None)
        if not isinstance(storage, Remote):
            return None
        spare = storage.spare()  # an interrupted overwrite leaves the archive only there
        root = _manifest_if_readable(spare)
        return None if root is None else Tree(spare, root)
    where = storage.where(METADATA)
    if root := manifest.parse(manifest.load_json(data, where), where):
        if isinstance(storage, Zipped):
            storage.require_stored()
        return Tree(storage, root)
    if b'"write_id"' in data and b'"shards"' in data:
        raise manifest.damaged_error(where, "its manifest is not where it should be")

    # A split or an array of ours must be read through its root, which has the checksums.
    is_array = b'"fill_value"' in data
    for depth in (2, 1) if is_array else (1,):
        if (found := storage.outer(depth)) is None:
            continue
        outer, inner = found
        root = _manifest_if_readable(outer)
        if root and inner in (*root.splits, *(sharding.key for sharding in root.arrays)):
            return Tree(outer, root, inner)
    return Tree(storage, None)


def _manifest_if_readable(storage: Storage) -> Manifest | None:
    """We may have no right to read the folders around the source."""
    try:
        return read_manifest(storage)
    except OSError:
        return None
