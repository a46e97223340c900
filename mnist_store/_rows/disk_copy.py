"""A decoded copy of chunked rows, mapped from the cache and shared by all processes of a user.

It has a block for each *segment*, a run of chunks, named after what it holds. So the versions of an
archive share those of their equal shards, and no block is ever taken for that of another version.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mnist_store import _cache as cache
from mnist_store._base.errors import CorruptDataError, changed_error, warn
from mnist_store._base.progress import LONG_JOB_BYTES, Advance, progress_bar
from mnist_store._base.text import byte_size
from mnist_store._base.threads import each
from mnist_store._cache import eviction
from mnist_store._cache.blocks import Block
from mnist_store._rows.base import Array, Indices, Rows
from mnist_store._rows.joined import Joined, groups
from mnist_store._rows.mapped import MappedRows

# One thread decodes while others wait for the disk. For a few chunks each, all wait for replies.
_THREADS, _THREADS_FOR_FEW = 3, 16


class Segments(NamedTuple):
    identity: str
    """Of the array, whatever its version."""
    names: list[str]
    chunks_each: int
    may_return: bool = False
    """Whether the segments of other versions may be wanted again, as an archive's may."""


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
        self._identity, names, self._chunks_each, self._may_return = segments
        self._names = [
            cache.digest(f"{name} {len(self._rows_of(n))} {source.shape[1:]} {source.dtype.str}")
            for n, name in enumerate(names)
        ]
        self._title = source.origin or "an array"
        self._folder: cache.Held | None = None
        self._blocks: dict[int, Block] = {}
        self._parts: dict[int, MappedRows] = {}
        self._is_full = False
        self._mapped_segments: frozenset[int] = frozenset()
        """The parts that `_mapped` covers. Only these may be filled."""
        self._locks: dict[int, threading.Lock] = {}
        self._version = source.version()
        self._given_up: set[int] = set()
        self._failure: str | None = None
        """Why the cache first turned a segment away."""
        self._may_warn = True
        self._mapped: _Mapped | None = None

    def find(self, indices: Indices) -> tuple[Joined, Indices]:
        """The mapped rows, and the places of these rows in them. Their chunks must be in `has`."""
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
            self._map_segments(
                [segment for segment in wanted if segment not in self._mapped_segments]
            )
        segments = [segment for segment in wanted if segment in self._mapped_segments]
        if not segments:
            return
        self._check_version()
        first = os.getpid() * 7 % len(segments)  # each process begins elsewhere, to share the work
        total = sum(self._parts[segment].nbytes for segment in segments)
        is_long = is_eager and total >= 8 * LONG_JOB_BYTES
        with progress_bar(f"Caching {self._title}", total, is_long) as advance:
            each(
                lambda segment: self._try_to_fill(
                    segment, None if is_eager else wanted[segment], advance
                ),
                segments[first:] + segments[:first],
                _THREADS if is_eager else _THREADS_FOR_FEW,
            )
        self._check_version()
        self.is_whole = bool(self.has.all())

    def fill_without_warning(self) -> str | None:
        """Add all chunks. If the cache does not take them all, return the reason."""
        self._may_warn = False
        self.fill(np.arange(len(self.has)), is_eager=False)
        return self._failure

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

    def _map_segments(self, segments: list[int]) -> None:
        if not segments:
            return
        try:
            self._folder = self._folder or cache.folder_of(self._title, self._identity)
            folder = Path(self._folder)
            if self._map_existing(folder, segments) and not self._is_full:
                self._create(folder, segments)
            reason = f"The cache has no more room: its limit, {eviction.VARIABLE}, is "
            reason += f"{byte_size(eviction.limit(folder))}, and it leaves the disk some free."
        except OSError as error:
            reason = f"The cache cannot be written: {str(error.strerror).rstrip('.')}."
        self._give_up([segment for segment in segments if segment not in self._parts], reason)
        if parts := sorted(self._parts.items()):
            rows = Joined([part for _, part in parts])
            shifts = np.zeros(len(self._names), np.int64)
            for (segment, _), start in zip(parts, rows.starts, strict=False):
                shifts[segment] = start - self._rows_of(segment).start
            self._mapped = _Mapped(rows, shifts)
            self._mapped_segments = frozenset(self._parts)

    def _block(self, folder: Path, segment: int) -> Block:
        row_bytes = self._source.row_bytes
        nbytes = len(self._rows_of(segment)) * row_bytes
        return Block(folder / self._names[segment], nbytes, self._chunk_rows * row_bytes)

    def _map_existing(self, folder: Path, segments: list[int]) -> list[Block]:
        """Map the segments that have a valid file, and return the blocks of the others."""
        lacking = []
        for segment in (segment for segment in segments if segment not in self._parts):
            shape = (len(self._rows_of(segment)), *self._source.shape[1:])
            block = self._block(folder, segment)
            rows = block.open(partial(MappedRows, offset=0, shape=shape, dtype=self._source.dtype))
            if rows is None:
                lacking.append(block)
            else:
                self._blocks[segment], self._parts[segment] = block, rows
        return lacking

    def _create(self, folder: Path, segments: list[int]) -> None:
        with cache.usage_lock(folder, self._title):
            lacking = self._map_existing(folder, segments)
            wanted = sum(block.size for block in lacking)
            if self._may_return:  # then other versions go only if their room is needed
                free = eviction.reserve(wanted, folder)
            if not self._may_return or free < wanted:
                self._remove_other_versions(folder)
                free = eviction.reserve(wanted, folder)
            self._is_full = free < wanted
            for block in lacking:
                free -= block.size
                if free >= 0:
                    block.create()
            self._map_existing(folder, segments)

    def _remove_other_versions(self, folder: Path) -> None:
        current = set(self._names)
        for old in (path for path in folder.glob("[!.]*") if path.stem not in current):
            eviction.remove_if_unused(old)

    def recheck(self) -> None:
        """Read the blocks that are there again, and remove those that fail their checksums."""
        with suppress(OSError), cache.rereading():
            held = cache.folder_of(self._title, self._identity)
            for segment in range(len(self._names)):
                block = self._block(Path(held), segment)
                if block.open(bool) is None:
                    block.path.unlink(missing_ok=True)

    def _try_to_fill(self, segment: int, wanted: Indices | None, advance: Advance) -> None:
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
        chunks, block = self._chunks_of(segment), self._blocks[segment]
        due = np.arange(len(chunks)) if wanted is None else wanted - chunks.start

        def load(missing: Indices) -> tuple[Array, Array]:
            is_good = np.zeros(len(chunks), bool)
            rows = self._load(chunks, (missing + chunks.start).tolist(), is_good)
            if not is_good[missing].all():
                self._given_up.add(segment)
            return rows.reshape(-1).view(np.uint8), is_good

        if not block.has[due].all():
            block.fill(due, load)
        self.has[chunks.start : chunks.stop] |= block.has

    def _give_up(self, segments: list[int], reason: str) -> None:
        self._given_up.update(segments)
        if not segments or self._failure:
            return
        self._failure = reason
        if self._may_warn:
            warn(
                f"Not all of {self._title} ({byte_size(self._source.nbytes)}) can be kept decoded, "
                f'so some is read anew in each epoch. {reason} shuffle="block" needs no copy, '
                f"and {eviction.VARIABLE} sets the limit."
            )
