"""8-bit PNGs with nothing but pixels, read without Pillow's parsing, which is most of its cost."""

import struct
import zlib
from collections.abc import Sequence

import numpy as np

from mnist_store._base.limits import MAX_PICTURE_PIXELS
from mnist_store._rows.base import Array

_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_MODES = {b"\x08\0\0\0\0": "L", b"\x08\x02\0\0\0": "RGB"}
_HEADER_BYTES = 33


def decode_all(pictures: Sequence[bytes]) -> Array | None:
    """Their pixels, or `None` unless all are plain, whole, and of one size and mode.

    They are unfiltered as one tall picture. A line of zeros above each is what PNG's filters
    assume above a first line.
    """
    from PIL import Image

    header = pictures[0][:_HEADER_BYTES]
    mode = _MODES.get(header[24:29])
    if mode is None or not header.startswith(_START) or not _is_intact(header, 12, 29):
        return None
    width, height = struct.unpack_from(">II", header, 16)
    if not 0 < width * height <= MAX_PICTURE_PIXELS // len(pictures):
        return None
    line = 1 + width * len(mode)
    parts, zeros = list[bytes](), bytes(line)
    try:
        for data in pictures:
            end = 41 + int.from_bytes(data[33:37])
            is_plain = data[37:41] == b"IDAT" and data[end + 8 : end + 12] == b"IEND"
            if not (is_plain and data.startswith(header) and _is_intact(data, 37, end)):
                return None
            lines = zlib.decompressobj().decompress(data[41:end], height * line + 1)
            if len(lines) != height * line:
                return None
            parts += (zeros, lines)
        size, stream = (width, len(pictures) * (height + 1)), zlib.compress(b"".join(parts), 0)
        tall = np.asarray(Image.frombytes(mode, size, stream, "zip", mode))
    except (ValueError, zlib.error):
        return None
    return tall.reshape(len(pictures), height + 1, *tall.shape[1:])[:, 1:]


def _is_intact(data: bytes, start: int, stop: int) -> bool:
    return zlib.crc32(data[start:stop]) == int.from_bytes(data[stop : stop + 4])
