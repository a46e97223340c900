"""Rows that are stored in chunks, each of which must be decoded whole."""

import os
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from mnist_store._rows import chunk_cache
from mnist_store._rows.base import Array, Indices, Rows, handle
from mnist_store._rows.chunk_cache import CACHE
from mnist_store._rows.joined import groups
from mnist_store._rows.memory import ArrayRows
from mnist_store._rows.views import Picked

Deliver: TypeAlias = Callable[[int, Array], None]


class _Mirror:
    """A whole array as one cache entry, filled chunk by chunk. One `take` then gathers a batch."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], chunk_rows: int) -> None:
        self.filled = np.zeros(-(-shape[0] // chunk_rows), bool)
        self.padded = np.empty((len(self.filled) * chunk_rows, *shape[1:]), dtype)
        self.rows = self.padded[: shape[0]]
        self._is_new = True
        self._locks: dict[int, threading.Lock] = {}

    @contextmanager
    def turn(self) -> Iterator[bool]:
        """Every writer passes here. The first is told so, and the others wait for its block."""
        # A forked child must not wait for a thread of its parent.
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            is_first, self._is_new = self._is_new, False
            yield is_first


class ChunkedRows(Rows):
    """Reads through the chunk cache. Results are always copies, so no caller can change it."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], chunk_rows: int) -> None:
        self.shape, self.dtype, self.chunk_rows = shape, dtype, chunk_rows
        self._capacity = chunk_cache.capacity()
        self.forget()

    def forget(self) -> None:
        """Read from the storage again, whatever the cache holds."""
        self._key = object()
        self._may_mirror = 0 < self.nbytes <= self._capacity * 15 // 16 and not self.is_text

    @abstractmethod
    def load_chunk(self, number: int) -> Array:
        """One decoded chunk. The last one may be padded."""

    @abstractmethod
    def load_chunks(self, numbers: list[int], deliver: Deliver) -> None:
        """Hand each of these chunks to `deliver`, from any thread. `numbers` rise."""

    def load_into(self, numbers: list[int], rows: Array, filled: Array) -> None:
        """Decode any of these chunks straight into `rows`, and mark them in `filled`.

        A decoder scribbles ahead of itself, so no one else may write there meanwhile.
        """

    @property
    def fits_cache(self) -> bool:
        return self.nbytes <= self._capacity

    def is_at_hand(self) -> bool:
        mirror = CACHE.get(self._key)
        return mirror is not None and bool(mirror.filled.all())

    def row(self, index: int) -> Any:
        if self.is_text:
            return super().row(index)
        number, offset = divmod(index, self.chunk_rows)
        if not self._capacity:
            return self.load_chunk(number)[offset].copy()
        if mirror := self._mirror():
            if not mirror.filled[number]:
                chunk = self.load_chunk(number)
                with mirror.turn():
                    self._fill(mirror, number, chunk)
            return mirror.rows[index].copy()
        chunk = CACHE.get((self._key, number))
        if chunk is None:
            chunk = self._keep(number, self.load_chunk(number))
        return chunk[offset].copy()

    def sources(self) -> Any:
        mirror = CACHE.get(self._key)
        return None if mirror is None or not mirror.filled.all() else handle((mirror.rows,), self)

    def take(self, indices: Indices) -> Array:
        if (mirror := self._mirror()) is None:
            return self._take_by_chunk(indices)
        self._complete(mirror, indices)
        return mirror.rows.take(indices, 0)

    def stage(self, indices: Indices) -> Rows:
        """A pass in order reads each chunk once, so it keeps only an array that is small."""
        is_small = self.nbytes <= self._capacity // 2
        if (mirror := self._mirror() if is_small else CACHE.get(self._key)) is None:
            return ArrayRows(self._take_by_chunk(indices))
        self._complete(mirror, indices)
        return Picked(self, indices)

    def warm(self, indices: Indices) -> bool:
        if (mirror := self._mirror()) is not None:
            self._complete(mirror, indices)
        return mirror is not None

    def _complete(self, mirror: _Mirror, indices: Indices) -> None:
        numbers = indices // self.chunk_rows
        missing = numbers[~mirror.filled[numbers]]
        if not len(missing):
            return
        # Not `np.unique`: its first call imports a module, and a fork meanwhile would hang.
        distinct = np.flatnonzero(np.bincount(missing))
        with mirror.turn() as is_first:
            if is_first:
                self.load_into(distinct.tolist(), mirror.padded, mirror.filled)
        if rest := distinct[~mirror.filled[distinct]].tolist():
            self.load_chunks(rest, partial(self._fill, mirror))

    def _mirror(self) -> _Mirror | None:
        mirror: _Mirror | None = CACHE.get(self._key)
        if mirror is None and self._may_mirror:
            # Only once, or arrays that do not fit together would keep evicting each other whole.
            self._may_mirror = False
            fresh = _Mirror(self.shape, self.dtype, self.chunk_rows)
            mirror = CACHE.put(self._key, fresh, self.nbytes, self._capacity)
        return mirror

    def _fill(self, mirror: _Mirror, number: int, chunk: Array) -> None:
        target = mirror.rows[number * self.chunk_rows : (number + 1) * self.chunk_rows]
        target[:] = chunk[: len(target)]
        mirror.filled[number] = True

    def _keep(self, number: int, chunk: Array) -> Array:
        text_bytes = int(np.strings.str_len(chunk).sum()) if self.is_text else 0
        CACHE.put((self._key, number), chunk, chunk.nbytes + text_bytes, self._capacity)
        return chunk

    def _take_by_chunk(self, indices: Indices) -> Array:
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
        return rows
