"""Keyed hashes and shuffles.

They are integer arithmetic, so they are the same on every machine and NumPy version. Saved loader
states rely on that: a change here needs a new state format.
"""

import hashlib
import math

import numpy as np
from numpy.typing import NDArray

from mnist_store import _kernel
from mnist_store._rows.base import Array, Indices

_TABLE_BITS = 17
_FEISTEL_ROUNDS = 3


def derive(*parts: int | str) -> int:
    """A 64-bit key that depends on every part."""
    digest = hashlib.blake2b("/".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def hashed(values: NDArray[np.uint64], key: int) -> NDArray[np.uint64]:
    """SplitMix64's output at each of `values` steps from the state `key`."""
    mixed = values * np.uint64(0x9E3779B97F4A7C15)
    mixed += np.uint64(key)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def uniform(positions: Indices, count: int, key: int) -> Array:
    """`count` rows of numbers from 0 to below 1. Each column depends only on its position."""
    if _kernel.native is not None:
        numbers = np.empty((count, len(positions)))
        _kernel.native.uniform(numbers, np.ascontiguousarray(positions, np.int64), key)
        return numbers
    starts = positions.astype(np.uint64) * np.uint64(count)
    counters = np.arange(count, dtype=np.uint64)[:, np.newaxis] + starts
    bits = hashed(counters, key)
    bits >>= np.uint64(11)
    return bits.view(np.int64) * 2.0**-53


def _ranked(length: int, key: int) -> Indices:
    """The numbers below `length`, in the order of their hashes."""
    low = 2**_TABLE_BITS - 1
    if _kernel.native is not None:
        table = np.empty(length, np.int64)
        _kernel.native.rank(table, key, low)
        return table
    numbers = np.arange(length, dtype=np.uint64)
    tagged: NDArray[np.uint64] = np.sort(hashed(numbers, key) & ~np.uint64(low) | numbers)
    return (tagged & np.uint64(low)).astype(np.int64)


class Permutation:
    """A keyed shuffle of `range(length)`, in memory that grows with the length's square root."""

    def __init__(self, length: int, key: int) -> None:
        self._length = length
        self._table: Indices | None = None
        # A Feistel network mixes small ranges poorly, and for those a sort is faster anyway.
        if length <= 2**_TABLE_BITS:
            self._table = _ranked(length, key)
        else:
            self._side = math.isqrt(length - 1) + 1
            halves, turns = np.arange(self._side, dtype=np.uint64), range(2 * _FEISTEL_ROUNDS)
            mixed = np.array([hashed(halves, derive(key, turn)) >> 32 for turn in turns])
            self._turns = (mixed * self._side >> 32).astype(np.uint32)
            """For each turn: what it adds to one half of a value, by the other half."""

    def rows(self, positions: Indices) -> Indices:
        if self._table is not None:
            return self._table[positions]
        if _kernel.native is not None:
            shuffled = positions.astype(np.int64)
            _kernel.native.shuffle(shuffled, self._length, self._side, self._turns)
            return shuffled
        rows = self._feistel(positions.astype(np.uint64))
        # The network's grid is a little larger than the range: walk on until back inside.
        while len(outside := np.flatnonzero(rows >= self._length)):
            rows[outside] = self._feistel(rows[outside])
        return rows.view(np.int64)

    def table(self) -> Indices:
        """The whole shuffle, computed in pieces so that it takes no more memory than it fills."""
        rows = np.arange(self._length)
        for first in range(0, self._length, 2**16):
            rows[first : first + 2**16] = self.rows(rows[first : first + 2**16])
        return rows

    def _feistel(self, values: NDArray[np.uint64]) -> NDArray[np.uint64]:
        side = np.uint64(self._side)
        left, right = np.divmod(values, side)
        for turn in self._turns:
            left += turn[right]
            # Both terms are below `side`, so this is the sum modulo `side`, without a division.
            left, right = right, np.minimum(left, left - side)
        return left * side + right
