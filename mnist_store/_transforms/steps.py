"""What the steps of `mnist_store.augment` have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from mnist_store._rows.base import Array, Indices
from mnist_store._transforms import arguments, permutation, primitives, tones
from mnist_store._transforms.primitives import Kind, Primitive

Form: TypeAlias = Literal["stored", "picture", "bytes", "floats", "normalized"]
"""What an image stands for: itself, or in torchvision a Pillow image or a kind of tensor."""


class Uniform(NamedTuple):
    positions: Indices
    key: int

    def __call__(self, count: int) -> Array:
        """So many rows of numbers from 0 to below 1, with a column for each image."""
        return permutation.uniform(self.positions, count, self.key)

    def branch(self, number: int) -> "Uniform":
        return Uniform(self.positions, permutation.derive(self.key, number))

    def same(self, value: int) -> Array:
        """The same value for every image, in the shape of a draw."""
        return np.full(len(self.positions), value)


def between(draw: Array, low: float, high: float) -> Array:
    return low + draw * (high - low)


def up_to(draw: Array, most: Any) -> Array:
    """Whole numbers from 0 to `most`, both included."""
    return np.asarray(draw * (most + 1)).astype(np.int64)


class PictureForm(NamedTuple):
    """What a step is given."""

    height: int
    width: int
    channels: int
    dtype: np.dtype[Any]
    form: Form = "stored"

    @property
    def size(self) -> tuple[int, int]:
        return self.height, self.width

    def after(self, primitive: Primitive) -> "PictureForm":
        return PictureForm(*primitive.size, len(primitive.fill), self.dtype, self.form)

    def primitive(
        self,
        kind: Kind,
        draws: Sequence[Any],
        mode: int = 0,
        fill: Any = None,
        size: tuple[int, int] | None = None,
    ) -> Primitive:
        """`draws` are columns of whole numbers: each a constant, a vector or a block."""
        shapes: list[Any] = [getattr(column, "shape", ()) for column in draws]
        widths = [math.prod(shape[1:]) for shape in shapes]
        table, start = np.empty((max(shapes)[0], sum(widths)), np.int64), 0
        for column, shape, width in zip(draws, shapes, widths, strict=True):
            table[:, start : start + width] = column.reshape(-1, width) if shape else column
            start += width
        fill = tuple(fill) if isinstance(fill, list | np.ndarray) else fill
        return Primitive(kind, mode, size or self.size, table, _per_channel(self, fill))

    def tone(self, draws: Sequence[Any]) -> Primitive:
        if self.channels not in (1, 3) or self.form == "normalized":
            raise ValueError(f"colours change in one channel or three, not in {self.channels}.")
        mode = {"picture": tones.PILLOW, "floats": tones.ROUNDED}.get(self.form, tones.TRUNCATED)
        return self.primitive(Kind.TONE, draws, mode)

    def warp(self, draws: Sequence[Any], interpolation: Any, fill: Any) -> Primitive:
        mode = arguments.interpolation(interpolation, ("nearest", "bilinear", "bicubic"))
        if mode == "bicubic" and self.form not in ("picture", "stored"):
            raise ValueError("a tensor is not warped by bicubic interpolation.")
        if mode == "nearest":
            chosen = primitives.NEAREST
        elif mode == "bicubic":
            chosen = primitives.PILLOW_BICUBIC
        elif self.form == "picture":
            chosen = primitives.PILLOW_BILINEAR
        elif self.form == "stored" or fill is None:
            chosen = primitives.BILINEAR
        else:
            chosen = primitives.MASKED
        return self.primitive(Kind.WARP, draws, chosen, 0 if fill is None else fill)


@lru_cache(maxsize=256)
def _per_channel(given: PictureForm, fill: Any) -> Array:
    """`None` is for a step that fills nothing."""
    values = np.array(fill or 0, float).reshape(-1)
    stands_for_floats = given.form == "floats" and given.dtype == np.uint8
    if stands_for_floats and 0 <= values.min() <= values.max() <= 1:
        values = np.rint(values * 255)
    elif fill is not None and given.form in ("floats", "normalized") and given.dtype == np.uint8:
        raise ValueError(f"no byte stands for a fill of {fill!r} there.")
    with np.errstate(all="ignore"):
        stored = values.astype(given.dtype)
    is_rounded = given.dtype.kind != "f" and (stored != values).any()
    if len(values) not in (1, given.channels) or is_rounded:
        raise ValueError(
            f"cannot fill {given.dtype} pictures of {given.channels} channel(s) with {fill!r}. "
            "Steps act before normalize(), so give one stored value, or one for each channel."
        )
    return np.resize(stored, given.channels)


class Step(ABC):
    """A change that each image draws for itself."""

    @abstractmethod
    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive | list[Primitive]:
        """Raises `ValueError` if it cannot apply to such pictures."""


def drawn(steps: Iterable[tuple[Step, Uniform]], given: PictureForm) -> list[Primitive]:
    found: list[Primitive] = []
    for step, uniform in steps:
        more = step._draw(uniform, given.after(found[-1]) if found else given)
        found += [more] if isinstance(more, Primitive) else more
    return found


class Mixer(ABC):
    """A change that blends each image and its label with the one before it in the batch."""

    num_classes: int | None
    _needs_pictures: ClassVar[bool] = False

    @abstractmethod
    def _mix(
        self, batch: Array, height_axis: int, rng: "np.random.Generator"
    ) -> tuple[Array, float]:
        """The mixed batch, and the share that each image keeps. It may change `batch`."""


Function: TypeAlias = Callable[[Array, "np.random.Generator"], Any]
Augment: TypeAlias = "Step | Mixer | Function | Sequence[Any] | Any"
