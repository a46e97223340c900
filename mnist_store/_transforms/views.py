"""What the views do to a batch. Each is plain data, so it pickles, compares and can be fused."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mnist_store._rows.base import Array

_TOP = np.array(255, np.float32)


def divisor(dtype: np.dtype[Any]) -> int:
    """What `Normalize` first divides by."""
    return 255 if dtype.kind in "iu" else 1


@dataclass(frozen=True)
class Closing:
    """A view that augmentation comes before, if nothing else follows it."""

    channel_axis: int | None
    """Of one image that it is given."""


@dataclass(frozen=True)
class Normalize(Closing):
    mean: tuple[float, ...]
    std: tuple[float, ...]
    """One value, or one for each channel."""
    later_axes: int
    """How many axes of an image follow that of the channels."""

    def __call__(self, batch: Array) -> Array:
        """It takes a single image too."""
        # One allocation, then in place: a second temporary makes the allocator fault pages again.
        result = batch.astype(np.float32, order="C")
        if batch.dtype.kind in "iu":
            result /= _TOP
        mean, std = self._arrays
        if mean is not None:
            result -= mean
        if std is not None:
            result /= std
        return result

    @cached_property
    def _arrays(self) -> list[Array | None]:
        """Shaped to broadcast, or `None` for what changes nothing."""
        return [
            None
            if set(values) == {neutral}
            else np.array(values, np.float32).reshape(
                (-1, *[1] * self.later_axes) if values[1:] else ()
            )
            for values, neutral in ((self.mean, 0), (self.std, 1))
        ]

    def __getstate__(self) -> dict[str, Any]:
        """Equal views pickle alike, which a resumed conversion relies on."""
        return {name: value for name, value in vars(self).items() if name != "_arrays"}


@dataclass(frozen=True)
class ChannelsFirst(Closing):
    def __call__(self, batch: Array) -> Array:
        if self.channel_axis is None:
            return batch[:, np.newaxis]
        return np.moveaxis(batch, self.channel_axis + 1, 1)


@dataclass(frozen=True)
class Flatten(Closing):
    def __call__(self, batch: Array) -> Array:
        return batch.reshape(len(batch), math.prod(batch.shape[1:]))


@dataclass(frozen=True)
class Reshape:
    row_shape: tuple[int, ...]

    def __call__(self, batch: Array) -> Array:
        return batch.reshape(len(batch), *self.row_shape)


@dataclass(frozen=True)
class Arrange:
    """Rows as pictures of a shape whose axes were stored in another order."""

    row_shape: tuple[int, ...]
    slowest_first: tuple[int, ...]

    def __call__(self, batch: Array) -> Array:
        stored = batch.reshape(len(batch), *(self.row_shape[axis] for axis in self.slowest_first))
        return stored.transpose(0, *(np.argsort(self.slowest_first) + 1))


@dataclass(frozen=True)
class MoveAxis:
    source: int
    destination: int

    def __call__(self, batch: Array) -> Array:
        return np.moveaxis(batch, self.source, self.destination)


@dataclass(frozen=True)
class Pad:
    pixels: int
    height_axis: int

    def __call__(self, batch: Array) -> Array:
        widths = [(0, 0)] * batch.ndim
        widths[self.height_axis] = widths[self.height_axis + 1] = (self.pixels, self.pixels)
        return np.pad(batch, widths)


@dataclass(frozen=True)
class ToRgb:
    channel_axis: int | None

    def __call__(self, batch: Array) -> Array:
        if self.channel_axis is None:
            return batch[..., np.newaxis].repeat(3, -1)
        return batch.repeat(3, self.channel_axis)


@dataclass(frozen=True)
class Resize:
    """Bilinear, with the triangle widened when shrinking so that every pixel counts."""

    size: tuple[int, int]
    height_axis: int

    def __call__(self, batch: Array) -> Array:
        is_narrow = batch.dtype.itemsize <= 2 or batch.dtype == np.float32
        result = batch
        for axis, length in enumerate(self.size, self.height_axis):
            result = _resampled(result, axis, length, np.float32 if is_narrow else np.float64)
        is_float = batch.dtype.kind == "f"
        return (result if is_float else np.rint(result, out=result)).astype(batch.dtype, copy=False)


@dataclass(frozen=True)
class ResizeMasks:
    size: tuple[int, int]

    def __call__(self, batch: Array) -> Array:
        for axis, length in enumerate(self.size, 1):
            nearest = (2 * np.arange(length) + 1) * batch.shape[axis] // (2 * length)
            batch = batch.take(nearest, axis)
        return batch


def _resampled(batch: Array, axis: int, length: int, dtype: type[np.floating]) -> Array:
    old_length = batch.shape[axis]
    reach = max(1, old_length / length)
    centres = (np.arange(length) + 0.5) * old_length / length - 0.5
    taps = (
        np.floor(centres - reach).astype(int)
        + np.arange(1, np.ceil(2 * reach) + 1, dtype=int)[:, None]
    )
    weights = np.maximum(0, 1 - abs(taps - centres) / reach) * ((taps >= 0) & (taps < old_length))
    weights = (weights / weights.sum(axis=0)).astype(dtype)
    result = np.zeros((*batch.shape[:axis], length, *batch.shape[axis + 1 :]), dtype)
    for places, shares in zip(taps, weights, strict=True):
        result += batch.take(places, axis, mode="clip") * shares.reshape(
            -1, *[1] * (batch.ndim - axis - 1)
        )
    return result


def to_uint8(batch: Array) -> Array:
    top = 255 if batch.dtype.kind in "iu" else 1
    if batch.size and not 0 <= batch.min() <= batch.max() <= top:
        raise ValueError(
            f"to_uint8() takes {batch.dtype} values from 0 to {top}, but these run from "
            f"{batch.min()} to {batch.max()}. Rescale them first, with map()."
        )
    return (np.rint(batch * np.float32(255)) if top == 1 else batch).astype(np.uint8)
