"""Steps that blend the images of a batch."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np

from mnist_store._rows.base import Array
from mnist_store._transforms import arguments
from mnist_store._transforms.steps import Mixer


@dataclass(frozen=True)
class _BetaMixer(Mixer):
    alpha: float = 1.0
    _: KW_ONLY
    num_classes: int | None = None

    def _share(self, rng: "np.random.Generator") -> float:
        (alpha,) = arguments.numbers("alpha", self.alpha, (1,), math.ulp(0))
        return rng.beta(alpha, alpha)


class MixUp(_BetaMixer):
    """Blend each image with the one before it in the batch. Labels become float32 shares.

    Args:
        alpha: Each batch draws its share from Beta(alpha, alpha).
        num_classes: The labels' width. By default as for `one_hot`.

    >>> step = augment.MixUp(0.2)
    >>> next(iter(digits.batches(8, augment=step))).images.shape
    (8, 28, 28)
    """

    def _mix(
        self, batch: Array, height_axis: int, rng: "np.random.Generator"
    ) -> tuple[Array, float]:
        share = self._share(rng)
        mixed = batch.astype(np.result_type(batch.dtype, np.float32), copy=False)
        partners = np.roll(mixed, 1, 0)
        partners *= 1 - share
        mixed *= share
        mixed += partners
        if batch.dtype.kind != "f":
            mixed = np.rint(mixed)
        return mixed.astype(batch.dtype, copy=False), share


class CutMix(_BetaMixer):
    """Paste in a box from the image before. Labels become float32 shares, by the box's area.

    Args:
        alpha: Each batch draws the share of the area from Beta(alpha, alpha).
        num_classes: The labels' width. By default as for `one_hot`.

    >>> step = augment.CutMix()
    >>> next(iter(digits.batches(8, augment=step))).images.shape
    (8, 28, 28)
    """

    _needs_pictures = True

    def _mix(
        self, batch: Array, height_axis: int, rng: "np.random.Generator"
    ) -> tuple[Array, float]:
        reach = 0.5 * math.sqrt(1 - self._share(rng))
        box = [slice(None)] * height_axis
        covered = 1.0
        for length in batch.shape[height_axis : height_axis + 2]:
            centre, half = int(rng.integers(length)), int(reach * length)
            box.append(slice(max(0, centre - half), min(length, centre + half)))
            covered *= (box[-1].stop - box[-1].start) / length
        batch[*box] = np.roll(batch[*box], 1, 0)
        return batch, 1 - covered
