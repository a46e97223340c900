"""From the indices that callers pass to row numbers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mnist_store._rows.base import Indices

# Among fewer rows, a random choice could be all 0s and 1s by chance.
_FEWEST_IN_MASK = 10


def is_integer(key: Any) -> bool:
    if getattr(key, "ndim", None) == 0:  # of NumPy or any other framework
        return np.asarray(key).dtype.kind in "iu"
    return isinstance(key, int) and not isinstance(key, bool)


def in_pieces(rows: Indices, step: int) -> Iterator[Indices]:
    return (rows[first : first + step] for first in range(0, len(rows), step))


def row_number(index: int, length: int) -> int:
    if not -length <= index < length:
        valid = f"use 0 to {length - 1}, or -{length} to -1" if length else "it is empty"
        raise IndexError(f"index {index} is out of range for {length:,} rows: {valid}.")
    return index % length


def row_numbers(key: Any, length: int) -> Indices:
    """A sequence of indices, or a mask, as a new array of row numbers."""
    chosen = np.asarray(key) if not isinstance(key, tuple | str) else None
    if chosen is not None and chosen.dtype.kind == "b" and chosen.shape[1:] == (1,):
        chosen = chosen[:, 0]  # such as `labels == 3`, where the labels are a column
    if chosen is None or chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "biu"):
        if is_integer(key):
            raise TypeError(f"this takes several rows. For only that one, write [{key}].")
        found = type(key).__name__
        if chosen is not None and chosen.ndim:
            found += f" of {chosen.dtype} with shape {chosen.shape}"
        hint = " For all images or labels, use .images or .labels." if isinstance(key, str) else ""
        raise TypeError(
            "rows are chosen by a slice, a list of integers or a 1-D mask, and one row by an "
            f"integer in []. This is of type {found}.{hint}"
        )
    if chosen.dtype.kind == "b":
        if len(chosen) != length:
            raise IndexError(f"a mask of {len(chosen):,} values does not match {length:,} rows.")
        return np.flatnonzero(chosen)
    if not chosen.size:
        return np.empty(0, np.int64)
    lowest, highest = int(chosen.min()), int(chosen.max())
    row_number(lowest if lowest < -length else highest, length)  # raises if out of range
    if lowest >= 0 and highest <= 1 and len(chosen) == length >= _FEWEST_IN_MASK:
        raise ValueError(
            f"these {length:,} numbers are all 0 or 1, so they look like a mask. For a mask, pass "
            "mask == 1. To repeat the first two rows, choose from select([0, 1])."
        )
    numbers = chosen.astype(np.int64)
    return numbers % length if lowest < 0 else numbers
