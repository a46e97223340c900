"""The cache's limit. What can be made again is evicted, oldest use first, and never while in use.

A copy is in use while one of its files is mapped: on Linux the mapping keeps a shared lock alive,
and Windows refuses to rename its folder. Elsewhere a removed file stays whole for its readers.
"""

import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

if sys.platform != "win32":
    import fcntl

VARIABLE = "MNIST_STORE_CACHE_GB"
LABEL = ".copy of"
"""The file that says what a copy is of."""
_EVICTABLE = re.compile(r"[0-9a-f]{20}(-[0-9a-f]{20}){2}")
_SHARE_OF_DISK, _SHARE_LEFT_FREE, _MOST_LEFT_FREE = 0.2, 0.05, 10**10


class Copy(NamedTuple):
    last_use: float
    nbytes: int
    """With what is set aside for parts that are not filled yet."""
    folder: Path


def limit(folder: Path) -> int:
    if not (setting := os.environ.get(VARIABLE, "").strip()):
        return int(shutil.disk_usage(folder).total * _SHARE_OF_DISK)
    if not setting.replace(".", "", 1).isdecimal():
        raise ValueError(f"{VARIABLE} is {setting!r}. Set it to a number of gigabytes, such as 50.")
    return int(float(setting) * 10**9)


def copies_in(folder: Path) -> list[Copy]:
    """The one that was used longest ago comes first."""
    found = []
    for path in (path for path in folder.iterdir() if _EVICTABLE.fullmatch(path.name)):
        with suppress(FileNotFoundError), os.scandir(path) as files:
            nbytes = sum(file.stat().st_size for file in files if file.is_file())
            found.append(Copy(path.stat().st_mtime, nbytes, path))
    return sorted(found)


def make(wanted: int, keep: Path) -> int:
    """Evict copies beside `keep` until so many more bytes fit. Returns how many do."""
    copies, disk = copies_in(keep.parent), shutil.disk_usage(keep.parent)
    spare = disk.free - min(int(disk.total * _SHARE_LEFT_FREE), _MOST_LEFT_FREE)
    room = min(spare, limit(keep.parent) - sum(copy.nbytes for copy in copies))
    for copy in copies:
        if room < wanted and copy.folder != keep and remove_if_unused(copy.folder):
            room += copy.nbytes
    return room


def hold(file: BinaryIO) -> None:
    """Mark a file that is about to be mapped as in use."""
    if sys.platform != "win32":
        with suppress(OSError):  # some file systems have no locks
            fcntl.flock(file, fcntl.LOCK_SH)


def note_use(folder: Path) -> None:
    with suppress(OSError):
        os.utime(folder)


def remove_if_unused(path: Path) -> bool:
    try:
        if any(map(_is_held, filter(Path.is_file, [path, *path.glob("*")]))):
            return False
        if path.is_file():
            path.unlink()
        else:  # in one step, so that nobody finds half of it
            shutil.rmtree(path.rename(path.with_name(path.name[:-20] + os.urandom(10).hex())))
    except OSError:
        return False
    return True


def _is_held(path: Path) -> bool:
    if sys.platform != "win32":
        with path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                return isinstance(error, BlockingIOError)
    return False
