"""Marks on one version of a dataset: making them, checking that they fit, and applying them."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mnist_store._base.errors import CorruptDataError
from mnist_store._base.text import counted
from mnist_store._rows.base import Array, Rows
from mnist_store._rows.memory import ArrayRows
from mnist_store._table.classes import PREDICTION, Classes
from mnist_store._table.table import LABELS, Splits, Table
from mnist_store._viewer.mark_store import Action, Mark

UNREADABLE = "unreadable"
_HIGHEST_NEW_CLASS = 2**31 - 1
_CLASS_ROWS = 5


class Choices(NamedTuple):
    """The labels that a split's rows can be given."""

    labels: list[int]
    are_open: bool
    """Whether any other number will do too, as the classes have no names and are not all in use."""


class Marker:
    def __init__(self, splits: Splits, version: str) -> None:
        self._splits, self.version = splits, version
        self._classes = {name: Classes(table) for name, table in splits.items()}
        self._digests: dict[tuple[str, int], str] = {}
        self._objections: dict[Mark, str | None] = {}
        self._old_labels: dict[tuple[str, int], tuple[str, str]] = {}
        self._class_rows: dict[tuple[str, int], str] = {}

    @cached_property
    def choices(self) -> dict[str, Choices]:
        counts = {}
        for name, classes in self._classes.items():
            with suppress(CorruptDataError):
                counts[name] = classes.counts() if classes.has_one_a_row else {}
        found = {int(label) for own in counts.values() for label in own if label % 1 == 0}
        choices = dict.fromkeys(self._splits, Choices([], False))
        for name, own in counts.items():
            classes = self._classes[name]
            if classes.kind == "one-hot":
                choices[name] = Choices(list(range(classes.width)), False)
            elif own and all(label % 1 == 0 for label in own):  # measurements are no classes
                labels = sorted(found - {classes.no_label})
                choices[name] = Choices(labels, classes.no_label in own and not classes.names)
        return choices

    def made(self, split: str, row: int, action: Action, label: int | None = None) -> Mark:
        """To give a row the label that it has is to keep it."""
        if split not in self._splits:
            raise ValueError(f"there is no split {split!r}.")
        count = len(self._splits[split])
        if row not in range(count):
            raise ValueError(f"{split} has no row {row:,}.")
        if action == "relabel" and not self._can_give(split, label):
            raise ValueError(f"{label} is not a class that these rows can be given.")
        old_label, old_name = self._old_label(split, row)
        if action == "relabel" and str(label) == old_label:
            action = "keep"
        if action != "relabel":
            label = None
        name = "" if label is None else self._splits[split].names.get(label, "")
        return Mark(
            split,
            row,
            action,
            label,
            name,
            old_label,
            old_name,
            self.version,
            count,
            image=self._digest(split, row),
            last_image=self._digest(split, count - 1),
            fields=" ".join(map("=".join, self._field_digests(split, row).items())),
            class_rows="" if label is None or name else self._some_rows_of(split, label),
        )

    def moved(self, mark: Mark, row: int) -> Mark:
        """The same decision for the row that its image has become, if it is indeed there."""
        with suppress(ValueError):
            made = self.made(mark.split, row, mark.action, mark.label)
            is_same_class = _is_same_name(mark.label_name, made.label_name)
            if is_same_class and not self.difference(mark, row):
                return made
        return mark

    def objection(self, mark: Mark) -> str | None:
        """Why a mark cannot go on this version, if it cannot."""
        if mark not in self._objections:
            self._objections[mark] = self._objection(mark)
        return self._objections[mark]

    def _objection(self, mark: Mark) -> str | None:
        split = mark.split
        if (table := self._splits.get(split)) is None:
            return f"there is no split {split!r} now"
        if len(table) < mark.rows:
            return f"{split} had {counted(mark.rows, 'row')}, and now has {len(table):,}"
        return (
            self._image_difference(split, mark.rows - 1, mark.last_image)
            or self.difference(mark, mark.row)
            or self._class_difference(mark)
        )

    def difference(self, mark: Mark, row: int) -> str | None:
        """How a row differs from the one that was marked, if it does."""
        split = mark.split
        if difference := self._image_difference(split, row, mark.image):
            return difference
        label, name = self._old_label(split, row)
        was, now = (mark.old_name, name) if mark.old_name and name else (mark.old_label, label)
        if not _is_same_name(was, now):
            change = f"from {was or 'none'} to {now or 'none'}"
            return f"the label of row {row:,} of {split} has changed {change}"
        fields = self._field_digests(split, row)
        recorded = re.findall(r"(\w+)=(\w+)", mark.fields)
        if any(fields.get(field, value) != value for field, value in recorded):
            return f"the fields of row {row:,} of {split} have changed, so it may be another copy"
        return None

    def _image_difference(self, split: str, row: int, digest: str) -> str | None:
        now = self._digest(split, row)
        if now == digest:
            return None
        if now == UNREADABLE:
            return f"row {row:,} of {split} cannot be read"
        return f"the images of {split} or their order have changed, as in row {row:,}"

    def _class_difference(self, mark: Mark) -> str | None:
        """Whether the new label still means the class that was chosen."""
        if mark.label is None:
            return None
        name = self._splits[mark.split].names.get(mark.label, "")
        if mark.label_name and not _is_same_name(mark.label_name, name):
            return f"class {mark.label} is no longer {mark.label_name!r}"
        if not self._can_give(mark.split, mark.label):
            return f"{mark.split} has no class {mark.label} now"
        have_left = [
            int(row) >= mark.rows or self._old_label(mark.split, int(row))[0] != label
            for row, label in re.findall(r"r(\d+)=(\S+)", mark.class_rows)
        ]
        if 2 * sum(have_left) > len(have_left):
            return f"class {mark.label} has other rows now, as if the classes were renumbered"
        return None

    def title(self, mark: Mark) -> str:
        return "" if mark.label is None else self._classes[mark.split].title(mark.label)

    def applied(self, marks: Iterable[Mark]) -> dict[str, Table]:
        """The splits that these marks change."""
        by_split: dict[str, list[Mark]] = {}
        for mark in marks:
            by_split.setdefault(mark.split, []).append(mark)
        return {split: self._applied(split, own) for split, own in by_split.items()}

    def _applied(self, split: str, marks: list[Mark]) -> Table:
        table = self._splits[split]
        if changes := {mark.row: mark.label for mark in marks if mark.label is not None}:
            labels = _relabelled(self._classes[split], changes)
            table = table.with_columns({LABELS: ArrayRows(labels)})
        if dropped := [mark.row for mark in marks if mark.action == "drop"]:
            table = table.select(np.delete(np.arange(len(table)), dropped))
        return table

    def _can_give(self, split: str, label: int | None) -> bool:
        choices = self.choices[split]
        is_new = label is not None and 0 <= label <= _HIGHEST_NEW_CLASS
        return label in choices.labels or (choices.are_open and is_new)

    def _digest(self, split: str, row: int) -> str:
        if (split, row) not in self._digests:
            self._digests[split, row] = row_digest(self._splits[split].images, row)
        return self._digests[split, row]

    def _field_digests(self, split: str, row: int) -> dict[str, str]:
        """Of texts and whole numbers, such as paths and ids. Scores change with every model."""
        digests = {}
        for name, rows in self._splits[split].fields.items():
            if name != PREDICTION and len(rows.shape) == 1 and rows.dtype.kind not in "fc":
                with suppress(CorruptDataError):
                    value = rows.take(np.array([row])).tolist()  # the same at any width
                    digests[_hashed(ascii(name).encode())] = _hashed(ascii(value).encode())
        return digests

    def _some_rows_of(self, split: str, label: int) -> str:
        if (split, label) not in self._class_rows:
            classes = self._classes[split]
            labels = classes.of(classes.labels.gather(np.arange(len(classes.labels))))
            rows = np.flatnonzero(labels == label)
            spread = rows[:: max(1, len(rows) // _CLASS_ROWS)][:_CLASS_ROWS]
            self._class_rows[split, label] = " ".join(f"r{row}={label}" for row in spread)
        return self._class_rows[split, label]

    def _old_label(self, split: str, row: int) -> tuple[str, str]:
        """With its name."""
        if (split, row) not in self._old_labels:
            classes, rows = self._classes[split], np.array([row])
            try:
                if classes.has_one_a_row:
                    label = classes.of(classes.labels.take(rows)).item()
                    number = int(label) if label % 1 == 0 else label
                    found = str(number), classes.names.get(label, "")
                else:
                    found = classes.captions(rows)[0], ""
            except CorruptDataError:
                found = UNREADABLE, ""
            self._old_labels[split, row] = found
        return self._old_labels[split, row]


def _is_same_name(recorded: str, name: str) -> bool:
    """A spreadsheet takes the zeros off a name such as 00017."""
    return recorded == name or (name.isdecimal() and recorded == (name.lstrip("0") or "0"))


def row_digest(rows: Rows, row: int) -> str:
    try:
        values = rows.take(np.array([row]))
    except CorruptDataError:
        return UNREADABLE
    return _hashed(values.tobytes())


def _hashed(content: bytes) -> str:
    """It starts with a letter, so that no spreadsheet takes it for a number."""
    return "h" + hashlib.blake2b(content, digest_size=8).hexdigest()


def _relabelled(classes: Classes, changes: Mapping[int, int]) -> Array:
    labels = np.array(classes.labels.gather(np.arange(len(classes.labels))))
    for label in min(changes.values()), max(changes.values()):
        if classes.kind != "one-hot" and np.array(label).astype(labels.dtype).item() != label:
            labels = labels.astype(np.result_type(labels.dtype, np.min_scalar_type(label)))
    flat = labels.reshape(len(labels), classes.width)
    for row, label in changes.items():
        if classes.kind == "one-hot":
            flat[row] = np.arange(classes.width) == label
        else:
            flat[row, 0] = label
    return flat.reshape(labels.shape)


def summary(marks: Iterable[Mark]) -> str:
    actions = [mark.action for mark in marks]
    return f"Relabel {counted(actions.count('relabel'), 'row')}, and drop {actions.count('drop'):,}"


def refusal(objections: Mapping[Mark, str]) -> str:
    """Of marks that do not fit, each with its objection."""
    first = min(objections, key=lambda mark: (mark.version, mark.split, mark.row))
    return (
        f"{counted(len(objections), 'mark')} made on version {first.version} cannot go on the "
        f"data as it is now: {objections[first]}."
    )
