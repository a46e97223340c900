"""Steps that change the values of pixels."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mnist_store._base.checks import height_and_width
from mnist_store._transforms import arguments, resample
from mnist_store._transforms.arguments import Numbers
from mnist_store._transforms.primitives import Kind, Primitive
from mnist_store._transforms.steps import PictureForm, Step, Uniform, between, up_to
from mnist_store._transforms.tones import MOST_FACTOR, ONE, Tone

_ORDERS = {count: np.array([*itertools.permutations(range(count))]) for count in (3, 4)}


@dataclass(frozen=True)
class ColorJitter(Step):
    """Change brightness, contrast, saturation and hue, in a random order.

    Args:
        brightness: `(least, most)` of the factor, or how far it may be from 1.
        contrast: The same, for the distance from the mean grey.
        saturation: The same, for the distance from each pixel's grey.
        hue: `(least, most)` of the turn, as a share of the circle, or one number up to 0.5.

    >>> step = augment.ColorJitter(brightness=0.4, contrast=0.4)
    >>> next(iter(digits.batches(8, augment=step))).images.shape
    (8, 28, 28)
    """

    brightness: Numbers | None = None
    contrast: Numbers | None = None
    saturation: Numbers | None = None
    hue: Numbers | None = None

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        factors = {
            "brightness": self.brightness,
            "contrast": self.contrast,
            "saturation": self.saturation,
        }
        ranges = [
            arguments.around(name, 0 if value is None else value, 1, 0, MOST_FACTOR)
            for name, value in factors.items()
        ]
        hues = arguments.around("hue", self.hue or 0, 0, -0.5, 0.5)
        if any(hues):
            ranges.append(hues)
        draws, orders = uniform(1 + len(ranges)), _ORDERS[len(ranges)]
        amounts = np.rint(between(draws[1:].T, *np.array(ranges).T) * ONE)
        kinds = orders[up_to(draws[0], len(orders) - 1)]
        return given.tone([np.stack([kinds, amounts[np.arange(len(kinds))[:, None], kinds]], 2)])


def _sometimes(
    p: float, uniform: Uniform, given: PictureForm, tone: Tone, amount: float = 0
) -> Primitive:
    made = given.tone([uniform.same(int(tone)), amount])
    return made.only(uniform(1)[0] < arguments.probability(p))


@dataclass(frozen=True)
class Grayscale(Step):
    """Make every picture grey.

    Args:
        num_output_channels: 1, or 3 equal ones.

    >>> next(iter(digits.batches(8, augment=augment.Grayscale(3)))).images.shape
    (8, 28, 28, 3)
    """

    num_output_channels: int = 1

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        if self.num_output_channels not in (1, 3):
            raise ValueError(f"num_output_channels is 1 or 3, not {self.num_output_channels!r}.")
        made = given.tone([uniform.same(0)])
        fill = np.zeros(self.num_output_channels, given.dtype)
        return made._replace(kind=Kind.CHANNELS, fill=fill)


@dataclass(frozen=True)
class RandomGrayscale(Step):
    """Make a picture grey, in as many channels as it has.

    Args:
        p: The chance for each image.

    >>> loader = digits.to_rgb().batches(8, augment=augment.RandomGrayscale(0.2))
    """

    p: float = 0.1

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        return _sometimes(self.p, uniform, given, Tone.GREY)


@dataclass(frozen=True)
class RandomInvert(Step):
    """Swap dark and bright.

    Args:
        p: The chance for each image.

    >>> int(next(iter(digits.batches(8, augment=augment.RandomInvert(1)))).images[0, 0, 0])
    255
    """

    p: float = 0.5

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        return _sometimes(self.p, uniform, given, Tone.INVERT)


@dataclass(frozen=True)
class RandomSolarize(Step):
    """Invert the bright values.

    Args:
        threshold: The stored value from which on they are inverted.
        p: The chance for each image.

    >>> int(next(iter(digits.batches(8, augment=augment.RandomSolarize(128, 1)))).images.max())
    127
    """

    threshold: float
    p: float = 0.5

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        (threshold,) = arguments.numbers("threshold", self.threshold, (1,))
        top = 255 if given.form == "floats" or given.dtype.kind == "f" else 1
        return _sometimes(self.p, uniform, given, Tone.SOLARIZE, math.ceil(threshold * top - 1e-6))


@dataclass(frozen=True)
class RandomPosterize(Step):
    """Keep only the highest bits of each value.

    Args:
        bits: How many, from 0 to 8.
        p: The chance for each image.

    >>> int(next(iter(digits.batches(8, augment=augment.RandomPosterize(2, 1)))).images.max())
    192
    """

    bits: int
    p: float = 0.5

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        (bits,) = arguments.numbers("bits", self.bits, (1,), 0, 8)
        return _sometimes(self.p, uniform, given, Tone.POSTERIZE, bits)


@dataclass(frozen=True)
class RandomAutocontrast(Step):
    """Stretch each channel from black to white.

    Args:
        p: The chance for each image.

    >>> loader = digits.batches(8, augment=augment.RandomAutocontrast())
    """

    p: float = 0.5

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        return _sometimes(self.p, uniform, given, Tone.AUTOCONTRAST)


@dataclass(frozen=True)
class RandomEqualize(Step):
    """Make each channel's values about equally common.

    Args:
        p: The chance for each image.

    >>> loader = digits.batches(8, augment=augment.RandomEqualize())
    """

    p: float = 0.5

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        return _sometimes(self.p, uniform, given, Tone.EQUALIZE)


@dataclass(frozen=True)
class RandomAdjustSharpness(Step):
    """Sharpen or soften.

    Args:
        sharpness_factor: 0 is blurred, 1 is as it was, and 2 is twice as sharp.
        p: The chance for each image.

    >>> loader = digits.batches(8, augment=augment.RandomAdjustSharpness(2))
    """

    sharpness_factor: float
    p: float = 0.5

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        (factor,) = arguments.numbers("the factor", self.sharpness_factor, (1,), 0, MOST_FACTOR)
        return _sometimes(self.p, uniform, given, Tone.SHARPNESS, round(factor * ONE))


@dataclass(frozen=True)
class GaussianBlur(Step):
    """Blur by a random amount.

    Args:
        kernel_size: An odd number of pixels, or one across and one down.
        sigma: `(least, most)` of the blur's width, or one number.

    >>> loader = digits.batches(8, augment=augment.GaussianBlur(3))
    """

    kernel_size: int | Sequence[int]
    sigma: Numbers = (0.1, 2.0)

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        widths = height_and_width("kernel_size", self.kernel_size)[::-1]
        if any(w % 2 == 0 or w // 2 >= side for w, side in zip(widths, given.size, strict=True)):
            raise ValueError(f"kernel_size must be odd, and less than twice {given.size}.")
        limits = (arguments.numbers("sigma", self.sigma, (1, 2), 1e-9) * 2)[:2]
        table = resample.blurring(given.size, widths, between(uniform(1)[0], *limits))
        entries = np.arange(len(table)).reshape(-1, 2)
        return given.primitive(Kind.RESAMPLE, [0, 0, entries], max(widths))._replace(table=table)
