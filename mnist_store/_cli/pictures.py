"""Drawing images in the terminal and on a contact sheet."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from rich.cells import set_cell_size
from rich.color import Color
from rich.console import Console
from rich.style import Style
from rich.text import Text

from mnist_store._base.text import printable
from mnist_store._rows.base import Array
from mnist_store._storage import atomic

_RAMP = " .:-=+*#%@"
_GAP = 2
_LEAST_COLUMNS = 14
_TILE = 84
_CAPTION_HEIGHT = 18
_MARGIN = 6


def print_images(images: list[Array], captions: list[str]) -> None:
    """Each character shows two pixels, one above the other, which makes them about square."""
    console = Console(highlight=False)
    has_colour = console.color_system in ("256", "truecolor") and not console.no_color
    fitted = [_shrunk(image, min(console.width, 96)) for image in images]
    width = min(console.width, max(_LEAST_COLUMNS, fitted[0].shape[1]))
    across = max(1, (console.width + _GAP) // (width + _GAP))
    gap = Text(" " * _GAP)
    for first in range(0, len(images), across):
        shown = slice(first, first + across)
        tiles = [
            [Text(set_cell_size(printable(caption), width)), *_lines(image, has_colour)]
            for image, caption in zip(fitted[shown], captions[shown], strict=True)
        ]
        for parts in zip(*tiles, strict=True):
            for part in parts:
                part.pad_right(width - part.cell_len)
            line = gap.join(parts)
            line.rstrip()
            console.print(line, soft_wrap=True)


def _shrunk(image: Array, most: int) -> Array:
    picture = Image.fromarray(image)
    picture.thumbnail((most, 96))
    return np.asarray(picture)


def _lines(image: Array, has_colour: bool) -> Iterator[Text]:
    rgb = np.asarray(Image.fromarray(image).convert("RGB"))
    rgb = np.pad(rgb, ((0, len(rgb) % 2), (0, 0), (0, 0)))
    for top, bottom in zip(rgb[::2], rgb[1::2], strict=True):
        if not has_colour:
            levels = np.rint((top.mean(axis=1) + bottom.mean(axis=1)) / 510 * (len(_RAMP) - 1))
            yield Text("".join(_RAMP[int(level)] for level in levels))
            continue
        line = Text()
        for upper, lower in zip(top.tolist(), bottom.tolist(), strict=True):
            line.append(
                "\N{UPPER HALF BLOCK}",
                Style(color=Color.from_rgb(*upper), bgcolor=Color.from_rgb(*lower)),
            )
        yield line


def save_sheet(images: list[Array], captions: list[str], path: Path) -> None:
    height, width = images[0].shape[:2]
    longest = max(height, width)
    zoom = _TILE // longest if longest <= _TILE else min(1, 3 * _TILE / longest)
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    font = ImageFont.load_default(12)
    texts = [printable(caption)[:32] for caption in captions]
    step_x = max(size[0], *(math.ceil(font.getlength(text)) for text in texts)) + _MARGIN
    step_y = size[1] + _CAPTION_HEIGHT + _MARGIN
    across = min(len(images), max(10, math.isqrt(len(images))))
    across = next((n for n in range(across, across * 3 // 4, -1) if len(images) % n == 0), across)

    down = math.ceil(len(images) / across)
    sheet = Image.new("RGB", (across * step_x + _MARGIN, down * step_y + _MARGIN), "white")
    draw = ImageDraw.Draw(sheet)
    for number, (image, text) in enumerate(zip(images, texts, strict=True)):
        x, y = number % across * step_x + _MARGIN, number // across * step_y + _MARGIN
        resample = Image.Resampling.NEAREST if zoom >= 1 else Image.Resampling.LANCZOS
        sheet.paste(Image.fromarray(image).resize(size, resample), (x, y))
        draw.text((x, y + size[1] + 2), text, "black", font)
    with atomic.staged(path, lambda: None) as new:
        sheet.save(new, "PNG")
