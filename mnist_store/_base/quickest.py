"""Times several ways to get the same result, and chooses the quickest."""

from collections.abc import Iterable
from typing import Generic, TypeVar

T = TypeVar("T")

# The first two tries also pay for new memory, and any one may be interrupted.
_TRIES = 5


class Quickest(Generic[T]):
    """Offers each way in turn a few times, and from then on the one whose median cost was least."""

    def __init__(self, ways: Iterable[T]) -> None:
        self._costs: dict[T, list[float]] = {way: [] for way in ways}

    def choose(self) -> T:
        least_tried = min(self._costs, key=lambda way: len(self._costs[way]))
        if len(self._costs[least_tried]) < _TRIES:
            return least_tried
        return min(self._costs, key=lambda way: sorted(self._costs[way])[_TRIES // 2])

    def note(self, way: T, cost: float) -> None:
        if len(self._costs[way]) < _TRIES:
            self._costs[way].append(cost)
