"""The functions that users give to `Dataset.map`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mnist_store._base.errors import warn
from mnist_store._rows.base import Array, Rows, owned
from mnist_store._rows.views import Transformed


@dataclass(frozen=True, eq=False)
class UserFunction:
    """It is held to the shape and type of its first result."""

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


def functions_in(*columns: Rows) -> list[Callable[[Array], Any]]:
    """Every function of a user's that these rows pass through."""
    views = (rows for column in columns for rows in column.walk() if isinstance(rows, Transformed))
    return [rows.function.function for rows in views if isinstance(rows.function, UserFunction)]


def mapped(source: Rows, function: Callable[[Array], Any]) -> Transformed:
    given = source.span(0, min(2, len(source)))
    first = np.array(function(given.copy()))
    if first.shape[:1] != (len(given),) or first.dtype.kind not in "biuf":
        raise ValueError(
            f"the function given to map() turned {len(given)} rows into {first.dtype} "
            f"{first.shape}. It gets a batch, and must return numbers, one row for each."
        )
    checked = UserFunction(function, first.shape[1:], first.dtype.newbyteorder("="))
    if len(given) == 2 and _mixes_rows(checked, given, first):
        warn(
            "The function given to map() gives a row other values when the rest of its batch "
            "changes. It gets a whole batch, so axis 0 counts the rows: flip with x[:, ::-1], not "
            "np.flipud. Random changes belong in batches(augment=)."
        )
    return Transformed(source, checked, checked.row_shape, checked.dtype)


def _mixes_rows(function: UserFunction, pair: Array, result: Array) -> bool:
    """Whether a row of the result changes when the other row is replaced."""
    with np.errstate(all="ignore"):
        again = np.stack([function(pair[[row, row]])[row] for row in (0, 1)])
        if result.dtype.kind != "f":
            return not np.array_equal(again, result)
        rounding = 1e-3 * np.abs(result[np.isfinite(result)]).max(initial=0)
        return not np.allclose(again, result, 0, rounding, equal_nan=True)
