"""Steps that choose among other steps."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from mnist_store._base.checks import integer
from mnist_store._rows.base import Array
from mnist_store._transforms import arguments, geometry
from mnist_store._transforms.arguments import Numbers
from mnist_store._transforms.primitives import Primitive
from mnist_store._transforms.steps import PictureForm, Step, Uniform, drawn, up_to
from mnist_store._transforms.tones import ONE, Tone

_WARPS = ("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate")
_FACTORS = {
    "Brightness": Tone.BRIGHTNESS,
    "Color": Tone.SATURATION,
    "Contrast": Tone.CONTRAST,
    "Sharpness": Tone.SHARPNESS,
}
_OTHERS = ("Posterize", "Solarize", "AutoContrast", "Equalize", "Invert")
_CHANGES = ("Identity", *_WARPS, *_FACTORS, *_OTHERS)
"""Only `AutoAugment` uses the last."""


@lru_cache(maxsize=32)
def _space(size: tuple[int, int], bins: int, is_wide: bool) -> Array:
    """By change, magnitude and sign: the six draws of a warp, and the two of a tone."""
    table = np.zeros((len(_CHANGES), bins, 2, 8), np.int64)
    table[..., 6] = Tone.NONE
    steps = np.linspace(0, 1, bins)[:, np.newaxis]
    signed, none = steps * [1, -1], np.zeros((bins, 2))
    slant = np.degrees(np.arctan(signed * (0.99 if is_wide else 0.3)))
    down, across = (_shifts(32 if is_wide else 150 / 331 * side, bins) for side in size)
    warps = [
        geometry.affine(size, none, (0, 0), 1, (slant, 0), (0, 0)),
        geometry.affine(size, none, (0, 0), 1, (0, slant), (0, 0)),
        geometry.affine(size, none, (across, 0), 1, (0, 0)),
        geometry.affine(size, none, (0, down), 1, (0, 0)),
        geometry.affine(size, -signed * (135 if is_wide else 30), (0, 0), 1, (0, 0)),
    ]
    table[1:6, ..., :6] = np.moveaxis(np.array(warps), 1, -1)
    factors = np.rint((1 + signed * (0.99 if is_wide else 0.9)) * ONE)
    amounts = dict.fromkeys(_FACTORS, factors) | {
        "Posterize": 8 - np.rint(np.round(steps * (6 if is_wide else 4), 6)),
        "Solarize": np.ceil(255 - 255 * steps - 1e-6),
    }
    for name in (*_FACTORS, *_OTHERS):
        row = table[_CHANGES.index(name)]
        row[..., 6] = _FACTORS[name] if name in _FACTORS else Tone[name.upper()]
        row[..., 7] = amounts.get(name, 0)
    return table


def _shifts(most: float, bins: int) -> Array:
    """In whole pixels, either way. PyTorch spaces them in float32 from both ends, so 16 is 15."""
    end, counts = np.float32(most), np.arange(bins)
    step = float(end / np.float32(bins - 1))
    spaced = np.where(counts < bins // 2, step * counts, float(end) - step * counts[::-1])
    return np.asarray(np.trunc(spaced.astype(np.float32))[:, np.newaxis] * [1, -1])


def _changes(
    step: Any, given: PictureForm, space: Array, changes: Array, magnitudes: Any, signs: Array
) -> list[Primitive]:
    if given.form == "floats" and given.dtype == np.uint8:
        raise ValueError("a policy comes before the images become floats.")
    chosen = space[changes, magnitudes, up_to(signs, 1)]
    is_warp = (changes > 0) & (changes <= len(_WARPS))
    warp = given.warp([chosen[:, :6]], step.interpolation, step.fill)
    return [warp.only(is_warp), given.tone([chosen[:, 6:]]).only(~is_warp)]


@dataclass(frozen=True)
class TrivialAugmentWide(Step):
    """One of 14 changes, at a random strength (Müller and Hutter, 2021).

    Args:
        num_magnitude_bins: How many strengths there are.
        interpolation: nearest, bilinear or bicubic.
        fill: The stored value for what lies outside. By default 0.

    >>> next(iter(digits.batches(8, augment=augment.TrivialAugmentWide()))).images.shape
    (8, 28, 28)
    """

    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Numbers | None = None

    def _draw(self, uniform: Uniform, given: PictureForm) -> list[Primitive]:
        bins = integer("num_magnitude_bins", self.num_magnitude_bins, 2)
        change, strength, sign = uniform(3)
        chosen = up_to(change, len(_CHANGES) - 2), up_to(strength, bins - 1)
        return _changes(self, given, _space(given.size, bins, True), *chosen, sign)


@dataclass(frozen=True)
class RandAugment(Step):
    """Several of 14 changes, at one strength (Cubuk et al., 2020).

    Args:
        num_ops: How many changes each image gets.
        magnitude: Their strength, counted from 0.
        num_magnitude_bins: How many strengths there are.
        interpolation: nearest, bilinear or bicubic.
        fill: The stored value for what lies outside. By default 0.

    >>> next(iter(digits.batches(8, augment=augment.RandAugment(2, 14)))).images.shape
    (8, 28, 28)
    """

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Numbers | None = None

    def _draw(self, uniform: Uniform, given: PictureForm) -> list[Primitive]:
        strength = integer("magnitude", self.magnitude, 0)
        bins = integer("num_magnitude_bins", self.num_magnitude_bins, max(2, strength + 1))
        draws = uniform(2 * integer("num_ops", self.num_ops, 0))
        space = _space(given.size, bins, False)
        turns = zip(up_to(draws[::2], len(_CHANGES) - 2), draws[1::2], strict=True)
        return [p for c, sign in turns for p in _changes(self, given, space, c, strength, sign)]


@dataclass(frozen=True)
class AutoAugment(Step):
    """One of 25 pairs of changes that were learned on a dataset (Cubuk et al., 2019).

    Args:
        policy: imagenet, cifar10 or svhn.
        interpolation: nearest, bilinear or bicubic.
        fill: The stored value for what lies outside. By default 0.

    >>> next(iter(digits.batches(8, augment=augment.AutoAugment("svhn")))).images.shape
    (8, 28, 28)
    """

    policy: Any = "imagenet"
    interpolation: Any = "nearest"
    fill: Numbers | None = None

    def _draw(self, uniform: Uniform, given: PictureForm) -> list[Primitive]:
        policy = learned_policies()[arguments.choice("policy", self.policy, POLICIES)]
        draws, space, found = uniform(5), _space(given.size, 10, False), []
        pairs = policy[up_to(draws[0], len(policy) - 1)]
        for (change, p, strength), chance, sign in zip(
            pairs.T.swapaxes(0, 1), draws[1:3], draws[3:], strict=True
        ):
            changes = np.where(chance < p, change, 0).astype(np.int64)
            found += _changes(self, given, space, changes, strength.astype(np.int64), sign)
        return found


POLICIES = ("imagenet", "cifar10", "svhn")


def as_policy(pairs: Sequence[Sequence[Any]]) -> Array:
    """Of shape `(pairs, 2, 3)`: a change, its chance and its strength."""
    return np.array([[(_CHANGES.index(c), p, m or 0) for c, p, m in pair] for pair in pairs])


@lru_cache(maxsize=1)
def learned_policies() -> list[Array]:
    published = json.loads((Path(__file__).parents[2] / "_data/autoaugment.json").read_bytes())
    return [as_policy(published[name]) for name in POLICIES]


def _only_on(
    on: Array, steps: Sequence[Any], uniform: Uniform, given: PictureForm
) -> list[Primitive]:
    if not all(isinstance(step, Step) for step in steps):
        raise TypeError(f"{steps!r} must all be steps of mnist_store.augment that mix no images.")
    found = drawn(((step, uniform.branch(n)) for n, step in enumerate(steps)), given)
    if any(given.after(primitive) != given for primitive in found):
        raise ValueError(f"{steps!r} would change the shape of only some images of a batch.")
    return [primitive.only(on) for primitive in found]


@dataclass(frozen=True)
class RandomApply(Step):
    """All of some steps, or none.

    Args:
        transforms: Steps that keep the pictures' shape.
        p: The chance for each image.

    >>> loader = digits.batches(8, augment=augment.RandomApply([augment.GaussianBlur(3)], 0.2))
    """

    transforms: Sequence[Step]
    p: float = 0.5

    def _draw(self, uniform: Uniform, given: PictureForm) -> list[Primitive]:
        on = uniform(1)[0] < arguments.probability(self.p)
        return _only_on(on, self.transforms, uniform, given)


@dataclass(frozen=True)
class RandomChoice(Step):
    """One of some steps.

    Args:
        transforms: Steps that keep the pictures' shape.
        p: A weight for each. By default they are equally likely.

    >>> either = augment.RandomChoice([augment.RandomInvert(1), augment.RandomRotation(30)])
    >>> loader = digits.batches(8, augment=either)
    """

    transforms: Sequence[Step]
    p: Sequence[float] | None = None

    def _draw(self, uniform: Uniform, given: PictureForm) -> list[Primitive]:
        count = len(self.transforms)
        totals = np.cumsum(arguments.numbers("p", self.p or [1] * count, (count,), 0))
        chosen = totals.searchsorted(uniform(1)[0] * totals[-1], "right")
        branches = (
            (chosen == n, [step], uniform.branch(n)) for n, step in enumerate(self.transforms)
        )
        return [primitive for branch in branches for primitive in _only_on(*branch, given)]
