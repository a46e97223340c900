"""Images and labels as something to look at."""

import math
from typing import Any

import numpy as np

from mnist_store._rows.base import Array
from mnist_store._table.table import Table


def as_pixels(image: Array, table: Table) -> Array:
    """Any row as bytes of shape `(height, width)` or `(height, width, 3)`."""
    if image.ndim < 2:
        side = math.isqrt(image.size)
        image = image.reshape((side, side) if side * side == image.size else (1, -1))
    if table.channel_axis == 0:
        image = np.moveaxis(image, 0, -1)
    while image.ndim > 3 or (image.ndim == 3 and image.shape[-1] > 4):
        image = image[len(image) // 2]  # the middle slice of a volume
    if image.ndim == 3:
        image = image[..., :3] if image.shape[-1] >= 3 else image[..., 0]
    if not image.size:
        return np.zeros((1, 1), np.uint8)
    if image.dtype == np.uint8:
        return image
    values = np.nan_to_num(image.astype(np.float64), posinf=0, neginf=0)
    low, high = min(0, values.min()), max(1, values.max())
    pixels: Array = np.rint((values - low) / (high - low) * 255).astype(np.uint8)
    return pixels


def classes_of(labels: Array) -> Array:
    """Each row's class: its place in a one-hot row, or else its first column, as in QMNIST."""
    table = labels.reshape(len(labels), math.prod(labels.shape[1:]))
    is_one_hot = table.shape[1] > 1 and np.isin(table, (0, 1)).all() and (table.sum(1) == 1).all()
    return table.argmax(axis=1) if is_one_hot else table[:, 0]


def caption(label: Any, table: Table) -> str:
    """A label, with its class's name if that adds anything."""
    if label is None:
        return ""
    values = np.ravel(label).tolist()
    if len(values) != 1:
        return " ".join(f"{value:g}" for value in values[:10]) + " ..." * (len(values) > 10)
    name = (table.classes or {}).get(values[0])
    return str(values[0]) if name in (None, str(values[0])) else f"{values[0]} {name}"
