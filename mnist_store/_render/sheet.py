"""A contact sheet: pictures in rows, each with a caption."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mnist_store._base.text import counted, printable
from mnist_store._render.display import Pictures
from mnist_store._rows.base import Indices
from mnist_store._table.classes import Classes
from mnist_store._table.table import Table
from mnist_store._table.user_arrays import as_rows

MOST_SHOWN = 2500
USUALLY_SHOWN = 40
_TILE = 84
_SHEET_SIDE = 50 * _TILE
_LINE = 16
_MARGIN = 6
_LONGEST_CAPTION = 32
_FONT_SIZE = 12
_SYSTEM_FONTS = ("DejaVuSans.ttf", "Arial Unicode.ttf", "arial.ttf")
_WRONG = (200, 30, 30)


class Tile(NamedTuple):
    table: Table
    row: int
    lines: Sequence[str]
    is_wrong: bool = False


def check_count(count: int, total: int) -> None:
    if not 0 < count <= MOST_SHOWN:
        raise ValueError(
            f"that names {counted(count, 'row')} of {total:,}, and show draws from 1 to "
            f"{MOST_SHOWN:,}. Choose other rows."
        )


def captions(table: Table, rows: Indices, numbers: Indices | None = None) -> list[str]:
    pairs = zip(rows if numbers is None else numbers, Classes(table).captions(rows), strict=True)
    return [f"#{number}: {label}" if label else f"#{number}" for number, label in pairs]


def sheet(
    table: Table, rows: Indices, predictions: Any = None, numbers: Indices | None = None
) -> Image.Image:
    """`numbers` are shown in the captions in place of `rows`."""
    titles, answers = captions(table, rows, numbers), _answers(table, rows, predictions)
    return drawn(
        [
            Tile(table, row, [title, answer], is_wrong=bool(answer) and table.labels is not None)
            for row, title, answer in zip(rows, titles, answers, strict=True)
        ]
    )


def drawn(tiles: Sequence[Tile]) -> Image.Image:
    count = len(tiles)
    across = _tiles_across(count)
    longest = min(3 * _TILE, _SHEET_SIDE // across)
    pictures = [
        pixels
        for table, run in groupby(tiles, lambda tile: tile.table)
        for pixels in Pictures(table).read(np.array([tile.row for tile in run]), longest)
    ]
    largest = np.max([pixels.shape[:2] for pixels in pictures], 0).tolist()
    zoom = max(1, _TILE // max(largest))
    height, width = (zoom * side for side in largest)

    texts = [[printable(line)[:_LONGEST_CAPTION] for line in tile.lines if line] for tile in tiles]
    every_line = [line for lines in texts for line in lines]
    font = _font(every_line)
    step_x = max(width, *(math.ceil(font.getlength(line)) for line in every_line)) + _MARGIN
    step_y = height + _LINE * max(map(len, texts)) + _MARGIN
    size = across * step_x + _MARGIN, math.ceil(count / across) * step_y + _MARGIN
    result = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(result)
    for number, (tile, pixels, lines) in enumerate(zip(tiles, pictures, texts, strict=True)):
        x, y = number % across * step_x + _MARGIN, number // across * step_y + _MARGIN
        if tile.is_wrong:
            draw.rectangle((x - 2, y - 2, x + width + 1, y + height + 1), _WRONG)
        result.paste(Image.fromarray(pixels.repeat(zoom, 0).repeat(zoom, 1)), (x, y))
        for place, line in enumerate(lines):
            colour = _WRONG if place and tile.is_wrong else "black"
            draw.text((x, y + height + 3 + place * _LINE), line, colour, font)
    return result


def _tiles_across(count: int) -> int:
    """A little fewer than would fit, if that fills the last row."""
    most = min(count, max(10, math.isqrt(count)))
    for across in range(most, most * 3 // 4, -1):
        if count % across == 0:
            return across
    return most


def _answers(table: Table, rows: Indices, predictions: Any) -> list[str]:
    """What to say of each prediction: nothing if it is right. Without labels, all are told."""
    if predictions is None:
        return [""] * len(rows)
    if isinstance(predictions, str):
        given = table.field(predictions)
    else:
        scores = predictions.detach().cpu() if hasattr(predictions, "detach") else predictions
        given = as_rows("predictions", scores, text=True)
    if len(given) not in (len(table), len(rows)):
        raise ValueError(
            f"there are {counted(len(given), 'prediction')}. Pass one for each of the dataset's "
            f"{len(table):,} rows, or for each of the {len(rows):,} that are shown."
        )
    places = rows if len(given) == len(table) else np.arange(len(rows))
    classes = Classes(table)
    if table.labels is None:
        said = (given if given.is_text else classes.predicted(given)).take(places).tolist()
        return [f"predicted {classes.title(value)}" for value in said]
    predicted = classes.predicted(given).take(places)
    pairs = zip(
        predicted.tolist(), classes.mistakes(table.labels.take(rows), predicted), strict=True
    )
    return [f"predicted {classes.title(value)}" if is_wrong else "" for value, is_wrong in pairs]


def _font(lines: list[str]) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own font has only ASCII."""
    if not all(map(str.isascii, lines)):
        for name in _SYSTEM_FONTS:
            with suppress(OSError):
                return ImageFont.truetype(name, _FONT_SIZE)
    return ImageFont.load_default(_FONT_SIZE)
