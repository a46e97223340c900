"""Near neighbours among many vectors, in a time that grows as `n log n`.

Each of a few trees halves the rows again and again along the line between two of them, and the rows
of a leaf are all compared. A close neighbour is seldom parted from its row in every tree.
"""

from collections.abc import Iterator

import numpy as np

from mnist_store._base.progress import Advance
from mnist_store._rows.base import Array, Indices
from mnist_store._table.indexing import in_pieces

_LEAF = 1200
_MOST_PAIRS, _LEAF_ACROSS, _TREES_ACROSS = 10**9, 2**14, 4
_BUCKETS, _PRODUCTS_AT_ONCE = 64, 2**23


def nearest(vectors: Array, trees: int, advance: Advance) -> tuple[Indices, Array]:
    """For each tree and row: the nearest other row of its leaf, and their squared distance."""
    trees = trees if len(vectors) > _LEAF else 1
    found = np.zeros((trees, len(vectors)), np.int64)
    distances = np.zeros(found.shape, np.float32)
    for tree in range(trees):
        for rows in _leaves(vectors, np.arange(len(vectors)), _LEAF, np.random.default_rng(tree)):
            leaf = vectors[rows]
            halves = np.einsum("ij,ij->i", leaf, leaf)[:, np.newaxis] / 2
            closeness = np.hstack([leaf, np.ones_like(halves)]) @ np.hstack([leaf, -halves]).T
            np.fill_diagonal(closeness, -np.inf)
            best = closeness.argmax(1)
            found[tree, rows], distances[tree, rows] = rows[best], ((leaf - leaf[best]) ** 2).sum(1)
            advance(0)
    return found, distances


def most_alike(
    vectors: Array, queries: Indices, others: Indices, count: int, advance: Advance
) -> Indices:
    """For each query, about the `count` rows of `others` with which it has the highest product.

    Where the rows are few enough, the very highest is always among them.
    """
    rows = np.concatenate([queries, others])
    if len(queries) * len(others) <= _MOST_PAIRS:
        return _highest(vectors, queries, others, count, advance)
    found = np.empty((len(queries), count), np.int64)
    for tree, columns in enumerate(np.array_split(np.arange(count), _TREES_ACROSS)):
        for leaf in _leaves(vectors, rows, _LEAF_ACROSS, np.random.default_rng(tree)):
            places = queries.searchsorted(leaf).clip(max=len(queries) - 1)
            is_query = queries[places] == leaf
            partners = others[:_LEAF] if is_query.all() else leaf[~is_query]
            best = _highest(vectors, leaf[is_query], partners, len(columns), advance)
            found[places[is_query, np.newaxis], columns] = best
    return found


def _highest(
    vectors: Array, queries: Indices, others: Indices, count: int, advance: Advance
) -> Indices:
    """Only the best of each bucket of rows competes, which is much quicker than sorting all."""
    depth = -(-len(others) // _BUCKETS)
    buckets = np.resize(others, (max(count, -(-len(others) // depth)), depth))
    partners = vectors[buckets.ravel()]
    found = np.empty((len(queries), count), np.int64)
    for places in in_pieces(np.arange(len(queries)), max(1, _PRODUCTS_AT_ONCE // buckets.size)):
        products = (vectors[queries[places]] @ partners.T).reshape(len(places), *buckets.shape)
        best = products.argmax(2)
        tops = np.take_along_axis(products, best[..., np.newaxis], 2)[..., 0]
        chosen = np.argpartition(-tops, count - 1, axis=1)[:, :count]
        found[places] = buckets[chosen, np.take_along_axis(best, chosen, 1)]
        advance(0)
    return found


def _leaves(
    vectors: Array, rows: Indices, most: int, rng: "np.random.Generator"
) -> Iterator[Indices]:
    if len(rows) <= most:
        yield rows
        return
    start, end = vectors[rng.choice(rows, 2, replace=False)]
    places = np.concatenate(
        [vectors[part] @ (end - start) for part in np.array_split(rows, 1 + len(rows) // 2**16)]
    )
    for half in np.array_split(rows[np.argpartition(places, len(rows) // 2)], 2):
        yield from _leaves(vectors, half, most, rng)
