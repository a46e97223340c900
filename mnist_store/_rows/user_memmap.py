"""Rows in an `np.memmap` that the user made."""

import os
from typing import Any, NamedTuple

import numpy as np

from mnist_store._base.errors import changed_error
from mnist_store._disk.mapping import map_file
from mnist_store._disk.paths import stamp
from mnist_store._rows.base import Array
from mnist_store._rows.memory import ArrayRows


class _Location(NamedTuple):
    path: str
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...]

    def mapped(self) -> Array:
        with open(self.path, "rb") as file:
            return np.ndarray(self.shape, self.dtype, map_file(file), self.offset, self.strides)


class MemmapRows(ArrayRows):
    """They pickle as their place in the file, for as long as the file holds them."""

    def __init__(self, stored: Array, location: _Location) -> None:
        super().__init__(stored)
        self._location, self._is_mapped = location, True
        self.origin = location.path

    def __reduce__(self) -> tuple[Any, ...]:
        if not self._is_in_file():
            return super().__reduce__()
        return _remapped, (self._location, stamp(os.stat(self._location.path)))

    def _is_in_file(self) -> bool:
        """A mapping outlives a file that is removed or replaced, and cannot tell us so."""
        try:
            now = self._location.mapped()
        except (OSError, TypeError, ValueError):
            return False
        rows = np.linspace(0, len(self) - 1, min(len(self), 16)).astype(np.int64)
        return all(now[row].tobytes() == self._stored[row].tobytes() for row in rows)


def _remapped(location: _Location, version: str) -> MemmapRows:
    if stamp(os.stat(location.path)) != version:
        raise changed_error(location.path)
    return MemmapRows(location.mapped(), location)


def whole_memmap(array: Array) -> "np.memmap[Any, Any] | None":
    """The `np.memmap` of which this array is a view, if it is one."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array if isinstance(array, np.memmap) and array.base is not None else None


def rows_of_memmap(array: Array, whole: "np.memmap[Any, Any]") -> ArrayRows:
    if whole.mode == "c" or whole.filename is None:  # its changes are in no file
        rows = ArrayRows(array)
        rows.origin = whole.filename and str(whole.filename)
        return rows
    offset = whole.offset + array.ctypes.data - whole.ctypes.data
    location = _Location(str(whole.filename), offset, array.shape, array.dtype, array.strides)
    return MemmapRows(array, location)
