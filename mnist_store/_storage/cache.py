"""The disk cache: mappable copies of sources that cannot be mapped, and downloads."""

import errno
import hashlib
import json
import os
import re
import shutil
import sys
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_UNPACKED_BYTES
from mnist_store._base.text import byte_size
from mnist_store._storage import access, atomic, room
from mnist_store._storage.paths import redacted

_COPY_NAME = re.compile(r"[0-9a-f]{20}(-[0-9a-f]{20}){1,2}|\.[0-9a-f]{20}\.partial")
_VERSION_IN_PATH = re.compile(r"(?<=[0-9a-f]{20})-[0-9a-f]{20}(?=-[0-9a-f]{20})")
# Listing the cache after each of many small copies would take longer than making them.
_TRIM_BYTES = 2**20
_scratch: ContextVar[Path | None] = ContextVar("scratch", default=None)


def root() -> Path:
    if chosen := os.environ.get("MNIST_STORE_CACHE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("mnist-store", appauthor=False)


def _copies_folder() -> Path:
    """Each user has their own, as a copy must not show others what its source would not."""
    if scratch := _scratch.get():
        return scratch
    user = os.geteuid() if hasattr(os, "geteuid") else 0
    folder = root() / f"unpacked-{user}"
    with _explained("anything"):
        if not folder.exists():
            folder.mkdir(0o700, parents=True, exist_ok=True)
        # On a disk without owners, everything seems to be the same user's.
        if folder.lstat().st_uid not in (user, root().stat().st_uid):
            raise PermissionError(errno.EACCES, f"{folder.name} belongs to another user")
    return folder


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=10).hexdigest()


@contextmanager
def claimed(path: Path, source: object, is_public: bool = False) -> Iterator[Path]:
    """Be the only writer of `path` in the cache. Yields a scratch path, removed afterwards."""
    if is_public:  # a team that shares the cache shares such files
        with _explained(source):
            root().mkdir(parents=True, exist_ok=True)
            access.make_shared(path.parent)
    with _explained(source), atomic.claimed(path) as scratch:
        atomic.remove(scratch)
        try:
            yield scratch
        finally:
            atomic.remove(scratch)


@contextmanager
def _explained(source: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in atomic.REMEDIES:
            raise
        raise type(error)(
            error.errno,
            f"cannot put {redacted(source)} into the cache at {_scratch.get() or root()}: "
            f"{error.strerror}. Free some space there, or set MNIST_STORE_CACHE to a folder that "
            "you may write to.",
        ) from error


def copy_of(source: object, version: str, build: Callable[[Path], None], reading: str = "") -> Path:
    """The folder that `build` filled for this version of `source`, built now if need be.

    A source has a copy for each way of `reading` it. Those of its other versions are removed.
    """
    # The copy of a download follows it from version to version.
    slot = _copies_folder() / digest(_VERSION_IN_PATH.sub("", repr(source)))
    current = f"{slot.name}-{digest(version)}-"
    folder = slot.with_name(current + digest(reading))
    if folder.exists():
        room.note_use(folder)
        return folder
    with claimed(slot, source) as new:
        if not folder.exists():
            for other in slot.parent.glob(f"{slot.name}-*"):
                if not other.name.startswith(current):
                    shutil.rmtree(other, ignore_errors=True)
            new.mkdir()
            build(new)
            _label(new, source)
            atomic.publish(new, folder)
    with suppress(FileNotFoundError):
        nbytes = sum(file.stat().st_size for file in folder.iterdir())
        if nbytes > min(_TRIM_BYTES, room.limit(folder) // 1000):
            with claimed(folder.with_name("room"), source):
                room.make(0, folder)
    return folder


def growing_copy(source: str, identity: str) -> Path:
    """The folder of a copy that is filled bit by bit. It may not exist yet."""
    return _copies_folder() / "-".join([digest(identity), digest("any version"), digest(source)])


@contextmanager
def room_in(folder: Path, source: str, wanted: Callable[[], int]) -> Iterator[int]:
    """Be the only one to add files to the cache. Yields the bytes that may go into `folder`."""
    with claimed(folder.with_name("room"), source):
        folder.mkdir(exist_ok=True)
        _label(folder, source)
        yield room.make(wanted(), folder)


def _label(folder: Path, source: object) -> None:
    (folder / room.LABEL).write_text(redacted(source), "utf-8", "backslashreplace")


def remembered(question: str, version: str, answer: Callable[[], Any]) -> Any:
    """What `answer` gives, as JSON values. It is asked once for each version, if there is room."""

    def build(folder: Path) -> None:
        (folder / "answer.json").write_text(json.dumps(answer()))

    try:
        return json.loads((copy_of(question, version, build) / "answer.json").read_bytes())
    except (OSError, json.JSONDecodeError):
        return answer()


class Temporary:
    """A folder in the cache that lasts as long as this object, in the process that made it.

    Its name has the process's number, by which a later run clears what a killed one left, or what
    Windows would not remove because it was still mapped.
    """

    def __init__(self) -> None:
        import socket

        machine = digest(f"temporary on {socket.gethostname()}")
        for old in _copies_folder().glob(f"*-{machine}"):
            if not _is_running(int(old.name[:8], 16)):
                shutil.rmtree(old, ignore_errors=True)
        self.path = _copies_folder() / f"{os.getpid():08x}{os.urandom(6).hex()}-{machine}"
        with _explained("temporary files"):
            self.path.mkdir(parents=True)
        self.remove = weakref.finalize(self, _remove_own, self.path, os.getpid())


def _is_running(process: int) -> bool:
    if sys.platform == "win32":  # where `os.kill` would interrupt the process
        import ctypes

        kernel, to_wait_for, no_such_process = ctypes.windll.kernel32, 0x100000, 87
        handle = kernel.OpenProcess(to_wait_for, False, process)
        return bool(
            kernel.CloseHandle(handle) if handle else ctypes.GetLastError() != no_such_process
        )
    try:
        os.kill(process, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


def _remove_own(folder: Path, process: int) -> None:
    if process == os.getpid():
        shutil.rmtree(folder, ignore_errors=True)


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


@contextmanager
def bypassed() -> Iterator[None]:
    """Unpack everything afresh inside this block, into a folder that is then removed."""
    scratch = Temporary()
    try:
        with redirected(scratch.path):
            yield
    finally:
        scratch.remove()


@contextmanager
def redirected(folder: Path) -> Iterator[None]:
    """Keep the copies that are made inside this block in another folder."""
    token = _scratch.set(folder)
    try:
        yield
    finally:
        _scratch.reset(token)


def copies() -> list[Path]:
    """Every copy that we made, finished or not. Other things in the folder are not ours."""
    folders = [folder for folder in root().glob("unpacked*") if os.access(folder, os.W_OK)]
    return [path for top in folders for path in top.iterdir() if _COPY_NAME.fullmatch(path.name)]


def usage() -> Counter[str]:
    """The bytes that each source's copies take."""
    used: Counter[str] = Counter()
    for _, nbytes, folder in room.copies_in(_copies_folder()):
        label = folder / room.LABEL
        used[label.read_text("utf-8") if label.exists() else "something older"] += nbytes
    return used
