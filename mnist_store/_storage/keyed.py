"""Where an archive's files are: a folder or a zip here, and an object store in `remote`."""

import os
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_METADATA_BYTES
from mnist_store._base.threads import each
from mnist_store._storage import atomic
from mnist_store._storage.entry import Entry, open_zip

UNFINISHED = ".unfinished"


class Request(NamedTuple):
    key: str
    start: int
    stop: int


class Storage(ABC):
    """Files by key. A missing file reads as `None`; any other failure raises. It pickles small."""

    location: str
    origin: str

    def where(self, key: str) -> str:
        return f"{self.location}/{key}" if key else self.location

    @abstractmethod
    def read(self, request: Request) -> bytes | None:
        """A range of a file, or as much of it as the file has."""

    def read_many(self, requests: list[Request]) -> list[bytes | None]:
        return [self.read(request) for request in requests]

    def read_each(self, requests: list[Request], use: Callable[[int, bytes | None], None]) -> None:
        """Call `use` with each request's place in the list and its bytes, on all cores."""
        each(lambda place: use(place, self.read(requests[place])), range(len(requests)))

    def read_metadata(self, keys: list[str]) -> list[bytes | None]:
        sizes = [min(self.size(key) or 0, MAX_METADATA_BYTES) for key in keys]
        return [self.read(Request(key, 0, size)) for key, size in zip(keys, sizes, strict=True)]

    @abstractmethod
    def size(self, key: str) -> int | None: ...


class Target(Storage):
    """A storage that can be written."""

    @abstractmethod
    def create(self, key: str) -> AbstractContextManager[BinaryIO]:
        """A new file, which appears under its key only when it is whole."""

    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """Every file's size, by key."""

    @abstractmethod
    def delete(self, keys: list[str]) -> None: ...

    def write(self, key: str, data: bytes) -> None:
        with self.create(key) as file:
            file.write(data)


def _read_range(path: str, start: int, stop: int) -> bytes | None:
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
        return _read_range(f"{self.location}/{request.key}", request.start, request.stop)

    def size(self, key: str) -> int | None:
        return os.path.getsize(self.where(key)) if os.path.isfile(self.where(key)) else None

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
        files = (path for path in Path(self.location).rglob("*") if path.is_file())
        return {path.relative_to(self.location).as_posix(): path.stat().st_size for path in files}

    def delete(self, keys: list[str]) -> None:
        for key in keys:
            Path(self.location, key).unlink()
        for folder, _, _ in os.walk(self.location, topdown=False):
            if folder != self.location and not os.listdir(folder):
                os.rmdir(folder)


class Zipped(Storage):
    """The files under `prefix` in a zip, read in place if they are stored uncompressed."""

    def __init__(self, path: str, prefix: str) -> None:
        self.origin, self._prefix = path, prefix
        self.location = f"{path}/{prefix}".rstrip("/")
        with open_zip(path) as archive:
            self._members = {
                info.filename.removeprefix(prefix): (info.header_offset, info.file_size)
                for info in archive.infolist()
                if info.filename.startswith(prefix)
            }
            self.is_stored = not any(info.compress_type for info in archive.infolist())

    def read(self, request: Request) -> bytes | None:
        key, start, stop = request
        if key not in self._members:
            return None
        header, size = self._members[key]
        if not self.is_stored:
            with Entry(self.origin, self._prefix + key).unpacked() as stream:
                return stream.read(min(stop, size))[start:]
        # The local header's name and extra field may differ in length from the directory's.
        lengths = _read_range(self.origin, max(0, header + 26), header + 30)
        if lengths is None or len(lengths) != 4:
            return None
        first = header + 30 + sum(struct.unpack("<HH", lengths))
        return _read_range(self.origin, first + start, first + max(start, min(stop, size)))

    def size(self, key: str) -> int | None:
        return self._members[key][1] if key in self._members else None

    def require_stored(self) -> None:
        if not self.is_stored:
            raise FormatError(
                f"{self.origin} is an archive that was compressed again when it was zipped, so "
                "its chunks cannot be read in place. Unzip it, or zip it with `zip -0`."
            )
