"""Choosing the rows of the two halves of `Dataset.split`."""

from typing import Any

import numpy as np

from mnist_store._loader.order import Permutation, derive
from mnist_store._rows.base import Array
from mnist_store._table.indexing import integer


def first_count(at: Any, length: int) -> int:
    if isinstance(at, float | np.floating):
        if not 0 <= at <= 1:
            raise ValueError(f"a fraction to split at lies between 0 and 1, and {at} does not.")
        return round(float(at) * length)
    count = integer("at", at, 0)
    if count > length:
        raise ValueError(f"cannot split at {count:,}: the dataset has {length:,} rows.")
    return count


def first_mask(count: int, length: int, seed: int | None, labels: Array | None) -> Array:
    """Mark `count` rows: at random if there is a seed, and by class if there are labels."""
    candidates = (
        np.arange(length) if seed is None else Permutation(length, derive(seed, "split")).table()
    )
    mask = np.zeros(length, bool)
    if labels is None or not length:
        mask[candidates[:count]] = True
        return mask

    _, classes, sizes = np.unique(labels[candidates], return_inverse=True, return_counts=True)
    quotas, remainders = np.divmod(sizes * count, length)
    # The classes that rounding down cost the most make up the count.
    quotas[np.argsort(-remainders, kind="stable")[: count - quotas.sum()]] += 1
    by_class = candidates[np.argsort(classes, kind="stable")]
    place_in_class = np.arange(length) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    mask[by_class[place_in_class < np.repeat(quotas, sizes)]] = True
    return mask
