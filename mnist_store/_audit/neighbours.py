"""Near neighbours among many vectors, in a time that grows as `n log n`.

`nearest` uses a few random trees. Each halves the rows again and again along the line between two
of them, and the rows of a leaf are all compared. A close neighbour is seldom parted from its row in
every tree. `most_alike` must find distant neighbours too, so it uses an inverted index: the rows
are clustered, and a query is compared with the rows of its nearest clusters.
"""

from collections.abc import Iterator

import numpy as np

from mnist_store._base.progress import Advance
from mnist_store._rows.base import Array, Indices
from mnist_store._rows.joined import groups
from mnist_store._table.indexing import in_pieces

_MOST_PAIRS = 10**8
"""Up to so many, every query is compared with every row."""
_CLUSTER_ROWS, _MOST_CLUSTER_ROWS = 400, 800
_PROBES, _BUCKETS_A_CLUSTER = 16, 4
_BUCKETS, _PRODUCTS_AT_ONCE, _QUERIES_AT_ONCE = 64, 2**21, 2**16
_ROWS_IN_CACHE = 1024


def nearest(vectors: Array, trees: int, leaf_rows: int, advance: Advance) -> tuple[Indices, Array]:
    """For each tree and row: the nearest other row of its leaf, and their squared distance."""
    trees = trees if len(vectors) > leaf_rows else 1
    found = np.zeros((trees, len(vectors)), np.int64)
    distances = np.zeros(found.shape, np.float32)
    buffer = np.empty(leaf_rows**2, vectors.dtype)
    for tree in range(trees):
        for rows in _leaves(
            vectors, np.arange(len(vectors)), leaf_rows, np.random.default_rng(tree)
        ):
            leaf = vectors[rows]
            closeness = buffer[: len(rows) ** 2].reshape(len(rows), len(rows))
            np.matmul(leaf, leaf.T, out=closeness)  # NumPy works out only one half of this
            closeness -= closeness.diagonal() / 2
            np.fill_diagonal(closeness, -np.inf)
            best = closeness.argmax(1)
            leaf -= leaf[best]
            found[tree, rows], distances[tree, rows] = rows[best], np.vecdot(leaf, leaf)
            advance(0)
    return found, distances


def most_alike(queries: Array, others: Array, count: int, advance: Advance) -> Indices:
    """For each query, the places of about the `count` others with which it has the highest product.

    All are of unit length. Where they are few enough, the very highest is always among those found.
    """
    is_small = len(queries) * len(others) <= _MOST_PAIRS
    if is_small or len(others) <= _PROBES * _MOST_CLUSTER_ROWS:
        places, products = _best_of_buckets(queries, others, max(count, _BUCKETS), advance)
        return np.take_along_axis(places, _highest(products, count), 1)
    centres, clusters = _clustered(others, advance)
    found = np.empty((len(queries), count), np.int64)
    for part in in_pieces(np.arange(len(queries)), _QUERIES_AT_ONCE):
        probed = _nearest_centres(queries[part], centres, _PROBES, advance)
        places = np.empty((probed.size, _BUCKETS_A_CLUSTER), np.int64)
        products = np.empty(places.shape, np.float32)
        for number, probes in groups(probed.ravel()):
            rows, askers = clusters[number], part[probes // _PROBES]
            best, products[probes] = _best_of_buckets(
                queries[askers], others[rows], _BUCKETS_A_CLUSTER, advance
            )
            places[probes] = rows[best]
        chosen = _highest(products.reshape(len(part), -1), count)
        found[part] = np.take_along_axis(places.reshape(len(part), -1), chosen, 1)
    return found


def _clustered(vectors: Array, advance: Advance) -> tuple[Array, list[Indices]]:
    """Each cluster's centre and rows, by a step of k-means from the leaves of a random tree."""

    def centres_of(clusters: list[Indices]) -> Array:
        return unit(np.stack([vectors[rows].sum(0) for rows in clusters]))

    rng = np.random.default_rng(0)
    leaves = list(_leaves(vectors, np.arange(len(vectors)), _CLUSTER_ROWS, rng))
    owners = _nearest_centres(vectors, centres_of(leaves), 1, advance)
    # Many equal vectors would share one cluster, and every query would be compared with them all.
    clusters = [
        part
        for _, rows in groups(owners.ravel())
        for part in _leaves(vectors, rows, _MOST_CLUSTER_ROWS, rng)
    ]
    return centres_of(clusters), clusters


def _nearest_centres(vectors: Array, centres: Array, count: int, advance: Advance) -> Indices:
    if len(centres) > _PROBES * _MOST_CLUSTER_ROWS:
        return most_alike(vectors, centres, count, advance)
    found = []
    for part in in_pieces(vectors, _ROWS_IN_CACHE):
        found.append(_highest(part @ centres.T, count))
        advance(0)
    return np.concatenate(found)


def _best_of_buckets(
    queries: Array, others: Array, count: int, advance: Advance
) -> tuple[Indices, Array]:
    """Each query's best place in each of `count` buckets, and its product with that row.

    If only those compete, there is much less to sort.
    """
    buckets = np.resize(np.arange(len(others)), (count, -(-len(others) // count)))
    partners = others[buckets.ravel()]
    places = np.empty((len(queries), count), np.int64)
    tops = np.empty(places.shape, np.float32)
    for part in in_pieces(np.arange(len(queries)), max(128, _PRODUCTS_AT_ONCE // buckets.size)):
        products = (queries[part] @ partners.T).reshape(len(part), *buckets.shape)
        best = products.argmax(2)
        places[part] = buckets[np.arange(count), best]
        tops[part] = np.take_along_axis(products, best[..., np.newaxis], 2)[..., 0]
        advance(0)
    return places, tops


def _highest(products: Array, count: int) -> Indices:
    """The columns of each row's `count` highest, in no order."""
    if count == 1:
        return np.asarray(products.argmax(1, keepdims=True))
    return np.argpartition(products, -count, axis=1)[:, -count:]


def unit(vectors: Array) -> Array:
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return np.asarray(vectors / lengths.clip(1e-4)[..., np.newaxis])


def _leaves(
    vectors: Array, rows: Indices, most: int, rng: "np.random.Generator"
) -> Iterator[Indices]:
    if len(rows) <= most:
        yield rows
        return
    start, end = vectors[rng.choice(rows, 2, replace=False)]
    line = end - start
    places = np.concatenate(
        [vectors.take(part, 0) @ line for part in in_pieces(rows, _ROWS_IN_CACHE)]
    )
    for half in np.array_split(rows[np.argpartition(places, len(rows) // 2)], 2):
        yield from _leaves(vectors, half, most, rng)
