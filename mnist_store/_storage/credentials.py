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
        # Arguments are unpickled in order, so the secrets are known before the cargo needs them.
        return _arrived, (_Announcement(self._addresses), self.cargo)


class _Announcement:
    def __init__(self, addresses: list[str]) -> None:
        self._secrets = {address: KNOWN[address] for address in addresses if address in KNOWN}

    def __reduce__(self) -> tuple[Any, ...]:
        return _learn, (self._secrets,)


def _learn(secrets: dict[str, Credentials]) -> list[str]:
    KNOWN.update(secrets)
    return list(secrets)


def _arrived(addresses: list[str], cargo: T) -> Entrusted[T]:
    return Entrusted(cargo, addresses)
