"""Markers that record when cached files passed their checksums, so that they are not read again.

Nothing in the cache is flushed. A marker counts only in the boot in which it was written, and
only while its files have the same inodes, sizes and times. Otherwise they are read again.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from mnist_store._cache.location import digest
from mnist_store._disk.paths import stamp

_MOST_BOOTS = 64
"""Machines that share a cache each have a line in a marker."""
_is_rereading = ContextVar("is_rereading", default=False)


@cache
def boot() -> str:
    """Text that changes when the machine restarts."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    return str((time.time() - time.monotonic()) // 10)  # if it drifts, files are merely read again


def backdate(path: Path) -> None:
    """Disks keep coarse times, so a record just after ours would not show in the stamp."""
    earlier = time.time() - 4
    with suppress(OSError):
        os.utime(path, (earlier, earlier))


def _line(statuses: Iterable[os.stat_result]) -> str:
    return digest(" ".join([boot(), *map(stamp, statuses)]))


def _lines(marker: Path) -> list[str]:
    try:
        return marker.read_text(errors="replace").split()
    except OSError:
        return []


def record(marker: Path, statuses: list[os.stat_result]) -> None:
    with suppress(OSError):  # a cache that is full or read-only can still be read
        earlier = _lines(marker)[-_MOST_BOOTS:]
        marker.write_text("\n".join([*earlier, _line(statuses)]))


def is_valid(marker: Path, statuses: list[os.stat_result], check: Callable[[], bool]) -> bool:
    """Whether the files are intact. `check` reads them, unless the marker vouches for them."""
    is_known = _line(statuses) in _lines(marker)
    if is_known and not _is_rereading.get():
        return True
    if not check():
        with suppress(OSError):
            marker.unlink()
        return False
    if not is_known:
        record(marker, statuses)
    return True


@contextmanager
def rereading() -> Iterator[None]:
    """Trust no marker inside this block."""
    token = _is_rereading.set(True)
    try:
        yield
    finally:
        _is_rereading.reset(token)
