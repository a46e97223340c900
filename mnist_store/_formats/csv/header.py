"""Finds a text table's separator, header and first row of data, from its first lines."""

import re
from collections import Counter
from dataclasses import replace

from mnist_store._base.errors import FormatError
from mnist_store._formats import columns
from mnist_store._formats.columns import WIDE
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.csv.layout import Layout, assign
from mnist_store._formats.csv.lines import Line, cells, counts_up, is_number, is_packed
from mnist_store._formats.pictures.decoder import SUFFIXES

# In this order, because a comma may be a decimal mark and a space may be padding.
_SEPARATORS = "\t;|,"
_COLUMN_WORD = re.compile(r"(?i)^(id|image|img|file)([_ ]?[a-z]+)?$")


def detect(lines: list[Line], options: OpenOptions, where: str) -> Layout:
    """`lines` are the first that are not blank."""
    separator = _separator(lines)
    rows = [cells(line.text, separator) for line in lines]
    first = _start_of_data(rows, lines, options, where)
    data = rows[first:]
    if not data:
        raise FormatError(
            f"{where} has no rows of numbers near its top. Save it with one image a row, and one "
            "pixel a cell."
        )
    width = Counter(map(len, data)).most_common(1)[0][0]
    header = rows[first - 1] if first and not _is_title(rows[first - 1], width) else []
    layout = assign(separator, lines[first].number, header, data, options, where)
    column_numbers = [str(number) for number in range(width)]
    return replace(layout, may_be_headed=not header and data[0] == column_numbers)


def _start_of_data(
    rows: list[list[str]], lines: list[Line], options: OpenOptions, where: str
) -> int:
    """The number of rows that are titles or the header."""
    widths = Counter(map(len, rows[len(rows) // 2 :]))
    width = max(widths, key=lambda size: (widths[size], size), default=0)
    first = _first_data_row(rows, width, options)
    may_be_numbered = first < len(rows) and not (options.is_side_table and width < WIDE)
    if may_be_numbered and _numbers_the_columns(rows[first:], lines[first].number, where):
        first += 1
    above = rows[first - 2] if first > 1 else []
    is_header_above = columns.are_pixels(above[2:-2]) or _names_columns(above)
    if is_header_above and len(above) >= max(width, 3):
        first -= 1  # a second row under the header, such as units, is named as a fault
    return first


def _is_title(row: list[str], width: int) -> bool:
    """Unlike a header, which names all or most of the columns."""
    names_most = len(row) > 1 and sum(map(bool, row)) * 2 > width
    return len(row) != width and not names_most


def _separator(lines: list[Line]) -> str | None:
    """The separator that most lines use. Titles come first, so the later half decides."""
    texts = [re.sub(r'"[^"]*"', "", line.text.strip(" \n")) for line in lines[len(lines) // 2 :]]
    if not texts:
        return ","
    for separator in _SEPARATORS:
        if sum(separator in text.strip("\t") for text in texts) * 2 >= len(texts):
            return separator
    has_spaces = sum(len(text.split()) > 1 for text in texts) * 2 > len(texts)
    return None if has_spaces else ","


def _first_data_row(rows: list[list[str]], width: int, options: OpenOptions) -> int:
    """The first row that is mostly numbers, or in a narrow table, that does not name columns."""
    for place, row in enumerate(rows):
        if width < WIDE and row == ["", *map(str, range(width - 1))]:  # pandas's, with its index
            return place + 1
        filled = [cell for cell in row if cell]
        if sum(map(is_number, filled)) * 2 > len(filled) or any(map(is_packed, filled[:WIDE])):
            return place
        if width < WIDE and len(filled) * 2 > width and len(row) >= width:
            is_title = place + 1 < len(rows) and _names_columns(rows[place + 1])
            if is_title:
                continue
            if any(map(_is_value, filled)):
                return place
            is_header = width > 1 or _names_columns(row) or options.labels in row
            return place + 1 if is_header else place
    return len(rows)


def _names_columns(row: list[str]) -> bool:
    is_known = any(
        columns.is_label(cell) or columns.is_identifier(cell) or _COLUMN_WORD.search(cell)
        for cell in row
        if len(cell) > 1
    )
    return is_known and not any(map(_is_value, row))


def _is_value(cell: str) -> bool:
    return is_number(cell) or cell.lower().endswith(SUFFIXES)


def _numbers_the_columns(rows: list[list[str]], line: int, where: str) -> bool:
    """Whether the first row is 0,1,2,..., which pandas writes for columns without names."""
    numbers = [cell for cell in rows[0] if is_number(cell)]
    is_unlike_the_next = len(numbers) > WIDE and len(rows) > 1 and not counts_up(rows[1][1:-1])
    is_no_image = len(numbers) > 256 or is_unlike_the_next
    if is_no_image and any(counts_up(run) for run in (numbers[1:], numbers[:-1])):
        return True  # the label's column may be numbered on its own
    if len(numbers) < 4 or numbers[0] not in ("0", "1") or not counts_up(numbers):
        return False
    if len(numbers) < len(rows[0]):
        return True
    if len(rows) == 1 or counts_up(rows[1][1:]):
        return False
    if len(numbers) < 16:
        raise FormatError(
            f"{where}: line {line} counts up like column numbers, but could be an image. "
            "Add a header line that names the columns, such as label,pixel0,pixel1,..."
        )
    return True
