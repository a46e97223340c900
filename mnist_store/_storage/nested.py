"""Files that are zips themselves, as `.npz` and `.pt` are, inside a zip, a tar or gzip.

A zip is read by seeking, so such a file is first unpacked into the cache.
"""

from pathlib import Path
from typing import Any

from mnist_store import _cache as cache
from mnist_store._storage import containers
from mnist_store._storage.entry import Entry

_COPY_NAME = "inner.zip"
_PIECE_BYTES = 2**20


def seekable_zip(file: Entry) -> Entry:
    """An entry whose `members` and `inside` are those of this very file, wherever it lies."""
    _, is_packed = file.head()
    return _NestedZip(file) if is_packed else file


class _NestedZip(Entry):
    """Its `location` and `version` are those of the outermost file, whose change outdates it."""

    _file: Entry
    _copy: str | None

    def __new__(
        cls, file: Entry, member: str | None = None, copy: str | None = None
    ) -> "_NestedZip":
        entry = tuple.__new__(cls, (file.location, member))
        entry._file, entry._copy = file, copy
        return entry

    def __reduce__(self) -> tuple[Any, ...]:
        return _NestedZip, (self._file, self.member)

    def __repr__(self) -> str:
        return f"{self._file!r} unpacked {self.member}"

    def __str__(self) -> str:
        return f"{self._file}/{self.member}" if self.member else str(self._file)

    def inside(self, member: str) -> "_NestedZip":
        return _NestedZip(self._file, member, self._copy)

    def version(self) -> str:
        return self._file.version()

    @property
    def path(self) -> str:
        if self._copy is None or not Path(self._copy).exists():
            folder = cache.copy_of(_NestedZip(self._file), self.version(), self._unpack, "zip")
            self._copy = folder.below(_COPY_NAME)
        return self._copy

    def _unpack(self, folder: Path) -> None:
        import zipfile

        name = str(self._file)
        with self._file.unpacked(progress=True) as stream, open(folder / _COPY_NAME, "wb") as copy:
            while piece := stream.read(_PIECE_BYTES):
                cache.check_size(name, copy.tell() + len(piece))
                cache.check_room(name, len(piece), folder)
                copy.write(piece)
        with containers.explained_zip(name):  # later, an error would name the copy
            zipfile.ZipFile(folder / _COPY_NAME).close()
