"""How a dataset looks in a notebook: a summary and a strip of its first images."""

import base64
import html
import io

import numpy as np
from PIL import Image

from mnist_store._base.text import printable
from mnist_store._inspect.drawing import as_pixels, caption
from mnist_store._table.table import Table

_COUNT = 10
_SIDE = 56


def as_html(title: str, table: Table) -> str:
    images, labels = table.images, table.labels
    count = min(_COUNT, len(images))
    shown_labels = [None] * count if labels is None else list(labels.span(0, count))
    figures = []
    for image, label in zip(images.span(0, count), shown_labels, strict=True):
        picture = Image.fromarray(as_pixels(np.asarray(image), table))
        picture.thumbnail((2 * _SIDE, 2 * _SIDE))
        png = io.BytesIO()
        picture.save(png, "PNG")
        figures.append(
            '<figure style="display:inline-block;margin:6px;text-align:center;font-size:80%">'
            f'<img width="{_SIDE}" style="image-rendering:pixelated" '
            f'src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'
            f"<figcaption>{_as_text(caption(label, table))}</figcaption></figure>"
        )
    # The class keeps MathJax from reading `$` in a name as markup.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><b>{_as_text(title)}</b>: '
        f"{_as_text(table.summary())}<br>{''.join(figures)}</div>"
    )


def _as_text(text: str) -> str:
    return html.escape(printable(text))
