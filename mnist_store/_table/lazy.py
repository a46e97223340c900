"""A dataset's images, labels and fields: arrays that read only what is indexed."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from mnist_store._rows.base import TEXT, Array, Rows, owned
from mnist_store._rows.memory import ArrayRows
from mnist_store._rows.sliceable import SliceableRows
from mnist_store._rows.views import Sliced, read_range
from mnist_store._table.indexing import is_integer, row_number, row_numbers

# Not `copy`, which Dask would call on every array that it is given.
_ARRAY_METHODS = {
    *("all", "any", "argmax", "argmin", "max", "mean", "min", "std", "sum", "var"),
    *("astype", "flatten", "ravel", "reshape", "squeeze", "tobytes", "tolist"),
}


class LazyArray(NDArrayOperatorsMixin):
    """A read-only array. Indexing reads the rows named; operators and NumPy functions read all.

    >>> images = mnist_store.fetch("sample")["train"].images
    >>> images, images[2:4, :14].shape
    (<LazyArray: uint8 (1000, 28, 28)>, (2, 14, 28))
    """

    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of rows, and then one row's shape."""
        return self._rows.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values."""
        return self._rows.dtype

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of values."""
        return math.prod(self.shape)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Any]:
        for piece in self._rows.pieces():
            yield from piece

    def __repr__(self) -> str:
        return f"<LazyArray: {self.dtype} {self.shape}>"

    def __getitem__(self, key: Any) -> Any:
        first, *rest = (key or (...,)) if isinstance(key, tuple) else (key,)
        # Read the rows that the first index names, then let NumPy apply the rest to those.
        if is_integer(first):
            number = row_number(int(first), len(self))
            return self._rows.span(number, number + 1)[0, *rest] if rest else self._rows.row(number)
        if isinstance(first, slice):
            return self._cut(range(len(self))[first], rest)
        chosen = np.asarray(first)
        is_mask = chosen.dtype.kind == "b"
        if first is ... or first is None or (is_mask and chosen.ndim != 1):
            return np.asarray(self)[key]
        rows = self._rows.take(row_numbers(chosen.reshape(-1), len(self)))
        if chosen.ndim == 1 and not rest:
            return rows
        return rows[np.arange(len(rows)).reshape(len(rows) if is_mask else chosen.shape), *rest]

    def _cut(self, chosen: range, rest: list[Any]) -> Any:
        is_basic = all(isinstance(part, slice) or is_integer(part) for part in rest)
        if self._rows.array is not None or not (rest and is_basic and chosen):
            return read_range(self._rows, chosen)[:, *rest]
        pieces = Sliced(self._rows, chosen).pieces()
        return np.concatenate([piece[:, *rest].copy() for piece in pieces])

    def __getattr__(self, name: str) -> Any:
        if name not in _ARRAY_METHODS:
            raise AttributeError(f"a lazy array has no {name!r}. Read it with np.array() first.")
        return getattr(np.asarray(self), name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False and self._rows.array is None:
            raise ValueError("these rows must be decoded or computed, which takes a copy.")
        whole = self._rows.span(0, len(self))
        return np.asarray(owned(whole) if copy else whole, dtype, copy=copy and None)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        targets = inputs[:1] if method == "at" else options.get("out", ())
        if any(isinstance(target, LazyArray) for target in targets):
            raise TypeError("a dataset's arrays are read-only. Copy one with np.array() first.")
        arrays = (np.asarray(item) if isinstance(item, LazyArray) else item for item in inputs)
        return getattr(ufunc, method)(*arrays, **options)


def as_rows(name: str, values: Any, *, text: bool = False) -> Rows:
    """What a user passed as an array. One of our lazy arrays stays lazy, and so does theirs."""
    rows = values._rows if isinstance(values, LazyArray) else _wrapped(values)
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


def _wrapped(values: Any) -> Rows | None:
    rows: Rows
    if not isinstance(values, np.ndarray) and hasattr(values, "chunks") and values.shape:
        rows = SliceableRows(values)
        path = getattr(getattr(values, "store", None), "root", None)  # zarr-python's LocalStore
    else:
        # NumPy would pad each text to the longest, and spell out numbers that lie among them.
        has_text = isinstance(values, list | tuple) and any(isinstance(v, str) for v in values)
        array = (
            values
            if isinstance(values, np.memmap)
            else np.asarray(values, object if has_text else None)
        )
        if array.dtype == object:
            if not all(isinstance(value, str) for value in array.flat):
                return None
            array = array.astype(TEXT)
        if array.dtype.kind in "STU" and array.shape[1:] == (1,):
            array = array[:, 0]
        rows, path = ArrayRows(array), getattr(values, "filename", None)
    rows.origin = path and str(path)
    return rows
