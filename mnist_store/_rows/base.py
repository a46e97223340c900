"""The one idea under everything else: a source of rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mnist_store import _kernel

Array: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[np.int64]

PIECE_BYTES = 4 * 2**20
TEXT: np.dtype[Any] = np.dtypes.StringDType()
# What one text counts as, where rows are measured out by their size.
_TEXT_BYTES = 256


class Rows(ABC):
    """An immutable array that is read along its first axis.

    Callers pass indices that are in range and not negative. Results are in native byte order, and
    are either read-only or the caller's own: a writable result shares memory with nothing.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    inputs: tuple["Rows", ...] = ()
    """What a view reads from."""
    origin: str | None = None
    """The path or URL of the user's data behind a source."""
    array: Array | None = None
    """All rows as a read-only array, if that takes no copy."""

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def row_bytes(self) -> int:
        return _TEXT_BYTES if self.is_text else math.prod(self.shape[1:]) * self.dtype.itemsize

    @property
    def is_text(self) -> bool:
        return self.dtype.kind == "T"

    @property
    def nbytes(self) -> int:
        return len(self) * self.row_bytes

    def is_in_memory(self) -> bool:
        """Whether reading waits for nothing, so that reading ahead would only add a copy."""
        return all(source.is_in_memory() for source in self.inputs)

    def sources(self) -> Any:
        """For the compiled path: a handle on all rows, if they lie in memory as they are read."""
        return handle((self.array,), self) if self.array is not None else None

    def sealed(self) -> tuple[str, str] | None:
        """How stored rows are laid out, and a digest of them all, if that is known unread."""
        return None

    def version(self) -> str | None:
        """Of a source: text that changes whenever its data does, or `None` if nothing tells."""
        return None

    def gaps(self) -> list[range]:
        """Of a source: the rows read so far that it lacks, and has filled in."""
        return []

    @abstractmethod
    def take(self, indices: Indices) -> Array:
        """The given rows, in the given order."""

    def span(self, start: int, stop: int) -> Array:
        return self.take(np.arange(start, stop))

    def row(self, index: int) -> Any:
        return self.span(index, index + 1)[0]

    @abstractmethod
    def stage(self, indices: Indices) -> "Rows":
        """Do the I/O for rows that are wanted soon, and return them as a source of their own.

        Views stage their input and wrap it again, so what is held is the compact stored form.
        Nothing else stays resident.
        """

    def warm(self, indices: Indices) -> bool:
        """Ready scattered rows where they lie, so that `take` need not wait. False if it cannot."""
        return self.is_in_memory()

    def seems_warm(self) -> bool:
        """Of a source: whether the next `warm` will probably have nothing to do."""
        return self.is_in_memory()

    def walk(self) -> Iterator["Rows"]:
        yield self
        for source in self.inputs:
            yield from source.walk()

    @cached_property
    def widest_row_bytes(self) -> int:
        """The size of a row at the widest point of this chain of views."""
        return max(8, self.row_bytes, *(source.widest_row_bytes for source in self.inputs))

    def rows_in(self, nbytes: int) -> int:
        return max(1, nbytes // self.widest_row_bytes)

    def pieces(self, step: int | None = None) -> Iterator[Array]:
        """All rows in order, by default a few megabytes at a time, leaving nothing resident."""
        step = step or self.rows_in(PIECE_BYTES)
        for first in range(0, len(self), step):
            yield self.gather(np.arange(first, min(first + step, len(self))))

    def gather(self, indices: Indices) -> Array:
        """`take` in bounded memory, however much wider the stored rows are than the result's."""
        step = self.rows_in(4 * PIECE_BYTES)
        if len(indices) <= step:
            return self.stage(indices).span(0, len(indices))
        rows = np.empty((len(indices), *self.shape[1:]), self.dtype)
        for first in range(0, len(indices), step):
            rows[first : first + step] = self.gather(indices[first : first + step])
        return rows


def handle(arrays: tuple[Array | None, ...], rows: Rows) -> Any:
    """On the arrays that `rows` consists of, or `None` if they cannot be read in place."""
    if _kernel.native is None or rows.is_text or not (row_bytes := rows.row_bytes):
        return None
    for array in arrays:
        if array is None or not array.flags.c_contiguous or array.dtype != rows.dtype:
            return None
    return _kernel.native.sources(arrays, row_bytes)


def stored(*views: Rows) -> list[Rows]:
    """The sources at the bottom of these views, which is what staging holds in memory."""
    return [rows for view in views for rows in view.walk() if not rows.inputs]


def origins(*views: Rows) -> list[str]:
    """The paths and URLs behind these views."""
    return list(dict.fromkeys(rows.origin for rows in stored(*views) if rows.origin))


def as_read(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type that rows of a stored type have when they are read."""
    return TEXT if dtype.kind in "OSTU" else dtype.newbyteorder("=")


def as_indices(chosen: range | Indices) -> Indices:
    if isinstance(chosen, range):
        return np.arange(chosen.start, chosen.stop, chosen.step, dtype=np.int64)
    return np.ascontiguousarray(chosen, np.int64)


def read_only(array: Array) -> Array:
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


def owned(array: Array) -> Array:
    """A result of `Rows` as a writable, C-contiguous array that its holder may keep."""
    flags = array.flags
    return array if flags.writeable and flags.c_contiguous else array.copy()


def separate_rows(batch: Array) -> Iterator[Any]:
    """Each row in memory of its own. A view that is kept would keep the whole batch."""
    return iter(batch) if batch.ndim == 1 else (row.copy() for row in batch)


def spread_sample(rows: Rows, count: int) -> Array:
    """A copy of a few rows: the first two, and others up to the last, as data is often sorted."""
    count = max(2, min(count, rows.rows_in(PIECE_BYTES)))
    if len(rows) <= count:
        return np.array(rows.span(0, len(rows)))
    chosen = np.linspace(0, len(rows) - 1, count).astype(np.int64)
    if count > 2:
        chosen[1] = 1
    return np.array(rows.take(chosen))


def same_values(first: Rows, second: Rows) -> bool:
    if (first.shape, first.is_text) != (second.shape, second.is_text):
        return False
    step = min(first.rows_in(PIECE_BYTES), second.rows_in(PIECE_BYTES))
    pairs = zip(first.pieces(step), second.pieces(step), strict=True)
    return all(np.array_equal(a, b, equal_nan=a.dtype.kind == "f") for a, b in pairs)
