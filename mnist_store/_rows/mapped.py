"""Rows in memory-mapped files."""

import os
from collections.abc import Callable
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np

from mnist_store._base.errors import changed_error
from mnist_store._disk.mapping import map_file
from mnist_store._disk.paths import stamp
from mnist_store._rows import bulk
from mnist_store._rows.base import TEXT, Array, Indices, Rows
from mnist_store._rows.memory import ArrayRows

# Up to this size the kernel's read-ahead does no harm: at worst it loads the whole file.
SMALL_FILE_BYTES = 64 * 2**20


class FileRows(Rows):
    """Rows that pickle as `reopen`, a call that maps them again, and the version they had."""

    origin: str
    reopen: Callable[[], "FileRows"]
    opened_version: str
    is_copy = False
    """Whether they lie in the cache, and not in the user's own file."""
    keeper: object = None
    """For files in the cache: an object that prevents their eviction while it lasts."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.reopen, self.opened_version)

    def version(self) -> str:
        return self.opened_version

    def is_in_memory(self) -> bool:
        return self.nbytes <= SMALL_FILE_BYTES


def _restore(reopen: Callable[[], FileRows], version: str) -> FileRows:
    rows = reopen()
    if rows.opened_version != version:
        raise changed_error(rows.origin)
    return rows


class MappedRows(FileRows, ArrayRows):
    """An array in a file, indexed as a plain `ndarray`, at a tenth of a memmap's cost."""

    def __init__(
        self,
        file: BinaryIO,
        offset: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        *,
        fortran: bool = False,
    ) -> None:
        order: Any = "F" if fortran else "C"
        super().__init__(np.ndarray(shape, dtype, map_file(file), offset, order=order))
        self.path, self.offset, self.stored_dtype = str(file.name), offset, dtype
        status = os.fstat(file.fileno())
        self.opened_version = stamp(status)
        self._status = status

    @cached_property
    def _bulk(self) -> bulk.BulkReader | None:
        if not (self._stored.size and self._stored.flags.c_contiguous):
            return None
        return bulk.BulkReader(self.path, self._status, self.offset, self._stored)

    def version(self) -> str:
        """A user's own file can change under the mapping, which a copy in the cache cannot."""
        is_in_place = self.path == self.origin and os.path.exists(self.path)
        return self.opened_version + (stamp(os.stat(self.path)) if is_in_place else "")

    def take(self, indices: Indices) -> Array:
        if len(indices) >= bulk.PROBE_ROWS and not self.is_in_memory():
            self.warm(indices)
        return super().take(indices)

    def stage(self, indices: Indices) -> Rows:
        found = self._bulk.read(indices) if self._bulk and len(indices) else None
        return ArrayRows.stage(self, indices) if found is None else found

    def warm(self, indices: Indices) -> bool:
        if self._bulk is not None:
            self._bulk.hint(indices)
        return True

    def seems_warm(self) -> bool:
        return self._bulk is not None and self._bulk.was_warm


class TextRows(FileRows):
    """Texts as UTF-8, end to end in one file, with their int64 edges in another."""

    def __init__(self, edges: BinaryIO, data: BinaryIO) -> None:
        self._edges, self._data = map_file(edges).view("<i8"), map_file(data).data
        self.shape, self.dtype = (len(self._edges) - 1,), TEXT
        if len(self._data) != max(1, self._edges[-1]):
            raise ValueError(f"{data.name} has the wrong size")

    def take(self, indices: Indices) -> Array:
        spans = zip(self._edges[indices].tolist(), self._edges[indices + 1].tolist(), strict=True)
        return np.array([str(self._data[start:stop], "utf-8") for start, stop in spans], TEXT)

    def stage(self, indices: Indices) -> Rows:
        return ArrayRows(self.take(indices))
