"""Folders in the cache that last no longer than their process."""

import os
import shutil
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mnist_store._cache.location import copies_folder, digest, explained, redirected


class Temporary:
    """A folder in the cache that lasts as long as this object, in the process that made it.

    Its name has the process's number, by which a later run clears what a killed one left, or what
    Windows would not remove because it was still mapped.
    """

    def __init__(self) -> None:
        import socket

        machine = digest(f"temporary on {socket.gethostname()}")
        for old in copies_folder().glob(f"*-{machine}"):
            if not is_running(int(old.name[:8], 16)):
                shutil.rmtree(old, ignore_errors=True)
        self.path = copies_folder() / f"{os.getpid():08x}{os.urandom(6).hex()}-{machine}"
        with explained("temporary files"):
            self.path.mkdir(parents=True)
        self.remove = weakref.finalize(self, _remove_own, self.path, os.getpid())


def is_running(process: int) -> bool:
    if sys.platform == "win32":  # where `os.kill` would interrupt the process
        import ctypes

        synchronize, invalid_parameter = 0x100000, 87  # Windows' names for these numbers
        kernel = ctypes.windll.kernel32
        if handle := kernel.OpenProcess(synchronize, False, process):
            return bool(kernel.CloseHandle(handle))
        return bool(ctypes.GetLastError() != invalid_parameter)
    try:
        os.kill(process, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


def _remove_own(folder: Path, process: int) -> None:
    if process == os.getpid():
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def bypassed() -> Iterator[None]:
    """Unpack everything afresh inside this block, into a folder that is then removed."""
    scratch = Temporary()
    try:
        with redirected(scratch.path):
            yield
    finally:
        scratch.remove()
