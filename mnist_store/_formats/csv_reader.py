"""CSV files with one image a row, parsed a block at a time."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

import numpy as np

from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_LINE_CHARS
from mnist_store._formats import csv_layout
from mnist_store._formats.csv_layout import Layout, Line
from mnist_store._formats.imported import COPY_BYTES, Arrays, Spool, imported
from mnist_store._rows.base import Array
from mnist_store._storage.entry import Entry

_BLOCK_CHARS = 2**21
_SAMPLE_LINES = 100
_MOST_BLANK_LINES = 2**21
_TABLE = re.compile(
    rb'\d"? *[,;|\t ] *"?[-+.\d]'  # two numbers in a row
    rb'|(\d"?[,;|\t ] ?"?[A-Za-z_.]{1,30}\d*){16}'  # a header too long to see past
    rb"|(\d\r?\n){2}|\n\d+\r?\n"  # a single column
)


def recognises(head: bytes) -> bool:
    return b"\0" not in head and _TABLE.search(head) is not None


def is_wide(head: bytes) -> bool:
    """Whether it has enough columns to be images rather than a log or a submission."""
    return len(re.split(rb"[,;|\t ]+", max(head.splitlines(), key=len))) >= 16


def read(entry: Entry, packed: bool) -> Arrays:
    return imported(entry, _unpack)


def _unpack(entry: Entry, spool: Spool) -> None:
    name = str(entry)
    with entry.unpacked() as stream, io.TextIOWrapper(stream, "utf-8-sig", "replace") as text:
        blocks = _blocks(text, name)
        try:
            top = next(blocks, [])
            layout = csv_layout.detect(top[:_SAMPLE_LINES], name)
            top = [line for line in top if line.number >= layout.first_line]
            _spool_blocks(chain([top], blocks), layout, name, spool)
        except csv.Error as error:
            raise FormatError(f"{name} has a malformed quoted cell ({error}). Mend it.") from error


def _blocks(text: io.TextIOWrapper, name: str) -> Iterator[list[Line]]:
    block: list[Line] = []
    size = blanks = 0
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARS), ""), 1):
        blanks = blanks + 1 if csv_layout.is_blank(line) else 0
        if len(line) == MAX_LINE_CHARS or blanks > _MOST_BLANK_LINES:
            found = "millions of blank lines" if blanks > 1 else f"{MAX_LINE_CHARS:,} characters"
            raise FormatError(f"{name} runs to {found} at line {number:,}. Save one image a line.")
        if not blanks:
            block.append(Line(number, line))
            size += len(line) + 64
            if size >= _BLOCK_CHARS and len(block) > 3:
                yield block
                block, size = [], 0
    if block:
        yield block


def _spool_blocks(blocks: Iterator[list[Line]], layout: Layout, name: str, spool: Spool) -> None:
    images, labels = spool.new_file(), spool.new_file()
    dtype: np.dtype[Any] | None = None
    label_count, count = len(layout.label_columns), 0
    firsts: Counter[float] = Counter()
    lasts: Counter[float] = Counter()
    for block in blocks:
        values = parse_fast(block, layout)
        values = parse_plain(block, layout, name) if values is None else values
        pixels = values[:, label_count:]
        dtype = _pixel_type(pixels, block[0].text) if dtype is None else dtype
        images.write(_stored(pixels, dtype, block, layout, name).data)
        labels.write(values[:, :label_count].astype(np.float64).tobytes())
        count += len(block)
        if layout.label_is_guessed and len(firsts) + len(lasts) < 2**12:
            firsts.update(values[:, 0].tolist())
            lasts.update(values[:, -1].tolist())
    if layout.label_is_guessed:
        _check_label_is_first(firsts, lasts, name)
    assert dtype is not None
    if layout.pixel_columns:
        spool.declare("images", images, (count, *layout.image_shape), dtype)
    if label_count:
        shape = (count,) if label_count == 1 else (count, label_count)
        file, label_type = _narrowed(labels, spool, name)
        spool.declare("labels", file, shape, label_type)


def parse_fast(block: list[Line], layout: Layout) -> Array | None:
    """The labels and pixels of each line, or `None` if anything is out of the ordinary."""
    texts = [line.text for line in block]
    columns: list[int] | None = layout.label_columns + layout.pixel_columns
    separator = layout.separator
    if separator and texts[0].rstrip("\n").endswith(separator):
        texts = [text.rstrip(separator + "\n") for text in texts]
    if columns == list(range(layout.width)):
        columns = None
    elif separator is None or any(text.count(separator) != layout.width - 1 for text in texts):
        return None  # `loadtxt` does not count the cells of a line when it picks columns
    for dtype in (np.uint8, np.int32, np.float64):
        if dtype is np.float64 and separator != ",":
            texts = [text.replace(",", ".") for text in texts]
        try:
            values = np.loadtxt(
                texts, dtype, None, separator, usecols=columns, ndmin=2, quotechar='"'
            )
        except ValueError:
            continue
        is_whole = values.shape == (len(block), len(columns) if columns else layout.width)
        return values if is_whole and np.isfinite(values).all() else None
    return None


def parse_plain(block: list[Line], layout: Layout, name: str) -> Array:
    """The same, cell by cell, so that a bad one can be named."""
    columns = layout.label_columns + layout.pixel_columns
    rows = []
    for line in block:
        cells = csv_layout.cells(line.text, layout.separator)
        if len(cells) != layout.width:
            raise FormatError(
                f"{name}, line {line.number}, column {min(len(cells), layout.width) + 1}: the line "
                f"has {len(cells):,} cells where {layout.width:,} are due. The file may be cut "
                "off, or its header may not name every column; mend that."
            )
        for column in columns:
            if not csv_layout.is_number(cells[column]):
                raise _bad_cell(name, line, column, layout, "is not a number")
        rows.append([float(cells[column].replace(",", ".")) for column in columns])
    return np.array(rows)


def _bad_cell(name: str, line: Line, column: int, layout: Layout, problem: str) -> FormatError:
    cell = csv_layout.cells(line.text, layout.separator)[column]
    title = f" ({layout.header[column][:40]!r})" if layout.header else ""
    return FormatError(
        f"{name}, line {line.number}, column {column + 1}{title}: {cell[:40]!r} {problem}. "
        "Mend that cell, or remove its line. Labels too must be numbers."
    )


def _pixel_type(pixels: Array, first_line: str) -> np.dtype[Any]:
    """Bytes, unless most images say otherwise. A stray 256 is a mistake, and will be named."""
    if pixels.max(initial=0) == 1 and first_line.count(".") >= pixels.shape[1]:
        return np.dtype(np.float32)  # 0.0 and 1.0 are black and white
    fractional = pixels != np.floor(pixels)
    for odd, dtype in ((fractional, np.float32), ((pixels < 0) | (pixels > 255), np.int32)):
        if odd.sum() > 1 and odd.any(axis=1).sum() * 2 > pixels.any(axis=1).sum():
            return np.dtype(dtype)
    return np.dtype(np.uint8)


def _stored(
    pixels: Array, dtype: np.dtype[Any], block: list[Line], layout: Layout, name: str
) -> Array:
    with np.errstate(all="ignore"):
        stored = np.ascontiguousarray(pixels, dtype)
    if pixels.dtype != dtype:
        wrong = ~np.isfinite(stored) if dtype.kind == "f" else stored != pixels
        if wrong.any():
            row, place = np.argwhere(wrong)[0]
            kind = "a whole number from 0 to 255" if dtype == np.uint8 else f"a {dtype} value"
            problem = f"is not {kind}, as the other pixels are"
            raise _bad_cell(name, block[row], layout.pixel_columns[place], layout, problem)
    return stored


def _check_label_is_first(firsts: Counter[float], lasts: Counter[float], name: str) -> None:
    """Labels take a few values, none of them nearly always. A corner pixel takes one or many."""

    def looks_like_labels(counts: Counter[float]) -> bool:
        return len(counts) <= 64 and max(counts.values()) <= 0.9 * counts.total()

    blank = ({0}, {255})
    only_first_is_blank = set(firsts) in blank and set(lasts) not in blank
    if only_first_is_blank or (
        looks_like_labels(lasts)
        and not looks_like_labels(firsts)
        and lasts.total() > 2 * len(lasts)
    ):
        raise FormatError(
            f"{name} has no header, and its last column looks more like labels than its first. "
            "Add a header line that names the label column 'label'."
        )


def _narrowed(labels: BinaryIO, spool: Spool, name: str) -> tuple[BinaryIO, np.dtype[Any]]:
    """The labels, which were spooled as float64, in the narrowest type that holds them."""
    for dtype in (np.uint8, np.int32, np.int64, np.float64):
        narrow = spool.new_file()
        labels.seek(0)
        while data := labels.read(COPY_BYTES):
            values = np.frombuffer(data, np.float64)
            if not np.abs(values).max() < 2**53:
                raise FormatError(f"{name} has labels too large to read exactly. Renumber them.")
            with np.errstate(all="ignore"):
                stored = values.astype(dtype)
            if (stored != values).any():
                break
            narrow.write(stored.data)
        else:
            break
    return narrow, np.dtype(dtype)
