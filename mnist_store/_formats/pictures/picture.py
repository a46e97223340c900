"""From one encoded picture to its pixels: upright, opaque, and grey or RGB."""

import io
import struct
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mnist_store._base.limits import MAX_PICTURE_PIXELS
from mnist_store._formats.pictures import high_depth, plain_png
from mnist_store._formats.pictures.strict import refusing_damage
from mnist_store._rows.base import Array
from mnist_store._transforms import fits
from mnist_store._transforms.fits import Fit, Size

if TYPE_CHECKING:
    from PIL import Image

_DECODERS = [
    *("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "QOI", "SGI", "SUN"),
    *("DIB", "PCX", "TGA"),  # last, as they have little or no magic number
]
_ORIENTATION = 274


class Decoded(NamedTuple):
    pixels: Array
    white: int = 255
    """The largest value that the file could hold. Above 255, the pixels are uint16.

    It is 1 for float32.
    """


def decode(data: bytes, channels: int | None = None) -> Decoded:
    from PIL import Image

    if (plain := plain_png.decode_all([data])) is not None:
        pixels, white = plain[0], 255
    else:
        with refusing_damage():
            pixels, white = _any_picture(data)
    if channels == 1 and pixels.ndim == 3:
        if white > 255:
            pixels = high_depth.as_grey(pixels)
        else:
            pixels = np.asarray(Image.fromarray(pixels).convert("L"))
    return Decoded(pixels, white)


def fitted(decoded: Decoded, size: Size, fit: Fit | None) -> Decoded:
    """Stretched, cropped or padded."""
    from PIL import Image

    pixels, white = decoded

    def resize(pixels: Array, size: Size) -> Array:
        if white != 255:
            return high_depth.resized(pixels, size, white)
        return np.asarray(Image.fromarray(pixels).resize(size[::-1], Image.Resampling.LANCZOS))

    return Decoded(fits.fitted(pixels, size, fit, 0, resize), white)


def _any_picture(data: bytes) -> Decoded:
    from PIL import Image

    picture: Image.Image = Image.open(io.BytesIO(data), formats=_DECODERS)
    if picture.width * picture.height > MAX_PICTURE_PIXELS:
        raise ValueError(f"it has more than {MAX_PICTURE_PIXELS:,} pixels")
    if picture.format == "PNG":  # Pillow decodes without looking at the pixels' checksums
        Image.open(io.BytesIO(data), formats=["PNG"]).verify()
    if getattr(picture, "n_frames", 1) > 1 and picture.format != "MPO":  # a JPEG with previews
        raise ValueError("it has several frames")
    if picture.mode == "F":
        return Decoded(high_depth.floats(picture), 1)
    if picture.mode == "I" and picture.format != "PPM":
        raise high_depth.UnsupportedPictureError(
            "its values are signed or of 32 bits, and so have no fixed range"
        )
    if picture.format == "TGA" and picture.mode == "RGBA" and not np.asarray(picture)[..., 3].any():
        picture = picture.convert("RGB")  # the fourth byte is only padding
    white = high_depth.white_of(picture, data)
    if white > 255:
        pixels = high_depth.decode(picture, data, white)
    else:
        if picture.format == "PNG" and picture.mode == "L" and "transparency" in picture.info:
            top = 2 ** data[high_depth.PNG_DEPTH] - 1  # Pillow scales pixels, but not always this
            stored = data[data.index(b"tRNS") + 5]
            picture.info["transparency"] = stored * 255 // top
        pixels = np.asarray(_without_transparency(picture))
    return Decoded(_upright(pixels, picture), white)


def _upright(pixels: Array, picture: "Image.Image") -> Array:
    """Pillow's `exif_transpose` would also write all tags anew, and fail on any odd one."""
    if picture.format == "TIFF":  # Pillow turns these as it loads them
        return pixels
    try:
        orientation = picture.getexif().get(_ORIENTATION)
    except (SyntaxError, struct.error):  # not EXIF at all, so no viewer turns the picture
        return pixels
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels


def _without_transparency(picture: "Image.Image") -> "Image.Image":
    from PIL import Image

    is_grey = picture.mode in ("1", "L", "LA")
    if picture.mode == "P":
        colours = np.asarray(picture.convert("RGBA"))
        is_grey = bool((colours[..., :2] == colours[..., 1:3]).all())
    if picture.has_transparency_data:
        ink = picture.convert("RGBA")
        picture = Image.alpha_composite(Image.new("RGBA", ink.size, "white"), ink)
        if np.asarray(picture).min() == 255 and np.ptp(np.asarray(ink)[..., 3]):
            return ink.getchannel("A")  # white ink would vanish, so it goes on black
    return picture.convert("L" if is_grey else "RGB")
