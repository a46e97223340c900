"""What the pixels themselves show: neighbours in a picture are more alike than any two others."""

import numpy as np

from mnist_store._rows.base import Array

SAMPLE_ROWS = 64


def roughness(values: Array, *axes: int) -> float:
    """The mean difference between neighbours along these axes."""
    with np.errstate(all="ignore"):
        floats = np.nan_to_num(values.astype(np.float64))
        steps = [np.abs(np.diff(floats, axis=axis)) for axis in axes if values.shape[axis] > 1]
        return float(np.mean([step.mean() for step in steps])) if steps and values.size else 0.0


def disorder(values: Array, axis: int) -> float:
    """How unlike neighbours are, beside those far apart: near 1 for samples, far less for pixels.

    Unlike roughness, it does not depend on how alike the samples are.
    """
    far_apart = np.stack([values, np.roll(values, values.shape[axis] // 2, axis)])
    spread = roughness(far_apart, 0)
    return roughness(values, axis) / spread if spread else 1.0


def is_clearly_smoother(first: float, second: float) -> bool:
    """A wrong reading of real pictures is at least half as rough again. Noise gives a tie."""
    return first < 0.8 * second
