"""What a table's labels say of each row's class, decided once for the whole array."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal

import numpy as np

from mnist_store._base.text import counted
from mnist_store._ops.views import Reshape
from mnist_store._rows.base import Array, Indices, Rows
from mnist_store._rows.composing import subset
from mnist_store._rows.memory import ArrayRows
from mnist_store._rows.views import transformed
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

    @cached_property
    def kind(self) -> Literal["single", "one-hot", "multi-label", "columns", "values"]:
        """Of whole-numbered `columns` the first is the class, as in QMNIST. `values` have none."""
        if self.width < 2:
            return "single" if self.width else "values"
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
        return title_of(value, self.names)

    def captions(self, rows: Indices) -> list[str]:
        values = self.of(self.labels.take(rows))
        if self.has_one_a_row:
            return [self.title(value) for value in values.tolist()]
        if self.kind == "multi-label":
            present = (np.flatnonzero(row).tolist() for row in values)
            return [", ".join(self.names.get(n, str(n)) for n in row) or "none" for row in present]
        more = " ..." if self.width > _MOST_IN_CAPTION else ""
        return [" ".join(f"{v:g}" for v in row) + more for row in values[:, :_MOST_IN_CAPTION]]

    def predicted(self, predictions: Rows) -> Rows:
        """Classes from a model's answers: classes, their names, the best few, or scores."""
        if self.width and not self.has_one_a_row:
            raise ValueError("predictions need one class a row. Pick one with label_column().")
        if predictions.is_text:
            return transformed(predictions, self._numbered)
        width, known = math.prod(predictions.shape[1:]), sorted(self.counts() or self.names)
        flat = transformed(predictions, Reshape((width,)))
        sample = flat.gather(np.linspace(0, len(flat) - 1, min(len(flat), 512)).astype(np.int64))
        are_whole = bool((sample % 1 == 0).all())
        if width == 1 and not are_whole:
            if len(known) > 2:
                raise ValueError(f"one score a row cannot choose among {len(known):,} classes.")
            middle = 0.5 if all(0 <= p.min() <= p.max() <= 1 for p in flat.pieces()) else 0
            low, high = known if len(known) == 2 else (0, 1)
            return transformed(flat, lambda scores: np.where(scores[:, 0] > middle, high, low))
        are_classes = are_whole and (np.diff(np.sort(sample), axis=1) > 0).all()
        is_one_hot = width == 2 and len(known) <= 2 and (sample.sum(1) == 1).all()
        fit_as_classes = width < len(known) or np.isin(sample, known).all()
        if width == 1 or (are_classes and fit_as_classes and not is_one_hot):
            return transformed(flat, lambda best: best[:, 0].astype(np.int64))
        return transformed(flat, lambda scores: scores.argmax(1))

    def _numbered(self, predictions: Array) -> Array:
        numbers = {name: number for number, name in self.names.items()}
        if unknown := sorted(set(predictions.tolist()) - numbers.keys()):
            raise ValueError(
                f"the prediction {unknown[0]!r} is not among the "
                f"{counted(len(numbers), 'class name')}. Give numbers, or name the classes with "
                "with_labels()."
            )
        return np.array([numbers[name] for name in predictions.tolist()], np.int64)

    def mistakes(self, labels: Array, predicted: Array) -> Array:
        return np.asarray(predicted != self.of(labels))

    def _pieces(self, labels: Rows) -> Iterator[Array]:
        return (piece.reshape(len(piece), self.width) for piece in labels.pieces())
