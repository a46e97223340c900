"""The disk cache: mappable copies of sources that cannot be mapped, and downloads."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_UNPACKED_BYTES
from mnist_store._base.text import byte_size
from mnist_store._storage import atomic

_COPY_NAME = re.compile(r"[0-9a-f]{20}-[0-9a-f]{20}|\.[0-9a-f]{20}\.partial")
_scratch: ContextVar[Path | None] = ContextVar("scratch", default=None)


def root() -> Path:
    if chosen := os.environ.get("MNIST_STORE_CACHE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("mnist-store", appauthor=False)


def _copies_folder() -> Path:
    return _scratch.get() or root() / "unpacked"


def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=10).hexdigest()


@contextmanager
def claimed(path: Path, source: object) -> Iterator[Path]:
    """Be the only writer of `path` in the cache. Yields a scratch path, removed afterwards."""
    try:
        with atomic.claimed(path) as scratch:
            atomic.remove(scratch)
            try:
                yield scratch
            finally:
                atomic.remove(scratch)
    except OSError as error:
        if error.errno not in atomic.REMEDIES:
            raise
        raise type(error)(
            error.errno,
            f"cannot put {source} into the cache at {root()}: {error.strerror}. Free some space "
            "there, or set MNIST_STORE_CACHE to a folder that you may write to.",
        ) from error


def copy_of(source: object, version: str, build: Callable[[Path], None]) -> Path:
    """The folder that `build` filled for this version of `source`, built now if need be."""
    slot = _copies_folder() / digest(repr(source))
    folder = slot.with_name(f"{slot.name}-{digest(version)}")
    if folder.exists():
        return folder
    with claimed(slot, source) as new:
        if not folder.exists():
            for stale in slot.parent.glob(f"{slot.name}-*"):
                shutil.rmtree(stale, ignore_errors=True)
            new.mkdir()
            build(new)
            atomic.publish(new, folder)
    return folder


def check_room(source: str, nbytes: int, folder: Path) -> None:
    """Refuse to start unpacking what cannot fit."""
    free = shutil.disk_usage(folder).free
    if nbytes > MAX_UNPACKED_BYTES:
        raise FormatError(
            f"{source} promises {byte_size(nbytes)}, and at most "
            f"{byte_size(MAX_UNPACKED_BYTES)} is unpacked into the cache. Its header is probably "
            "damaged. If the size is real, unpack the file yourself and open the result."
        )
    if nbytes > free:
        raise FormatError(
            f"{source} promises {byte_size(nbytes)}, but the cache's disk has {byte_size(free)} "
            "free. If the size is real, set MNIST_STORE_CACHE to a folder on a larger disk."
        )


@contextmanager
def bypassed(source: str) -> Iterator[None]:
    """Unpack everything afresh inside this block, into a folder that is then removed."""
    with claimed(_copies_folder() / digest(f"afresh {source}"), source) as scratch:
        token = _scratch.set(scratch)
        try:
            yield
        finally:
            _scratch.reset(token)


def copies() -> list[Path]:
    """Every copy that we made, finished or not. Other things in the folder are not ours."""
    return [path for path in _copies_folder().glob("*") if _COPY_NAME.fullmatch(path.name)]
