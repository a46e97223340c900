"""Where each pixel of a warped picture comes from, as the draws of `Kind.WARP`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from mnist_store._rows.base import Array
from mnist_store._transforms.primitives import PLACE_BITS, SLOPE_BITS

_BLUR_BITS = 16


def affine(
    size: tuple[int, int],
    degrees: Array,
    shifts: Sequence[Any],
    scale: Any,
    shears: Sequence[Any],
    centre: Sequence[Any] | None = None,
) -> list[Array]:
    """The inverse of: shear along y and then x, turn, scale, and shift, all about the centre."""
    turn, shear_x, shear_y = (np.radians(np.fmod(angle, 360)) for angle in (degrees, *shears))
    cos, sin, slant_x, slant_y = np.cos(turn), np.sin(turn), np.tan(shear_x), np.tan(shear_y)
    a, c = cos + sin * slant_y, sin - cos * slant_y
    b, d = -a * slant_x - sin, -c * slant_x + cos
    centre_x, centre_y = (at - 0.5 for at in centre or (size[1] / 2, size[0] / 2))
    draws = []
    with np.errstate(all="ignore"):
        for along, down, middle in ((d, -b, centre_x), (-c, a, centre_y)):
            along, down = ((term / scale).clip(-(2**15), 2**15) for term in (along, down))
            origin = middle - along * (centre_x + shifts[0]) - down * (centre_y + shifts[1])
            draws += [
                np.rint(term.clip(-(2**23), 2**23) * 2**SLOPE_BITS)
                for term in (along, down, origin)
            ]
    return draws


def perspective(size: tuple[int, int], corners: Array) -> list[Any]:
    """`corners` is `(images, 4, 2)`: the new x and y of each corner, clockwise from (0, 0)."""
    height, width = size
    old = np.array([(0, 0), (width - 1, 0), (width - 1, height - 1), (0, height - 1)])
    system = np.zeros((len(corners), 4, 2, 8))
    for axis in range(2):
        system[:, :, axis, 3 * axis : 3 * axis + 2] = corners
        system[:, :, axis, 3 * axis + 2] = 1
        system[:, :, axis, 6:] = -old[:, [axis]] * corners
    matrices = system.reshape(-1, 8, 8)
    known = np.broadcast_to(old.reshape(8, 1), (len(corners), 8, 1))
    # No perspective puts three corners on one line. Such a picture stays as it is.
    edges = np.roll(corners, -1, 1) - corners
    following = np.roll(edges, -1, 1)
    turns = edges[..., 0] * following[..., 1] - edges[..., 1] * following[..., 0]
    is_solvable = turns.all(1) & (np.linalg.slogdet(matrices).sign != 0)
    identity = np.array([1, 0, 0, 0, 1, 0, 0, 0], np.float32)
    solved = np.tile(identity.reshape(8, 1), (len(corners), 1, 1))
    solved[is_solvable] = np.linalg.solve(matrices[is_solvable], known[is_solvable])
    ys, xs = np.indices(size, np.float32).reshape(2, 1, -1) + np.float32(0.5)
    a, b, c, d, e, f, g, h = solved.swapaxes(0, 1)
    with np.errstate(all="ignore"):
        shrink = np.float32(2**PLACE_BITS) / (g * xs + h * ys + 1)
        places = [(a * xs + b * ys + c) * shrink, (d * xs + e * ys + f) * shrink]
    origin = -(2 ** (SLOPE_BITS - 1))
    return [0, 0, origin, 0, 0, origin, *(np.fmax(p, -(2**28)).clip(max=2**28) for p in places)]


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
