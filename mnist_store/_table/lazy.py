"""A dataset's images, labels and fields: arrays that read only what is indexed."""

import math
from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike

from mnist_store._rows.base import Array, Rows, owned, separate_rows
from mnist_store._table.numpy_indexing import indexed, taken
from mnist_store._table.reductions import reduced

Axis: TypeAlias = int | tuple[int, ...] | None

# Not `copy`, which Dask would call on every array that it is given.
_ARRAY_METHODS = {
    *("all", "any", "argmax", "argmin"),
    *("astype", "flatten", "ravel", "reshape", "squeeze", "tobytes", "tolist"),
}


class LazyArray(NDArrayOperatorsMixin):
    """A read-only array. Indexing reads only the rows named, and reductions read in pieces.

    Operators and NumPy's other functions read it all into memory.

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

    @property
    def nbytes(self) -> int:
        """The bytes that it would take in memory."""
        return self.size * self.dtype.itemsize

    def sum(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        keepdims: bool = False,
        **others: Any,
    ) -> Any:
        """The sum, with integers in 64 bits, in bounded memory. `np.sum` calls this.

        Args:
            axis, dtype, out, keepdims: As NumPy's.
            **others: NumPy's other options, with which the whole array is read.

        >>> int(mnist_store.fetch("sample")["train"].select([0, 1, 2]).labels.sum())
        9
        """
        return self._reduced("sum", axis, out, keepdims, others, dtype=dtype)

    def mean(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        keepdims: bool = False,
        **others: Any,
    ) -> Any:
        """The mean, in bounded memory. `np.mean` calls this.

        Args:
            axis, dtype, out, keepdims: As NumPy's.
            **others: NumPy's other options, with which the whole array is read.

        >>> np.mean(mnist_store.fetch("sample")["train"].images, axis=0).shape
        (28, 28)
        """
        return self._reduced("mean", axis, out, keepdims, others, dtype=dtype)

    def std(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        ddof: float = 0,
        keepdims: bool = False,
        **others: Any,
    ) -> Any:
        """The standard deviation, in bounded memory. `np.std` calls this.

        Args:
            axis, dtype, out, ddof, keepdims: As NumPy's.
            **others: NumPy's other options, with which the whole array is read.

        >>> mnist_store.fetch("sample")["train"].images.std(axis=(1, 2)).shape
        (1000,)
        """
        return self._reduced("std", axis, out, keepdims, others, dtype=dtype, ddof=ddof)

    def var(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        ddof: float = 0,
        keepdims: bool = False,
        **others: Any,
    ) -> Any:
        """The variance, in bounded memory. `np.var` calls this.

        Args:
            axis, dtype, out, ddof, keepdims: As NumPy's.
            **others: NumPy's other options, with which the whole array is read.

        >>> mnist_store.fetch("sample")["train"].images.var(axis=0).shape
        (28, 28)
        """
        return self._reduced("var", axis, out, keepdims, others, dtype=dtype, ddof=ddof)

    def min(
        self, axis: Axis = None, out: Array | None = None, keepdims: bool = False, **others: Any
    ) -> Any:
        """The least value, in bounded memory. `np.min` calls this.

        Args:
            axis, out, keepdims: As NumPy's.
            **others: NumPy's other options, with which the whole array is read.

        >>> int(mnist_store.fetch("sample")["train"].labels.min())
        0
        """
        return self._reduced("min", axis, out, keepdims, others)

    def max(
        self, axis: Axis = None, out: Array | None = None, keepdims: bool = False, **others: Any
    ) -> Any:
        """The greatest value, in bounded memory. `np.max` calls this.

        Args:
            axis, out, keepdims: As NumPy's.
            **others: NumPy's other options, with which the whole array is read.

        >>> int(mnist_store.fetch("sample")["train"].images.max())
        255
        """
        return self._reduced("max", axis, out, keepdims, others)

    def take(
        self,
        indices: ArrayLike,
        axis: int | None = None,
        out: Array | None = None,
        mode: Literal["raise", "wrap", "clip"] = "raise",
    ) -> Any:
        """The values at some places along an axis, in bounded memory. `np.take` calls this.

        Args:
            indices, axis, out, mode: As NumPy's. Without `axis`, all values count as one run.

        >>> mnist_store.fetch("sample")["train"].images.take([3, 1], axis=0).shape
        (2, 28, 28)
        """
        return _written(out, taken(self._rows, indices, axis, mode))

    def _reduced(
        self,
        name: str,
        axis: Axis,
        out: Array | None,
        keepdims: bool,
        others: dict[str, Any],
        **options: Any,
    ) -> Any:
        if others:
            function = getattr(np, name)
            return function(np.asarray(self), axis, out=out, keepdims=keepdims, **options, **others)
        return _written(out, reduced(self._rows, name, axis, keepdims, **options))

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
        if copy:
            return np.asarray(owned(whole), dtype)
        return np.asarray(whole, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        targets = inputs[:1] if method == "at" else options.get("out", ())
        if any(isinstance(target, LazyArray) for target in targets):
            raise TypeError("a dataset's arrays are read-only. Copy one with np.array() first.")
        arrays = (np.asarray(item) if isinstance(item, LazyArray) else item for item in inputs)
        return getattr(ufunc, method)(*arrays, **options)


def _written(out: Array | None, result: Any) -> Any:
    if out is None:
        return result
    if out.shape != np.shape(result):
        raise ValueError(f"out has shape {out.shape}, and the result has {np.shape(result)}.")
    out[...] = result
    return out
