"""How one array is cut into chunks and shards, and its Zarr metadata."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mnist_store._archive import codecs
from mnist_store._base.limits import MAX_CHUNK_BYTES, MAX_RANK
from mnist_store._base.text import byte_size
from mnist_store._disk.paths import safe_name
from mnist_store._loader.order import rows_per_block
from mnist_store._rows.base import TEXT, Rows
from mnist_store._table.table import IMAGES

MARK = "mnist_store"
STRING = "string"
DTYPES = (
    STRING,
    "bool",
    "float16",
    "float32",
    "float64",
    *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)),
)
MOST_CHUNKS_PER_SHARD = 512
_SHARD_BYTES = 32 * 2**20
_LITTLE_ENDIAN = {"name": "bytes", "configuration": {"endian": "little"}}
_UTF8 = {"name": "vlen-utf8", "configuration": {}}
_TEXT_CHUNK_ROWS = 1024
_AXES = {
    ("images", 1): ["pixel"],
    ("images", 2): ["y", "x"],
    ("labels", 1): ["column"],
}


@dataclass(frozen=True)
class Sharding:
    split: str
    column: str
    shape: tuple[int, ...]
    dtype: str
    codec: str
    chunk_rows: int
    chunks_per_shard: int

    @property
    def key(self) -> str:
        return f"{self.split}/{safe_name(self.column)}"

    @property
    def is_text(self) -> bool:
        return self.dtype == STRING

    @property
    def stored_dtype(self) -> np.dtype[Any]:
        return TEXT if self.is_text else np.dtype(self.dtype).newbyteorder("<")

    @property
    def chunk_bytes(self) -> range:
        """The sizes that a chunk may have before compression. Numbers have just one."""
        if self.is_text:
            return range(4 + 4 * self.chunk_rows, MAX_CHUNK_BYTES + 1)
        size = self.chunk_rows * math.prod(self.shape[1:]) * self.stored_dtype.itemsize
        return range(size, size + 1)

    @property
    def shard_rows(self) -> int:
        return self.chunk_rows * self.chunks_per_shard

    @property
    def shard_count(self) -> int:
        return -(-self.shape[0] // self.shard_rows)

    def shard_key(self, shard: int) -> str:
        return f"{self.key}/c/{shard}" + "/0" * (len(self.shape) - 1)

    def rows_of(self, shard: int) -> range:
        return range(shard * self.shard_rows, min((shard + 1) * self.shard_rows, self.shape[0]))

    def zarr_metadata(self) -> dict[str, Any]:
        row_shape = self.shape[1:]
        numbered_axes = [f"{safe_name(self.column)}_axis_{n + 1}" for n in range(len(row_shape))]
        sharding = {
            "chunk_shape": [self.chunk_rows, *row_shape],
            "codecs": [
                _UTF8 if self.is_text else _LITTLE_ENDIAN,
                *codecs.codec(self.codec).metadata,
                {"name": "crc32c"},
            ],
            "index_codecs": [_LITTLE_ENDIAN, {"name": "crc32c"}],
            "index_location": "end",
        }
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(self.shape),
            "data_type": self.dtype,
            "fill_value": "" if self.is_text else np.zeros((), self.dtype).item(),
            "chunk_grid": {
                "name": "regular",
                "configuration": {"chunk_shape": [self.shard_rows, *row_shape]},
            },
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
            "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
            "dimension_names": ["sample", *_AXES.get((self.column, len(row_shape)), numbered_axes)],
            "attributes": {MARK: "described by the root of the archive"},
        }


def plan(split: str, column: str, rows: Rows, codec: str, chunk_rows: int | None) -> Sharding:
    """Chunks of up to 64 KiB, which for bytes are the runs of a block shuffle."""
    dtype = STRING if rows.is_text else rows.dtype.name
    if dtype not in DTYPES or not rows.row_bytes or len(rows.shape) > MAX_RANK:
        raise ValueError(
            f"Zarr cannot hold {split} {column} of {rows.dtype} and shape {rows.shape}."
        )
    if rows.is_text:
        chunk_rows = _TEXT_CHUNK_ROWS
    elif chunk_rows is None:
        # Labels are so small that a request for each 1,024 would cost more than their bytes.
        is_tiny = column != IMAGES and rows.row_bytes <= 16
        chunk_rows = 4096 if is_tiny else rows_per_block(rows.row_bytes)
    chunk_rows = min(chunk_rows, max(1, len(rows)))
    chunk_bytes = chunk_rows * rows.row_bytes
    if chunk_bytes > MAX_CHUNK_BYTES:
        raise ValueError(
            f"chunks of {chunk_rows:,} rows would hold {byte_size(chunk_bytes)}, and the limit is "
            f"{byte_size(MAX_CHUNK_BYTES)}. Use a smaller chunk_rows."
        )
    needed = -(-len(rows) // chunk_rows)
    per_shard = max(1, min(MOST_CHUNKS_PER_SHARD, _SHARD_BYTES // chunk_bytes, needed))
    return Sharding(split, column, rows.shape, dtype, codec, chunk_rows, per_shard)
