"""Zips and tars. A tar has no index, so it is copied once into the cache as a zip, and read as one.

No member is ever written under its own name, and no link is followed.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from mnist_store import _cache as cache
from mnist_store._base.errors import CorruptDataError, FormatError
from mnist_store._base.limits import MAX_MEMBERS
from mnist_store._disk.paths import stamp
from mnist_store._storage import streams

if TYPE_CHECKING:
    import tarfile
    import zipfile

ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
LINK = b"a link in a tar"
"""The content that a link gets in a tar's copy."""

_MOST_KEPT_OPEN = 16
_kept: ContextVar["dict[str, zipfile.ZipFile] | None"] = ContextVar("kept", default=None)


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def zip_errors() -> tuple[type[Exception], ...]:
    import zipfile

    return zipfile.BadZipFile, KeyError, RuntimeError, UnicodeDecodeError


@contextmanager
def kept_open() -> Iterator[None]:
    """Inside this block a container's index is read once for all the members read in a row."""
    opened: dict[str, zipfile.ZipFile] = {}
    token = _kept.set(opened)
    try:
        yield
    finally:
        _kept.reset(token)
        while opened:  # an event loop that began meanwhile keeps this context for good
            opened.popitem()[1].close()


@contextmanager
def open_zip(path: str) -> Iterator["zipfile.ZipFile"]:
    import zipfile

    opened = _kept.get()
    # Without the stamp, a replaced zip's old members would be cached as those of the new one.
    key = f"{path} {stamp(os.stat(path))}"
    with explained_zip(path):
        archive = opened.pop(key, None) if opened else None
        if archive is None:
            archive = zipfile.ZipFile(as_zip(path))
    if opened is None:
        with archive:
            yield archive
        return
    opened[key] = archive
    for old in list(opened)[:-_MOST_KEPT_OPEN]:
        opened.pop(old, None)  # it closes itself when its last reader lets go of it
    yield archive


@contextmanager
def explained_zip(where: str) -> Iterator[None]:
    try:
        yield
    except zip_errors() as error:
        raise CorruptDataError(
            f"{where} is a truncated or damaged zip ({error}). "
            "The download probably stopped early; fetch it again."
        ) from error


def check_inside(name: str, path: str) -> None:
    parts = name.replace("\\", "/").split("/")
    if ".." in parts or not parts[0] or parts[0].endswith(":"):
        raise FormatError(
            f"{path} has the entry {name!r}, which points outside it. Do not trust this "
            "file; get the data from another source."
        )


def as_zip(path: str) -> str:
    """The path of a zip with this container's members."""
    with open(path, "rb") as file:
        head = file.read(512)
    if not (head.startswith(streams.COMPRESSED) or is_tar(head)):
        return path
    folder = cache.copy_of(path, stamp(os.stat(path)), lambda new: _copy_tar(path, new), "zip")
    return folder.below("members.zip")


def _copy_tar(path: str, folder: Path) -> None:
    import zipfile

    with zipfile.ZipFile(folder / "members.zip", "w") as archive, tar_files(path) as files:
        nbytes = 0
        for count, (name, size, stream) in enumerate(files):
            check_inside(name, path)
            cache.check_room(path, size, folder)
            nbytes += size
            cache.check_size(path, nbytes)
            if count == MAX_MEMBERS or name in archive.NameToInfo:
                problem = f"{name!r} twice" if count < MAX_MEMBERS else f"over {count:,} files"
                raise FormatError(f"{path} holds {problem}. Extract it, and open the folder.")
            with archive.open(name, "w", force_zip64=size >= 2**30) as copy:
                if stream is None:
                    copy.write(LINK)
                else:
                    shutil.copyfileobj(stream, copy, 2**20)


@contextmanager
def tar_files(
    path: str, progress: bool = True
) -> Iterator[Iterator[tuple[str, int, BinaryIO | None]]]:
    """Each file's name, size and bytes, in order. A link or a device has no bytes."""
    import tarfile

    nbytes = os.path.getsize(path) if progress else 0
    with open(path, "rb") as file, streams.decompressed(file, path, nbytes) as stream:
        try:
            with tarfile.open(mode="r|", fileobj=stream) as tar:
                yield _tar_files(tar)
        except tarfile.TarError as error:
            raise CorruptDataError(
                f"{path} is a truncated or damaged tar ({error}). "
                "The download probably stopped early; fetch it again."
            ) from error


def _tar_files(tar: "tarfile.TarFile") -> Iterator[tuple[str, int, BinaryIO | None]]:
    import tarfile

    while (member := tar.next()) is not None:
        tar.members.clear()  # type: ignore[attr-defined]  # or they would pile up
        if not member.isdir():
            name = member.name.encode(errors="backslashreplace").decode().removeprefix("./")
            yield name, member.size, tar.extractfile(member) if member.isfile() else None  # type: ignore[misc]
    # `tarfile` ends quietly at a header that is cut off or damaged. A whole tar ends in zeros.
    rest = tar.fileobj.read(2**24)
    if not rest or rest.strip(b"\0"):
        raise tarfile.ReadError("it does not end as a tar does")
