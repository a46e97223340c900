"""Drawing images in the terminal."""

from collections.abc import Iterator

import numpy as np
from rich.cells import set_cell_size
from rich.color import Color
from rich.console import Console
from rich.style import Style
from rich.text import Text

from mnist_store._base.text import printable
from mnist_store._render.display import Pictures
from mnist_store._rows.base import Array, Indices

_RAMP = " .:-=+*#%@"
_GAP = 2
_LEAST_COLUMNS = 14
_MOST_COLUMNS = 96


def print_images(pictures: Pictures, rows: Indices, captions: list[str]) -> None:
    """Each character shows two pixels, one above the other, which makes them about square."""
    console = Console(highlight=False)
    has_colour = console.color_system in ("256", "truecolor") and not console.no_color
    fitted = pictures.read(rows, min(console.width, _MOST_COLUMNS))
    width = min(console.width, max(_LEAST_COLUMNS, fitted[0].shape[1]))
    across = max(1, (console.width + _GAP) // (width + _GAP))
    gap = Text(" " * _GAP)
    for first in range(0, len(rows), across):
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


def _lines(rgb: Array, has_colour: bool) -> Iterator[Text]:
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
