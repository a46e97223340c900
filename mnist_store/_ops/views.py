"""What the views do to a batch. Each is a module-level callable, so that it pickles."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mnist_store._rows.base import Array, Rows, owned
from mnist_store._rows.views import Transformed


def normalize(batch: Array, *, mean: Array | None, std: Array | None) -> Array:
    # One allocation, then in place: a second temporary makes the allocator fault pages again.
    result = batch.astype(np.float32, order="C")
    if batch.dtype.kind != "f":
        result /= np.float32(255)
    if mean is not None:
        result -= mean
    if std is not None:
        result /= std
    return result


def to_uint8(batch: Array) -> Array:
    is_float = batch.dtype.kind == "f"
    top = 1 if is_float else 255
    if batch.size and not 0 <= batch.min() <= batch.max() <= top:
        raise ValueError(
            f"to_uint8() takes {batch.dtype} values from 0 to {top}, but these run from "
            f"{batch.min()} to {batch.max()}. Rescale them first, with map()."
        )
    return (np.rint(batch * np.float32(255)) if is_float else batch).astype(np.uint8)


def reshape(batch: Array, *, row_shape: tuple[int, ...]) -> Array:
    return batch.reshape(len(batch), *row_shape)


def move_axis(batch: Array, *, source: int, destination: int) -> Array:
    return np.moveaxis(batch, source, destination)


def column(batch: Array, *, index: int) -> Array:
    return batch[:, index]


def one_hot(batch: Array, *, width: int) -> Array:
    labels = batch.reshape(len(batch))
    wrong = (labels < 0) | (labels >= np.int64(width)) | (labels != np.floor(labels))
    if wrong.any():
        raise ValueError(
            f"label {labels[wrong][0]} has no place among {width} classes: one_hot() takes whole "
            "numbers from 0 to num_classes - 1. Pass a larger num_classes, or map() the labels."
        )
    result = np.zeros((len(labels), width), np.float32)
    result[np.arange(len(labels)), labels.astype(np.int64)] = 1
    return result


@dataclass(frozen=True)
class UserFunction:
    """A function given to `Dataset.map`, held to the shape and type of its first result."""

    function: Callable[[Array], Any]
    row_shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __call__(self, batch: Array) -> Array:
        if not len(batch):
            return np.empty((0, *self.row_shape), self.dtype)
        # The function may write into its input, and may reuse its output.
        result = np.asarray(self.function(owned(batch)))
        expected = (len(batch), *self.row_shape)
        if result.shape != expected or result.dtype.newbyteorder("=") != self.dtype:
            raise ValueError(
                f"the function given to map() returned {result.dtype} {result.shape} where "
                f"{self.dtype} {expected} was due. It gets a batch of any length, and must return "
                "one row for each, always of the same shape and type."
            )
        return result.astype(self.dtype)


def mapped(source: Rows, function: Callable[[Array], Any]) -> Transformed:
    first = np.asarray(function(owned(source.span(0, min(2, len(source))))))
    if first.shape[:1] != (min(2, len(source)),) or first.dtype.kind not in "biuf":
        raise ValueError(
            f"the function given to map() turned {min(2, len(source))} rows into {first.dtype} "
            f"{first.shape}. It gets a batch, and must return numbers, one row for each."
        )
    checked = UserFunction(function, first.shape[1:], first.dtype.newbyteorder("="))
    return Transformed(source, checked, checked.row_shape, checked.dtype)
