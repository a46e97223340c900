"""A dataset's images, labels and fields: arrays that read only what is indexed."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from mnist_store._rows.base import Array, Rows, owned, separate_rows
from mnist_store._table.numpy_indexing import indexed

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
            yield from separate_rows(piece)

    def __repr__(self) -> str:
        return f"<LazyArray: {self.dtype} {self.shape}>"

    def __getitem__(self, key: Any) -> Any:
        return indexed(self._rows, key)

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
