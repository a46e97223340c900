"""A lease on writing at a URL. An object store has no locks, so a small file stands for one."""

import json
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from mnist_store import _cache as cache
from mnist_store._cache.temporary import is_running
from mnist_store._cache.verification import boot
from mnist_store._storage.remote import LOCK_KEY, Remote

_LASTS_SECONDS, _RENEWED_SECONDS = 120, 20


@contextmanager
def leased(remote: Remote) -> Iterator[Callable[[], None]]:
    """Yields a function that raises if another writer has taken over. Call it before publishing."""
    token = os.urandom(16).hex()

    def new_lease() -> bytes:
        holder = {"token": token, "machine": _machine(), "process": os.getpid()}
        return json.dumps(holder | {"until": time.time() + _LASTS_SECONDS}).encode()

    def is_mine() -> bool:
        return token.encode() in (remote.read_files([LOCK_KEY])[0] or b"")

    def check() -> None:
        if not is_mine():
            raise FileExistsError(
                f"another conversion is writing {remote.location}. Wait for it, or choose another "
                f"destination. If it was killed, try again in {_LASTS_SECONDS // 60} minutes, "
                f"or delete {remote.where(LOCK_KEY)}."
            )

    def renew() -> None:
        while not has_ended.wait(_RENEWED_SECONDS):
            with suppress(OSError):
                if is_mine():
                    remote.put(LOCK_KEY, new_lease())

    if _is_abandoned(remote.read_files([LOCK_KEY])[0]):
        remote.delete([LOCK_KEY])
    remote.put(LOCK_KEY, new_lease(), only_if_absent=True)
    check()
    has_ended = threading.Event()
    renewer = threading.Thread(target=renew, daemon=True)
    try:
        renewer.start()
        yield check
    finally:
        has_ended.set()
        if renewer.is_alive():
            renewer.join()
        with suppress(OSError):
            if is_mine():
                remote.delete([LOCK_KEY])


def _machine() -> str:
    """Names the scope of process ids. Containers may share both a boot and a host name."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return cache.digest(f"{socket.gethostname()} {boot()} {namespace}")


def _is_abandoned(lock: bytes | None) -> bool:
    try:
        holder = json.loads(lock or b"")
        is_dead = holder["machine"] == _machine() and not is_running(holder["process"])
        return bool(is_dead or holder["until"] < time.time())
    except (KeyError, TypeError, ValueError):  # none, or one that is just being written
        return False
