"""Finding the rows of others' arrays that have no chunk, and judging whether they are lost.

Zarr reads a missing chunk as the fill value, and writers leave out a chunk that holds nothing else.
So a missing chunk is either blank or lost, and only the kind of data can tell which.
"""

import itertools
import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mnist_store._formats import names
from mnist_store._formats.zarr import conventions
from mnist_store._formats.zarr.arrays import RowMajor
from mnist_store._rows.base import Array

# Fewer pictures than this may well all be blank in the same part.
_TELLING_ROWS = 16
# A row with fewer values, such as a bounding box, is no picture and may well be blank.
_SMALLEST_PICTURE = 64
# Equal labels lie side by side by chance if one shuffled dataset in 10,000 has such a run.
_LEAST_CHANCE = 1e-4


class Gap(NamedTuple):
    rows: range
    is_lost: bool
    """Otherwise the rows are probably blank, and get a warning."""


class GapFinder:
    def __init__(self, array: RowMajor) -> None:
        self._array = array
        name = names.parse(array.node.key or str(array.node).rpartition("/")[2])
        self._is_labels = name.role == "labels" and len(array.shape) <= 2
        self._is_masks = name.role is None and any("mask" in word.lower() for word in name.words)
        is_large = math.prod(array.shape[1:]) >= _SMALLEST_PICTURE
        is_pictures = len(array.shape) > 1 and (name.role == "images" or is_large)
        # NaN, or a value that is declared to be missing, does not pass for data.
        fill = array.fill_value
        is_marked = fill != fill or fill in conventions.missing_values(array.stored)
        self._can_mislead = (self._is_labels or is_pictures) and not is_marked

    def gaps(self, rows: range, values: Array) -> list[Gap]:
        """The gaps that touch these rows, which were just read as `values`."""
        if self._is_masks:
            return []
        is_fill = self._is_fill(values)
        if self._is_labels or values.ndim == 1:
            if not (self._may_lack_chunk(is_fill) and self._is_missing(rows, is_fill).any()):
                return []
            gaps = self._gaps_in_column
            return [gap for gap in gaps if gap.rows[0] <= rows[-1] and rows[0] <= gap.rows[-1]]

        tiles = self._large_tiles
        if not any(_whole_rows(is_fill[tile]).any() for tile in tiles):
            return []
        is_missing = self._is_missing(rows, is_fill)
        lacks = np.array([_whole_rows(is_missing[tile]) for tile in tiles])
        lacks_tile, lacks_all = np.asarray(lacks.any(axis=0)), _whole_rows(is_missing)
        lacks_used_tile = lacks_tile
        if (lacks_tile & ~lacks_all).any():
            lacks_used_tile = np.asarray(lacks[~self._are_unused].any(axis=0))
        gaps = []
        for run in _runs(lacks_tile):
            within = slice(run.start, run.stop)
            is_telling = lacks_used_tile[within].sum() >= _TELLING_ROWS or lacks_all[within].any()
            gaps.append(Gap(rows[run.start : run.stop], self._can_mislead and bool(is_telling)))
        return gaps

    def _may_lack_chunk(self, is_fill: Array) -> bool:
        """Spares most labels a second read. The last chunk can be of any length."""
        is_blank = _whole_rows(is_fill)
        shortest = min(self._array.chunks[0], _TELLING_ROWS)
        return bool(is_blank[-1]) or any(len(run) >= shortest for run in _runs(is_blank))

    def _is_fill(self, values: Array) -> Array:
        fill = self._array.fill_value
        return np.asarray(values != values if fill != fill else values == fill)

    def _is_missing(self, rows: range, is_fill: Array) -> Array:
        """A value that changes with the fill value is not stored, whatever the layout of shards."""
        again = self._with_other_fill[rows.start : rows.stop]
        return np.asarray(is_fill & ~self._is_fill(again))

    @cached_property
    def _with_other_fill(self) -> RowMajor:
        return self._array.with_other_fill()

    @cached_property
    def _large_tiles(self) -> list[tuple[Any, ...]]:
        """The parts of a row that are seldom blank: all of it, and its chunks if large."""
        row_shape, tile_shape = self._array.shape[1:], self._array.chunks[1:]
        if 4 * math.prod(map(min, tile_shape, row_shape)) < math.prod(row_shape):
            return [(...,)]
        cuts = [
            [slice(start, start + step) for start in range(0, size, step)]
            for size, step in zip(row_shape, tile_shape, strict=True)
        ]
        tiles = [(...,)] + [
            (slice(None), *tile)
            for tile in itertools.product(*cuts)
            if 4 * _area(tile, row_shape) >= math.prod(row_shape)  # unlike a sliver at the edge
        ]
        return tiles if any(len(cut) > 1 for cut in cuts) else tiles[:1]

    @cached_property
    def _are_unused(self) -> Array:
        """For each large tile, whether it is missing throughout, as padding or an empty channel is.

        A copy that was cut short lacks other parts in its last rows than in its first.
        """
        count = self._array.shape[0]
        are_unused = np.full(len(self._large_tiles), count > self._array.chunks[0])
        for row in (0, count // 2, count - 1):
            is_fill = self._is_fill(self._array[row : row + 1])
            is_missing = self._is_missing(range(row, row + 1), is_fill)
            are_unused &= [is_missing[tile].all() for tile in self._large_tiles]
        return are_unused

    @cached_property
    def _gaps_in_column(self) -> list[Gap]:
        """Labels and the like are judged all at once, since a gap's neighbours can be far away."""
        everything = range(self._array.shape[0])
        values = self._array[: len(everything)]
        is_fill = self._is_fill(values)
        is_missing = _whole_rows(self._is_missing(everything, is_fill))
        is_blank = _whole_rows(is_fill)
        blanks = int(is_blank.sum())
        is_grouped = _comes_in_runs(values[~is_missing])
        gaps = []
        for run in _runs(is_missing):
            if run == everything and not self._is_labels:  # a field that is not in use
                continue
            share = (blanks - len(run) + 1) / (len(values) - len(run) + 2)
            is_by_chance = len(values) * share ** len(run) >= _LEAST_CHANCE
            if not (is_by_chance or (is_grouped and _fits_the_order(run, values, is_blank))):
                gaps.append(Gap(run, self._can_mislead))
        return gaps


def _comes_in_runs(values: Array) -> bool:
    """Whether equal values mostly lie side by side, as labels do that are sorted by class."""
    changes = np.count_nonzero(~_whole_rows(values[1:] == values[:-1]))
    return bool(4 * changes < len(values))


def _fits_the_order(run: range, values: Array, is_blank: Array) -> bool:
    """Whether a run of the fill value continues a stored one, or is the whole first class."""
    neighbours = [row for row in (run.start - 1, run.stop) if 0 <= row < len(values)]
    if is_blank[neighbours].any():
        return True
    if not neighbours or values.ndim > 1 or values.dtype.kind not in "biuf":
        return False
    next_class, last_class = float(values[run.start]) + 1, values.max()
    if run.stop == len(values):  # where the order falls
        return bool(values[0] == last_class and values[run.start - 1] == next_class)
    starts_the_order = run.start == 0 or values[run.start - 1] == last_class
    return bool(starts_the_order and values[run.stop] == next_class)


def _area(tile: tuple[slice, ...], shape: tuple[int, ...]) -> int:
    return math.prod(len(range(size)[cut]) for cut, size in zip(tile, shape, strict=True))


def _whole_rows(flags: Array) -> Array:
    return np.asarray(flags.all(axis=tuple(range(1, flags.ndim))))


def _runs(flags: Array) -> list[range]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return [range(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]
