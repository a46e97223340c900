"""The difference between two datasets, with rows matched by their pixels."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mnist_store._audit import duplicates
from mnist_store._base.text import printable
from mnist_store._rows.base import Array, Indices, Rows
from mnist_store._table.classes import Classes
from mnist_store._table.indexing import in_pieces
from mnist_store._table.table import LABELS, Splits, Table
from mnist_store._verify import mismatches

_MOST_TOLD = 10
_NONE = np.empty(0, np.int64)


class Change(NamedTuple):
    """The differences in one split."""

    added: Indices = _NONE
    removed: Indices = _NONE
    relabelled: Indices = _NONE
    were: Indices = _NONE
    """The old number of each relabelled row."""
    fields: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def is_any(self) -> bool:
        rows = len(self.added) + len(self.removed) + len(self.relabelled)
        return bool(rows or self.fields or self.notes)


class _BySplit(dict[str, list[Any]]):
    def __missing__(self, split: str) -> list[Any]:
        return []


class Diff:
    """What `diff` found. It is false if there is no difference, and prints as a summary.

    Each property maps the splits where there is something to tell to a list.

    >>> train = mnist_store.fetch("sample")["train"]
    >>> found = mnist_store.diff(train.select(slice(998)), train)
    >>> bool(found), found.added
    (True, {'train': [998, 999]})
    """

    def __init__(self, old: Splits, new: Splits) -> None:
        self._old, self._new = old, new
        changes = {name: _compared(old.get(name), new.get(name)) for name in {**old, **new}}
        self._changes = {name: change for name, change in changes.items() if change.is_any}

    def _of(self, kind: str) -> dict[str, list[Any]]:
        found = {split: getattr(change, kind) for split, change in self._changes.items()}
        return _BySplit({split: np.asarray(at).tolist() for split, at in found.items() if len(at)})

    @property
    def added(self) -> dict[str, list[int]]:
        """The rows of `b` that `a` lacks."""
        return self._of("added")

    @property
    def removed(self) -> dict[str, list[int]]:
        """The rows of `a` that `b` lacks."""
        return self._of("removed")

    @property
    def relabelled(self) -> dict[str, list[int]]:
        """The rows of `b` that have another label in `a`."""
        return self._of("relabelled")

    @property
    def fields(self) -> dict[str, list[str]]:
        """The fields that only one has, or that differ in a row which both have."""
        return self._of("fields")

    def __bool__(self) -> bool:
        return bool(self._changes)

    def __repr__(self) -> str:
        lines = (line for split in self._changes for line in self._lines(split))
        return "\n".join(map(printable, lines)) or "No difference."

    def _lines(self, split: str) -> Iterator[str]:
        change = self._changes[split]
        counts = {kind: len(getattr(change, kind)) for kind in ("relabelled", "added", "removed")}
        summary = [f"{count:,} {kind}" for kind, count in counts.items() if count]
        summary += [f"the field {name!r} differs" for name in change.fields]
        yield f"{split}: {', '.join([*summary, *change.notes])}"
        for old_row, row, text in _relabellings(self, split, _MOST_TOLD):
            place = f"row {row}" if row == old_row else f"new row {row} (old row {old_row})"
            yield f"  relabelled  {place}: {text}"
        if counts["relabelled"] > _MOST_TOLD:
            yield f"  relabelled  and {counts['relabelled'] - _MOST_TOLD:,} more"
        for kind, side in ("added", "new"), ("removed", "old"):
            if count := counts[kind]:
                rows = ", ".join(map(str, getattr(change, kind)[:_MOST_TOLD]))
                more = f" and {count - _MOST_TOLD:,} more" if count > _MOST_TOLD else ""
                yield f"  {kind:<12}{side} {'row' if count == 1 else 'rows'} {rows}{more}"


def _relabellings(found: Diff, split: str, most: int) -> Iterator[tuple[int, int, str]]:
    """The first relabelled rows: the old number, the new one, and both labels."""
    change = found._changes[split]
    old_rows, rows = change.were[:most], change.relabelled[:most]
    if len(rows):
        olds = Classes(found._old[split]).captions(old_rows)
        news = Classes(found._new[split]).captions(rows)
        for old_row, row, old, new in zip(old_rows, rows, olds, news, strict=True):
            yield old_row, row, f"{old} -> {new}"


def changed_rows(found: Diff, most: int) -> Iterator[tuple[Table, int, list[str]]]:
    """The first of each kind, with the lines of a caption."""
    for split, change in found._changes.items():
        for _, row, text in _relabellings(found, split, most):
            yield found._new[split], row, [f"{split} new {row}", text]
        for kind, side, splits in ("added", "new", found._new), ("removed", "old", found._old):
            for row in getattr(change, kind)[:most]:
                yield splits[split], row, [f"{split} {side} {row}", kind]


def _compared(old: Table | None, new: Table | None) -> Change:
    if old is None:
        count = 0 if new is None else len(new)
        return Change(added=np.arange(count), notes=("the split is new",))
    if new is None:
        return Change(removed=np.arange(len(old)), notes=("the split is gone",))
    olds, news = _matched(old, new)
    relabelled = _NONE
    if old.labels is not None and new.labels is not None:
        relabelled = _differing(old.labels, new.labels, olds, news)
    fields = mismatches.unshared_columns(old.fields, new.fields)
    for name, rows in old.fields.items():
        if name in new.fields and len(_differing(rows, new.fields[name], olds, news)):
            fields.add(name)
    return Change(
        added=_rest(len(new), news),
        removed=_rest(len(old), olds),
        relabelled=news[relabelled],
        were=olds[relabelled],
        fields=tuple(sorted(fields)),
        notes=tuple(_notes(old, new, olds)),
    )


def _notes(old: Table, new: Table, olds: Indices) -> Iterator[str]:
    """The differences that belong to no single row. `olds` are the matched rows, in new order."""
    if (np.diff(olds) < 0).any():
        yield "the order differs"
    if mismatches.of_classes(old, new).names:
        yield "the class names differ"
    if LABELS in mismatches.unshared_columns(old.columns, new.columns):
        yield "only one has labels"
    for name, rows in old.columns.items():
        if name in new.columns:
            mismatch = mismatches.of_columns(rows, new.columns[name])
            if mismatch.dtype or mismatch.row_shape:
                yield f"the {name} have another type or shape"


def _rest(count: int, taken: Indices) -> Indices:
    is_left = np.ones(count, bool)
    is_left[taken] = False
    return np.flatnonzero(is_left)


def _shared(old: Any, new: Any) -> Array:
    """Which rows lie in a shard that both arrays have in the same place, and so need no reading."""
    is_shared = np.zeros(max(len(old), len(new)), bool)
    if not (hasattr(old, "shard_infos") and hasattr(new, "shard_infos")):
        return is_shared
    mismatch = mismatches.of_columns(old, new)
    if mismatch.row_shape or mismatch.dtype:
        return is_shared
    for which, (ours, theirs) in enumerate(zip(old.shard_infos, new.shard_infos, strict=False)):
        rows = old.sharding.rows_of(which)
        if ours == theirs and rows == new.sharding.rows_of(which):
            is_shared[rows.start : rows.stop] = True
    return is_shared


def _matched(old: Table, new: Table) -> tuple[Indices, Indices]:
    """Pairs of equal images, by the new row. If rows moved, copies pair by their labels first."""
    if mismatches.of_columns(old.images, new.images).row_size:
        return _NONE, _NONE
    same = np.flatnonzero(_shared(old.images, new.images))
    partners, tables = np.full(len(new), -1, np.int64), (old, new)
    partners[same] = same
    rows = [_rest(len(table), same) for table in tables]
    dtype = np.result_type(old.images.dtype, new.images.dtype)
    hashes = [duplicates.digests(t.images, at, dtype) for t, at in zip(tables, rows, strict=True)]

    def pair(old_keys: Array, new_keys: Array) -> None:
        """Those that find no partner stay in `rows` and `hashes`."""
        found = _paired(old_keys, new_keys)
        partners[rows[1][found[1]]] = rows[0][found[0]]
        for side, taken in enumerate(found):
            left = _rest(len(rows[side]), taken)
            rows[side], hashes[side] = rows[side][left], hashes[side][left]

    has_moved = not np.array_equal(hashes[0], hashes[1][: len(hashes[0])])
    if has_moved and old.labels is not None and new.labels is not None and _has_repeats(hashes):
        pair(
            hashes[0] ^ duplicates.digests(old.labels, rows[0], np.float64),
            hashes[1] ^ duplicates.digests(new.labels, rows[1], np.float64),
        )
    pair(*hashes)
    news = np.flatnonzero(partners >= 0)
    return partners[news], news


def _has_repeats(hashes: list[Array]) -> bool:
    return any((np.diff(np.sort(side)) == 0).any() for side in hashes)


def _paired(old: Array, new: Array) -> tuple[Indices, Indices]:
    """The places of equal keys. Rows that are equal from the start or the end stay together."""
    head = _equal_from_start(old, new)
    tail = _equal_from_start(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    old_order, new_order = np.argsort(old, kind="stable"), np.argsort(new, kind="stable")
    olds, news = old[old_order], new[new_order]
    # The k-th copy of a key among the new goes with its k-th copy among the old.
    copy_numbers = np.arange(len(news)) - news.searchsorted(news)
    wanted = olds.searchsorted(news) + copy_numbers
    is_found = wanted < olds.searchsorted(news, "right")
    middles = old_order[wanted[is_found]], new_order[is_found]
    first, second = (
        np.concatenate([np.arange(head), head + middle, head + len(side) + np.arange(tail)])
        for side, middle in zip((old, new), middles, strict=True)
    )
    return first, second


def _equal_from_start(old: Array, new: Array) -> int:
    return int(np.append(old[: len(new)] == new[: len(old)], False).argmin())


def _differing(old: Rows, new: Rows, olds: Indices, news: Indices) -> Indices:
    """The places of the pairs whose values differ."""
    places = np.flatnonzero((olds != news) | ~_shared(old, new)[news])
    mismatch = mismatches.of_columns(old, new)
    if mismatch.text or mismatch.row_size:
        return places
    found = [_NONE]
    for part in in_pieces(places, mismatches.rows_per_piece(old, new)):
        is_unequal = mismatches.unequal_rows(old.gather(olds[part]), new.gather(news[part]))
        found.append(part[is_unequal])
    return np.concatenate(found)
