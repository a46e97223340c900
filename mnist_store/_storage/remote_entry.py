"""A file or a folder at a URL. A file is downloaded only when something asks for its `path`."""

import os
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fsspec.spec import AbstractBufferedFile

from mnist_store import _cache as cache
from mnist_store._base.errors import DatasetNotFoundError, changed_error
from mnist_store._disk.paths import safe_name
from mnist_store._storage import containers, retries, streams
from mnist_store._storage.entry import HEAD_BYTES, Entry
from mnist_store._storage.keyed import Request, Storage, Zipped
from mnist_store._storage.remote import Remote
from mnist_store._storage.replies import Info, Start, has_validator, may_be_same, version_of

# Smaller files are downloaded whole, and so much of a packed one gives its first bytes.
_SMALL_BYTES = 2**16
_FILES_AT_ONCE, _BYTES_AT_ONCE = 256, 2**26


class _OtherVersionError(Exception):
    pass


@dataclass
class _Known:
    """What has been learned of a file so far. The entries of a zip's members share it."""

    info: Info | None = None
    """Empty if there is no such file."""
    version: str | None = None
    start: Start | None = None
    zip_index: list[zipfile.ZipInfo] | None = None
    path: str = ""
    """Of its download in the cache."""
    has_been_read: bool = False
    has_unstable_validators: bool = False


class RemoteEntry(Entry):
    """A file as it was when it was first asked about. Any other version is an error."""

    is_remote = True
    remote: Remote
    key: str
    _known: _Known

    def __new__(
        cls, remote: Remote, key: str, known: _Known | None = None, member: str | None = None
    ) -> "RemoteEntry":
        entry = tuple.__new__(cls, (remote.where(key), member))
        entry.remote, entry.key = remote, key
        entry._known = known or _Known()
        return entry

    def __reduce__(self) -> tuple[Any, ...]:
        known = _Known(self._info, self.version(), has_been_read=True)
        return RemoteEntry, (self.remote, self.key, known, self.member)

    def __repr__(self) -> str:
        return f"{self.remote.identity} {self.key} {self.member}"

    @property
    def _info(self) -> Info:
        if self._known.info is None:
            self._known.info = self._fetch_info()
        return self._known.info

    def _fetch_info(self) -> Info:
        (answer,) = self.remote.infos([self.key])
        if not isinstance(answer, Exception):
            return answer or {}
        # A folder that may not be listed may still serve its files, as nginx's and Apache's do.
        if not retries.is_unlisted_folder(answer) and self.remote.withheld([answer]):
            raise self.remote.read_error(self.key, answer)
        return {}

    def inside(self, member: str) -> "RemoteEntry":
        return RemoteEntry(self.remote, self.key, self._known, member)

    def parent(self) -> "RemoteEntry | None":
        if self.key:
            return RemoteEntry(self.remote, self.key.rpartition("/")[0])
        outer = self.remote.outer(1)
        return RemoteEntry(outer[0], "") if outer else None

    def child(self, name: str) -> "RemoteEntry":
        return RemoteEntry(self.remote, f"{self.key}/{name}".lstrip("/"))

    @cached_property
    def _listed(self) -> dict[str, Info] | None:
        return self.remote.listing(self.key)

    @property
    def can_be_listed(self) -> bool:
        return self._listed is not None

    def is_file(self) -> bool:
        is_page = self._info.get("mimetype") == "text/html" and self.can_be_listed
        return self._info.get("type") == "file" and not is_page

    def children(
        self, is_wanted: Callable[[str], bool], usual: Sequence[str] = ()
    ) -> list[tuple[str, Entry, bool]]:
        """If the server lists nothing, those of the `usual` names that it has.

        A listed file is there even if the server withholds it, which then shows when it is read.
        """
        if self._listed is None:
            self._check_empty()
            return self._guessed_children(sorted(set(filter(is_wanted, usual))))
        listed = {name: info for name, info in self._listed.items() if is_wanted(name)}
        entries = {name: self.child(name) for name in sorted(listed)}
        folders = {name for name in entries if listed[name].get("type") == "directory"}
        vague = [n for n in entries if n not in folders and not has_validator(listed[n])]
        asked = self.remote.infos([entries[name].key for name in vague])
        for name, info in (listed | dict(zip(vague, asked, strict=True))).items():
            if info and not isinstance(info, Exception):
                entries[name]._known.info = info
        return [(name, entry, name in folders) for name, entry in entries.items()]

    def _guessed_children(self, names: list[str]) -> list[tuple[str, Entry, bool]]:
        found: list[tuple[str, Entry, bool]] = []
        entries = [*map(self.child, names)]
        answers = self.remote.infos([entry.key for entry in entries])
        withheld = self.remote.withheld(answers)
        for name, entry, answer in zip(names, entries, answers, strict=True):
            if answer in withheld:
                found.append((name, entry, False))
            elif not isinstance(answer, Exception) and _is_data(answer):
                entry._known.info = answer
                found.append((name, entry, False))
        return found

    def _check_empty(self) -> None:
        """Raise if a folder that its parent lists shows no listing, as it may yet hold files."""
        is_listed_folder = (self._known.info or {}).get("type") == "directory"
        if not (self.remote.is_http and is_listed_folder):
            return
        answers = self.remote.infos([f"{self.key}/", f"{self.key}/index.html"])
        has_page, has_index = (not isinstance(answer, Exception) for answer in answers)
        if has_index or not has_page:
            answer = "its index.html" if has_index else '"not found"'
            raise DatasetNotFoundError(
                f"{self} cannot be listed: the server answers with {answer}. Have the server list "
                "that folder, or serve the data as a zip."
            )

    def check_allowed(self) -> None:
        self.remote.info(self.key)

    def check_exists(self) -> None:
        if not self._info:
            self.check_allowed()
            raise DatasetNotFoundError(f"there is nothing at {self}. Check the address.")

    def version(self) -> str:
        """If the server tells no versions apart, each opening has one of its own."""
        info = self._info
        if self._known.version is None:
            self._known.version = version_of(info) if has_validator(info) else os.urandom(8).hex()
        return self._known.version

    def current_version(self) -> str:
        now = self.remote.info(self.key)
        return self.version() if now and may_be_same(now, self._info) else version_of(now or {})

    def _on_other_version(self) -> None:
        """A reply's validators differ from the first. That is an error once data has been read.

        Until then, the validators are dropped: the file is fetched whole, for this opening alone.
        """
        if self._known.has_been_read:
            raise changed_error(self.location) from None
        kept: Info = {
            name: self._info[name] for name in ("type", "size", "mimetype") if name in self._info
        }
        self._known.info = kept
        self._known.version = os.urandom(8).hex()
        self._known.has_unstable_validators = True

    def size(self) -> int:
        is_reported = self.member is None and self._info.get("size") is not None
        return int(self._info["size"]) if is_reported else super().size()

    @property
    def path(self) -> str:
        if os.path.exists(self._known.path):
            return self._known.path
        self.check_exists()
        try:
            path = self._download()
        except _OtherVersionError:
            self._on_other_version()
            try:
                path = self._download()
            except _OtherVersionError:
                raise changed_error(self.location) from None
        self._known.path = path
        self._known.has_been_read = True
        return path

    def _download(self) -> str:
        name = safe_name(self.location.rpartition("/")[2][-200:] or "file")

        def build(folder: Path) -> None:
            size = self._info.get("size")
            cache.check_room(self.location, size or 0, folder)
            reported = self.remote.download(self.key, folder / name, size)
            if reported is None:
                raise changed_error(self.location)
            if not reported:
                self._check_unchanged()
            elif not may_be_same(reported, self._info):
                raise _OtherVersionError

        # Not `self`: a caller that is unpacking this file already holds the lock of that name.
        whole = self.inside("")
        return cache.copy_of(whole, self.version(), build, "download").below(name)

    @property
    def _start(self) -> Start:
        if self._known.start is None:
            start = self.remote.start_of(self.key, min(HEAD_BYTES, self.size()))
            if not may_be_same(start.info, self._info):
                self._on_other_version()
            self._known.has_been_read = True
            self._known.start = start
        return self._known.start

    @property
    def has_ranges(self) -> bool:
        """Ranges can be joined only if something tells that they are of one version."""
        is_large = self.member is None and (self._info.get("size") or 0) > _SMALL_BYTES
        is_undated = "weak date" in self._info and not has_validator(self._info)
        if not is_large or is_undated:
            return False
        return self._start.is_range and not self._known.has_unstable_validators

    def head(self) -> tuple[bytes, bool]:
        if not self.has_ranges:
            return super().head()
        head = self._start.data
        if head.startswith(b"BZh"):  # bzip2 gives nothing before the end of a large block
            return super().head()
        if not head.startswith(streams.COMPRESSED):
            return head, False
        with streams.borrowed(_RangeFile(self), str(self)) as stream:
            return stream.read(HEAD_BYTES), True

    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> list[bytes | None]:
        requests = [Request(self.key, start, stop) for start, stop in ranges if start < stop]
        found = iter(self.remote.read_ranges(requests))
        return [next(found) if start < stop else b"" for start, stop in ranges]

    def read_unchanged(self, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        found = [data or b"" for data in self.read_ranges(ranges)]
        self._check_unchanged()
        if list(map(len, found)) != [stop - start for start, stop in ranges]:
            raise changed_error(self.location)
        return found

    def _check_unchanged(self) -> None:
        if self.current_version() != self.version():
            raise changed_error(self.location)

    def zip_index(self) -> list[zipfile.ZipInfo]:
        if not self._is_ranged_zip:
            return super().zip_index()
        if self._known.zip_index is None:
            with containers.explained_zip(self.location), zipfile.ZipFile(_RangeFile(self)) as file:
                self._known.zip_index = file.infolist()
        return self._known.zip_index

    @property
    def _is_ranged_zip(self) -> bool:
        return self.has_ranges and self._start.data.startswith(containers.ZIP_MAGIC)

    def storage(self, prefix: str | None = None) -> Storage:
        if prefix is None:
            return self.remote.below(self.key)
        return Zipped(self if self._is_ranged_zip else Entry(self.path), prefix)

    @classmethod
    def read_each(cls, entries: Sequence[Any]) -> Iterator[bytes]:
        """Many requests at a time, and nothing is kept."""
        if any(entry.member for entry in entries):
            yield from super().read_each(entries)
            return
        largest = max((entry.size() for entry in entries), default=0)
        step = max(1, min(_FILES_AT_ONCE, _BYTES_AT_ONCE // max(1, largest)))
        for first in range(0, len(entries), step):
            group = entries[first : first + step]
            found = group[0].remote.read_files([entry.key for entry in group])
            for entry, data in zip(group, found, strict=True):
                if data is None or len(data) != entry.size():
                    raise changed_error(str(entry))
                yield data


def _is_data(info: Info) -> bool:
    """Some servers answer any name with a page."""
    return info.get("type") == "file" and info.get("mimetype") != "text/html"


class _RangeFile(AbstractBufferedFile):  # type: ignore[misc]
    def __init__(self, entry: RemoteEntry) -> None:
        self._entry = entry
        super().__init__(None, str(entry), block_size=_SMALL_BYTES, size=entry.size())

    def _fetch_range(self, start: int, end: int) -> bytes:
        return self._entry.read_ranges([(start, end)])[0] or b""
