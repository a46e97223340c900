"""Reading an archive: byte ranges of shards, checked and decoded."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from typing import Any, TypeAlias, TypeVar

import numpy as np

from mnist_store._archive import codecs, extensions, manifest, shard
from mnist_store._archive.manifest import METADATA, Manifest
from mnist_store._archive.runs import BATCH_BYTES, Run, in_batches, runs
from mnist_store._archive.shard import Damage, Index, ShardInfo
from mnist_store._archive.sharding import Sharding
from mnist_store._base.errors import CorruptDataError, changed_error
from mnist_store._base.threads import each
from mnist_store._rows.base import Array, as_read
from mnist_store._rows.chunked import ChunkedRows, Deliver
from mnist_store._rows.disk_copy import Segments
from mnist_store._storage.keyed import Request, Storage

T = TypeVar("T")
_MOST_INDEXES = 4096
_PART_BYTES = 2**21

_Use: TypeAlias = Callable[[int, int, Index, bytes | None], None]
"""Takes a chunk's shard, slot, index and bytes."""


class _LazyManifest:
    """Shared by an archive's arrays, so that unpickling all of them reads the manifest once."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    def __reduce__(self) -> tuple[Any, ...]:
        return _LazyManifest, (self.storage,)

    @cached_property
    def value(self) -> Manifest | None:
        return read_manifest(self.storage)


class ArchiveRows(ChunkedRows):
    def __init__(
        self,
        storage: Storage,
        sharding: Sharding,
        shard_infos: list[ShardInfo],
        shared: _LazyManifest | None = None,
    ) -> None:
        super().__init__(sharding.shape, as_read(sharding.stored_dtype), sharding.chunk_rows)
        self.storage, self.sharding, self.shard_infos = storage, sharding, shard_infos
        self.origin, self.zarr_place = storage.origin, (storage, sharding.key)
        self._manifest = shared or _LazyManifest(storage)
        self._codec = codecs.codec(sharding.codec)
        self._chunk_bytes, self._stored_dtype = sharding.chunk_bytes, sharding.stored_dtype

    def forget(self) -> None:
        super().forget()
        self._indexes: dict[int, Index] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._manifest, self.sharding, _fingerprint(self.shard_infos))

    def version(self) -> str:
        return _fingerprint(self.shard_infos)

    def sealed(self) -> tuple[str, str]:
        sharding = self.sharding
        return f"{sharding.codec} {sharding.chunk_rows} {sharding.shard_rows}", self.version()

    @property
    def identity(self) -> str:
        return f"{self.storage.identity} {self.sharding.key}"

    def segments(self) -> Segments:
        """A shard's digest covers the checksum of each of its chunks."""
        # The cache knows its copies by these exact texts. A change would orphan them all.
        names = [
            f"{which} Seal(size={size}, digest={digest!r}) {self.chunk_rows}"
            for which, (size, digest) in enumerate(self.shard_infos)
        ]
        return Segments(self.identity, names, self.sharding.chunks_per_shard, may_return=True)

    def load_chunk(self, number: int) -> Array:
        which, slot = divmod(number, self.sharding.chunks_per_shard)

        def load() -> Array:
            index = self._indexes.get(which) or self.indexes([which])[which]
            stored = self.storage.read(self._request(Run(which, range(slot, slot + 1), index)))
            return self.decode(which, slot, index, stored)

        return self._following_edits(load)

    def _following_edits(self, read: Callable[[], T]) -> T:
        """What looks like damage may be a shard that an edit has since moved into the past."""
        try:
            return read()
        except CorruptDataError:
            if not self.storage.refresh():
                raise
        return read()

    def load_chunks(self, numbers: list[int], deliver: Deliver) -> None:
        def decode(which: int, slot: int, index: Index, stored: bytes | None) -> None:
            number = which * self.sharding.chunks_per_shard + slot
            deliver(number, self.decode(which, slot, index, stored))

        self._following_edits(lambda: self.fetch(numbers, decode))

    def load_into(self, numbers: list[int], first: int, rows: Array, filled: Array) -> None:
        if self._codec.decompress_into is None or self._stored_dtype != self.dtype:
            return
        chunks = rows.reshape(len(filled), -1).view(np.uint8)

        def decode(run: Run, stored: bytes | None) -> None:
            start = run.shard * self.sharding.chunks_per_shard + run.slots.start - first
            span, checksum = slice(start, start + len(run.slots)), run.contents.checksums.item
            with suppress(Damage):  # `load_chunks` will meet it again, and name the rows
                bodies = [shard.checked(data or b"", checksum(n)) for n, data in run.chunks(stored)]
                filled[span] = shard.decode_into(bodies, chunks[span].reshape(-1), self._codec)

        self._following_edits(lambda: self._fetch_runs(numbers, decode))

    def stored_chunks(self, numbers: list[int]) -> list[bytes]:
        """Chunks by ascending number, checked but still compressed. Threads gain nothing here."""
        places = [divmod(number, self.sharding.chunks_per_shard) for number in numbers]
        indexes, found = self.indexes(sorted({which for which, _ in places})), []
        for run in runs(places, indexes):
            for slot, stored in run.chunks(self.storage.read(self._request(run))):
                try:
                    found.append(shard.checked(stored or b"", run.contents.checksums.item(slot)))
                except Damage as damage:
                    raise self._error(run.shard, self.rows_of(run.shard, slot), damage) from None
        return found

    def fetch(self, numbers: Iterable[int], use: _Use) -> None:
        """Hand each of these chunks to `use` as it is stored, on all cores."""

        def cut(run: Run, stored: bytes | None) -> None:
            for slot, data in run.chunks(stored):
                use(run.shard, slot, run.contents, data)

        self._fetch_runs(numbers, cut)

    def _fetch_runs(self, numbers: Iterable[int], use: Callable[[Run, bytes | None], None]) -> None:
        def use_read(batch: list[Run], place: int, stored: bytes | None) -> None:
            use(batch[place], stored)

        def use_downloaded(run: Run) -> None:
            use(run, _within(downloaded[run.shard], self._request(run)))

        places = [divmod(number, self.sharding.chunks_per_shard) for number in numbers]
        downloaded = self._whole_shards(places) if self.storage.is_remote else {}
        indexes = self.indexes(sorted({which for which, _ in places}))
        for batch in in_batches(runs(places, indexes)):
            if downloaded:
                each(use_downloaded, batch)
            else:
                self.storage.read_each(list(map(self._request, batch)), partial(use_read, batch))

    def _whole_shards(self, places: list[tuple[int, int]]) -> dict[int, list[bytes]]:
        """If just whole shards are wanted, their indexes come with them, which saves a wait."""
        wanted = Counter(which for which, _ in places)
        sizes = {which: self.shard_infos[which].size for which in wanted}
        is_whole = all(count == self._chunks_in(which) for which, count in wanted.items())
        if not is_whole or sum(sizes.values()) > BATCH_BYTES:
            return {}
        requests = [
            Request(self.sharding.shard_key(which), start, min(size, start + _PART_BYTES))
            for which, size in sizes.items()
            for start in range(0, size, _PART_BYTES)
        ]
        parts, downloaded = iter(self.storage.read_many(requests)), {}
        for which, size in sizes.items():
            own = list(islice(parts, -(-size // _PART_BYTES)))
            downloaded[which] = [part or b"" for part in own]
            is_missing = own[0] is None
            tail = None if is_missing else _within(downloaded[which], self._tail(which))
            self._index(which, tail)
        return downloaded

    def _request(self, run: Run) -> Request:
        place = run.place
        return Request(self.sharding.shard_key(run.shard), place.start, place.stop)

    def indexes(self, shards: list[int]) -> dict[int, Index]:
        """The index of each of these shards. Those not yet known are fetched together."""
        known = {which: index for which in shards if (index := self._indexes.get(which))}
        if not (missing := [which for which in shards if which not in known]):
            return known
        tails = self.storage.read_many([self._tail(which) for which in missing])
        return known | dict(zip(missing, map(self._index, missing, tails), strict=True))

    def _tail(self, which: int) -> Request:
        size, length = (
            self.shard_infos[which].size,
            shard.tail_bytes(self.sharding.chunks_per_shard),
        )
        return Request(self.sharding.shard_key(which), size - length, size)

    def _index(self, which: int, tail: bytes | None) -> Index:
        """Check a shard's index, and remember it."""
        try:
            if tail is None:
                raise Damage("it is missing")
            slots, info = self.sharding.chunks_per_shard, self.shard_infos[which]
            index = shard.parse_tail(tail, slots, self._chunks_in(which), info)
        except Damage as damage:
            raise self._error(which, self.sharding.rows_of(which), damage) from None
        if len(self._indexes) >= _MOST_INDEXES:
            self._indexes.clear()
        self._indexes[which] = index
        return index

    def _chunks_in(self, which: int) -> int:
        return -(-len(self.sharding.rows_of(which)) // self.chunk_rows)

    def decode(self, which: int, slot: int, index: Index, stored: bytes | None) -> Array:
        try:
            if stored is None:
                raise Damage("it is missing")
            raw = shard.decode(stored, index.checksums.item(slot), self._chunk_bytes, self._codec)
            if self.is_text:
                return shard.unpack_texts(raw, self.chunk_rows)
        except Damage as damage:
            raise self._error(which, self.rows_of(which, slot), damage) from None
        chunk = np.ndarray((self.chunk_rows, *self.shape[1:]), self._stored_dtype, raw)
        return chunk.astype(self.dtype, copy=False)

    def rows_of(self, which: int, slot: int) -> range:
        return self.sharding.rows_of(which)[slot * self.chunk_rows : (slot + 1) * self.chunk_rows]

    def _error(self, which: int, rows: range, damage: Damage) -> CorruptDataError:
        return CorruptDataError(
            f"{self.storage.where(self.sharding.shard_key(which))} cannot give rows {rows.start:,} "
            f"to {rows.stop - 1:,}: {damage}. {self.storage.remedy}"
        )


def _within(parts: list[bytes], request: Request) -> bytes:
    """A range of a file that was downloaded in parts."""
    _, start, stop = request
    firsts = range(start - start % _PART_BYTES, stop, _PART_BYTES)
    return b"".join(parts[at // _PART_BYTES][max(0, start - at) : stop - at] for at in firsts)


def read_manifest(storage: Storage) -> Manifest | None:
    """The manifest, if `storage` is the root of one of our archives."""
    (data,) = storage.read_metadata([METADATA])
    where = storage.where(METADATA)
    return None if data is None else manifest.parse(manifest.load_json(data, where), where)


def metadata_faults(storage: Storage, root: Manifest) -> dict[str, CorruptDataError]:
    """Files that would make other Zarr readers see something else than we do, by key."""
    expected, faults = manifest.inner_metadata(root.arrays), {}
    for key, data in zip(expected, storage.read_metadata(list(expected)), strict=True):
        try:
            if data is None:
                raise manifest.damaged_error(storage.where(key), "it is missing")
            found = manifest.load_json(data, storage.where(key))
            manifest.check_extensions(found, storage.where(key))
            if _essentials(found) != _essentials(expected[key]):
                raise manifest.damaged_error(storage.where(key), "it disagrees with the root")
        except CorruptDataError as error:
            faults[key] = error
    return faults


def misdescribed(summary: dict[str, Any], root: Manifest) -> list[str]:
    """Our groups and arrays that the consolidated metadata lacks or describes wrongly."""
    wrong = []
    for key, expected in manifest.inner_metadata(root.arrays).items():
        node = key.rpartition("/")[0]
        found = summary.get(node)
        if not isinstance(found, dict) or _essentials(found) != _essentials(expected):
            wrong.append(node)
    return wrong


def _essentials(metadata: dict[str, Any]) -> str:
    """Users may add attributes, and zarr-python then also adds or drops what is a default."""
    optional = ("attributes", "consolidated_metadata")
    kept = {
        key: value
        for key, value in metadata.items()
        if key not in optional and value != [] and not extensions.is_skippable(value)
    }
    return json.dumps(kept, sort_keys=True).replace('"configuration": {"endian": "little"}, ', "")


def read_arrays(storage: Storage, root: Manifest) -> dict[str, ArchiveRows]:
    if faults := list(metadata_faults(storage, root).values()):
        raise faults[0]
    shared = _LazyManifest(storage)
    return {
        sharding.key: ArchiveRows(storage, sharding, shard_infos, shared)
        for sharding, shard_infos in root.arrays.items()
    }


def _fingerprint(shard_infos: list[ShardInfo]) -> str:
    return shard.digest("".join(info.digest for info in shard_infos).encode())


def _restore(shared: _LazyManifest, sharding: Sharding, fingerprint: str) -> ArchiveRows:
    def fits(root: Manifest | None) -> bool:
        return root is not None and _fingerprint(root.arrays.get(sharding, [])) == fingerprint

    storage = shared.storage
    if not fits(shared.value) and storage.refresh():
        shared.value = read_manifest(storage)
    if (root := shared.value) is None or not fits(root):
        raise changed_error(storage.location)
    return ArchiveRows(storage, sharding, root.arrays[sharding], shared)
