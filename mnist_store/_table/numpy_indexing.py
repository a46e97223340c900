"""NumPy's indexing on a source of rows, in memory for the result and a few pieces."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mnist_store._rows.base import PIECE_BYTES, Array, Rows
from mnist_store._rows.views import Picked, Sliced, read_range
from mnist_store._table.indexing import is_integer, row_number, row_numbers


def indexed(rows: Rows, key: Any) -> Any:
    """Read the rows that `key` names, then let NumPy apply the rest of it to those."""
    if is_integer(key):
        return rows.row(row_number(int(key), len(rows)))
    before, row_key, after = _around_row_key(key if isinstance(key, tuple) else (key,), rows)
    others = [*before, *after]

    def apply(batch: Array, within: Any) -> Any:
        return batch[*before, within, *after]

    if is_integer(row_key):
        number = row_number(int(row_key), len(rows))
        return apply(rows.span(number, number + 1), 0)
    if isinstance(row_key, slice):
        chosen = range(len(rows))[row_key]
        if rows.array is not None or not others or not chosen:
            return apply(read_range(rows, chosen), slice(None))
        return _in_pieces(Sliced(rows, chosen), lambda piece: apply(piece, slice(None)))

    given = np.asarray(row_key)
    is_mask = given.dtype.kind == "b"
    if is_mask and given.ndim > 1:
        if others or rows.array is not None or not given.size:
            return apply(rows.span(0, len(rows)), given)
        return _masked(rows, given)
    numbers = row_numbers(given.reshape(-1), len(rows))
    if given.ndim == 1 and not others:
        return rows.take(numbers)
    if given.ndim == 1 and len(numbers) and not any(map(_is_array, others)):
        return _in_pieces(Picked(rows, numbers), lambda piece: apply(piece, np.arange(len(piece))))
    places = np.arange(len(numbers))
    return apply(rows.take(numbers), places if is_mask else places.reshape(given.shape))


def _around_row_key(parts: tuple[Any, ...], rows: Rows) -> tuple[Any, Any, Any]:
    """The part of a key that indexes axis 0, with those before it and those after it."""
    counts = [_axes_indexed(part) for part in parts]
    for place, part in enumerate(parts):
        if counts[place]:
            return parts[:place], part, parts[place + 1 :]
        if part is ... and sum(counts) < len(rows.shape):
            return parts[:place], slice(None), parts[place:]
    return parts, slice(None), ()


def _axes_indexed(part: Any) -> int:
    if part is None or part is ...:
        return 0
    if isinstance(part, slice):
        return 1
    array = np.asarray(part)
    return array.ndim if array.dtype.kind == "b" else 1


def _is_array(part: Any) -> bool:
    return not (part is None or part is ... or isinstance(part, slice) or is_integer(part))


def _in_pieces(rows: Rows, cut: Callable[[Array], Array]) -> Array:
    # NumPy may put other axes before that of the rows, so see which one grows with them.
    zero = np.zeros((), rows.dtype)
    one, two = (cut(np.broadcast_to(zero, (count, *rows.shape[1:]))).shape for count in (1, 2))
    axis = next(axis for axis in range(len(one)) if one[axis] != two[axis])
    result = np.empty((*one[:axis], len(rows), *one[axis + 1 :]), rows.dtype)
    start = 0
    for piece in rows.pieces():
        result[*[slice(None)] * axis, start : start + len(piece)] = cut(piece)
        start += len(piece)
    return result


def _masked(rows: Rows, mask: Array) -> Array:
    if len(mask) != len(rows):
        raise IndexError(f"a mask of {len(mask):,} rows does not match {len(rows):,} rows.")
    step = rows.rows_in(PIECE_BYTES)
    masks = (mask[start : start + step] for start in range(0, len(mask), step))
    return np.concatenate([piece[own] for piece, own in zip(rows.pieces(step), masks, strict=True)])


def taken(rows: Rows, indices: Any, axis: int | None, mode: str) -> Any:
    """As `np.take`, which takes True and False for 1 and 0."""
    places = np.asarray(indices)
    places = places.astype(np.int64, casting="same_kind" if places.size else "unsafe")
    length = math.prod(rows.shape) if axis is None else rows.shape[axis]
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode is 'raise', 'wrap' or 'clip', not {mode!r}.")
    if mode == "raise" and places.size and not -length <= places.min() <= places.max() < length:
        raise IndexError(f"an index is out of range for a length of {length:,}.")
    places = places.clip(0, length - 1) if mode == "clip" else places % max(1, length)
    if axis is None:
        return _values_at(rows, places.reshape(-1)).reshape(places.shape)[()]
    return indexed(rows, (*[slice(None)] * (axis % len(rows.shape)), places))


def _values_at(rows: Rows, places: Array) -> Array:
    """`places` count all values as one run. Only a piece of their rows is held at a time."""
    row_size = math.prod(rows.shape[1:])
    numbers, offsets = np.divmod(places, max(1, row_size))
    order = np.argsort(numbers, kind="stable")
    wanted, starts = np.unique(numbers[order], return_index=True)
    starts = np.append(starts, len(places))
    result = np.empty(len(places), rows.dtype)
    step = rows.rows_in(PIECE_BYTES)
    for first in range(0, len(wanted), step):
        some = wanted[first : first + step]
        own = order[starts[first] : starts[first + len(some)]]
        piece = rows.take(some).reshape(len(some), row_size)
        result[own] = piece[some.searchsorted(numbers[own]), offsets[own]]
    return result
