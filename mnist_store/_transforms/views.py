"""What the views do to a batch. Each is plain data, so it pickles, compares and can be fused."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mnist_store._base.errors import warn
from mnist_store._rows.base import Array
from mnist_store._transforms import fits, handwriting
from mnist_store._transforms.fits import Fit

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

        def shaped(values: tuple[float, ...], neutral: float) -> Array | None:
            if set(values) == {neutral}:
                return None
            shape = (-1, *[1] * self.later_axes) if len(values) > 1 else ()
            return np.array(values, np.float32).reshape(shape)

        return [shaped(self.mean, 0), shaped(self.std, 1)]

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
    fit: Fit | None = None

    def __call__(self, batch: Array) -> Array:
        return fits.fitted(batch, self.size, self.fit, self.height_axis, self._stretched)

    def _stretched(self, batch: Array, size: tuple[int, int]) -> Array:
        is_narrow = batch.dtype.itemsize <= 2 or batch.dtype == np.float32
        result = batch
        for axis, length in enumerate(size, self.height_axis):
            result = _resampled(result, axis, length, np.float32 if is_narrow else np.float64)
        if batch.dtype.kind != "f":
            np.rint(result, out=result)
        return result.astype(batch.dtype, copy=False)


@dataclass(frozen=True)
class ResizeMasks:
    size: tuple[int, int]
    fit: Fit | None = None

    def __call__(self, batch: Array) -> Array:
        return fits.fitted_masks(batch, self.size, self.fit, 1)


@dataclass(frozen=True)
class AsMnist:
    size: tuple[int, int]
    channel_axis: int | None
    """Of one image."""

    def __call__(self, batch: Array) -> Array:
        result = np.empty((len(batch), *self.size), np.uint8)
        for row, image in enumerate(batch):
            result[row], is_alone = self._prepared(image)
            if not is_alone:
                warn("fit='mnist' found more than one character in an image. Crop them apart.")
        if not result.any(axis=(1, 2)).all():
            warn(
                "fit='mnist' found no ink in some images, which are blank. To find them: "
                "~dataset.images[:].any(axis=(1, 2))."
            )
        return result

    def _prepared(self, image: Array) -> handwriting.Character:
        if not np.isfinite(image).all():
            raise ValueError("fit='mnist' cannot find ink among NaN or infinity. Use map() first.")
        if image.min() < 0:  # normalized
            image = image.astype(np.float32) - image.min()
        # An array does not say what its white is.
        top = float(image.max())
        white = 255 if image.dtype == np.uint8 and top > 1 else max(top, 1)
        if self.channel_axis is not None:
            image = np.moveaxis(image, self.channel_axis, -1)
            if image.shape[2] == 4:
                image = _opaque(image, white)
            image = image[..., 0] if image.shape[2] == 1 else image
        return handwriting.prepared(image, self.size, white)


def _opaque(rgba: Array, white: float) -> Array:
    """On white, or on black if the ink would vanish there."""
    opacity = rgba[..., 3:] / np.float32(white)
    on_black: Array = rgba[..., :3] * opacity
    on_white: Array = on_black + white * (1 - opacity)
    return on_white if on_white.min() < 0.9 * white else on_black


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
    along_axis = (-1, *[1] * (batch.ndim - axis - 1))
    for places, shares in zip(taps, weights, strict=True):
        result += batch.take(places, axis, mode="clip") * shares.reshape(along_axis)
    return result


def to_uint8(batch: Array) -> Array:
    top = 255 if batch.dtype.kind in "iu" else 1
    if batch.size and not 0 <= batch.min() <= batch.max() <= top:
        raise ValueError(
            f"to_uint8() takes {batch.dtype} values from 0 to {top}, but these run from "
            f"{batch.min()} to {batch.max()}. Rescale them first, with map()."
        )
    return (np.rint(batch * np.float32(255)) if top == 1 else batch).astype(np.uint8)
