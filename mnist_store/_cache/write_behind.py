"""Writes a copy to the cache in the background, while a pass reads the same rows from memory.

The rows are right without the copy, so a failure to write it is a warning. The writing thread only
records it. It is given when the user's thread next reads that source, or else at exit.
"""

import atexit
import os
import threading
from collections.abc import Callable

from mnist_store._base.errors import warn
from mnist_store._base.threads import is_helper_thread
from mnist_store._cache.copies import has_folder
from mnist_store._cache.location import copies_folder, digest, locked, redirected
from mnist_store._disk.paths import redacted

_THREAD = "mnist-store cache"
_failures: dict[str, str] = {}
"""By source: why its copy was not written, until the user is warned."""
_warned: set[str] = set()


def fetch_then_write(
    source: str, identity: str, fetch: Callable[[], bool], write: Callable[[], str | None]
) -> bool:
    """If no process has begun this copy, call `fetch`, and if that is true, `write` in a thread.

    `write` returns the reason if it leaves the copy incomplete. Other readers wait here for the
    copy, instead of fetching the same rows.
    """
    try:
        folder = copies_folder()
    except OSError:
        return False
    is_locked = threading.Event()
    is_decided = threading.Event()
    has_fetched = False

    def lock_and_write() -> None:
        # The lock is taken here, because only the thread that took it can release it.
        try:
            with redirected(folder), locked(folder / digest(identity), "a copy"):
                is_locked.set()
                is_decided.wait()
                reason = write() if has_fetched else None
        except Exception as error:
            reason = f"{type(error).__name__}: {redacted(error)}"
        is_locked.set()
        is_decided.wait()
        if has_fetched and reason:
            _failures[source] = reason

    try:
        # It would inherit `daemon` from a thread that reads ahead, and be killed at exit.
        threading.Thread(target=lock_and_write, name=_THREAD, daemon=False).start()
        is_locked.wait()
        has_fetched = not has_folder(identity) and fetch()
    finally:
        is_decided.set()
    return has_fetched


def warn_if_failed(source: str) -> None:
    """Warns once for a source, however many of its arrays could not be written."""
    if source not in _failures or is_helper_thread():
        return
    reason = _failures.pop(source, None)
    if reason is None or source in _warned:
        return
    _warned.add(source)
    warn(
        f"Not all of {source} could be written to the cache, so the next run will fetch it again. "
        f"{reason.rstrip('.')}. MNIST_STORE_CACHE sets the cache's folder."
    )


@atexit.register
def _warn_of_all_failures() -> None:
    """Python has joined the writing threads by now."""
    for source in list(_failures):
        warn_if_failed(source)


def forget_failures() -> None:
    _failures.clear()
    _warned.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_failures.clear)  # the parent warns of its own


def wait() -> None:
    """Wait until this process has written all its copies."""
    for thread in threading.enumerate():
        if thread.name == _THREAD:
            thread.join()
