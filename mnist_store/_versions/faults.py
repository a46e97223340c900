"""Checking every byte of every version, with each file read once however many versions have it."""

import os
from collections.abc import Iterator

from mnist_store._archive.faults import Fault, shard_faults
from mnist_store._archive.reader import ArchiveRows, metadata_faults
from mnist_store._base.errors import CorruptDataError
from mnist_store._disk.paths import file_hash
from mnist_store._versions.past import Past, StoredVersion
from mnist_store._versions.recorded import Recorded


def faults(past: Past) -> tuple[int, list[Fault]]:
    """How many versions and tags there are besides the present, and what is wrong with them."""
    folder, found = past.folder, []
    kept = {f"version {k.number}": k for k in past.versions() if k.number != past.number}
    for number in folder.numbers(past.archive_id) if past.archive_id else ():
        try:
            folder.snapshot(str(past.archive_id), number)
        except CorruptDataError as error:
            found.append(Fault(folder.storage.location, None, error))
    for key in folder.tag_keys():
        try:
            if (tag := folder.tag_at(key)) and tag.snapshot:
                kept[f"the tag {tag.name!r}"] = past.recorded(tag.snapshot, tag.name)
        except CorruptDataError as error:
            found.append(Fault(folder.storage.where(key), None, error))
    checker = Checker()
    for name, version in kept.items():
        for path, rows, cause in checker.faults(version):
            found.append(Fault(path, rows, CorruptDataError(f"In {name}, {cause}")))
    return len(kept), found


class Checker:
    def __init__(self) -> None:
        self._shards: dict[tuple[str, str], list[Fault]] = {}
        self._hashes: dict[str, str | None] = {}

    def faults(self, version: StoredVersion) -> Iterator[Fault]:
        storage, root = version.storage, version.root
        if isinstance(storage.source, Recorded):
            storage.source.locate(list(root.shards))
            yield from self._of_objects(storage.source)
        for key, error in metadata_faults(storage, root).items():
            yield Fault(storage.where(key), None, error)
        for sharding, shard_infos in root.arrays.items():
            array = ArchiveRows(storage, sharding, shard_infos)
            for which, info in enumerate(shard_infos):
                file = storage.where(sharding.shard_key(which)), info.digest
                if file not in self._shards:
                    self._shards[file] = shard_faults(array, which)
                yield from self._shards[file]

    def _of_objects(self, version: Recorded) -> Iterator[Fault]:
        """Files that other tools added have no checksums inside, so their hashes are compared."""
        for key, found in version.snapshot.objects.items():
            if key in version.snapshot.root.shards:
                continue
            path = version.where(key)
            if path not in self._hashes:
                self._hashes[path] = file_hash(path) if os.path.isfile(path) else None
            if self._hashes[path] != found.hash:
                cause = f"{path}, which is {key}, is missing or damaged. Restore it from a copy."
                yield Fault(path, None, CorruptDataError(cause))
