"""Steps that turn, slant or bend."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mnist_store._rows.base import Array
from mnist_store._transforms import arguments, geometry
from mnist_store._transforms.arguments import Numbers
from mnist_store._transforms.primitives import Primitive
from mnist_store._transforms.steps import PictureForm, Step, Uniform, between, up_to


@dataclass(frozen=True)
class RandomAffine(Step):
    """Turn, shift, scale and shear about the centre.

    Args:
        degrees: `(least, most)` to turn clockwise, or one number for either way.
        translate: The most to shift across and down, as fractions of the size. Shifts are whole
            pixels.
        scale: `(least, most)`, for both axes alike.
        shear: Degrees along x, as for `degrees`; or four numbers, for x and then y.
        interpolation: nearest, bilinear or bicubic.
        fill: The stored value for what lies outside: one, or one for each channel.
        center: The `(x, y)` to turn about, from the upper left corner. By default the middle.

    >>> step = augment.RandomAffine(15, (0.1, 0.1), (0.9, 1.1), interpolation="bilinear")
    >>> next(iter(digits.batches(8, augment=step))).images.shape
    (8, 28, 28)
    """

    degrees: Numbers
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: Numbers | None = None
    interpolation: Any = "nearest"
    fill: Numbers = 0
    center: Sequence[float] | None = None

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        turn, across, down, zoom, slant_x, slant_y = uniform(6)
        translate = (0, 0) if self.translate is None else self.translate
        most = np.multiply(arguments.numbers("translate", translate, (2,), 0, 1), given.size[::-1])
        shifts = [
            np.rint(between(draw, -most[n], most[n])) for n, draw in enumerate((across, down))
        ]
        draws = geometry.affine(
            given.size,
            between(turn, *arguments.around("degrees", self.degrees)),
            shifts,
            between(zoom, *arguments.interval("scale", self.scale or (1, 1), math.ulp(0))),
            self._shears(slant_x, slant_y),
            self.center,
        )
        return given.warp(draws, self.interpolation, self.fill)

    def _shears(self, slant_x: Array, slant_y: Array) -> tuple[Any, Any]:
        if self.shear is None:
            return 0, 0
        shear: Any = self.shear
        along_x, along_y = (shear[:2], shear[2:]) if np.size(shear) == 4 else (shear, 0)
        return (
            between(slant_x, *arguments.around("shear", along_x)),
            between(slant_y, *arguments.around("shear", along_y)),
        )


@dataclass(frozen=True)
class RandomRotation(Step):
    """Turn about the centre.

    Args:
        degrees: `(least, most)` to turn counter-clockwise, or one number for either way.
        interpolation: nearest, bilinear or bicubic.
        expand: Must be false, as the images of a batch have one size.
        center: As for `RandomAffine`.
        fill: As for `RandomAffine`.

    >>> next(iter(digits.batches(8, augment=augment.RandomRotation(15)))).images.shape
    (8, 28, 28)
    """

    degrees: Numbers
    interpolation: Any = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: Numbers = 0

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        if self.expand:
            raise ValueError("expand=True would give each image its own size. Pad them first.")
        turns = -between(uniform(1)[0], *arguments.around("degrees", self.degrees))
        draws = geometry.affine(given.size, turns, (0, 0), 1, (0, 0), self.center)
        return given.warp(draws, self.interpolation, self.fill)


@dataclass(frozen=True)
class RandomPerspective(Step):
    """Move each corner inwards.

    Args:
        distortion_scale: How far at most, as a share of half the side.
        p: The chance for each image.
        interpolation: nearest, bilinear or bicubic.
        fill: As for `RandomAffine`.

    >>> next(iter(digits.batches(8, augment=augment.RandomPerspective()))).images.shape
    (8, 28, 28)
    """

    distortion_scale: float = 0.5
    p: float = 0.5
    interpolation: Any = "bilinear"
    fill: Numbers = 0

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        (scale,) = arguments.numbers("distortion_scale", self.distortion_scale, (1,), 0, 1)
        draws, sides = uniform(9), np.array([given.width, given.height])
        on = draws[8] < arguments.probability(self.p)
        inwards = up_to(draws[:8, on].T.reshape(-1, 4, 2), (scale * (sides // 2)).astype(int))
        is_at_far_edge = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], bool)
        corners = np.where(is_at_far_edge, sides - 1 - inwards, inwards)
        made = given.warp(geometry.perspective(given.size, corners), self.interpolation, self.fill)
        table = np.zeros((len(on), made.draws.shape[1]), np.int64)
        table[on] = made.draws
        return made._replace(draws=table, on=on)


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

    alpha: Numbers = 50.0
    sigma: Numbers = 5.0
    interpolation: Any = "bilinear"
    fill: Numbers = 0

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        alphas = (arguments.numbers("alpha", self.alpha, (1, 2)) * 2)[:2]
        sigmas = (arguments.numbers("sigma", self.sigma, (1, 2), 0, 2**12) * 2)[:2]
        noise = uniform(2 * given.height * given.width).T.reshape(-1, 2, *given.size)
        draws = geometry.elastic(noise, alphas, sigmas)
        if given.form == "picture":  # torchvision makes a tensor of it for this step
            given = given._replace(form="bytes")
        return given.warp(draws, self.interpolation, self.fill)
