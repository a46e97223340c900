"""What `dataset[i]` indexes: the stored array itself where possible, so no Python code runs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mnist_store._loader.batch import widened
from mnist_store._rows.base import Rows
from mnist_store._table.indexing import row_number


class _ByRow:
    def __init__(self, rows: Rows, finish: Callable[[Any], Any] | None = None) -> None:
        self._rows, self._length, self._finish = rows, len(rows), finish

    def __getitem__(self, index: int) -> Any:
        row = self._rows.row(row_number(int(index), self._length))
        return row if self._finish is None else self._finish(row)


class _NoLabels:
    def __getitem__(self, index: int) -> None:
        return None


def image_lookup(images: Rows) -> Any:
    return _ByRow(images) if images.array is None else images.array


def label_lookup(labels: Rows | None) -> Any:
    if labels is None:
        return _NoLabels()
    if len(labels.shape) > 1:
        return _ByRow(labels, widened)
    # A memoryview gives Python numbers, several times faster than NumPy's `item`.
    if labels.array is not None and labels.array.data.format in set("?bBhHiIlLqQfd"):
        return labels.array.data
    return _ByRow(labels, np.generic.item)
