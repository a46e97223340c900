"""The four things that augmentation does to pictures, in NumPy.

For bytes this is the specification of `_kernel/pixels.h`, its test oracle and its fallback. The
geometry is in fixed point, so that the two agree to the bit. Other types get the same geometry.
Batches here are `(rows, channels, height, width)`.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from mnist_store._rows.base import Array

PADDING_MODES = ("constant", "edge", "reflect", "symmetric")
INTERPOLATIONS = ("nearest", "bilinear")
BRIGHTNESS, CONTRAST, SATURATION = range(3)
SLOPE_BITS, PLACE_BITS, WEIGHT_BITS, FACTOR_BITS = 32, 14, 11, 16
MOST_FACTOR = 64


class Kind(IntEnum):
    WINDOW = 0
    """Crops, padding and flips. Draws: top, left, and the direction of y and of x."""
    WARP = 1
    """Draws: for x and then y, its change along a row, down a column, and its value at the origin.

    They may be followed by a shift of x and of y for every pixel.
    """
    ERASE = 2
    """Draws: top, left, height and width. They may be followed by a byte for every value."""
    JITTER = 3
    """Draws: three pairs of a kind of change and its factor."""


class Primitive(NamedTuple):
    kind: Kind
    mode: int
    """A place in `PADDING_MODES` or `INTERPOLATIONS`."""
    size: tuple[int, int]
    """Of its result."""
    draws: Array
    """int64, a row for each image."""
    fill: Array
    """A value for each channel, of the images' type."""

    def __call__(self, batch: Array) -> Array:
        return (_window, _warp, _erase, _jitter)[self.kind](batch, self)


def _window(batch: Array, step: Primitive) -> Array:
    places = []
    for axis, (length, wanted) in enumerate(zip(batch.shape[2:], step.size, strict=True)):
        start, direction = step.draws[:, [axis]], np.where(step.draws[:, [axis + 2]] < 0, -1, 1)
        unfolded = start.clip(-(2**24), 2**24) + direction * np.arange(wanted)
        places.append(_folded(unfolded, length, PADDING_MODES[step.mode]))
    rows, columns = places[0][:, :, np.newaxis], places[1][:, np.newaxis]
    result = _at(batch, rows.clip(0) * batch.shape[3] + columns.clip(0))
    return np.where(((rows < 0) | (columns < 0))[:, np.newaxis], step.fill[:, None, None], result)


def _folded(places: Array, length: int, mode: str) -> Array:
    """Where each place is read from, or -1 for the fill."""
    if mode == "constant":
        return np.where((places >= 0) & (places < length), places, -1)
    if mode == "edge" or length == 1:
        return places.clip(0, length - 1)
    period = 2 * length - 2 * (mode == "reflect")
    turn = places % period
    return np.where(turn < length, turn, period - turn - (mode == "symmetric"))


def _at(batch: Array, places: Array) -> Array:
    """Each image's pixels at its own places, which count along its rows."""
    count, channels, height, width = batch.shape
    planes = np.arange(count * channels).reshape(count, channels, 1, 1) * (height * width)
    return np.asarray(batch.take(planes + places[:, np.newaxis]))


def _warp(batch: Array, step: Primitive) -> Array:
    count, channels, height, width = batch.shape
    shifts = step.draws[:, 6:].reshape(count, 2, height, width) if step.draws.shape[1] > 6 else None
    xs, ys = (
        _coordinates(
            step.draws[:, 3 * n : 3 * n + 3],
            step.size,
            length,
            None if shifts is None else shifts[:, n],
        )
        for n, length in enumerate((width, height))
    )
    pitch = width + 3
    framed = np.empty((count, channels, height + 3, pitch), batch.dtype)
    framed[:] = step.fill[:, None, None]
    framed[:, :, 1:-2, 1:-2] = batch
    if INTERPOLATIONS[step.mode] == "nearest":
        return _at(framed, _nearest(ys) * pitch + _nearest(xs))
    corner = (ys >> PLACE_BITS) * pitch + (xs >> PLACE_BITS)
    wide: Any = np.int32 if batch.dtype == np.uint8 else np.float64
    a, b, c, d = (_at(framed, corner + offset).astype(wide) for offset in (0, 1, pitch, pitch + 1))
    one = 1 << WEIGHT_BITS
    right, low = (
        ((own[:, np.newaxis] >> (PLACE_BITS - WEIGHT_BITS)) % one).astype(wide) for own in (xs, ys)
    )
    upper, lower = a * one + (b - a) * right, c * one + (d - c) * right
    value = upper * one + (lower - upper) * low
    if batch.dtype.kind != "f":
        value = (value + one * one // 2) // (one * one)
    result: Array = (value / one**2 if batch.dtype.kind == "f" else value).astype(batch.dtype)
    return result


def _coordinates(draws: Array, size: tuple[int, int], length: int, shifts: Array | None) -> Array:
    """One coordinate of every pixel, on a picture with a border of one pixel."""

    def term(slope: Array, count: int, offset: Any) -> Array:
        exact = slope.clip(-(2**47), 2**47) * np.arange(count) + np.clip(offset, -(2**55), 2**55)
        dropped = SLOPE_BITS - PLACE_BITS
        rounded: Array = ((exact + 2 ** (dropped - 1)) >> dropped).clip(-(2**29), 2**29)
        return rounded

    along, down = term(draws[:, [0]], size[1], 0), term(draws[:, [1]], size[0], draws[:, [2]])
    places = along[:, np.newaxis] + down[:, :, np.newaxis] + (1 << PLACE_BITS)
    if shifts is not None:
        places += shifts.clip(-(2**28), 2**28)
    return np.asarray(places.clip(0, (length + 1) << PLACE_BITS))


def _nearest(places: Array) -> Array:
    """Halves go to the even pixel of the picture, which is an odd one of the frame."""
    is_odd = (places >> PLACE_BITS) & 1
    return np.asarray((places + 2 ** (PLACE_BITS - 1) - is_odd) >> PLACE_BITS)


def _erase(batch: Array, step: Primitive) -> Array:
    inside = []
    for axis, length in enumerate(step.size):
        start, extent = (step.draws[:, [column]].clip(0, length) for column in (axis, axis + 2))
        inside.append((np.arange(length) >= start) & (np.arange(length) < start + extent))
    values = step.fill[:, None, None]
    if step.draws.shape[1] > 4:
        noise = step.draws[:, 4:].reshape(batch.shape).astype(np.uint8)
        values = (noise / 255 if batch.dtype.kind == "f" else noise).astype(batch.dtype)
    return np.where(
        (inside[0][:, :, np.newaxis] & inside[1][:, np.newaxis])[:, np.newaxis], values, batch
    )


def _jitter(batch: Array, step: Primitive) -> Array:
    """Floats run from 0 to 1. Integers are truncated after each change, as torchvision's are."""
    is_float, one = batch.dtype.kind == "f", 1 << FACTOR_BITS
    divide: Any = np.divide if is_float else np.floor_divide
    top = 1 if batch.dtype.kind in "fb" else min(np.iinfo(batch.dtype).max, 2**31)
    if is_float and not -1e-3 < batch.min() <= batch.max() < 1.001:
        raise ValueError(
            f"ColorJitter takes floats from 0 to 1, and these run from {batch.min():g} to "
            f"{batch.max():g}. Scale them, and call normalize() after resize(), pad() or to_rgb()."
        )
    values, area = batch.astype(np.float64 if is_float else np.int64), batch[0, 0].size
    for turn in range(3):
        kind, factor = (step.draws[:, 2 * turn + n].reshape(-1, 1, 1, 1) for n in range(2))
        factor, grey = factor.clip(0, MOST_FACTOR * one), values[:, :1]
        if batch.shape[1] == 3:
            grey = divide(
                19589 * values[:, :1] + 38470 * values[:, 1:2] + 7471 * values[:, 2:], one
            )
        else:
            factor = np.where(kind == SATURATION, one, factor)
        total = grey.sum((2, 3), keepdims=True) * (kind == CONTRAST)
        rest = divide(total * one, area) - divide(total * factor, area)
        changed = divide(
            values * factor + np.where(kind == SATURATION, grey * (one - factor), rest), one
        )
        values = np.where(factor == one, values, changed.clip(0, top))
    return values.astype(batch.dtype)
