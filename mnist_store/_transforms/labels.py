"""What the views do to a batch of labels."""

from dataclasses import dataclass

import numpy as np

from mnist_store._rows.base import Array


def widened(labels: Array) -> Array:
    """Integer labels as int64, which is what loss functions take."""
    if labels.dtype.kind not in "iu":
        return labels
    may_overflow = labels.dtype.kind == "u" and labels.dtype.itemsize == 8
    if may_overflow and labels.max(initial=0) >= 2**63:
        raise ValueError(f"label {labels.max()} does not fit int64. Read it from `labels` instead.")
    return labels.astype(np.int64, copy=False)


def narrowest(lowest: int, highest: int) -> np.dtype[np.integer]:
    """The type that we give to whole numbers which came without one."""
    if lowest >= 0 and highest <= 255:
        return np.dtype(np.uint8)
    return np.dtype(np.int32 if lowest >= -(2**31) and highest < 2**31 else np.int64)


@dataclass(frozen=True)
class Column:
    index: int

    def __call__(self, batch: Array) -> Array:
        return batch[:, self.index]


@dataclass(frozen=True)
class OneHot:
    width: int

    def __call__(self, batch: Array) -> Array:
        labels = batch.reshape(len(batch))
        wrong = (labels < 0) | (labels >= np.int64(self.width)) | (labels != np.floor(labels))
        if wrong.any():
            raise ValueError(
                f"label {labels[wrong][0]} has no place among {self.width} classes: one_hot() "
                "takes whole numbers from 0 to num_classes - 1. map() the labels"
                + ("." if labels[wrong][0] < self.width else ", or pass a larger num_classes.")
            )
        result = np.zeros((len(labels), self.width), np.float32)
        result[np.arange(len(labels)), labels.astype(np.int64)] = 1
        return result


@dataclass(frozen=True)
class Renumber:
    old: tuple[int, ...]
    """In rising order."""
    new: tuple[int, ...]

    def __call__(self, batch: Array) -> Array:
        old = np.array(self.old)
        places = old.searchsorted(batch).clip(max=len(old) - 1)
        if (unnamed := old[places] != batch).any():
            raise ValueError(
                f"label {batch[unnamed][0]} has no class name, so it cannot be matched by name. "
                "Name every class, with with_labels(classes=)."
            )
        renumbered: Array = np.array(self.new, narrowest(min(self.new), max(self.new)))[places]
        return renumbered
