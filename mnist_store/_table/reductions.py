"""NumPy's reductions over a source of rows, a piece at a time."""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from mnist_store._base.threads import cores, each
from mnist_store._rows.base import PIECE_BYTES, Array, Rows
from mnist_store._rows.chunked import expect_pass

# So many bytes can be summed in 16 bits, which is several times faster than in 64.
_BYTES_IN_16_BITS = 257
# As float64, a block of this many values stays in the processor's cache.
_VALUES_IN_CACHE = 2**16
_PIECES_FOR_A_CORE = 8

Axes = tuple[int, ...]


class _Moments(NamedTuple):
    size: int
    mean: Array
    squares: Array
    """The sum of the squared differences from the mean."""


def reduced(rows: Rows, name: str, axis: Any, keepdims: bool, **options: Any) -> Any:
    """`name` is that of NumPy's function. `options` are its `dtype` and `ddof`, if it has them."""
    function = getattr(np, name)
    if len(rows) <= rows.rows_in(PIECE_BYTES) or rows.is_text or not rows.row_bytes:
        return function(rows.span(0, len(rows)), axis, keepdims=keepdims, **options)
    expect_pass([rows], len(rows), False)
    # Two rows show the result's type and shape, and bring NumPy's own errors for bad arguments.
    typing = {key: value for key, value in options.items() if key == "dtype"}
    model = function(np.zeros((2, *rows.shape[1:]), rows.dtype), axis, keepdims=keepdims, **typing)
    rank = len(rows.shape)
    axes = tuple(range(rank))
    if axis is not None:
        axes = np.lib.array_utils.normalize_axis_tuple(axis, rank)
    if 0 not in axes:
        result = np.empty((len(rows), *model.shape[1:]), model.dtype)
        first = 0

        def of_each_row(piece: Array) -> Array:
            blocks = _blocks(piece) if name in ("std", "var") else [piece]
            return np.concatenate([function(b, axes, keepdims=keepdims, **options) for b in blocks])

        for part in _of_pieces(rows, of_each_row):
            result[first : first + len(part)] = part
            first += len(part)
        return result
    whole = _across_rows(rows, name, axes, model.dtype, options.get("ddof", 0))
    return np.asarray(whole).astype(model.dtype).reshape(model.shape)[()]


def _across_rows(rows: Rows, name: str, axes: Axes, dtype: np.dtype[Any], ddof: float) -> Any:
    count = math.prod(rows.shape[axis] for axis in axes)
    if name in ("min", "max"):
        extreme = np.minimum if name == "min" else np.maximum
        by_place = reduce(extreme, _of_pieces(rows, extreme.reduce))
        return extreme.reduce(by_place[np.newaxis], axes)
    if name in ("std", "var"):
        moments = reduce(_merged, _of_pieces(rows, lambda piece: _moments(piece, axes)))
        with np.errstate(all="ignore"):
            variance = moments.squares / np.float64(max(count - ddof, 0))
        return variance if name == "var" else np.sqrt(variance)
    if dtype.kind in "biu":  # NumPy casts each value to such a type before it adds
        total = reduce(np.add, _of_pieces(rows, lambda piece: _sum(piece, axes, dtype)))
        return total if name == "sum" else total / count
    # Integers are summed exactly, unless even 64 bits could overflow where the result would not.
    is_exact = rows.dtype.kind in "biu" and rows.dtype.itemsize < 4
    integers = np.int64 if rows.dtype.kind == "i" else np.uint64
    wide = np.dtype(integers if is_exact else np.float64)
    total = reduce(np.add, _of_pieces(rows, lambda piece: _sum(piece, axes, wide)))
    return total if name == "sum" else total / count


def _of_pieces(rows: Rows, function: Callable[[Array], Any]) -> Iterator[Any]:
    """The results in order, so that floats add up alike on any number of cores."""
    step = rows.rows_in(PIECE_BYTES)
    firsts = range(0, len(rows), step)
    has_small_rows = step > 8 * _PIECES_FOR_A_CORE  # so that the waiting results are small too
    at_once = _PIECES_FOR_A_CORE * cores() if has_small_rows else 1
    results: dict[int, Any] = {}

    def compute(first: int) -> None:
        results[first] = function(rows.gather(np.arange(first, min(first + step, len(rows)))))

    for start in range(0, len(firsts), at_once):
        some = firsts[start : start + at_once]
        each(compute, some)
        yield from map(results.pop, some)


def _sum(piece: Array, axes: Axes, wide: np.dtype[Any]) -> Any:
    if piece.dtype == np.uint8 and piece[0].size > 16:
        blocks = np.split(piece, range(_BYTES_IN_16_BITS, len(piece), _BYTES_IN_16_BITS))
        piece = np.stack([np.add.reduce(block, 0, np.uint16) for block in blocks])
    return np.add.reduce(piece, axes, wide)


def _blocks(piece: Array) -> list[Array]:
    step = max(16, _VALUES_IN_CACHE // piece[0].size)
    return np.split(piece, range(step, len(piece), step))


def _moments(piece: Array, axes: Axes) -> _Moments:
    """NumPy is slow where its inner loop is short, as along three channels. This avoids that."""

    def total(values: Array) -> Array:
        for axis in sorted(axes):
            if values.shape[axis] > 1:
                values = values.sum(axis, keepdims=True)
        return values

    def of_block(block: Array) -> _Moments:
        values = block.astype(np.float64)
        size = math.prod(block.shape[axis] for axis in axes)
        mean = total(values) / size
        if mean.size > 1 and values.ndim > 2:
            values -= np.broadcast_to(mean, (*mean.shape[:-2], *values.shape[-2:])).copy()
        else:
            values -= mean
        values *= values
        return _Moments(size, mean, total(values))

    with np.errstate(all="ignore"):
        return reduce(_merged, map(of_block, _blocks(piece)))


def _merged(first: _Moments, second: _Moments) -> _Moments:
    """By the formula of Chan, Golub and LeVeque, which loses no precision to a large mean."""
    size, gap = first.size + second.size, second.mean - first.mean
    squares = first.squares + second.squares + gap**2 * (first.size * second.size / size)
    return _Moments(size, first.mean + gap * (second.size / size), squares)
