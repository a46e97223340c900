"""A storage that reads an earlier version, from its record and the files that it names."""

import hashlib
from itertools import groupby

from mnist_store import _cache as cache
from mnist_store._base.errors import CorruptDataError
from mnist_store._disk import atomic
from mnist_store._storage.keyed import Folder, Request, Storage
from mnist_store._versions.layout import PastFolder, object_key
from mnist_store._versions.records import Snapshot


class Recorded(Storage):
    def __init__(self, archive: Storage, past: PastFolder, snapshot: Snapshot) -> None:
        self.location = self.origin = f"{archive.location}@{snapshot.number}"
        self.is_remote = archive.is_remote
        self._borrowed = set(snapshot.borrowed)
        reason = "Only a tagged version has files of its own. " if self._borrowed else ""
        self.remedy = (
            f"Version {snapshot.number} was pruned, or another program has changed a file that it "
            f"needs. {reason}Restore this one from a copy."
        )
        self.snapshot, self._archive, self._past = snapshot, archive, past
        self._objects = dict(snapshot.objects)
        self._asked: set[str] = set()

    def place(self, key: str) -> tuple[Storage, str]:
        """Where a shard, or a file that others added, was last known to be."""
        if found := self._objects.get(key):
            return self._past.storage, object_key(found.hash)
        return self._archive, key

    def where(self, key: str) -> str:
        if key not in self._objects and key not in self._borrowed:
            return super().where(key)
        storage, there = self.place(key)
        return storage.where(there)

    def locate(self, keys: list[str]) -> None:
        """Learn which of these files have left the present."""
        borrowed = [key for key in keys if key in self._borrowed and key not in self._objects]
        if borrowed:
            self._objects.update(self._past.moved_shards(self.snapshot, borrowed))

    def refresh(self) -> bool:
        self._asked = set()
        return True

    def read(self, request: Request) -> bytes | None:
        if self.is_remote:
            return self.read_many([request])[0]
        key = request.key
        if key in self._objects or key not in self._borrowed:
            return self._read([request])[0]
        data = self._archive.read(request)
        if data is None:  # perhaps between the two renames of a swap
            set_aside = Folder(atomic.current_path(self._archive.location))
            data = set_aside.read(request) or self._archive.read(request)
        # A shard enters the past before it leaves the present. So asking afterwards has no gap.
        self.locate([key])
        return self._read([request])[0] if key in self._objects else data

    def read_many(self, requests: list[Request]) -> list[bytes | None]:
        if not self.is_remote:
            return super().read_many(requests)
        # Each lookup is a round trip, so it is made once. The digests catch a later move.
        keys = list({request.key for request in requests} - self._asked)
        self.locate(keys)
        self._asked.update(keys)
        return self._read(requests)

    def _read(self, requests: list[Request]) -> list[bytes | None]:
        answers: dict[Request, bytes | None] = {}
        moved = []
        for request in requests:
            key, start, stop = request
            if key in self.snapshot.documents:
                answers[request] = self.snapshot.document(key)[start:stop]
            elif key in self._objects or key in self._borrowed:
                moved.append((*self.place(key), request))
        moved.sort(key=lambda item: item[0] is self._archive)
        for storage, items in groupby(moved, lambda item: item[0]):
            asked = {request: request._replace(key=there) for _, there, request in items}
            for request, data in zip(asked, storage.read_many([*asked.values()]), strict=True):
                if data is None:  # which Zarr would read as its fill value
                    raise CorruptDataError(f"{self.where(request.key)} is missing. {self.remedy}")
                self._check_hash(request, data)
                answers[request] = data
        return [answers.get(request) for request in requests]

    def _check_hash(self, request: Request, data: bytes) -> None:
        """Files that other tools added have no checksums. One that is read whole is hashed."""
        key, start, stop = request
        if key in self.snapshot.root.shards:
            return
        found = self._objects[key]
        if start == 0 and stop >= found.size and hashlib.sha256(data).hexdigest() != found.hash:
            raise CorruptDataError(
                f"{self.where(key)}, which is {key}, fails its hash. Restore it from a copy."
            )

    def read_whole(self, key: str, most: int) -> bytes | None:
        size = self.size(key)
        return b"" if size == 0 else self.read(Request(key, 0, min(size or 0, most)))

    def size(self, key: str) -> int | None:
        if key in self.snapshot.documents:
            return len(self.snapshot.document(key))
        found = self._objects.get(key) or self.snapshot.root.shards.get(key)
        return found.size if found else None

    def sizes(self) -> dict[str, int]:
        keys = (*self.snapshot.documents, *self.snapshot.objects, *self._borrowed)
        return {key: self.size(key) or 0 for key in keys}

    def version(self, key: str) -> str | None:
        if found := self.snapshot.objects.get(key):
            return found.stamp or found.hash
        return None if self.size(key) is None else self.snapshot.write_id

    def version_of_tree(self, key: str) -> str:
        """As a folder has it, so that a reader sees no change when its files enter the past."""
        names = [name[len(key) + 1 :] for name in self.sizes() if name.startswith(f"{key}/")]
        return cache.digest(repr([(name, self.version(f"{key}/{name}")) for name in sorted(names)]))

    def children(self, key: str) -> list[str]:
        prefix = f"{key}/".lstrip("/")
        inside = (name.removeprefix(prefix) for name in self.sizes() if name.startswith(prefix))
        return sorted({name.partition("/")[0] for name in inside})
