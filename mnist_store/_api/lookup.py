"""What `dataset[i]` indexes: the stored array itself where possible, so no Python code runs."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from mnist_store import _kernel
from mnist_store._loader.batch import Batch
from mnist_store._rows.base import Array, Rows
from mnist_store._rows.views import Picked, Transformed
from mnist_store._table.indexing import row_number
from mnist_store._table.table import Table
from mnist_store._transforms.labels import widened
from mnist_store._transforms.views import Normalize


class Lookups(NamedTuple):
    rows: Any
    """For a subset, each row's number in `images` and `labels`. Otherwise `None`."""
    images: Any
    labels: Any


class PlainIndexed:
    """Answers an integer from its `Lookups`. Any other key, or a row out of range, is `_read`'s."""

    _row_at: Any
    _image_at: Any
    _label_at: Any
    _read: Callable[[Any], Any]

    @overload
    def __getitem__(self, key: int | np.integer[Any]) -> tuple[Array, Any]: ...
    @overload
    def __getitem__(self, key: slice | Sequence[int] | Array) -> Batch: ...
    def __getitem__(self, key: Any) -> Any:
        if type(key) is int or isinstance(key, np.integer):
            try:
                if self._row_at is None:
                    return self._image_at[key], self._label_at[key]
                row = self._row_at[key]
                return self._image_at[row], self._label_at[row]
            except (IndexError, OverflowError):
                pass
        return self._read(key)


if TYPE_CHECKING:
    Indexed = PlainIndexed
else:
    Indexed = getattr(_kernel.native, "Indexed", PlainIndexed)


def lookups(table: Table) -> Lookups:
    """Looks under a closing `normalize`, and under a subset that images and labels share."""
    images, labels = table.images, table.labels
    rows, scaling = None, None
    if isinstance(images, Transformed) and isinstance(images.function, Normalize):
        scaling, images = images.function, images.source
    if isinstance(images, Picked) and labels is None:
        rows, images = images.chosen.data, images.source
    elif (
        isinstance(images, Picked) and isinstance(labels, Picked) and labels.chosen is images.chosen
    ):
        rows, images, labels = images.chosen.data, images.source, labels.source
    if scaling is None:
        image_at = _ByRow(images) if images.array is None else images.array
        return Lookups(rows, image_at, _labels(labels))
    if images.array is None or len(images.shape) == 1:
        return Lookups(None, _ByRow(table.images), _labels(table.labels))
    return Lookups(rows, _Scaled(images.array, scaling), _labels(labels))


class _Scaled:
    def __init__(self, array: Array, scaling: Normalize) -> None:
        self._array, self._scale = array, scaling.__call__

    def __getitem__(self, index: int) -> Array:
        return self._scale(self._array[index])


class _ByRow:
    def __init__(self, rows: Rows, finish: Callable[[Any], Any] | None = None) -> None:
        self._row, self._length, self._finish = rows.row, len(rows), finish

    def __getitem__(self, index: int) -> Any:
        if type(index) is not int or not 0 <= index < self._length:
            index = row_number(int(index), self._length)
        return self._row(index) if self._finish is None else self._finish(self._row(index))


class _NoLabels:
    def __getitem__(self, index: int) -> None:
        return None


def _labels(labels: Rows | None) -> Any:
    if labels is None:
        return _NoLabels()
    if len(labels.shape) > 1:
        return _ByRow(labels, widened)
    # A memoryview gives Python numbers, several times faster than NumPy's `item`.
    if labels.array is not None and labels.array.data.format in set("?bBhHiIlLqQfd"):
        return labels.array.data
    return _ByRow(labels, np.generic.item)
