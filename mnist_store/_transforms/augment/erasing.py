"""Steps that cover a box."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mnist_store._base.checks import height_and_width
from mnist_store._rows.base import Array
from mnist_store._transforms import arguments
from mnist_store._transforms.arguments import Numbers
from mnist_store._transforms.primitives import Kind, Primitive
from mnist_store._transforms.steps import PictureForm, Step, Uniform, between, up_to

_TRIES = 10


def _box(given: PictureForm, down: Array, across: Array, height: Any, width: Any) -> list[Any]:
    """The draws of a box that lies wholly inside."""
    return [up_to(down, given.height - height), up_to(across, given.width - width), height, width]


@dataclass(frozen=True)
class RandomErasing(Step):
    """Cover a random box that lies wholly inside. If ten tries do not fit, nothing is covered.

    Args:
        p: The chance for each image.
        scale: `(least, most)` of the box's share of the area.
        ratio: `(least, most)` of its height over its width.
        value: The stored value to cover with, one for each channel, or `"random"` for noise.
        inplace: Has no effect, as a batch is always fresh.

    >>> step = augment.RandomErasing()
    >>> next(iter(digits.batches(8, augment=step))).images.shape
    (8, 28, 28)
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: Numbers | str = 0
    inplace: bool = False

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        is_noise = isinstance(self.value, str)
        if is_noise:
            arguments.choice("value", self.value, ("random",))
        area, p = given.height * given.width, arguments.probability(self.p)
        noise_values = given.channels * area if is_noise else 0
        (chance, down, across), shares, slants, noise = np.split(
            uniform(3 + 2 * _TRIES + noise_values),
            [3, 3 + _TRIES, 3 + 2 * _TRIES],
        )
        areas = area * between(shares, *arguments.interval("scale", self.scale, 0, 1))
        log_ratios = np.log(arguments.interval("ratio", self.ratio, 1e-9, 1e9))
        ratios = np.exp(between(slants, *log_ratios))
        heights, widths = np.rint(np.sqrt(areas * ratios)), np.rint(np.sqrt(areas / ratios))
        fits = (heights < given.height) & (widths < given.width) & (chance < p)
        first = fits.argmax(axis=0), np.arange(len(chance))
        draws = _box(given, down, across, heights[first] * fits[first], widths[first] * fits[first])
        if is_noise:
            return given.primitive(Kind.ERASE, [*draws, up_to(noise.T, 255)])
        return given.primitive(Kind.ERASE, draws, fill=self.value)


@dataclass(frozen=True)
class Cutout(Step):
    """Set a square that lies wholly inside to 0.

    Args:
        size: Its side.

    >>> step = augment.Cutout(8)
    >>> next(iter(digits.batches(8, augment=step))).images.shape
    (8, 28, 28)
    """

    size: int

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        height, width = height_and_width("size", self.size)
        if height > given.height or width > given.width:
            raise ValueError(
                f"{self} does not fit inside pictures of {given.size}. Make it smaller."
            )
        down, across = uniform(2)
        return given.primitive(Kind.ERASE, _box(given, down, across, height, width))
