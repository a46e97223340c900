"""A plain array in a file at a URL, read by byte ranges."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from mnist_store._rows.base import Array, as_read
from mnist_store._rows.chunked import ChunkedRows, Deliver

if TYPE_CHECKING:
    from mnist_store._storage.remote_entry import RemoteEntry

_CHUNK_BYTES = 2**15
_REQUEST_BYTES = 2**21
_BYTES_AT_ONCE = 2**25


class RangedRows(ChunkedRows):
    def __init__(
        self, entry: "RemoteEntry", offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        self._entry, self.offset, self.stored_dtype = entry, offset, dtype
        self._stored_bytes = max(1, math.prod(shape[1:]) * dtype.itemsize)
        super().__init__(shape, as_read(dtype), max(1, _CHUNK_BYTES // self._stored_bytes))
        self.origin = entry.location

    def __reduce__(self) -> tuple[Any, ...]:
        return RangedRows, (self._entry, self.offset, self.shape, self.stored_dtype)

    @property
    def identity(self) -> str:
        return repr(self._entry)

    def version(self) -> str:
        return self._entry.version()

    def load_chunk(self, number: int) -> Array:
        found: dict[int, Array] = {}
        self.load_chunks([number], found.__setitem__)
        return found[number]

    def load_chunks(self, numbers: list[int], deliver: Deliver) -> None:
        chunk_bytes = self.chunk_rows * self._stored_bytes
        at_once = max(1, _BYTES_AT_ONCE // chunk_bytes)
        for first in range(0, len(numbers), at_once):
            runs = _runs(numbers[first : first + at_once], _REQUEST_BYTES // chunk_bytes)
            ranges = [(self._start_of(run.start), self._start_of(run.stop)) for run in runs]
            for run, data in zip(runs, self._entry.read_unchanged(ranges), strict=True):
                rows = np.frombuffer(data, self.stored_dtype).reshape(-1, *self.shape[1:])
                for place, number in enumerate(run):
                    chunk = rows[place * self.chunk_rows :][: self.chunk_rows]
                    deliver(number, chunk.astype(self.dtype))

    def _start_of(self, number: int) -> int:
        return self.offset + min(len(self), number * self.chunk_rows) * self._stored_bytes


def _runs(numbers: list[int], longest: int) -> list[range]:
    runs: list[range] = []
    for number in numbers:
        if runs and runs[-1].stop == number and len(runs[-1]) < longest:
            runs[-1] = range(runs[-1].start, number + 1)
        else:
            runs.append(range(number, number + 1))
    return runs
