"""Views of a table's images."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mnist_store._base.errors import warn
from mnist_store._base.text import listed
from mnist_store._rows.base import Array, Indices, Rows, spread_sample
from mnist_store._rows.composition import subset
from mnist_store._rows.joined import Joined
from mnist_store._rows.views import Subset, Transformed, transformed
from mnist_store._table.table import IMAGES, Table, channel_side
from mnist_store._transforms import fits, user, views
from mnist_store._transforms.fits import Fit

_FEW_ROWS, _MANY_ROWS = 8, 256
_WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))


def apply(table: Table, step: Callable[[Array], Array], **traits: Any) -> Table:
    return table.with_columns({IMAGES: transformed(table.images, step)}, **traits)


def normalize(table: Table, mean: Any, std: Any) -> Table:
    shape, axis, channels = table.image_shape, table.channel_axis, table.channels
    if axis is None and len(shape) >= 3 and max(np.size(mean), np.size(std)) > 1:
        axis, channels = len(shape) - 1, "last"  # a value for each says that they are channels
    count = 1 if axis is None else shape[axis]
    step = views.Normalize(
        axis,
        _per_channel("mean", mean, count, shape),
        _per_channel("std", std, count, shape),
        0 if axis is None else len(shape) - 1 - axis,
    )
    if not all(step.std):
        raise ValueError("std must not be zero.")
    _check_scale(table.images, step)
    return apply(table, step, channels=channels)


def unnormalized(rows: Rows) -> Rows:
    """The same views without `normalize`, as far as it can be taken out."""
    if rows.dtype.kind != "f":
        return rows
    if isinstance(rows, Transformed) and not isinstance(rows.function, user.UserFunction):
        source = unnormalized(rows.source)
        is_scaling = type(rows.function) is views.Normalize
        return source if is_scaling else transformed(source, rows.function)
    if isinstance(rows, Joined):
        parts = [unnormalized(part) for part in rows.inputs]
        return Joined(parts) if len({part.dtype for part in parts}) == 1 else rows
    return subset(unnormalized(rows.source), rows.chosen) if isinstance(rows, Subset) else rows


def source_rows(table: Table, chosen: Indices) -> Indices:
    """The numbers of a subset's rows in what it was taken from."""
    rows = table.images
    while isinstance(rows, Transformed | Subset):
        if isinstance(rows, Subset):
            chosen = rows.resolve(chosen)
        rows = rows.source
    return chosen


def _check_scale(images: Rows, step: views.Normalize) -> None:
    """Refuse a mean and a deviation that were meant for pixels on another scale."""
    # A few rows can be unlike the rest, so more are read before refusing.
    if not _scale_problem(images, step, _FEW_ROWS):
        return
    if problem := _scale_problem(images, step, _MANY_ROWS):
        raise ValueError(problem)


def _scale_problem(images: Rows, step: views.Normalize, sample_rows: int) -> str | None:
    divisor = views.divisor(images.dtype)
    mean, std = max(step.mean), max(map(abs, step.std))
    if images.dtype in (np.uint8, np.bool_):
        highest, spread = 1.0, 0.0
    else:
        sample = spread_sample(images, sample_rows).astype(np.float64)
        sample = sample[np.isfinite(sample)] / divisor
        if not sample.any():
            return None
        highest, spread = float(np.abs(sample).max()), float(sample.std())

    # Floats above 1 may be standardized, but those hardly reach 32.
    is_high = highest > (1 if divisor == 255 else 32)
    is_measured = std != 1 and spread < 2 * std
    if is_high and max(mean, std) <= 1 and not is_measured:
        top = highest * divisor
        white = next((2**bits - 1 for bits in (8, 12, 16) if top < 2**bits), math.ceil(top))
        factor = f"{white} / 255" if divisor == 255 else str(white)
        return (
            f"these {images.dtype} pixels reach {top:g}, and normalize() would leave that at "
            f"{highest:g}, not near 1. If white is {white}, multiply your mean and std by "
            f"{factor}, as in normalize(0, {factor}). Or pass the mean and std of stats()."
        )
    # Dark pictures stay far below their white, which normalize(0, white) takes to 1 all the same.
    if is_high and any(math.isclose((mean + std) * divisor, w, abs_tol=1) for w in _WHITES):
        return None
    # A few rows may be darker than the rest, but bytes have a known top.
    limit = max(1, highest) * (1 if images.dtype in (np.uint8, np.bool_) else 8)
    if mean > limit or std > 8 * max(1, highest):
        return (
            f"a mean of {mean:g} and a std of {std:g} are too large for {images.dtype} pixels that "
            f"normalize() takes to run up to {max(1, highest):g}. If they are on the scale from 0 "
            "to 255, divide them by 255. Or pass the mean and std of stats()."
        )
    return None


def _per_channel(name: str, values: Any, count: int, shape: tuple[int, ...]) -> tuple[float, ...]:
    array = np.array(values, np.float32)
    if array.ndim > 1 or array.size not in (1, count) or not np.isfinite(array).all():
        raise ValueError(
            f"{name} must be a finite number, or one for each channel. Images of shape "
            f"{shape} have {count}, and {name} is {values!r}."
        )
    return tuple(array.reshape(-1).tolist())


def to_uint8(table: Table) -> Table:
    return table if table.images.dtype == np.uint8 else apply(table, views.to_uint8)


def reshape(table: Table, shape: tuple[int, ...]) -> Table:
    return table if shape == table.image_shape else apply(table, views.Reshape(shape))


def flatten(table: Table) -> Table:
    return table if len(table.image_shape) == 1 else apply(table, views.Flatten(table.channel_axis))


def channels_first(table: Table) -> Table:
    height_axis(table, "channels_first")
    if table.channel_axis == 0:
        return table.with_columns({}, channels="first")
    return apply(table, views.ChannelsFirst(table.channel_axis), channels="first")


def transpose(table: Table) -> Table:
    height = height_axis(table, "transpose")
    turned = _with_masks(table, height, views.MoveAxis(1, 2))
    return apply(turned, views.MoveAxis(height, height + 1))


def mask_names(table: Table, size: tuple[int, ...]) -> list[str]:
    """The labels and fields with a value for each pixel of pictures of this size."""
    others = ((name, rows) for name, rows in table.columns.items() if name != IMAGES)
    return [name for name, rows in others if len(size) == 2 and rows.shape[1:3] == size]


def _with_masks(table: Table, height: int, step: Callable[[Array], Array]) -> Table:
    names = mask_names(table, table.images.shape[height : height + 2])
    return table.with_columns({name: transformed(table.columns[name], step) for name in names})


def resize(table: Table, size: tuple[int, int], fit: Fit | None = None) -> Table:
    height = _picture_height_axis(table, "resize")
    check_masks_can_follow(table, fit)
    if fit == "mnist":
        return _as_mnist(table, size)
    old = table.images.shape[height : height + 2]
    if old == size:
        return table
    if fit is None and fits.is_distorted(old, size):
        warn(str(fits.distortion_notice("the images", old, size)))
    resized = _with_masks(table, height, views.ResizeMasks(size, fit))
    step = views.Resize(size, height, fit)
    return apply(resized, step, channels=channel_side(table.channel_axis))


def check_masks_can_follow(table: Table, fit: Fit | None) -> None:
    if fit != "mnist":
        return
    height = height_axis(table, "resize")
    if names := mask_names(table, table.images.shape[height : height + 2]):
        raise ValueError(
            f"fit='mnist' moves each image by its own ink, which the masks in {listed(names)} "
            "cannot follow. Use fit='crop' or fit='pad', or leave the masks out."
        )


def _as_mnist(table: Table, size: tuple[int, int]) -> Table:
    axis = table.channel_axis
    if axis is not None and table.image_shape[axis] not in (1, 3, 4):
        raise ValueError(
            f"fit='mnist' takes grey, RGB or RGBA images, and this has {table.summary()}. Pick "
            "the channel with the ink, with map()."
        )
    return apply(table, views.AsMnist(size, axis), channels=None)


def pad(table: Table, pixels: int) -> Table:
    step = views.Pad(pixels, _picture_height_axis(table, "pad"))
    padded = _with_masks(table, step.height_axis, views.Pad(pixels, 1))
    return apply(padded, step, channels=channel_side(table.channel_axis))


def to_rgb(table: Table) -> Table:
    _picture_height_axis(table, "to_rgb")
    axis = table.channel_axis
    count = 1 if axis is None else table.image_shape[axis]
    if count == 3:
        return table
    if count != 1:
        raise ValueError(
            f"to_rgb needs one channel or three, and this has {table.summary()}. Use map()."
        )
    step = views.ToRgb(None if axis is None else axis + 1)
    return apply(table, step, channels=channel_side(axis) or "last")


def mapped(table: Table, function: Callable[[Array], Any]) -> Table:
    rows = user.mapped(table.images, function)
    end = 1 if table.channels == "first" else -1
    keeps_channels = rows.shape[1:] and rows.shape[end] == table.images.shape[end]
    return table.with_columns({IMAGES: rows}, channels=table.channels if keeps_channels else None)


def height_axis(table: Table, verb: str) -> int:
    """The axis of a batch that runs down each image. The width's is the next."""
    if len(table.image_shape) < 2:
        raise ValueError(
            f"{verb} needs images with a height and a width, and this has {table.summary()}. "
            "Call it before flatten(), or open flat rows with shape=."
        )
    return 2 if table.channel_axis == 0 else 1


def is_pictures(table: Table) -> bool:
    """Whether each row has a height, a width and perhaps channels, unlike a volume."""
    return len(table.image_shape) == (2 if table.channel_axis is None else 3)


def _picture_height_axis(table: Table, verb: str) -> int:
    axis = height_axis(table, verb)
    if not is_pictures(table):
        raise ValueError(
            f"{verb} takes pictures, not volumes, and this has {table.summary()}. Use map()."
        )
    return axis
