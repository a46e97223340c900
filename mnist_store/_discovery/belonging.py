"""The one rule: an array belongs to the images whose address it shares or extends.

Words for splits and roles do not count, so `train-writers` extends `train-images`. Failing that it
goes to images whose address extends its own, as `labels` does to `mnist_images`. Its rows must then
match theirs, by count or by id, which `joining` sees to.
"""

import re
from collections.abc import Callable, Iterable
from itertools import filterfalse
from typing import Any, TypeVar

from mnist_store._formats.names import Name

T = TypeVar("T")
K = TypeVar("K")

_COUNT = re.compile(r"\d+(x\d+)*|small|large|full|mini|subset", re.IGNORECASE)


def are_related(guest: Name, host: Name) -> bool:
    """Whether one address shares or extends the other."""
    return guest.stem <= host.stem or guest.stem >= host.stem


def closeness(guest: Name, host: Name) -> tuple[bool, bool, int]:
    """Of several hosts, the closest has the longest address that the guest's contains."""
    is_related = are_related(guest, host)
    return host.stem <= guest.stem, is_related, -len(guest.stem ^ host.stem) * is_related


def best(items: Iterable[T], merit: Callable[[T], Any]) -> list[T]:
    """All that share the highest merit."""
    rated = [(merit(item), item) for item in items]
    highest = max((value for value, _ in rated), default=None)
    return [item for value, item in rated if value == highest]


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Groups and their items keep their order."""
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def without_counts(names: list[Name]) -> list[Name]:
    """Counts and sizes, as in `train_100` and `test_10`, stay only where they tell names apart."""
    words = {name: tuple(filterfalse(_COUNT.fullmatch, name.words)) for name in names}
    bare = {name: name._replace(words=rest) for name, rest in words.items()}
    namesakes = grouped(bare, lambda name: bare[name]._replace(leads=False))
    needed = {short.stem for short, same in namesakes.items() if len({n.stem for n in same}) > 1}
    return [name if bare[name].stem in needed else bare[name] for name in names]
