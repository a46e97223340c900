"""Finds the files that other tools added to an archive, which go into its next version."""

import json
import os
import re
from collections.abc import Collection, Iterable, Mapping

from mnist_store._archive.manifest import METADATA, Manifest, load_json
from mnist_store._archive.reader import ArchiveRows
from mnist_store._disk.paths import folders_of
from mnist_store._rows.views import Transformed
from mnist_store._storage.keyed import Folder, Storage
from mnist_store._table.table import Splits, Table

_ARRAY_FILES = re.compile(r"zarr\.json|\.zarray|\.zattrs|c([./]\d+)*|\d+([./]\d+)*")


def list_keys(folder: Folder, root: Manifest) -> list[str]:
    """The keys of added files and symbolic links, and with a closing slash, of empty folders."""
    ours = {*root.documents, *root.shards}
    our_folders = folders_of(ours)
    keys, waiting = [], [""]
    for prefix in waiting:
        with os.scandir(f"{folder.location}/{prefix}") as listing:
            entries = list(listing)
        if not entries and prefix[:-1] not in our_folders:
            keys.append(prefix)
        for entry in entries:
            key = prefix + entry.name
            if entry.is_dir(follow_symlinks=key in our_folders):
                waiting.append(f"{key}/")
            elif key not in ours:
                keys.append(key)
    return keys


def is_part_of(key: str, arrays: Collection[str]) -> bool:
    """Whether a file is a chunk or the metadata of one of these arrays, unlike a note beside it."""
    if key in arrays:  # a symbolic link to one
        return True
    inner = (key.removeprefix(f"{array}/") for array in arrays if key.startswith(f"{array}/"))
    return any(map(_ARRAY_FILES.fullmatch, inner))


def array_lengths(storage: Storage, keys: Iterable[str]) -> dict[str, int]:
    """The rows of each array that has its metadata among these files, whatever its type."""
    documents = [key for key in keys if key.endswith((f"/{METADATA}", "/.zarray"))]
    lengths = {}
    for key, data in zip(documents, storage.read_metadata(documents), strict=True):
        metadata = load_json(data or b"{}", storage.where(key))
        if shape := metadata.get("shape"):
            sizes = dict(zip(metadata.get("dimension_names") or (), shape, strict=False))
            lengths[key.rpartition("/")[0]] = sizes.get("sample", shape[0])
    return lengths


def _matched_splits(array: str, length: int, rows: Mapping[str, int]) -> list[str]:
    """The splits as long as an array. One in a split's group is compared only with that split."""
    top = array.partition("/")[0]
    candidates = [top] if top in rows else list(rows)
    return [split for split in candidates if rows[split] == length]


def described_splits(array: str, length: int, root: Manifest) -> list[str]:
    """The splits of an archive for whose images an added array has a row each."""
    rows = {sharding.split: sharding.shape[0] for sharding in root.arrays}
    return [] if array in root.unrelated else _matched_splits(array, length, rows)


def keeps_rows(table: Table, split: str, root: Manifest) -> bool:
    """Whether a table has just the rows of an archive's split, in their order."""
    rows = table.images
    while isinstance(rows, Transformed):
        rows = rows.source
    if not isinstance(rows, ArchiveRows):
        return False
    return rows.sharding.split == split and root.arrays.get(rows.sharding) == rows.shard_infos


def with_matching_length(lengths: Mapping[str, int], splits: Splits) -> list[str]:
    """Those of these arrays that are as long as a split, and so could be taken for its fields."""
    rows = {name: len(table) for name, table in splits.items()}
    return sorted(array for array in lengths if _matched_splits(array, lengths[array], rows))


def without_stale_summary(storage: Storage, key: str) -> bytes | None:
    """A group's metadata without its consolidated metadata, or `None` if it has none."""
    if not key.endswith(f"/{METADATA}"):
        return None
    document = load_json(storage.read_metadata([key])[0] or b"{}", storage.where(key))
    return json.dumps(document).encode() if document.pop("consolidated_metadata", None) else None
