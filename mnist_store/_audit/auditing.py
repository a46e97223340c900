"""What is wrong with a dataset's content, as opposed to its files."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from mnist_store._audit import duplicates
from mnist_store._base.progress import Advance
from mnist_store._base.text import listed
from mnist_store._rows.base import Array, Indices
from mnist_store._rows.joined import Joined
from mnist_store._rows.views import transformed
from mnist_store._table.classes import Classes
from mnist_store._table.images import unnormalized
from mnist_store._table.table import IMAGES, Splits, Table
from mnist_store._transforms.views import Reshape

if TYPE_CHECKING:
    from PIL.Image import Image

Place: TypeAlias = tuple[str, int]
"""A split and a row in it."""

_UNLABELLED, _MOST_SHOWN = -1, 30
_LABELS_AT_ONCE = 2**18


class Ranked(NamedTuple):
    """The highest score comes first."""

    rows: Indices = np.empty(0, np.int64)
    scores: Array = np.empty(0)
    others: Indices = np.empty(0, np.int64)
    """For a label, the class that is suggested. For an outlier, its nearest row."""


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
    notes: tuple[str, ...] = ()
    """What could not be looked for."""
    is_deep: bool = False
    """If so, `groups` has `near_duplicates` and `near_leaks` too, and the rest is filled in."""
    doubtful: Ranked = field(default_factory=Ranked)
    labels: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    """Those of the doubtful rows. Like the suggestions, they are places in `classes`."""
    classes: list[Any] = field(default_factory=list)
    outliers: Ranked = field(default_factory=Ranked)

    @property
    def singles(self) -> dict[str, Indices]:
        """The kinds of finding that are one row each."""
        ranked = {"doubtful": self.doubtful.rows, "outliers": self.outliers.rows}
        return {"blank": self.blank} | (ranked if self.is_deep else {})

    def counts(self) -> dict[str, int]:
        return {kind: len(values) for kind, values in (self.groups | self.singles).items()}

    def finding(self, kind: str, number: int) -> Indices:
        """Its rows."""
        if kind in self.singles:
            return self.singles[kind][[number]]
        group = self.groups[kind][number]
        return self.members[self.edges[group] : self.edges[group + 1]]

    def suggestion(self, number: int) -> Any:
        return self.classes[self.doubtful.others[number]]

    def places(self, rows: Indices) -> list[Place]:
        owners = self.starts.searchsorted(rows, "right") - 1
        pairs = zip(owners.tolist(), (rows - self.starts[owners]).tolist(), strict=True)
        return [(self.splits[owner], row) for owner, row in pairs]


class Audit:
    """What `audit` found. A finding names a row as `(split, row)`.

    >>> train = mnist_store.fetch("sample")["train"]
    >>> found = mnist_store.audit({"train": train, "test": train.select([8])})
    >>> found.ok, found.leaks
    (False, [[('train', 8), ('test', 0)]])
    >>> len(train.select(found.distinct["train"]))
    999
    """

    def __init__(self, findings: Findings, splits: Splits) -> None:
        self._findings, self._splits = findings, splits

    @property
    def ok(self) -> bool:
        """Whether there is no leak and no conflict, and after a deep audit no near leak."""
        return not any(map(self._findings.counts().get, ("leaks", "conflicts", "near_leaks")))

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
    def near_duplicates(self) -> list[list[Place]]:
        """After a deep audit: the groups of rows that are the same picture, slightly changed."""
        return self._groups("near_duplicates")

    @cached_property
    def near_leaks(self) -> list[list[Place]]:
        """Those of them that lie in more than one split."""
        return self._groups("near_leaks")

    @cached_property
    def doubtful(self) -> list[tuple[str, int, Any, Any, float]]:
        """After a deep audit: `(split, row, label, suggested, score)`, the most doubtful first."""
        found = self._check_deep()
        rows, scores, others = found.doubtful
        return [
            (*place, found.classes[label], found.classes[other], score)
            for place, label, other, score in zip(
                found.places(rows), found.labels, others, scores.tolist(), strict=True
            )
        ]

    @cached_property
    def outliers(self) -> list[tuple[str, int, float]]:
        """After a deep audit: `(split, row, score)` of odd images, the oddest first."""
        rows, scores, _ = self._check_deep().outliers
        places = self._findings.places(rows)
        return [(*place, score) for place, score in zip(places, scores.tolist(), strict=True)]

    def show(self, kind: str) -> "Image":
        """The first findings of one kind as a contact sheet, with their splits and row numbers.

        Args:
            kind: The name of a finding, such as `"leaks"` or `"doubtful"`.

        >>> train = mnist_store.fetch("sample")["train"]
        >>> found = mnist_store.audit({"train": train, "test": train.select([8])})
        >>> found.show("leaks").save("leaks.png")
        """
        from mnist_store._render import sheet

        found, tiles = self._findings, []
        if not (count := found.counts().get(kind)):
            raise ValueError(f"there are no findings of the kind {kind!r} in {self!r}.")
        classes = {split: Classes(table) for split, table in self._splits.items()}
        for number in range(min(count, _MOST_SHOWN if kind in found.groups else 2 * _MOST_SHOWN)):
            for split, row in telling(found, self._splits, found.finding(kind, number), 4):
                lines = [f"{split} {row}", *classes[split].captions(np.array([row]))]
                if kind in found.groups:
                    lines.append(f"group {number}")
                elif kind == "doubtful":
                    lines.append(f"-> {classes[split].title(found.suggestion(number))}")
                tiles.append(sheet.Tile(self._splits[split], row, lines))
        return sheet.drawn(tiles)

    def _check_deep(self) -> Findings:
        if not self._findings.is_deep:
            raise ValueError("that was not looked for. Use audit(..., deep=True), or --deep.")
        return self._findings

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

        A row with a label stays before one without. Then it stays in `test` before `validation`,
        and in any other split before `train`. Among other splits, the last one keeps it.
        """
        found, total = self._findings, self._findings.starts[-1]
        claims = [{"train": 0, "validation": 2, "test": 3}.get(name, 1) for name in found.splits]
        split_ranks = np.argsort(np.argsort(claims, kind="stable")[::-1])
        owners = found.starts.searchsorted(found.members, "right") - 1
        ranks = split_ranks[owners] + len(claims) * _are_unlabelled(found, self._splits)
        best = np.minimum.reduceat(ranks * total + found.members, found.edges[:-1])
        is_kept, chosen = np.ones(total, bool), np.repeat(best % total, np.diff(found.edges))
        is_kept[found.members[found.members != chosen]] = False
        return dict(zip(found.splits, np.split(is_kept, found.starts[1:-1]), strict=True))

    def __repr__(self) -> str:
        counts = self._findings.counts().items()
        return f"<Audit: {', '.join(f'{kind} {count:,}' for kind, count in counts)}>"

    def _groups(self, kind: str) -> list[list[Place]]:
        found = self._check_deep() if kind.startswith("near") else self._findings
        return [found.places(found.finding(kind, n)) for n in range(len(found.groups[kind]))]


def _are_unlabelled(found: Findings, splits: Splits) -> Array:
    """For each member of a group: whether its split has no labels, or its label is -1."""
    rows, places = np.unique(found.members, return_inverse=True)
    ids, labels = label_ids(list(splits.values()), found.starts, rows)
    missing = [number for number, label in enumerate(labels) if label == -1]
    return np.isin(ids, [_UNLABELLED, *missing])[places]


def findings_of(audit: Audit) -> Findings:
    return audit._findings


def telling(found: Findings, splits: Splits, rows: Indices, most: int) -> list[Place]:
    """Some rows of a group: first one of each split and label, so that the odd one is seen."""
    if len(rows) <= most:
        return found.places(rows)
    owners = found.starts.searchsorted(rows, "right")
    labels, _ = label_ids(list(splits.values()), found.starts, rows)
    firsts = np.unique(np.stack([owners, labels], 1), axis=0, return_index=True)[1]
    of_splits = np.unique(owners, return_index=True)[1]
    return found.places(np.sort(rows[[*dict.fromkeys([*of_splits, *firsts, *range(most)])][:most]]))


def examine(splits: Splits, advance: Advance) -> Findings:
    splits = _of_one_kind(splits)
    tables = list(splits.values())
    starts = np.cumsum([0, *map(len, tables)])
    rows, leaders, blank = _compare(splits, starts, advance)
    order, members, edges, leaks = in_groups(rows, leaders, starts)
    del leaders
    labels = label_ids(tables, starts, rows)[0][order]
    highest = np.maximum.reduceat(labels, edges[:-1])
    labels[labels == _UNLABELLED] = np.iinfo(labels.dtype).max
    groups = {
        "duplicates": np.arange(len(edges) - 1),
        "leaks": leaks,
        "conflicts": np.flatnonzero(np.minimum.reduceat(labels, edges[:-1]) < highest),
    }
    missing, notes = _missing_classes(splits), tuple(_incomparable(splits))
    return Findings(list(splits), starts, members, edges, groups, blank, missing, notes)


def in_groups(rows: Indices, leaders: Indices, starts: Indices) -> tuple[Indices, ...]:
    """The order that groups rows by leader, the `members` and `edges`, and the groups that leak."""
    order = np.argsort(leaders, kind="stable")
    members = rows[order]
    edges = np.append(np.flatnonzero(members == leaders[order]), len(members))
    first, last = (starts.searchsorted(members[at], "right") for at in (edges[:-1], edges[1:] - 1))
    return order, members, edges, np.flatnonzero(first != last)


def _of_one_kind(splits: Splits) -> Splits:
    """Beside bytes, floats are compared as the bytes that they were made from."""
    if not any(table.images.dtype == np.uint8 for table in splits.values()):
        return splits

    def as_bytes(table: Table) -> Table:
        rows = unnormalized(table.images)
        first = rows.span(0, min(len(rows), 16))
        if rows.dtype.kind == "f" and 0 <= first.min(initial=0) <= first.max(initial=0) <= 1:
            rows = transformed(rows, _times_255)
        return table if rows is table.images else table.with_columns({IMAGES: rows})

    return {name: as_bytes(table) for name, table in splits.items()}


def _times_255(batch: Array) -> Array:
    scaled = batch * np.float32(255)
    return np.where(abs(scaled - np.rint(scaled)) < 0.01, np.rint(scaled), scaled)


def _incomparable(splits: Splits) -> Iterator[str]:
    def form(table: Table) -> tuple[object, ...]:
        is_whole = not has_whole or bool((table.images.span(0, 1) % 1 == 0).all())
        return tuple(size for size in table.image_shape if size != 1), is_whole

    has_whole = any(table.images.dtype.kind != "f" for table in splits.values())
    forms = {form(table): name for name, table in splits.items() if table.images.nbytes}
    if len(forms) > 1:
        yield (
            f"The images of {listed(forms.values())} differ in shape or type, so a leak between "
            "them is found only if the values are the same, in the same order. Make them alike "
            "with views such as resize() or to_uint8()."
        )


def _compare(splits: Splits, starts: Indices, advance: Advance) -> list[Indices]:
    """The rows that equal another, the first that each equals, and the blank ones."""
    tables = list(splits.values())
    results = [[np.empty(0, np.int64)] * 3]
    for numbers in _comparable(splits):
        found, begins = _compare_alike([tables[n] for n in numbers], advance)
        if len(numbers) == len(tables):
            return found
        shifts = starts[numbers] - begins
        results.append([rows + shifts[begins.searchsorted(rows, "right") - 1] for rows in found])
    rows, leaders, blank = map(np.concatenate, zip(*results, strict=True))
    order = np.argsort(rows)
    return [rows[order], leaders[order], np.sort(blank)]


def _compare_alike(tables: list[Table], advance: Advance) -> tuple[list[Indices], Indices]:
    """The same for these tables alone, and the row at which each begins."""
    dtype = np.result_type(*(table.images.dtype for table in tables))
    cast = partial(np.asarray, dtype=dtype)
    parts = [t.images if t.images.dtype == dtype else transformed(t.images, cast) for t in tables]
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
    for number, images in enumerate(table.images for table in splits.values()):
        if images.nbytes:
            sets.setdefault(images.row_bytes // images.dtype.itemsize, []).append(number)
    return list(sets.values())


def label_ids(tables: list[Table], starts: Indices, rows: Indices) -> tuple[Array, list[Any]]:
    """A number for each row's label, and a label for each number. Names count before labels."""
    labels: dict[int, Any] = {}
    ids, known = np.full(len(rows), _UNLABELLED, np.int32), dict[object, int]()
    by_name = all(table.classes for table in tables if table.labels is not None)
    bounds = rows.searchsorted(starts)
    for table, start, low, high in zip(tables, starts, bounds, bounds[1:], strict=False):
        if table.labels is None:
            continue
        classes, names = Classes(table), table.names if by_name else {}
        step = min(_LABELS_AT_ONCE, table.labels.rows_in(8 * _LABELS_AT_ONCE))
        for places in (slice(n, min(n + step, high)) for n in range(low, high, step)):
            found = classes.of(table.labels.gather(rows[places] - start))
            axis = None if classes.has_one_a_row else 0
            values, inverse = np.unique(found, axis=axis, return_inverse=True)
            keys = (names.get(v, v) if axis is None else tuple(v) for v in values.tolist())
            numbers = [known.setdefault(key, len(known)) for key in keys]
            ids[places] = np.array(numbers)[inverse.ravel()]
            labels = dict(zip(numbers, values.tolist(), strict=True)) | labels
    return ids, [labels[number] for number in range(len(labels))]


def _missing_classes(splits: Splits) -> dict[str, list[Any]]:
    counts = {
        name: Classes(table).counts()
        for name, table in splits.items()
        if table.labels is not None and (table.labels.dtype.kind != "f" or table.labels.shape[1:])
    }
    classes = sorted({value for sizes in counts.values() for value in sizes if value >= 0})
    missing = {key: [v for v in classes if not has.get(v)] for key, has in counts.items() if has}
    return {name: values for name, values in missing.items() if values}
