"""An array of zarr-python's, seen with the axis of its rows first."""

import math
from typing import Any

import numpy as np

from mnist_store._archive.manifest import check_chunk_size
from mnist_store._base.limits import check_shape
from mnist_store._formats.zarr import nodes
from mnist_store._formats.zarr.nodes import Metadata, Node
from mnist_store._rows.base import Array


class RowMajor:
    def __init__(self, node: Node, metadata: Metadata, stored: Any, axis: int) -> None:
        """`stored` is the array that `metadata` describes, and `axis` that of its rows."""
        self.node, self.stored, self.axis, self._metadata = node, stored, axis, metadata
        self.dtype = stored.dtype
        check_shape(str(node), stored.shape, self.dtype.itemsize)
        try:
            chunks, shards = stored.chunks, stored.shards
        except NotImplementedError:  # chunks of several sizes
            chunks, shards = tuple(map(max, stored.read_chunk_sizes)), None
        check_chunk_size(str(node), math.prod(chunks) * self.dtype.itemsize)
        slots = math.prod(shards or chunks) // math.prod(chunks)
        check_chunk_size(f"the shard index of {node}", 16 * slots)
        self.shape, self.chunks = self._rows_first(stored.shape), self._rows_first(chunks)
        self.is_sharded = shards is not None
        self.fill_value = stored.fill_value
        if self.fill_value is None:  # v2 allows that
            self.fill_value = stored.metadata.dtype.default_scalar()

    def _rows_first(self, sizes: tuple[int, ...]) -> tuple[int, ...]:
        return (sizes[self.axis], *sizes[: self.axis], *sizes[self.axis + 1 :])

    def __getitem__(self, rows: slice) -> Array:
        values = self.stored[(*[slice(None)] * self.axis, rows)]
        return np.ascontiguousarray(np.moveaxis(values, self.axis, 0))

    def with_other_fill(self) -> "RowMajor":
        """The same array, in which a missing chunk reads as something else."""
        other: Any
        if self.dtype.kind == "b":
            other = not self.fill_value
        elif self.dtype.kind in "iuf":
            other = int(self.fill_value == 0)
        else:
            other = "" if self.fill_value else "eA=="  # both a text, and bytes in base64
        metadata = self._metadata | {"fill_value": other}
        return RowMajor(self.node, metadata, nodes.open_array(self.node, metadata), self.axis)
