"""What is wrong with a dataset's content, as opposed to its files."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from mnist_store._base.errors import warn
from mnist_store._base.progress import Advance
from mnist_store._base.text import listed
from mnist_store._inspect import duplicates
from mnist_store._inspect.classes import Classes
from mnist_store._ops.views import Reshape
from mnist_store._rows.base import Array, Indices, Rows
from mnist_store._rows.joined import Joined
from mnist_store._rows.views import transformed
from mnist_store._table.table import Splits, Table

Place: TypeAlias = tuple[str, int]
"""A split and a row in it."""

_UNLABELLED = -1
_LABELS_AT_ONCE = 2**18


@dataclass(frozen=True)
class Findings:
    """In arrays, for there may be millions. Rows count through all splits, end to end."""

    splits: list[str]
    starts: Indices
    members: Indices
    """The rows of all groups of equal images. Group `k` is from `edges[k]` to `edges[k + 1]`."""
    edges: Indices
    groups: dict[str, Indices]
    """The numbers of the groups that are `duplicates`, `leaks` and `conflicts`."""
    blank: Indices
    missing_classes: dict[str, list[Any]]

    def places(self, rows: Indices) -> list[Place]:
        owners = self.starts.searchsorted(rows, "right") - 1
        own = rows - self.starts[owners]
        return [(self.splits[n], row) for n, row in zip(owners.tolist(), own.tolist(), strict=True)]

    def group(self, number: int) -> Indices:
        return self.members[self.edges[number] : self.edges[number + 1]]


class Audit:
    """What `audit` found. A finding names a row as `(split, row)`.

    >>> train = mnist_store.fetch("sample")["train"]
    >>> found = mnist_store.audit({"train": train, "test": train.select([8])})
    >>> found.ok, found.leaks
    (False, [[('train', 8), ('test', 0)]])
    >>> len(train.select(found.distinct["train"]))
    999
    """

    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    @property
    def ok(self) -> bool:
        """Whether there is no leak and no conflict."""
        return not any(len(self._findings.groups[kind]) for kind in ("leaks", "conflicts"))

    @cached_property
    def duplicates(self) -> list[list[Place]]:
        """The groups of rows with equal pixels."""
        return self._groups("duplicates")

    @cached_property
    def leaks(self) -> list[list[Place]]:
        """The groups that lie in more than one split."""
        return self._groups("leaks")

    @cached_property
    def conflicts(self) -> list[list[Place]]:
        """The groups whose rows differ in label."""
        return self._groups("conflicts")

    @cached_property
    def blank(self) -> list[Place]:
        """The images that are all one colour."""
        return self._findings.places(self._findings.blank)

    @property
    def missing_classes(self) -> dict[str, list[Any]]:
        """By split, the labels that are named or used elsewhere, but that none of its rows has."""
        return self._findings.missing_classes

    @cached_property
    def distinct(self) -> dict[str, Array]:
        """By split, a mask for `select` that keeps one row of each group.

        It is the first in the last split that has one, so a leak leaves `train`, not `test`.
        """
        found = self._findings
        last_splits = found.starts.searchsorted(found.members[found.edges[1:] - 1], "right") - 1
        floors = np.repeat(found.starts[last_splits], np.diff(found.edges))
        candidates = np.where(found.members >= floors, found.members, found.starts[-1])
        is_kept = np.ones(found.starts[-1], bool)
        is_kept[found.members] = False
        is_kept[np.minimum.reduceat(candidates, found.edges[:-1])] = True
        return dict(zip(found.splits, np.split(is_kept, found.starts[1:-1]), strict=True))

    def __repr__(self) -> str:
        counts = {**self._findings.groups, "blank": self._findings.blank}
        return f"<Audit: {', '.join(f'{kind} {len(own):,}' for kind, own in counts.items())}>"

    def _groups(self, kind: str) -> list[list[Place]]:
        found = self._findings
        return [found.places(found.group(number)) for number in found.groups[kind]]


def findings_of(audit: Audit) -> Findings:
    return audit._findings


def examine(splits: Splits, advance: Advance) -> Findings:
    tables = list(splits.values())
    starts = np.cumsum([0, *map(len, tables)])
    rows, leaders, blank = _compare(splits, starts, advance)
    order = np.argsort(leaders, kind="stable")
    members = rows[order]
    edges = np.append(np.flatnonzero(members == leaders[order]), len(members))
    del leaders

    first, last = (starts.searchsorted(members[at], "right") for at in (edges[:-1], edges[1:] - 1))
    labels = _label_ids(tables, starts, rows)[order]
    highest = np.maximum.reduceat(labels, edges[:-1])
    labels[labels == _UNLABELLED] = np.iinfo(labels.dtype).max
    groups = {
        "duplicates": np.arange(len(edges) - 1),
        "leaks": np.flatnonzero(first != last),
        "conflicts": np.flatnonzero(np.minimum.reduceat(labels, edges[:-1]) < highest),
    }
    return Findings(list(splits), starts, members, edges, groups, blank, _missing_classes(splits))


def _compare(splits: Splits, starts: Indices, advance: Advance) -> list[Indices]:
    """The rows that equal another, the first that each equals, and the blank ones."""
    tables = list(splits.values())
    results = []
    for numbers in _comparable(splits):
        found, own_starts = _compare_alike([tables[n] for n in numbers], advance)
        if len(numbers) == len(tables):
            return found
        shifts = starts[numbers] - own_starts
        results.append([own + shifts[own_starts.searchsorted(own, "right") - 1] for own in found])
    rows, leaders, blank = (
        np.concatenate([np.empty(0, np.int64), *(own[n] for own in results)]) for n in range(3)
    )
    order = np.argsort(rows)
    return [rows[order], leaders[order], np.sort(blank)]


def _compare_alike(tables: list[Table], advance: Advance) -> tuple[list[Indices], Indices]:
    """The same for these tables alone, and the row at which each begins."""
    dtype = np.result_type(*(table.images.dtype for table in tables))
    parts = [_as_type(table.images, dtype) for table in tables]
    flat = Reshape((parts[0].row_bytes // dtype.itemsize,))
    whole = Joined([transformed(part, flat) for part in parts])
    hashes, starts = np.empty(len(whole), np.uint64), whole.starts[:-1]
    blank = [
        start + duplicates.scan(part, table.channel_axis, hashes[start:], advance)
        for table, part, start in zip(tables, parts, starts, strict=True)
    ]
    return [*duplicates.equals(whole, hashes), np.concatenate(blank)], starts


def _comparable(splits: Splits) -> list[list[int]]:
    """The splits, by their places, in sets whose images could be equal."""
    sets: dict[int, list[int]] = {}
    forms: dict[tuple[object, ...], str] = {}
    for number, (name, table) in enumerate(splits.items()):
        if table.images.nbytes:
            sets.setdefault(table.images.row_bytes // table.images.dtype.itemsize, []).append(
                number
            )
            shape = tuple(size for size in table.image_shape if size != 1)
            forms.setdefault((shape, table.images.dtype.kind == "f"), name)
    if len(forms) > 1:
        warn(
            f"The images of {listed(forms.values())} differ in shape or type, so a leak between "
            "them is found only if the values are the same, in the same order. Make them alike "
            "with views such as resize() or to_uint8()."
        )
    return list(sets.values())


def _as_type(images: Rows, dtype: np.dtype[Any]) -> Rows:
    return (
        images if images.dtype == dtype else transformed(images, partial(np.asarray, dtype=dtype))
    )


def _label_ids(tables: list[Table], starts: Indices, rows: Indices) -> Array:
    """A number for each row's label. Named classes are the same if their names are."""
    ids, known = np.full(len(rows), _UNLABELLED, np.int32), dict[object, int]()
    by_name = all(table.classes for table in tables if table.labels is not None)
    bounds = rows.searchsorted(starts)
    for table, start, low, high in zip(tables, starts, bounds, bounds[1:], strict=False):
        if table.labels is None:
            continue
        classes = Classes(table.labels, table.classes if by_name else None)
        step = min(_LABELS_AT_ONCE, table.labels.rows_in(8 * _LABELS_AT_ONCE))
        for places in (slice(n, min(n + step, high)) for n in range(low, high, step)):
            own = classes.of(table.labels.gather(rows[places] - start))
            values, inverse = np.unique(own, axis=0 if own.ndim > 1 else None, return_inverse=True)
            keys = (tuple(v) if own.ndim > 1 else classes.names.get(v, v) for v in values.tolist())
            ids[places] = np.array([known.setdefault(k, len(known)) for k in keys])[inverse.ravel()]
    return ids


def _missing_classes(splits: Splits) -> dict[str, list[Any]]:
    counts = {
        name: Classes(table.labels, table.classes).counts()
        for name, table in splits.items()
        if table.labels is not None and (table.labels.dtype.kind != "f" or table.labels.shape[1:])
    }
    classes = sorted({value for own in counts.values() for value in own if value >= 0})
    missing = {name: [v for v in classes if not own.get(v)] for name, own in counts.items() if own}
    return {name: values for name, values in missing.items() if values}
