"""Which shapes of picture the flat rows of a table could have."""

import numpy as np

from mnist_store._base.checks import square_side
from mnist_store._rows.base import Array

_LEAST_SIDE = 4
_MOST_OFFERED = 3


def likely_shapes(rows: Array) -> list[tuple[int, ...]]:
    """Those that use every column and put like pixels one above the other, smoothest first."""
    count = rows.shape[1]
    if side := square_side(count, 3):
        return [(side, side, 3)]
    if count < _LEAST_SIDE**2:
        return []

    def difference(distance: int) -> float:
        return float(np.abs(rows[:, distance:] - rows[:, :-distance]).mean())

    is_colour = count % 3 == 0 and difference(3) < difference(1)
    channels = 3 if is_colour else 1
    pixels = count // channels
    costs: dict[tuple[int, ...], float] = {}
    for width in range(_LEAST_SIDE, pixels // _LEAST_SIDE + 1):
        if pixels % width:
            continue
        left, below, right = (difference((width + step) * channels) for step in (-1, 0, 1))
        if below < min(left, right):
            shape = (pixels // width, width)
            costs[(*shape, 3) if is_colour else shape] = below
    return sorted(costs, key=costs.__getitem__)[:_MOST_OFFERED]
