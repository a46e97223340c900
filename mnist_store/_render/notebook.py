"""How a dataset or a report looks in a notebook: some text, and strips of images."""

import html
from typing import NamedTuple

import numpy as np

from mnist_store._base.text import printable
from mnist_store._render.drawing import Pictures, as_png_url
from mnist_store._rows.base import Array
from mnist_store._table.classes import Classes
from mnist_store._table.table import Table

_COUNT = 10
_SIDE = 56


class Figure(NamedTuple):
    table: Table
    row: int
    caption: str


class Section(NamedTuple):
    heading: str
    text: str
    strips: list[list[Figure]]
    """Figures that belong together."""


def as_html(title: str, table: Table) -> str:
    first = table.select(range(min(_COUNT, len(table))))  # so that nothing else is read
    rows = np.arange(len(first))
    figures = map(_figure, Pictures(first).read(rows, 2 * _SIDE), Classes(first).captions(rows))
    return _block(title, f"{_as_text(table.summary())}<br>{''.join(figures)}")


def report_as_html(title: str, sentences: list[str], sections: list[Section]) -> str:
    parts = ["<br>".join(map(_as_text, sentences))]
    for heading, text, strips in sections:
        if strips:
            body = f"{_as_text(text)}<br>{''.join(map(_strip, strips))}"
            parts.append(f"<details open><summary>{_as_text(heading)}</summary>{body}</details>")
        else:
            parts.append(f"<div>{_as_text(heading)}</div>")
    return _block(title, "".join(parts))


def _strip(figures: list[Figure]) -> str:
    inner = "".join(
        _figure(Pictures(table).read(np.array([row]), 2 * _SIDE)[0], caption)
        for table, row, caption in figures
    )
    return f'<div style="display:inline-block;margin:3px;border:1px solid #8886">{inner}</div>'


def _figure(pixels: Array, caption: str) -> str:
    return (
        '<figure style="display:inline-block;margin:6px;text-align:center;font-size:80%">'
        f'<img width="{_SIDE}" style="image-rendering:pixelated" src="{as_png_url(pixels)}">'
        f"<figcaption>{_as_text(caption)}</figcaption></figure>"
    )


def _block(title: str, body: str) -> str:
    # The class keeps MathJax from reading `$` in a name as markup.
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>{_as_text(title)}</b>: {body}</div>'


def _as_text(text: str) -> str:
    return html.escape(printable(text))
