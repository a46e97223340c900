"""A decoded copy of chunked rows, mapped from the cache and shared by all processes of a user.

It has a file for each *segment*, a run of chunks, named after what it holds. So an append keeps the
earlier segments, and no file is ever taken for that of another version. A file is the rows, and
then a byte for each chunk, which is set only once that chunk is safely on the disk.
"""

import errno
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from mnist_store._base.errors import CorruptDataError, changed_error, warn
from mnist_store._base.progress import LONG_JOB_BYTES, Advance, progress_bar
from mnist_store._base.text import byte_size
from mnist_store._base.threads import each
from mnist_store._rows.base import Array, Indices, Rows
from mnist_store._rows.joined import Joined, groups
from mnist_store._rows.mapped import MappedRows
from mnist_store._storage import atomic, cache, room

# One thread decodes while others wait for the disk. For a few chunks each, all wait for replies.
_THREADS, _THREADS_FOR_FEW = 3, 16


class Segments(NamedTuple):
    identity: str
    """Of the array, whatever its version."""
    names: list[str]
    chunks_each: int


class _Mapped(NamedTuple):
    rows: Joined
    """The segments that have a file, end to end."""
    shifts: Indices
    """For each segment: from a row's number to its place among those."""


class DiskCopy:
    def __init__(
        self, source: Rows, chunk_rows: int, segments: Segments, load: Callable[..., Array]
    ) -> None:
        """`load(chunks, wanted, is_good)` gives a range of chunks, and marks those that it read."""
        self.has = np.zeros(-(-len(source) // chunk_rows), bool)
        self.is_whole = False
        self._source, self._chunk_rows, self._load = source, chunk_rows, load
        self._identity, names, self._chunks_each = segments
        self._names = [
            cache.digest(f"{name} {len(self._rows_of(n))} {source.shape[1:]} {source.dtype.str}")
            for n, name in enumerate(names)
        ]
        self._title = source.origin or "an array"
        self._parts: dict[int, MappedRows] = {}
        self._admitted: frozenset[int] = frozenset()
        """The parts that `_mapped` covers. Only these may be filled."""
        self._locks: dict[int, threading.Lock] = {}
        self._version = source.version()
        self._given_up: set[int] = set()
        self._has_warned = False
        self._mapped: _Mapped | None = None

    def find(self, indices: Indices) -> tuple[Joined, Indices]:
        """Where rows lie whose chunks it `has`."""
        mapped = self._mapped
        assert mapped is not None
        if len(mapped.rows) < len(self._source):
            indices = indices + mapped.shifts[indices // (self._chunks_each * self._chunk_rows)]
        return mapped.rows, indices

    @property
    def rows(self) -> Joined | None:
        return self._mapped.rows if self._mapped and self.is_whole else None

    def fill(self, numbers: Indices, is_eager: bool) -> None:
        """Add these chunks as far as there is room. If eager, the rest of their segments too."""
        wanted = {
            segment: numbers[places]
            for segment, places in groups(numbers // self._chunks_each)
            if segment not in self._given_up
        }
        # A forked child must not wait for a thread of its parent.
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            self._admit([segment for segment in wanted if segment not in self._admitted])
        if not (segments := [segment for segment in wanted if segment in self._admitted]):
            return
        self._check_version()
        turn = os.getpid() * 7 % len(segments)  # so that processes share the work
        total = sum(self._parts[segment].nbytes for segment in segments)
        is_long = is_eager and total >= 8 * LONG_JOB_BYTES
        with progress_bar(f"Caching {self._title}", total, is_long) as advance:
            each(
                lambda segment: self._try(segment, None if is_eager else wanted[segment], advance),
                segments[turn:] + segments[:turn],
                _THREADS if is_eager else _THREADS_FOR_FEW,
            )
        self._check_version()
        self.is_whole = bool(self.has.all())

    def _check_version(self) -> None:
        """Others' Zarr can change a chunk at a time, and its new rows must not join the old."""
        if self._version != self._source.version():
            self.has[:] = False
            raise changed_error(self._title)

    def _chunks_of(self, segment: int) -> range:
        return range(len(self.has))[segment * self._chunks_each :][: self._chunks_each]

    def _rows_of(self, segment: int) -> range:
        count = self._chunks_each * self._chunk_rows
        return range(len(self._source))[segment * count :][:count]

    def _size_of(self, segment: int) -> int:
        return len(self._rows_of(segment)) * self._source.row_bytes + len(self._chunks_of(segment))

    def _admit(self, segments: list[int]) -> None:
        if not segments:
            return
        try:
            self._folder = cache.growing_copy(self._title, self._identity)
            if self._unmapped(segments):
                self._create(segments)
            room.note_use(self._folder)
            reason = f"The cache has no more room: its limit, {room.VARIABLE}, is "
            reason += f"{byte_size(room.limit(self._folder))}, and it leaves the disk some free."
        except OSError as error:
            reason = f"The cache cannot be written: {str(error.strerror).rstrip('.')}."
        self._give_up([segment for segment in segments if segment not in self._parts], reason)
        if parts := sorted(self._parts.items()):
            rows, shifts = Joined([part for _, part in parts]), np.zeros(len(self._names), np.int64)
            for (segment, _), start in zip(parts, rows.starts, strict=False):
                shifts[segment] = start - self._rows_of(segment).start
            self._mapped = _Mapped(rows, shifts)
            self._admitted = frozenset(self._parts)

    def _unmapped(self, segments: list[int]) -> list[int]:
        """Map those that have a file, and return the others."""
        for segment in (segment for segment in segments if segment not in self._parts):
            with suppress(FileNotFoundError), open(self._path(segment), "rb") as file:
                room.hold(file)
                if os.fstat(file.fileno()).st_size == self._size_of(segment):
                    shape = (len(self._rows_of(segment)), *self._source.shape[1:])
                    self._parts.setdefault(segment, MappedRows(file, 0, shape, self._source.dtype))
        return [segment for segment in segments if segment not in self._parts]

    def _create(self, segments: list[int]) -> None:
        def needed() -> int:
            current = set(self._names)
            for old in (path for path in self._folder.glob("[!.]*") if path.name not in current):
                room.remove_if_unused(old)
            return sum(map(self._size_of, self._unmapped(segments)))

        with cache.room_in(self._folder, self._title, needed) as free:
            for segment in self._unmapped(segments):
                if (free := free - self._size_of(segment)) >= 0:
                    self._path(segment).unlink(missing_ok=True)
                    with self._path(segment).open("xb") as file:
                        file.truncate(self._size_of(segment))
            self._unmapped(segments)

    def _path(self, segment: int) -> Path:
        return self._folder / self._names[segment]

    def _try(self, segment: int, wanted: Indices | None, advance: Advance) -> None:
        try:
            self._fill(segment, wanted)
        except CorruptDataError:  # reading by chunks will meet it again, if those rows are wanted
            self._given_up.add(segment)
        except OSError as error:
            if error.errno is None:
                raise  # the source's, not the cache's
            self._give_up([segment], f"The cache cannot be written: {error.strerror}.")
        advance(self._parts[segment].nbytes)

    def _fill(self, segment: int, wanted: Indices | None) -> None:
        chunks = self._chunks_of(segment)
        has = self.has[chunks.start : chunks.stop]
        due = np.arange(len(chunks)) if wanted is None else wanted - chunks.start
        with self._opened(segment, "rb") as file:
            has |= np.frombuffer(file.read(), bool)
        if has[due].all():
            return
        with atomic.claimed(self._path(segment)), self._opened(segment, "r+b") as file:
            flags, flags_at = np.frombuffer(bytearray(file.read()), bool), -len(chunks)
            if len(due := due[~flags[due]]):
                is_good = np.zeros(len(chunks), bool)
                rows = self._load(chunks, (due + chunks.start).tolist(), is_good)
                self._write(file, rows[: len(self._rows_of(segment))], is_good)
                flags |= is_good
                file.seek(flags_at, os.SEEK_END)
                file.write(flags.data)
                if not is_good[due].all():
                    self._given_up.add(segment)
        has |= flags

    def _opened(self, segment: int, mode: str) -> BinaryIO:
        """At its flags. After `cache --clear`, the name may be that of another process's file."""
        file: Any = self._path(segment).open(mode)
        if not self._parts[segment].is_in(file):
            file.close()
            raise FileNotFoundError(errno.ENOENT, "it was cleared")
        file.seek(-len(self._chunks_of(segment)), os.SEEK_END)
        return file  # type: ignore[no-any-return]

    def _write(self, file: BinaryIO, rows: Array, is_good: Array) -> None:
        first = 0
        for is_run_good, run in groupby(is_good.tolist()):
            stop = first + len(list(run)) * self._chunk_rows
            if is_run_good:
                file.seek(first * self._source.row_bytes)
                file.write(rows[first:stop].reshape(-1).view(np.uint8).data)
            first = stop
        file.flush()
        os.fsync(file.fileno())

    def _give_up(self, segments: list[int], reason: str) -> None:
        self._given_up.update(segments)
        if segments and not self._has_warned:
            self._has_warned = True
            warn(
                f"Not all of {self._title} ({byte_size(self._source.nbytes)}) can be kept decoded, "
                f'so some is read anew in each epoch. {reason} shuffle="block" needs no copy, '
                f"and {room.VARIABLE} sets the limit."
            )
