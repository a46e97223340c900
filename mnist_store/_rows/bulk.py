"""Reading many rows of a large file, cold or warm, without reading much else.

Left alone, the kernel reads hundreds of kilobytes around each row that a shuffle touches. So we
name the bytes that we want before copying them, which also keeps the disk's queue full. Runs of
rows are copied by `read`, which maps no pages and so keeps the resident size flat. Every system
call here is optional: without it the same rows come from the mapping.
"""

import mmap
import operator
import os
import weakref
from functools import partial
from itertools import islice, pairwise
from typing import Any, BinaryIO

import numpy as np

from mnist_store._base.errors import changed_error
from mnist_store._base.threads import each
from mnist_store._rows.base import Array, Indices
from mnist_store._rows.memory import is_run

if hasattr(os, "posix_fadvise"):
    import resource

PROBE_ROWS = 32
# From this length on, a system call for a run costs less than the faults of mapping it.
_RUN_BYTES = 8 * 2**10
# The kernel's own read-ahead serves longer runs better than a hint does.
_HINT_BYTES = 256 * 2**10
_RUNS_PER_TASK = 64
_ROWS_PER_TASK = 512
# A file that fits in memory is also loaded in order, this much beside each task of scattered rows.
_SWEEP_BYTES = 16 * 2**20
# These threads mostly wait for the disk, so there may be more of them than cores.
_THREADS = 4


def _fits(nbytes: int) -> bool:
    if not hasattr(os, "preadv"):
        return False
    return nbytes < os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE // 2


class BulkReader:
    def __init__(
        self, file: BinaryIO, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        self._name, self._offset = str(file.name), offset
        self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)
        # A mapping of our own, so that the advice does not slow a user's scan of theirs.
        mapping = mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ)
        if hasattr(mmap, "MADV_RANDOM"):
            mapping.madvise(mmap.MADV_RANDOM)
        self._row_shape, self._dtype = shape[1:], dtype
        self._bytes = np.frombuffer(mapping, np.uint8, offset=offset).reshape(shape[0], -1)
        self._row_bytes = self._bytes.shape[1]
        self._unswept = iter(range(0, len(mapping) if _fits(len(mapping)) else 0, _SWEEP_BYTES))

    def read(self, indices: Indices) -> tuple[Array, Indices | None]:
        """The rows, and where each index is among them if they are in another order."""
        order = places = None
        if is_run(indices):
            wanted, firsts = indices, np.zeros(1, np.int64)
        else:
            order = np.argsort(indices)
            wanted = indices[order]
            firsts = np.flatnonzero(np.diff(wanted, prepend=-2) != 1)
        rows = np.empty((len(indices), self._row_bytes), np.uint8)
        if hasattr(os, "preadv") and rows.nbytes >= len(firsts) * _RUN_BYTES:
            self._read_runs(wanted, firsts, rows)
            if order is not None:
                places = np.empty_like(indices)
                places[order] = np.arange(len(indices))
        else:
            self._read_scattered(indices, rows)
        return rows.view(self._dtype).reshape(len(rows), *self._row_shape), places

    def _read_runs(self, wanted: Indices, firsts: Indices, rows: Array) -> None:
        target = memoryview(rows.reshape(-1).data)
        edges = pairwise([*(firsts * self._row_bytes).tolist(), rows.nbytes])
        offsets = (wanted[firsts] * self._row_bytes + self._offset).tolist()
        runs = [(at, target[start:stop]) for at, (start, stop) in zip(offsets, edges, strict=True)]

        def read(first: int) -> None:
            task = runs[first : first + _RUNS_PER_TASK]
            for offset, buffer in task:
                if len(buffer) <= _HINT_BYTES:
                    self._hint(offset, len(buffer))
            for offset, buffer in task:
                while buffer:
                    count = os.preadv(self._descriptor, [buffer], offset)
                    if not count:
                        raise changed_error(self._name)
                    offset, buffer = offset + count, buffer[count:]

        each(read, range(0, len(runs), _RUNS_PER_TASK), _THREADS)

    def _read_scattered(self, indices: Indices, rows: Array) -> None:
        def read(first: int) -> None:
            task = slice(first, first + _ROWS_PER_TASK)
            for offset in (indices[task] * self._row_bytes + self._offset).tolist():
                self._hint(offset, self._row_bytes)
            self._bytes.take(indices[task], 0, rows[task], "clip")

        if not self._is_cold(indices):
            self._bytes.take(indices, 0, rows, "clip")
            return
        tasks = [partial(read, first) for first in range(0, len(indices), _ROWS_PER_TASK)]
        if len(tasks) > 1:
            tasks += [partial(self._preload, at) for at in islice(self._unswept, len(tasks))]
        each(operator.call, tasks, _THREADS)

    def _preload(self, offset: int) -> None:
        scratch = bytearray(2**20)
        for start in range(offset, offset + _SWEEP_BYTES, len(scratch)):
            os.preadv(self._descriptor, [scratch], start)

    def _is_cold(self, indices: Indices) -> bool:
        """Touch a few of the rows and see if any waits for the disk. A hint per row is dear."""
        if not hasattr(os, "posix_fadvise"):
            return False
        before = resource.getrusage(resource.RUSAGE_SELF).ru_majflt
        for index in indices[:: max(1, len(indices) // PROBE_ROWS)].tolist():
            self._bytes[index, 0]
            if resource.getrusage(resource.RUSAGE_SELF).ru_majflt > before:
                return True
        return False

    def _hint(self, offset: int, nbytes: int) -> None:
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self._descriptor, offset, nbytes, os.POSIX_FADV_WILLNEED)
