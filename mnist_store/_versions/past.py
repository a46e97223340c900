"""Which versions an archive has, and which of them a number or a tag names."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, TypeVar

from mnist_store._archive.manifest import METADATA, Manifest
from mnist_store._archive.reader import read_manifest
from mnist_store._base.errors import CorruptDataError, DatasetNotFoundError, FormatError, warn
from mnist_store._base.text import listed
from mnist_store._disk import atomic
from mnist_store._storage.connection import HiddenError
from mnist_store._storage.keyed import Folder, Storage, Target
from mnist_store._versions import format1
from mnist_store._versions.format1 import Format1Version
from mnist_store._versions.layout import PastFolder, latest_key
from mnist_store._versions.pinned import Pinned
from mnist_store._versions.recorded import Recorded
from mnist_store._versions.records import Latest, Snapshot, Tag, VersionId

T = TypeVar("T")
_MOST_LISTED = 30


class StoredVersion(NamedTuple):
    """One version, and the storage that reads it."""

    number: int
    root: Manifest
    storage: Pinned
    snapshot: Snapshot | None = None
    """`None` for the present, and in a past of format 1."""
    tags: tuple[str, ...] = ()

    @property
    def time(self) -> float:
        if self.snapshot:
            return self.snapshot.time
        return written_at(self.storage.source, self.root)


def written_at(archive: Storage, root: Manifest) -> float:
    """A first version's root has no time, so that equal data gives nearly equal files."""
    try:
        return root.record.time or os.path.getmtime(archive.where(METADATA))
    except FileNotFoundError:  # it is being replaced
        return time.time()


class Past:
    """An archive's versions at one moment. The archive itself may be damaged or gone."""

    def __init__(self, archive: Target) -> None:
        self.archive, self.folder = archive, PastFolder(archive)
        self.fault: Exception | None = None
        """Why there is no present, if it is there but damaged."""
        self.present = self._read_present()
        self.number = self._number_of_present()
        while self.present and self.number != self.present.record.number:
            # Either a copy was put back, or an edit came between our two readings.
            if (again := self._read_present()) == self.present:
                break
            self.present = again
            self.number = self._number_of_present()

    def _place_of_present(self) -> Storage:
        archive = self.archive
        return archive if archive.is_remote else Folder(atomic.current_path(archive.location))

    def _read_present(self) -> Manifest | None:
        try:
            return read_manifest(self._place_of_present())
        except CorruptDataError as error:
            self.fault = error
        except HiddenError:
            pass
        return None

    def _number_of_present(self) -> int:
        """The number in the archive's root, or the next free one if that has been used."""
        if self.present is None:
            return 0
        own = VersionId.of(self.present)
        if (last := self.last_given(own.archive_id)) is None or own.number > last.number:
            return own.number
        return last.number if last.write_id == own.write_id else last.number + 1

    def last_given(self, archive_id: str) -> Latest | None:
        latest = self.folder.latest(archive_id) or self._lost_in_format_1(archive_id)
        if latest and not self.archive.is_remote:
            latest = latest.given(self._place_of_present().version(METADATA))
        highest = max(self.folder.numbers(archive_id), default=0)
        if highest <= (latest.number if latest else 0):
            return latest
        snapshot = _unless_damaged(self.folder.snapshot, archive_id, highest)
        return Latest(highest, snapshot.write_id if snapshot else "")

    @cached_property
    def archive_id(self) -> str | None:
        """The present's ID, or without a present, that of the archive written here last."""
        if self.present:
            return self.present.archive_id
        times = {name: self._last_written(name) for name in self.folder.archive_ids()}
        if not times:
            return self._roots_of_format_1[-1].archive_id if self._roots_of_format_1 else None
        if len(times) > 1:
            warn(
                f"{self.folder.storage.location} holds the pasts of several archives. The numbers "
                "are those of the one that was written last."
            )
        return max(times, key=times.__getitem__)

    def _last_written(self, archive_id: str) -> float:
        latest = self.folder.storage.where(latest_key(archive_id))
        return os.path.getmtime(latest) if os.path.exists(latest) else 0

    @cached_property
    def _roots_of_format_1(self) -> list[Manifest]:
        return format1.all_roots(self.folder)

    def _newer_in_format_1(self) -> Manifest | None:
        """The newest version there, if the present is gone or is an older copy."""
        newer = self._roots_of_format_1
        if self.present:
            newer = [root for root in newer if self.present.write_id in root.record.past]
        return newer[-1] if newer else None

    def _lost_in_format_1(self, archive_id: str) -> Latest | None:
        """Format 1 stored no last number. A lost present had the one after the newest version."""
        last = self._newer_in_format_1()
        if last is None and self.present:
            own = [r for r in self._roots_of_format_1 if r.write_id == self.present.write_id]
            # A version got its folder from a tag, or else from the edit that replaced it.
            if own and not format1.with_tags(self.folder, own)[0].tags:
                last = self.present
        return (
            Latest(last.record.number + 1, "") if last and last.archive_id == archive_id else None
        )

    @cached_property
    def of_format_1(self) -> list[Format1Version]:
        last = self._newer_in_format_1() or self.present
        return (
            format1.versions(self.folder, last)
            if last and last.archive_id == self.archive_id
            else []
        )

    @property
    def exists(self) -> bool:
        """Whether the archive has an earlier version, or a tag."""
        if self.archive_id is None:
            return False
        has_tags = self.present and self.present.record.tags
        return bool(has_tags or self.folder.numbers(self.archive_id) or self.of_format_1)

    def _the_present(self, root: Manifest) -> StoredVersion:
        version_id = VersionId(root.archive_id, self.number, root.write_id)
        return StoredVersion(self.number, root, Pinned(self.archive, version_id))

    def recorded(self, snapshot: Snapshot, tag: str | None = None) -> StoredVersion:
        source = Recorded(self.archive, self.folder, snapshot)
        storage = Pinned(self.archive, snapshot.version_id, source, tag)
        return StoredVersion(snapshot.number, snapshot.root, storage, snapshot)

    def _in_format_1(self, old: Format1Version, tag: str | None = None) -> StoredVersion:
        source = self.folder.storage.below(old.root.write_id)
        storage = Pinned(self.archive, VersionId.of(old.root), source, tag)
        return StoredVersion(old.root.record.number, old.root, storage)

    def tags(self) -> list[Tag]:
        """The tags of every archive that has had this name, oldest first."""
        found = (_unless_damaged(self.folder.tag_at, key) for key in self.folder.tag_keys())
        return sorted(filter(None, found), key=lambda tag: tag.time)

    def versions(self) -> list[StoredVersion]:
        """Oldest first, and the present last."""
        found = {old.root.record.number: self._in_format_1(old) for old in self.of_format_1}
        names = [(old.root.record.number, tag) for old in self.of_format_1 for tag in old.tags]
        tags = self.tags()
        for name, _, snapshot in tags:
            if snapshot and snapshot.archive_id == self.archive_id:
                found[snapshot.number] = self.recorded(snapshot)
                names.append((snapshot.number, name))
        found |= {snapshot.number: self.recorded(snapshot) for snapshot in self._snapshots()}
        if self.present:
            found = {number: kept for number, kept in found.items() if number < self.number}
            found[self.number] = self._the_present(self.present)
            taken = {tag.name for tag in tags}
            names += [(self.number, name) for name in self.present.record.tags if name not in taken]
        by_number: dict[int, dict[str, None]] = {}
        for number, name in names:
            by_number.setdefault(number, {})[name] = None
        return [found[n]._replace(tags=tuple(by_number.get(n, ()))) for n in sorted(found)]

    def _snapshots(self) -> Iterator[Snapshot]:
        if archive_id := self.archive_id:
            for number in self.folder.numbers(archive_id):
                if found := _unless_damaged(self.folder.snapshot, archive_id, number):
                    yield found

    def find(self, version: int | str) -> StoredVersion:
        name = str(version)
        found = self._numbered(int(name)) if name.isdecimal() else self._tagged(name)
        if found is None:
            self.folder.check_is_attached()
            raise DatasetNotFoundError(
                f"{self.archive.location} has no version {version!r}. {self._what_exists()}"
            )
        return found

    def _numbered(self, number: int) -> StoredVersion | None:
        if self.present and number == self.number:
            return self._the_present(self.present)
        if self.archive_id and (snapshot := self.folder.snapshot(self.archive_id, number)):
            return self.recorded(snapshot)
        olds = (old for old in self.of_format_1 if old.root.record.number == number)
        if old := next(olds, None):
            return self._in_format_1(old)
        return next((kept for kept in self.versions() if kept.number == number), None)

    def _tagged(self, name: str) -> StoredVersion | None:
        if old := next((old for old in self.of_format_1 if name in old.tags), None):
            return self._in_format_1(old, name)
        present = self.present if self.present and name in self.present.record.tags else None
        if (tag := self.folder.tag(name)) is None:
            return self._the_present(present) if present else self._tagged_in_another_past(name)
        if tag.snapshot is None:
            raise DatasetNotFoundError(f"the tag {name!r} of {self.archive.location} was deleted.")
        if present and present.write_id != tag.snapshot.write_id:
            warn(
                f"{self.archive.location} is a copy that was tagged {name!r} elsewhere. Here that "
                f"tag names another version, which is opened. For the copy, leave out @{name}."
            )
        return self.recorded(tag.snapshot, name)

    def _tagged_in_another_past(self, name: str) -> StoredVersion | None:
        """An earlier archive's past stays in format 1, and its tags keep their meaning."""
        olds = format1.with_tags(self.folder, self._roots_of_format_1)
        owners = [old for old in olds if name in old.tags]
        if len(owners) > 1:
            folders = listed(self.folder.storage.where(old.root.write_id) for old in owners)
            raise FormatError(
                f"several earlier archives at {self.archive.location} gave the tag {name!r}. Open "
                f"the one that you mean by its folder: {folders}."
            )
        return self._in_format_1(owners[0], name) if owners else None

    def _what_exists(self) -> str:
        if self.archive.is_remote:
            where = self.folder.storage.location
            return f"Check the name, and that {where} is on the server too, and may be read."
        versions = self.versions()
        numbers = [str(kept.number) for kept in versions]
        if len(numbers) > _MOST_LISTED:
            numbers[_MOST_LISTED // 2 : -_MOST_LISTED // 2] = ["..."]
        tags = listed((tag for kept in versions for tag in kept.tags), 50)
        of_versions = f"the versions {', '.join(numbers)}" if numbers else "no versions"
        of_tags = f"the tags {tags}" if tags else "no tags"
        text = f"It has {of_versions}, and {of_tags}."
        where = self.folder.storage.location
        if self.number > 1 and not os.path.isdir(where):
            text += f" Its past, {where}, is not there. Move or rename that with the archive."
        return text

    def stands_alone(self, kept: StoredVersion) -> bool:
        """Whether the past has every file of this version, so that it needs no present."""
        if kept.snapshot is None:
            return bool(kept.tags) and self.folder.tag(kept.tags[0]) is not None
        borrowed = kept.snapshot.borrowed
        try:
            return all(self.folder.moved_shards(kept.snapshot, [key]) for key in borrowed)
        except CorruptDataError as error:
            warn(f"Version {kept.number} cannot be read. {error}")
            return False

    def nbytes(self) -> int:
        """The disk space of the folder. In format 1, it shares files with the archive."""

        def sizes(top: str) -> dict[object, int]:
            found: dict[object, int] = {}
            for folder, _, names in os.walk(top):
                for path in (os.path.join(folder, name) for name in names):
                    with suppress(FileNotFoundError):  # an edit may be under way
                        status = os.stat(path)
                        found[status.st_ino if status.st_nlink > 1 else path] = status.st_size
            return found

        shared, own = sizes(self.archive.location), sizes(self.folder.storage.location)
        return sum(size for file, size in own.items() if file not in shared)

    def count_foreign_versions(self) -> int:
        """How many versions of other archives of this name lie in the same folder."""
        ours = {old.root.write_id for old in self.of_format_1}
        others = (name for name in self.folder.archive_ids() if name != self.archive_id)
        recorded = sum(len(self.folder.numbers(name)) for name in others)
        return recorded + len(set(format1.names(self.folder)) - ours)


def _unless_damaged(read: Callable[..., T | None], *arguments: object) -> T | None:
    try:
        return read(*arguments)
    except CorruptDataError as error:
        warn(f"A version is left out. {error}")
        return None
