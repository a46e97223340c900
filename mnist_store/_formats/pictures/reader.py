"""Decoding picture files into the cache, once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple

from mnist_store._base.advice import Notice
from mnist_store._base.progress import LONG_JOB_BYTES, Advance, progress_bar
from mnist_store._base.threads import each
from mnist_store._formats.imported import imported
from mnist_store._formats.pictures.decoder import Decoder, Encoded, PictureForm
from mnist_store._formats.pictures.folders import PictureFolder
from mnist_store._formats.spool import Spool
from mnist_store._rows.base import Rows
from mnist_store._storage import containers
from mnist_store._storage.entry import Entry


class DecodedGroups(NamedTuple):
    arrays: list[Rows | None]
    """For each group, or `None` if none of its pictures could be read."""
    skipped: dict[str, str]
    """With `skip_bad`: the path of each picture that was left out, and why."""
    notices: list[Notice]


@dataclass(frozen=True)
class _Source:
    """Groups of pictures, as one source for the cache. It pickles as their names."""

    path: str
    choice: object
    """What tells these pictures from others of the same source."""
    groups: Sequence[list[str]] = field(repr=False)
    folders: Mapping[str, PictureFolder] = field(repr=False)

    def __str__(self) -> str:
        return self.path

    @property
    def location(self) -> str:
        return self.path

    def entry(self, path: str) -> Entry:
        folder, _, name = path.rpartition("/")
        return self.folders[folder].entry(name)

    def version(self) -> str:
        paths = ["\0".join(group) for group in self.groups]
        versions = dict.fromkeys(self.folders, "")

        def look_at(address: str) -> None:
            versions[address] = self.folders[address].version()

        is_on_disk = not any(folder.entries for folder in self.folders.values())
        each(look_at, list(versions), None if is_on_disk else 1)
        text = "\0\0".join([*paths, *versions.values()])
        return sha256(text.encode(errors="backslashreplace")).hexdigest()


def decode_groups(
    source: str,
    choice: object,
    groups: Sequence[list[str]],
    folders: Mapping[str, PictureFolder],
    form: PictureForm,
) -> DecodedGroups:
    """All groups together, so that they get one form. `folders` are theirs, by address."""
    contents = imported(_Source(source, choice, groups, folders), _decode, form)
    arrays = [contents.arrays.get(str(number)) for number in range(len(groups))]
    return DecodedGroups(arrays, contents.unread, contents.notices.get("", []))


def _decode(source: _Source, spool: Spool, form: PictureForm) -> None:
    decoder = Decoder(spool, form)
    groups = [[*map(source.entry, group)] for group in source.groups]
    with containers.kept_open():
        total = sum(entry.size() for group in groups for entry in group)
        with progress_bar(f"Decoding {source}", total, total >= LONG_JOB_BYTES // 8) as advance:
            for number, group in enumerate(groups):
                decoder.add(str(number), _encoded(group, advance))
    decoder.finish()
    if decoder.unreadable:
        for paths, entries in zip(source.groups, groups, strict=True):
            for path, entry in zip(paths, entries, strict=True):
                if str(entry) in decoder.unreadable:
                    spool.contents.unread[path] = decoder.unreadable[str(entry)]


def _encoded(entries: list[Entry], advance: Advance) -> Iterator[Encoded]:
    if not entries:
        return
    for entry, data in zip(entries, entries[0].read_each(entries), strict=True):
        yield Encoded(str(entry), data)
        advance(len(data))
