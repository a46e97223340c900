"""The arrays that other programs added to one of our archives: fields, or files to copy along."""

from typing import TypeAlias

from mnist_store._archive import extra_files
from mnist_store._archive.manifest import METADATA, Manifest
from mnist_store._archive.reader import ArchiveRows, read_manifest
from mnist_store._base.errors import warn
from mnist_store._disk.paths import is_plain_name, safe_name
from mnist_store._formats.contents import FIELD, Contents
from mnist_store._formats.zarr import foreign
from mnist_store._formats.zarr.markers import MARKERS
from mnist_store._formats.zarr.nodes import Node, stays_inside
from mnist_store._rows.base import stored
from mnist_store._storage.containers import check_inside
from mnist_store._storage.keyed import Storage, StoredFile
from mnist_store._table.table import Splits

Files: TypeAlias = dict[str, StoredFile | bytes]


def added_nodes(storage: Storage, root: Manifest) -> list[str]:
    """The arrays and groups that others have put into an archive.

    A web server is not asked for a listing, which would be one more wait at each opening.
    """
    ours = {METADATA, *root.splits, *(f"{split}/{METADATA}" for split in root.splits)}
    ours |= {f"{sharding.split}/{safe_name(sharding.column)}" for sharding in root.arrays}
    keys: list[str] = []
    promised: list[str] = []
    for folder in ("", *root.splits):
        if names := None if storage.is_http else storage.children(folder):
            keys += [f"{folder}/{name}".lstrip("/") for name in names]
            continue
        for node in root.consolidated:
            parent, _, name = node.rpartition("/")
            if parent == folder and is_plain_name(name):
                promised.append(node)
    found = []
    for key in (key for key in (*keys, *promised) if key not in ours):
        if any(storage.read_metadata([f"{key}/{marker}" for marker in MARKERS])):
            found.append(key)
        elif key in promised and storage.is_remote:
            warn(
                f"{storage.where(key)} is left out: the consolidated metadata names it, but the "
                "server does not give it. Make it readable there, or consolidate again without it."
            )
    return found


def read_node(storage: Storage, root: Manifest, key: str, contents: Contents) -> None:
    """An added array with a row for each image of its split is a field."""
    below = (
        node.removeprefix(f"{key}/") for node in root.consolidated if node.startswith(f"{key}/")
    )
    added = foreign.read_readable(Node(storage, key), key, filter(stays_inside, below))
    contents.unread |= added.unread
    for path, rows in added.arrays.items():
        split, _, name = path.partition("/")
        if split in extra_files.described_splits(path, len(rows), root):
            contents.add(path, rows, split, name)
            contents.roles[path] = FIELD  # even if it is called `labels`
        else:
            contents.unread[path] = (
                "it was added to the archive, and is no field of a split. Use open_pair()"
            )


def carried(splits: Splits) -> tuple[Files, list[str]]:
    """The files of what was added to the splits' archives and is no field, by their new keys.

    With them come the arrays among them that only happen to be as long as a new split.
    """
    by_archive: dict[Storage, dict[str, str]] = {}
    for split, table in splits.items():
        if isinstance(rows := stored(table.images)[0], ArchiveRows) and not rows.storage.is_http:
            by_archive.setdefault(rows.storage, {})[split] = rows.sharding.split
    copies = _CopyPlan(splits)
    for storage, old_names in by_archive.items():
        if root := read_manifest(storage):
            copies.add_archive(storage, root, old_names)
    return copies.files, extra_files.with_matching_length(copies.unrelated, splits)


class _CopyPlan:
    """Collects the added files that go into a new archive, under their keys there."""

    def __init__(self, splits: Splits) -> None:
        columns = (f"{split}/{name}" for split in splits for name in splits[split].columns)
        self._splits, self._taken = splits, {key.casefold() for key in (*splits, *columns)}
        self.files: Files = {}
        self.unrelated: dict[str, int] = {}

    def add_archive(self, storage: Storage, root: Manifest, old_names: dict[str, str]) -> None:
        """`old_names` has, for each new split from this archive, its name there."""
        for node, files in _files_outside_fields(storage, root).items():
            split, _, name = node.rpartition("/")
            lengths = extra_files.array_lengths(storage, files)
            described = {
                key: extra_files.described_splits(key, n, root) for key, n in lengths.items()
            }
            new_splits = [new for new, old in old_names.items() if old == split]
            for key in [f"{new}/{name}" for new in new_splits] if split else [node]:
                if reason := self._reason_to_omit(key, root, described):
                    warn(f"{storage.where(node)} is left out, because {reason}")
                    continue
                self._taken.add(key.casefold())
                self.files |= {key + old.removeprefix(node): file for old, file in files.items()}
                for old in (old for old in lengths if not described[old]):
                    self.unrelated[key + old.removeprefix(node)] = lengths[old]

    def _reason_to_omit(
        self, key: str, root: Manifest, described: dict[str, list[str]]
    ) -> str | None:
        if key.casefold() in self._taken:
            return f"the new archive has another {key!r}. Rename one of them to keep both."
        split_name = key.rpartition("/")[0]
        tables = [self._splits[split_name]] if split_name else self._splits.values()
        for split in (split for splits in described.values() for split in splits):
            if not any(extra_files.keeps_rows(table, split, root) for table in tables):
                return f"it has a row for each image of {split!r}, and those rows have changed."
        return None


def _files_outside_fields(storage: Storage, root: Manifest) -> dict[str, Files]:
    """The files of each added node, without those of its fields."""
    nodes, fields = added_nodes(storage, root), Contents()
    for node in nodes:
        read_node(storage, root, node, fields)
    inside_fields = tuple(f"{path}/" for path in fields.arrays)
    found: dict[str, Files] = {}
    for key, size in storage.sizes().items() if nodes else ():
        for node in nodes:
            if key.startswith(f"{node}/") and not key.startswith(inside_fields):
                check_inside(key, storage.location)
                fresh = extra_files.without_stale_summary(storage, key) if inside_fields else None
                found.setdefault(node, {})[key] = fresh or StoredFile(storage, key, size)
    return found
