"""A contact sheet: pictures in rows, each with a caption."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mnist_store._base.text import counted, printable
from mnist_store._inspect.classes import Classes
from mnist_store._inspect.drawing import Pictures
from mnist_store._rows.base import Array, Indices
from mnist_store._rows.memory import ArrayRows
from mnist_store._table.lazy import as_rows
from mnist_store._table.table import Table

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


def check_count(count: int, total: int) -> None:
    if not 0 < count <= MOST_SHOWN:
        raise ValueError(
            f"that names {counted(count, 'row')} of {total:,}, and show draws from 1 to "
            f"{MOST_SHOWN:,}. Choose other rows."
        )


def captions(table: Table, rows: Indices, numbers: Indices | None = None) -> list[str]:
    titles = [f"#{number}" for number in (rows if numbers is None else numbers)]
    if table.labels is None:
        return titles
    labels = Classes(table.labels, table.classes).captions(rows)
    return [f"{title}: {label}" for title, label in zip(titles, labels, strict=True)]


def sheet(
    table: Table, rows: Indices, predictions: Any = None, numbers: Indices | None = None
) -> Image.Image:
    """`numbers` are what the rows are called, if not by their own."""
    answers, are_wrong = _answers(table, rows, predictions)
    texts = zip(captions(table, rows, numbers), answers, strict=True)
    return _drawn(partial(Pictures(table).read, rows), list(texts), are_wrong)


def of_several(shown: Sequence[tuple[Table, int, str]]) -> Image.Image:
    """Rows of any tables, each with its lines of text."""

    def read(side: int) -> Array:
        drawers = {id(table): table for table, _, _ in shown}
        pictures = {key: Pictures(table) for key, table in drawers.items()}
        tiles = [pictures[id(table)].read(np.array([row]), side)[0] for table, row, _ in shown]
        size = np.max([tile.shape for tile in tiles], 0)
        return np.stack([np.pad(tile, [(0, n) for n in size - tile.shape]) for tile in tiles])

    return _drawn(read, [text.split("\n") for _, _, text in shown], [False] * len(shown))


def _drawn(
    read: Callable[[int], Array], captions: Sequence[Sequence[str]], are_wrong: list[bool]
) -> Image.Image:
    count = len(captions)
    across = min(count, max(10, math.isqrt(count)))
    across = next((n for n in range(across, across * 3 // 4, -1) if count % n == 0), across)
    pictures = read(min(3 * _TILE, _SHEET_SIDE // across))
    zoom = max(1, _TILE // max(pictures.shape[1:3]))
    height, width = (zoom * side for side in pictures.shape[1:3])

    texts = [[printable(line)[:_LONGEST_CAPTION] for line in lines if line] for lines in captions]
    font = _font(texts)
    step_x = max(width, *(math.ceil(font.getlength(n)) for own in texts for n in own)) + _MARGIN
    step_y = height + _LINE * max(map(len, texts)) + _MARGIN
    size = across * step_x + _MARGIN, math.ceil(count / across) * step_y + _MARGIN
    result = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(result)
    for number, (pixels, lines, is_wrong) in enumerate(
        zip(pictures, texts, are_wrong, strict=True)
    ):
        x, y = number % across * step_x + _MARGIN, number // across * step_y + _MARGIN
        if is_wrong:
            draw.rectangle((x - 2, y - 2, x + width + 1, y + height + 1), _WRONG)
        result.paste(Image.fromarray(pixels.repeat(zoom, 0).repeat(zoom, 1)), (x, y))
        for place, line in enumerate(lines):
            draw.text(
                (x, y + height + 3 + place * _LINE),
                line,
                _WRONG if place and is_wrong else "black",
                font,
            )
    return result


def _answers(table: Table, rows: Indices, predictions: Any) -> tuple[list[str], list[bool]]:
    """What to say of each prediction, and which are wrong. Without labels, all are told."""
    if predictions is None:
        return [""] * len(rows), [False] * len(rows)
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
    classes = Classes(
        ArrayRows(np.empty(0)) if table.labels is None else table.labels, table.classes
    )
    if table.labels is None:
        said = (given if given.is_text else classes.predicted(given)).take(places).tolist()
        return [f"predicted {classes.title(value)}" for value in said], [False] * len(rows)
    predicted = classes.predicted(given).take(places)
    are_wrong = classes.mistakes(table.labels.take(rows), predicted).tolist()
    pairs = zip(predicted.tolist(), are_wrong, strict=True)
    return [f"predicted {classes.title(value)}" * is_wrong for value, is_wrong in pairs], are_wrong


def _font(texts: list[list[str]]) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own font has only ASCII."""
    is_ascii = all(line.isascii() for lines in texts for line in lines)
    for name in () if is_ascii else _SYSTEM_FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, _FONT_SIZE)
    return ImageFont.load_default(_FONT_SIZE)
