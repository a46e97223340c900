"""Our storage as a zarr-python store, which gives others' Zarr retries and secret-free errors."""

import asyncio
from collections.abc import Iterable
from typing import Any

from zarr.abc.store import OffsetByteRequest, RangeByteRequest, Store

from mnist_store._base.limits import MAX_CHUNK_BYTES
from mnist_store._storage.keyed import Request, Storage


class ReadOnlyStore(Store):
    supports_writes = supports_deletes = supports_listing = False

    def __init__(self, storage: Storage) -> None:
        super().__init__(read_only=True)
        self._storage = storage

    def __eq__(self, other: object) -> bool:
        return self is other

    def __repr__(self) -> str:
        return self._storage.location

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        data = await asyncio.to_thread(self._read, key, byte_range)
        return None if data is None else prototype.buffer.from_bytes(data)

    def _read(self, key: str, wanted: Any) -> bytes | None:
        if wanted is None:
            return self._storage.read_whole(key, 4 * MAX_CHUNK_BYTES)
        if isinstance(wanted, RangeByteRequest):
            return self._storage.read(Request(key, wanted.start, wanted.end))
        if (size := self._storage.size(key)) is None:
            return None
        is_from_offset = isinstance(wanted, OffsetByteRequest)
        start = wanted.offset if is_from_offset else max(0, size - wanted.suffix)
        return self._storage.read(Request(key, start, size))

    async def get_partial_values(
        self, prototype: Any, key_ranges: Iterable[tuple[str, Any]]
    ) -> list[Any]:
        return await asyncio.gather(*(self.get(key, prototype, part) for key, part in key_ranges))

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread(self._storage.size, key) is not None

    def _unused(self, *arguments: Any) -> Any:
        raise NotImplementedError("reading arrays needs no more than `get`")

    set = delete = list_dir = list_prefix = _unused  # type: ignore[assignment]
    list = _unused
