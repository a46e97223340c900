"""Reading many rows of a file, cold or warm, without reading much else.

Left alone, the kernel reads hundreds of kilobytes around each row that a shuffle touches. So we
name the bytes that we want first, which also keeps the disk's queue full. Rows are copied by
`read`, which maps no pages and so keeps the resident size flat. Every system call here is
optional: without it, or once the file has been replaced, the same rows come from the mapping.
"""

import mmap
import operator
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice, pairwise
from typing import BinaryIO

import numpy as np

from mnist_store._base.errors import changed_error
from mnist_store._base.threads import cores, each
from mnist_store._disk.mapping import map_file
from mnist_store._rows.base import Array, Indices, Rows
from mnist_store._rows.memory import ArrayRows, is_run
from mnist_store._rows.recycler import Recycler
from mnist_store._rows.views import Picked

if hasattr(os, "posix_fadvise"):
    import resource

PROBE_ROWS = 32
# Reading through a gap of up to this size costs less than another system call.
_GAP_BYTES = 4096
# The kernel's own read-ahead serves longer spans better than a hint does.
_HINT_BYTES = 256 * 2**10
_TASK_BYTES = 4 * 2**20
_HINTS_PER_TASK = 512
# macOS refuses a read of 2 GiB.
_MOST_READ_BYTES = 2**30
# A file that fits in memory is also loaded in order, this much beside each task of hints. That
# begins once the hints have cost as much as it would: one costs as much as 40 kB read in order.
_SWEEP_BYTES = 16 * 2**20
_HINT_COST_BYTES = 40_000
# Threads that give hints mostly wait for the disk, so there may be more of them than cores.
_THREADS = 4


class _Staged(ArrayRows):
    """Each stage of a pass keeps the memory alive for the next, so it goes when the pass ends."""

    def __init__(self, rows: Array, memory: Recycler) -> None:
        super().__init__(rows)
        self._memory = memory


class BulkReader:
    """Reads the rows of one file. It opens the file for each call, and holds no descriptor."""

    def __init__(self, path: str, status: os.stat_result, offset: int, mapped: Array) -> None:
        self._path, self._status, self._offset = path, status, offset
        self._row_shape, self._dtype = mapped.shape[1:], mapped.dtype
        self._row_bytes = mapped.nbytes // len(mapped)
        self._first_bytes = mapped.reshape(len(mapped), -1).view(np.uint8)[:, 0]
        self._memory = weakref.ref(Recycler())
        self.was_warm = False
        """Whether the last `hint` found nothing to fetch."""
        self._hints_before_sweep = status.st_size // _HINT_COST_BYTES
        self._unswept: Iterator[int] = iter(range(0, status.st_size, _SWEEP_BYTES))

    def read(self, indices: Indices) -> Rows | None:
        """A copy of these rows, or `None` if they must come from the mapping."""
        wanted, places = indices, None
        if not is_run(indices):
            order = np.argsort(indices)
            wanted, places = indices[order], np.empty_like(indices)
            places[order] = np.arange(len(indices))
        with self._opened() as file:
            if file is None:
                return None
            memory = self._memory() or Recycler()
            self._memory = weakref.ref(memory)
            rows = memory.array((len(wanted), self._row_bytes), np.dtype(np.uint8))
            parts = self._tasks(wanted)
            threads = min(_THREADS, 2 * cores())  # some give hints while the others copy
            each(lambda part: self._read(file, wanted[part], rows[part]), parts, threads)
        staged = _Staged(rows.view(self._dtype).reshape(len(rows), *self._row_shape), memory)
        return staged if places is None else Picked(staged, places)

    def _tasks(self, wanted: Indices) -> list[slice]:
        """Divide rising rows into parts of about equal cost, without cutting a span."""
        firsts, sizes = self._spans(wanted)
        costs = np.maximum(sizes * self._row_bytes, 2 * _GAP_BYTES)
        task_numbers = np.cumsum(costs) // _TASK_BYTES
        starts = firsts[np.diff(task_numbers, prepend=-1) > 0].tolist()
        return [slice(start, stop) for start, stop in pairwise([*starts, len(wanted)])]

    def hint(self, indices: Indices) -> None:
        """Have the disk fetch these rows, unless they seem to be in the page cache."""
        self.was_warm = not hasattr(os, "posix_fadvise") or not self._is_cold(indices)
        if self.was_warm:
            return
        with self._opened() as file:
            if file is None:
                return
            wanted = np.sort(indices)
            parts = np.split(wanted, range(_HINTS_PER_TASK, len(wanted), _HINTS_PER_TASK))
            tasks = [partial(self._hint_spans, file, part) for part in parts]
            is_due = self._hints_before_sweep <= 0 and _fits_in_memory(self._status.st_size)
            self._hints_before_sweep -= len(indices)
            if is_due and len(tasks) > 1:
                tasks += [partial(_sweep, file, at) for at in islice(self._unswept, len(tasks))]
            each(operator.call, tasks, _THREADS)

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO | None]:
        try:
            file = open(self._path, "rb", buffering=0) if hasattr(os, "preadv") else None  # noqa: SIM115
        except OSError:
            file = None
        if file is None:
            yield None
            return
        with file:
            yield file if os.path.samestat(self._status, os.fstat(file.fileno())) else None

    def _spans(self, wanted: Indices) -> tuple[Indices, Indices]:
        """Of rising rows: the place of the first in each span to read, and the span's length."""
        reach = 1 + _GAP_BYTES // self._row_bytes
        is_first = np.diff(wanted, prepend=-1 - reach) > reach
        if not is_run(wanted):  # spans with gaps pass through a buffer, which must stay small
            is_first[1:] |= np.diff(wanted * self._row_bytes // _TASK_BYTES) > 0
        firsts = np.flatnonzero(is_first)
        lasts = np.append(firsts[1:], len(wanted)) - 1
        return firsts, wanted[lasts] - wanted[firsts] + 1

    def _hint_spans(self, file: BinaryIO, wanted: Indices) -> None:
        firsts, sizes = self._spans(wanted)
        self._hint(file, wanted[firsts], sizes)

    def _hint(self, file: BinaryIO, starts: Indices, sizes: Indices) -> None:
        offsets, lengths = starts * self._row_bytes + self._offset, sizes * self._row_bytes
        for offset, length in zip(offsets.tolist(), lengths.tolist(), strict=True):
            if length <= _HINT_BYTES and hasattr(os, "posix_fadvise"):
                os.posix_fadvise(file.fileno(), offset, length, os.POSIX_FADV_WILLNEED)

    def _read(self, file: BinaryIO, wanted: Indices, rows: Array) -> None:
        firsts, sizes = self._spans(wanted)
        starts, edges = wanted[firsts], np.append(0, np.cumsum(sizes))
        counts = np.diff(firsts, append=len(wanted))
        places = wanted + np.repeat(edges[:-1] - starts, counts)
        is_exact = is_run(places)
        spans = rows if is_exact else np.empty((edges[-1], self._row_bytes), np.uint8)
        self._hint(file, starts, sizes)
        target = spans.reshape(-1).data
        offsets = (starts * self._row_bytes + self._offset).tolist()
        byte_edges = (edges * self._row_bytes).tolist()
        for offset, (start, stop) in zip(offsets, pairwise(byte_edges), strict=True):
            buffer = target[start:stop]
            while buffer:
                count = os.preadv(file.fileno(), [buffer[:_MOST_READ_BYTES]], offset)
                if not count:
                    raise changed_error(self._path)
                offset, buffer = offset + count, buffer[count:]
        if not is_exact:
            spans.take(places, 0, rows, "clip")

    def _is_cold(self, indices: Indices) -> bool:
        """Touch a few of the rows and see if any waits for the disk. A hint per row is slow."""
        probed = self._first_bytes
        if not self.was_warm:
            with self._opened() as file:
                if file is None:
                    return False
                # A mapping of our own, so that the advice does not slow a user's scan of theirs.
                probed = map_file(file, scattered=True)[self._offset :: self._row_bytes]
        sample = indices[:: max(1, len(indices) // PROBE_ROWS)]
        before = resource.getrusage(resource.RUSAGE_SELF).ru_majflt
        for part in (sample[:2], sample[2:]):
            probed[part]
            if resource.getrusage(resource.RUSAGE_SELF).ru_majflt > before:
                return True
        return False


def _fits_in_memory(nbytes: int) -> bool:
    return nbytes < os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE // 2


def _sweep(file: BinaryIO, offset: int) -> None:
    scratch = bytearray(2**20)
    for start in range(offset, offset + _SWEEP_BYTES, len(scratch)):
        os.preadv(file.fileno(), [scratch], start)
