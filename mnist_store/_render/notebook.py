"""How a dataset looks in a notebook: a summary and a strip of its first images."""

import html

import numpy as np

from mnist_store._base.text import printable
from mnist_store._render.display import Pictures, as_png_url
from mnist_store._table.classes import Classes
from mnist_store._table.table import Table

_COUNT = 10
_SIDE = 56


def as_html(title: str, table: Table) -> str:
    first = table.select(range(min(_COUNT, len(table))))  # so that nothing else is read
    rows = np.arange(len(first))
    captions = Classes(first).captions(rows)
    figures = [
        '<figure style="display:inline-block;margin:6px;text-align:center;font-size:80%">'
        f'<img width="{_SIDE}" style="image-rendering:pixelated" src="{as_png_url(pixels)}">'
        f"<figcaption>{_as_text(caption)}</figcaption></figure>"
        for pixels, caption in zip(Pictures(first).read(rows, 2 * _SIDE), captions, strict=True)
    ]
    # The class keeps MathJax from reading `$` in a name as markup.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><b>{_as_text(title)}</b>: '
        f"{_as_text(table.summary())}<br>{''.join(figures)}</div>"
    )


def _as_text(text: str) -> str:
    return html.escape(printable(text))
