"""Times several ways to get the same result, and chooses the quickest."""

from collections.abc import Iterable
from typing import Generic, TypeVar

T = TypeVar("T")

_TRIES = 5  # as any one may be interrupted


class Quickest(Generic[T]):
    """Tries the ways in two rounds, and from then on offers the one whose median cost was least.

    The first round does not count, as it also pays for new memory. Within a round a way's tries
    follow each other, so that it finds the CPU's caches as it left them.
    """

    def __init__(self, ways: Iterable[T]) -> None:
        self._costs: dict[T, list[float]] = {way: [] for way in ways}

    def choose(self) -> T:
        for tries in (_TRIES, 2 * _TRIES):
            for way, costs in self._costs.items():
                if len(costs) < tries:
                    return way
        return min(self._costs, key=lambda way: sorted(self._costs[way][_TRIES:])[_TRIES // 2])

    def note(self, way: T, cost: float) -> None:
        if len(self._costs[way]) < 2 * _TRIES:
            self._costs[way].append(cost)
