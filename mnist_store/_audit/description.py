"""The findings in words and plain data, which the terminal, a notebook and the page present.

Texts hold the user's own names as they are, so whoever shows them must escape them.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mnist_store._audit.findings import WEAK_AGREEMENT, Findings
from mnist_store._audit.labels import label_ids
from mnist_store._base.errors import CorruptDataError
from mnist_store._base.text import counted, row_ranges
from mnist_store._rows.base import Indices
from mnist_store._table.classes import Classes, title_of
from mnist_store._table.table import PATH, Splits, Table

# By key: the title, what is counted, and the explanation.
_KINDS = {
    "duplicates": ("Duplicates", "group", "Images with equal pixels"),
    "leaks": ("Leaks", "group", "Equal images in more than one split"),
    "conflicts": ("Conflicts", "group", "Equal images with different labels"),
    "blank": ("Blank", "image", "Images of one colour"),
    "near_duplicates": ("Near copies", "group", "The same picture, slightly changed"),
    "near_leaks": ("Near leaks", "group", "Near copies in more than one split"),
    "similar": ("Similar", "pair", "Pairs across splits to look through, the likeliest copy first"),
    "doubtful": ("Doubtful", "label", "Labels that a model disputes, the most doubtful first"),
    "outliers": ("Outliers", "image", "Images unlike any other, the oddest first"),
}
_JUDGES = {
    "pixels": "A model of the pixels",
    "embeddings": "A model of the embeddings",
    "predictions": "The field 'prediction'",
}
_MOST_CLASSES_NAMED = 12


class Member(NamedTuple):
    """A row of a finding."""

    split: str
    row: int
    label: str
    """As a caption, which is empty without labels."""
    file: str | None
    """The picture's file, if the split has the field `path`."""

    @property
    def name(self) -> str:
        return f"{self.split} {self.row}" + (f" ({self.file})" if self.file else "")


class Suggestion(NamedTuple):
    value: Any
    title: str


class Item(NamedTuple):
    """One finding: a group, a pair, or a single row."""

    size: int
    """How many rows it has. `members` may hold fewer."""
    members: list[Member]
    remark: str = ""
    """What there is to say beyond its rows."""
    score: float | None = None
    suggestion: Suggestion | None = None
    """For a doubtful label."""
    nearest: Member | None = None
    """For an outlier: the image that is most like it."""


@dataclass(frozen=True)
class Kind:
    key: str
    """The name of the member of `Audit` that lists these."""
    title: str
    noun: str
    explanation: str
    count: int
    item: Callable[[int, int | None], Item]
    """From a finding's number, and the most members that are wanted."""

    @property
    def amount(self) -> str:
        return counted(self.count, self.noun) if self.count else "none"

    def items(
        self, start: int = 0, stop: int | None = None, most_members: int | None = None
    ) -> list[Item]:
        """They are made on request, for there may be millions."""
        return [self.item(number, most_members) for number in range(self.count)[start:stop]]


@dataclass(frozen=True)
class Description:
    summary: list[str]
    """Sentences on what was read, the classes that a split lacks, and how good the judge is."""
    notes: list[str]
    """Sentences on what was left out or could not be looked for. Python warns of these."""
    verdict: str
    kinds: dict[str, Kind]
    files: Callable[[], dict[str, dict[int, str]]]
    """By split and row, the file of each picture that is in a finding."""


def describe(found: Findings, splits: Splits) -> Description:
    items, kinds = _Items(found, splits), {}
    for key, count in found.counts().items():
        kinds[key] = Kind(key, *_KINDS[key], count, partial(items.item, key))
    notes = [*_unreadable(found), *found.notes]
    summary = list(_summary(found, items.names))
    return Description(summary, notes, _verdict(found), kinds, items.files)


def _summary(found: Findings, names: dict[int, str]) -> Iterator[str]:
    count = int(found.starts[-1]) - len(found.unreadable)
    yield f"Read {counted(count, 'image')} in {', '.join(found.splits)}."
    for split, count in found.unlabelled.items():
        yield (
            f"In {split}, the label -1 is taken as no label yet, which leaves "
            f"{counted(count, 'row')} out of the checks on labels."
        )
    for split, labels in found.missing_classes.items():
        titles = ", ".join(title_of(label, names) for label in labels[:_MOST_CLASSES_NAMED])
        rest = len(labels) - _MOST_CLASSES_NAMED
        yield f"{split} has no row of class {titles}{f' and {rest:,} more' if rest > 0 else ''}."
    if found.agreement is None:
        return
    yield f"{_JUDGES[found.judge]} agrees with {found.agreement:.1%} of the labels."
    if found.agreement < WEAK_AGREEMENT:
        advice = "For photographs, name a pretrained model with --model, or model= in Python."
        if found.judge == "embeddings":
            advice = "Try another --model, or --deep alone: pixels can judge centred shapes better."
        yield (
            "That is a weak judge, unless very many labels are wrong, so only its surest doubts "
            f"are listed. {advice}"
        )


def _unreadable(found: Findings) -> Iterator[str]:
    parts = np.split(found.unreadable, found.unreadable.searchsorted(found.starts[1:-1]))
    for split, start, part in zip(found.splits, found.starts, parts, strict=False):
        if len(part):
            runs = np.split(part - start, np.flatnonzero(np.diff(part) > 1) + 1)
            rows = row_ranges(range(run[0], run[-1] + 1) for run in runs)
            yield f"In {split}, {rows} cannot be read, and were left out. verify says why."


def _verdict(found: Findings) -> str:
    if any(map(found.counts().get, ("leaks", "conflicts", "near_leaks"))):
        return "FAILED: there are leaks or conflicts"
    if not found.is_ok:
        return f"FAILED: {counted(len(found.unreadable), 'row')} cannot be read"
    if found.is_deep:
        return "OK: no leaks, exact or near, and no conflicts"
    return "OK: no exact leaks or conflicts. --deep looks for near copies and wrong labels."


class _Items:
    def __init__(self, found: Findings, splits: Splits) -> None:
        self._found, self._tables = found, splits
        self._classes = {split: Classes(table) for split, table in splits.items()}
        self.names: dict[int, str] = {}
        for table in splits.values():
            self.names = table.names | self.names

    def item(self, kind: str, number: int, most_members: int | None) -> Item:
        found = self._found
        rows = found.finding(kind, number)
        item = Item(len(rows), self._members(self._sample(rows, most_members)))
        if kind == "doubtful":
            value = found.classes[found.doubtful.others[number]]
            suggestion = Suggestion(value, title_of(value, self.names))
            remark = f"{item.members[0].label}, but looks like {suggestion.title}"
            score = float(found.doubtful.scores[number])
            return item._replace(remark=remark, score=score, suggestion=suggestion)
        if kind == "outliers":
            score = float(found.outliers.scores[number])
            (nearest,) = self._members(found.outliers.others[[number]])
            remark = f"{score:.1f} times as far from any other"
            return item._replace(remark=remark, score=score, nearest=nearest)
        if kind == "similar":
            score = float(found.similar.scores[number])
            return item._replace(remark=f"score {score:.2f}", score=score)
        return item

    def files(self) -> dict[str, dict[int, str]]:
        found, files = self._found, dict[str, dict[int, str]]()
        if any(PATH in table.fields for table in self._tables.values()):
            singles = found.blank, found.doubtful.rows, found.outliers.rows
            rows = np.concatenate(
                [found.members, *singles, found.similar.rows, found.similar.others]
            )
            for split, row in found.places(np.unique(rows)):
                if file := _file(self._tables[split], row):
                    files.setdefault(split, {})[row] = file
        return files

    def _sample(self, rows: Indices, most: int | None) -> Indices:
        """First one row of each split and label, so that the odd one of a group is seen."""
        if most is None or len(rows) <= most:
            return rows
        owners = self._found.starts.searchsorted(rows, "right")
        labels, _ = label_ids(list(self._tables.values()), self._found.starts, np.sort(rows))
        of_labels = np.unique(np.stack([owners, labels], 1), axis=0, return_index=True)[1]
        of_splits = np.unique(owners, return_index=True)[1]
        places = list(dict.fromkeys([*of_splits, *of_labels, *range(most)]))
        return np.sort(rows[places[:most]])

    def _members(self, rows: Indices) -> list[Member]:
        members = []
        for split, row in self._found.places(rows):
            (label,) = self._classes[split].captions(np.array([row]))
            members.append(Member(split, row, label, _file(self._tables[split], row)))
        return members


def _file(table: Table, row: int) -> str | None:
    paths = table.fields.get(PATH)
    if paths is not None and paths.is_text:
        with suppress(CorruptDataError):  # the finding holds without its file's name
            return str(paths.row(row)) or None
    return None
