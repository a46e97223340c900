"""How a URL's secrets reach workers, and stay out of the pickles that checkpoints and logs keep.

A pickle holds only the public address. The process that unpickles it looks the rest up here, so it
has them if it opened that address itself, was forked from one that did, or was entrusted with them.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")


class Credentials(NamedTuple):
    url: str
    """With any password and query."""
    options: Mapping[str, Any]


KNOWN: dict[str, Credentials] = {}
"""By public address."""


class Entrusted(Generic[T]):
    """Something for a worker, which pickles with the secrets of these addresses."""

    def __init__(self, cargo: T, addresses: Iterable[str]) -> None:
        self.cargo, self._addresses = cargo, list(addresses)

    def __reduce__(self) -> tuple[Any, ...]:
        secrets = {address: KNOWN[address] for address in self._addresses if address in KNOWN}
        # State is unpickled after the call, so the secrets are known before the cargo needs them.
        return _arrived, (secrets,), {"cargo": self.cargo}


def _arrived(secrets: dict[str, Credentials]) -> Entrusted[Any]:
    KNOWN.update(secrets)
    return Entrusted(None, secrets)
