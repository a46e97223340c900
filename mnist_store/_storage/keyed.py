"""A tree of files, read by key and byte range: a folder or a zip here, and a URL in `remote`."""

import os
import stat
import struct
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

from mnist_store import _cache as cache
from mnist_store._base.errors import CorruptDataError, FormatError, changed_error
from mnist_store._base.limits import MAX_METADATA_BYTES
from mnist_store._base.threads import each
from mnist_store._disk import atomic
from mnist_store._disk.paths import stamp
from mnist_store._storage.containers import as_zip

UNFINISHED = ".unfinished"
_COPIED_AT_ONCE = 8 * 2**20
_LOCAL_HEADER_BYTES = 30


class Request(NamedTuple):
    key: str
    start: int
    stop: int


class Storage(ABC):
    """Files by key. A missing file reads as `None`; any other failure raises. It pickles small."""

    location: str
    origin: str
    is_http = is_remote = False
    remedy = (
        "If the archive was overwritten, or this version of it pruned, open it again. Otherwise "
        "restore this file from a copy, or convert the source again."
    )
    """For a file that is missing or damaged."""

    @property
    def identity(self) -> str:
        """What names it in the cache. Unlike `location`, it tells `get?id=1` from `get?id=2`."""
        return self.location

    def where(self, key: str) -> str:
        return f"{self.location}/{key}" if key else self.location

    @abstractmethod
    def read(self, request: Request) -> bytes | None:
        """A range of a file, or as much of it as the file has."""

    def read_many(self, requests: list[Request]) -> list[bytes | None]:
        return [self.read(request) for request in requests]

    def read_each(self, requests: list[Request], use: Callable[[int, bytes | None], None]) -> None:
        """Call `use` with each request's place in the list and its bytes, on all cores."""
        if self.is_remote:
            answers = self.read_many(requests)
            each(lambda place: use(place, answers[place]), range(len(requests)))
        else:
            each(lambda place: use(place, self.read(requests[place])), range(len(requests)))

    def read_whole(self, key: str, most: int) -> bytes | None:
        return self.read(Request(key, 0, min(self.size(key) or 0, most)))

    def read_metadata(self, keys: list[str], likely_next: Sequence[str] = ()) -> list[bytes | None]:
        """Read small files. A remote storage prefetches `likely_next` for its next call."""
        return [self.read_whole(key, MAX_METADATA_BYTES) for key in keys]

    @abstractmethod
    def size(self, key: str) -> int | None: ...

    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """Every file's size, by key."""

    @abstractmethod
    def version(self, key: str) -> str | None:
        """Text that changes when the file does, as far as the storage can tell."""

    def version_of_tree(self, key: str) -> str | None:
        """The same for all the files in a folder."""
        return self.version("")

    @abstractmethod
    def children(self, key: str) -> list[str] | None:
        """The names in a folder, or `None` if it cannot be listed."""

    def outer(self, depth: int) -> "tuple[Target, str] | None":
        """The folder so many levels up, if there is one, and our key in it."""
        return None

    def refresh(self) -> bool:
        """Look again for where the files are. Whether a failed read is worth another try."""
        return False


class StoredFile(NamedTuple):
    storage: Storage
    key: str
    size: int


class Target(Storage):
    """A real folder, on disk or at a URL. Unlike a zip, it can be written, and has neighbours."""

    @abstractmethod
    def below(self, key: str) -> "Target":
        """A folder in this one."""

    @abstractmethod
    def beside(self, suffix: str) -> "Target":
        """The folder whose name is this one's and `suffix`."""

    @abstractmethod
    def create(self, key: str) -> AbstractContextManager[BinaryIO]:
        """A new file, which appears under its key only when it is whole."""

    @abstractmethod
    def delete(self, keys: list[str]) -> None: ...

    def write(self, key: str, data: bytes) -> None:
        with self.create(key) as file:
            file.write(data)

    def copy_in(self, key: str, source: StoredFile | bytes) -> None:
        if isinstance(source, bytes):
            self.write(key, source)
            return
        with self.create(key) as file:
            for start in range(0, source.size, _COPIED_AT_ONCE):
                stop = min(source.size, start + _COPIED_AT_ONCE)
                data = source.storage.read(Request(source.key, start, stop)) or b""
                if file.write(data) != stop - start:
                    raise changed_error(source.storage.where(source.key))


def read_bytes(path: str, start: int, stop: int) -> bytes | None:
    # No file stays open, so any number of shards can be read under a low limit on descriptors.
    try:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        os.lseek(descriptor, start, os.SEEK_SET)
        data = os.read(descriptor, stop - start)
        while len(data) < stop - start and (more := os.read(descriptor, stop - start - len(data))):
            data += more
        return data
    finally:
        os.close(descriptor)


class Folder(Target):
    def __init__(self, path: str) -> None:
        self.location = self.origin = path

    def read(self, request: Request) -> bytes | None:
        return read_bytes(f"{self.location}/{request.key}", request.start, request.stop)

    def read_whole(self, key: str, most: int) -> bytes | None:
        if self._status(key) is None:
            return None
        try:
            # By the size of the open file, as the key may have been replaced since `_status`.
            with open(self.where(key), "rb") as file:
                return file.read(min(most, os.fstat(file.fileno()).st_size))
        except FileNotFoundError:
            return None

    def _status(self, key: str) -> os.stat_result | None:
        try:
            status = os.stat(self.where(key))
        except PermissionError:
            raise
        except (OSError, ValueError):
            return None
        return status if stat.S_ISREG(status.st_mode) else None

    def size(self, key: str) -> int | None:
        return status.st_size if (status := self._status(key)) else None

    def version(self, key: str) -> str | None:
        return stamp(status) if (status := self._status(key)) else None

    def version_of_tree(self, key: str) -> str:
        files = Folder(self.where(key))
        return cache.digest(repr([(name, files.version(name)) for name in sorted(files.sizes())]))

    def children(self, key: str) -> list[str]:
        return sorted(os.listdir(self.where(key))) if os.path.isdir(self.where(key)) else []

    def outer(self, depth: int) -> tuple[Target, str] | None:
        path = Path(self.location)
        if len(path.parents) < depth:
            return None
        return Folder(str(path.parents[depth - 1])), "/".join(path.parts[-depth:])

    def below(self, key: str) -> "Folder":
        return Folder(os.path.join(self.location, key))

    def beside(self, suffix: str) -> "Folder":
        return Folder(atomic.published_path(os.path.realpath(self.location)) + suffix)

    @contextmanager
    def create(self, key: str) -> Iterator[BinaryIO]:
        if not os.path.isdir(self.location):
            raise FileNotFoundError(
                f"{self.location} is not there. Every worker must see the destination's file "
                "system at the same path; otherwise convert to an object store."
            )
        path = Path(self.location, key)
        path.parent.mkdir(parents=True, exist_ok=True)
        # A task that is run again may overlap with its first try, so each has its own name.
        unfinished = path.with_name(f"{path.name}.{os.urandom(6).hex()}{UNFINISHED}")
        with unfinished.open("wb") as file:
            yield file
        atomic.flush(unfinished)
        unfinished.replace(path)

    def sizes(self) -> dict[str, int]:
        files = (
            f"{folder}/{name}" for folder, _, names in os.walk(self.location) for name in names
        )
        found = (path.replace(os.sep, "/") for path in files if os.path.isfile(path))
        return {path[len(self.location) + 1 :]: os.path.getsize(path) for path in found}

    def delete(self, keys: list[str]) -> None:
        for key in keys:
            Path(self.location, key).unlink()
        for folder, _, _ in os.walk(self.location, topdown=False):
            if folder != self.location and not os.listdir(folder):
                os.rmdir(folder)


class Zipped(Storage):
    """The files under `prefix` in a zip or a tar, read in place if they are stored uncompressed."""

    def __init__(self, entry: Any, prefix: str) -> None:
        """`entry` is an `Entry`, or a `RemoteEntry` whose server gives ranges."""
        self._entry, self._prefix = entry, prefix
        self.is_remote = entry.is_remote
        self.origin = entry.location
        self.location = f"{entry.location}/{prefix}".rstrip("/")
        self._members = {
            info.filename.removeprefix(prefix): info
            for info in entry.zip_index()
            if info.filename.startswith(prefix) and not info.is_dir()
        }
        self._starts: dict[str, int] = {}
        self._zip = "" if self.is_remote else as_zip(entry.path)

    def __reduce__(self) -> tuple[Any, ...]:
        return Zipped, (self._entry, self._prefix)

    @property
    def identity(self) -> str:
        return f"{self._entry!r} {self._prefix}"

    def _read(self, ranges: list[tuple[int, int]]) -> list[bytes | None]:
        if self.is_remote:
            return list(self._entry.read_ranges(ranges))
        if not os.path.exists(self._zip) and self._entry.is_file():  # a tar's copy was evicted
            self._zip = as_zip(self._entry.path)
        return [read_bytes(self._zip, start, stop) for start, stop in ranges]

    def read(self, request: Request) -> bytes | None:
        return self.read_many([request])[0]

    def read_many(self, requests: list[Request]) -> list[bytes | None]:
        self._find_starts({request.key for request in requests})
        known = [request for request in requests if request.key in self._starts]
        ranges = [self._range(request) for request in known]
        found = dict(zip(known, self._read(ranges), strict=True))
        return [self._unpacked(request, found.get(request)) for request in requests]

    def _find_starts(self, keys: set[str]) -> None:
        """Learn where these members' data begins.

        It follows a local header, a name and an extra field. The header ends with the lengths of
        the other two, which may differ from those in the zip's directory.
        """
        new = [key for key in keys if key in self._members and key not in self._starts]
        ends = [max(0, self._members[key].header_offset) + _LOCAL_HEADER_BYTES for key in new]
        lengths = self._read([(end - 4, end) for end in ends])
        for key, end, data in zip(new, ends, lengths, strict=True):
            if data is not None and len(data) == 4:
                name_bytes, extra_bytes = struct.unpack("<HH", data)
                self._starts[key] = end + name_bytes + extra_bytes

    def _range(self, request: Request) -> tuple[int, int]:
        key, start, stop = request
        first, member = self._starts[key], self._members[key]
        if member.compress_type:
            return first, first + member.compress_size
        return first + start, first + max(start, min(stop, member.file_size))

    def _unpacked(self, request: Request, packed: bytes | None) -> bytes | None:
        key, start, stop = request
        if packed is None:
            return None
        member = self._members[key]
        if not member.compress_type:
            return packed
        if member.compress_type != zlib.DEFLATED:
            raise FormatError(f"{self.origin} is compressed by an unusual method. Unzip it.")
        try:
            decompressor = zlib.decompressobj(-zlib.MAX_WBITS)
            return decompressor.decompress(packed, max(1, stop))[start:stop]
        except zlib.error as error:
            raise CorruptDataError(
                f"{self.where(key)} is damaged ({error}). Fetch it again."
            ) from error

    def read_whole(self, key: str, most: int) -> bytes | None:
        data = super().read_whole(key, most)
        if data is not None and len(data) < most and zlib.crc32(data) != self._members[key].CRC:
            raise CorruptDataError(f"{self.where(key)} fails the zip's checksum. Fetch it again.")
        return data

    def size(self, key: str) -> int | None:
        return self._members[key].file_size if key in self._members else None

    def sizes(self) -> dict[str, int]:
        return {key: member.file_size for key, member in self._members.items()}

    def version(self, key: str) -> str | None:
        if self.is_remote:
            return str(self._entry.current_version())
        return str(self._entry.version()) if self._entry.is_file() else None

    def children(self, key: str) -> list[str]:
        prefix = f"{key}/".lstrip("/")
        inside = (name.removeprefix(prefix) for name in self._members if name.startswith(prefix))
        return sorted({name.partition("/")[0] for name in inside})

    def require_stored(self) -> None:
        if any(member.compress_type for member in self._members.values()):
            raise FormatError(
                f"{self.origin} is an archive that was compressed again when it was zipped, so "
                "its chunks cannot be read in place. Unzip it, or zip it with `zip -0`."
            )


def storage_of(entry: Any, prefix: str | None = None) -> Storage:
    """A folder's files by key, or with `prefix` those of a folder in a zip or a tar."""
    if entry.is_remote:
        return cast(Storage, entry.storage(prefix))
    return Folder(entry.location) if prefix is None else Zipped(entry, prefix)
