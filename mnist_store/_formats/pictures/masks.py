"""Pictures whose values are labels, and so must be neither blended nor given their colours."""

import io

import numpy as np

from mnist_store._formats.pictures import picture
from mnist_store._formats.pictures.picture import Decoded
from mnist_store._formats.pictures.strict import refusing_damage


def decode(data: bytes, size: tuple[int, int] | None) -> Decoded:
    """A palette's indices are the labels. A new size takes the nearest pixel."""
    from PIL import Image

    pixels, white = picture.decode(data, None, None)
    with refusing_damage():
        stored = Image.open(io.BytesIO(data))  # its format has just been accepted
        if stored.mode == "P" and stored.size == pixels.shape[1::-1]:
            pixels = np.asarray(stored)
    if size is not None:
        rows, columns = (
            (2 * np.arange(new) + 1) * old // (2 * new)
            for new, old in zip(size, pixels.shape, strict=False)
        )
        pixels = pixels[rows[:, np.newaxis], columns]
    return Decoded(pixels, white)
