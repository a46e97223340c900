"""Counts, means and deviations, in one pass."""

import math
from typing import Any, NamedTuple

import numpy as np

from mnist_store._base.progress import Advance, ignore
from mnist_store._table.classes import Classes
from mnist_store._table.table import Table
from mnist_store._transforms.views import divisor

# As float64, a piece of this many values stays in the processor's cache.
_VALUES_AT_ONCE = 2**16


class Stats(NamedTuple):
    """What `Dataset.stats` finds.

    >>> stats = mnist_store.fetch("sample")["test"].stats()
    >>> stats.count, len(stats.class_counts), len(stats.mean)
    (200, 10, 1)
    """

    count: int  # type: ignore[assignment]
    """The number of rows."""
    class_counts: dict[Any, int]
    """The rows in each class. For multi-label rows, the 1s in each column."""
    mean: tuple[float, ...]
    """For each channel, on the scale that `normalize` takes."""
    std: tuple[float, ...]


def stats(table: Table) -> Stats:
    return Stats(len(table), Classes(table).counts(), *moments(table, ignore))


def scale_of(table: Table) -> int:
    return divisor(table.images.dtype)


def moments(table: Table, advance: Advance) -> tuple[tuple[float, ...], tuple[float, ...]]:
    shape, axis = table.image_shape, table.channel_axis
    channels = 1 if axis is None else shape[axis]
    width = math.prod(shape)
    if not (width and len(table)):
        return (math.nan,) * channels, (math.nan,) * channels
    step = max(1, _VALUES_AT_ONCE // width)
    # Each place in the image is summed around its first value, which keeps the precision.
    origin = table.images.span(0, 1).reshape(width).astype(np.float64)
    sums, squares, buffer = np.zeros(width), np.zeros(width), np.empty((step, width))
    with np.errstate(all="ignore"):
        for piece in table.images.pieces():
            for first in range(0, len(piece), step):
                rows = piece[first : first + step].reshape(-1, width)
                values = buffer[: len(rows)]
                values[:] = rows
                values -= origin
                sums += values.sum(axis=0)
                squares += np.einsum("ij,ij->j", values, values)
            advance(piece.nbytes)
        offsets = sums / len(table)
        means, variances = (
            np.moveaxis(flat.reshape(shape or 1), axis or 0, 0).reshape(channels, -1)
            for flat in (origin + offsets, squares / len(table) - offsets**2)
        )
        std = np.sqrt(variances.mean(axis=1) + means.var(axis=1)) / scale_of(table)
        return tuple((means.mean(axis=1) / scale_of(table)).tolist()), tuple(std.tolist())
