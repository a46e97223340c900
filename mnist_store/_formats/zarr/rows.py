"""The rows of an array that others wrote, decoded by zarr-python."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mnist_store._archive.manifest import METADATA
from mnist_store._base.errors import (
    CorruptDataError,
    FormatError,
    MnistStoreError,
    changed_error,
    warn,
)
from mnist_store._base.text import merged, row_ranges
from mnist_store._formats.zarr import nodes
from mnist_store._formats.zarr.arrays import RowMajor
from mnist_store._formats.zarr.missing_chunks import Gap, GapFinder
from mnist_store._formats.zarr.nodes import Metadata, Node
from mnist_store._rows.base import Array
from mnist_store._rows.chunked import Deliver
from mnist_store._rows.memory import ArrayRows
from mnist_store._rows.sliceable import SliceableRows
from mnist_store._storage.connection import RequestError


class MissingChunksError(CorruptDataError):
    rows: range
    """From the first lost row to the last, for the report of `verify`."""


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


class ForeignRows(SliceableRows):
    """A rewrite replaces the array's metadata, which is checked after every read."""

    def __init__(self, node: Node, metadata: Metadata, stored: Any, axis: int) -> None:
        """`stored` is the array that `metadata` describes, and `axis` that of its rows."""
        self._node = node
        self._marker = node.child(METADATA if metadata["zarr_format"] == 3 else ".zarray").key
        self.opened_version = node.storage.version(self._marker)
        with _explained(node, FormatError, "has chunks that cannot be read"):
            self._array = RowMajor(node, metadata, stored, axis)
            self._finder = GapFinder(self._array)
        self._gaps: set[range] = set()
        self._told: set[range] = set()
        super().__init__(self._array, self._array.chunks[0])
        self.is_sharded = self._array.is_sharded
        self.origin, self.zarr_place = node.storage.origin, node

    def __reduce__(self) -> tuple[Any, ...]:
        # Without a version, workers share a copy on disk only by the name of this opening.
        session = None if self.version() else {"_session": self._session}
        return _restore, (self._node, self._array.axis, self.opened_version, self.shape), session

    @property
    def identity(self) -> str:
        return f"{self._node.storage.identity} {self._node.key} {self._array.axis} {self.shape}"

    def version(self) -> str | None:
        """A chunk can be rewritten alone, so every file counts. Over HTTP that costs too much."""
        return self._node.storage.version_of_tree(self._node.key)

    def gaps(self) -> list[range]:
        return sorted(self._gaps, key=lambda rows: rows.start)

    def load_chunk(self, number: int) -> Array:
        loaded: dict[int, Array] = {}
        self.load_chunks([number], loaded.__setitem__)
        return loaded[number]

    def load_chunks(self, numbers: list[int], deliver: Deliver) -> None:
        lost: set[range] = set()

        def load(number: int) -> None:
            chunk, gaps = self._decode(number)
            if missing := [gap.rows for gap in gaps if gap.is_lost]:
                lost.update(missing)
            else:
                self._gaps.update([gap.rows for gap in gaps])
                deliver(number, chunk)

        self.on_threads(load, numbers)
        if lost:
            raise self._lost_error(merged(lost))
        self._tell_of_gaps()

    @property
    def _fill_text(self) -> str:
        return repr(np.asarray(self._array.fill_value).item())

    def _lost_error(self, lost: list[range]) -> CorruptDataError:
        error = MissingChunksError(
            f"{self._node} has no chunk for {row_ranges(lost)}. It was probably not written or "
            "copied to the end: restore it. If those rows are meant to be all "
            f"{self._fill_text}, open the array with zarr-python and pass it to "
            "Dataset.from_arrays(), or write it with config={'write_empty_chunks': True}."
        )
        error.rows = range(lost[0].start, lost[-1].stop)
        return error

    def _tell_of_gaps(self) -> None:
        if new := self._gaps - self._told:
            self._told |= new
            warn(
                f"{self._node} has no chunk for {row_ranges(new)}, which therefore read as "
                f"{self._fill_text}. Zarr leaves out blank chunks, so that is probably "
                "right. If they are lost, restore them."
            )

    def _decode(self, number: int) -> tuple[Array, list[Gap]]:
        rows = range(len(self))[number * self.chunk_rows : (number + 1) * self.chunk_rows]
        with _explained(self._node, CorruptDataError, f"cannot give row {rows.start:,}"):
            values = self._array[rows.start : rows.stop]
            gaps = self._finder.gaps(rows, values)
            chunk = ArrayRows(values).span(0, len(rows))
        if self._node.storage.version(self._marker) != self.opened_version:
            raise changed_error(str(self._node))
        return chunk, gaps


def _restore(node: Node, axis: int, version: str, shape: tuple[int, ...]) -> ForeignRows:
    metadata = nodes.read_metadata(node)
    if metadata is None or len(metadata.get("shape", ())) != len(shape):
        raise changed_error(str(node))
    rows = ForeignRows(node, metadata, nodes.open_array(node, metadata), axis)
    if rows.opened_version != version or rows.shape != shape:
        raise changed_error(str(node))
    return rows
