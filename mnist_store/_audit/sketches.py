"""Small descriptions of every image, from its pixels alone or from a user's embeddings."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mnist_store._base.progress import Advance
from mnist_store._ops.views import Resize
from mnist_store._render.drawing import Pictures
from mnist_store._rows.base import PIECE_BYTES, Array, Indices, Rows
from mnist_store._rows.joined import groups
from mnist_store._table.indexing import in_pieces
from mnist_store._table.table import Splits

_SIDE, _CELLS = 32, 7
_COMPONENTS_OF_PIXELS, _COMPONENTS_OF_EMBEDDINGS = 128, 256
AT_ONCE, _SAMPLE = 1024, 8000
IN_CACHE = 128
"""Rows at once where there are many temporaries. With more, each piece faults in new memory."""


class Thumbnails:
    """The images of all splits end to end, as colour pictures of one small size."""

    def __init__(self, splits: Splits) -> None:
        self.tables = list(splits.values())
        self.starts = np.cumsum([0, *map(len, self.tables)])
        self._pictures = [Pictures(table) for table in self.tables]
        self.size = min((pictures.fitted(_SIDE) for pictures in self._pictures), key=np.prod)
        self.are_pictures = min(self.size) >= _CELLS

    def __len__(self) -> int:
        return int(self.starts[-1])

    def parts(self, rows: Indices) -> Iterator[tuple[int, Indices, Indices]]:
        """For each table in use: its place, the rows' places in the request, and its own rows."""
        for owner, places in groups(self.starts.searchsorted(rows, "right") - 1):
            yield owner, places, rows[places] - self.starts[owner]

    def read(self, rows: Indices) -> Array:
        """Float32 of shape `(rows, channels, height, width)`, with one channel if all are grey."""
        is_grey = all(table.channel_axis is None for table in self.tables)
        found = np.empty((len(rows), 1 if is_grey else 3, *self.size), np.float32)
        for owner, places, table_rows in self.parts(rows):
            planes = np.moveaxis(self._pictures[owner].read(table_rows, _SIDE, is_grey), 3, 1)
            is_fitting = planes.shape[2:] == self.size
            found[places] = planes if is_fitting else Resize(self.size, 2)(planes)
        return found / np.float32(255)


class Sketches(NamedTuple):
    components: Array
    """Each row's principal components, the largest first. Two rows lie about 1 apart."""
    residues: Array
    """The square of what those leave out."""


def sketched(images: Thumbnails, embeddings: list[Rows] | None, advance: Advance) -> Sketches:
    def described(rows: Indices) -> Array:
        if embeddings is None and images.are_pictures:
            planes, grid = images.read(rows), np.kron(*map(_pooling, images.size))
            return np.concatenate([_edges(part, grid) for part in in_pieces(planes, IN_CACHE)])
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
        centred = (described(rows) - mean) / scale
        found.components[rows] = kept = centred @ axes
        found.residues[rows] = ((centred**2).sum(1) - (kept**2).sum(1)).clip(0)
        advance(len(rows))
    return found


def evened(components: Array) -> Array:
    """Partly whitened, in place, so that fine differences of shape count beside coarse ones."""
    variances = components[:: 1 + len(components) // _SAMPLE].var(0) + 1e-12
    weights = variances**-0.125
    components *= weights / np.sqrt(2 * (variances * weights**2).sum())
    return components


def _edges(planes: Array, pooling: Array) -> Array:
    """How strong the edges of each direction are in each cell of a grid, and the cell's colour."""
    framed = np.pad(planes.mean(1), ((0, 0), (1, 1), (1, 1)), "edge")
    down = framed[:, 2:, 1:-1] - framed[:, :-2, 1:-1]
    across = framed[:, 1:-1, 2:] - framed[:, 1:-1, :-2]
    # A gradient is the sum of its parts along the nearest axis and the nearest diagonal.
    straight = abs(across) - abs(down)
    slanted = np.minimum(abs(across), abs(down)) * np.float32(2**0.5)
    level, upright = straight.clip(0), (-straight).clip(0)
    right, lower = across > 0, down > 0
    strengths = [level * right, level * ~right, upright * lower, upright * ~lower]
    strengths += [slanted * (x & y) for x in (right, ~right) for y in (lower, ~lower)]
    edges = [np.sqrt(strength.reshape(len(planes), -1) @ pooling) for strength in strengths]
    colours = (planes.reshape(-1, len(pooling)) @ pooling).reshape(len(planes), -1)
    return np.hstack([*edges, colours * np.float32(0.5 / planes.shape[1] ** 0.5)])


def _pooling(length: int) -> Array:
    cell = length / _CELLS
    distances = (np.arange(length)[:, np.newaxis] + 0.5) / cell - (np.arange(_CELLS) + 0.5)
    weights = np.exp(-2 * distances**2)
    return np.asarray(weights / weights.sum(0), np.float32)
