"""The one bounded cache of decoded chunks, shared by every archive in the process."""

import os
import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

_VARIABLE = "MNIST_STORE_CHUNK_CACHE_MB"
_ENTRY_OVERHEAD = 400


def capacity() -> int:
    """The cache's size in bytes, as the environment sets it now."""
    setting = os.environ.get(_VARIABLE) or "256"
    if not setting.strip().replace(".", "", 1).isdecimal():
        raise ValueError(f"{_VARIABLE} is {setting!r}. Set it to a number of MiB, or 0 for none.")
    return int(float(setting) * 2**20)


class ChunkCache:
    """Drops what was least recently used."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self.nbytes = 0

    def get(self, key: Hashable) -> Any:
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: Hashable, value: Any, nbytes: int, limit: int) -> Any:
        """Keep `value`, unless another thread was first. Returns the one that counts."""
        nbytes += _ENTRY_OVERHEAD
        if nbytes > limit:
            return value
        with self._lock:
            if key in self._entries:
                return self._entries[key][0]
            self._entries[key] = (value, nbytes)
            self.nbytes += nbytes
            while self.nbytes > limit:
                _, (_, evicted_bytes) = self._entries.popitem(last=False)
                self.nbytes -= evicted_bytes
        return value

    def _after_fork(self) -> None:
        # A thread that did not survive the fork may have been halfway through a change.
        if self._lock.locked():
            self.reset()
        # It may also hold the lock without `locked` saying so yet.
        self._lock = threading.Lock()


CACHE = ChunkCache()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=CACHE._after_fork)
