"""Steps that cut, pad, mirror or resize."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mnist_store._base.checks import height_and_width, integer
from mnist_store._transforms import arguments, resample
from mnist_store._transforms.arguments import Numbers
from mnist_store._transforms.primitives import PADDING_MODES, Kind, Primitive
from mnist_store._transforms.steps import PictureForm, Step, Uniform, between, up_to

_TRIES = 10


@dataclass(frozen=True)
class RandomCrop(Step):
    """Pad, and then cut a piece out at a random place.

    Args:
        size: `(height, width)` of the piece, or one number for a square.
        padding: Pixels on every side; or left and right, then top and bottom; or left, top,
            right and bottom.
        pad_if_needed: Pad a picture that is still too small, on both sides.
        fill: The stored value for what lies outside: one, or one for each channel.
        padding_mode: constant, edge, reflect or symmetric, as in `np.pad`.

    >>> step = augment.RandomCrop(28, padding=4)
    >>> next(iter(digits.batches(8, augment=step))).images.shape
    (8, 28, 28)
    """

    size: int | Sequence[int]
    padding: int | Sequence[int] | None = None
    pad_if_needed: bool = False
    fill: Numbers = 0
    padding_mode: str = "constant"

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        if isinstance(self.pad_if_needed, str):
            raise TypeError(f"write padding_mode={self.pad_if_needed!r}: it comes last.")
        size = height_and_width("size", self.size)
        left, top, right, bottom = arguments.sides(self.padding)
        room = given.height + top + bottom - size[0], given.width + left + right - size[1]
        if self.pad_if_needed:
            top, left = top + max(0, -room[0]), left + max(0, -room[1])
            room = abs(room[0]), abs(room[1])
        if min(room) < 0:
            raise ValueError(
                f"{self} is larger than pictures of {given.size}. Add padding=, or crop less."
            )
        down, across = uniform(2)
        draws = [up_to(down, room[0]) - top, up_to(across, room[1]) - left, 1, 1]
        mode = arguments.choice("padding_mode", self.padding_mode, PADDING_MODES)
        is_filled = self.padding_mode == "constant" and (left or top or right or bottom)
        return given.primitive(Kind.WINDOW, draws, mode, self.fill if is_filled else None, size)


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
class Pad(Step):
    """Add a border.

    Args:
        padding: Pixels on each side, as for `RandomCrop`.
        fill: The stored value of the border: one, or one for each channel.
        padding_mode: constant, edge, reflect or symmetric, as in `np.pad`.

    >>> next(iter(digits.batches(8, augment=augment.Pad(2)))).images.shape
    (8, 32, 32)
    """

    padding: int | Sequence[int]
    fill: Numbers = 0
    padding_mode: str = "constant"

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        left, top, right, bottom = arguments.sides(self.padding)
        size = given.height + top + bottom, given.width + left + right
        mode = arguments.choice("padding_mode", self.padding_mode, PADDING_MODES)
        fill = self.fill if self.padding_mode == "constant" else None
        return given.primitive(Kind.WINDOW, [uniform.same(-top), -left, 1, 1], mode, fill, size)


@dataclass(frozen=True)
class CenterCrop(Step):
    """Cut out the middle. A picture that is too small is padded with 0.

    Args:
        size: `(height, width)`, or one number for a square.

    >>> next(iter(digits.batches(8, augment=augment.CenterCrop(20)))).images.shape
    (8, 20, 20)
    """

    size: int | Sequence[int]

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        size = height_and_width("size", self.size)
        spare = given.height - size[0], given.width - size[1]
        top, left = (round(n / 2) if n >= 0 else -(-n // 2) for n in spare)
        fill = 0 if min(spare) < 0 else None
        return given.primitive(Kind.WINDOW, [uniform.same(top), left, 1, 1], 0, fill, size)


@dataclass(frozen=True)
class Resize(Step):
    """Give every picture another size.

    Args:
        size: `(height, width)`, or one number for the shorter side.
        interpolation: nearest, nearest-exact, bilinear or bicubic.
        max_size: With one number as `size`, the most that the longer side may be.
        antialias: When shrinking, let every pixel count.

    >>> next(iter(digits.batches(8, augment=augment.Resize(32)))).images.shape
    (8, 32, 32)
    """

    size: int | Sequence[int]
    interpolation: Any = "bilinear"
    max_size: int | None = None
    antialias: bool | None = True

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        if np.size(self.size) == 1:
            short = integer("size", np.ravel(self.size).item(), 1)
            long = int(short * max(given.size) / min(given.size))
            if self.max_size is not None and long > self.max_size:
                short, long = max(1, int(self.max_size * short / long)), self.max_size
            size = (long, short) if given.width <= given.height else (short, long)
        else:
            size = height_and_width("size", self.size)
        lengths = tuple(zip(given.size, size, strict=True))
        return _resized(self, given, [uniform.same(0), 0, 0, 1], lengths, size)


@dataclass(frozen=True)
class RandomResizedCrop(Step):
    """Cut out a random box and resize it. If ten tries do not fit, the box is the middle.

    Args:
        size: `(height, width)` of the result, or one number for a square.
        scale: `(least, most)` of the box's share of the area.
        ratio: `(least, most)` of its width over its height.
        interpolation: As for `Resize`.
        antialias: As for `Resize`.

    >>> next(iter(digits.batches(8, augment=augment.RandomResizedCrop(24)))).images.shape
    (8, 24, 24)
    """

    size: int | Sequence[int]
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        size, draws = height_and_width("size", self.size), uniform(2 + 2 * _TRIES)
        least, most = arguments.interval("ratio", self.ratio, 1e-9, 1e9)
        shares = between(draws[2::2], *arguments.interval("scale", self.scale, 0))
        areas = shares * (given.height * given.width)
        ratios = np.exp(between(draws[3::2], math.log(least), math.log(most)))
        heights, widths = np.rint(np.sqrt([areas / ratios, areas * ratios]))
        fits = (heights * widths > 0) & (heights <= given.height) & (widths <= given.width)
        first = fits.argmax(0), np.arange(draws.shape[1])
        middle = min(given.height, given.width / least), min(given.width, given.height * most)
        starts, entries = [], []
        lengths: list[tuple[int, int]] = []
        for axis, (sides, old, new) in enumerate(
            zip((heights, widths), given.size, size, strict=True)
        ):
            side = np.where(fits[first], sides[first], max(1, round(middle[axis]))).astype(np.int64)
            starts.append(np.where(fits[first], up_to(draws[axis], old - side), (old - side) // 2))
            # For small pictures one table serves every batch.
            known = np.arange(1, old + 1) if old <= 128 else np.flatnonzero(np.bincount(side))
            entries.append(len(lengths) + known.searchsorted(side))
            lengths += ((length, new) for length in known.tolist())
        return _resized(self, given, [*starts, *entries], tuple(lengths), size)


def _resized(
    step: Resize | RandomResizedCrop,
    given: PictureForm,
    draws: list[Any],
    lengths: tuple[tuple[int, int], ...],
    size: tuple[int, int],
) -> Primitive:
    kind = arguments.interpolation(step.interpolation, resample.FILTERS)
    antialias = bool(step.antialias) or given.form == "picture"
    if kind == "bicubic" and (given.form not in ("picture", "stored") or not antialias):
        raise ValueError("bicubic resizing is Pillow's, which needs bytes and antialias=True.")
    is_nearest = kind.startswith("nearest")
    kind = resample.PILLOW_NEAREST if is_nearest and given.form == "picture" else kind
    table = resample.resizing(lengths, kind, antialias)
    for_masks = resample.resizing(lengths, "nearest-exact", False)
    made = given.primitive(Kind.RESAMPLE, draws, table.shape[2], size=size)
    return made._replace(table=table, mask_table=table if is_nearest else for_masks)
