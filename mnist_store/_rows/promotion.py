"""The type in which several columns of numbers can be joined with no value changed."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from mnist_store._rows.base import Array

Part: TypeAlias = tuple[np.dtype[Any], Iterable[Array]]
"""A type, and its values in pieces. Those are read only if the types leave a doubt."""

_WHOLE_IN_FLOAT64 = 2**53


def common_type(parts: list[Part]) -> np.dtype[Any]:
    """NumPy's choice, except that it would round 64-bit integers to floats."""
    promoted = np.result_type(*{dtype for dtype, _ in parts})
    integers = [(dtype, pieces) for dtype, pieces in parts if dtype.kind in "iu"]
    if promoted != np.float64 or all(dtype.itemsize < 8 for dtype, _ in integers):
        return promoted

    lowest = highest = 0
    for piece in (piece for _, pieces in integers for piece in pieces):
        lowest = min(lowest, int(piece.min(initial=0)))
        highest = max(highest, int(piece.max(initial=0)))
    if any(dtype.kind == "f" for dtype, _ in parts):
        if max(-lowest, highest) <= _WHOLE_IN_FLOAT64:
            return promoted
        raise ValueError(
            f"no type holds both floats and the integer {max(lowest, highest, key=abs)}. Give all "
            "parts one type."
        )
    if highest < 2**63:
        return np.dtype(np.int64)
    if lowest == 0:
        return np.dtype(np.uint64)
    raise ValueError(f"no integer type holds both {lowest} and {highest}. Give all parts one type.")
