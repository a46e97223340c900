"""Every change to an archive's versions. Whoever makes one holds the archive's lock."""

import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from mnist_store._archive import consolidated, manifest
from mnist_store._archive.faults import faults, shard_faults
from mnist_store._archive.manifest import METADATA, Manifest, Record
from mnist_store._archive.reader import ArchiveRows
from mnist_store._base.errors import CorruptDataError, DatasetNotFoundError, warn
from mnist_store._base.progress import ignore
from mnist_store._disk import access, atomic
from mnist_store._disk.paths import file_hash
from mnist_store._storage.keyed import Folder
from mnist_store._versions import layout, migration, prune, snapshots
from mnist_store._versions.faults import Checker
from mnist_store._versions.past import Past, StoredVersion
from mnist_store._versions.recorded import Recorded
from mnist_store._versions.records import Latest, Object, Snapshot, Tag
from mnist_store._versions.transaction import Transaction


class Writer:
    def __init__(self, archive: Path, new: Path) -> None:
        """`new` is where the next present is built."""
        self.archive, self.new = archive, new
        self._read()
        self.past.folder.check_is_attached()
        self._folder = Path(self.past.folder.storage.location)

    def _read(self) -> None:
        self.past = Past(Folder(str(self.archive)))

    def next_record(self, message: str) -> Record:
        past, archive_id = self.past, str(self.past.archive_id)
        if past.present is None:
            last = past.last_given(archive_id)
            return Record(
                last.number + 1 if last else 1, time.time(), message, archive_id=archive_id
            )
        # Folders of format 1 stay listed, in case they were only away during the migration.
        listed, parent = past.present.record.past, past.present.write_id
        return Record(past.number + 1, time.time(), message, listed, archive_id, parent)

    def leaving(self, next_root: Manifest) -> list[str]:
        """The present's shards that the next present does not have at the same key."""
        root, folder, keys = self.past.present, Folder(str(self.archive)), []
        if root is None:
            return []
        for sharding, shard_infos in root.arrays.items():
            for which, info in enumerate(shard_infos):
                key = sharding.shard_key(which)
                old, new = f"{self.archive}/{key}", f"{self.new}/{key}"
                if not folder.size(key):
                    continue
                if next_root.shards.get(key) != info:
                    keys.append(key)
                elif not (os.path.samefile(old, new) or file_hash(old) == file_hash(new)):
                    # Equal digests and other bytes: it is being repaired, or checksums collide.
                    is_damaged = shard_faults(ArchiveRows(folder, sharding, shard_infos), which)
                    if not is_damaged:
                        keys.append(key)
        return keys

    def publish(
        self,
        next_root: Manifest,
        modes: dict[str, int] | None = None,
        restored: Snapshot | None = None,
    ) -> None:
        """Record the present, and swap `new` for it.

        `modes` limit who may read some files. `restored` is the version that `new` was built from.
        """
        self._prepare()
        with self._changing() as change:
            self._record(next_root, change)
            change.flush_at_commit(atomic.unflushed(self.new))
        if self.archive.exists():
            access.inherit(self.new, self.archive)
        for key, mode in (modes or {}).items():
            access.narrow(self.new / key, mode)
        if restored:
            snapshots.restore_execute_bits(restored, self.new)
        if self.past.present is None and self.archive.exists():
            self._set_aside_damaged()
        atomic.swap(self.new, self.archive)

    def _set_aside_damaged(self) -> None:
        aside = self.archive.with_name(f"{self.archive.name}.damaged-{os.urandom(3).hex()}")
        self.archive.rename(aside)
        warn(f"The damaged archive can be no version, so it is now {aside}. Remove it when done.")

    @property
    def _model(self) -> Path:
        """The folder whose permissions the past's folders and records get."""
        candidates = (self.archive, self.new) if self.past.present else (self.new, self._folder)
        return next(path for path in candidates if path.is_dir())

    @contextmanager
    def _changing(self) -> Iterator[Transaction]:
        is_new = not self._folder.is_dir()
        with atomic.remedies(self._folder), Transaction(self._folder, self._model) as change:
            if is_new:  # otherwise `_prepare` has seen to it
                self._close_like_the_archive()
            yield change

    def _close_like_the_archive(self) -> None:
        if (root := self.past.present) and self._folder.is_dir():
            access.close_like(self._folder, self.archive, [*root.documents, *root.shards])

    def _prepare(self) -> None:
        """Bring in what is not yet in this format: an old past, and tags that came with a copy."""
        self._close_like_the_archive()
        if self.past.of_format_1:
            migration.migrate(self.past, self._model)
            self._read()
        present = self.past.present
        for name in present.record.tags if present else ():
            if self.past.folder.storage.size(layout.tag_key(name)) is None:
                self._write_tag(self.past.find(self.past.number), name)

    def _snapshot_of_present(
        self, shards: list[str], change: Transaction, before: Snapshot | None
    ) -> Snapshot:
        past, root = self.past, self._present
        existing = self._readable_snapshot(past.number)
        own = _shards_of(existing) if existing else {}  # from when it was tagged
        own = {key: found for key, found in own.items() if key not in shards or change.has(found)}
        wanted = [key for key in shards if key not in own]
        taken = snapshots.taken(self.archive, root, past.number, wanted, change, existing or before)
        return replace(taken, objects=taken.objects | own)

    def _readable_snapshot(self, number: int) -> Snapshot | None:
        with suppress(CorruptDataError):
            return self.past.folder.snapshot(self._present.archive_id, number)
        return None

    @property
    def _present(self) -> Manifest:
        if self.past.present is None:
            raise self.past.fault or DatasetNotFoundError(f"{self.archive} does not exist.")
        return self.past.present

    def _record(self, next_root: Manifest, change: Transaction) -> None:
        latest = Latest(next_root.record.number, next_root.write_id)
        if present := self.past.present:
            leaving = self.leaving(next_root)
            before = self._readable_snapshot(self.past.number - 1)
            snapshot = self._snapshot_of_present(leaving, change, before)
            parent = before if before and before.write_id == present.record.parent else None
            for key in leaving:
                # No earlier version borrows a shard that this one was the first to have.
                if parent is None or parent.root.shards.get(key) == present.shards[key]:
                    self._record_move(snapshot, key, change)
            _add(snapshot, change)
            stamp = self.past.archive.version(METADATA)
            latest = latest._replace(parent=present.write_id, parents_stamp=stamp)
        change.add_record(layout.latest_key(next_root.archive_id), latest._asdict())

    def _record_move(self, snapshot: Snapshot, key: str, change: Transaction) -> None:
        """Tell the earlier versions, which may borrow this shard, where it goes."""
        there = layout.moves_key(snapshot.archive_id, key, snapshot.root.shards[key])
        hash, moves = snapshot.objects[key].hash, []
        with suppress(CorruptDataError):
            (recorded,) = self.past.folder.moves([there])
            moves = [(number, old) for number, old in recorded if number < snapshot.number]
        if moves and moves[-1][1] == hash:
            moves.pop()
        change.add_record(there, {"departures": [*moves, (snapshot.number, hash)]})

    def tag(self, version: int | str, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a tag is a text, not {name!r}.")
        if not re.fullmatch(r"[\w.+-]{1,100}", name) or name.isdecimal():
            raise ValueError(
                f"{name!r} cannot be a tag. Use up to 100 letters, digits and _.+- and not only "
                "digits, which name a version."
            )
        if name.endswith("."):
            raise ValueError(f"{name!r} cannot be a tag, as Windows drops a dot at a path's end.")
        kept = self.past.find(version)
        is_given = self._check_name(name, kept)
        if not is_given:
            _check_whole(kept)
        self._prepare()
        if not is_given:
            self._write_tag(self.past.find(version), name)
        self._finish()

    def _check_name(self, name: str, kept: StoredVersion) -> bool:
        """Whether this version has that tag already. No other may ever have had it."""
        try:
            owner = self.past.find(name)
        except DatasetNotFoundError:
            if self.past.folder.tag(name) is None:
                return False
            raise ValueError(
                f"the tag {name!r} was deleted, and may have been cited. Choose another tag."
            ) from None
        if owner.root.write_id == kept.root.write_id:
            return True
        whose = (
            "" if owner.root.archive_id == self.past.archive_id else " of an earlier archive here"
        )
        raise ValueError(
            f"{name!r} already names version {owner.number}{whose}, and may have been cited. "
            "Choose another tag."
        )

    def _write_tag(self, kept: StoredVersion, name: str) -> None:
        with self._changing() as change:
            if kept.snapshot is None:
                folder = Path(kept.storage.source.location)
                numbered = snapshots.taken(folder, kept.root, kept.number, kept.root.shards, change)
                snapshot = numbered
            else:
                snapshot = self._self_contained(kept.snapshot, change)
                # Files may have been added between an earlier tag and the edit that followed.
                numbered = (
                    self.past.folder.snapshot(snapshot.archive_id, snapshot.number) or snapshot
                )
                numbered = replace(numbered, objects=numbered.objects | _shards_of(snapshot))
            _add(numbered, change)
            change.add_record(layout.tag_key(name), Tag(name, time.time(), snapshot).as_json())

    def _self_contained(self, snapshot: Snapshot, change: Transaction) -> Snapshot:
        moved_shards = self.past.folder.moved_shards(snapshot, snapshot.borrowed)
        borrowed = (key for key in snapshot.borrowed if key not in moved_shards)
        copied = {key: change.add_object(self.archive, key) for key in borrowed}
        return replace(snapshot, objects=snapshot.objects | moved_shards | copied)

    def untag(self, name: str) -> None:
        if name.isdecimal():
            raise ValueError(f"{name} is a version's number, not a tag.")
        write_id = self.past.find(name).root.write_id
        self._prepare()
        if any(old.root.write_id == write_id for old in self.past.of_format_1):
            raise ValueError(
                f"another archive of this name has a tag {name!r} too. To delete this one, take it "
                f"out of {self._folder / write_id}.tags."
            )
        with self._changing() as change:
            change.add_record(layout.tag_key(name), Tag(name, time.time(), None).as_json())
        self._finish()

    def prune(self, keep: int) -> None:
        if not self._folder.is_dir() or self.past.archive_id is None:
            return
        self._prepare()
        self._finish()  # first, as the records that go are what tells which numbers are used
        prune.prune(self.past, self.past.archive_id, keep)

    def _finish(self) -> None:
        """Store the present's number in the past, and its tags in its root, for copies of it."""
        past, root = self.past, self.past.present
        if root is None:
            return
        latest, noted = Latest(past.number, root.write_id), past.folder.latest(root.archive_id)
        if noted is None or (noted.number, noted.write_id) != (latest.number, latest.write_id):
            with self._changing() as change:  # only if need be, so that a full disk can be pruned
                change.add_record(layout.latest_key(root.archive_id), latest._asdict())
        tags = [t.name for t in past.tags() if t.snapshot and t.snapshot.write_id == root.write_id]
        if tuple(tags) != root.record.tags:
            record = root.record._replace(tags=tuple(tags), time=past.find(past.number).time)
            document = (self.archive / METADATA).read_bytes()
            self.new.write_bytes(manifest.rewritten(document, replace(root, record=record)))
            atomic.publish(self.new, self.archive / METADATA)

    def restore(self, version: int | str) -> None:
        self.past.find(version)
        self._prepare()
        kept = self.past.find(version)
        source = kept.storage.source
        if not isinstance(source, Recorded):
            with self._changing() as change:
                folder, root = Path(source.location), kept.root
                shards = () if folder == self.archive else root.shards
                snapshot = snapshots.taken(folder, root, self.past.number, shards, change)
            source = Recorded(self.past.archive, self.past.folder, snapshot)
        is_own = kept.root.archive_id == self.past.archive_id
        what = f"version {kept.number}" if is_own else f"{version}, of an earlier archive"
        record = self.next_record(f"Restore {what}")
        root = replace(kept.root, write_id=os.urandom(16).hex(), record=record)
        try:
            modes = snapshots.check_out(source, self.archive, self.new)
            document = manifest.rewritten(source.snapshot.document(METADATA), root)
            files = consolidated.metadata_files(source, source.sizes())
            (self.new / METADATA).write_bytes(consolidated.with_summary(document, files))
            if found := faults(Folder(str(self.new)), root, ignore):
                key = Path(found[0].path).relative_to(self.new).as_posix()
                raise CorruptDataError(f"{source.where(key)} is damaged. {source.remedy}")
        except CorruptDataError as error:
            raise CorruptDataError(f"Version {kept.number} is not restored. {error}") from error
        if not self.archive.exists():  # only the past still tells who could read it
            modes[""] = stat.S_IMODE(self._folder.stat().st_mode)
        self.publish(root, modes, source.snapshot)


def _add(snapshot: Snapshot, change: Transaction) -> None:
    change.add_record(layout.version_key(snapshot.archive_id, snapshot.number), snapshot.as_json())


def _shards_of(snapshot: Snapshot) -> dict[str, Object]:
    return {key: found for key, found in snapshot.objects.items() if key in snapshot.root.shards}


def _check_whole(kept: StoredVersion) -> None:
    if fault := next(Checker().faults(kept), None):
        raise CorruptDataError(f"Version {kept.number} is not tagged. {fault.error}")
