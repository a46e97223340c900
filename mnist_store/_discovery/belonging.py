"""The one rule: an array belongs to the images whose address it shares or extends.

Words for splits and roles do not count, so `train-writers` extends `train-images`. Failing that it
goes to images whose address extends its own, as `labels` does to `mnist_images`. Its rows must then
match theirs, by count or by id, which `joining` sees to.
"""

import re
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import Any, TypeVar

from mnist_store._formats.names import Name

T = TypeVar("T")

_COUNT = re.compile(r"\d+(x\d+)*|small|large|full|mini|subset", re.IGNORECASE)


class Kinship(IntEnum):
    UNRELATED = 0
    EXTENDS = 1
    SHORTER = 2
    SHARES = 3


def kinship(guest: Name, host: Name) -> Kinship:
    if guest.stem == host.stem:
        return Kinship.SHARES
    if guest.stem < host.stem:
        return Kinship.SHORTER
    return Kinship.EXTENDS if guest.stem > host.stem else Kinship.UNRELATED


def closeness(guest: Name, host: Name) -> tuple[bool, bool, int]:
    """Of several hosts, the closest has the longest address that the guest's contains."""
    is_related = kinship(guest, host) is not Kinship.UNRELATED
    return host.stem <= guest.stem, is_related, -len(guest.stem ^ host.stem) * is_related


def best(items: Iterable[T], merit: Callable[[T], Any]) -> list[T]:
    """All that share the highest merit."""
    rated = [(merit(item), item) for item in items]
    highest = max((value for value, _ in rated), default=None)
    return [item for value, item in rated if value == highest]


def without_counts(names: list[Name]) -> list[Name]:
    """Counts and sizes, as in `train_100` and `test_10`, stay only where they tell names apart."""
    bare = [
        name._replace(words=tuple(word for word in name.words if not _COUNT.fullmatch(word)))
        for name in names
    ]
    spellings: dict[Name, set[frozenset[str]]] = {}
    for name, short in zip(names, bare, strict=True):
        spellings.setdefault(short._replace(leads=False), set()).add(name.stem)
    needed = {short.stem for short, stems in spellings.items() if len(stems) > 1}
    return [
        name if short.stem in needed else short for name, short in zip(names, bare, strict=True)
    ]
