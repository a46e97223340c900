"""Choosing the rows of `Dataset.split` and `Dataset.folds`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mnist_store._base.checks import integer
from mnist_store._base.errors import warn
from mnist_store._base.text import counted, listed
from mnist_store._rows import joined
from mnist_store._rows.base import Array, Indices, Rows
from mnist_store._table.labels import value_counts
from mnist_store._table.table import LABELS, Table
from mnist_store._table.user_arrays import as_rows
from mnist_store._transforms.permutation import Permutation, derive

_PIECE_ROWS = 2**18
# A class with fewer rows than this on one side may be missing from the other by chance.
_TELLING_ROWS = 8
_MOST_CLASSES = 10_000


def split(
    table: Table, at: Any, shuffle: bool, stratify: bool, seed: int, groups: Any
) -> tuple[Table, Table]:
    count, key = _first_count(at, len(table)), _key("split", shuffle, seed)
    labels = table.class_labels("stratify") if stratify else None
    if groups is not None and 0 < count < len(table):
        sides = _by_group(table, groups, [count, len(table) - count], key, labels)
        halves = _parted(table, sides == 0)
    elif shuffle or stratify:
        halves = _parted(table, _first_mask(count, len(table), key, labels))
    else:
        halves = table.select(range(count)), table.select(range(count, len(table)))
    if not (shuffle or stratify):
        _check_classes("split", *halves)
    return halves


def folds(
    table: Table, k: int, shuffle: bool, stratify: bool, seed: int, groups: Any
) -> list[tuple[Table, Table]]:
    length, key = len(table), _key("folds", shuffle, seed)
    if integer("k", k, 2) > length:
        raise ValueError(f"cannot make {k:,} folds of {length:,} rows.")
    labels = table.class_labels("stratify") if stratify else None
    if groups is not None:
        sides = _by_group(table, groups, [1] * k, key, labels)
    else:
        order = np.concatenate(list(_candidates(length, key)))
        turns = np.resize(np.arange(k, dtype=np.min_scalar_type(k)), length)
        sides = np.empty_like(turns)
        if labels is None:
            sides[order] = np.sort(turns, kind="stable")
        else:  # dealt out in turn, class by class
            codes, _ = numbered(labels)
            by_class = order[np.argsort(codes[order], kind="stable")]
            sides[by_class] = turns
    pairs = [_parted(table, sides != fold) for fold in range(k)]
    if not (shuffle or stratify):
        _check_classes("folds", *pairs[0])
    return pairs


def _key(verb: str, shuffle: bool, seed: int) -> int | None:
    if seed != 0 and not shuffle:
        warn(f"{verb}() ignores seed= without shuffle=True, so every seed gives the same rows.")
    return derive(integer("seed", seed), "split") if shuffle else None


def _parted(table: Table, mask: Array) -> tuple[Table, Table]:
    return table.select(np.flatnonzero(mask)), table.select(np.flatnonzero(~mask))


def group_values(table: Table, groups: Any) -> Rows:
    """`groups` is a field's name, or a value for each row."""
    is_field = isinstance(groups, str)
    values = table.field(groups) if is_field else as_rows("groups", groups, text=True)
    if values.shape not in ((len(table),), (len(table), 1)):
        raise ValueError(
            f"groups has shape {values.shape}, and there are {len(table):,} rows. Give each one "
            "value."
        )
    return values


def _by_group(
    table: Table, groups: Any, shares: list[int], key: int | None, labels: Rows | None
) -> Array:
    """Each row's side. Each group in turn goes where the most is still missing of its classes."""
    codes, sizes = numbered(group_values(table, groups))
    if len(sizes) < len(shares):
        raise ValueError(
            f"cannot part {counted(len(sizes), 'group')} {len(shares)} ways. Use smaller groups."
        )
    kinds, totals = _strata(labels, len(table))
    cells, counts = np.unique(codes.astype(np.int64) * len(totals) + kinds, return_counts=True)
    edges = cells.searchsorted(np.arange(len(sizes) + 1) * len(totals))
    due = np.outer(np.divide(shares, sum(shares)), totals)
    placed = np.zeros_like(due)
    if key is None:
        order = np.argsort(-sizes, kind="stable")
    else:
        order = Permutation(len(sizes), key).table()
    sides = np.empty(len(sizes), np.min_scalar_type(len(shares)))
    unused = set(range(len(shares)))
    for left, group in zip(range(len(order), 0, -1), order.tolist(), strict=True):
        of_group = slice(edges[group], edges[group + 1])
        classes, added = cells[of_group] % len(totals), counts[of_group]
        fullness = (placed[:, classes] + added / 2) / due[:, classes]
        side = int((fullness @ added).argmin())
        if left == len(unused) and side not in unused:  # no side may stay empty
            side = min(unused)
        sides[group] = side
        placed[side, classes] += added
        unused.discard(side)
    return np.asarray(sides[codes])


def _first_count(at: Any, length: int) -> int:
    if isinstance(at, float | np.floating):
        if not 0 <= at <= 1:
            raise ValueError(f"a fraction to split at lies between 0 and 1, and {at} does not.")
        return round(float(at) * length)
    if np.ndim(at):
        raise TypeError(
            f"split takes one count or fraction, not {at}. For three parts, split twice."
        )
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
    codes, sizes = _strata(labels, length)
    quotas, remainders = np.divmod(sizes * count, max(1, length))
    # The classes that rounding down cost the most make up the count.
    quotas[np.argsort(-remainders, kind="stable")[: count - quotas.sum()]] += 1
    mask = np.zeros(length, bool)
    for rows in _candidates(length, key):
        for code, places in joined.groups(codes[rows]):
            taken = places[: quotas[code]]
            mask[rows[taken]] = True
            quotas[code] -= len(taken)
        if not quotas.any():
            break
    return mask


def _strata(labels: Rows | None, length: int) -> tuple[Array, Indices]:
    """Without labels, all rows are of one class."""
    return numbered(labels) if labels else (np.zeros(length, np.uint8), np.array([length]))


def numbered(values: Rows) -> tuple[Array, Indices]:
    """Each row's place among the distinct values in sorted order, and how often each occurs."""
    distinct = np.unique(np.concatenate([np.unique(piece) for piece in values.pieces()]))
    codes = np.empty(len(values), np.min_scalar_type(len(distinct)))
    sizes, first = np.zeros(len(distinct), np.int64), 0
    places = {text: n for n, text in enumerate(distinct.tolist())} if values.is_text else {}
    for piece in values.pieces():
        if values.is_text:
            found = np.array([places[text] for text in piece.tolist()])
        else:
            found = distinct.searchsorted(piece.ravel())
        codes[first : first + len(piece)] = found
        sizes += np.bincount(found, minlength=len(distinct))
        first += len(piece)
    return codes, sizes


def _check_classes(verb: str, first: Table, second: Table) -> None:
    """Warn of a class that lies on one side only, where chance would not have left it so."""
    if first.labels is None or first.labels.shape[1:] not in ((), (1,)):
        return
    counts = [
        value_counts(side.columns[LABELS].pieces(), _MOST_CLASSES) for side in (first, second)
    ]
    if not all(counts):
        return
    lopsided = [
        label
        for side, other in (counts, counts[::-1])
        for label, count in side.items()
        if label not in other and count * min(1, other.total() / side.total()) >= _TELLING_ROWS
    ]
    if lopsided:
        warn(
            f"{verb}() leaves the classes {listed(sorted(lopsided))} wholly on one side, because "
            "the rows are ordered by class. Pass shuffle=True or stratify=True."
        )
