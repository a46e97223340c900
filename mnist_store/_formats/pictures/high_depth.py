"""Pictures of more than 8 bits a sample. Pillow keeps those only of grey ones."""

import io
import re
import sys
from typing import Any

import numpy as np

from mnist_store._rows.base import Array

PNG_DEPTH, _PNG_COLOUR = 24, 25
"""Where these bytes of a PNG's header lie."""
_BITS_PER_SAMPLE, _PHOTOMETRIC, _PLANAR_CONFIGURATION = 258, 262, 284
_LUMA = (0.299, 0.587, 0.114)
"""ITU-R 601, as Pillow uses for 8 bits."""
_SGI_SAMPLE_BYTES = 3
_JPEG2000_START = b"\xff\x4f\xff\x51"
"""The markers SOC and SIZ. After 40 bytes come the count of channels, and 3 bytes on each."""
LOAD_THEM_YOURSELF = "(load such pictures yourself, and use Dataset.from_iterable())"


class UnsupportedPictureError(ValueError):
    """A sound picture, of a kind that is not read."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason} {LOAD_THEM_YOURSELF}")


def floats(picture: Any) -> Array:
    values = np.asarray(picture, np.float32)
    if not ((values >= 0) & (values <= 1)).all():
        raise UnsupportedPictureError("its floats go beyond 0 to 1, and so have no fixed range")
    return values


def white_of(picture: Any, data: bytes) -> int:
    """The largest value that a sample can have, or 255 for all that Pillow reads as bytes."""
    if picture.format == "PNG":
        return 65535 if data[PNG_DEPTH] == 16 else 255
    if picture.format == "TIFF":
        bits = int(np.max(picture.tag_v2.get(_BITS_PER_SAMPLE, 1)))
        return (1 << max(8, bits)) - 1
    if picture.format == "PPM":
        decoder, _, _, arguments = picture.tile[0]
        if decoder == "raw" or picture.mode == "1":
            return 65535 if picture.mode == "I" else 255
        return max(255, int(arguments[-1]))
    if picture.format == "JPEG2000":
        return _jpeg2000_white(data)
    if picture.format == "SGI" and data[_SGI_SAMPLE_BYTES] > 1:
        raise UnsupportedPictureError("SGI pictures are read only with 8 bits a sample")
    return 255


def _jpeg2000_white(data: bytes) -> int:
    """Pillow would shift or cut the values of other depths, and of signed samples."""
    start = data.index(_JPEG2000_START) + 40
    channels = int.from_bytes(data[start : start + 2])
    depths = [code + 1 for code in data[start + 2 :][: 3 * channels : 3]]
    if depths == [16]:
        return 65535
    if set(depths) != {8}:
        raise UnsupportedPictureError(
            "JPEG 2000 is read only with unsigned samples of 8 bits, or of 16 if it is grey"
        )
    return 255


def decode(picture: Any, data: bytes, white: int) -> Array:
    """Grey or RGB as uint16, on white where it is transparent."""
    if picture.format == "PPM":
        samples = _netpbm_samples(picture, data, white)
    elif picture.format == "PNG":
        samples = _png_samples(picture, data)
    elif picture.format == "JPEG2000":
        samples = np.asarray(picture)
    else:
        samples = _tiff_samples(picture, data, white)
    samples = np.atleast_3d(samples).astype(np.uint16)
    if (clear := picture.info.get("transparency")) is not None:
        is_opaque = (samples != clear).any(axis=2)
        samples = np.dstack([samples, is_opaque * np.uint16(white)])
    if samples.shape[2] in (2, 4):
        samples = _without_transparency(samples, white)
    return samples[..., 0] if samples.shape[2] == 1 else samples


def as_grey(colour: Array) -> Array:
    return np.asarray(np.rint(colour @ _LUMA), np.uint16)


def resized(pixels: Array, size: tuple[int, int], white: int) -> Array:
    from PIL import Image

    if pixels.ndim == 3:
        return np.dstack([resized(pixels[..., n], size, white) for n in range(3)])
    picture = Image.fromarray(pixels.astype(np.float32))
    values = np.asarray(picture.resize(size[::-1], Image.Resampling.LANCZOS)).clip(0, white)
    return np.asarray(values if pixels.dtype.kind == "f" else np.rint(values), pixels.dtype)


def _without_transparency(samples: Array, white: int) -> Array:
    ink, alpha = samples[..., :-1], samples[..., -1:]
    opacity = alpha / white
    flat: Array = np.rint(ink * opacity + white * (1 - opacity)).astype(np.uint16)
    if flat.min() == white and np.ptp(alpha):
        return alpha  # white ink would vanish, so it goes on black
    return flat


def _netpbm_samples(picture: Any, data: bytes, white: int) -> Array:
    shape = (picture.height, picture.width, len(picture.getbands()))
    count = shape[0] * shape[1] * shape[2]
    decoder, _, offset, _ = picture.tile[0]
    samples: Array
    if decoder == "ppm_plain":
        words = re.sub(rb"#[^\r\n]*", b"", data[offset:]).split()
        samples = np.array([int(word) for word in words[:count]])
    else:
        samples = np.frombuffer(data, ">u2", min(count, (len(data) - offset) // 2), offset)
    if len(samples) < count:
        raise ValueError("it is truncated")
    if samples.min() < 0 or samples.max() > white:
        raise ValueError(f"its header allows only values from 0 to {white}")
    return samples.reshape(shape)


def _png_samples(picture: Any, data: bytes) -> Array:
    match data[_PNG_COLOUR]:
        case 0:
            return np.asarray(picture)
        case 4:  # grey and alpha, whose four bytes pass for RGBA
            return np.ascontiguousarray(_unpacked_as(picture, data, "RGBA")).view(">u2")
        case _:
            return _with_low_bytes(picture, data, f"{picture.mode};16L")


def _tiff_samples(picture: Any, data: bytes, white: int) -> Array:
    if picture.mode.startswith("I"):
        is_negative = picture.tag_v2.get(_PHOTOMETRIC) == 0  # white is zero
        return white - np.asarray(picture) if is_negative else np.asarray(picture)
    channels, _, order = picture.tile[0].args[0].partition(";16")
    if channels not in ("RGB", "RGBA", "RGBX") or picture.tag_v2.get(_PLANAR_CONFIGURATION) == 2:
        raise ValueError(
            "16-bit colour TIFFs are read only as interleaved RGB, with plain alpha or none"
        )
    is_little = order == "L" or (order == "N" and sys.byteorder == "little")
    return _with_low_bytes(picture, data, f"{channels};16{'B' if is_little else 'L'}")


def _with_low_bytes(picture: Any, data: bytes, swapped_mode: str) -> Array:
    """Pillow keeps a colour's high bytes. Told the opposite byte order, it keeps the low ones."""
    low = _unpacked_as(picture, data, swapped_mode)
    return np.asarray(np.asarray(picture).astype(np.uint16) << 8 | low)


def _unpacked_as(picture: Any, data: bytes, raw_mode: str) -> Array:
    from PIL import Image

    again: Any = Image.open(io.BytesIO(data), formats=[picture.format])
    again.tile = [
        tile._replace(args=raw_mode if picture.format == "PNG" else (raw_mode, *tile.args[1:]))
        for tile in again.tile
    ]
    return np.asarray(again)
