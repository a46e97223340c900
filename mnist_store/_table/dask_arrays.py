"""A dataset's rows as Dask arrays."""

import math
from typing import Any

from mnist_store._base.extras import need
from mnist_store._rows.base import Rows
from mnist_store._rows.chunked import ChunkedRows
from mnist_store._storage.credentials import WithCredentials
from mnist_store._table.lazy import LazyArray
from mnist_store._table.table import Table

_BLOCK_BYTES = 32 * 2**20


class _ForWorkers(LazyArray):
    def __init__(self, wrapped: WithCredentials[Rows]) -> None:
        super().__init__(wrapped.value)
        self._entrusted = wrapped

    def __reduce__(self) -> tuple[Any, ...]:
        return _ForWorkers, (self._entrusted,)


def as_dask(table: Table) -> tuple[Any, Any]:
    from_array = need("dask.array.core", "dask", "to_dask()").from_array
    images, labels = table.images, table.labels
    stored = [rows.chunk_rows for rows in images.walk() if isinstance(rows, ChunkedRows)]
    unit = max(stored, default=1)
    # Powers of two also line up with shards and with the chunks of the labels.
    block_rows = unit * 2 ** int(math.log2(max(1, images.rows_in(_BLOCK_BYTES) // unit)))

    def convert(rows: Rows) -> Any:
        chunks = (block_rows, *rows.shape[1:])
        # Without `name=False`, Dask would read the data to name it.
        return from_array(_ForWorkers(WithCredentials(rows)), chunks, name=False, fancy=False)

    return convert(images), None if labels is None else convert(labels)
