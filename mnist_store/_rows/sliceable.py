"""Rows of another library's chunked array: zarr-python's, Dask's or h5py's."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mnist_store._base.threads import each
from mnist_store._rows.base import Array, as_read
from mnist_store._rows.chunked import ChunkedRows, Deliver
from mnist_store._rows.memory import ArrayRows

# Tiny chunks are read several at a time, and huge ones in parts that the cache can hold.
_LEAST_BYTES = 2**16
_MOST_BYTES = 2**26


class SliceableRows(ChunkedRows):
    """Anything with `shape`, `dtype` and `chunks` that can be sliced along its first axis."""

    def __init__(self, sliceable: Any, native_rows: int | None = None) -> None:
        self._sliceable = sliceable
        shape, dtype = tuple(map(int, sliceable.shape)), np.dtype(sliceable.dtype)
        row_bytes = max(1, math.prod(shape[1:]) * dtype.itemsize)
        if native_rows is None:
            native_rows = max(1, int(np.max(sliceable.chunks[0]))) if sliceable.chunks else 1
        chunk_rows = native_rows * max(1, _LEAST_BYTES // (native_rows * row_bytes))
        chunk_rows = max(1, min(chunk_rows, _MOST_BYTES // row_bytes))
        super().__init__(shape, as_read(dtype), chunk_rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return SliceableRows, (self._sliceable,)

    def load_chunk(self, number: int) -> Array:
        start = number * self.chunk_rows
        stop = min(start + self.chunk_rows, len(self))
        return ArrayRows(np.asarray(self._sliceable[start:stop])).span(0, stop - start)

    def load_chunks(self, numbers: list[int], deliver: Deliver) -> None:
        self.on_threads(lambda number: deliver(number, self.load_chunk(number)), numbers)

    def on_threads(self, load: Callable[[int], None], numbers: list[int]) -> None:
        threads = max(1, min(8, _MOST_BYTES // max(1, self.chunk_rows * self.row_bytes)))
        each(load, numbers, threads)
