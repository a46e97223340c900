"""Steps that cover a box."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mnist_store._base.checks import height_and_width
from mnist_store._ops import arguments
from mnist_store._ops.arguments import Numbers
from mnist_store._ops.primitives import Kind, Primitive
from mnist_store._ops.steps import PictureForm, Step, Uniform, between, up_to

_ERASING_TRIES = 10


@dataclass(frozen=True)
class RandomErasing(Step):
    """Cover a random box that lies wholly inside. After ten misfits an image stays as it is.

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
        is_noise = (
            isinstance(self.value, str) and arguments.choice("value", self.value, ("random",)) == 0
        )
        noise_values = is_noise * given.channels * given.height * given.width
        (chance, down, across), shares, slants, noise = np.split(
            uniform(3 + 2 * _ERASING_TRIES + noise_values),
            [3, 3 + _ERASING_TRIES, 3 + 2 * _ERASING_TRIES],
        )
        areas = (
            given.height
            * given.width
            * between(shares, *arguments.interval("scale", self.scale, 0, 1))
        )
        ratios = np.exp(
            between(slants, *np.log(arguments.interval("ratio", self.ratio, 1e-9, 1e9)))
        )
        heights, widths = np.rint(np.sqrt(areas * ratios)), np.rint(np.sqrt(areas / ratios))
        fits = (
            (heights < given.height)
            & (widths < given.width)
            & (chance < arguments.probability(self.p))
        )
        first = fits.argmax(axis=0), np.arange(len(chance))
        height, width = heights[first] * fits[first], widths[first] * fits[first]
        draws = [
            up_to(down, given.height - height),
            up_to(across, given.width - width),
            height,
            width,
        ]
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
        draws = [
            up_to(down, given.height - height),
            up_to(across, given.width - width),
            height,
            width,
        ]
        return given.primitive(Kind.ERASE, draws)
