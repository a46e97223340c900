"""Random changes to pictures, for `Dataset.batches(augment=[...])`.

Names, arguments, defaults and distributions are torchvision's, but every image gets its own draw.
It depends only on the seed, the epoch, the image's position in it and the step's place in the
list. Steps act on the pictures, before any closing `normalize`, `channels_first` or `flatten`.

>>> from mnist_store import augment
>>> digits = mnist_store.fetch("sample")["train"]
>>> recipe = [augment.RandomCrop(28, padding=2), augment.Cutout(8)]
>>> next(iter(digits.normalize().batches(64, augment=recipe))).images.dtype
dtype('float32')
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np

from mnist_store._base.checks import height_and_width
from mnist_store._ops import arguments, geometry
from mnist_store._ops.primitives import (
    FACTOR_BITS,
    INTERPOLATIONS,
    MOST_FACTOR,
    PADDING_MODES,
    Kind,
    Primitive,
)
from mnist_store._ops.steps import Mixer, PictureForm, Step, Uniform
from mnist_store._rows.base import Array

__all__ = [
    "ColorJitter",
    "CutMix",
    "Cutout",
    "ElasticTransform",
    "MixUp",
    "RandomAffine",
    "RandomCrop",
    "RandomErasing",
    "RandomHorizontalFlip",
    "RandomVerticalFlip",
]

_Numbers: TypeAlias = float | Sequence[float]
_ERASING_TRIES = 10
_ORDERS = np.array(list(itertools.permutations(range(3))))


def _between(draw: Array, low: float, high: float) -> Array:
    return low + draw * (high - low)


def _up_to(draw: Array, most: Any) -> Array:
    """Whole numbers from 0 to `most`, both included."""
    return np.asarray(draw * (most + 1)).astype(np.int64)


@dataclass(frozen=True)
class RandomCrop(Step):
    """Pad, and then cut a piece out at a random place.

    Args:
        size: `(height, width)` of the piece, or one number for a square.
        padding: Pixels on every side; or left and right, then top and bottom; or left, top,
            right and bottom.
        padding_mode: constant, edge, reflect or symmetric, as in `np.pad`.
        fill: The stored value for what lies outside: one, or one for each channel.

    >>> step = augment.RandomCrop(28, padding=4)
    >>> next(iter(digits.batches(8, augment=step))).images.shape
    (8, 28, 28)
    """

    size: int | Sequence[int]
    padding: int | Sequence[int] | None = 0
    padding_mode: str = "constant"
    fill: _Numbers = 0

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        size, (left, top, right, bottom) = (
            height_and_width("size", self.size),
            arguments.sides(self.padding),
        )
        room = given.height + top + bottom - size[0], given.width + left + right - size[1]
        if min(room) < 0:
            raise ValueError(
                f"{self} is larger than pictures of {given.size}. Add padding=, or crop less."
            )
        down, across = uniform(2)
        draws = [_up_to(down, room[0]) - top, _up_to(across, room[1]) - left, 1, 1]
        mode = arguments.choice("padding_mode", self.padding_mode, PADDING_MODES)
        return given.primitive(Kind.WINDOW, draws, mode, self.fill, size)


@dataclass(frozen=True)
class RandomHorizontalFlip(Step):
    """Mirror left and right.

    Args:
        p: The chance for each image.

    >>> step = augment.RandomHorizontalFlip()
    >>> next(iter(digits.batches(8, augment=step))).images.shape
    (8, 28, 28)
    """

    p: float = 0.5

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        flips = uniform(1)[0] < arguments.probability(self.p)
        return given.primitive(Kind.WINDOW, [0, flips * (given.width - 1), 1, 1 - 2 * flips])


@dataclass(frozen=True)
class RandomVerticalFlip(Step):
    """Mirror top and bottom.

    Args:
        p: The chance for each image.

    >>> step = augment.RandomVerticalFlip()
    >>> next(iter(digits.batches(8, augment=step))).images.shape
    (8, 28, 28)
    """

    p: float = 0.5

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        flips = uniform(1)[0] < arguments.probability(self.p)
        return given.primitive(Kind.WINDOW, [flips * (given.height - 1), 0, 1 - 2 * flips, 1])


@dataclass(frozen=True)
class RandomAffine(Step):
    """Turn, shift, scale and shear about the centre.

    Args:
        degrees: `(least, most)` to turn clockwise, or one number for either way.
        translate: The most to shift across and down, as fractions of the size. Shifts are whole
            pixels.
        scale: `(least, most)`, for both axes alike.
        shear: Degrees along x, as for `degrees`; or four numbers, for x and then y.
        interpolation: nearest or bilinear.
        fill: The stored value for what lies outside: one, or one for each channel.

    >>> step = augment.RandomAffine(15, (0.1, 0.1), (0.9, 1.1), interpolation="bilinear")
    >>> next(iter(digits.batches(8, augment=step))).images.shape
    (8, 28, 28)
    """

    degrees: _Numbers
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: _Numbers | None = None
    interpolation: Any = "nearest"
    fill: _Numbers = 0

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        turn, across, down, zoom, slant_x, slant_y = uniform(6)
        reach = (
            (0, 0)
            if self.translate is None
            else arguments.numbers("translate", self.translate, (2,), 0, 1)
        )
        shear: Any = 0 if self.shear is None else self.shear
        shears = (shear[:2], shear[2:]) if np.size(shear) == 4 else (shear, 0)
        shifts = [
            np.rint(_between(draw, -most, most))
            for draw, most in ((across, reach[0] * given.width), (down, reach[1] * given.height))
        ]
        draws = geometry.affine(
            given.size,
            _between(turn, *arguments.around("degrees", self.degrees)),
            shifts,
            _between(zoom, *arguments.interval("scale", self.scale or (1, 1), math.ulp(0))),
            [
                _between(draw, *arguments.around("shear", own))
                for draw, own in zip((slant_x, slant_y), shears, strict=True)
            ],
        )
        mode = arguments.choice("interpolation", self.interpolation, INTERPOLATIONS)
        return given.primitive(Kind.WARP, draws, mode, self.fill)


@dataclass(frozen=True)
class ElasticTransform(Step):
    """Bend each picture by a smooth random field.

    Args:
        alpha: Pixels move by `alpha / 2` times the blurred field, so Simard's 34 is 68 here.
        sigma: The width of the blur. Both take one number, or one for x and one for y.
        interpolation: nearest or bilinear.
        fill: The stored value for what lies outside: one, or one for each channel.

    >>> step = augment.ElasticTransform(68, 4)
    >>> next(iter(digits.batches(8, augment=step))).images.shape
    (8, 28, 28)
    """

    alpha: _Numbers = 50.0
    sigma: _Numbers = 5.0
    interpolation: Any = "bilinear"
    fill: _Numbers = 0

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        alphas = (arguments.numbers("alpha", self.alpha, (1, 2)) * 2)[:2]
        sigmas = (arguments.numbers("sigma", self.sigma, (1, 2), 0, 2**12) * 2)[:2]
        noise = uniform(2 * given.height * given.width).T.reshape(-1, 2, *given.size)
        draws = geometry.elastic(noise, alphas, sigmas)
        mode = arguments.choice("interpolation", self.interpolation, INTERPOLATIONS)
        return given.primitive(Kind.WARP, draws, mode, self.fill)


@dataclass(frozen=True)
class ColorJitter(Step):
    """Change brightness, contrast and saturation, in a random order.

    Args:
        brightness: `(least, most)` of the factor, or how far it may be from 1.
        contrast: The same, for the distance from the mean grey.
        saturation: The same, for the distance from each pixel's grey.

    >>> step = augment.ColorJitter(brightness=0.4, contrast=0.4)
    >>> next(iter(digits.batches(8, augment=step))).images.shape
    (8, 28, 28)
    """

    brightness: _Numbers | None = None
    contrast: _Numbers | None = None
    saturation: _Numbers | None = None

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        if given.channels not in (1, 3):
            raise ValueError(f"ColorJitter needs one channel or three, not {given.channels}.")
        order, *draws = uniform(4)
        factors = [
            _between(
                draw, *arguments.around(name, 0 if value is None else value, 1, 0, MOST_FACTOR)
            )
            for draw, (name, value) in zip(draws, vars(self).items(), strict=True)
        ]
        kinds = _ORDERS[_up_to(order, len(_ORDERS) - 1)]
        chosen = np.rint(np.take_along_axis(np.stack(factors, 1), kinds, 1) * 2**FACTOR_BITS)
        return given.primitive(Kind.JITTER, [np.stack([kinds, chosen], 2)])


@dataclass(frozen=True)
class RandomErasing(Step):
    """Cover a random box that lies wholly inside. After ten misfits an image stays as it is.

    Args:
        p: The chance for each image.
        scale: `(least, most)` of the box's share of the area.
        ratio: `(least, most)` of its height over its width.
        value: The stored value to cover with, one for each channel, or `"random"` for noise.

    >>> step = augment.RandomErasing()
    >>> next(iter(digits.batches(8, augment=step))).images.shape
    (8, 28, 28)
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: _Numbers | str = 0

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
            * _between(shares, *arguments.interval("scale", self.scale, 0, 1))
        )
        ratios = np.exp(
            _between(slants, *np.log(arguments.interval("ratio", self.ratio, 1e-9, 1e9)))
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
            _up_to(down, given.height - height),
            _up_to(across, given.width - width),
            height,
            width,
        ]
        if is_noise:
            return given.primitive(Kind.ERASE, [*draws, _up_to(noise.T, 255)])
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
            _up_to(down, given.height - height),
            _up_to(across, given.width - width),
            height,
            width,
        ]
        return given.primitive(Kind.ERASE, draws)


@dataclass(frozen=True)
class _BetaMixer(Mixer):
    alpha: float = 1.0
    _: KW_ONLY
    num_classes: int | None = None

    def _share(self, rng: "np.random.Generator") -> float:
        (alpha,) = arguments.numbers("alpha", self.alpha, (1,), math.ulp(0))
        return rng.beta(alpha, alpha)


class MixUp(_BetaMixer):
    """Blend each image with the one before it in the batch. Labels become float32 shares.

    Args:
        alpha: Each batch draws its share from Beta(alpha, alpha).
        num_classes: The labels' width. By default as for `one_hot`.

    >>> step = augment.MixUp(0.2)
    >>> next(iter(digits.batches(8, augment=step))).images.shape
    (8, 28, 28)
    """

    def _mix(
        self, batch: Array, height_axis: int, rng: "np.random.Generator"
    ) -> tuple[Array, float]:
        share = self._share(rng)
        mixed = batch.astype(np.result_type(batch.dtype, np.float32), copy=False)
        partners = np.roll(mixed, 1, 0)
        partners *= 1 - share
        mixed *= share
        mixed += partners
        return (mixed if batch.dtype.kind == "f" else np.rint(mixed)).astype(
            batch.dtype, copy=False
        ), share


class CutMix(_BetaMixer):
    """Paste in a box from the image before. Labels become float32 shares, by the box's area.

    Args:
        alpha: Each batch draws the share of the area from Beta(alpha, alpha).
        num_classes: The labels' width. By default as for `one_hot`.

    >>> step = augment.CutMix()
    >>> next(iter(digits.batches(8, augment=step))).images.shape
    (8, 28, 28)
    """

    _needs_pictures = True

    def _mix(
        self, batch: Array, height_axis: int, rng: "np.random.Generator"
    ) -> tuple[Array, float]:
        reach, box = 0.5 * math.sqrt(1 - self._share(rng)), [slice(None)] * height_axis
        covered = 1.0
        for length in batch.shape[height_axis : height_axis + 2]:
            centre, half = int(rng.integers(length)), int(reach * length)
            box.append(slice(max(0, centre - half), min(length, centre + half)))
            covered *= (box[-1].stop - box[-1].start) / length
        batch[*box] = np.roll(batch[*box], 1, 0)
        return batch, 1 - covered
