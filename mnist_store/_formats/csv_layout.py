"""Working out a CSV file's layout from its first lines."""

import csv
import math
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

from mnist_store._base.errors import FormatError
from mnist_store._base.text import listed
from mnist_store._formats.names import squashed

# In this order, because a comma may be a decimal mark and a space may be padding.
_SEPARATORS = "\t;|,"
_BLANK = ' \t;|,"\n'
_LABEL = re.compile(r"(class)?labels?(?P<column>\d+)?|class(es|id)?|targets?|y|digit|category")
_IDENTIFIER = re.compile(
    r"|(image|img|row|sample)?(id|idx|index)|row|no|unnamed\d+|file(name)?|path"
)
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_ADD_A_HEADER = "Add a header line that names the columns, such as label,pixel0,pixel1,..."


class Line(NamedTuple):
    number: int
    text: str


@dataclass(frozen=True)
class Layout:
    separator: str | None
    """`None` stands for any run of spaces."""
    first_line: int
    width: int
    header: list[str] | None
    label_columns: list[int]
    pixel_columns: list[int]
    image_shape: tuple[int, ...]
    label_is_guessed: bool


def is_blank(text: str) -> bool:
    return text[:1] in _BLANK and not text.strip(_BLANK)


def is_number(cell: str) -> bool:
    return len(cell) < 64 and _NUMBER.fullmatch(cell) is not None


def cells(text: str, separator: str | None) -> list[str]:
    """A line's cells, unquoted and unpadded, without the empty ones at its end."""
    if '"' in text:
        found = next(
            csv.reader([text.strip(" \n")], delimiter=separator or " ", skipinitialspace=True)
        )
    else:
        found = text.split(separator)
    found = [cell.strip() for cell in found]
    while found and not found[-1]:
        found.pop()
    return found


def detect(lines: list[Line], name: str) -> Layout:
    """`lines` are the first that are not blank."""
    separator = _separator(lines)
    rows = [cells(line.text, separator) for line in lines]
    first = next((n for n, row in enumerate(rows) if _is_data(row)), len(rows))
    if first < len(rows) and _numbers_the_columns(rows[first:], lines[first].number, name):
        first += 1
    data = rows[first:]
    if not data:
        raise FormatError(
            f"{name} has no rows of numbers near its top. Save it with one image a row, and one "
            "pixel a cell."
        )

    width = Counter(map(len, data)).most_common(1)[0][0]
    header = rows[first - 1] if first else []
    if len(header) == width or (len(header) > 2 and sum(map(bool, header)) * 2 > width):
        width = len(header)
        labels, pixels = _by_name(header, name)
    else:
        header, labels, pixels = [], [], list(range(width))  # what stood above was a title

    names = [header[column] for column in pixels] if header else []
    shape = _spelled_shape(names)
    is_named = bool(labels or shape) or (bool(names) and all("pix" in n.lower() for n in names))
    if (order := _natural_order(names)) is not None:
        pixels = [pixels[place] for place in order]
    if not labels and len(pixels) == 1:
        labels, pixels, is_named = pixels, [], True  # a file of labels alone
    if not is_named:
        labels, pixels = _by_position(pixels, data, name)
    if not labels and header[:1] == [""] and len({row[0] for row in data if row}) * 2 < len(data):
        raise FormatError(
            f"{name} has an unnamed first column whose values repeat, like labels. "
            "Name it 'label', or 'id' to drop it."
        )
    if not pixels and (not labels or len(labels) + 1 < width):
        raise FormatError(f"{name} has no pixel columns. Open the file that holds the images.")
    side = math.isqrt(len(pixels))
    shape = shape or ((side, side) if side * side == len(pixels) else (len(pixels),))
    guessed = bool(labels) and not is_named
    return Layout(
        separator, lines[first].number, width, header or None, labels, pixels, shape, guessed
    )


def _separator(lines: list[Line]) -> str | None:
    """The one that most lines use. Titles come first, so the later half decides."""
    texts = [re.sub(r'"[^"]*"', "", line.text.strip(" \n")) for line in lines[len(lines) // 2 :]]
    used = (
        s for s in _SEPARATORS if sum(s in text.strip("\t") for text in texts) * 2 >= len(texts)
    )
    return next(used, None) if texts else None


def _is_data(row: list[str]) -> bool:
    filled = [cell for cell in row if cell]
    return sum(map(is_number, filled)) * 2 > len(filled)


def _counts_up(values: list[str]) -> bool:
    return all(v.isdecimal() and len(v) < 19 for v in values) and all(
        int(b) == int(a) + 1 for a, b in pairwise(values)
    )


def _numbers_the_columns(rows: list[list[str]], line: int, name: str) -> bool:
    """Whether the first row is 0,1,2,..., which pandas writes for columns without names."""
    numbers = [cell for cell in rows[0] if is_number(cell)]
    if rows[0] == ["", "0"]:
        return True
    if len(numbers) > 256 and (_counts_up(numbers[1:]) or _counts_up(numbers[:-1])):
        return True  # the label's column may be numbered on its own
    if len(numbers) < 4 or numbers[0] not in ("0", "1") or not _counts_up(numbers):
        return False
    if len(numbers) < len(rows[0]):
        return True
    if len(rows) == 1 or _counts_up(rows[1][1:]):
        return False
    if len(numbers) < 16:
        raise FormatError(
            f"{name}: line {line} counts up like column numbers, but could be an image. "
            f"{_ADD_A_HEADER}"
        )
    return True


def _by_name(header: list[str], name: str) -> tuple[list[int], list[int]]:
    words = [squashed([cell]) for cell in header]
    labels = [n for n, word in enumerate(words) if _LABEL.fullmatch(word)]
    if len(labels) > 1 and not all(words[n][-1].isdecimal() for n in labels):
        raise FormatError(
            f"{name} has several columns that could be the label: "
            f"{listed(header[n] for n in labels)}. Remove all but one."
        )
    rest = [
        n
        for n, word in enumerate(words)
        if not _LABEL.fullmatch(word) and not _IDENTIFIER.fullmatch(word)
    ]
    forms = {n: re.sub(r"\d+", "", words[n]) for n in rest}
    counts = Counter(forms.values())
    strangers = [header[n] for n in rest if counts[forms[n]] * 16 < len(rest)]
    if 0 < len(strangers) * 2 < len(rest):
        raise FormatError(
            f"{name} has columns that are neither pixels, label nor id: {listed(strangers)}. "
            "Name the label column 'label', and remove the others."
        )
    return labels, rest


def _by_position(
    columns: list[int], data: list[list[str]], name: str
) -> tuple[list[int], list[int]]:
    """A square of pixels, after a label, a row counter, both or neither."""
    extra = len(columns) - math.isqrt(len(columns)) ** 2
    if not extra:
        return [], columns
    firsts = [row[columns[0]] if len(row) > columns[0] else "" for row in data]
    if extra == 1 and len(set(firsts)) == len(data) > 64:
        raise FormatError(
            f"{name} has no header, and its first column never repeats, so it may hold row numbers "
            f"rather than labels. {_ADD_A_HEADER}"
        )
    if extra == 1 or (extra == 2 and _counts_up(firsts)):
        return [columns[extra - 1]], columns[extra:]
    raise FormatError(
        f"{name} has {len(columns):,} unnamed columns, which is not a square image with or without "
        f"a label, so it is unclear which are pixels. {_ADD_A_HEADER}"
    )


def pixel_names(shape: tuple[int, ...]) -> list[str]:
    """`1x1`, `1x2`, ...: names from which the shape can be read back."""
    return ["x".join(map(str, place)) for place in product(*(range(1, n + 1) for n in shape))]


def _spelled_shape(names: list[str]) -> tuple[int, ...]:
    if not names or not all(re.fullmatch(r"\d{1,9}([xX]\d{1,9}){1,7}", n, re.ASCII) for n in names):
        return ()
    shape = max(tuple(map(int, n.lower().split("x"))) for n in names)
    fits = math.prod(shape) == len(names) and set(pixel_names(shape)) == {n.lower() for n in names}
    return shape if fits else ()


def _natural_order(names: list[str]) -> list[int] | None:
    """If the names differ in their numbers only, those give the order, whatever the file's is."""
    patterns = {re.sub(r"\d+", "#", name.lower()) for name in names}
    if len(patterns) != 1 or len(set(names)) < len(names):
        return None
    numbers = [[int(digits) for digits in re.findall(r"\d{1,9}", name)] for name in names]
    return sorted(range(len(names)), key=numbers.__getitem__)
