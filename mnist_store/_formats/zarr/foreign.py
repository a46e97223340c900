"""The arrays in Zarr that others wrote, v2 or v3."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from mnist_store._archive.manifest import METADATA, damaged_error
from mnist_store._archive.sharding import MARK
from mnist_store._base.advice import notice
from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_FIELDS, MAX_FOLDER_DEPTH
from mnist_store._formats import names
from mnist_store._formats.contents import ROW_NUMBER, Contents, OpenOptions
from mnist_store._formats.zarr import conventions, dimensions, nodes
from mnist_store._formats.zarr.nodes import Metadata, Node, UnsupportedError
from mnist_store._formats.zarr.rows import ForeignRows


class _FoundArray(NamedTuple):
    node: Node
    metadata: Metadata
    array: Any


def read(node: Node, options: OpenOptions) -> Contents:
    """The arrays at or under `node`. The images and the labels must not be among the unread."""
    contents = read_readable(node, "")
    for path, reason in contents.unread.items():
        if not path or _is_needed(path, contents, options):
            raise FormatError(f"{node.child(path)} cannot be read: {reason}.")
    return contents


def _is_needed(path: str, contents: Contents, options: OpenOptions) -> bool:
    """Whether an array is named as the images or the labels, and nothing takes its place."""
    if not names.is_plain_role(path):
        return False
    role = names.parse(path).role
    chosen = options.labels if role == "labels" else options.images
    namesake = f"{path.rpartition('/')[0]}/{role}".lstrip("/")
    return chosen is None and namesake not in contents.arrays


def read_readable(node: Node, path: str, consolidated: Iterable[str] = ()) -> Contents:
    """The arrays at or under `node`, whose own path is `path`. The others are listed as unread.

    `consolidated` has the paths below `node` that a group above it knows of.
    """
    metadata = nodes.read_metadata(node)
    if metadata is None:
        raise damaged_error(str(node.child(METADATA)), "it is missing")
    contents = Contents()
    found: dict[str, _FoundArray] = {}
    _walk(node, metadata, path, set(consolidated), found, contents)

    arrays = {path: item.array for path, item in found.items() if item.array.shape}
    axes = dimensions.row_axes(arrays)
    row_dimensions = {
        dimensions.dimension_names(array)[axes[path]]
        for path, array in arrays.items()
        if array.ndim > 1
    }
    for path, array in arrays.items():
        name = path.rpartition("/")[2]
        is_coordinate = dimensions.is_coordinate(path, array) and not name.startswith("label")
        if is_coordinate and name not in row_dimensions:
            continue
        if array.dtype.kind not in ("biuf" if array.ndim > 1 else "biufOSTU"):
            contents.unread[path] = (
                f"it holds {array.dtype}, not numbers or a text a row. Store numbers"
            )
            continue
        if is_coordinate:
            contents.roles[path] = ROW_NUMBER
        rows = ForeignRows(*found[path], axes[path])
        if MARK in array.attrs and rows.is_sharded:
            orphaned = (
                f"{found[path].node} comes from one of our archives but lies outside its root, so "
                f"it is read as plain Zarr, unchecked. If it is a copy, remove its {MARK!r} "
                f"attribute; otherwise restore the archive's {METADATA}."
            )
            contents.add_notice(notice(orphaned))
        contents.arrays[path] = conventions.decoded(rows, array)
    return contents


def _walk(
    node: Node,
    metadata: Metadata,
    path: str,
    consolidated: set[str],
    found: dict[str, _FoundArray],
    contents: Contents,
) -> None:
    """`consolidated` has the paths below `node` that the groups above it know of."""
    try:
        if metadata.get("node_type") == "array":
            found[path] = _FoundArray(node, metadata, nodes.open_array(node, metadata))
            return
        nodes.check_group(node, metadata)
    except UnsupportedError as error:
        contents.unread[path] = error.reason
        return
    if path.count("/") >= MAX_FOLDER_DEPTH:
        contents.unread[path] = "it is nested too deep"
        return

    consolidated = consolidated | nodes.consolidated_paths(node, metadata)
    expected = {below.partition("/")[0] for below in consolidated}
    for name, member in _members(node, metadata, path, expected, contents).items():
        inner = {p.removeprefix(f"{name}/") for p in consolidated if p.startswith(f"{name}/")}
        _walk(node.child(name), member, f"{path}/{name}".lstrip("/"), inner, found, contents)


def _members(
    group: Node, metadata: Metadata, path: str, expected: set[str], contents: Contents
) -> dict[str, Metadata]:
    """`expected` has the names that consolidated metadata gives, which may be out of date."""
    too_many = FormatError(f"{group} holds more than {MAX_FIELDS:,} arrays. Stack them into one.")
    if len(expected) > MAX_FIELDS:
        raise too_many
    listed = nodes.listed_names(group)
    if listed is None:
        listed = sorted(expected) or nodes.guessed_names(group, metadata)
        if not expected and not path:
            unlisted = (
                f"{group} cannot be listed, so only arrays with the usual names were looked for. "
                "Add consolidated metadata (zarr.consolidate_metadata), or use open_pair()."
            )
            contents.add_notice(notice(unlisted))
    members = nodes.read_members(group, sorted({*listed, *expected}))
    if len(members) > MAX_FIELDS:
        raise too_many
    for name in sorted(expected.intersection(listed) - members.keys()):
        contents.unread[f"{path}/{name}".lstrip("/")] = (
            "it is named in the consolidated metadata, but its own metadata is missing. Restore "
            "that, or if it was removed, run zarr.consolidate_metadata again"
        )
    return members
