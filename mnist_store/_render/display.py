"""A table's images as bytes that a screen can show."""

import base64
import io
import math
from contextlib import suppress
from functools import cached_property

import numpy as np
from PIL import Image

from mnist_store._base.checks import square_side
from mnist_store._base.errors import MnistStoreError
from mnist_store._rows.base import PIECE_BYTES, Array, Indices
from mnist_store._rows.views import Transformed
from mnist_store._table.images import unnormalized
from mnist_store._table.table import Table
from mnist_store._transforms.views import Closing

_MOST_CHANNELS = 4
# Bytes that all stay below this have a scale of their own, such as 0 to 16, or 0 and 1.
_DIM_BELOW = 32
_SAMPLED_IMAGES = 256


class Pictures:
    """The images as they looked before any `normalize`, `channels_first` or `flatten`."""

    def __init__(self, table: Table, brightens: bool = True) -> None:
        """`brightens` stretches bytes that would all be almost black up to white."""
        self._brightens = brightens
        rows, self._axis = table.images, table.channel_axis
        while isinstance(rows, Transformed) and isinstance(rows.function, Closing):
            rows, self._axis = rows.source, rows.function.channel_axis
        self._rows = unnormalized(rows)
        self.shape = self.arranged(np.empty((0, *rows.shape[1:]), np.uint8)).shape[1:3]
        self.are_pictures = min(self.shape) > 1 or (len(rows.shape) > 2 and min(self.shape) > 0)

    def arranged(self, images: Array) -> Array:
        """As `(count, height, width, channels)`. A volume gives its middle slice."""
        if images.ndim < 3:
            size = math.prod(images.shape[1:])
            side = square_side(size)
            height, width = (side, side) if side else (1, size)
            return images.reshape(len(images), height, width, 1)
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

    def read(self, rows: Indices, longest: int, is_grey: bool = False) -> Array:
        """RGB bytes, or one channel of them. Large pictures are shrunk a few at a time."""
        height, width = self.fitted(longest)
        drawn = np.zeros((len(rows), height, width, 1 if is_grey else 3), np.uint8)
        step = self._rows.rows_in(PIECE_BYTES // 4)
        if not self._rows.row_bytes:
            return drawn
        for first in range(0, len(rows), step):
            images = self.arranged(self._rows.gather(rows[first : first + step]))
            pixels = _as_rgb(self._brightened(images))
            if (height, width) == self.shape:
                drawn[first : first + step] = pixels[..., : drawn.shape[3]]
                continue
            for place, picture in enumerate(pixels, first):
                shrunk = Image.fromarray(picture).resize((width, height), Image.Resampling.BOX)
                drawn[place] = np.asarray(shrunk)[..., : drawn.shape[3]]
        return drawn

    def _brightened(self, images: Array) -> Array:
        """All images get the dataset's scale, so that a dark one among bright ones stays dark."""
        if not self._brightens or images.dtype != np.uint8 or images.max() >= _DIM_BELOW:
            return images
        white = max(int(images.max()), self._sampled_maximum)
        if not 0 < white < _DIM_BELOW:
            return images
        levels = np.rint(np.linspace(0, 255, white + 1)).astype(np.uint8)
        return np.asarray(levels[images])

    @cached_property
    def _sampled_maximum(self) -> int:
        count = min(len(self._rows), _SAMPLED_IMAGES, self._rows.rows_in(PIECE_BYTES // 4))
        sample = np.linspace(0, len(self._rows) - 1, count).astype(np.int64)
        with suppress(MnistStoreError, OSError):  # damage elsewhere must not hide sound images
            return int(self._rows.gather(sample).max())
        return 255


def _as_rgb(images: Array) -> Array:
    """Other types are stretched from 0 to 1, or from an image's own extremes if it passes those."""
    if images.shape[-1] == 4 and images.dtype == np.uint8:  # over grey, which any ink shows on
        alpha = images[..., 3:].astype(np.uint16)
        images = ((images[..., :3] * alpha + 160 * (255 - alpha)) // 255).astype(np.uint8)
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
