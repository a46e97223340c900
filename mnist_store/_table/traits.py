"""What a dataset knows beyond its rows, and how that bears on the shape of an image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mnist_store._rows.base import Array, Rows
from mnist_store._table.indexing import integer

_CHANNEL_COUNTS = (1, 3, 4)


@dataclass(frozen=True)
class Traits:
    classes: dict[int, str] | None = None
    all_labels: tuple[Rows, ...] = ()
    """The labels of the whole store, so that splits and subsets agree on a one-hot width."""
    channels_first: bool = False
    """Whether `channels_first()` was applied, which shapes alone do not always tell."""

    def channel_axis(self, row_shape: tuple[int, ...]) -> int | None:
        """The axis of one image that counts its channels, if it has one."""
        if len(row_shape) < 3:
            return None
        looks_first = row_shape[0] in _CHANNEL_COUNTS and row_shape[-1] > max(_CHANNEL_COUNTS)
        if self.channels_first or looks_first:
            return 0
        return len(row_shape) - 1

    def per_channel(self, name: str, values: Any, row_shape: tuple[int, ...]) -> Array:
        """One number, or one for each channel, shaped to broadcast over a batch."""
        array = np.array(values, np.float32)
        axis = self.channel_axis(row_shape)
        channels = 1 if axis is None else row_shape[axis]
        if array.ndim > 1 or array.size not in (1, channels) or not np.isfinite(array).all():
            raise ValueError(
                f"{name} must be a finite number, or one for each channel. Images of shape "
                f"{row_shape} have {channels}, and {name} is {values!r}."
            )
        if axis is None or array.size == 1:
            return array.reshape(())
        return array.reshape(channels, *[1] * (len(row_shape) - 1 - axis))

    def class_count(self) -> int:
        if self.classes:
            return max(self.classes) + 1
        pieces = (piece for rows in self.all_labels for piece in rows.pieces())
        return 1 + max((int(piece.max()) for piece in pieces), default=0)


def class_names(classes: Mapping[int, str] | Sequence[str] | None) -> dict[int, str] | None:
    if classes is None:
        return None
    if isinstance(classes, str):
        raise TypeError("classes is a list of names, or a mapping from label to name.")
    pairs = classes.items() if isinstance(classes, Mapping) else enumerate(classes)
    return dict(sorted((integer("a class's label", label), str(name)) for label, name in pairs))
