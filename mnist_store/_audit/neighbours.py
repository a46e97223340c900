"""Near neighbours among many vectors, in a time that grows as `n log n`.

Each of a few trees halves the rows again and again along the line between two of them, and the rows
of a leaf are all compared. A close neighbour is seldom parted from its row in every tree.
"""

from collections.abc import Iterator

import numpy as np

from mnist_store._base.progress import Advance
from mnist_store._rows.base import Array, Indices

_LEAF = 1200


def nearest(vectors: Array, trees: int, advance: Advance) -> tuple[Indices, Array]:
    """For each tree and row: the nearest other row of its leaf, and their squared distance."""
    trees = trees if len(vectors) > _LEAF else 1
    found = np.zeros((trees, len(vectors)), np.int64)
    distances = np.zeros(found.shape, np.float32)
    for tree in range(trees):
        for rows in _leaves(vectors, np.arange(len(vectors)), np.random.default_rng(tree)):
            leaf = vectors[rows]
            halves = np.einsum("ij,ij->i", leaf, leaf)[:, np.newaxis] / 2
            closeness = np.hstack([leaf, np.ones_like(halves)]) @ np.hstack([leaf, -halves]).T
            np.fill_diagonal(closeness, -np.inf)
            best = closeness.argmax(1)
            found[tree, rows], distances[tree, rows] = rows[best], ((leaf - leaf[best]) ** 2).sum(1)
            advance(0)
    return found, distances


def _leaves(vectors: Array, rows: Indices, rng: "np.random.Generator") -> Iterator[Indices]:
    if len(rows) <= _LEAF:
        yield rows
        return
    start, end = vectors[rng.choice(rows, 2, replace=False)]
    places = np.concatenate(
        [vectors[part] @ (end - start) for part in np.array_split(rows, 1 + len(rows) // 2**16)]
    )
    for half in np.array_split(rows[np.argpartition(places, len(rows) // 2)], 2):
        yield from _leaves(vectors, half, rng)
