"""Checks that a destination may be written or replaced."""

import errno
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias, cast

from mnist_store._disk.paths import contains

Ours: TypeAlias = Callable[[Path, str], bool]
"""Whether a file, named relative to a folder, is one that this library would write there."""

_DESKTOP_FILES = (".DS_Store", "Thumbs.db")
_DOCUMENT = re.compile(
    r"(?i:(readme|licen[cs]e|copying|notice|citation)(\.(md|txt|rst|cff|bib))?)"
    r"|LICEN[CS]E-[A-Z][A-Za-z0-9-]*([0-9]\.[0-9])?(\.md|\.txt)?"
)


def is_document(name: str) -> bool:
    """Whether a file is a README, a LICENSE or the like, which goes along with the data."""
    return _DOCUMENT.fullmatch(name) is not None


def check_not_source(destination: str, sources: Iterable[str]) -> None:
    for origin in sources:
        if contains(destination, origin):
            raise FileExistsError(
                f"{destination} is, or holds, the source {origin}, which is never replaced. "
                "Choose another destination."
            )


def exists_error(destination: object) -> FileExistsError:
    return FileExistsError(
        f"{destination} already exists. Choose another destination, or replace it with "
        "overwrite=True (--overwrite), which removes all that it holds, in every split. To add to "
        "a Zarr archive on disk or to correct it, use edit() or `mnist-store append`."
    )


def foreign_error(destination: object, name: str) -> FileExistsError:
    return FileExistsError(
        f"{destination} holds {name!r}, which this conversion would not write, so it is not "
        "replaced. Choose another destination."
    )


def is_swappable(folder: Path) -> bool:
    return not (contains(str(folder), os.getcwd()) or _is_mount_point(folder))


def _is_mount_point(folder: Path) -> bool:
    """`ismount` misses a bind mount from the same disk. Linux renames nothing across one."""
    # No such file exists. Linux compares the two mounts before it looks for the file.
    name = f".{os.urandom(8).hex()}"
    try:
        os.rename(folder / name, folder.resolve().parent / name)
    except OSError as error:
        if error.errno == errno.EXDEV:
            return True
    return os.path.ismount(folder)


def check_destination(
    destination: Path,
    overwrite: bool,
    sources: Iterable[str],
    ours: Ours | None = None,
    kept: Collection[str] = (),
) -> None:
    """Raise unless a file, or with `ours` a folder, may be put at `destination`.

    `kept` are the files there that the new folder will have too.
    """
    if not destination.exists():
        return
    check_not_source(str(destination), sources)
    is_right_kind = destination.is_file() if ours is None else destination.is_dir()
    if not is_right_kind:
        wanted = "file" if ours is None else "folder"
        raise FileExistsError(
            f"{destination} already exists and is not a {wanted}. Choose another destination."
        )
    if ours is None:
        if not overwrite:
            raise exists_error(destination)
        return

    if not is_swappable(destination):
        raise FileExistsError(
            f"{destination} is the current folder or a mount point, and cannot be swapped for a "
            "new one. Name a new folder inside it."
        )
    is_empty = True
    for path in destination.rglob("*"):
        if path.name in _DESKTOP_FILES or (path.is_dir() and not path.is_symlink()):
            continue
        if (name := path.relative_to(destination).as_posix()) in kept:
            continue
        is_empty = False
        if not ours(destination, name):
            raise foreign_error(destination, name)
    if not is_empty and not overwrite:
        raise exists_error(destination)


@contextmanager
def create(path: Path, name: str) -> Iterator[BinaryIO]:
    """A new file, compressed if its final `name` says so. Equal data gives equal bytes."""
    with path.open("wb") as file:
        if not name.lower().endswith(".gz"):
            yield file
            return
        import gzip

        with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed:
            yield cast(BinaryIO, packed)
