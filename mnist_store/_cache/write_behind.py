"""Letting a pass begin on rows in memory while their copy on disk is still being written."""

import threading
from collections.abc import Callable
from contextlib import suppress

from mnist_store._cache.copies import has_folder
from mnist_store._cache.location import claimed, copies_folder, digest, redirected

_THREAD = "mnist-store cache"


def fetch_then_keep(identity: str, fetch: Callable[[], bool], keep: Callable[[], object]) -> bool:
    """If no process has begun this copy, call `fetch`, and if that is true, `keep` in a thread.

    Whoever comes meanwhile waits here for the copy, instead of fetching the same.
    """
    try:
        folder = copies_folder()
    except OSError:
        return False
    is_locked, is_decided, has_fetched = threading.Event(), threading.Event(), False

    def hold_the_lock() -> None:  # which only the thread that took it can release
        # The rows are right without a copy. A later pass will try again, and say what is wrong.
        with suppress(Exception), redirected(folder), claimed(folder / digest(identity), "a copy"):
            is_locked.set()
            is_decided.wait()
            if has_fetched:
                keep()
        is_locked.set()

    try:
        threading.Thread(target=hold_the_lock, name=_THREAD).start()
        is_locked.wait()
        has_fetched = not has_folder(identity) and fetch()
    finally:
        is_decided.set()
    return has_fetched


def wait() -> None:
    """Until this process has written all its copies."""
    for thread in threading.enumerate():
        if thread.name == _THREAD:
            thread.join()
