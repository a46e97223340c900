"""Checks on the numbers that callers pass, and on sizes."""

import math
import operator
from typing import Any

import numpy as np

from mnist_store._base.limits import MAX_PICTURE_PIXELS


def integer(name: str, value: Any, least: int | None = None) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    number = operator.index(value)
    if least is not None and number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}.")
    return number


def height_and_width(name: str, value: Any) -> tuple[int, int]:
    """A pair of sizes, or one size for a square."""
    if np.shape(value) not in ((), (2,)):
        raise TypeError(f"{name} is (height, width), not {value!r}.")
    height, width = value if np.ndim(value) else (value, value)
    height, width = integer("height", height, 1), integer("width", width, 1)
    if height * width > MAX_PICTURE_PIXELS:
        raise ValueError(
            f"{name} is {height}x{width}, and a picture may have {MAX_PICTURE_PIXELS:,} pixels. "
            "Choose a smaller one."
        )
    return height, width


def square_side(count: int, channels: int = 1) -> int:
    """The side of a square picture with so many values, or 0 if there is none."""
    side = math.isqrt(count // channels)
    return side if channels * side * side == count else 0
