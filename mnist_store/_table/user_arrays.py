"""Turns the arrays that users pass into rows."""

from typing import Any

import numpy as np

from mnist_store._rows.base import TEXT, Array, Rows
from mnist_store._rows.memory import ArrayRows
from mnist_store._rows.sliceable import SliceableRows
from mnist_store._rows.user_memmap import rows_of_memmap, whole_memmap
from mnist_store._table.lazy import LazyArray

MOST_COPIED_BYTES = 256 * 2**20


def as_rows(name: str, values: Any, *, text: bool = False) -> Rows:
    """What a user passed as an array, for use during the call. Lazy arrays stay lazy."""
    return _checked(name, _wrapped(values, is_kept=False), text)


def as_immutable_rows(name: str, values: Any, *, text: bool = False) -> Rows:
    """The same for a dataset to keep: no later write to an array in memory can reach them."""
    return _checked(name, _wrapped(values, is_kept=True), text)


def _checked(name: str, rows: Rows | None, text: bool) -> Rows:
    if rows is None:
        found = "other objects, such as missing values"
    else:
        are_numbers = rows.shape and rows.dtype.kind in "biuf"
        are_texts = rows.is_text and len(rows.shape) == 1
        if are_numbers or (text and are_texts):
            return rows
        found = f"{rows.dtype} with shape {rows.shape}"
    wanted = "an array of numbers, or a list of texts," if text else "an array of numbers"
    raise TypeError(f"{name} must be {wanted} with one row for each example, not {found}.")


def _wrapped(values: Any, is_kept: bool) -> Rows | None:
    if isinstance(values, LazyArray):
        return values._rows
    if hasattr(values, "chunks") and hasattr(values, "shape") and values.shape:
        rows = SliceableRows(values)
        path = getattr(getattr(values, "store", None), "root", None)  # zarr-python's LocalStore
        rows.origin = path and str(path)
        return rows
    # NumPy would pad each text to the longest, and spell out numbers that lie among them.
    has_text = isinstance(values, list | tuple) and any(isinstance(v, str) for v in values)
    array = np.asarray(values, object if has_text else None)
    if array.dtype == object:
        if not all(isinstance(value, str) for value in array.flat):
            return None
        array = array.astype(TEXT)
    if array.dtype.kind in "STU" and array.shape[1:] == (1,):
        array = array[:, 0]
    if (memmap := whole_memmap(array)) is not None:
        return rows_of_memmap(array, memmap)
    return ArrayRows(_frozen(array, values) if is_kept else array)


def _frozen(array: Array, given: Any) -> Array:
    """A copy. An array too large for that is made read-only, so that a later write raises."""
    if array.nbytes <= MOST_COPIED_BYTES:
        return array.copy()
    if not isinstance(given, np.ndarray | list | tuple):  # a tensor has no such flag
        return array.copy()
    view: Any
    for view in (array, given):
        while isinstance(view, np.ndarray):
            view.flags.writeable = False
            view = view.base
    return array
