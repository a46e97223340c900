"""Resizing and blurring as tables of taps, and the NumPy twin of `_kernel/resampling.h`.

A table is int32 of shape `(entries, longest side, taps, 2)`: for each pixel of the result along
one axis, the places that it reads and their weights.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from mnist_store._rows.base import Array

TAP_BITS = 22
FILTERS = ("nearest", "nearest-exact", "bilinear", "bicubic")
PILLOW_NEAREST = "nearest as in Pillow"


def resampled(batch: Array, draws: Array, table: Array, size: tuple[int, int]) -> Array:
    is_bytes = batch.dtype == np.uint8
    for axis in (3, 2):
        taps = table[draws[:, axis].clip(0, len(table) - 1), : size[axis - 2]]
        origins = draws[:, axis - 2].clip(-(2**24), 2**24).reshape(-1, 1, 1)
        shape = (len(batch), 1, *((1, -1) if axis == 3 else (-1, 1)))
        places = (taps[..., 0] + origins).clip(0, batch.shape[axis] - 1)
        parts = (
            np.take_along_axis(batch, p.reshape(shape), axis) for p in np.moveaxis(places, 2, 0)
        )
        weights = np.moveaxis(taps[..., 1], 2, 0) * (1 if is_bytes else 2.0**-TAP_BITS)
        if len(weights) == 1 and (taps[..., 1] == 1 << TAP_BITS).all():
            batch = next(parts)  # exactly, whatever the type
            continue
        total = np.asarray(sum(p * w.reshape(shape) for p, w in zip(parts, weights, strict=True)))
        if is_bytes:
            total = ((total + (1 << (TAP_BITS - 1))) >> TAP_BITS).clip(0, 255)
        elif batch.dtype.kind in "iu":
            total = np.rint(total).clip(np.iinfo(batch.dtype).min, np.iinfo(batch.dtype).max)
        batch = total.astype(batch.dtype)
    return batch


@lru_cache(maxsize=16)
def resizing(lengths: tuple[tuple[int, int], ...], kind: str, antialias: bool) -> Array:
    """An entry for each pair of an old length and a new one."""
    entries = [_taps(old, new, kind, antialias) for old, new in lengths]
    longest, most = np.max([entry.shape[:2] for entry in entries], 0)
    table = np.zeros((len(entries), longest, most, 2), np.int32)
    for target, entry in zip(table, entries, strict=True):
        target[: len(entry), : entry.shape[1]] = entry
    return table


@lru_cache(maxsize=1024)
def _taps(old: int, new: int, kind: str, antialias: bool) -> Array:
    centres = (np.arange(new)[:, np.newaxis] + 0.5) * (old / new)
    if kind == PILLOW_NEAREST:  # whose running sum decides the ties
        centres = np.cumsum([old / new / 2, *[old / new] * (new - 1)])[:, np.newaxis]
    if kind.startswith("nearest"):
        starts = np.arange(new, dtype=np.float32)[:, np.newaxis] * np.float32(old / new)
        places = np.floor(starts if kind == "nearest" else centres).clip(0, old - 1)
        return _table(places, np.ones((new, 1)))
    stretch = max(1, old / new) if antialias else 1
    reach = stretch * (2 if kind == "bicubic" else 1)
    places = np.floor(centres - reach + 0.5) + np.arange(np.ceil(2 * reach))
    x = abs(places + 0.5 - centres) / stretch
    weights = (1 - x).clip(0)
    if kind == "bicubic":
        near, far = (1.5 * x - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) / -2
        weights = np.select([x < 1, x < 2], [near, far])
    return _table(places, weights * ((places >= 0) & (places < old)))


def blurring(size: Sequence[int], widths: Sequence[int], sigmas: Array) -> Array:
    """For each image an entry for y and one for x: a Gaussian, reflected at the ends."""
    table = np.zeros((len(sigmas), 2, max(size), max(widths), 2), np.int32)
    for axis, (length, width) in enumerate(zip(size, widths, strict=True)):
        weights = np.exp(-0.5 * ((np.arange(width) - width // 2) / sigmas[:, np.newaxis]) ** 2)
        line = np.pad(np.arange(length), width // 2, "reflect")
        table[:, axis, :length, :width, 0] = line[np.arange(length)[:, None] + np.arange(width)]
        table[:, axis, :length, :width, 1] = _fixed(weights)[:, np.newaxis]
    return table.reshape(-1, *table.shape[2:])


def _fixed(weights: Array) -> Array:
    return np.asarray(np.rint(weights / weights.sum(-1, keepdims=True) * 2**TAP_BITS))


def _table(places: Array, weights: Array) -> Array:
    return np.stack([places, _fixed(weights)], -1).astype(np.int32)
