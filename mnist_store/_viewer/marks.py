"""What a reviewer wants changed: rows to drop, and rows to relabel."""

import csv
import io
from functools import cached_property
from typing import Any

import numpy as np

from mnist_store._base.text import counted
from mnist_store._formats.csv.values import FORMULA
from mnist_store._rows.memory import ArrayRows
from mnist_store._table.classes import Classes
from mnist_store._table.table import LABELS, Splits, Table

DROP = "drop"


class Marks:
    """A mark is `DROP` or a label. They are kept here, so they outlive a reload of the page."""

    def __init__(self, splits: Splits) -> None:
        self._classes = {name: Classes(table) for name, table in splits.items()}
        self._steps: list[tuple[str, int, Any]] = []

    def current(self) -> dict[tuple[str, int], Any]:
        last = {(split, row): mark for split, row, mark in self._steps}
        return {place: mark for place, mark in last.items() if mark is not None}

    def set(self, split: str, row: int, mark: str) -> None:
        """An empty mark, or the label that the row has, takes its mark off."""
        classes, value = self._classes[split], mark or None
        row = range(len(classes.labels))[row]
        if mark not in ("", DROP):
            label = self._labels.get(mark)
            has_column = classes.kind == "one-hot" and label in range(classes.width)
            if label is None or not (classes.kind == "single" or has_column):
                raise ValueError(f"{mark} is not a class that these rows can be given.")
            is_as_it_was = classes.of(classes.labels.span(row, row + 1))[0] == label
            value = None if is_as_it_was else label
        self._steps.append((split, row, value))

    def undo(self) -> None:
        del self._steps[-1:]

    @cached_property
    def _labels(self) -> dict[str, Any]:
        """Those of all splits, by how the page spells them."""
        return {repr(label): label for split in self._classes.values() for label in split.counts()}

    def title(self, split: str, mark: Any) -> str:
        return DROP if mark == DROP else self._classes[split].title(mark)

    def splits(self) -> list[str]:
        return list(dict.fromkeys(split for split, _ in self.current()))

    def summary(self) -> str:
        dropped = (marks := list(self.current().values())).count(DROP)
        return f"Relabel {counted(len(marks) - dropped, 'row')}, and drop {dropped:,}"

    def applied(self, split: str, table: Table) -> Table:
        marks = {row: mark for (name, row), mark in self.current().items() if name == split}
        changes = {row: mark for row, mark in marks.items() if mark != DROP}
        if changes and table.labels is not None:
            labels = np.array(table.labels.gather(np.arange(len(table))))
            columns = np.arange(self._classes[split].width)
            for row, label in changes.items():
                labels[row] = columns == label if len(columns) > 1 else label
            table = table.with_columns({LABELS: ArrayRows(labels)})
        dropped = [row for row, mark in marks.items() if mark == DROP]
        return table.select(np.delete(np.arange(len(table)), dropped)) if dropped else table

    def as_csv(self) -> str:
        def as_text(text: str) -> str:
            return f"'{text}" if FORMULA.match(text) else text

        writer = csv.writer(file := io.StringIO())
        writer.writerow(["split", "row", "action", "label", "class"])
        for (split, row), mark in sorted(self.current().items()):
            name = as_text(self._classes[split].names.get(mark, ""))
            action = [DROP, ""] if mark == DROP else ["relabel", mark]
            writer.writerow([as_text(split), row, *action, name])
        return file.getvalue()
