"""The groups and arrays of others' Zarr, v2 or v3, and their metadata.

zarr-python is given one array at a time, once its codecs are checked. Its own walk of a group
would fail whole on one member that it does not know, and would trust consolidated metadata, which
is not renewed when an array grows.
"""

import warnings
from typing import Any, NamedTuple, TypeAlias

from mnist_store._archive import extensions
from mnist_store._archive.manifest import METADATA, load_json
from mnist_store._base.errors import FormatError
from mnist_store._formats.zarr import codecs
from mnist_store._storage.keyed import Storage

Metadata: TypeAlias = dict[str, Any]
"""A node's `zarr.json`, or its v2 files with `node_type` and `attributes` added as in v3."""

_FILES = (METADATA, ".zarray", ".zgroup", ".zattrs")
_CONSOLIDATED_V2 = ".zmetadata"
_USUAL_SPLITS = ("train", "training", "val", "valid", "validation", "test", "extra")
_USUAL_ARRAYS = ("images", "labels", "image", "label", "x", "y", "X", "data", "targets", "target")
_USUAL_KEYS = ("x_{}", "y_{}", "X_{}", "{}_images", "{}_labels")


class Node(NamedTuple):
    """A group or an array in a storage."""

    storage: Storage
    key: str = ""

    def __str__(self) -> str:
        return self.storage.where(self.key)

    def child(self, name: str) -> "Node":
        return Node(self.storage, f"{self.key}/{name}".strip("/"))


class UnsupportedError(FormatError):
    """A node cannot be read, though the others beside it may."""

    def __init__(self, node: Node, reason: str) -> None:
        super().__init__(f"{node} cannot be read: {reason}.")
        self.reason = reason

    def __reduce__(self) -> tuple[Any, ...]:
        return FormatError, self.args


def read_metadata(node: Node) -> Metadata | None:
    return read_members(node, [""]).get("")


def read_members(group: Node, names: list[str]) -> dict[str, Metadata]:
    """The metadata of those of these names that are groups or arrays."""
    keys = [group.child(name).child(file).key for name in names for file in _FILES]
    files = dict(zip(keys, group.storage.read_metadata(keys), strict=True))

    def load(name: str, file: str) -> dict[str, Any] | None:
        node = group.child(name).child(file)
        data = files[node.key]
        return None if data is None else load_json(data, str(node))

    members = {}
    for name in names:
        if (metadata := load(name, METADATA)) is not None:
            members[name] = metadata
        elif (metadata := load(name, ".zarray")) is not None:
            attributes = load(name, ".zattrs") or {}
            members[name] = metadata | {"node_type": "array", "attributes": attributes}
        elif (metadata := load(name, ".zgroup")) is not None:
            members[name] = metadata | {"node_type": "group"}
    return members


def listed_names(group: Node) -> list[str] | None:
    """What may be a member of a group. `None` on a web server that does not list its folders."""
    names = group.storage.children(group.key)
    if names is None:
        return None
    return [name for name in names if name not in (*_FILES, _CONSOLIDATED_V2)]


def consolidated_paths(group: Node, metadata: Metadata) -> set[str]:
    """The nodes below a group, as of when its metadata was last consolidated."""
    if metadata.get("zarr_format") == 2:
        file = group.child(_CONSOLIDATED_V2)
        (data,) = group.storage.read_metadata([file.key])
        summary = load_json(data, str(file)) if data else None
    else:
        summary = metadata.get("consolidated_metadata")
    if not isinstance(summary, dict) or not isinstance(summary.get("metadata"), dict):
        return set()
    paths = set(summary["metadata"])
    if metadata.get("zarr_format") == 2:  # there the keys are those of files
        paths = {path.rpartition("/")[0] for path in paths}
    return {path for path in paths if stays_inside(path)}


def stays_inside(path: str) -> bool:
    return "\\" not in path and {"", ".", ".."}.isdisjoint(path.split("/"))


def guessed_names(group: Node, metadata: Metadata) -> list[str]:
    """Those of the usual names that a group has."""
    keys = (key.format(split) for key in _USUAL_KEYS for split in _USUAL_SPLITS)
    usual = [*_USUAL_ARRAYS, *([] if group.key else [*_USUAL_SPLITS, *keys])]
    markers = [".zarray", ".zgroup"] if metadata.get("zarr_format") == 2 else [METADATA]
    asked = [(name, group.child(f"{name}/{marker}").key) for name in usual for marker in markers]
    answers = group.storage.read_metadata([key for _, key in asked])
    return [name for (name, _), data in zip(asked, answers, strict=True) if data is not None]


def check_group(node: Node, metadata: Metadata) -> None:
    version = metadata.get("zarr_format")
    if version not in (2, 3) or metadata.get("node_type") != "group":
        raise UnsupportedError(
            node, "it is no group or array of Zarr v2 or v3. Restore its metadata from a copy"
        )
    if version == 3 and (reason := extensions.objection(metadata)):
        raise UnsupportedError(node, reason)


def open_array(node: Node, metadata: Metadata) -> Any:
    """The only place where zarr-python is given a file's metadata."""
    import zarr

    from mnist_store._formats.zarr.store import ReadOnlyStore

    if forbidden := codecs.forbidden(metadata):
        raise UnsupportedError(
            node,
            f"it uses the codec {forbidden[0]!r}, which is not known to run no code. If you trust "
            "the file, open the array with zarr-python and pass it to Dataset.from_arrays()",
        )
    path = zarr.storage.StorePath(ReadOnlyStore(node.storage), node.key)
    try:
        with warnings.catch_warnings(action="ignore"):  # they are advice for the array's writer
            return zarr.Array.from_dict(path, dict(metadata))
    except Exception as error:  # zarr-python raises errors of every type
        raise UnsupportedError(
            node,
            f"it is not an array that zarr-python can open ({error!r}). Store it with a standard "
            "type and codecs, or if it is damaged, restore it from a copy",
        ) from error
