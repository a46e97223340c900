"""The arrays that other programs added to one of our archives: fields, or cargo to carry along."""

from mnist_store._archive.manifest import METADATA, Manifest
from mnist_store._archive.reader import ArchiveRows, read_manifest
from mnist_store._base.errors import warn
from mnist_store._formats.contents import FIELD, Contents
from mnist_store._formats.names import ZARR_MARKERS
from mnist_store._formats.zarr import foreign
from mnist_store._rows.base import stored
from mnist_store._storage.containers import check_inside
from mnist_store._storage.keyed import Storage, StoredFile
from mnist_store._storage.paths import safe_name
from mnist_store._table.table import IMAGES, Splits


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


def added_nodes(storage: Storage, root: Manifest) -> list[str]:
    """Those of the added keys that are Zarr arrays or groups."""
    return [
        key
        for key in added_keys(storage, root)
        if any(storage.read_metadata([f"{key}/{marker}" for marker in ZARR_MARKERS]))
    ]


def read_node(storage: Storage, root: Manifest, key: str, contents: Contents) -> None:
    """An added array with a row for each image of its split is a field."""
    lengths = {own.split: own.shape[0] for own in root.arrays if own.column == IMAGES}
    added = Contents()
    foreign.read(foreign.Node(storage, key), added, key)
    contents.unread |= added.unread
    for path, rows in added.arrays.items():
        split, _, name = path.partition("/")
        if len(rows) == lengths.get(split):
            contents.add(path, rows, split, name)
            contents.roles[path] = FIELD  # even if it is called `labels`
        else:
            contents.unread[path] = (
                "it was added to the archive, and is no field of a split. Use open_pair()"
            )


def carried(splits: Splits) -> dict[str, StoredFile]:
    """By their new keys, the files of what was added to the splits' archives and is no field."""
    heirs: dict[Storage, list[tuple[str, str]]] = {}
    for split, table in splits.items():
        if isinstance(rows := stored(table.images)[0], ArchiveRows):
            heirs.setdefault(rows.storage, []).append((rows.sharding.split, split))
    taken = {*splits, *(f"{split}/{name}" for split in splits for name in splits[split].columns)}
    taken = {key.casefold() for key in taken}
    files: dict[str, StoredFile] = {}
    for storage, renamed in heirs.items():
        for node, own in _cargo(storage).items():
            split, _, name = node.rpartition("/")
            for key in (
                [f"{new}/{name}" for old, new in renamed if old == split] if split else [node]
            ):
                if key.casefold() in taken:
                    warn(
                        f"{storage.where(node)} is left out, because the new archive has another "
                        f"{key!r}. Rename one of them to keep both."
                    )
                    continue
                taken.add(key.casefold())
                files |= {key + file.key.removeprefix(node): file for file in own}
    return files


def _cargo(storage: Storage) -> dict[str, list[StoredFile]]:
    """The files of each added node, without those of its fields."""
    if storage.is_http or (root := read_manifest(storage)) is None:
        return {}
    nodes, fields = added_nodes(storage, root), Contents()
    for node in nodes:
        read_node(storage, root, node, fields)
    inside_fields = tuple(f"{path}/" for path in fields.arrays)
    cargo: dict[str, list[StoredFile]] = {}
    for key, size in storage.sizes().items() if nodes else ():
        for node in nodes:
            if key.startswith(f"{node}/") and not key.startswith(inside_fields):
                check_inside(key, storage.location)
                cargo.setdefault(node, []).append(StoredFile(storage, key, size))
    return cargo
