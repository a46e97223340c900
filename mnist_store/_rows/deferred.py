"""Rows whose shape is known before they are unpacked."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mnist_store._rows.base import Array, Indices, Rows, as_read
from mnist_store._rows.composition import subset


class Deferred(Rows):
    """Rows that load on first use, so that a guess costs nothing. Tables hold the loaded rows."""

    def __init__(self, shape: tuple[int, ...], dtype: Any, load: Callable[[], Rows]) -> None:
        self.shape, self.dtype, self._load = shape, as_read(np.dtype(dtype)), load

    @cached_property
    def loaded(self) -> Rows:
        return self._load()

    def take(self, indices: Indices) -> Array:
        return self.loaded.take(indices)

    def stage(self, indices: Indices) -> Rows:
        return self.loaded.stage(indices)


def chosen_rows(rows: Rows, chosen: Indices | None = None) -> Rows:
    """Loaded, if they were deferred. `None` chooses all."""
    rows = rows.loaded if isinstance(rows, Deferred) else rows
    return rows if chosen is None else subset(rows, chosen)
