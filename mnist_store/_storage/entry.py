"""One input file or folder: on disk or inside a zip or a tar, plain or compressed."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from mnist_store._base.errors import DatasetNotFoundError, FormatError, changed_error
from mnist_store._base.limits import MAX_CHUNK_BYTES, MAX_METADATA_BYTES
from mnist_store._disk.paths import stamp
from mnist_store._storage import containers, streams

if TYPE_CHECKING:
    import zipfile

HEAD_BYTES = 4096
_PIECE_BYTES = 2**16


class _Place(NamedTuple):
    location: str
    member: str | None = None


class Entry(_Place):
    is_remote = False

    @property
    def has_ranges(self) -> bool:
        """Whether it is better read by byte ranges than from its `path`."""
        return False

    @property
    def can_be_listed(self) -> bool:
        return True

    def __str__(self) -> str:
        return f"{self.location}/{self.member}" if self.member else self.location

    @property
    def path(self) -> str:
        """Where the file is on this machine."""
        return self.location

    def inside(self, member: str) -> "Entry":
        return Entry(self.location, member)

    def parent(self) -> "Entry | None":
        return Entry(os.path.dirname(self.location))

    def child(self, name: str) -> "Entry":
        return Entry(os.path.normpath(os.path.join(self.location, name)))

    def is_file(self) -> bool:
        return os.path.isfile(self.location)

    def children(
        self, is_wanted: Callable[[str], bool], usual: Sequence[str] = ()
    ) -> list[tuple[str, "Entry", bool]]:
        """The name and entry of what a folder holds, and whether that is a folder."""
        return [
            (name, Entry(os.path.join(self.location, name)), is_folder)
            for name, is_folder in sorted(self.names().items())
            if is_wanted(name)
        ]

    def names(self) -> dict[str, bool]:
        """What a folder on disk holds, and whether each is a folder."""
        before = os.stat(self.location)
        with os.scandir(self.location) as found:
            names = {child.name: child.is_dir() for child in found}
        if not os.path.samestat(before, os.stat(self.location)):
            raise changed_error(self.location)  # an overwrite was emptying it as we listed it
        return names

    def check_exists(self) -> None:
        path = self.location
        if os.path.isfile(path) or os.path.isdir(path):
            return
        if os.path.exists(path):
            problem = "is not a regular file. Give the path of a data file."
        elif os.path.islink(path):
            problem = (
                f"is a dangling link: {os.readlink(path)} does not exist. Restore that file (in a "
                "git-annex repository, with `git annex get`)."
            )
        else:
            problem = "does not exist. Check the path, or get a dataset with fetch()."
        raise DatasetNotFoundError(f"{path} {problem}")

    def check_allowed(self) -> None:
        """Raise if a server refuses it. Call this last: a refused folder may serve its files."""

    def zip_index(self) -> list["zipfile.ZipInfo"]:
        with containers.open_zip(self.path) as archive:
            return archive.infolist()

    def members(self) -> list[str]:
        """The files in a zip or a tar. One that reaches outside itself is refused whole."""
        names = dict.fromkeys(info.filename for info in self.zip_index())
        for name in names:
            containers.check_inside(name, self.location)
        return [name for name in names if not name.endswith("/")]

    @classmethod
    def read_each(cls, entries: Sequence["Entry"]) -> Iterator[bytes]:
        """The content of many small files."""
        most_pieces = MAX_CHUNK_BYTES // _PIECE_BYTES
        for entry in entries:
            pieces: list[bytes] = []
            with entry.unpacked() as stream:
                while len(pieces) < most_pieces and (piece := stream.read(_PIECE_BYTES)):
                    pieces.append(piece)
            yield b"".join(pieces)

    @property
    def name(self) -> str:
        return os.path.basename(str(self))

    def version(self) -> str:
        return stamp(os.stat(self.path))

    def size(self) -> int:
        """The size of the `stored` bytes."""
        if self.member is None:
            return os.path.getsize(self.path)
        with containers.open_zip(self.path) as archive:
            return archive.getinfo(self.member).file_size

    def head(self) -> tuple[bytes, bool]:
        """The first bytes of the content, and whether they had to be unpacked."""
        if self.member is None:
            with open(self.path, "rb", buffering=0) as file:
                head = file.read(HEAD_BYTES)
            if not head.startswith(streams.COMPRESSED):
                return head, False
        with self.unpacked() as stream:
            return stream.read(HEAD_BYTES), True

    @contextmanager
    def lines(self) -> Iterator[io.TextIOWrapper]:
        """The content as text. All text is decoded here."""
        with self.unpacked(progress=True) as stream, io.TextIOWrapper(stream, "utf-8-sig") as text:
            try:
                yield text
            except UnicodeDecodeError as error:
                near = error.object[max(0, error.start - 20) : error.end + 20]
                raise FormatError(f"{self} is not UTF-8, at {near!r}. Save it as UTF-8.") from None

    def text(self) -> str:
        """All of a small file."""
        with self.lines() as file:
            pieces = [file.read(HEAD_BYTES)]
            while pieces[-1] and len(pieces) * HEAD_BYTES <= MAX_METADATA_BYTES:
                pieces.append(file.read(HEAD_BYTES))
        if pieces[-1]:
            raise FormatError(f"{self} is too large for a description of data. Move it away.")
        return "".join(pieces)

    @contextmanager
    def stored(self) -> Iterator[io.BufferedReader]:
        """The file's own bytes, compressed or not."""
        if self.member is None:
            with open(self.path, "rb") as file:
                yield file
            return
        with containers.open_zip(self.path) as archive:
            try:
                stream = streams.guarded(archive.open(self.member), str(self))
            except containers.zip_errors() as error:
                raise FormatError(f"{self} cannot be read: {error}. Unzip it yourself.") from error
            with stream:
                yield stream

    @contextmanager
    def unpacked(self, progress: bool = False) -> Iterator[io.BufferedReader]:
        """The content as a stream. Reading it to the end checks the packing's own checksums."""
        nbytes = self.size() if progress else 0
        with self.stored() as stored, streams.decompressed(stored, str(self), nbytes) as stream:
            yield stream
