"""The one idea under everything else: a source of rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[np.int64]

PIECE_BYTES = 4 * 2**20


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
    has_version = False
    """Whether a source pickles as a reference that changes whenever its data does."""
    array: Array | None = None
    """All rows as a read-only array, if that takes no copy."""

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return len(self) * self.row_bytes

    def is_at_hand(self) -> bool:
        """Whether reading waits for nothing, so that reading ahead would only add a copy."""
        return all(source.is_at_hand() for source in self.inputs)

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
        """

    def walk(self) -> Iterator["Rows"]:
        yield self
        for source in self.inputs:
            yield from source.walk()

    def rows_in(self, nbytes: int) -> int:
        """How many rows fit in `nbytes` at the widest point of this chain of views."""
        return max(1, nbytes // max(8, *(rows.row_bytes for rows in self.walk())))

    def pieces(self, step: int | None = None) -> Iterator[Array]:
        """All rows in order, by default a few megabytes at a time, leaving nothing resident."""
        step = step or self.rows_in(PIECE_BYTES)
        for first in range(0, len(self), step):
            indices = np.arange(first, min(first + step, len(self)))
            yield self.stage(indices).span(0, len(indices))


def stored(*views: Rows | None) -> list[Rows]:
    """The sources at the bottom of these views, which is what staging holds in memory."""
    return [rows for view in views if view is not None for rows in view.walk() if not rows.inputs]


def read_only(array: Array) -> Array:
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


def owned(array: Array) -> Array:
    """A result of `Rows` as a writable, C-contiguous array that its holder may keep."""
    flags = array.flags
    return array if flags.writeable and flags.c_contiguous else array.copy()
