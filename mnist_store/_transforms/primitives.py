"""The few things that augmentation does to pictures, in NumPy.

For bytes this is the specification of `_kernel/pixels.h`, its test oracle and its fallback. The
geometry is in fixed point, so that the two agree to the bit. Other types get the same geometry.
Batches here are `(rows, channels, height, width)`.
"""

from collections.abc import Callable
from enum import IntEnum
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from mnist_store._rows.base import Array
from mnist_store._transforms import resample, tones

PADDING_MODES = ("constant", "edge", "reflect", "symmetric")
NEAREST, BILINEAR, PILLOW_BILINEAR, PILLOW_BICUBIC, MASKED = range(5)
"""How a warp reads. The last three differ from plain bilinear most at the picture's edge."""
SLOPE_BITS, PLACE_BITS, WEIGHT_BITS = 32, 14, 11
_NOTHING = b""


class Kind(IntEnum):
    WINDOW = 0
    """Crops, padding and flips. Draws: top, left, and the direction of y and of x."""
    WARP = 1
    """Draws: for x and then y, its change along a row, down a column, and its value at the origin.

    They may be followed by a shift of x and of y for every pixel.
    """
    ERASE = 2
    """Draws: top, left, height and width. They may be followed by a byte for every value."""
    TONE = 3
    """Draws: pairs of a `Tone` and its amount."""
    RESAMPLE = 4
    """Draws: top, left, and the table's entry for y and for x."""
    CHANNELS = 5
    """The picture's grey, in as many channels as `fill` has."""


class Primitive(NamedTuple):
    kind: Kind
    mode: int
    """A padding mode, an interpolation, an arithmetic, or a count of taps."""
    size: tuple[int, int]
    """Of its result."""
    draws: Array
    """int64, a row for each image."""
    fill: Array
    """A value for each channel of its result, of the images' type."""
    on: Array | None = None
    """Which images it applies to, if not all. It then keeps their shape."""
    table: Array | None = None
    mask_table: Array | None = None
    """The same by nearest neighbour, if it moves pixels."""

    def __call__(self, batch: Array) -> Array:
        if self.on is None:
            return _TWINS[self.kind](batch, self)
        result = batch.copy()
        if self.on.any():
            result[self.on] = self._replace(draws=self.draws[self.on], on=None)(batch[self.on])
        return result

    def cut(self, first: int, count: int) -> "Primitive":
        """For some of the images."""
        on = None if self.on is None else self.on[first : first + count]
        draws = self.draws[first : first + count]
        return Primitive(
            self.kind, self.mode, self.size, draws, self.fill, on, self.table, self.mask_table
        )

    def only(self, on: Array) -> "Primitive":
        return self._replace(on=on if self.on is None else on & self.on)

    def compiled(self) -> tuple[Any, ...]:
        on = _NOTHING if self.on is None else self.on
        table = _NOTHING if self.table is None else self.table
        return self.kind, self.mode, self.size, self.draws, self.fill, on, table

    @property
    def moves_pixels(self) -> bool:
        return self.kind in (Kind.WINDOW, Kind.WARP) or self.mask_table is not None

    def moved(self, masks: Array) -> Array:
        """By nearest neighbour, and filled with 0."""
        mode = NEAREST if self.kind is Kind.WARP else self.mode
        fill = np.zeros(masks.shape[1], masks.dtype)
        return self._replace(mode=mode, fill=fill, table=self.mask_table)(masks)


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
    # "reflect" mirrors about the edge pixel, and "symmetric" repeats it.
    period = 2 * length - 2 if mode == "reflect" else 2 * length
    turn = places % period
    mirrored = period - turn if mode == "reflect" else period - turn - 1
    return np.where(turn < length, turn, mirrored)


def _at(batch: Array, places: Array) -> Array:
    """Each image's pixels at its own places, which count along its rows."""
    count, channels, height, width = batch.shape
    planes = np.arange(count * channels).reshape(count, channels, 1, 1) * (height * width)
    return np.asarray(batch.take(planes + places[:, np.newaxis]))


def _warp(batch: Array, step: Primitive) -> Array:
    count, channels, height, width = batch.shape
    shifts: Any = (None, None)
    if step.draws.shape[1] > 6:
        shifts = step.draws[:, 6:].reshape(count, 2, height, width).swapaxes(0, 1)
    xs = _coordinates(step.draws[:, :3], step.size, width, shifts[0])
    ys = _coordinates(step.draws[:, 3:6], step.size, height, shifts[1])
    pitch = width + 3
    framed = np.empty((count, channels, height + 3, pitch), batch.dtype)
    framed[:] = 0 if step.mode == MASKED else step.fill[:, None, None]
    framed[:, :, 1:-2, 1:-2] = batch
    if step.mode == NEAREST:
        return _at(framed, _nearest(ys) * pitch + _nearest(xs))
    if step.mode == PILLOW_BILINEAR:
        framed = np.pad(batch, [(0, 0), (0, 0), (1, 2), (1, 2)], "edge")
    read = _bicubic(batch, xs, ys) if step.mode == PILLOW_BICUBIC else _bilinear(framed, xs, ys)
    return read if step.mode == BILINEAR else _faded(read, xs, ys, step)


def _bicubic(batch: Array, xs: Array, ys: Array) -> Array:
    def taps(places: Array, length: int) -> list[tuple[Array, Array]]:
        t = (places >> (PLACE_BITS - WEIGHT_BITS)) % one
        t2 = t * t // one
        t3 = t2 * t // one
        weights = 2 * t2 - t - t3, one - 2 * t2 + t3, t + t2 - t3, t3 - t2
        first = (places >> PLACE_BITS) - 2
        return [((first + n).clip(0, length - 1), weights[n][:, np.newaxis]) for n in range(4)]

    one, (height, width) = 1 << WEIGHT_BITS, batch.shape[2:]
    pairs = product(taps(ys, height), taps(xs, width))
    total = np.asarray(sum(_at(batch, y * width + x) * (u * v) for (y, u), (x, v) in pairs))
    if batch.dtype.kind == "f":
        return np.asarray(total / one**2, batch.dtype)
    limits = np.iinfo(batch.dtype)
    return np.asarray((total // one**2).clip(limits.min, limits.max), batch.dtype)


def _faded(batch: Array, xs: Array, ys: Array, step: Primitive) -> Array:
    """Towards the fill outside the picture: at once, or else over one pixel, as for a tensor."""
    one = 1 << PLACE_BITS
    y, x = (
        np.minimum(places, (length + 1) * one - places).clip(0, one)[:, np.newaxis]
        for places, length in zip((ys, xs), step.size, strict=True)
    )
    if step.mode == MASKED:
        share = x * y // one
    else:
        is_inside = np.minimum(x, y) >= one // 2
        share = np.where(is_inside, one, 0)
    total = batch * share + step.fill[:, None, None] * (one - share)
    faded: Array = total / one if batch.dtype.kind == "f" else (total + one // 2) // one
    return faded.astype(batch.dtype)


def _bilinear(batch: Array, xs: Array, ys: Array) -> Array:
    """`batch` has a border: one pixel above and to the left, and two on the other sides."""
    pitch = batch.shape[3]
    corner = (ys >> PLACE_BITS) * pitch + (xs >> PLACE_BITS)
    wide: Any = np.int32 if batch.dtype == np.uint8 else np.float64
    a, b, c, d = (_at(batch, corner + offset).astype(wide) for offset in (0, 1, pitch, pitch + 1))
    one = 1 << WEIGHT_BITS
    right, low = (
        ((at[:, np.newaxis] >> (PLACE_BITS - WEIGHT_BITS)) % one).astype(wide) for at in (xs, ys)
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
    is_erased = inside[0][:, :, np.newaxis] & inside[1][:, np.newaxis]
    return np.where(is_erased[:, np.newaxis], values, batch)


def _channels(batch: Array, step: Primitive) -> Array:
    wide = batch.astype(np.float64 if batch.dtype.kind == "f" else np.int64)
    return tones.grey(wide, step.mode).astype(batch.dtype).repeat(len(step.fill), 1)


_TWINS: dict[Kind, Callable[[Array, Any], Array]] = {
    Kind.WINDOW: _window,
    Kind.WARP: _warp,
    Kind.ERASE: _erase,
    Kind.TONE: lambda batch, step: tones.toned(batch, step.draws, step.mode),
    Kind.RESAMPLE: lambda batch, step: resample.resampled(batch, step.draws, step.table, step.size),
    Kind.CHANNELS: _channels,
}
