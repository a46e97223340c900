"""The rule of belonging: an array belongs to the images whose address it shares or extends.

Words for splits and roles do not count, so `train-writers` extends `train-images`. Failing that it
goes to images whose address extends its own, as `labels` does to `mnist_images`. Its rows must then
match theirs, by count or by id.
"""

import re
from collections.abc import Callable, Iterable
from itertools import filterfalse
from typing import TypeVar

from mnist_store._discovery.candidates import grouped, least
from mnist_store._formats.names import Name

T = TypeVar("T")

SIZE_WORDS = ("small", "large", "full", "mini", "subset")
_COUNT = re.compile("|".join([r"\d+(x\d+)*", *SIZE_WORDS]), re.IGNORECASE)


def are_related(first: Name, second: Name) -> bool:
    """Whether one address shares or extends the other."""
    return first.stem <= second.stem or first.stem >= second.stem


def owners(name: Name, images: Iterable[T], name_of: Callable[[T], Name]) -> list[T]:
    """The images that something of this name belongs to. If it is related to none, all of them."""
    everyone = list(images)
    shorter = [one for one in everyone if name_of(one).stem <= name.stem]
    longer = [one for one in everyone if name_of(one).stem > name.stem]
    return least(shorter or longer, lambda one: len(name_of(one).stem ^ name.stem)) or everyone


def without_counts(names: list[Name]) -> list[Name]:
    """Counts and sizes, as in `train_100` and `test_10`, stay only where they tell names apart."""
    words = {name: tuple(filterfalse(_COUNT.fullmatch, name.words)) for name in names}
    bare = {name: name._replace(words=rest) for name, rest in words.items()}
    namesakes = grouped(bare, lambda name: bare[name]._replace(leads=False))
    needed = {short.stem for short, same in namesakes.items() if len({n.stem for n in same}) > 1}
    return [name if bare[name].stem in needed else bare[name] for name in names]
