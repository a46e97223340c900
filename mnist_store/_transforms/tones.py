"""Changes to the values of pixels, in NumPy: the twin of `_kernel/tones.h`."""

from enum import IntEnum
from typing import Any

import numpy as np

from mnist_store._rows.base import Array

ONE, MOST_FACTOR = 2**16, 64
TRUNCATED, PILLOW, ROUNDED = range(3)
"""Whose arithmetic: that of a tensor of bytes, of Pillow, or of a tensor of floats."""


class Tone(IntEnum):
    """The first five take a factor or a turn in units of `ONE`."""

    BRIGHTNESS = 0
    CONTRAST = 1
    SATURATION = 2
    HUE = 3
    SHARPNESS = 4
    INVERT = 5
    SOLARIZE = 6
    POSTERIZE = 7
    AUTOCONTRAST = 8
    EQUALIZE = 9
    GREY = 10
    NONE = 11


def toned(batch: Array, draws: Array, mode: int) -> Array:
    """Floats run from 0 to 1. Integers are whole again after each change, as torchvision's are."""
    is_float = batch.dtype.kind == "f"
    if is_float and not -1e-3 < batch.min() <= batch.max() < 1.001:
        raise ValueError(
            f"steps that change colours take floats from 0 to 1, and these run from "
            f"{batch.min():g} to {batch.max():g}. Scale them, and call normalize() after "
            "resize(), pad() or to_rgb()."
        )
    top = 1 if batch.dtype.kind in "fb" else min(np.iinfo(batch.dtype).max, 2**31)
    values = batch.astype(np.float64 if is_float else np.int64)
    for kinds, amounts in zip(draws.T[::2], draws.T[1::2], strict=True):
        for kind in Tone:
            chosen = kinds == kind
            if kind is Tone.NONE or not chosen.any():
                continue
            amount = amounts[chosen].reshape(-1, 1, 1, 1)
            if kind <= Tone.SATURATION or kind is Tone.GREY:
                values[chosen] = _blended(values[chosen], kind, amount, mode, top)
            elif is_float or top == 255:
                as_bytes = np.rint(values[chosen] * (255 / top)).astype(np.int64)
                values[chosen] = _of_bytes(as_bytes, kind, amount, mode) / (255 / top)
            else:
                raise ValueError(f"to change {kind.name.lower()}, make the images bytes or floats.")
    return values.astype(batch.dtype)


def grey(values: Array, mode: int) -> Array:
    if values.shape[1] != 3:
        return values[:, :1]
    red = 19589 if mode == TRUNCATED else 19595
    total = red * values[:, :1] + 38470 * values[:, 1:2] + 7471 * values[:, 2:]
    half = 0 if mode == TRUNCATED else ONE // 2
    return np.asarray(total / ONE if values.dtype.kind == "f" else (total + half) // ONE)


def _blend(values: Array, factor: Array, rest: Any, mode: int, top: int = 255) -> Array:
    total = values * factor + rest
    half = ONE // 2 if mode == ROUNDED else 0
    changed = total / ONE if values.dtype.kind == "f" else (total + half) // ONE
    return np.where(factor == ONE, values, changed.clip(0, top))


def _blended(values: Array, kind: Tone, amount: Array, mode: int, top: int) -> Array:
    """Blends with black for brightness, with the mean for contrast, and else with the grey."""
    factor = np.zeros_like(amount) if kind is Tone.GREY else amount.clip(0, MOST_FACTOR * ONE)
    if kind is Tone.BRIGHTNESS:
        return _blend(values, factor, 0, mode, top)
    if kind in (Tone.SATURATION, Tone.GREY):
        if values.shape[1] != 3:
            return values
        return _blend(values, factor, grey(values, mode) * (ONE - factor), mode, top)
    area = values[0, 0].size
    total = grey(values, mode).sum((2, 3), keepdims=True)
    divide: Any = np.divide if values.dtype.kind == "f" else np.floor_divide
    if mode == PILLOW:
        total = (2 * total + area) // (2 * area) * area
    rest = divide(total * ONE, area) - divide(total * factor, area)
    return _blend(values, factor, rest, mode, top)


def _of_bytes(values: Array, kind: Tone, amount: Array, mode: int) -> Array:
    factor = amount.clip(0, MOST_FACTOR * ONE)
    match kind:
        case Tone.HUE if values.shape[1] == 3:
            turn = _turned_byte_hue if mode == PILLOW else _turned_hue
            return turn(values, amount.clip(-ONE // 2, ONE // 2))
        case Tone.SHARPNESS if min(values.shape[2:]) > 2:
            windows = np.lib.stride_tricks.sliding_window_view(values, (3, 3), (2, 3))  # type: ignore[call-overload,unused-ignore]
            inner = values[..., 1:-1, 1:-1]
            smooth = (windows.sum((4, 5)) + 4 * inner + 6) // 13
            inner[:] = _blend(inner, factor, smooth * (ONE - factor), mode)
        case Tone.INVERT:
            return 255 - values
        case Tone.SOLARIZE:
            return np.where(values >= factor, 255 - values, values)
        case Tone.POSTERIZE:
            return np.asarray(values & (0xFF00 >> factor.clip(max=8)))
        case Tone.AUTOCONTRAST:
            low = values.min((2, 3), keepdims=True)
            spread = values.max((2, 3), keepdims=True) - low
            gain = -(-255 * ONE // spread.clip(1))  # rounded up
            stretched = (values - low) * gain // ONE
            return np.where(spread > 0, stretched.clip(0, 255), values)
        case Tone.EQUALIZE:
            return _equalized(values.reshape(-1, values[0, 0].size)).reshape(values.shape)
    return values


def _equalized(planes: Array) -> Array:
    rows = np.arange(len(planes))[:, np.newaxis]
    counts = np.bincount((planes + 256 * rows).ravel(), minlength=256 * len(rows)).reshape(-1, 256)
    step = (planes.shape[1] - counts[rows, planes.max(1, keepdims=True)]) // 255
    tables = ((counts.cumsum(1) - counts + step // 2) // step.clip(1)).clip(max=255)
    return np.where(step > 0, tables[rows, planes], planes)


def _dimming(hue: Array, sixth: Any) -> Array:
    """How far each channel lies below the brightest, where `sixth` is that of the circle."""
    place = hue + np.reshape([5, 3, 1], (3, 1, 1)) * sixth
    place -= np.where(place >= 6 * sixth, 6 * sixth, 0)
    return np.asarray(np.minimum(place, 4 * sixth - place).clip(0, sixth))


def _sectors(values: Array) -> tuple[Array, ...]:
    """The brightest channel, the spread, the sixth where the hue starts, and the other two."""
    (r, g, b), top = np.split(values, 3, 1), values.max(1, keepdims=True)
    choices = (0, 2, 4), (b, r, g), (g, b, r)
    chosen = (np.select([r == top, g == top], three[:2], three[2]) for three in choices)  # type: ignore[arg-type,unused-ignore]
    return top, top - values.min(1, keepdims=True), *chosen


def _turned_hue(values: Array, turn: Array) -> Array:
    top, spread, base, falling, rising = _sectors(values)
    circle = (6 * ONE * spread).clip(1)
    hue = ((base * spread + rising - falling) * ONE + 6 * spread * turn) % circle
    return np.asarray(top - (_dimming(hue, spread * ONE) + ONE // 2) // ONE)


def _turned_byte_hue(values: Array, turn: Array) -> Array:
    def ratio(above: Array, below: Array) -> Array:
        return (above.astype(np.float32) / below.clip(1).astype(np.float32)).astype(np.float64)

    top, spread, base, falling, rising = _sectors(values)
    sixths = (base + ratio(top - falling, spread) - ratio(top - rising, spread)).astype(np.float32)
    turns = ((sixths.astype(np.float64) / 6 + 1) % 1).astype(np.float32).astype(np.float64)
    shift = ((turn * 255 + np.sign(turn) * 128) / ONE).astype(np.int64)
    hue = ((turns * 255).astype(np.int64) + shift) % 256
    depth = top * (ratio(spread, top) * 255).astype(np.int64)
    return np.asarray(top - (depth * _dimming(6 * hue, 255) + 32512) // 65025)
