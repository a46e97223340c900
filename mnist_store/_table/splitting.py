"""Choosing the rows of the two halves of `Dataset.split`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from mnist_store._base.checks import integer
from mnist_store._base.errors import warn
from mnist_store._base.text import listed
from mnist_store._ops.shuffling import Permutation, derive
from mnist_store._rows.base import Array, Indices, Rows
from mnist_store._rows.joined import groups
from mnist_store._table.table import Table

_PIECE_ROWS = 2**18
# A class with fewer rows than this on one side may be missing from the other by chance.
_TELLING_ROWS = 8
_MOST_CLASSES = 10_000


def split(table: Table, at: Any, shuffle: bool, stratify: bool, seed: int) -> tuple[Table, Table]:
    count = _first_count(at, len(table))
    if seed != 0 and not shuffle:
        warn("split() ignores seed= without shuffle=True, so every seed gives the same rows.")
    if not (shuffle or stratify):
        halves = table.select(range(count)), table.select(range(count, len(table)))
        _check_classes(*halves)
        return halves
    labels = table.class_labels("stratify") if stratify else None
    key = derive(integer("seed", seed), "split") if shuffle else None
    mask = _first_mask(count, len(table), key, labels)
    return table.select(np.flatnonzero(mask)), table.select(np.flatnonzero(~mask))


def _first_count(at: Any, length: int) -> int:
    if isinstance(at, float | np.floating):
        if not 0 <= at <= 1:
            raise ValueError(f"a fraction to split at lies between 0 and 1, and {at} does not.")
        return round(float(at) * length)
    count = integer("at", at, 0)
    if count > length:
        raise ValueError(f"cannot split at {count:,}: the dataset has {length:,} rows.")
    return count


def _candidates(length: int, key: int | None) -> Iterator[Indices]:
    """Every row once, a piece at a time: in order, or at random if there is a key."""
    order = None if key is None else Permutation(length, key)
    for first in range(0, length, _PIECE_ROWS):
        positions = np.arange(first, min(first + _PIECE_ROWS, length))
        yield positions if order is None else order.rows(positions)


def _first_mask(count: int, length: int, key: int | None, labels: Rows | None) -> Array:
    """Mark the first `count` candidates, taking each class in proportion if there are labels."""
    codes, sizes = numbered(labels) if labels else (np.zeros(length, np.uint8), np.array([length]))
    quotas, remainders = np.divmod(sizes * count, max(1, length))
    # The classes that rounding down cost the most make up the count.
    quotas[np.argsort(-remainders, kind="stable")[: count - quotas.sum()]] += 1
    mask = np.zeros(length, bool)
    for rows in _candidates(length, key):
        for code, places in groups(codes[rows]):
            taken = places[: quotas[code]]
            mask[rows[taken]] = True
            quotas[code] -= len(taken)
        if not quotas.any():
            break
    return mask


def numbered(values: Rows) -> tuple[Array, Indices]:
    """Each row's place among the distinct values in sorted order, and how often each occurs."""
    distinct = np.unique(np.concatenate([np.unique(piece) for piece in values.pieces()]))
    codes = np.empty(len(values), np.min_scalar_type(len(distinct)))
    sizes, first = np.zeros(len(distinct), np.int64), 0
    places = {text: n for n, text in enumerate(distinct.tolist())} if values.is_text else {}
    for piece in values.pieces():
        own = (
            [places[text] for text in piece.tolist()]
            if places
            else distinct.searchsorted(piece.ravel())
        )
        codes[first : first + len(piece)] = own
        sizes += np.bincount(own, minlength=len(distinct))
        first += len(piece)
    return codes, sizes


def _check_classes(first: Table, second: Table) -> None:
    """Warn of a class that lies on one side only, where chance would not have left it so."""
    counts = [_class_counts(first), _class_counts(second)]
    if not all(counts):
        return
    lopsided = [
        label
        for own, other in (counts, counts[::-1])
        for label, count in own.items()
        if label not in other and count * min(1, other.total() / own.total()) >= _TELLING_ROWS
    ]
    if lopsided:
        warn(
            f"split() leaves the classes {listed(sorted(lopsided))} wholly on one side, because "
            "the rows are ordered by class. Pass shuffle=True or stratify=True."
        )


def _class_counts(table: Table) -> Counter[Any]:
    """Nothing, if the labels are not classes."""
    counts: Counter[Any] = Counter()
    if table.labels is None or table.labels.shape[1:] not in ((), (1,)):
        return counts
    for piece in table.labels.pieces():
        kinds, sizes = np.unique(piece, return_counts=True)
        counts.update(dict(zip(kinds[: _MOST_CLASSES + 1].tolist(), sizes.tolist(), strict=False)))
        if len(counts) > _MOST_CLASSES:
            return Counter()
    return counts
