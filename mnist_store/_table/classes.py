"""What a table's labels say of each row's class, decided once for the whole array."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal

import numpy as np

from mnist_store._rows.base import Array, Indices, Rows
from mnist_store._rows.composition import subset
from mnist_store._rows.memory import ArrayRows
from mnist_store._table.predictions import NO_PREDICTION, Predictions, read_predictions
from mnist_store._table.table import Table

PREDICTION = "prediction"
# Labels with more values than this are measurements, not classes.
_MOST_CLASSES = 2**16
_MOST_IN_CAPTION = 10


def title_of(value: Any, names: dict[int, str]) -> str:
    """A class's number, with its name if that adds anything."""
    name, number = names.get(value), f"{value:g}" if type(value) is float else str(value)
    return number if name in (None, number) else f"{number} {name}"


class Classes:
    """Without labels, rows have no values, and so no class and an empty caption."""

    def __init__(self, table: Table) -> None:
        self.labels = ArrayRows(np.empty((len(table), 0))) if table.labels is None else table.labels
        self.names, self.width = table.names, math.prod(self.labels.shape[1:])
        self._are_grids = sum(side > 1 for side in self.labels.shape[1:]) > 1  # such as masks

    @cached_property
    def kind(self) -> Literal["single", "one-hot", "multi-label", "columns", "values"]:
        """Of whole-numbered `columns` the first is the class, as in QMNIST. `values` have none."""
        if self.width < 2:
            return "single" if self.width else "values"
        if self._are_grids:
            return "values"
        is_one_hot = True
        for piece in self._pieces(self.labels):
            if not ((piece == 0) | (piece == 1)).all():
                return "values" if piece.dtype.kind == "f" else "columns"
            is_one_hot = is_one_hot and bool((piece.sum(axis=1) == 1).all())
        return "one-hot" if is_one_hot else "multi-label"

    @property
    def has_one_a_row(self) -> bool:
        return self.kind in ("single", "one-hot", "columns")

    @property
    def no_label(self) -> int | None:
        """The value that means no label yet: -1, unless a class of that number has a name."""
        return -1 if self.has_one_a_row and -1 not in self.names else None

    def count_unlabelled(self) -> int:
        if self.labels.dtype.kind not in "if" or self.no_label is None:
            return 0
        return sum(int((self.of(p) == self.no_label).sum()) for p in self._pieces(self.labels))

    def of(self, labels: Array) -> Array:
        """Each row's class, where it has one. Otherwise, all its values."""
        flat = labels.reshape(len(labels), self.width)
        if not self.has_one_a_row:
            return flat
        return flat.argmax(axis=1) if self.kind == "one-hot" else flat[:, 0]

    def counts(self, rows: range | Indices | None = None) -> dict[Any, int]:
        """How many rows, or of these rows, each class has: 0 for a named class that has none."""
        if self.kind == "values":
            return {}
        counts = Counter[Any](dict.fromkeys(self.names, 0))
        for piece in self._pieces(self.labels if rows is None else subset(self.labels, rows)):
            if self.has_one_a_row:
                values, sizes = np.unique(self.of(piece), return_counts=True)
            else:
                values, sizes = np.arange(self.width), np.count_nonzero(piece, axis=0)
            counts.update(dict(zip(values.tolist(), sizes.tolist(), strict=True)))
            if len(counts) > _MOST_CLASSES:
                return {}
        return dict(sorted(counts.items()))

    def holds(self, labels: Array, value: Any) -> Array:
        """Which of these rows are in a class."""
        values = self.of(labels)
        if self.has_one_a_row:
            return np.asarray(values == value)
        is_column = self.kind == "multi-label" and value in range(self.width)
        return values[:, int(value)] != 0 if is_column else np.zeros(len(values), bool)

    def title(self, value: Any) -> str:
        return "nothing" if value == NO_PREDICTION else title_of(value, self.names)

    def captions(self, rows: Indices) -> list[str]:
        if self._are_grids and self.width > _MOST_IN_CAPTION:
            return [f"{'x'.join(map(str, self.labels.shape[1:]))} labels"] * len(rows)
        values = self.of(self.labels.take(rows))
        if self.has_one_a_row:
            return [self.title(value) for value in values.tolist()]
        if self.kind == "multi-label":
            present = (np.flatnonzero(row).tolist() for row in values)
            return [", ".join(self.names.get(n, str(n)) for n in row) or "none" for row in present]
        more = " ..." if self.width > _MOST_IN_CAPTION else ""
        return [" ".join(f"{v:g}" for v in row) + more for row in values[:, :_MOST_IN_CAPTION]]

    def predictions(self, given: Rows) -> Predictions:
        """Classes from a model's answers: classes, their names, the best few, or scores."""
        if self.width and not self.has_one_a_row:
            raise ValueError("predictions need one class a row. Pick one with label_column().")
        known = sorted(set(self.counts() or self.names) - {self.no_label})
        is_row_for_row = self.width and len(given) == len(self.labels)
        labels_at = (lambda rows: self.of(self.labels.gather(rows))) if is_row_for_row else None
        return read_predictions(given, known, self.names, labels_at)

    def predicted(self, given: Rows) -> Rows:
        return self.predictions(given).classes

    def are_judged(self, labels: Array, predicted: Array) -> Array:
        """Which rows have both a label and a prediction."""
        values = self.of(labels)
        are_labelled = (values != self.no_label) & (values == values)
        return np.asarray(are_labelled & (predicted != NO_PREDICTION))

    def mistakes(self, labels: Array, predicted: Array) -> Array:
        return np.asarray((predicted != self.of(labels)) & self.are_judged(labels, predicted))

    def _pieces(self, labels: Rows) -> Iterator[Array]:
        return (piece.reshape(len(piece), self.width) for piece in labels.pieces())
