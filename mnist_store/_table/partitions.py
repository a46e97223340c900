"""Shares a table's rows out among federated clients, for `Dataset.partition`.

All draws are keyed hashes, so that one seed gives one result with any machine and NumPy.
"""

import heapq
import math
from numbers import Real
from typing import Any

import numpy as np

from mnist_store._base.checks import integer
from mnist_store._base.text import counted
from mnist_store._rows.base import Array, Indices
from mnist_store._table import class_holders
from mnist_store._table.subsets import group_values, numbered
from mnist_store._table.table import Table
from mnist_store._transforms.permutation import Permutation, derive, uniform


def partition(
    table: Table, n: Any, alpha: Any, classes_each: Any, groups: Any, min_rows: Any, seed: Any
) -> list[Table]:
    n, min_rows = integer("n", n, 1), integer("min_rows", min_rows, 0)
    key = derive(integer("seed", seed), "partition")
    if sum(kind is not None for kind in (alpha, classes_each, groups)) > 1:
        raise ValueError("give only one of alpha=, classes_each= and groups=.")
    if n * min_rows > len(table) or not len(table):
        raise ValueError(
            f"{counted(len(table), 'row')} cannot give {counted(n, 'client')} {min_rows:,} each. "
            "Lower n or min_rows."
        )
    if groups is not None:
        owners = _by_group(*numbered(group_values(table, groups)), n, min_rows, key)
    elif alpha is not None:
        owners = _by_dirichlet(_Classes(table, key), n, _checked_alpha(alpha), min_rows, key)
    elif classes_each is not None:
        classes = _Classes(table, key)
        each = integer("classes_each", classes_each, 1)
        owners = classes.owners(class_holders.share_out(classes.sizes, n, each, min_rows, key), n)
    else:
        owners = np.empty(len(table), np.min_scalar_type(n))
        owners[Permutation(len(table), key).table()] = np.arange(len(table)) % n
    rows = np.argsort(owners, kind="stable")
    ends = np.cumsum(np.bincount(owners, minlength=n))
    return [table.select(own) for own in np.split(rows, ends[:-1])]


def _checked_alpha(alpha: Any) -> float:
    if isinstance(alpha, bool) or not isinstance(alpha, Real):
        raise TypeError(f"alpha must be one number, not {alpha!r}.")
    if not 0 < float(alpha) < math.inf:
        raise ValueError(f"alpha must be above 0, not {alpha}. For even clients, leave it out.")
    return float(alpha)


class _Classes:
    """The rows class by class, and at random within each."""

    def __init__(self, table: Table, key: int) -> None:
        self.codes, self.sizes = numbered(table.class_labels("partition"))
        self.shuffled = Permutation(len(table), key).table()
        self.rows = self.shuffled[np.argsort(self.codes[self.shuffled], kind="stable")]

    def owners(self, shares: class_holders.Shares, n: int) -> Array:
        """Each row's client."""
        owners = np.empty(len(self.rows), np.min_scalar_type(n))
        owners[self.rows] = np.concatenate([clients.repeat(counts) for clients, counts in shares])
        return owners


def _by_dirichlet(classes: _Classes, n: int, alpha: float, min_rows: int, key: int) -> Array:
    """Each class is shared out by a draw of its own, as in Yurochkin et al. (2019) and Flower."""
    shares = []
    offsets = uniform(np.arange(len(classes.sizes)), 1, derive(key, "rounding"))[0]
    for code, (size, offset) in enumerate(zip(classes.sizes, offsets, strict=True)):
        totals = np.cumsum(dirichlet(alpha, n, derive(key, code)))
        # With a random offset, rounding favours no client.
        edges = np.minimum(np.floor(totals / totals[-1] * size + offset), size).astype(np.int64)
        counts = np.diff(edges, prepend=0)
        clients = np.flatnonzero(counts)
        shares.append((clients, counts[clients]))
    owners = classes.owners(shares, n)
    _top_up(owners, classes, n, min_rows, key)
    return owners


def dirichlet(alpha: float, n: int, key: int) -> Array:
    """`n` shares, from gamma draws by Marsaglia and Tsang's method.

    It works with logarithms, as a small `alpha` gives draws that no float can hold.
    """
    d = alpha + 1 - 1 / 3
    logs, waiting, attempt = np.empty(n), np.arange(n), 0
    while len(waiting):
        radius, angle, test = 1 - uniform(waiting, 3, derive(key, attempt))
        normal = np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
        cube = (1 + normal / math.sqrt(9 * d)) ** 3
        with np.errstate(all="ignore"):
            log_cube = np.log(cube)
            is_taken = np.log(test) < normal**2 / 2 + d * (1 - cube + log_cube)
        logs[waiting[is_taken]] = log_cube[is_taken]
        waiting, attempt = waiting[~is_taken], attempt + 1
    # A draw for `alpha + 1` times a uniform number to the power of `1 / alpha` is one for `alpha`.
    logs += np.log(1 - uniform(np.arange(n), 1, derive(key, "power"))[0]) / max(alpha, 1e-300)
    weights = np.exp(logs - logs.max())
    return np.asarray(weights / weights.sum())


def _top_up(owners: Array, classes: _Classes, n: int, min_rows: int, key: int) -> None:
    """Moves rows from the largest clients to those that have too few."""
    sizes = np.bincount(owners, minlength=n)
    lacking = np.maximum(min_rows - sizes, 0)
    if not lacking.any():
        return
    given = _taken_from_the_largest(sizes, int(lacking.sum()))
    by_client = classes.shuffled[np.argsort(owners[classes.shuffled], kind="stable")]
    place_in_client = np.arange(len(owners)) - (np.cumsum(sizes) - sizes).repeat(sizes)
    moved = by_client[place_in_client < given.repeat(sizes)]
    # Dealt in the order of their classes, they leave a client's mix as narrow as it was.
    moved = moved[np.argsort(classes.codes[moved], kind="stable")]
    takers = Permutation(n, derive(key, "takers")).table()
    owners[moved] = takers.repeat(lacking[takers])


def _taken_from_the_largest(sizes: Indices, total: int) -> Indices:
    """How many each gives, if the largest always gives the next."""
    low, high = 0, int(sizes.max())
    while low < high:  # the lowest level that takes no more than `total`
        level = (low + high) // 2
        if (sizes - level).clip(0).sum() > total:
            low = level + 1
        else:
            high = level
    given: Indices = (sizes - low).clip(0)
    given[np.flatnonzero(sizes >= low)[: total - given.sum()]] += 1
    return given


def _by_group(codes: Array, sizes: Indices, n: int, min_rows: int, key: int) -> Array:
    """Each group in turn goes to the smallest client. The largest go first only if they must."""
    if len(sizes) < n:
        raise ValueError(
            f"{counted(len(sizes), 'group')} cannot give {n:,} clients one each. For a client "
            f"for each group, pass n={len(sizes)}."
        )
    at_random = Permutation(len(sizes), key).table()
    for order in (at_random, at_random[np.argsort(-sizes[at_random], kind="stable")]):
        clients = [(0, client) for client in range(n)]
        owners = np.empty(len(sizes), np.min_scalar_type(n))
        for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
            held, client = clients[0]
            owners[group] = client
            heapq.heapreplace(clients, (held + size, client))
        if clients[0][0] >= min_rows:
            return np.asarray(owners[codes])
    raise ValueError(
        f"with each group whole, the smallest client gets {counted(clients[0][0], 'row')}, and "
        f"min_rows is {min_rows:,}. Lower n or min_rows."
    )
