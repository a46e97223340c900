"""Pictures whose values are labels, and so must be neither blended nor given their colours."""

import io
import re

import numpy as np

from mnist_store._formats.pictures import picture
from mnist_store._formats.pictures.picture import Decoded
from mnist_store._formats.pictures.strict import refusing_damage
from mnist_store._transforms.fits import Fit, Size, fitted_masks

_NAME = re.compile(r"mask|label|seg|truth|annotation|trimap|(?<![a-z])gt(?![a-z])", re.IGNORECASE)


def is_mask_name(column: str) -> bool:
    return _NAME.search(column) is not None


def decode(data: bytes) -> Decoded:
    """A palette's indices are the labels."""
    from PIL import Image

    pixels, white = picture.decode(data)
    with refusing_damage():
        stored = Image.open(io.BytesIO(data))  # its format has just been accepted
        if stored.mode == "P" and stored.size == pixels.shape[1::-1]:
            pixels = np.asarray(stored)
    return Decoded(pixels, white)


def fitted(decoded: Decoded, size: Size, fit: Fit | None) -> Decoded:
    return decoded._replace(pixels=fitted_masks(decoded.pixels, size, fit, 0))
