"""A table's images as bytes that a screen can show."""

import base64
import io
import math

import numpy as np
from PIL import Image

from mnist_store._base.checks import square_side
from mnist_store._ops.user import UserFunction
from mnist_store._ops.views import Closing, Normalize
from mnist_store._rows.base import PIECE_BYTES, Array, Indices, Rows
from mnist_store._rows.joined import Joined
from mnist_store._rows.views import Picked, Sliced, Transformed, transformed
from mnist_store._table.table import Table

_MOST_CHANNELS = 4


class Pictures:
    """The images as they looked before any `normalize`, `channels_first` or `flatten`."""

    def __init__(self, table: Table) -> None:
        rows, self._axis = table.images, table.channel_axis
        while isinstance(rows, Transformed) and isinstance(rows.function, Closing):
            rows, self._axis = rows.source, rows.function.channel_axis
        self._rows = _unnormalized(rows)
        self.shape = self.arranged(np.empty((0, *rows.shape[1:]), np.uint8)).shape[1:3]
        self.are_pictures = min(self.shape) > 1 or (len(rows.shape) > 2 and min(self.shape) > 0)

    def arranged(self, images: Array) -> Array:
        """As `(count, height, width, channels)`. A volume gives its middle slice."""
        if images.ndim < 3:
            size = math.prod(images.shape[1:])
            side = square_side(size)
            return images.reshape(len(images), *((side, side) if side else (1, size)), 1)
        if self._axis is None:
            images = images[..., None]
        else:
            images = np.moveaxis(images, self._axis + 1, -1)
        while images.ndim > 4:
            images = images[:, images.shape[1] // 2]
        return images

    def values(self, row: int) -> Array:
        values: Array = self.arranged(self._rows.span(row, row + 1))[0]
        return values

    def fitted(self, longest: int) -> tuple[int, int]:
        """The height and width of a picture that is shrunk, if need be, to fit a square."""
        scale = min(1, longest / max(1, *self.shape))
        return max(1, round(self.shape[0] * scale)), max(1, round(self.shape[1] * scale))

    def read(self, rows: Indices, longest: int) -> Array:
        """RGB bytes. Large pictures are read a few at a time, and shrunk at once."""
        height, width = self.fitted(longest)
        drawn = np.zeros((len(rows), height, width, 3), np.uint8)
        step = self._rows.rows_in(PIECE_BYTES // 4)
        for first in range(0, len(rows) if self._rows.row_bytes else 0, step):
            pixels = _as_rgb(self.arranged(self._rows.gather(rows[first : first + step])))
            if (height, width) == self.shape:
                drawn[first : first + step] = pixels
                continue
            for place, own in enumerate(pixels, first):
                shrunk = Image.fromarray(own).resize((width, height), Image.Resampling.BOX)
                drawn[place] = np.asarray(shrunk)
        return drawn


def _unnormalized(rows: Rows) -> Rows:
    if rows.dtype.kind != "f":
        return rows
    if isinstance(rows, Transformed) and not isinstance(rows.function, UserFunction):
        source = _unnormalized(rows.source)
        return source if type(rows.function) is Normalize else transformed(source, rows.function)
    if isinstance(rows, Joined):
        parts = [_unnormalized(part) for part in rows.inputs]
        return Joined(parts) if len({part.dtype for part in parts}) == 1 else rows
    if isinstance(rows, Picked):
        return Picked(_unnormalized(rows.source), rows.chosen)
    if isinstance(rows, Sliced):
        return Sliced(_unnormalized(rows.source), rows.chosen)
    return rows


def _as_rgb(images: Array) -> Array:
    """Other types are stretched from 0 to 1, or from an image's own extremes if it passes those."""
    is_colour = 3 <= images.shape[-1] <= _MOST_CHANNELS
    images = images[..., :3] if is_colour else images[..., :1]
    if images.dtype != np.uint8:
        values = np.nan_to_num(images.astype(np.float64), copy=False, posinf=0, neginf=0)
        values -= values.min(axis=(1, 2, 3), keepdims=True, initial=0)
        values /= values.max(axis=(1, 2, 3), keepdims=True, initial=1)
        images = np.rint(values * 255).astype(np.uint8)
    return np.broadcast_to(images, (*images.shape[:3], 3))


def as_png_url(pixels: Array) -> str:
    is_grey = (pixels[..., 0] == pixels[..., 1]).all() and (pixels[..., 0] == pixels[..., 2]).all()
    png = io.BytesIO()
    Image.fromarray(pixels[..., 0] if is_grey else pixels).save(png, "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
