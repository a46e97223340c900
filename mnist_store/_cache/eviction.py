"""The cache's limit. What can be made again is evicted, oldest use first, and never while in use.

A copy is in use while one of its files is mapped: on Linux the mapping keeps a shared lock alive,
and Windows refuses to rename its folder. Elsewhere a removed file stays whole for its readers.

Listing a large cache is slow, so a small file records an upper bound of its size.
"""

import errno
import os
import re
import shutil
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_UNPACKED_BYTES
from mnist_store._base.text import byte_size
from mnist_store._disk.mapping import map_file

if sys.platform != "win32":
    import fcntl

VARIABLE = "MNIST_STORE_CACHE_GB"
LABEL = ".source"
"""The file that says what a copy is of. A folder without one is of an older layout."""
_USAGE_FILE = ".used"
_EVICTABLE = re.compile(r"[0-9a-f]{20}(-[0-9a-f]{20}){2}")
_SHARE_OF_DISK = 0.2
_SHARE_LEFT_FREE = 0.05
_MOST_LEFT_FREE = 10**10


class Copy(NamedTuple):
    last_use: float
    nbytes: int
    """With what is set aside for parts that are not filled yet."""
    folder: Path


class Held(str):
    """A path in a copy, which is not evicted while this object lasts."""

    mapping: object

    def below(self, name: str) -> "Held":
        inner = Held(os.path.join(self, name))
        inner.mapping = self.mapping
        return inner

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def held(folder: Path) -> Held | None:
    """Protect a copy from eviction. `None` if it is not there, or is just being evicted."""
    try:
        with open(folder / LABEL, "rb") as file:
            hold(file)
            if not os.path.samestat(os.fstat(file.fileno()), os.stat(folder / LABEL)):
                return None
            path = Held(folder)
            path.mapping = map_file(file, scattered=True)  # which keeps no descriptor open
    except (FileNotFoundError, ValueError):
        return None
    except OSError as error:
        if error.errno != errno.EINVAL:  # an empty file, as after a crash
            raise
        return None
    with suppress(OSError):
        os.utime(folder)
    return path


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


def reserve(wanted: int, keep: Path) -> int:
    """Evict copies beside `keep` until so many more bytes fit. Returns how many do.

    Like `note_added`, it needs `usage_lock`.
    """
    top = keep.parent
    used, _ = _recorded_usage(top)
    if used is None or _free(top, used) < wanted:
        used = _evict(wanted, keep)
    free = _free(top, used)
    reserved = max(0, min(wanted, free))
    _record_usage(top, used + reserved, next_listing=0)
    return free


def note_added(nbytes: int, keep: Path) -> None:
    """Count a copy that had to be made whether or not it fits, and evict others if need be."""
    top = keep.parent
    known, next_listing = _recorded_usage(top)
    used = (known or 0) + nbytes
    if known is None or (_free(top, used) < 0 and used > next_listing):
        headroom = 0 if known is None else limit(top) // 16
        used = _evict(headroom, keep)
        # If all is in use, another listing would soon find the same.
        next_listing = used * 9 // 8 if _free(top, used) < 0 else 0
    _record_usage(top, used, next_listing)


def _record_usage(top: Path, used: int, next_listing: int) -> None:
    (top / _USAGE_FILE).write_text(f"{used} {next_listing}")


def _recorded_usage(top: Path) -> tuple[int | None, int]:
    """The bytes in use, if known, and the size below which listing the cache again is futile."""
    try:
        used, next_listing = map(int, (top / _USAGE_FILE).read_bytes().split())
    except (FileNotFoundError, ValueError):
        return None, 0
    return used, next_listing


def _free(top: Path, used: int) -> int:
    disk = shutil.disk_usage(top)
    spare = disk.free - min(int(disk.total * _SHARE_LEFT_FREE), _MOST_LEFT_FREE)
    return min(spare, limit(top) - used)


def _evict(wanted: int, keep: Path) -> int:
    """Returns the bytes that are used afterwards."""
    copies = copies_in(keep.parent)
    used = sum(copy.nbytes for copy in copies)
    free = _free(keep.parent, used)
    for copy in copies:
        is_due = free < wanted or not (copy.folder / LABEL).exists()
        if is_due and copy.folder != keep and remove_if_unused(copy.folder):
            free += copy.nbytes
            used -= copy.nbytes
    return used


def hold(file: BinaryIO) -> None:
    """Mark a file that is about to be mapped as in use."""
    if sys.platform != "win32":
        with suppress(OSError):  # some file systems have no locks
            fcntl.flock(file, fcntl.LOCK_SH)


def remove_if_unused(path: Path) -> bool:
    """Remove a copy or a block under its lock, so that nobody begins to use it meanwhile."""
    mark = path if path.is_file() else path / LABEL
    try:
        with ExitStack() as stack:
            if sys.platform != "win32" and mark.exists():
                _lock_exclusively(stack.enter_context(mark.open("rb")))
            if path.is_file():
                path.unlink()
            else:
                discard(path)
    except OSError:
        return False
    return True


def _lock_exclusively(file: BinaryIO) -> None:
    if sys.platform != "win32":
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:  # some file systems have no locks
            pass


def discard(folder: Path) -> None:
    """Rename a copy and then remove it, so that nobody finds half of it."""
    trash = folder.with_name(folder.name[:-20] + os.urandom(10).hex())
    with suppress(FileNotFoundError):
        shutil.rmtree(folder.rename(trash), ignore_errors=True)


def check_size(source: str, nbytes: int) -> None:
    if nbytes > MAX_UNPACKED_BYTES:
        raise FormatError(
            f"{source} promises {byte_size(nbytes)}, and at most "
            f"{byte_size(MAX_UNPACKED_BYTES)} is unpacked into the cache. Its header is probably "
            "damaged. If the size is real, unpack the file yourself and open the result."
        )


def check_room(source: str, nbytes: int, folder: Path) -> None:
    """Refuse to start unpacking what cannot fit."""
    check_size(source, nbytes)
    free = shutil.disk_usage(folder).free
    if nbytes > free:
        raise FormatError(
            f"{source} promises {byte_size(nbytes)}, but the cache's disk has {byte_size(free)} "
            "free. If the size is real, set MNIST_STORE_CACHE to a folder on a larger disk."
        )
