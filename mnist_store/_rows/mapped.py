"""Rows in a memory-mapped file."""

import os
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np

from mnist_store._base.errors import changed_error
from mnist_store._rows import bulk
from mnist_store._rows.base import Array, Indices, Rows
from mnist_store._rows.memory import ArrayRows
from mnist_store._rows.views import Picked
from mnist_store._storage.paths import stamp

# Up to this size the kernel's read-ahead does no harm: at worst it loads the whole file.
SMALL_FILE_BYTES = 64 * 2**20


class MappedRows(ArrayRows):
    """A read-only `np.memmap`, indexed through a base-class view, which is ten times cheaper.

    It pickles as `reopen`, a call that maps the same rows again, and `version`, by which a
    changed source is noticed.
    """

    has_version = True
    origin: str
    reopen: Callable[[], "MappedRows"]

    def __init__(
        self,
        file: BinaryIO,
        offset: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        *,
        fortran: bool = False,
    ) -> None:
        self.memmap = np.memmap(file, dtype, "r", offset, shape, "F" if fortran else "C")
        super().__init__(self.memmap)
        self.version = stamp(os.fstat(file.fileno()))
        self._bulk = None
        if not (self.is_at_hand() or fortran):
            self._bulk = bulk.BulkReader(file, offset, shape, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.reopen, self.version)

    def is_at_hand(self) -> bool:
        return self.memmap.nbytes <= SMALL_FILE_BYTES

    def take(self, indices: Indices) -> Array:
        if self._bulk is None or len(indices) < bulk.PROBE_ROWS:
            return super().take(indices)
        stored, places = self._bulk.read(indices)
        rows = stored if places is None else stored.take(places, 0)
        return rows.astype(self.dtype, copy=False)

    def stage(self, indices: Indices) -> Rows:
        if self._bulk is None or not len(indices):
            return super().stage(indices)
        stored, places = self._bulk.read(indices)
        return ArrayRows(stored) if places is None else Picked(ArrayRows(stored), places)


def _restore(reopen: Callable[[], MappedRows], version: str) -> MappedRows:
    rows = reopen()
    if rows.version != version:
        raise changed_error(rows.origin)
    return rows
