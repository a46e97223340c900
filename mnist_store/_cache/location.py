"""Where the cache is, and how one process at a time writes a path in it."""

import errno
import hashlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path

from mnist_store._disk import access, atomic
from mnist_store._disk.paths import redacted

_scratch: ContextVar[Path | None] = ContextVar("scratch", default=None)


def root() -> Path:
    if chosen := os.environ.get("MNIST_STORE_CACHE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("mnist-store", appauthor=False)


def copies_folder() -> Path:
    """Each user has their own, as a copy must not show others what its source would not."""
    if scratch := _scratch.get():
        return scratch
    user = os.geteuid() if hasattr(os, "geteuid") else 0
    folder = root() / f"unpacked-{user}"
    with explained("anything"):
        if not folder.exists():
            folder.mkdir(0o700, parents=True, exist_ok=True)
        # On a disk without owners, everything seems to be the same user's.
        if folder.lstat().st_uid not in (user, root().stat().st_uid):
            raise PermissionError(errno.EACCES, f"{folder.name} belongs to another user")
    return folder


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=10).hexdigest()


@contextmanager
def locked(path: Path, source: object, is_public: bool = False) -> Iterator[Path]:
    """Be the only writer of `path` in the cache. Yields a scratch path, removed afterwards."""
    if is_public:  # a team that shares the cache shares such files
        with explained(source):
            root().mkdir(parents=True, exist_ok=True)
            access.make_shared(path.parent)
    with explained(source), atomic.locked(path) as scratch:
        atomic.remove(scratch)
        try:
            yield scratch
        finally:
            atomic.remove(scratch)


def usage_lock(copy: Path, source: object) -> AbstractContextManager[Path]:
    """The lock for the whole cache, under which space is reserved and copies are evicted."""
    return locked(copy.with_name("room"), source)


@contextmanager
def explained(source: object) -> Iterator[None]:
    """Add the cache's place and a remedy to the system's errors about writing."""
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


@contextmanager
def redirected(folder: Path) -> Iterator[None]:
    """Keep the copies that are made inside this block in another folder."""
    token = _scratch.set(folder)
    try:
        yield
    finally:
        _scratch.reset(token)
