"""Where things lie in the folder `NAME.versions`, on disk or at a URL.

    objects/HASH                      a file that left the present, or that a tag needs
    tags/NAME.json                    a version, with a hash for every file
    versions/ARCHIVE_ID/N.json        a version, which may borrow shards from the present
    versions/ARCHIVE_ID/latest.json   the last number that was given
    versions/ARCHIVE_ID/shards/ID     which object a borrowed shard was moved to by an edit

"The present" is the archive itself, and "the past" is this folder. An archive keeps its ID through
all its edits, and another archive of the same name has another. The JSON calls it `lineage`.
"""

import os
import re
import sys
from collections.abc import Callable
from pathlib import PurePath
from typing import Any, TypeAlias, TypeVar

from mnist_store._archive.shard import ShardInfo, digest
from mnist_store._base.errors import CorruptDataError, FormatError
from mnist_store._storage.connection import HiddenError
from mnist_store._storage.keyed import Target
from mnist_store._versions import records
from mnist_store._versions.records import Latest, Object, Snapshot, Tag, VersionId

SUFFIX = ".versions"
OBJECTS, TAGS, VERSIONS = "objects", "tags", "versions"
# NUL, and the surrogates that do not stand for an undecodable byte.
_IN_NO_FILE_NAME = re.compile(r"[\x00\ud800-\udc7f\udd00-\udfff]")

T = TypeVar("T")
Moves: TypeAlias = list[tuple[int, str]]
"""For each time that a shard left the present: the last version that had it, and its hash.

The JSON calls them `departures`.
"""


def object_key(hash: str) -> str:
    return f"{OBJECTS}/{hash}"


def tag_key(name: str) -> str:
    """A name that some disk or server would confuse, or hide, is replaced by its digest."""
    is_plain = re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,30}", name)  # and so shorter than a digest
    return f"{TAGS}/{name if is_plain else _digest(name)}.json"


def version_key(archive_id: str, number: int) -> str:
    return f"{VERSIONS}/{archive_id}/{number}.json"


def latest_key(archive_id: str) -> str:
    return f"{VERSIONS}/{archive_id}/latest.json"


def moves_folder(archive_id: str) -> str:
    return f"{VERSIONS}/{archive_id}/shards"


def moves_key(archive_id: str, key: str, info: ShardInfo) -> str:
    return f"{moves_folder(archive_id)}/{_digest(f'{key} {info.size} {info.digest}')}"


def _digest(text: str) -> str:
    return digest(text.encode(errors="surrogatepass"))


class PastFolder:
    """Reads the past's small files. Only `archive_ids`, `numbers` and `tag_keys` need a listing."""

    def __init__(self, archive: Target) -> None:
        self.storage = archive.beside(SUFFIX)

    def check_is_attached(self) -> None:
        """A past whose disk is away must not pass for an empty one."""
        path = self.storage.location
        if not self.storage.is_remote and os.path.islink(path) and not os.path.exists(path):
            raise FileNotFoundError(
                f"{path} is a link to {os.readlink(path)}, which is not there, so no version can "
                "be read or kept. Attach that disk, or remove the link."
            )

    def files(self, keys: list[str]) -> list[bytes | None]:
        if not self.storage.is_remote:
            return [self.storage.read_whole(key, sys.maxsize) for key in keys]
        try:
            return self.storage.read_metadata(keys)
        except HiddenError:
            return [None] * len(keys)

    def names(self, key: str) -> list[str]:
        return [] if self.storage.is_remote else self.storage.children(key) or []

    def _load(self, keys: list[str], parse: Callable[[dict[str, Any]], T]) -> list[T | None]:
        found: list[T | None] = []
        for key, data in zip(keys, self.files(keys), strict=True):
            where = self.storage.where(key)
            try:
                found.append(None if data is None else parse(records.decoded(data, where)))
            except FormatError:
                raise
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise records.damaged_error(where, f"it is inconsistent ({error!r})") from error
        return found

    def _checked(self, snapshot: Snapshot) -> Snapshot:
        hashes = (found.hash for found in snapshot.objects.values())
        keys = (*snapshot.documents, *snapshot.objects, *snapshot.links, *snapshot.empty_folders)
        self._check_inside(snapshot.archive_id, *keys, *hashes)
        return snapshot

    def _check_inside(self, *keys: str) -> None:
        """A past may come from anyone, and must name no file outside itself or the archive."""
        for key in keys:
            if (path := PurePath(key)).anchor or ".." in path.parts:
                raise records.damaged_error(self.storage.location, f"{key!r} points outside it")
            if _IN_NO_FILE_NAME.search(key):
                raise records.damaged_error(self.storage.location, f"{key!r} is no file's name")

    def snapshot(self, archive_id: str, number: int) -> Snapshot | None:
        (found,) = self._load([version_key(archive_id, number)], Snapshot.from_json)
        return None if found is None else self._checked(found)

    def snapshot_of(self, version_id: VersionId) -> Snapshot | None:
        """A copy that was put back is recorded under a later number than its root has."""
        archive_id, first, write_id = version_id
        later = [number for number in self.numbers(archive_id) if number > first]
        for number in (first, *later):
            found = self.snapshot(archive_id, number)
            if found and found.write_id == write_id:
                return found
        return None

    def tag(self, name: str) -> Tag | None:
        return self.tag_at(tag_key(name))

    def tag_at(self, key: str) -> Tag | None:
        (found,) = self._load([key], Tag.from_json)
        if found and found.snapshot:
            self._checked(found.snapshot)
        return found

    def latest(self, archive_id: str) -> Latest | None:
        try:
            return self._load([latest_key(archive_id)], Latest.from_json)[0]
        except CorruptDataError:  # the records still tell which numbers they have used
            return None

    def moves(self, keys: list[str]) -> list[Moves]:
        def parse(content: dict[str, Any]) -> Moves:
            moves = records.moves_from_json(content)
            self._check_inside(*(hash for _, hash in moves))
            return moves

        return [found or [] for found in self._load(keys, parse)]

    def moved_shards(self, snapshot: Snapshot, keys: list[str]) -> dict[str, Object]:
        """Those of these borrowed shards that have since left the present.

        Equal digests do not prove equal bytes. But a shard stays in place until it is moved, so
        the first move at or after this version is the right one.
        """
        shard_infos, found = snapshot.root.shards, {}
        lists = self.moves([moves_key(snapshot.archive_id, k, shard_infos[k]) for k in keys])
        for key, moves in zip(keys, lists, strict=True):
            if later := [(number, hash) for number, hash in moves if number >= snapshot.number]:
                _, hash = min(later)
                found[key] = Object(hash, shard_infos[key].size)
        return found

    def archive_ids(self) -> list[str]:
        return [name for name in self.names(VERSIONS) if re.fullmatch(r"\w{1,64}", name)]

    def numbers(self, archive_id: str) -> list[int]:
        names = (name.removesuffix(".json") for name in self.names(f"{VERSIONS}/{archive_id}"))
        return sorted(int(name) for name in names if name.isdecimal())

    def tag_keys(self) -> list[str]:
        names = (name for name in self.names(TAGS) if not name.startswith("."))
        return [f"{TAGS}/{name}" for name in names if name.endswith(".json")]
