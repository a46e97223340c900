"""The lines of a text table, and the cells of a line."""

import importlib.util
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from types import ModuleType
from typing import NamedTuple

from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_LINE_CHARS
from mnist_store._formats.columns import WIDE
from mnist_store._storage.entry import Entry

_BLANK = re.compile(r'[\s;|,"]*+')
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_OPEN_QUOTE = re.compile(r'(?:[^"]*+"[^"]*+")*+(?:[^"]*[,;|\t ])?"[^"]*+')
_TO_SPACES = str.maketrans("[](),\n", "      ")
_BLOCK_CHARS = 2**21
_MOST_BLANK_LINES = 2**21
_MOST_CELL_LINES = 1000
NUL_REMEDY = (
    "The file may be UTF-16, or damaged by a crash or an unfinished download. Save it as UTF-8, "
    "or fetch it again."
)


def _private_csv() -> ModuleType:
    """An instance of `csv`'s parser with a limit of its own, as an image may be one long cell.

    `csv.field_size_limit` would change the limit for the caller's readers too, in every thread.
    """
    spec = importlib.util.find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_LINE_CHARS)
    return module


_csv = _private_csv()


class Line(NamedTuple):
    number: int
    text: str


@contextmanager
def read(entry: Entry, has_long_cells: bool = True) -> Iterator[Iterator[Line]]:
    """The lines that are not blank. A long cell is one that goes on over lines, in quotes."""
    with entry.lines() as text:
        try:
            yield _lines(text, str(entry), has_long_cells)
        except _csv.Error as error:
            raise FormatError(f"{entry} has a malformed quoted cell ({error}). Mend it.") from error


def _lines(file: io.TextIOWrapper, where: str, has_long_cells: bool) -> Iterator[Line]:
    number = blanks = 0
    while text := file.readline(MAX_LINE_CHARS):
        number += 1
        first = number
        while has_long_cells and _ends_inside_a_cell(text):
            more = file.readline(max(0, MAX_LINE_CHARS - len(text)))
            if not more or number - first == _MOST_CELL_LINES:
                raise FormatError(
                    f"{where}, line {first:,}: a quote is never closed. Mend that cell."
                )
            text += more
            number += 1
        blanks = blanks + 1 if is_blank(text) else 0
        if len(text) == MAX_LINE_CHARS or blanks > _MOST_BLANK_LINES:
            found = "millions of blank lines" if blanks > 1 else f"{MAX_LINE_CHARS:,} characters"
            raise FormatError(f"{where} runs to {found} at line {number:,}. Save one image a line.")
        if not blanks:
            yield Line(first, text)


def _ends_inside_a_cell(text: str) -> bool:
    # Searching is many times faster than counting, and most lines have no quote.
    return '"' in text and text.count('"') % 2 == 1 and _OPEN_QUOTE.fullmatch(text) is not None


def blocks(lines: Iterable[Line]) -> Iterator[list[Line]]:
    """A few megabytes of lines at a time."""
    block: list[Line] = []
    size = 0
    for line in lines:
        block.append(line)
        size += len(line.text) + 64
        if size >= _BLOCK_CHARS and len(block) > 3:
            yield block
            block, size = [], 0
    if block:
        yield block


def is_blank(text: str) -> bool:
    return _BLANK.fullmatch(text) is not None


def is_number(cell: str) -> bool:
    return len(cell) < 64 and _NUMBER.fullmatch(cell) is not None


def cells(text: str, separator: str | None) -> list[str]:
    """A line's cells, unquoted and unpadded, without the empty ones at its end."""
    if '"' in text:
        rows = _csv.reader([text.strip(" \n")], delimiter=separator or " ", skipinitialspace=True)
        found = next(rows)
    else:
        found = text.split(separator)
    found = [cell.strip() for cell in found]
    while found and not found[-1]:
        found.pop()
    return found


def quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;|\t\r\n]', text) else text


def spaced(cell: str) -> str:
    """A cell that holds a whole image, such as `[0, 3, ...]`, as numbers between spaces."""
    return cell.translate(_TO_SPACES)


def is_packed(cell: str) -> bool:
    """Whether the cell holds a whole image."""
    numbers = spaced(cell[:2048]).split()[:WIDE]
    return len(numbers) == WIDE and all(map(is_number, numbers))


def counts_up(values: Sequence[str]) -> bool:
    """Whether each is a whole number, and one more than the last."""
    if not all(value.isdecimal() and len(value) < 19 for value in values):
        return False
    return all(int(second) == int(first) + 1 for first, second in pairwise(values))
