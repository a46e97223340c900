"""Checking every byte of an archive, without the chunk cache."""

from typing import NamedTuple

from mnist_store._archive.manifest import Manifest, damaged_error
from mnist_store._archive.reader import ArchiveRows, metadata_faults
from mnist_store._archive.shard import Index
from mnist_store._base.errors import CorruptDataError, unreadable_error
from mnist_store._base.progress import Advance
from mnist_store._base.threads import each
from mnist_store._storage.keyed import Storage

# Each shard is checked on all cores. A second one fills the pauses.
_THREADS = 2


class Fault(NamedTuple):
    path: str
    rows: range | None
    error: Exception


def faults(storage: Storage, root: Manifest, advance: Advance) -> list[Fault]:
    arrays = [
        ArchiveRows(storage, sharding, shard_infos) for sharding, shard_infos in root.arrays.items()
    ]
    shards = [(array, which) for array in arrays for which in range(array.sharding.shard_count)]
    by_shard: list[list[Fault]] = [[] for _ in shards]

    def check(number: int) -> None:
        array, which = shards[number]
        by_shard[number] = shard_faults(array, which)
        advance(array.shard_infos[which].size)

    each(check, range(len(shards)), _THREADS)
    in_metadata = metadata_faults(storage, root).items()
    found = [Fault(storage.where(key), None, error) for key, error in in_metadata]
    return found + [fault for in_shard in by_shard for fault in in_shard]


def shard_faults(array: ArchiveRows, which: int) -> list[Fault]:
    key, by_slot = array.sharding.shard_key(which), {}
    path, rows = array.storage.where(key), array.sharding.rows_of(which)

    def check(which: int, slot: int, index: Index, stored: bytes | None) -> None:
        try:
            array.decode(which, slot, index, stored)
        except CorruptDataError as error:
            by_slot[slot] = Fault(path, array.rows_of(which, slot), error)

    try:
        array.fetch((row // array.chunk_rows for row in rows[:: array.chunk_rows]), check)
    except CorruptDataError as error:
        return [Fault(path, rows, error)]
    except OSError as error:
        return [Fault(path, rows, unreadable_error(path, error))]
    found = [by_slot[slot] for slot in sorted(by_slot)]
    # We find the index by the recorded size, but other readers look for it at the very end.
    if array.storage.size(key) not in (None, array.shard_infos[which].size):
        found.append(Fault(path, rows, damaged_error(path, "it has bytes after its index")))
    return found
