"""Small descriptions of every image, from its pixels alone or from a user's embeddings."""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from mnist_store._base.progress import Advance
from mnist_store._render.display import Pictures
from mnist_store._rows.base import PIECE_BYTES, Array, Indices, Rows
from mnist_store._rows.joined import groups
from mnist_store._table.indexing import in_pieces
from mnist_store._table.table import Splits
from mnist_store._transforms.views import Resize

_SIDE, _CELLS = 32, 7
_COMPONENTS_OF_PIXELS, _COMPONENTS_OF_EMBEDDINGS = 128, 256
AT_ONCE, _SAMPLE = 1024, 8000
IN_CACHE = 64
"""Rows at once where there are many temporaries. With more, each piece faults in new memory."""
_MOST_KEPT_BYTES = 2**27


class Thumbnails:
    """The images of all splits end to end, as colour pictures of one small size.

    An audit reads them many times, so the first are kept as bytes, up to a limit.
    """

    def __init__(self, splits: Splits) -> None:
        self.tables = list(splits.values())
        self.starts = np.cumsum([0, *map(len, self.tables)])
        self._pictures = [Pictures(table, brightens=False) for table in self.tables]
        self.size = min((pictures.fitted(_SIDE) for pictures in self._pictures), key=np.prod)
        self.are_pictures = min(self.size) >= _CELLS
        self.is_grey = all(table.channel_axis is None for table in self.tables)
        shape = (1 if self.is_grey else 3, *self.size)
        capacity = max(1, min(len(self), _MOST_KEPT_BYTES // math.prod(shape)))
        self._kept = np.empty((capacity, *shape), np.uint8)
        self._is_kept = np.zeros(len(self), bool)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def parts(self, rows: Indices) -> Iterator[tuple[int, Indices, Indices]]:
        """For each table in use: its place, the rows' places in the request, and its own rows."""
        for owner, places in groups(self.starts.searchsorted(rows, "right") - 1):
            yield owner, places, rows[places] - self.starts[owner]

    def read(self, rows: Indices) -> Array:
        """Float32 of shape `(rows, channels, height, width)`, with one channel if all are grey."""
        return np.divide(self._bytes(rows), 255, dtype=np.float32)

    def read_grey(self, rows: Indices) -> Array:
        """Float32 of shape `(rows, height, width)`."""
        return grey_of(self.read(rows))

    def _bytes(self, rows: Indices) -> Array:
        found: Array = self._kept.take(rows, 0, mode="clip")
        missing = np.flatnonzero(~self._is_kept[rows])
        if not len(missing):
            return found
        for owner, places, table_rows in self.parts(rows[missing]):
            planes = np.moveaxis(self._pictures[owner].read(table_rows, _SIDE, self.is_grey), 3, 1)
            is_fitting = planes.shape[2:] == self.size
            found[missing[places]] = planes if is_fitting else Resize(self.size, 2)(planes)
        new = missing[rows[missing] < len(self._kept)]
        self._kept[rows[new]], self._is_kept[rows[new]] = found[new], True
        return found


def grey_of(planes: Array) -> Array:
    return np.asarray(planes[:, 0] if planes.shape[1] == 1 else planes.mean(1))


class Sketches(NamedTuple):
    components: Array
    """Each row's principal components, the largest first. Two rows lie about 1 apart."""
    residues: Array
    """The square of what those leave out."""


def sketched(images: Thumbnails, embeddings: list[Rows] | None, advance: Advance) -> Sketches:
    def described(rows: Indices) -> Array:
        if embeddings is None and images.are_pictures:
            parts = in_pieces(images.read(rows), IN_CACHE)
            return np.concatenate([_edges(part) for part in parts])
        columns = embeddings or [table.images for table in images.tables]
        if len({np.prod(column.shape[1:]) for column in columns}) > 1:
            raise ValueError("rows that are no pictures must be of one size in all splits.")
        values = [columns[n].gather(at).reshape(len(at), -1) for n, _, at in images.parts(rows)]
        flat = np.concatenate(values, dtype=np.float32)[:, : PIECE_BYTES // AT_ONCE]
        return np.nan_to_num(flat, copy=False, posinf=0, neginf=0)

    count = len(images)
    chosen = np.sort(np.random.default_rng(0).choice(count, min(count, _SAMPLE), replace=False))
    sample = np.concatenate([described(rows) for rows in in_pieces(chosen, AT_ONCE)])
    sample -= (mean := sample.mean(0))
    variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
    most = _COMPONENTS_OF_EMBEDDINGS if embeddings else _COMPONENTS_OF_PIXELS
    axes, scale = axes[:, : -most - 1 : -1], np.sqrt(2 * variances.sum()) or 1
    found = Sketches(np.empty((count, axes.shape[1]), np.float32), np.empty(count, np.float32))
    for rows in in_pieces(np.arange(count), AT_ONCE):
        centred = described(rows)
        centred -= mean
        centred /= scale
        found.components[rows] = kept = centred @ axes
        found.residues[rows] = (np.vecdot(centred, centred) - np.vecdot(kept, kept)).clip(0)
        advance(len(rows))
    return found


def evened(components: Array) -> Array:
    """Partly whitened, in place, so that fine differences of shape count beside coarse ones."""
    variances = components[:: 1 + len(components) // _SAMPLE].var(0) + 1e-12
    weights = variances**-0.125
    components *= weights / np.sqrt(2 * (variances * weights**2).sum())
    return components


def _edges(planes: Array) -> Array:
    """How strong the edges of each direction are in each cell of a grid, and the cell's colour."""
    # With the rows' axis last, each operation runs along long stretches of memory.
    planes = np.ascontiguousarray(np.moveaxis(planes, 0, -1))
    grey = planes[0] if len(planes) == 1 else planes.mean(0)
    down, across = _differences(grey), _differences(grey.swapaxes(0, 1)).swapaxes(0, 1)
    right, lower = across > 0, down > 0
    across, down = abs(across), abs(down)
    # A gradient is the sum of its parts along the nearest axis and the nearest diagonal.
    lesser = np.minimum(across, down)
    level, upright, slanted = across - lesser, down - lesser, lesser * np.float32(2**0.5)
    directions = [(level, right), (level, ~right), (upright, lower), (upright, ~lower)]
    directions += [(slanted, x & y) for x in (right, ~right) for y in (lower, ~lower)]
    edges = [np.sqrt(_pooled(strength * is_taken)) for strength, is_taken in directions]
    colours = [_pooled(plane) * np.float32(0.5 / len(planes) ** 0.5) for plane in planes]
    return np.concatenate([*edges, *colours]).T


def _differences(values: Array) -> Array:
    """Between each value's two neighbours along the first axis. The edge is repeated."""
    found = np.empty_like(values)
    np.subtract(values[2:], values[:-2], out=found[1:-1])
    found[0], found[-1] = values[1] - values[0], values[-1] - values[-2]
    return found


def _pooled(values: Array) -> Array:
    """From `(height, width, rows)` to `(cells, rows)`, one axis at a time."""
    height, width, count = values.shape
    bands = _pooling(height).T @ values.reshape(height, -1)
    cells = _pooling(width).T @ bands.reshape(_CELLS, width, count)
    return np.asarray(cells.reshape(-1, count))


@cache
def _pooling(length: int) -> Array:
    cell = length / _CELLS
    distances = (np.arange(length)[:, np.newaxis] + 0.5) / cell - (np.arange(_CELLS) + 0.5)
    weights = np.exp(-2 * distances**2)
    return np.asarray(weights / weights.sum(0), np.float32)
