"""Rows that are stored in chunks, each of which must be decoded whole."""

import os
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from mnist_store import _cache as cache
from mnist_store._base.errors import CorruptDataError
from mnist_store._cache import write_behind
from mnist_store._disk import atomic
from mnist_store._disk.paths import is_url
from mnist_store._rows import chunk_cache
from mnist_store._rows.base import Array, Indices, Rows, handle, stored
from mnist_store._rows.chunk_cache import CACHE
from mnist_store._rows.disk_copy import DiskCopy, Segments
from mnist_store._rows.joined import groups
from mnist_store._rows.memory import ArrayRows, is_run
from mnist_store._rows.pass_detector import PassDetector
from mnist_store._rows.views import Picked

Deliver: TypeAlias = Callable[[int, Array], None]

_SEGMENT_BYTES = 32 * 2**20


class _WholeArray:
    """A whole array as one cache entry, filled chunk by chunk. One `take` then gathers a batch."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], chunk_rows: int) -> None:
        self.filled = np.zeros(-(-shape[0] // chunk_rows), bool)
        self.padded = np.empty((len(self.filled) * chunk_rows, *shape[1:]), dtype)
        self.rows = self.padded[: shape[0]]
        self._is_new = True
        self._locks: dict[int, threading.Lock] = {}

    @contextmanager
    def lock(self) -> Iterator[bool]:
        """Yields whether this is the first writer, which may decode in place while others wait."""
        # A forked child must not wait for a thread of its parent.
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            is_first, self._is_new = self._is_new, False
            yield is_first


class ChunkedRows(Rows):
    """Reads through the chunk cache, or a copy on disk. Results never share memory with either."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], chunk_rows: int) -> None:
        self.shape, self.dtype, self.chunk_rows = shape, dtype, chunk_rows
        self._capacity = chunk_cache.capacity()
        self._most_whole_bytes = self._capacity * 15 // 16
        self._session = os.urandom(10).hex()
        self.forget()
        self._may_use_copy = True
        if not self._may_cache_whole:
            atomic.load_locks()

    def forget(self) -> None:
        """Read from the storage again, whatever the cache holds."""
        self._key = object()
        self._may_use_copy = False
        self._may_cache_whole = 0 < self.nbytes <= self._most_whole_bytes and not self.is_text
        self._copy: DiskCopy | None = None
        self._is_eager = self._has_begun = False
        self._detector = PassDetector(self._chunk_count)

    def segments(self) -> Segments:
        """Where nothing tells versions apart, a copy serves only these rows and their workers."""
        each = max(1, _SEGMENT_BYTES // (self.chunk_rows * self.row_bytes))
        version = self.version() or self._session
        firsts = range(0, self._chunk_count, each)
        names = [f"{version} {first} {self.chunk_rows}" for first in firsts]
        return Segments(self.identity, names, each)

    @property
    def identity(self) -> str:
        return f"{self.origin} {self.shape}"

    @property
    def _chunk_count(self) -> int:
        return -(-len(self) // self.chunk_rows)

    @cached_property
    def _is_remote(self) -> bool:
        return is_url(self.origin or "")

    def _start_copy(self, is_eager: bool) -> None:
        self._is_eager = is_eager
        is_kept = self._has_begun and self.is_in_memory()
        if self._copy is None and self.nbytes and not (self.is_text or is_kept):
            self._copy = DiskCopy(self, self.chunk_rows, self.segments(), self._decoded)

    def recheck_copy(self) -> None:
        if self.nbytes and not self.is_text and cache.has_folder(self.identity):
            DiskCopy(self, self.chunk_rows, self.segments(), self._decoded).recheck()

    def _notice_lookups(self, count: int) -> None:
        """At a URL, lookups use a copy that is there. Very many are a pass, and start one."""
        write_behind.warn_if_failed(self.origin or "")
        is_first = self._detector.lookups == 0
        is_pass = self._detector.add_lookups(count)
        if not self._may_use_copy:
            return
        if is_pass or (is_first and cache.has_folder(self.identity)):
            self._start_copy(is_eager=False)

    def _notice_load(self, indices: Indices, chunks: int) -> None:
        """Requests that load many chunks are a pass too. On disk, one in order needs no copy."""
        if not chunks:
            return
        is_scattered = not is_run(indices)
        if not (is_scattered or self._is_remote):
            return
        if self._detector.add_load(chunks) and self._copy is None:
            self._start_copy(is_eager=is_scattered)

    def _decoded(self, chunks: range, wanted: list[int], is_good: Array) -> Array:
        """The rows of `chunks`, for the copy on disk. `is_good` marks the chunks that were read."""
        whole: _WholeArray | None = CACHE.get(self._key)
        if whole and not self.gaps() and whole.filled[chunks.start : chunks.stop].all():
            is_good[:] = True
            return whole.padded[chunks.start * self.chunk_rows : chunks.stop * self.chunk_rows]
        rows = np.empty((len(chunks) * self.chunk_rows, *self.shape[1:]), self.dtype)

        def deliver(number: int, chunk: Array) -> None:
            place = chunks.index(number)
            rows[place * self.chunk_rows :][: len(chunk)] = chunk
            is_good[place] = True

        self.load_into(wanted, chunks.start, rows, is_good)
        if rest := [number for number in wanted if not is_good[chunks.index(number)]]:
            self.load_chunks(rest, deliver)
        for gap in self.gaps():  # so that each later run is warned of them too
            first, last = (n // self.chunk_rows - chunks.start for n in (gap[0], gap[-1]))
            is_good[max(0, first) : max(0, last + 1)] = False
        return rows

    def _copied(self, indices: Indices) -> Array | None:
        """Which of these rows the copy has, once it is filled with them. `None` for all."""
        if (copy := self._copy) is None:
            return np.zeros(len(indices), bool)
        if copy.is_whole:
            return None
        numbers = indices // self.chunk_rows
        has = copy.has[numbers]
        if not has.all():
            missing = np.flatnonzero(np.bincount(numbers[~has]))
            copy.fill(missing, self._is_eager)
            has = copy.has[numbers]
        return None if len(has) and has.all() else has

    def _prefer_memory(self, indices: Indices) -> None:
        """If a first pass at a URL wants all that memory can hold, it need not wait for a disk."""
        if self._has_begun or (copy := self._copy) is None:
            return
        self._has_begun = True
        if not (self._is_remote and (self._may_cache_whole or CACHE.get(self._key))):
            return
        every = np.arange(self._chunk_count)
        wanted = np.count_nonzero(np.bincount(indices // self.chunk_rows))

        def fetch() -> bool:
            if (self._is_eager or wanted == len(every)) and (whole := self._whole_array()):
                with suppress(CorruptDataError):  # it is met again if those rows are wanted
                    self._complete(whole, every * self.chunk_rows)
                    return True
            return False

        source = self.origin or ""
        if write_behind.fetch_then_write(source, self.identity, fetch, copy.fill_without_warning):
            self._copy, self._may_use_copy = None, False

    @abstractmethod
    def load_chunk(self, number: int) -> Array:
        """One decoded chunk. The last one may be padded."""

    @abstractmethod
    def load_chunks(self, numbers: list[int], deliver: Deliver) -> None:
        """Hand each of these chunks to `deliver`, from any thread. `numbers` rise."""

    def load_into(self, numbers: list[int], first: int, rows: Array, filled: Array) -> None:
        """Decode any of these chunks into `rows` and mark them in `filled`, counting from `first`.

        A decoder overwrites bytes past its output, so no one else may write there meanwhile.
        """

    @property
    def fits_cache(self) -> bool:
        return self.nbytes <= self._capacity

    def is_in_memory(self) -> bool:
        if self._copy and self._copy.rows:
            return self._copy.rows.is_in_memory()
        whole = CACHE.get(self._key)
        return whole is not None and bool(whole.filled.all())

    def seems_warm(self) -> bool:
        if self._copy and self._copy.rows:
            return self._copy.rows.seems_warm()
        return self.is_in_memory()

    def row(self, index: int) -> Any:
        if self.is_text:
            return super().row(index)
        number, offset = divmod(index, self.chunk_rows)
        if self._copy is None and self._is_remote:
            self._notice_lookups(1)
        if self._copy and (self._copy.has[number] or self._is_remote):
            return self.take(np.array([index]))[0]
        if not self._capacity:
            return self.load_chunk(number)[offset].copy()
        if whole := self._whole_array():
            if not whole.filled[number]:
                chunk = self.load_chunk(number)
                with whole.lock():
                    self._fill(whole, number, chunk)
            return whole.rows[index].copy()
        chunk = CACHE.get((self._key, number))
        if chunk is None:
            chunk = self._keep(number, self.load_chunk(number))
        return chunk[offset].copy()

    def sources(self) -> Any:
        if self._copy and self._copy.rows:
            return self._copy.rows.sources()
        whole = CACHE.get(self._key)
        return None if whole is None or not whole.filled.all() else handle((whole.rows,), self)

    def take(self, indices: Indices) -> Array:
        if self._copy is None and self._is_remote:
            self._notice_lookups(1 if is_run(indices) else len(indices))
        self._prefer_memory(indices)
        if self._copy is not None:
            return self._take_with_copy(self._copy, indices)
        if (whole := self._whole_array()) is None:
            rows, misses = self._take_by_chunk(indices)
            self._notice_load(indices, misses)
            return rows
        misses = self._complete(whole, indices)
        if self._is_remote:
            self._notice_load(indices, misses)
        return whole.rows.take(indices, 0)

    def span(self, start: int, stop: int) -> Array:
        is_plain = not (self._copy or self._is_remote or start == stop)
        whole = self._whole_array() if is_plain else None
        if whole is None:
            return super().span(start, stop)
        self._complete(whole, np.arange(start - start % self.chunk_rows, stop, self.chunk_rows))
        return whole.rows[start:stop].copy()

    def _take_with_copy(self, copy: DiskCopy, indices: Indices) -> Array:
        if (has := self._copied(indices)) is None:
            mapped, places = copy.find(indices)
            return mapped.take(places)
        rows = np.empty((len(indices), *self.shape[1:]), self.dtype)
        if has.any():
            rows[has] = self.take(indices[has])
        if (whole := self._whole_array()) is None:
            rows[~has] = self._take_by_chunk(indices[~has])[0]
        else:
            self._complete(whole, indices[~has])
            rows[~has] = whole.rows[indices[~has]]
        return rows

    def stage(self, indices: Indices) -> Rows:
        """A pass in order reads each chunk once, so it keeps only an array that is small."""
        self._prefer_memory(indices)
        if (copy := self._copy) is not None:
            if self._copied(indices) is not None:
                return ArrayRows(self.take(indices))
            mapped, places = copy.find(indices)
            return mapped.stage(places)
        is_small = self.nbytes <= self._capacity // 2
        whole = self._whole_array() if is_small else CACHE.get(self._key)
        if whole is None:
            return ArrayRows(self._take_by_chunk(indices)[0])
        self._complete(whole, indices)
        return Picked(self, indices)

    def warm(self, indices: Indices) -> bool:
        self._prefer_memory(indices)
        if (copy := self._copy) is not None:
            if self._copied(indices) is not None:
                return False
            mapped, places = copy.find(indices)
            return mapped.warm(places)
        if (whole := self._whole_array()) is not None:
            self._complete(whole, indices)
        return whole is not None

    def _complete(self, whole: _WholeArray, indices: Indices) -> int:
        """Load the chunks of these rows that `whole` lacks. Returns how many those were."""
        numbers = indices // self.chunk_rows
        missing = numbers[~whole.filled[numbers]]
        if not len(missing):
            return 0
        # Not `np.unique`: its first call imports a module, and a fork meanwhile would hang.
        distinct = np.flatnonzero(np.bincount(missing))
        with whole.lock() as is_first:
            if is_first:
                self.load_into(distinct.tolist(), 0, whole.padded, whole.filled)
        if rest := distinct[~whole.filled[distinct]].tolist():
            self.load_chunks(rest, partial(self._fill, whole))
        return len(distinct)

    def _whole_array(self) -> _WholeArray | None:
        whole: _WholeArray | None = CACHE.get(self._key)
        if whole is None and self._may_cache_whole:
            # Only once, or arrays that do not fit together would keep evicting each other whole.
            self._may_cache_whole = False
            fresh = _WholeArray(self.shape, self.dtype, self.chunk_rows)
            whole = CACHE.put(self._key, fresh, self.nbytes, self._capacity)
        return whole

    def _fill(self, whole: _WholeArray, number: int, chunk: Array) -> None:
        target = whole.rows[number * self.chunk_rows : (number + 1) * self.chunk_rows]
        target[:] = chunk[: len(target)]
        whole.filled[number] = True

    def _keep(self, number: int, chunk: Array) -> Array:
        text_bytes = int(np.strings.str_len(chunk).sum()) if self.is_text else 0
        CACHE.put((self._key, number), chunk, chunk.nbytes + text_bytes, self._capacity)
        return chunk

    def _take_by_chunk(self, indices: Indices) -> tuple[Array, int]:
        """The rows, and how many chunks had to be loaded."""
        rows = np.empty((len(indices), *self.shape[1:]), self.dtype)
        numbers, offsets = np.divmod(indices, self.chunk_rows)
        places = dict(groups(numbers))

        def copy_from(number: int, chunk: Array) -> None:
            rows[places[number]] = chunk.take(offsets[places[number]], 0)

        def deliver(number: int, chunk: Array) -> None:
            copy_from(number, chunk)
            # A pass that uses a chunk whole will not want it again soon.
            if len(places[number]) < self.chunk_rows:
                self._keep(number, chunk)

        missing = []
        for number in places:
            chunk = CACHE.get((self._key, number))
            if chunk is None:
                missing.append(number)
            else:
                copy_from(number, chunk)
        if missing:
            self.load_chunks(missing, deliver)
        return rows, len(missing)


def expect_pass(views: list[Rows], count: int, is_scattered: bool) -> None:
    """Before an epoch of so many rows: keep on disk what it would otherwise load many times."""
    sources = [rows for rows in dict.fromkeys(stored(*views)) if isinstance(rows, ChunkedRows)]
    touched = {rows: min(rows.nbytes, count * rows.chunk_rows * rows.row_bytes) for rows in sources}
    for rows, nbytes in touched.items():
        write_behind.warn_if_failed(rows.origin or "")
        is_crowded = sum(touched.values()) > rows._most_whole_bytes
        is_worth_it = is_crowded and nbytes > rows._capacity // 64
        if rows._is_remote or (is_scattered and is_worth_it):
            rows._start_copy(is_eager=is_scattered and 4 * nbytes >= rows.nbytes)
