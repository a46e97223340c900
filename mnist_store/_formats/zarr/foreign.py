"""Zarr that others wrote, v2 or v3, read through zarr-python with its meaning of fill values."""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from mnist_store._archive.manifest import METADATA, check_chunk_size
from mnist_store._archive.sharding import MARK
from mnist_store._base.advice import doubt
from mnist_store._base.errors import (
    CorruptDataError,
    FormatError,
    MnistStoreError,
    changed_error,
    warn,
)
from mnist_store._base.limits import MAX_FIELDS, MAX_FOLDER_DEPTH, check_shape
from mnist_store._base.text import row_ranges
from mnist_store._formats import names
from mnist_store._formats.contents import ROW_NUMBER, Contents
from mnist_store._formats.zarr import conventions
from mnist_store._rows.base import Array
from mnist_store._rows.chunked import Deliver
from mnist_store._rows.sliceable import SliceableRows
from mnist_store._storage.connection import RequestError
from mnist_store._storage.keyed import Storage

_USUAL_SPLITS = ("train", "training", "val", "valid", "validation", "test", "extra")
_USUAL_ARRAYS = ("images", "labels", "image", "label", "x", "y", "X", "data", "targets", "target")
_USUAL_KEYS = ("x_{}", "y_{}", "X_{}", "{}_images", "{}_labels")
# Fewer equal labels than this lie side by side by chance.
_TELLING_LABELS = 16


class Node(NamedTuple):
    """A group or an array in a storage."""

    storage: Storage
    key: str = ""

    def __str__(self) -> str:
        return self.storage.where(self.key)

    def child(self, name: str) -> "Node":
        return Node(self.storage, f"{self.key}/{name}".strip("/"))

    def open(self) -> Any:
        import zarr

        from mnist_store._formats.zarr.store import ReadOnlyStore

        with _explained(self, FormatError, "is not Zarr that can be read"):
            return zarr.open(ReadOnlyStore(self.storage), mode="r", path=self.key)


@contextmanager
def _explained(node: Node, kind: type[FormatError], problem: str) -> Iterator[None]:
    """zarr-python and its codecs raise errors of every type, few of which name the file."""
    try:
        yield
    except (MnistStoreError, ImportError):
        raise
    except Exception as error:
        if type(error) in (OSError, PermissionError) or isinstance(error, RequestError):
            raise
        raise kind(
            f"{node} {problem}: {error!r}. Check that it is whole, or restore it from a copy."
        ) from error


class _ForeignRows(SliceableRows):
    """A rewrite replaces the array's metadata, which is checked after every read."""

    def __init__(self, node: Node, array: Any) -> None:
        import zarr

        from mnist_store._formats.zarr.store import ReadOnlyStore

        # A store of its own, so that the chunks which it misses are this array's.
        self._store = ReadOnlyStore(node.storage)
        path = zarr.storage.StorePath(self._store, node.key)
        array = zarr.Array(zarr.AsyncArray(array.metadata, path))
        self._gaps: set[range] = set()
        self._node = node
        self._marker = node.child(METADATA if array.metadata.zarr_format == 3 else ".zarray").key
        self.opened_version = node.storage.version(self._marker)
        check_shape(str(node), array.shape, array.dtype.itemsize)
        with _explained(node, FormatError, "has chunks that cannot be read"):
            try:
                chunks, shards = array.chunks, array.shards
            except NotImplementedError:  # chunks of several sizes
                chunks, shards = tuple(map(max, array.read_chunk_sizes)), None
            check_chunk_size(str(node), math.prod(chunks) * array.dtype.itemsize)
            slots = math.prod(shards or chunks) // math.prod(chunks)
            check_chunk_size(f"the shard index of {node}", 16 * slots)
        super().__init__(array, chunks[0])
        self._file_shape, self.is_sharded = shards or chunks, shards is not None
        self.origin, self.zarr_place = node.storage.origin, node

    def __reduce__(self) -> tuple[Any, ...]:
        # Without a version, workers share a copy on disk only by the name of this opening.
        session = None if self.version() else {"_session": self._session}
        return _restore, (self._node, self.opened_version, self.shape), session

    @property
    def identity(self) -> str:
        return str(self._node)

    def version(self) -> str | None:
        """A chunk can be rewritten alone, so every file counts. Over HTTP that costs too much."""
        return self._node.storage.version_of_tree(self._node.key)

    def gaps(self) -> list[range]:
        return sorted(self._gaps, key=lambda rows: rows.start)

    def load_chunk(self, number: int) -> Array:
        chunk = self._decode(number)
        self._tell_of_gaps()
        return chunk

    def load_chunks(self, numbers: list[int], deliver: Deliver) -> None:
        try:
            self.on_threads(lambda number: deliver(number, self._decode(number)), numbers)
        finally:
            self._tell_of_gaps()

    def _tell_of_gaps(self) -> None:
        found = set()
        while self._store.absent:
            coordinates = re.findall(r"\d+", self._store.absent.pop().removeprefix(self._node.key))
            first = int(coordinates[0]) * self._file_shape[0]
            found.add(range(first, min(first + self._file_shape[0], len(self))))
        if new := {rows for rows in found - self._gaps if self._is_suspect(rows)}:
            self._gaps |= new
            warn(
                f"{self._node} has no chunk for {row_ranges(new)}, which therefore read as "
                f"{self._sliceable.fill_value}. If they are lost, restore them. If they are meant "
                "to be blank, convert() the data."
            )

    def _is_suspect(self, rows: range) -> bool:
        """Zarr leaves out a chunk that is all fill value, which some kinds of chunk often are."""
        name = names.parse(self._node.key or str(self._node).rpartition("/")[2])
        if name.role == "labels" and len(self.shape) <= 2:
            return len(rows) >= _TELLING_LABELS and not self._is_first_class(rows)
        could_be_a_corner = 4 * math.prod(self._file_shape[1:]) < math.prod(self.shape[1:])
        could_be_masks = name.role is None and any("mask" in word.lower() for word in name.words)
        return len(self.shape) > 1 and not (could_be_a_corner or could_be_masks)

    def _is_first_class(self, rows: range) -> bool:
        """Whether the labels around these rows are sorted, so that all of these may be 0."""
        around = self._sliceable[max(0, rows.start - _TELLING_LABELS) : rows.stop + _TELLING_LABELS]
        return len(rows) < len(self) and bool((around[:-1] <= around[1:]).all())

    def _decode(self, number: int) -> Array:
        problem = f"cannot give row {number * self.chunk_rows:,}"
        with _explained(self._node, CorruptDataError, problem):
            chunk = super().load_chunk(number)
        if self._node.storage.version(self._marker) != self.opened_version:
            raise changed_error(str(self._node))
        return chunk


def _restore(node: Node, version: str, shape: tuple[int, ...]) -> _ForeignRows:
    rows = _ForeignRows(node, node.open())
    if rows.opened_version != version or rows.shape != shape:
        raise changed_error(str(node))
    return rows


def read(node: Node, contents: Contents, prefix: str = "") -> None:
    """Add the arrays at or under `node` to `contents`, by their path below it."""
    with _explained(node, FormatError, "is not Zarr that can be read"):
        arrays = dict(_arrays(node, node.open(), prefix, contents))
    row_axes = {(_axes(array) or [""])[0] for _, array in arrays.values() if array.ndim > 1}
    for path, (leaf, array) in arrays.items():
        name = path.rpartition("/")[2]
        # xarray stores the positions along an axis, such as `x` or `y`, under the axis's name.
        is_coordinate = _axes(array) == [name] and not name.startswith("label")
        if not array.shape or (is_coordinate and name not in row_axes):
            continue
        if array.dtype.kind not in ("biuf" if array.ndim > 1 else "biufOSTU"):
            if names.is_plain_role(path):
                raise FormatError(
                    f"{leaf} holds {array.dtype}, not rows of numbers. Store numbers."
                )
            contents.unread[path] = f"it holds {array.dtype}, not numbers or a text a row"
            continue
        if is_coordinate:
            contents.roles[path] = ROW_NUMBER
        rows = _ForeignRows(leaf, array)
        if MARK in array.attrs and rows.is_sharded:
            orphaned = (
                f"{leaf} comes from one of our archives but lies outside its root, so it is read "
                f"as plain Zarr, unchecked. If it is a copy, remove its {MARK!r} attribute; "
                f"otherwise restore the archive's {METADATA}."
            )
            contents.doubt(doubt(orphaned))
        contents.arrays[path] = conventions.decoded(rows, array)


def _axes(array: Any) -> list[str]:
    in_zarr_3 = getattr(array.metadata, "dimension_names", None)
    return list(in_zarr_3 or array.attrs.get("_ARRAY_DIMENSIONS", ()))


def _arrays(
    node: Node, member: Any, path: str, contents: Contents
) -> Iterator[tuple[str, tuple[Node, Any]]]:
    if hasattr(member, "shape"):
        yield path, (node, member)
        return
    if path.count("/") >= MAX_FOLDER_DEPTH:
        contents.unread[path] = "it is nested too deep"
        return
    with warnings.catch_warnings(action="ignore"):  # about stray files in the group
        children = dict(member.members())
    if len(children) > MAX_FIELDS:
        raise FormatError(f"{node} holds more than {MAX_FIELDS:,} arrays. Stack them into one.")
    if not children and node.storage.children(node.key) is None:
        children = {name: member[name] for name in _guess(node, member.metadata.zarr_format)}
        if not path:
            unlisted = (
                f"{node} cannot be listed, so only arrays with the usual names were looked for. "
                "Add consolidated metadata (zarr.consolidate_metadata), or use open_pair()."
            )
            contents.doubt(doubt(unlisted))
    for name, child in sorted(children.items()):
        yield from _arrays(node.child(name), child, f"{path}/{name}".lstrip("/"), contents)


def _guess(node: Node, zarr_format: int) -> list[str]:
    """The usual names that a group has, on a web server that does not list its folders."""
    keys = (key.format(split) for key in _USUAL_KEYS for split in _USUAL_SPLITS)
    usual = [*_USUAL_ARRAYS, *([] if node.key else [*_USUAL_SPLITS, *keys])]
    markers = [METADATA] if zarr_format == 3 else [".zarray", ".zgroup"]
    asked = [(name, node.child(f"{name}/{marker}").key) for name in usual for marker in markers]
    answers = node.storage.read_metadata([key for _, key in asked])
    return [name for (name, _), data in zip(asked, answers, strict=True) if data is not None]
