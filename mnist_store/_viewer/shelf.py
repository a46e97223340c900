"""One split as the page asks about it: its classes, filtered rows, sheets and single rows."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from mnist_store._base.errors import CorruptDataError
from mnist_store._base.text import printable
from mnist_store._inspect.classes import Classes
from mnist_store._inspect.drawing import Pictures, as_png_url
from mnist_store._rows.base import PIECE_BYTES, Array, Indices, Rows
from mnist_store._table.table import Table

PREDICTION = "prediction"
TILE_SIDE = 128
_LARGE_SIDE = 1024
_MOST_IN_SHEET = 256
_MOST_VALUES = 16
_LONGEST_TEXT = 2000


class Filter(NamedTuple):
    """Each part is as the address spells it, and empty if it is not in use."""

    label: str = ""
    field: str = ""
    value: str = ""
    mistakes: str = ""


class Shelf:
    def __init__(self, table: Table) -> None:
        self.table, self.pictures = table, Pictures(table)
        self._classes = None if table.labels is None else Classes(table.labels, table.classes)
        self._sheet_rows = min(_MOST_IN_SHEET, table.images.rows_in(PIECE_BYTES))
        self._has_predictions = self._classes is not None and PREDICTION in table.fields
        self.matching = lru_cache(maxsize=2)(self._matching)
        self.classes = lru_cache(maxsize=2)(self._class_counts)

    def facts(self) -> dict[str, Any]:
        """What is known without reading a row."""
        table = self.table
        return {
            "rows": len(table),
            "summary": printable(table.summary()),
            "arePictures": self.pictures.are_pictures,
            "shape": self.pictures.shape,
            "tile": self.pictures.fitted(TILE_SIDE),
            "sheetRows": self._sheet_rows,
            "fields": [name for name, rows in table.fields.items() if rows.shape[1:] in ((), (1,))],
            "hasPredictions": self._has_predictions,
        }

    def _class_counts(self, wanted: Filter) -> list[dict[str, Any]]:
        """Every class of the split, with its rows that pass the filter."""
        if self._classes is None:
            return []
        counts = self._classes.counts()
        if any(wanted):
            counts = dict.fromkeys(counts, 0) | self._classes.counts(self.matching(wanted))
        return [
            {"value": repr(value), "title": printable(self._classes.title(value)), "count": count}
            for value, count in counts.items()
        ]

    def _matching(self, wanted: Filter) -> range | Indices:
        tests, count = list(self._tests(wanted)), len(self.table)
        if not tests:
            return range(count)
        is_match = np.ones(count, bool)
        for columns, test in tests:
            step = min(rows.rows_in(PIECE_BYTES) for rows in columns)
            pieces = zip(*(rows.pieces(step) for rows in columns), strict=True)
            for first, own in zip(range(0, count, step), pieces, strict=True):
                is_match[first : first + step] &= test(*own)
        return np.flatnonzero(is_match)

    def _tests(self, wanted: Filter) -> Iterator[tuple[list[Rows], Callable[..., Array]]]:
        if wanted.field and wanted.value:
            rows = self.table.field(wanted.field)
            names = (self.table.classes or {}) if wanted.field == PREDICTION else {}
            spelled = {name: str(label) for label, name in names.items()}
            value: Any = wanted.value
            if not rows.is_text:
                value = _number(spelled.get(value, value), wanted.field)
            yield [rows], lambda piece: (piece == value).reshape(len(piece), -1).all(axis=1)
        if (classes := self._classes) is None:
            return
        if wanted.label:
            yield [classes.labels], partial(classes.holds, value=_number(wanted.label, "the label"))
        if wanted.mistakes and self._has_predictions:
            columns = [classes.labels, self.table.field(PREDICTION)]
            yield columns, classes.mistakes

    def sheet(self, wanted: Filter, number: int) -> dict[str, Any]:
        """Neighbours among the matching rows, as one picture with each below the last."""
        first = number * self._sheet_rows
        rows = np.asarray(self.matching(wanted)[first : first + self._sheet_rows], np.int64)
        pixels = np.zeros((max(1, len(rows)), *self.pictures.fitted(TILE_SIDE), 3), np.uint8)
        captions: list[str | None] = [None] * len(rows)
        mistakes, problem = [False] * len(rows), None
        waiting = [slice(0, len(rows))] if len(rows) else []
        while waiting:  # damage is narrowed down, so that the rows around it still show
            part = waiting.pop()
            try:
                pixels[part] = self.pictures.read(rows[part], TILE_SIDE)
                captions[part], mistakes[part] = self._captions(rows[part])
            except CorruptDataError as error:
                problem, middle = printable(error), (part.start + part.stop) // 2
                if middle > part.start:
                    waiting += [slice(part.start, middle), slice(middle, part.stop)]
        return {
            "rows": rows.tolist(),
            "picture": as_png_url(pixels.reshape(-1, *pixels.shape[2:])),
            "captions": captions,
            "mistakes": mistakes,
            "problem": problem,
        }

    def _captions(self, rows: Indices) -> tuple[list[Any], list[bool]]:
        if (classes := self._classes) is None:
            return [""] * len(rows), [False] * len(rows)
        captions, are_wrong = classes.captions(rows), [False] * len(rows)
        if self._has_predictions and classes.has_one_a_row:
            with suppress(ValueError):  # the filter says what is wrong with such a field
                labels, said = classes.labels.take(rows), self.table.field(PREDICTION).take(rows)
                are_wrong = classes.mistakes(labels, said).tolist()
                labels, said = classes.of(labels), classes.predicted(said)
                for n in np.flatnonzero(are_wrong):
                    captions[n] = f"{labels[n]} \N{RIGHTWARDS ARROW} {said[n]}"
        return [printable(caption) for caption in captions], are_wrong

    def row(self, row: int, side: int = _LARGE_SIDE) -> dict[str, Any]:
        rows = np.array([range(len(self.table))[row]])
        facts = [("label", *self._classes.captions(rows))] if self._classes else []
        if self._classes and self._classes.kind == "columns":
            facts.append(("all labels", _as_text(self._classes.labels.take(rows)[0])))
        facts += [(name, self._value(name, rows)) for name in self.table.fields]
        picture = None
        try:
            picture = as_png_url(self.pictures.read(rows, side)[0])
        except CorruptDataError as error:  # the rest may help to find the original
            facts.append(("problem", str(error)))
        return {
            "row": int(rows[0]),
            "picture": picture,
            "facts": [[printable(text) for text in pair] for pair in facts],
        }

    def _value(self, field: str, rows: Indices) -> str:
        value = self.table.field(field).take(rows)[0]
        is_class = field == PREDICTION and isinstance(value, np.integer)
        return self._classes.title(int(value)) if is_class and self._classes else _as_text(value)

    def pixel(self, row: int, y: int, x: int) -> str:
        return _as_text(self.pictures.values(range(len(self.table))[row])[y, x])


def _number(text: str, name: str) -> float:
    try:
        text = {"true": "1", "false": "0"}.get(text.strip().lower(), text.strip())
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    except ValueError:
        raise ValueError(f"{name} holds numbers, and {text!r} is not one.") from None


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value[:_LONGEST_TEXT] + " ..." * (len(value) > _LONGEST_TEXT)
    values = np.ravel(value)
    return ", ".join(map(str, values[:_MOST_VALUES])) + " ..." * (len(values) > _MOST_VALUES)
