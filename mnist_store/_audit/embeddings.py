"""A pretrained model's embeddings of a table's images, each computed once and then cached."""

import hashlib
import math
import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np

from mnist_store._audit import models
from mnist_store._base.progress import Advance
from mnist_store._cache import copies, location, room
from mnist_store._formats.spool import Spool
from mnist_store._formats.temporary import temporary
from mnist_store._render.drawing import Pictures
from mnist_store._rows.base import Array, Rows
from mnist_store._table.indexing import in_pieces
from mnist_store._table.table import Table

_BATCH, _BATCH_PIXELS = 64, 32 * 224 * 224
_ENLARGEMENT, _LEAST_SIDE, _MOST_SIDE, _STRIDE = 3, 96, 224, 32
_RECIPE = 1
"""Raise it when pictures are prepared in another way, so that old embeddings are not used."""


class Embedder:
    """One model at one size, so that the embeddings of all `tables` can be compared."""

    def __init__(
        self, model: str | os.PathLike[str], tables: list[Table], size: tuple[int, int] | None
    ) -> None:
        for table in tables:
            if not Pictures(table).are_pictures:
                raise ValueError(
                    f"a model needs pictures, and this has {table.summary()}. Give the rows their "
                    "height and width with reshape()."
                )
        self._files, self._is_exact = models.locate(model), size is not None
        self._size = size or _default_size(tables)

    @cached_property
    def _network(self) -> models.Network:
        """Not loaded while all rows are in the cache."""
        return models.Network(self._files, self._size, self._is_exact)

    def embed(self, table: Table, advance: Advance) -> Rows:
        """Float32, in a temporary file. Progress adds up to the bytes of the images."""
        pictures, longest = Pictures(table), 2 * max(self._size)
        step = min(_BATCH, max(1, _BATCH_PIXELS // math.prod(self._size)))
        identity = f"{_RECIPE} {self._files.digest()} {self._size} {self._is_exact}"

        def fill(spool: Spool) -> None:
            if not len(table):
                spool.append("embeddings", self._network(np.zeros((1, 8, 8, 3), np.uint8))[:0])
                return
            with _opened(f"embeddings by {self._files.name}", identity) as cache:
                for rows in in_pieces(np.arange(len(table)), step):
                    spool.append("embeddings", self._batch(pictures.read(rows, longest), cache))
                    advance(len(rows) * table.images.row_bytes)

        return temporary(fill)["embeddings"]

    def _batch(self, pictures: Array, cache: "_Cache") -> Array:
        shape = repr(pictures.shape[1:]).encode()
        keys = [hashlib.sha256(shape + picture.tobytes()).digest() for picture in pictures]
        vectors = cache.get(keys)
        if missing := {key: place for place, key in enumerate(keys) if key not in vectors}:
            computed = self._network(pictures[list(missing.values())])
            new = dict(zip(missing, computed, strict=True))
            cache.put(new)
            vectors |= new
        return np.stack([vectors[key] for key in keys])


def _default_size(tables: list[Table]) -> tuple[int, int]:
    """Time grows with the square of the side, and enlarging further gains little."""
    longest = max((max(Pictures(table).shape) for table in tables), default=0)
    side = math.ceil(_ENLARGEMENT * longest / _STRIDE) * _STRIDE
    side = min(max(side, _LEAST_SIDE), _MOST_SIDE)
    return side, side


class _Cache:
    """Embeddings by the hash of their picture, so that any subset or order finds them."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self.added_bytes = database, 0
        database.execute("PRAGMA synchronous = OFF")  # each row has a checksum instead
        database.execute("CREATE TABLE IF NOT EXISTS vectors (key UNIQUE, checksum, vector)")

    def get(self, keys: list[bytes]) -> dict[bytes, Array]:
        query = f"SELECT * FROM vectors WHERE key IN ({','.join('?' * len(keys))})"
        return {
            key: np.frombuffer(vector, np.float32)
            for key, checksum, vector in self._database.execute(query, keys)
            if isinstance(vector, bytes) and zlib.crc32(key + vector) == checksum
        }

    def put(self, vectors: dict[bytes, Array]) -> None:
        rows = [(key, zlib.crc32(key + v.tobytes()), v.tobytes()) for key, v in vectors.items()]
        with self._database:
            self._database.executemany("REPLACE INTO vectors VALUES (?, ?, ?)", rows)
        self.added_bytes += sum(vector.nbytes for vector in vectors.values())


@contextmanager
def _opened(title: str, identity: str) -> Iterator[_Cache]:
    held = copies.folder_of(title, identity)
    path, cache = Path(held, "embeddings.sqlite"), None
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            yield (cache := _Cache(database))
    except sqlite3.OperationalError as error:
        raise OSError(
            f"cannot keep {title} in {path}: {error}. Free some space there, or set "
            "MNIST_STORE_CACHE to another folder."
        ) from error
    except sqlite3.DatabaseError as error:
        path.unlink(missing_ok=True)
        raise OSError(f"the cache's {path} was damaged, and is now removed. Run again.") from error
    finally:
        if cache is not None and cache.added_bytes:
            with location.claimed(path.parent.with_name("room"), title):
                room.note_added(cache.added_bytes, path.parent)
