"""Finding the root of the archive that a path or URL names, or lies inside."""

import os
from collections.abc import Mapping
from typing import Any

from mnist_store._archive import manifest
from mnist_store._archive.manifest import METADATA, Manifest
from mnist_store._archive.reader import read_manifest
from mnist_store._base.errors import DatasetNotFoundError
from mnist_store._storage.keyed import Folder, Storage, Zipped
from mnist_store._storage.paths import is_url
from mnist_store._storage.remote import Remote


def find(
    location: str, zip_prefix: str | None, options: Mapping[str, Any] | None
) -> tuple[Storage, Manifest, str] | None:
    """The archive and the path inside it, or `None` for Zarr that is not ours."""
    if zip_prefix is not None:
        zipped = Zipped(location, zip_prefix)
        if (root := read_manifest(zipped)) is None:
            return None
        zipped.require_stored()
        return zipped, root, ""

    def storage_at(place: str) -> Storage:
        return Remote(place, options) if is_url(place) else Folder(place)

    storage = storage_at(location)
    (data,) = storage.read_metadata([METADATA])
    if data is None:
        return _without_root(storage)
    where = storage.where(METADATA)
    if root := manifest.parse(manifest.load_json(data, where), where):
        return storage, root, ""

    # A split or an array of ours must be read through its root, which has the checksums.
    parts = storage.location.replace(os.sep, "/").split("/")
    for depth in (2, 1) if parts[-1] in ("images", "labels") else (1,):
        parent, inner = "/".join(parts[:-depth]), "/".join(parts[-depth:])
        if parent.partition("://")[2 if is_url(location) else 0]:
            root = _quietly(outer := storage_at(parent))
            if root and inner in (*root.splits, *(layout.key for layout in root.arrays)):
                return outer, root, inner
    return None


def _quietly(storage: Storage) -> Manifest | None:
    """What lies beside the source may well be closed to us."""
    try:
        return read_manifest(storage)
    except OSError:
        return None


def _without_root(storage: Storage) -> tuple[Storage, Manifest, str] | None:
    if any(document is not None for document in storage.read_metadata([".zgroup", ".zarray"])):
        return None
    if isinstance(storage, Remote):
        if root := _quietly(spare := storage.spare()):
            return spare, root, ""
        raise DatasetNotFoundError(
            f"{storage.location} has no {METADATA}, so it is not a whole Zarr archive. Check the "
            "address. Other formats are opened from disk: download them first."
        )
    raise manifest.damaged_error(storage.where(METADATA), "it is missing")
