"""A table of named columns: `images`, perhaps `labels`, and any fields."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from mnist_store._base.text import counted, dimensions, listed
from mnist_store._rows.base import Indices, Rows
from mnist_store._rows.composition import subset
from mnist_store._rows.memory import RowNumbers
from mnist_store._table.cards import Card

IMAGES, LABELS = "images", "labels"
PATH = "path"
"""The field that says where a picture came from."""

ONE_LABEL = (
    "Pick a column with label_column(), or if they are one-hot, use "
    "map(labels=lambda y: y.argmax(1))."
)

_USUAL_CHANNELS = (1, 3, 4)
_MOST_BANDS = 16


@dataclass(frozen=True)
class Table:
    columns: Mapping[str, Rows]
    classes: dict[int, str] | None = None
    channels: Literal["first", "last"] | None = None
    """Where a call has shown the channels to be, which shapes alone do not always tell."""
    store_labels: tuple[Rows, ...] = ()
    """The labels of the whole store, so that splits and subsets agree on a one-hot width."""
    is_numbered_by_us: bool = False
    """Whether the labels were text, so that their numbers mean nothing of themselves."""
    left_out: frozenset[str] = frozenset()
    """The fields that a join lost."""
    indices: Rows | None = None
    """For a subset: its rows' numbers in the table from which they were chosen."""
    cards: tuple[Card, ...] = ()
    """The cards of the sources of its rows. Zarr keeps its own."""

    def __len__(self) -> int:
        return len(self.images)

    @property
    def images(self) -> Rows:
        return self.columns[IMAGES]

    @property
    def labels(self) -> Rows | None:
        return self.columns.get(LABELS)

    @property
    def fields(self) -> dict[str, Rows]:
        return {name: rows for name, rows in self.columns.items() if name not in (IMAGES, LABELS)}

    @property
    def names(self) -> dict[int, str]:
        """The class names, which may be none at all."""
        return self.classes or {}

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.images.shape[1:]

    @property
    def channel_axis(self) -> int | None:
        """The axis of one image that counts its channels. Grey pictures and volumes have none."""
        shape = self.image_shape
        if len(shape) < 3:
            return None
        if self.channels is not None:
            return 0 if self.channels == "first" else len(shape) - 1
        if shape[-1] <= max(_USUAL_CHANNELS):
            return len(shape) - 1
        if shape[0] in _USUAL_CHANNELS:
            return 0
        are_bands = shape[-1] <= _MOST_BANDS and shape[-1] < min(shape[:-1])
        return len(shape) - 1 if are_bands else None

    def summary(self) -> str:
        text = f"{counted(len(self), 'image')}, {dimensions(self.image_shape)} {self.images.dtype}"
        if self.labels is None:
            text += ", no labels"
        else:
            width = f"{dimensions(self.labels.shape[1:])} " if self.labels.shape[1:] else ""
            text += f", {width}{self.labels.dtype} labels"
        return f"{text}, fields {listed(self.fields, 6)}" if self.fields else text

    def with_columns(self, changes: Mapping[str, Rows | None], **traits: Any) -> "Table":
        """Add or replace columns. `None` removes one."""
        for name, rows in changes.items():
            if rows is not None and len(rows) != len(self):
                noun = "label" if name == LABELS else f"{name!r} value"
                raise ValueError(
                    f"there are {counted(len(self), 'image')} but {counted(len(rows), noun)}. "
                    f"Pass one {noun} for each image."
                )
        merged = {IMAGES: None, LABELS: None, **self.columns, **changes}
        columns = {name: rows for name, rows in merged.items() if rows is not None}
        return replace(self, columns=columns, left_out=self.left_out - changes.keys(), **traits)

    def only(self, names: Iterable[str]) -> "Table":
        """With the images, any labels, and just these fields."""
        return self.with_columns(dict.fromkeys(self.fields.keys() - set(names)))

    def select(self, chosen: range | Indices) -> "Table":
        shared: dict[Any, Indices] = {}
        columns = {name: subset(rows, chosen, shared) for name, rows in self.columns.items()}
        return replace(self, columns=columns, indices=subset(RowNumbers(len(self)), chosen))

    def field(self, name: str) -> Rows:
        if name not in self.fields:
            raise KeyError(f"there is no field {name!r}. This has {listed(self.fields) or 'none'}.")
        return self.columns[name]

    def class_labels(self, verb: str) -> Rows:
        """The labels, for a job that needs one a row."""
        if self.labels is None or math.prod(self.labels.shape[1:]) != 1:
            hint = "" if self.labels is None else f" {ONE_LABEL}"
            raise ValueError(f"{verb} needs one label a row, and this has {self.summary()}.{hint}")
        return self.labels


Splits = Mapping[str, Table]


def channel_side(axis: int | None) -> Literal["first", "last"] | None:
    """A channel axis as `Table.channels` holds it, so that a new shape cannot make it unclear."""
    if axis is None:
        return None
    return "first" if axis == 0 else "last"


def all_columns(splits: Splits) -> list[Rows]:
    return [rows for table in splits.values() for rows in table.columns.values()]


def check_field_name(name: object) -> str:
    if not isinstance(name, str) or name in ("", IMAGES, LABELS):
        raise ValueError(f"{name!r} cannot name a field. Use any other text.")
    return name
