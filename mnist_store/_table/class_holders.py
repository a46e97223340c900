"""For `partition(classes_each=)`: which clients hold each class, and how many of its rows."""

import heapq
from collections import deque
from typing import TypeAlias

import numpy as np

from mnist_store._base.text import counted
from mnist_store._rows.base import Indices
from mnist_store._transforms.permutation import Permutation, derive, uniform

Shares: TypeAlias = list[tuple[Indices, Indices]]
"""For each class: its clients in rising order, and the rows that each gets."""


def share_out(sizes: Indices, n: int, each: int, min_rows: int, key: int) -> Shares:
    """Every client gets rows of exactly `each` classes. A class's clients share it evenly."""
    held = _classes_of_clients(_holder_counts(sizes, n, each), n, each, key)
    by_class = np.argsort(held.ravel(), kind="stable") // each
    ends = np.cumsum(np.bincount(held.ravel(), minlength=len(sizes)))
    shares = []
    for size, clients in zip(sizes.tolist(), np.split(by_class, ends[:-1]), strict=True):
        edges = size * np.arange(len(clients) + 1) // len(clients)
        shares.append((clients, np.diff(edges)))
    _top_up(shares, held, min_rows)
    return shares


def _holder_counts(sizes: Indices, n: int, each: int) -> Indices:
    """How many clients hold each class: more for a larger one, so that all get like shares."""
    if each > len(sizes):
        raise ValueError(f"classes_each is {each:,}, but the classes are only {len(sizes):,}.")
    if n * each < len(sizes):
        raise ValueError(
            f"{counted(n, 'client')} with {each:,} each cannot hold all {len(sizes):,} classes. "
            "Raise n or classes_each, or first choose some with select_classes()."
        )
    limits = np.minimum(sizes, n).tolist()
    if sum(limits) < n * each:
        raise ValueError(
            f"the classes have too few rows to give {n:,} clients {each:,} classes each. Lower n "
            "or classes_each."
        )
    counts, rows = [1] * len(sizes), sizes.tolist()
    waiting = sorted((-size / 2, code) for code, size in enumerate(rows) if limits[code] > 1)
    for _ in range(n * each - len(sizes)):
        _, code = heapq.heappop(waiting)
        counts[code] += 1
        if counts[code] < limits[code]:
            heapq.heappush(waiting, (-rows[code] / (counts[code] + 1), code))
    return np.array(counts)


def _classes_of_clients(counts: Indices, n: int, each: int, key: int) -> Indices:
    """Each client takes the classes with the most places left, which never runs into a dead end."""
    left, held = counts.copy(), np.empty((n, each), np.int64)
    clients = Permutation(n, derive(key, "clients")).table()
    step = max(1, 2**16 // len(counts))
    for first in range(0, n, step):
        some = clients[first : first + step]
        tie_breakers = uniform(some, len(counts), derive(key, "ties")).T
        for client, ties in zip(some, tie_breakers, strict=True):
            held[client] = np.argsort(-left - ties, kind="stable")[:each]
            left[held[client]] -= 1
    return held


def _top_up(shares: Shares, held: Indices, min_rows: int) -> None:
    """Passes rows to clients that have too few, always between two that hold their class."""
    sizes = np.zeros(len(held), np.int64)
    for clients, counts in shares:
        sizes[clients] += counts
    for short in np.flatnonzero(sizes < min_rows).tolist():
        while sizes[short] < min_rows:
            chain = _chain_to(short, shares, held, sizes, min_rows)
            donor = chain[0][1]
            spare = [shares[code][1][_place(shares, code, giver)] - 1 for code, giver, _ in chain]
            amount = min(min_rows - sizes[short], sizes[donor] - min_rows, *spare)
            for code, giver, taker in chain:
                shares[code][1][_place(shares, code, giver)] -= amount
                shares[code][1][_place(shares, code, taker)] += amount
            sizes[donor] -= amount
            sizes[short] += amount


def _place(shares: Shares, code: int, client: int) -> int:
    return int(shares[code][0].searchsorted(client))


def _chain_to(
    short: int, shares: Shares, held: Indices, sizes: Indices, min_rows: int
) -> list[tuple[int, int, int]]:
    """The fewest steps `(class, giver, taker)` that lead from a client with rows to spare."""
    # A breadth-first search. For each class that was reached: the client that would take its rows.
    takers = dict.fromkeys(held[short].tolist(), short)
    # For each of those classes: the class of which its taker would give rows in turn.
    passed_on: dict[int, int] = {}
    waiting = deque(takers)
    while waiting:
        code = waiting.popleft()
        clients, counts = shares[code]
        givers = clients[counts > 1]
        if len(givers) and sizes[givers].max() > min_rows:
            donor = int(givers[sizes[givers].argmax()])
            chain = [(code, donor, takers[code])]
            while code in passed_on:
                giver, code = takers[code], passed_on[code]
                chain.append((code, giver, takers[code]))
            return chain
        others, firsts = np.unique(held[givers], return_index=True)
        for other, giver in zip(others.tolist(), givers[firsts // held.shape[1]], strict=True):
            if other not in takers:
                takers[other], passed_on[other] = int(giver), code
                waiting.append(other)
    raise ValueError(
        f"the classes of some clients have too few rows to give each {min_rows:,}. Lower n or "
        "min_rows, or raise classes_each."
    )
