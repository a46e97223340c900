"""The functions that users give to `Dataset.map`."""

import operator
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any

import numpy as np

from mnist_store._rows.base import Array, Rows, owned, spread_sample
from mnist_store._rows.views import Transformed

_SAMPLE_ROWS = 5
_SEARCHED_LABELS = 4096
_MOST_SAMPLED_CLASSES = 256
# A function's sample is pickled with it, so a large one is not kept.
_MOST_KEPT_BYTES = 2**20

# One lock for all functions, because two of them may write into the same buffer.
_lock = threading.RLock()
_checkpoint = object()
"""Replaced whenever a program is likely to have changed the variables that its functions read."""


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def recheck_functions() -> None:
    """Have each function show, when it is next used, that it still gives its first result."""
    global _checkpoint
    _checkpoint = object()


def _call(function: Callable[[Array], Any], batch: Array) -> Array:
    """The function may write into its input, and may reuse its output."""
    with _lock:
        result = np.asarray(function(owned(batch)))
        return result.astype(result.dtype.newbyteorder("="))


def _outer_values(function: Callable[[Array], Any]) -> list[object]:
    """What the variables that a function takes from its surroundings now refer to."""
    if not isinstance(function, FunctionType):
        return []
    values = [function.__globals__.get(name) for name in function.__code__.co_names]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it has no value yet
            values.append(cell.cell_contents)
    return values


class UserFunction:
    """A user's function, checked against the shape, type and values that it first gave."""

    def __init__(self, function: Callable[[Array], Any], sample: Array, result: Array) -> None:
        self.function, self.row_shape, self.dtype = function, result.shape[1:], result.dtype
        is_small = sample.nbytes + result.nbytes <= _MOST_KEPT_BYTES
        self._example = (sample, result) if is_small and len(sample) else None
        self._checked_with: list[object] = []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_checked_with": []}

    def __call__(self, batch: Array) -> Array:
        if not len(batch):
            return np.empty((0, *self.row_shape), self.dtype)
        now, then = [_checkpoint, *_outer_values(self.function)], self._checked_with
        if len(now) != len(then) or not all(map(operator.is_, now, then)):
            self._check_unchanged()
            self._checked_with = now
        return self.apply(batch)

    def apply(self, batch: Array) -> Array:
        result = _call(self.function, batch)
        expected = (len(batch), *self.row_shape)
        if result.shape != expected or result.dtype != self.dtype:
            raise ValueError(
                f"the function given to map() returned {result.dtype} {result.shape} where "
                f"{self.dtype} {expected} was due. It gets a batch of any length, and must return "
                "one row for each, always of the same shape and type."
            )
        return result

    def _check_unchanged(self) -> None:
        if self._example is not None:
            sample, first_result = self._example
            if not _are_close(self.apply(sample.copy()), first_result):
                raise ValueError(
                    "the function given to map() no longer gives the values that it gave at first. "
                    "It runs when rows are read, so it probably sees a variable that has changed "
                    "since. Give it a value of its own, as in lambda x, order=order: x[:, order]."
                )


def functions_in(*columns: Rows) -> list[Callable[[Array], Any]]:
    """Every function of a user's that these rows pass through."""
    views = (rows for column in columns for rows in column.walk() if isinstance(rows, Transformed))
    return [rows.function.function for rows in views if isinstance(rows.function, UserFunction)]


def mapped(source: Rows, function: Callable[[Array], Any]) -> Transformed:
    recheck_functions()
    sample, result = _first_example(source, function)
    if result.shape[:1] != (len(sample),) or result.dtype.kind not in "biuf":
        raise ValueError(
            f"the function given to map() turned {len(sample)} rows into {result.dtype} "
            f"{result.shape}. It gets a batch, and must return numbers, one row for each."
        )
    checked = UserFunction(function, sample, result)
    if len(sample) > 1 and _mixes_rows(checked, sample, result):
        raise ValueError(
            "the function given to map() gives a row other values when the rest of its batch "
            "changes. It gets a whole batch, so axis 0 counts the rows: flip with x[:, ::-1], not "
            "np.flipud, and work out a minimum or a mean beforehand. Random changes belong in "
            "batches(augment=)."
        )
    return Transformed(source, checked, checked.row_shape, checked.dtype)


def _first_example(source: Rows, function: Callable[[Array], Any]) -> tuple[Array, Array]:
    """A sample of rows, and the function's result for it."""
    sample = spread_sample(source, _SAMPLE_ROWS)
    if sample.ndim == 1:
        # Of labels it takes every class, since `y == digit` shows its digit on only one of them.
        with suppress(Exception):  # it need not know the classes that are left out later
            wider = np.concatenate([sample, _classes_in(source)])
            return wider, _call(function, wider.copy())
    return sample, _call(function, sample.copy())


def _classes_in(labels: Rows) -> Array:
    if labels.is_in_memory():
        searched = spread_sample(labels, _SEARCHED_LABELS)
    else:
        searched = labels.span(0, min(len(labels), _SEARCHED_LABELS))
    return np.unique(searched)[:_MOST_SAMPLED_CLASSES]


def _mixes_rows(function: UserFunction, sample: Array, result: Array) -> bool:
    """Whether a row's result changes with the other rows, their number, or its place among them."""
    rows = range(min(len(sample), _SAMPLE_ROWS))
    # Twice and not alone, because a function that squeezes would lose the axis of a single row.
    with np.errstate(all="ignore"):
        doubled = [function.apply(sample[[row, row]]) for row in rows]
    return not _are_close(np.concatenate(doubled), np.repeat(result[rows], 2, axis=0))


def _are_close(found: Array, expected: Array) -> bool:
    if expected.dtype.kind != "f":
        return np.array_equal(found, expected)
    rounding = 1e-3 * np.abs(expected[np.isfinite(expected)]).max(initial=0)
    with np.errstate(all="ignore"):
        return np.allclose(found, expected, 0, rounding, equal_nan=True)
