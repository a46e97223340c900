"""A block of lines as an array of pixels, and the other cells as text."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from mnist_store import _kernel
from mnist_store._base.errors import FormatError
from mnist_store._formats.csv.layout import Layout
from mnist_store._formats.csv.lines import NUL_REMEDY, Line, cells, is_number, spaced
from mnist_store._rows.base import Array

MEND = "Mend that cell, or remove its line."


class Parsed(NamedTuple):
    pixels: Array
    others: list[list[str]]
    """For each line, the cells of `Layout.others`."""


def parse_fast(block: list[Line], layout: Layout) -> Parsed | None:
    """Parses all pixels in one call. `None` if a line is irregular, for `parse_plain` to name."""
    places = layout.columns.pixels
    if not places:
        return None
    separator = layout.separator
    lead, trail = min(places), layout.width - 1 - max(places)  # columns before and after the pixels
    is_one_run = lead + len(places) + trail == layout.width
    # Spreadsheets pad every line with the same number of empty cells.
    padding = separator * (block[0].text.count(separator) + 1 - layout.width) if separator else ""
    texts, others = [], []
    for line in block:
        if is_one_run and '"' not in line.text:
            *before, rest = line.text.rstrip(" \n").removesuffix(padding).split(separator, lead)
            text, *after = rest.rsplit(separator, trail)
            beside = [cell.strip() for cell in before + after]
        else:
            found = _padded(line, layout)
            if len(found) != layout.width:
                return None
            text = (separator or " ").join(found[n] or "?" for n in sorted(places))
            beside = [found[n] for n in layout.others]
        if len(beside) != len(layout.others) or not text.strip():
            return None
        texts.append(spaced(text) if layout.is_packed else text)
        others.append(beside)
    size = math.prod(layout.image_shape)
    pixels = _numbers(texts, None if layout.is_packed else separator, size)
    if pixels is None or pixels.shape != (len(block), size):
        return None
    if places != sorted(places):
        pixels = pixels[:, np.argsort(np.argsort(places))]
    return Parsed(pixels, others)


def _numbers(texts: list[str], separator: str | None, size: int) -> Array | None:
    # A line that is too short for its numbers must not make us set memory aside for them.
    if _kernel.native is not None and size <= min(map(len, texts)):
        values = np.empty((len(texts), size), np.uint8)
        if _kernel.native.parse(tuple(texts), separator or " ", values):
            return values
    for dtype in (np.uint8, np.int32, np.float64):
        if dtype is np.float64 and separator != ",":
            texts = [text.replace(",", ".") for text in texts]
        try:
            # Before 2.3, NumPy only warns as it cuts 0.5 or 256 down to fit an integer type.
            with warnings.catch_warnings(action="error", category=DeprecationWarning):
                values = np.loadtxt(texts, dtype, None, separator, ndmin=2)
        except ValueError:
            continue
        return values if np.isfinite(values).all() else None
    return None


def parse_plain(block: list[Line], layout: Layout) -> Parsed:
    """Parses cell by cell, so that a bad cell can be named."""
    size, places = math.prod(layout.image_shape), layout.columns.pixels
    pixels, others = [], []
    for line in block:
        found = _padded(line, layout)
        if len(found) != layout.width:
            raise _width_error(line, len(found), layout)
        values = [found[n] for n in places]
        if layout.is_packed:
            values = spaced(values[0]).split()
            if len(values) != size:
                raise bad_cell(line, places[0], layout, f"has {len(values):,} pixels, not {size:,}")
        for pixel, value in enumerate(values):
            if not is_number(value):
                column = places[0 if layout.is_packed else pixel]
                raise bad_cell(line, column, layout, "is not a number")
        pixels.append([float(value.replace(",", ".")) for value in values])
        others.append([found[n] for n in layout.others])
    return Parsed(np.array(pixels), others)


def _width_error(line: Line, width: int, layout: Layout) -> FormatError:
    where = f"{layout.source}, line {line.number}"
    if "\0" in line.text:
        return FormatError(f"{where} has a NUL byte. {NUL_REMEDY}")
    return FormatError(
        f"{where}, column {min(width, layout.width) + 1}: the line has {width:,} cells where "
        f"{layout.width:,} are due. The file may be cut off, or its header may not name every "
        "column; mend that."
    )


def _padded(line: Line, layout: Layout) -> list[str]:
    """A line's cells, with the empty ones at its end, up to the table's width."""
    found = cells(line.text, layout.separator)
    missing = layout.width - len(found)
    if missing > 0 and layout.separator and len(found) > max(layout.columns.pixels, default=-1):
        blanks = "".join(filter(str.isspace, set(line.text)))
        ending = line.text[len(line.text.rstrip(f'{layout.separator}"{blanks}')) :]
        return found + [""] * min(missing, ending.count(layout.separator))
    return found


def bad_cell(line: Line, column: int, layout: Layout, problem: str) -> FormatError:
    return FormatError(f"{cell_fault(line, column, layout, problem)} {MEND}")


def cell_fault(line: Line, column: int, layout: Layout, problem: str) -> str:
    cell, name = _padded(line, layout)[column], layout.header[column]
    title = "" if name == f"column{column}" else f" ({name[:40]!r})"
    if "\0" in cell:
        problem = f"has a NUL byte, and {problem}"
    return (
        f"{layout.source}, line {line.number}, column {column + 1}{title}: {cell[:40]!r} {problem}."
    )


def pixel_type(pixels: Array, first_line: str) -> np.dtype[Any]:
    """Bytes, unless most images say otherwise. A stray 256 is a mistake, and will be named."""
    if pixels.max(initial=0) == 1 and first_line.count(".") >= pixels.shape[1]:
        return np.dtype(np.float32)  # 0.0 and 1.0 are black and white
    fractional = pixels != np.floor(pixels)
    for odd, dtype in ((fractional, np.float32), ((pixels < 0) | (pixels > 255), np.int32)):
        if odd.sum() > 1 and odd.any(axis=1).sum() * 2 > pixels.any(axis=1).sum():
            return np.dtype(dtype)
    return np.dtype(np.uint8)


def as_stored(pixels: Array, dtype: np.dtype[Any], block: list[Line], layout: Layout) -> Array:
    with np.errstate(all="ignore"):
        stored = np.ascontiguousarray(pixels, dtype)
    if pixels.dtype != dtype:
        wrong = ~np.isfinite(stored) if dtype.kind == "f" else stored != pixels
        if wrong.any():
            row, place = np.argwhere(wrong)[0]
            kind = "a whole number from 0 to 255" if dtype == np.uint8 else f"a {dtype} value"
            column = layout.columns.pixels[0 if layout.is_packed else place]
            raise bad_cell(block[row], column, layout, f"is not {kind}, as the other pixels are")
    return stored.reshape(len(stored), *layout.image_shape)
