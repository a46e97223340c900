"""Which positions of an epoch a rank takes at each step. Arithmetic only."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mnist_store._rows.base import Indices, as_indices


@dataclass(frozen=True)
class Schedule:
    """The steps from position `start` to the end of an epoch."""

    length: int
    start: int
    batch_size: int
    rank: int
    world_size: int
    drop_last: bool
    interleaved: bool

    @cached_property
    def stride(self) -> int:
        return self.batch_size * self.world_size

    @cached_property
    def steps(self) -> int:
        whole, tail = divmod(self.length - self.start, self.stride)
        if self.drop_last or not tail:
            return whole
        if tail < self.world_size and (whole == 0 or self.batch_size == 1):
            raise ValueError(
                f"{self.length - self.start:,} rows cannot give each of {self.world_size} ranks "
                f"the same number of batches of at most {self.batch_size} without repeating a "
                "row. Pass drop_last=True, or use another batch size or fewer ranks."
            )
        return whole + 1

    def edge(self, step: int) -> int:
        """The position at which `step` begins, and the one before it ends."""
        position = self.start + step * self.stride
        if not self.drop_last and 0 < self.length - position < self.world_size:
            # Too few rows are left for every rank to get one: borrow from the step before.
            return position - self.batch_size // 2 * self.world_size
        return min(position, self.length)

    def share(self, step: int) -> range:
        first, stop = self.edge(step), self.edge(step + 1)
        if self.interleaved:
            return range(first + self.rank, stop, self.world_size)
        size, longer = divmod(stop - first, self.world_size)
        first += self.rank * size + min(self.rank, longer)
        return range(first, first + size + (self.rank < longer))

    def positions(self, steps: range, stretch: range) -> Indices:
        """What this rank takes in these steps, as far as it lies in a stretch of positions."""
        first, last = ((edge - self.start) // self.stride for edge in (stretch.start, stretch.stop))
        near = steps[bisect_left(steps, first) : bisect_left(steps, last + 2)]
        # Only the last two steps can differ from the first.
        regular = near[: bisect_left(near, self.steps - 2)]
        shares = [as_indices(self.share(step)) for step in near[len(regular) :]]
        if regular:
            grid = np.add.outer(as_indices(regular) * self.stride, as_indices(self.share(0)))
            shares.insert(0, grid.reshape(-1))
        positions = np.concatenate([np.empty(0, np.int64), *shares])
        return positions[
            slice(*positions.searchsorted([stretch.start, min(stretch.stop, self.length)]))
        ]

    def size(self, step: int) -> int:
        return self.batch_size if step < self.steps - 2 else len(self.share(step))

    def edges(self, steps: range, start: int, stop: int) -> list[int]:
        """Where as many of these steps as fit from `start` to `stop` begin and end, if any does."""
        regular = min(bisect_left(steps, self.steps - 2), (stop - start) // self.batch_size)
        edges = list(range(start, start + regular * self.batch_size + 1, self.batch_size))
        for step in steps[regular:]:
            if (edge := edges[-1] + self.size(step)) > stop:
                break
            edges.append(edge)
        return edges if len(edges) > 1 else []
