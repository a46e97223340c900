"""Notes what some objects hold, so that C can tell for each image whether that has changed."""

from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

from mnist_store import _kernel


class Watches(NamedTuple):
    """Pairs of an object and what is expected of it, in the order that `watches.h` reads them."""

    dicts: list[tuple[dict[Any, Any], tuple[Any, ...]]]
    lists: list[tuple[list[Any], tuple[Any, ...]]]
    attributes: list[tuple[object, tuple[str, object]]]
    calls: list[tuple[Callable[[], object], object]]

    @classmethod
    def none(cls) -> "Watches":
        return cls([], [], [], [])

    def add_dict(self, watched: dict[Any, Any], part: dict[Any, Any] | None = None) -> None:
        """Its size and its items, or only those that are also in `part`."""
        items = (watched if part is None else part).items()
        self.dicts.append((watched, (len(watched), *chain.from_iterable(items))))

    def add_list(self, watched: list[Any]) -> None:
        self.lists.append((watched, tuple(watched)))

    def add_attribute(self, owner: object, name: str) -> Any:
        value = getattr(owner, name)
        self.attributes.append((owner, (name, value)))
        return value

    def add_call(self, function: Callable[[], Any]) -> Any:
        """Its results are compared by value, where all else is compared by identity."""
        value = function()
        self.calls.append((function, value))
        return value


def _never(watches: Watches) -> bool:
    return False


is_unchanged: Callable[[Watches], bool] = getattr(_kernel.native, "is_unchanged", _never)
