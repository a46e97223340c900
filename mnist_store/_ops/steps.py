"""What the steps of `mnist_store.augment` have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from mnist_store._ops.primitives import Kind, Primitive
from mnist_store._rows.base import Array

Uniform: TypeAlias = Callable[[int], Array]
"""Gives so many rows of numbers from 0 to below 1, with a column for each image."""


class PictureForm(NamedTuple):
    """What a step is given."""

    height: int
    width: int
    channels: int
    dtype: np.dtype[Any]

    @property
    def size(self) -> tuple[int, int]:
        return self.height, self.width

    def primitive(
        self,
        kind: Kind,
        draws: Sequence[Any],
        mode: int = 0,
        fill: Any = 0,
        size: tuple[int, int] | None = None,
    ) -> Primitive:
        """`draws` are columns of whole numbers: each a constant, a vector or a block."""
        blocks = [np.reshape(own, (len(own), -1)) if np.ndim(own) else own for own in draws]
        count = max(len(own) for own in draws if np.ndim(own))
        edges = np.cumsum([0, *(np.shape(own)[1] if np.ndim(own) == 2 else 1 for own in blocks)])
        table = np.empty((count, edges[-1]), np.int64)
        for start, stop, own in zip(edges, edges[1:], blocks, strict=False):
            table[:, start:stop] = own
        return Primitive(kind, mode, size or self.size, table, self._per_channel(fill))

    def _per_channel(self, fill: Any) -> Array:
        values = np.array(fill, float).reshape(-1)
        with np.errstate(all="ignore"):
            stored = values.astype(self.dtype)
        if len(values) not in (1, self.channels) or (
            self.dtype.kind != "f" and (stored != values).any()
        ):
            raise ValueError(
                f"cannot fill {self.dtype} pictures of {self.channels} channel(s) with {fill!r}. "
                "Steps act before normalize(), so give one stored value, or one for each channel."
            )
        return np.resize(stored, self.channels)


class Step(ABC):
    """A change that each image draws for itself."""

    @abstractmethod
    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        """Raises `ValueError` if it cannot apply to such pictures."""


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
Augment: TypeAlias = "Step | Mixer | Function | Sequence[Step | Mixer | Function]"
