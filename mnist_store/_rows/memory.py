"""Rows held by an array that someone else made."""

from typing import Any

import numpy as np

from mnist_store._rows.base import Array, Indices, Rows, read_only


class ArrayRows(Rows):
    """A NumPy array, in either byte order."""

    def __init__(self, stored: Array) -> None:
        self._stored, self._is_mapped = read_only(stored), isinstance(stored, np.memmap)
        # `take` is faster than indexing, but it first copies an unaligned or strided array whole.
        self._can_take = stored.flags.c_contiguous and stored.flags.aligned
        self.shape = stored.shape
        self.dtype = stored.dtype.newbyteorder("=")
        if stored.dtype.isnative:
            self.array = self._stored

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrayRows, (self._stored,)

    def is_at_hand(self) -> bool:
        return not self._is_mapped

    def take(self, indices: Indices) -> Array:
        rows = self._stored.take(indices, 0) if self._can_take else self._stored[indices]
        return rows.astype(self.dtype, copy=False)

    def span(self, start: int, stop: int) -> Array:
        return self._stored[start:stop].astype(self.dtype, copy=False)

    def stage(self, indices: Indices) -> Rows:
        if is_run(indices):
            return ArrayRows(self._stored[indices[0] : indices[-1] + 1])
        return ArrayRows(self.take(indices))


def is_run(indices: Indices) -> bool:
    """Whether the indices count up by one."""
    count = len(indices)
    return (
        count > 0 and indices[-1] - indices[0] == count - 1 and bool((np.diff(indices) == 1).all())
    )
