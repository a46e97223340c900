"""Streaming any images to temporary files, and mapping them from there."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mnist_store._formats.spool import Spool
from mnist_store._formats.temporary import temporary
from mnist_store._rows.base import PIECE_BYTES, TEXT, Array
from mnist_store._rows.promotion import common_type
from mnist_store._table.labels import with_labels
from mnist_store._table.table import IMAGES, LABELS, Table

_MOST_PIECE_ROWS = 4096


def streamed(items: Iterable[Any], classes: dict[int, str] | None) -> Table:
    def fill(spool: Spool) -> None:
        for piece in _pieces(_checked(items)):
            for name, column in zip((IMAGES, LABELS), zip(*piece, strict=True), strict=False):
                dtype = common_type([(value.dtype, [value]) for value in column])
                spool.append(name, np.stack(column, dtype=dtype, casting="unsafe"))
        if IMAGES not in spool:
            raise ValueError("from_iterable() got no items, so it cannot know their shape.")

    arrays = temporary(fill)
    return with_labels(Table({IMAGES: arrays[IMAGES]}), arrays.get(LABELS), classes)


def _pieces(items: Iterator[list[Array]]) -> Iterator[list[list[Array]]]:
    piece: list[list[Array]] = []
    for item in items:
        piece.append(item)
        if len(piece) == _MOST_PIECE_ROWS or len(piece) * item[0].nbytes >= PIECE_BYTES:
            yield piece
            piece = []
    if piece:
        yield piece


def _checked(items: Any) -> Iterator[list[Array]]:
    """Each item as an image and perhaps a label, all of the first one's form."""
    if not hasattr(items, "__iter__") and hasattr(items, "__len__"):
        items = map(items.__getitem__, range(len(items)))
    first = None
    for number, item in enumerate(items):
        is_pair = isinstance(item, tuple | list) and len(item) == 2
        if is_pair and isinstance(item, list) and isinstance(item[0], list | int | float):
            is_pair = False  # an image of two rows
        image, label = item if is_pair else (item, None)
        arrays = [_as_array(value) for value in (image, label) if value is not None]
        if arrays[0].dtype.kind not in "biuf" or arrays[-1].dtype.kind not in "biufT":
            raise TypeError(
                f"item {number:,} is not an image or an (image, label) pair: {item!r:.200}"
            )
        form = f"a {arrays[0].dtype} image of shape {arrays[0].shape}"
        if label is not None:
            kind = "text" if arrays[1].dtype.kind == "T" else "numeric"
            form += f" with a {kind} label of shape {arrays[1].shape}"
        if form != (first := first or form):
            raise ValueError(
                f"item {number:,} is {form}, but the first is {first}. Make them alike."
            )
        yield arrays


def _as_array(value: Any) -> Array:
    """A copy, because a generator may fill one buffer again and again."""
    if isinstance(value, str):
        return np.array(value, TEXT)
    if hasattr(value, "detach"):
        value = value.detach().cpu()
    elif getattr(value, "mode", None) in ("1", "P"):  # Pillow would give bits or palette places
        value = value.convert("L" if value.mode == "1" else "RGB")
    return np.asarray(value).copy()
