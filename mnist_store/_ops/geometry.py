"""Where each pixel of a warped picture comes from, as the draws of `Kind.WARP`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from mnist_store._ops.primitives import PLACE_BITS, SLOPE_BITS
from mnist_store._rows.base import Array

_BLUR_BITS = 16


def affine(
    size: tuple[int, int],
    degrees: Array,
    shifts: Sequence[Array],
    scale: Array,
    shears: Sequence[Array],
) -> list[Array]:
    """The inverse of: shear along y and then x, turn, scale, and shift, all about the centre."""
    turn, shear_x, shear_y = (np.radians(np.fmod(own, 360)) for own in (degrees, *shears))
    a, c = (function(turn - shear_y) / np.cos(shear_y) for function in (np.cos, np.sin))
    b, d = -a * np.tan(shear_x) - np.sin(turn), -c * np.tan(shear_x) + np.cos(turn)
    centre_x, centre_y = (size[1] - 1) / 2, (size[0] - 1) / 2
    draws = []
    with np.errstate(all="ignore"):
        for along, down, centre in ((d, -b, centre_x), (-c, a, centre_y)):
            along, down = ((own / scale).clip(-(2**15), 2**15) for own in (along, down))
            origin = centre - along * (centre_x + shifts[0]) - down * (centre_y + shifts[1])
            draws += [
                np.rint(own.clip(-(2**23), 2**23) * 2**SLOPE_BITS) for own in (along, down, origin)
            ]
    return draws


def elastic(noise: Array, alphas: Sequence[float], sigmas: Sequence[float]) -> list[Any]:
    """`noise` is `(images, 2, height, width)`, from 0 to 1.

    The blur multiplies whole numbers, so its sums are exact in whatever order they are taken.
    """
    height, width = noise.shape[2:]
    field = np.rint((2 * noise - 1) * 2**_BLUR_BITS)
    blurred = _blur(height, sigmas[1]) @ field @ _blur(width, sigmas[0]).T
    blurred *= np.reshape(alphas, (2, 1, 1)) / 2 * 2.0 ** (PLACE_BITS - 3 * _BLUR_BITS)
    one = 2**SLOPE_BITS
    return [one, 0, 0, 0, one, 0, np.rint(blurred, out=blurred).clip(-(2**28), 2**28, out=blurred)]


@lru_cache(maxsize=8)
def _blur(length: int, sigma: float) -> Array:
    """A Gaussian of `8 sigma + 1` taps, reflected at the ends, as a matrix."""
    reach = int(8 * sigma + 1) // 2
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(sigma, 1e-3)) ** 2)
    places = np.pad(np.arange(length), reach, "reflect")
    matrix = np.zeros((length, length))
    for offset, weight in enumerate(weights / weights.sum()):
        matrix[np.arange(length), places[offset : offset + length]] += weight
    return np.asarray(np.rint(matrix * 2**_BLUR_BITS))
