"""Zarr that others wrote, v2 or v3, read through zarr-python with its meaning of fill values."""

import math
import os
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from mnist_store._archive.layout import MARK
from mnist_store._archive.manifest import METADATA, check_chunk_size, damaged_error
from mnist_store._base.errors import CorruptDataError, FormatError, MnistStoreError, changed_error
from mnist_store._base.limits import MAX_FOLDER_DEPTH, check_shape
from mnist_store._formats import names
from mnist_store._rows.base import Array, Rows
from mnist_store._rows.sliceable import SliceableRows
from mnist_store._storage.paths import is_url, stamp

_USUAL_NAMES = ("images", "labels", "image", "label", "x", "y", *names.SPLITS)


class Node(NamedTuple):
    """A group or an array: a folder, a URL or a zip, and a path inside it."""

    location: str
    inner: str = ""
    options: Mapping[str, Any] | None = None

    def __str__(self) -> str:
        return f"{self.location}/{self.inner}".rstrip("/")

    def version(self) -> str:
        """A rewrite replaces the metadata, which on a local disk is cheap to notice."""
        if is_url(self.location):
            return ""
        paths = (self.location, *(f"{self}/{marker}" for marker in names.ZARR_MARKERS))
        return " ".join(stamp(os.stat(path)) for path in paths if os.path.isfile(path))

    def open(self) -> Any:
        import zarr
        from zarr.storage import ZipStore

        with _explained(self, FormatError, "is not Zarr that can be read"):
            if is_url(self.location):
                options = dict(self.options or {}) or None
                return zarr.open(self.location, mode="r", path=self.inner, storage_options=options)
            store = ZipStore(self.location, mode="r") if os.path.isfile(self.location) else None
            node = zarr.open(store or self.location, mode="r", path=self.inner)
        if store is not None:
            weakref.finalize(node, store.close)
        return node


@contextmanager
def _explained(node: Node, kind: type[FormatError], problem: str) -> Iterator[None]:
    """zarr-python and its codecs raise errors of every type, few of which name the file."""
    try:
        yield
    except (MnistStoreError, ImportError, PermissionError):
        raise
    except Exception as error:
        raise (OSError if _is_network(error) else kind)(
            f"{node} {problem}: {error!r}. Check that it is whole and within reach, or restore it "
            "from a copy."
        ) from error


def _is_network(error: Exception) -> bool:
    package = type(error).__module__.partition(".")[0]
    return isinstance(error, ConnectionError | TimeoutError) or package in ("aiohttp", "botocore")


class _ForeignRows(SliceableRows):
    def __init__(self, node: Node) -> None:
        self._node, self._version, self._process = node, node.version(), os.getpid()
        array = node.open()
        check_shape(str(node), array.shape, array.dtype.itemsize)
        with _explained(node, FormatError, "has chunks that cannot be read"):
            check_chunk_size(str(node), math.prod(array.chunks) * array.dtype.itemsize)
            slots = math.prod(array.shards or array.chunks) // math.prod(array.chunks)
            check_chunk_size(f"the shard index of {node}", 16 * slots)
        super().__init__(array)
        self.origin = node.location

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._node, self._version, self.shape)

    def load_chunk(self, number: int) -> Array:
        if self._process != os.getpid():
            # After a fork, a zip's file position and a connection belong to the parent.
            self._sliceable, self._process = self._node.open(), os.getpid()
        with _explained(
            self._node, CorruptDataError, f"cannot give row {number * self.chunk_rows:,}"
        ):
            chunk = super().load_chunk(number)
        if self._node.version() != self._version:
            raise changed_error(str(self._node))
        return chunk


def _restore(node: Node, version: str, shape: tuple[int, ...]) -> _ForeignRows:
    rows = _ForeignRows(node)
    if node.version() != version or rows.shape != shape:
        raise changed_error(str(node))
    return rows


def read(node: Node) -> dict[str, Rows]:
    """The numeric arrays at or under `node`, by their path below it."""
    found: dict[str, Rows] = {}
    root = node.open()
    with _explained(node, FormatError, "is not Zarr that can be read"):
        arrays = dict(_arrays(root, "", 0))
    for path, array in arrays.items():
        inner = node._replace(inner=f"{node.inner}/{path}".strip("/"))
        if MARK in array.attrs:
            raise damaged_error(
                str(inner),
                f"it belongs to an archive whose root {METADATA} is missing or unreadable (to read "
                f"it as plain Zarr, unchecked, remove its {MARK!r} attribute)",
            )
        if _is_coordinate(path, array):
            continue
        if array.shape and array.dtype.kind in "biuf":
            found[path] = _ForeignRows(inner)
        elif names.is_plain_role(path):
            raise FormatError(f"{inner} holds {array.dtype}, not rows of numbers. Store numbers.")
    return found


def _is_coordinate(path: str, array: Any) -> bool:
    """xarray stores the positions along an axis, such as `x` or `y`, under the axis's name."""
    axes = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    name = path.rpartition("/")[2]
    return axes in ((name,), [name]) and not name.startswith("label")


def _arrays(member: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    import warnings

    if hasattr(member, "shape"):
        yield path, member
    elif depth < MAX_FOLDER_DEPTH:
        with warnings.catch_warnings(action="ignore"):  # about stray files in the group
            try:
                children = dict(member.members())
            except FileNotFoundError:
                children = {}
        # A web server may not list its folders.
        children = children or {name: member[name] for name in _USUAL_NAMES if name in member}
        for name, child in sorted(children.items()):
            yield from _arrays(child, f"{path}/{name}".lstrip("/"), depth + 1)
