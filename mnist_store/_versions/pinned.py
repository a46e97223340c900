"""A storage that keeps to one version of an archive, and follows it into the past."""

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from mnist_store._archive.manifest import METADATA
from mnist_store._disk import atomic
from mnist_store._storage.keyed import Folder, Request, Storage, Target
from mnist_store._versions.layout import PastFolder
from mnist_store._versions.recorded import Recorded
from mnist_store._versions.records import Snapshot, VersionId

T = TypeVar("T")


class Pinned(Storage):
    """On disk, each read is repeated if an edit has replaced the archive's root meanwhile.

    At a URL that would double the waits, so there a reader calls `refresh` when a digest fails.
    If the past has no such version, the archive is read as it now is, against the old digests.
    """

    def __init__(
        self,
        archive: Target,
        version_id: VersionId,
        source: Storage | None = None,
        tag: str | None = None,
    ) -> None:
        """`source` is where the version is now, unless it is the present."""
        self._archive, self._version_id, self._tag = archive, version_id, tag
        self.source = source or archive
        self.is_remote, self.is_http = archive.is_remote, self.source.is_http
        name = f"{archive.location}@{tag or version_id.number}"
        self.location = self.origin = name if source else archive.location
        self._root_stamp: str | None = ""

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self.source, Recorded):
            return _reopened, (self._archive, self._version_id, self._tag)
        source = None if self.source is self._archive else self.source
        return Pinned, (self._archive, self._version_id, source, self._tag)

    @property
    def identity(self) -> str:
        return self._archive.identity

    @property
    def remedy(self) -> str:  # type: ignore[override]
        return self.source.remedy

    def refresh(self) -> bool:
        self._follow()
        return self.is_remote and self.source.refresh()

    def _follow(self) -> None:
        if isinstance(self.source, Recorded) or self._is_in(self.source):
            return
        past = PastFolder(self._archive)
        if snapshot := _recorded(past, self._version_id, self._tag):
            self.source = Recorded(self._archive, past, snapshot)
        elif not self.is_remote:
            set_aside = Folder(atomic.current_path(self._archive.location))
            if self._is_in(set_aside):
                self.source = set_aside

    def _is_in(self, storage: Storage) -> bool:
        (root,) = storage.read_metadata([METADATA])
        pattern = rf'"write_id"\s*:\s*"{self._version_id.write_id}"'  # far quicker than parsing it
        return re.search(pattern.encode(), root or b"") is not None

    def _consistently(self, read: Callable[[Storage], T]) -> T:
        while True:
            source = self.source
            result = read(source)
            if self.is_remote or isinstance(source, Recorded):
                return result
            if (stamp := source.version(METADATA)) != self._root_stamp:
                self._follow()
                self._root_stamp = stamp
            if source is self.source:
                return result

    def where(self, key: str) -> str:
        return self.source.where(key)

    def read(self, request: Request) -> bytes | None:
        return self._consistently(lambda source: source.read(request))

    def read_many(self, requests: list[Request]) -> list[bytes | None]:
        return self._consistently(lambda source: source.read_many(requests))

    def read_whole(self, key: str, most: int) -> bytes | None:
        return self._consistently(lambda source: source.read_whole(key, most))

    def read_metadata(self, keys: list[str], likely_next: Sequence[str] = ()) -> list[bytes | None]:
        return self._consistently(lambda source: source.read_metadata(keys, likely_next))

    def size(self, key: str) -> int | None:
        return self._consistently(lambda source: source.size(key))

    def sizes(self) -> dict[str, int]:
        return self._consistently(lambda source: source.sizes())

    def version(self, key: str) -> str | None:
        return self._consistently(lambda source: source.version(key))

    def version_of_tree(self, key: str) -> str | None:
        return self._consistently(lambda source: source.version_of_tree(key))

    def children(self, key: str) -> list[str] | None:
        return self._consistently(lambda source: source.children(key))


def _recorded(past: PastFolder, version_id: VersionId, tag: str | None) -> Snapshot | None:
    found = past.tag(tag) if tag else None
    if found and found.snapshot and found.snapshot.write_id == version_id.write_id:
        return found.snapshot
    return past.snapshot_of(version_id)


def _reopened(archive: Target, version_id: VersionId, tag: str | None) -> Pinned:
    past = PastFolder(archive)
    snapshot = _recorded(past, version_id, tag)
    return Pinned(archive, version_id, Recorded(archive, past, snapshot) if snapshot else None, tag)
