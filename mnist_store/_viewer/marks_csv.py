"""Marks as a CSV file that a spreadsheet shows rightly, and that can be loaded again."""

import csv
import io
from collections.abc import Iterable
from typing import cast, get_args

from mnist_store._formats.csv.values import FORMULA, unescaped
from mnist_store._viewer.mark_store import Action, Mark
from mnist_store._viewer.marks import Marker

_COLUMNS = (
    *("split", "row", "action", "label", "class", "old_label", "old_class"),
    *("version", "rows", "image", "last_image", "fields", "class_rows"),
)


def written(marks: Iterable[Mark]) -> bytes:
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(_COLUMNS)
    for mark in sorted(marks, key=lambda mark: (mark.split, mark.row, mark.version)):
        writer.writerow(map(_cell, mark))
    # Without the byte order mark, Excel reads the file in the system's old encoding.
    return file.getvalue().encode("utf-8-sig", "backslashreplace")


def _cell(value: object) -> object:
    is_formula = isinstance(value, str) and FORMULA.match(value) and not value[1:].isdecimal()
    return f"'{value}" if is_formula else value


def read(content: bytes, marker: Marker) -> tuple[list[Mark], int]:
    """The marks, and how many of them name no image, and so go on the rows as they are now."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("The file is not UTF-8 text. Save it as CSV UTF-8.") from None
    # Where the comma is the decimal sign, spreadsheets write semicolons.
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    reader = csv.DictReader(io.StringIO(text, newline=""), restval="", delimiter=delimiter)
    marks, unchecked = [], 0
    try:
        if not set(_COLUMNS[:3]) <= set(reader.fieldnames or ()):
            raise ValueError("it must name the columns split, row and action.")
        for line in reader:
            cells = {name: unescaped(line.get(name, "")) for name in _COLUMNS}
            if any(cells.values()):
                marks.append(_mark(cells, marker))
                unchecked += not cells["image"]
    except (ValueError, csv.Error) as error:
        raise ValueError(f"Nothing was loaded. In line {reader.line_num}, {error}") from None
    return marks, unchecked


def _mark(cells: dict[str, str], marker: Marker) -> Mark:
    def number(column: str) -> int:
        text = cells[column].strip().removesuffix(".0")
        if not text.removeprefix("-").isdecimal():
            raise ValueError(f"{column} must be a whole number, not {cells[column]!r}.")
        return int(text)

    if cells["action"] not in get_args(Action):
        raise ValueError(f"action must be drop, relabel or keep, not {cells['action']!r}.")
    split, row, action = cells["split"], number("row"), cast(Action, cells["action"])
    label = number("label") if action == "relabel" else None
    if not cells["image"]:
        return marker.made(split, row, action, label)
    if row not in range(number("rows")):
        raise ValueError(f"{split} had no row {row:,}.")
    name = "" if label is None else cells["class"]
    before = cells["old_label"], cells["old_class"], cells["version"], number("rows")
    checks = cells["image"], cells["last_image"], cells["fields"], cells["class_rows"]
    return Mark(split, row, action, label, name, *before, *checks)
