"""What datasets and loaders hand out."""

from typing import Any, NamedTuple

import numpy as np

from mnist_store._rows.base import Array


class Batch(NamedTuple):
    """Images and their labels. `labels` is `None` when the data has none."""

    images: Array
    labels: Any


class IndexedBatch(NamedTuple):
    """A batch with its rows' numbers in the dataset."""

    images: Array
    labels: Any
    indices: Array


def widened(labels: Array) -> Array:
    """Integer labels as int64, which is what loss functions take."""
    if labels.dtype.kind not in "iu":
        return labels
    if labels.dtype == np.uint64 and labels.size and labels.max() >= 2**63:
        raise ValueError(f"label {labels.max()} does not fit int64. Read it from `labels` instead.")
    return labels.astype(np.int64, copy=False)
