"""Several sources, end to end."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mnist_store import _kernel
from mnist_store._rows import mapped
from mnist_store._rows.base import Array, Indices, Rows, handle, stored
from mnist_store._rows.bulk import PROBE_ROWS
from mnist_store._rows.promotion import common_type
from mnist_store._rows.views import Picked


class Joined(Rows):
    _was_warm = False

    def __init__(self, sources: Sequence[Rows], dtype: np.dtype[Any] | None = None) -> None:
        """Joins among `sources` are flattened, so that growing one never nests."""
        parts: list[Rows] = []
        lengths: list[Any] = [[0]]
        for source in sources:
            if isinstance(source, Joined):
                parts += source.inputs
                lengths.append(np.diff(source.starts))
            else:
                parts.append(source)
                lengths.append([len(source)])
        self.inputs = tuple(parts)
        self.starts: Indices = np.cumsum(np.concatenate(lengths), dtype=np.int64)
        self.shape = (int(self.starts[-1]), *sources[0].shape[1:])
        self.dtype = dtype or joined_type(sources)
        self.widest_row_bytes = max(self.row_bytes, *(rows.widest_row_bytes for rows in sources))

    def __reduce__(self) -> tuple[Any, ...]:
        return Joined, (self.inputs, self.dtype)

    def is_in_memory(self) -> bool:
        return self._is_small and all(rows.is_in_memory() for rows in self._undecided)

    @cached_property
    def _is_small(self) -> bool:
        """Many small files may wait for the disk as much as one large file."""
        files = {rows for rows in stored(self) if isinstance(rows, mapped.FileRows)}
        return sum(rows.nbytes for rows in files) <= mapped.SMALL_FILE_BYTES

    @cached_property
    def _undecided(self) -> list[Rows]:
        """The parts that may or may not be in memory, from one moment to the next."""
        return [rows for rows in self.inputs if rows.array is None or not rows.is_in_memory()]

    def sources(self) -> Any:
        return self._sources

    @cached_property
    def _sources(self) -> Any:
        return handle(tuple(rows.array for rows in self.inputs), self)

    def row(self, index: int) -> Any:
        owner = int(self.starts.searchsorted(index, "right")) - 1
        local = index - int(self.starts[owner])
        return self.inputs[owner].span(local, local + 1).astype(self.dtype)[0]

    def take(self, indices: Indices) -> Array:
        rows = np.empty((len(indices), *self.shape[1:]), self.dtype)
        if self.sources() is not None:
            if len(indices) >= PROBE_ROWS and not self.is_in_memory():
                self.warm(indices)
            # No steps, and each row as a line of bytes: the kernel only gathers.
            as_bytes = (1, self.row_bytes, 1), (False, False), (), b"", b""
            _kernel.native.run(self.sources(), np.ascontiguousarray(indices), (rows,), *as_bytes)
            return rows
        for source, local, places in self._split_by_part(indices):
            rows[places] = source.take(local)
        return rows

    def stage(self, indices: Indices) -> Rows:
        requests = self._split_by_part(indices)
        staged = Joined([source.stage(local) for source, local, _ in requests], self.dtype)
        order = np.empty_like(indices)
        order[np.concatenate([places for _, _, places in requests])] = np.arange(len(indices))
        return Picked(staged, order)

    def warm(self, indices: Indices) -> bool:
        if self._was_warm and len(indices):  # then one part stands for all
            owner = int(self.starts.searchsorted(indices[0], "right")) - 1
            source, local = self.inputs[owner], indices - self.starts[owner]
            if source.warm(local[(local >= 0) & (local < len(source))]) and source.seems_warm():
                return True
        requests = self._split_by_part(indices)
        is_ready = all(source.warm(local) for source, local, _ in requests)
        self._was_warm = self._are_mapped and all(source.seems_warm() for source, _, _ in requests)
        return is_ready

    def seems_warm(self) -> bool:
        return self._was_warm or self.is_in_memory()

    @cached_property
    def _are_mapped(self) -> bool:
        return all(rows.array is not None for rows in self.inputs)

    def _split_by_part(self, indices: Indices) -> list[tuple[Rows, Indices, Indices]]:
        """For each source in use: its own indices, and their places in the request."""
        owners = self.starts.searchsorted(indices, "right") - 1
        local = indices - self.starts[owners]
        return [(self.inputs[owner], local[places], places) for owner, places in groups(owners)]


def joined_type(sources: Sequence[Rows]) -> np.dtype[Any]:
    return common_type([(source.dtype, source.pieces()) for source in sources])


def groups(keys: Array) -> list[tuple[int, Indices]]:
    """Each distinct key, in rising order, with the places where it occurs."""
    # NumPy sorts 16-bit keys by radix, in linear time.
    is_narrow = len(keys) and keys.max() < 2**16
    order = np.argsort(keys.astype(np.uint16) if is_narrow else keys, kind="stable")
    ordered = keys[order]
    firsts = np.flatnonzero(np.diff(ordered.astype(np.int64, copy=False), prepend=-1))
    edges = [*firsts.tolist(), len(keys)]
    return [(key, order[edges[n] : edges[n + 1]]) for n, key in enumerate(ordered[firsts].tolist())]
