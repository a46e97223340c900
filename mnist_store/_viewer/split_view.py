"""One split as the page asks about it: its classes, filtered rows, sheets and single rows."""

import bisect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from mnist_store._base.errors import CorruptDataError
from mnist_store._base.text import printable
from mnist_store._render.display import Pictures, as_png_url
from mnist_store._rows.base import PIECE_BYTES, Array, Indices, Rows, as_indices
from mnist_store._table.class_subsets import label_named
from mnist_store._table.classes import PREDICTION, Classes
from mnist_store._table.labels import value_counts
from mnist_store._table.predictions import Predictions
from mnist_store._table.table import Table
from mnist_store._viewer.confusion import confusion
from mnist_store._viewer.damaged_rows import failures, unreadable

NO_LABEL_YET = "no label yet"
TILE_SIDE = 128
_LARGE_SIDE = 1024
_MOST_IN_SHEET = 256
_MOST_VALUES, _MOST_CHOICES = 16, 200
_LONGEST_TEXT = 2000


class Filter(NamedTuple):
    """Each part is as the address spells it, and empty if it is not in use."""

    label: str = ""
    field: str = ""
    value: str = ""
    mistakes: str = ""
    predicted: str = ""
    sort: str = ""
    """A field's name, behind `+` for rising or `-` for falling."""


class SplitView:
    def __init__(self, table: Table) -> None:
        self.table, self.pictures, self._classes = table, Pictures(table), Classes(table)
        self._sheet_rows = min(_MOST_IN_SHEET, table.images.rows_in(PIECE_BYTES))
        self._has_predictions = table.labels is not None and PREDICTION in table.fields
        self._damaged: set[int] = set()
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
            "fields": [
                [name, printable(name)]
                for name, rows in table.fields.items()
                if rows.shape[1:] in ((), (1,))
            ],
            "hasPredictions": self._has_predictions,
        }

    def _class_counts(self, wanted: Filter) -> list[dict[str, Any]]:
        """Every class of the split, with its rows that pass the filter."""
        counts = self._classes.counts()
        if counts and any(wanted := wanted._replace(sort="")):
            counts = dict.fromkeys(counts, 0) | self._classes.counts(self.matching(wanted))
        return [
            {"value": repr(value), "title": printable(self._title(value)), "count": count}
            for value, count in counts.items()
        ]

    def _title(self, label: Any) -> str:
        return NO_LABEL_YET if label == self._classes.no_label else self._classes.title(label)

    @cached_property
    def predictions(self) -> Predictions:
        return self._classes.predictions(self.table.field(PREDICTION))

    @cached_property
    def _predicted(self) -> Rows | None:
        """`None` if there are none, or if they cannot be read, which `predictions` explains."""
        try:
            return self.predictions.classes if self._has_predictions else None
        except ValueError:
            return None

    def confusion(self, wanted: Filter) -> dict[str, Any]:
        """Of the rows that pass the filter on a field."""
        rows = self._filtered(Filter(field=wanted.field, value=wanted.value))
        return confusion(self._classes, self.predictions.classes, rows)

    def choices(self, field: str) -> list[str]:
        """A field's commonest values, unless it has so many that a list is no help."""
        counts = value_counts(self.table.field(field).pieces(2**16), 50 * _MOST_CHOICES)
        return [str(value) for value, _ in counts.most_common(_MOST_CHOICES)]

    def position(self, wanted: Filter, row: int) -> int:
        """Where a row is among those that match, or else where it would be."""
        rows = self.matching(wanted)
        if wanted.sort and len(rows):
            return int(np.argmax(np.equal(rows, row)))
        return bisect.bisect_left(rows, row)

    def _matching(self, wanted: Filter) -> range | Indices:
        rows = self._filtered(wanted)
        if not wanted.sort:
            return rows
        chosen = as_indices(rows)
        values = self.table.field(wanted.sort[1:]).gather(chosen).reshape(len(rows))
        order = np.argsort(values, kind="stable")
        if wanted.sort.startswith("-"):  # what is not a number stays last
            count = int((values == values).sum())
            order[:count] = order[:count][::-1].copy()
        return np.asarray(chosen[order])

    def _filtered(self, wanted: Filter) -> range | Indices:
        tests, count = list(self._tests(wanted)), len(self.table)
        if not tests:
            return range(count)
        is_match = np.ones(count, bool)
        for columns, test in tests:
            step = min(rows.rows_in(PIECE_BYTES) for rows in columns)
            pieces = zip(*(rows.pieces(step) for rows in columns), strict=True)
            for first, arguments in zip(range(0, count, step), pieces, strict=True):
                is_match[first : first + step] &= test(*arguments)
        return np.flatnonzero(is_match)

    def _tests(self, wanted: Filter) -> Iterator[tuple[list[Rows], Callable[..., Array]]]:
        if wanted.field and wanted.value:
            rows = self.table.field(wanted.field)
            low, high = [wanted.value] * 2 if rows.is_text else self._bounds(wanted)
            yield [rows], lambda piece: ((piece >= low) & (piece <= high)).reshape(len(piece))
        classes = self._classes
        if wanted.label and classes.width:
            yield [classes.labels], partial(classes.holds, value=_number(wanted.label, "the label"))
        if wanted.mistakes and self._has_predictions:
            yield [classes.labels, self.predictions.classes], classes.mistakes
        if wanted.predicted and self._has_predictions:
            said = _number(wanted.predicted, "the prediction")
            yield [self.predictions.classes], lambda piece: piece == said

    def _bounds(self, wanted: Filter) -> tuple[float, float]:
        """From a range such as `2..5` or `2..`, one number, or a predicted class's name."""
        low, dots, high = (part.strip() for part in wanted.value.partition(".."))
        if wanted.field == PREDICTION and wanted.value in self.table.names.values():
            label = label_named(wanted.value, self.table)
            return label, label
        high = high if dots else low
        return _number(low or "-inf", wanted.field), _number(high or "inf", wanted.field)

    def sheet(self, wanted: Filter, number: int) -> dict[str, Any]:
        """Neighbours among the matching rows, as one picture with each below the last."""
        first = number * self._sheet_rows
        rows = np.asarray(self.matching(wanted)[first : first + self._sheet_rows], np.int64)
        pixels = np.zeros((max(1, len(rows)), *self.pictures.fitted(TILE_SIDE), 3), np.uint8)
        captions: list[str | None] = ["?"] * len(rows)
        mistakes, problem = [False] * len(rows), None

        def draw(part: slice) -> None:
            pixels[part] = self.pictures.read(rows[part], TILE_SIDE)

        def describe(part: slice) -> None:
            captions[part], mistakes[part] = self._captions(rows[part])

        for read in (describe, draw):  # apart, so that damaged labels hide no picture
            for place, error in failures(read, slice(0, len(rows))):
                self._damaged.add(int(rows[place]))
                captions[place], problem = "?" if read is describe else None, error
        return {
            "rows": rows.tolist(),
            "picture": as_png_url(pixels.reshape(-1, *pixels.shape[2:])),
            "captions": captions,
            "mistakes": mistakes,
            "problem": problem and printable(f"So far, {unreadable(self._damaged)}. {problem}"),
        }

    def _labels(self, rows: Indices) -> list[str]:
        classes = self._classes
        if not classes.has_one_a_row:
            return classes.captions(rows)
        return [self._title(label) for label in classes.of(classes.labels.take(rows)).tolist()]

    def _captions(self, rows: Indices) -> tuple[list[Any], list[bool]]:
        classes = self._classes
        captions, are_wrong = self._labels(rows), [False] * len(rows)
        with suppress(ValueError):  # the filter says what is wrong with such a field
            if self._predicted is not None:
                labels, said = classes.labels.take(rows), self._predicted.take(rows)
                are_wrong = classes.mistakes(labels, said).tolist()
                for n in np.flatnonzero(are_wrong):
                    pair = classes.of(labels)[n].item(), said[n].item()
                    names = (classes.names.get(label) or classes.title(label) for label in pair)
                    captions[n] = " \N{RIGHTWARDS ARROW} ".join(names)
        return [printable(caption) for caption in captions], are_wrong

    def tile(self, row: int) -> str:
        return as_png_url(self.pictures.read(np.array([row]), TILE_SIDE)[0])

    def row(self, row: int) -> dict[str, Any]:
        rows = np.array([range(len(self.table))[row]])
        facts: list[tuple[str, str]] = []
        try:
            facts += self._facts(rows)
        except CorruptDataError as error:
            facts.append(("problem", str(error)))
        picture = None
        try:
            picture = as_png_url(self.pictures.read(rows, _LARGE_SIDE)[0])
        except CorruptDataError as error:  # the rest may help to find the original
            facts.append(("problem", str(error)))
        return {
            "row": int(rows[0]),
            "picture": picture,
            "facts": [[printable(text) for text in pair] for pair in facts],
        }

    def _facts(self, rows: Indices) -> Iterator[tuple[str, str]]:
        if (classes := self._classes).width:
            yield "label", self._labels(rows)[0]
            if classes.kind == "columns":
                yield "all labels", _as_text(classes.labels.take(rows)[0])
            with suppress(ValueError):  # the filter says what is wrong with such a field
                if self._predicted is not None and self.table.field(PREDICTION).dtype.kind == "f":
                    said = self._predicted.take(rows).item()
                    yield "predicted", classes.title(said)
        yield from ((name, self._value(name, rows)) for name in self.table.fields)

    def _value(self, field: str, rows: Indices) -> str:
        value = self.table.field(field).take(rows)[0]
        is_class = field == PREDICTION and isinstance(value, np.integer)
        return self._classes.title(int(value)) if is_class else _as_text(value)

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
        text = value[:_LONGEST_TEXT]
        is_cut = len(value) > _LONGEST_TEXT
    else:
        values = np.ravel(value)
        text = ", ".join(map(str, values[:_MOST_VALUES]))
        is_cut = len(values) > _MOST_VALUES
    return f"{text} ..." if is_cut else text
