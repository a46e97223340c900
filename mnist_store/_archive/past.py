"""An archive's earlier versions, which lie beside it and share its files by hard links.

    NAME.versions/ID/        a whole archive, whose `write_id` is ID
    NAME.versions/ID.tags    the tags of that version, which may be the present one

An archive lists the IDs of its own past, so another archive's of the same name is never touched.
"""

import json
import os
import re
import time
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mnist_store._archive.manifest import METADATA, Manifest, Record
from mnist_store._archive.reader import read_manifest
from mnist_store._archive.sharding import MARK
from mnist_store._base.errors import DatasetNotFoundError, FormatError, warn
from mnist_store._base.text import listed
from mnist_store._storage import access, atomic
from mnist_store._storage.keyed import Folder

SUFFIX = ".versions"
KEPT = 20
"""How many untagged versions stay, besides the present."""
_LISTED = 200


class Kept(NamedTuple):
    folder: Path
    manifest: Manifest
    tags: list[str]


class Past:
    """As it is now. Whoever changes it holds the archive's lock."""

    def __init__(self, archive: Path, present: Manifest) -> None:
        self.archive, self.present = archive, present
        self.folder = archive.with_name(archive.name + SUFFIX)

    @cached_property
    def _ids(self) -> list[str]:
        return [name for name in self.present.record.past if os.path.isdir(f"{self.folder}/{name}")]

    @classmethod
    def of(cls, archive: Path) -> "Past | None":
        """`None` if that is no archive of ours."""
        present = read_manifest(Folder(atomic.survivor(str(archive))))
        return cls(archive, present) if present else None

    @property
    def exists(self) -> bool:
        return bool(self._ids or self._tags(self.present.write_id))

    def versions(self) -> list[Kept]:
        """Oldest first, and the present last."""
        found = [Kept(self.folder / n, m, self._tags(n)) for n in self._ids if (m := self._read(n))]
        present = self.present.write_id  # once it is tagged, it has a place that no edit changes
        place = self.folder / present if self._read(present) else self.archive
        return [*found, Kept(place, self.present, self._tags(present))]

    def _read(self, name: str) -> Manifest | None:
        try:
            manifest = read_manifest(Folder(str(self.folder / name)))
        except FormatError as error:
            warn(f"A version of {self.archive} is left out. {error}")
            return None
        return manifest if manifest and manifest.write_id == name else None

    def strays(self) -> list[Path]:
        """The versions there that are not this archive's."""
        ours = {*self._ids, self.present.write_id}
        return [
            path for path in self.folder.glob("[!.]*") if path.is_dir() and path.name not in ours
        ]

    def find(self, version: int | str) -> Kept:
        versions = self.versions()
        for kept in versions:
            if str(version) in (str(kept.manifest.record.number), *kept.tags):
                return kept
        numbers = ", ".join(str(kept.manifest.record.number) for kept in versions)
        tags = listed((tag for kept in versions for tag in kept.tags), 50)
        raise DatasetNotFoundError(
            f"{self.archive} has no version {version!r}. It has the versions {numbers}, and "
            f"{f'the tags {tags}' if tags else 'no tags'}."
        )

    def _tags(self, name: str) -> list[str]:
        try:
            return list(map(str, json.loads((self.folder / f"{name}.tags").read_bytes())))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except (TypeError, ValueError):
            raise FormatError(f"{self.folder / name}.tags is damaged. Remove it.") from None

    def tag(self, version: int | str, tag: str, new: Path) -> None:
        if not re.fullmatch(r"[\w.+-]{1,100}", tag) or tag.isdecimal():
            raise ValueError(
                f"a tag has letters, digits and _.+- but is no number, unlike {tag!r}."
            )
        kept = self.find(version)
        for other in (other for other in self.versions() if tag in other.tags and other != kept):
            raise ValueError(
                f"{tag!r} already names version {other.manifest.record.number}, and may have been "
                "cited. Choose another tag."
            )
        self._make_folder()
        if kept.folder == self.archive:
            place = self.folder / self.present.write_id
            atomic.link_tree(self.archive, new)
            atomic.clear(place)
            atomic.publish(new, place)
        with atomic.staged(self.folder / f"{kept.manifest.write_id}.tags", lambda: None) as new:
            new.write_text(json.dumps([*dict.fromkeys([*kept.tags, tag])]))

    def next_record(self, message: str) -> Record:
        ids = self.present.record.past  # the latest stay listed, in case the past is only away
        older = [name for name in ids[:-_LISTED] if name in self._ids]
        past = (*older, *ids[-_LISTED:], self.present.write_id)
        return Record(self.present.record.number + 1, time.time(), message, past)

    def publish(self, new: Path) -> None:
        """Make `new` the present, and the present a part of the past, in one step."""
        atomic.publish(new, self.archive, self._place_for_present(new))
        self._ids = [*self._ids, self.present.write_id]
        with suppress(OSError, FormatError):  # the new version stands, so this must not fail
            self.prune(KEPT)

    def _place_for_present(self, new: Path) -> Path | None:
        if self._read(self.present.write_id):
            return None
        if not _has_links(new):
            warn(
                f"The disk of {self.archive} has no hard links, so version "
                f"{self.present.record.number} is not kept. Only tagged ones are, as whole copies."
            )
            return None
        self._make_folder()
        return self.folder / self.present.write_id

    def _make_folder(self) -> None:
        if not self.folder.is_dir():
            self.folder.mkdir()
            access.inherit(self.folder, self.archive)

    def prune(self, keep: int) -> None:
        """Remove all untagged versions but the last few."""
        untagged = [name for name in self._ids if not self._tags(name)]
        going, spent = untagged[: max(0, len(untagged) - keep)], self.folder / ".spent"
        for name in going:
            atomic.remove(spent)
            (self.folder / name).rename(spent)  # so that nobody finds half of it
        atomic.remove(spent)

    def restore(self, version: int | str, new: Path) -> None:
        kept = self.find(version)
        atomic.link_tree(kept.folder, new)
        record = self.next_record(f"Restore version {kept.manifest.record.number}")
        manifest = replace(kept.manifest, write_id=os.urandom(16).hex(), record=record)
        root = json.loads((new / METADATA).read_bytes())
        root["attributes"][MARK] = manifest.root()["attributes"][MARK]
        Folder(str(new)).write(METADATA, json.dumps(root).encode())
        self.publish(new)

    def nbytes(self) -> int:
        """The room that it takes beyond the archive's own."""

        def sizes(*folders: Path) -> dict[int, int]:
            files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
            return {status.st_ino: status.st_size for status in map(Path.lstat, files)}

        ours = (self.folder / name for name in (*self._ids, self.present.write_id))
        shared = sizes(self.archive)
        return sum(size for inode, size in sizes(*ours).items() if inode not in shared)


def _has_links(archive: Path) -> bool:
    probe = archive.with_name("link")
    try:
        probe.unlink(missing_ok=True)
        os.link(archive / METADATA, probe)
    except OSError:
        return False
    probe.unlink()
    return True


def resolved(path: str) -> str:
    """The folder that `ARCHIVE@VERSION` stands for. Any other path stays as it is."""
    archive, _, version = path.rpartition("@")
    past = Past.of(Path(os.path.realpath(archive))) if os.path.isdir(archive) else None
    return str(past.find(version).folder) if past else path
