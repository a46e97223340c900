"""Rows held by an array that someone else made."""

from typing import Any

import numpy as np

from mnist_store._rows.base import Array, Indices, Rows, as_read, read_only


class ArrayRows(Rows):
    """A NumPy array of numbers in either byte order, or of text of any kind."""

    def __init__(self, stored: Array) -> None:
        self._stored, self._is_mapped = read_only(stored), isinstance(stored, np.memmap)
        # `take` is faster than indexing, but it first copies an unaligned or strided array whole.
        self._can_take = stored.flags.c_contiguous and stored.flags.aligned
        self.shape, self.dtype = stored.shape, as_read(stored.dtype)
        if stored.dtype == self.dtype:
            self.array = self._stored

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrayRows, (self._stored,)

    def is_in_memory(self) -> bool:
        return not self._is_mapped

    def take(self, indices: Indices) -> Array:
        rows = self._stored.take(indices, 0) if self._can_take else self._stored[indices]
        return self._as_read(rows)

    def span(self, start: int, stop: int) -> Array:
        return self._as_read(self._stored[start:stop])

    def stage(self, indices: Indices) -> Rows:
        if is_run(indices):
            return ArrayRows(self._stored[indices[0] : indices[-1] + 1])
        return ArrayRows(self.take(indices))

    def _as_read(self, rows: Array) -> Array:
        if self.array is not None:
            return rows
        if rows.dtype.kind == "S":
            rows = np.strings.decode(rows, "utf-8", "backslashreplace")
        if not rows.dtype.isnative:
            rows = rows.astype(rows.dtype.newbyteorder("="))
        return rows.astype(self.dtype, copy=False)


def is_run(indices: Indices) -> bool:
    """Whether the indices count up by one."""
    count = len(indices)
    return (
        count > 0 and indices[-1] - indices[0] == count - 1 and bool((np.diff(indices) == 1).all())
    )


class Repeated(ArrayRows):
    """One number for every row, in no memory."""

    def __init__(self, value: np.generic, count: int) -> None:
        super().__init__(np.broadcast_to(value, count))
        self._value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return Repeated, (self._value, len(self))

    def version(self) -> str:
        return repr(self._value)


class RowNumbers(Rows):
    """0, 1, 2 and so on, in no memory."""

    def __init__(self, count: int) -> None:
        self.shape, self.dtype = (count,), np.dtype(np.int64)

    def take(self, indices: Indices) -> Array:
        return np.array(indices, np.int64)

    def stage(self, indices: Indices) -> Rows:
        return ArrayRows(self.take(indices))
