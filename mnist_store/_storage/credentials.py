"""How a URL's secrets reach a cluster's workers, and stay out of checkpoints and logs.

A plain pickle holds only the public address. `WithCredentials` adds the rest.
"""

import io
import pickle
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from mnist_store._storage.remote import Remote

T = TypeVar("T")


class WithCredentials(Generic[T]):
    """Something for a worker, which pickles with the secrets of the addresses that it reads."""

    def __init__(self, value: T) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        finder = _RemoteFinder()
        finder.dump(self.value)
        # A pickle makes each object once, in order. So each `Remote` has its secrets before use.
        return _unpickled, ([*map(_Credentials, finder.remotes.values())], self.value)


class _RemoteFinder(pickle.Pickler):
    """Visits our own objects as a pickle would, and passes over users' functions and arrays."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.remotes: dict[int, Remote] = {}

    def persistent_id(self, value: Any) -> int | None:
        if not type(value).__module__.startswith("mnist_store."):
            return None if type(value) in (tuple, list, dict, partial) else 0
        if type(value).__name__ == "Remote":
            self.remotes[id(value)] = value
            return 0
        return None


class _Credentials:
    def __init__(self, remote: "Remote") -> None:
        self._remote = remote

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_credentials, (self._remote, self._remote.credentials)


def _restore_credentials(remote: "Remote", credentials: tuple[str, dict[str, Any]] | None) -> None:
    if credentials:
        remote.set_credentials(*credentials)


def _unpickled(restored: list[None], value: T) -> WithCredentials[T]:
    return WithCredentials(value)
