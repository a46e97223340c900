"""The order of an epoch, as a pure function from positions to rows.

It is integer arithmetic on a hash of the seed and the epoch, so it is the same on every machine
and NumPy version, and any position can be computed without those before it. Saved loader states
rely on that: a change here needs a new state format.
"""

from typing import Protocol

import numpy as np

from mnist_store._rows.base import Array, Indices
from mnist_store._transforms.permutation import Permutation, derive, hashed, uniform

LANES = 16


class Order(Protocol):
    is_scattered: bool
    """Whether neighbouring positions lie all over the file."""

    def stretch(self, start: int, wanted: int) -> range:
        """The positions from `start` that are best read together. `wanted` is a fair number."""

    def rows(self, positions: Indices) -> Indices:
        """The rows at these positions, which lie in one stretch."""


class FileOrder:
    is_scattered = False

    def stretch(self, start: int, wanted: int) -> range:
        return range(start, start + wanted)

    def rows(self, positions: Indices) -> Indices:
        return positions


class FullShuffle(Permutation, FileOrder):
    is_scattered = True


class WeightedDraws(FileOrder):
    """Each position draws a row by itself, so rows come up again."""

    is_scattered = True

    def __init__(self, totals: Array, key: int) -> None:
        """`totals` are the running sums of the rows' weights."""
        self._totals, self._key = totals, key

    def rows(self, positions: Indices) -> Indices:
        whole = self._totals[-1]
        draws = (uniform(positions, 1, self._key)[0] * whole).clip(max=np.nextafter(whole, 0))
        rows: Indices = self._totals.searchsorted(draws, "right")
        return rows


class Sampled(FileOrder):
    """The rows that a user's sampler gave."""

    is_scattered = True

    def __init__(self, rows: Indices) -> None:
        self.chosen = rows

    def rows(self, positions: Indices) -> Indices:
        return self.chosen[positions]


class _Deal:
    """A shuffle in which position `p` always draws from share `p % shares`.

    The shares are contiguous stretches of `range(length)`, so any `shares` neighbouring positions
    sample all of it evenly, and every `shares`-th position stays inside one stretch.
    """

    def __init__(self, length: int, shares: int, key: int) -> None:
        self._shares = shares = max(1, min(shares, length))
        self._short, longer = divmod(length, shares)
        self._sizes = np.where(np.arange(shares) < longer, self._short + 1, self._short)
        layout = Permutation(shares, derive(key, "layout")).rows(np.arange(shares))
        self._starts = np.empty(shares, np.int64)
        self._starts[layout] = np.cumsum(self._sizes[layout]) - self._sizes[layout]
        turns = hashed(np.arange(shares, dtype=np.uint64), derive(key, "turns"))
        self._turns = (turns >> np.uint64(2)).view(np.int64)
        self._draws = Permutation(self._short, derive(key, "draws"))

    def rows(self, positions: Indices) -> Indices:
        draws, shares = np.divmod(positions, self._shares)
        # The extra draw of a longer share takes the one place that the permutation never gives.
        ordinary = draws < self._short
        draws[ordinary] = self._draws.rows(draws[ordinary])
        return self._starts[shares] + (draws + self._turns[shares]) % self._sizes[shares]


class BlockOrder:
    """Shuffles runs of neighbouring rows, then the rows within each window of runs.

    Position `p` of a window draws from lane `p % LANES`, and each lane owns its runs. Ranks take
    every `world_size`-th position, so 2, 4, 8 or 16 of them read different bytes, although the
    order knows nothing of them. Each lane's runs come from all over the file, so that batches are
    well mixed even when the file is sorted by class.
    """

    is_scattered = False

    def __init__(self, length: int, key: int, block_rows: int, window_blocks: int) -> None:
        self._length, self._key, self._block_rows = length, key, block_rows
        self._whole_runs, self._tail_rows = divmod(length, block_rows)
        self._run_count = -(-length // block_rows)
        self._windows = -(-self._run_count // window_blocks)
        strata = min(window_blocks, self._whole_runs) // LANES
        self._runs = _Deal(self._whole_runs, strata, derive(key, "runs"))
        self._tail_start = derive(key, "tail") % (self._whole_runs + 1) * block_rows

    def _edge(self, window: int) -> int:
        """Windows are of even size, as a short last one would be badly mixed."""
        return min(self._length, window * self._run_count // self._windows * self._block_rows)

    def window(self, position: int) -> range:
        run = position // self._block_rows
        number = ((run + 1) * self._windows - 1) // self._run_count
        return range(self._edge(number), self._edge(number + 1))

    def stretch(self, start: int, wanted: int) -> range:
        return range(start, self.window(start).stop)

    def rows(self, positions: Indices) -> Indices:
        window = self.window(int(positions[0]))
        lanes = _Deal(len(window), LANES, derive(self._key, "window", window.start))
        places = lanes.rows(positions - window.start) + window.start

        # `places` count along the shuffled runs, with the file's short last run slipped in.
        past_tail = places - self._tail_start
        rows = past_tail + self._whole_runs * self._block_rows
        ordinary = (past_tail < 0) | (past_tail >= self._tail_rows)
        places = (places - self._tail_rows * (past_tail >= 0))[ordinary]
        if len(places):
            slots, offsets = np.divmod(places, self._block_rows)
            first = slots.min()
            runs = self._runs.rows(np.arange(first, slots.max() + 1))
            rows[ordinary] = runs[slots - first] * self._block_rows + offsets
        return rows


def has_few_runs(length: int, block_rows: int | None) -> bool:
    """Whether a lane holds too few runs to meet every class of a sorted file."""
    return block_rows is not None and length < 16 * LANES * block_rows


def rows_per_block(row_size: int) -> int:
    """The power of two, up to 1,024, that brings a run of rows nearest to 65,536 from below."""
    return 1 << min(1024, max(1, 2**16 // max(1, row_size))).bit_length() - 1


def blocks_per_window(row_size: int, block_rows: int) -> int:
    """1,024, or fewer if that many would hold over 2**26 elements."""
    return min(1024, max(LANES, 2**26 // max(1, row_size * block_rows)))
