"""Whole batches from our datasets, where nothing else would touch their samples."""

import sys
from array import array
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils import data

from mnist_store._rows.base import Indices
from mnist_store._torch.segments import Segment, run_many

_SEQUENCES = list, tuple, range, np.ndarray, torch.Tensor


class Selection(NamedTuple):
    """Some samples, before any draw has been made for them."""

    parts: list[tuple[Segment, Any]]
    owners: Indices | None
    rows: Indices
    """These three are as `run_many` takes them."""
    labels: Indices | list[Any]
    """An array stands for plain integers."""

    @property
    def label_list(self) -> list[Any]:
        return self.labels if isinstance(self.labels, list) else self.labels.tolist()

    def samples(self) -> list[tuple[Any, Any]]:
        images = self.parts[0][0].samples(run_many(self.parts, self.owners, self.rows))
        return list(zip(images, self.label_list, strict=True))

    def collated(self) -> list[Any]:
        """What `default_collate` makes of the samples."""
        images = run_many(self.parts, self.owners, self.rows)
        labels = self.labels
        if isinstance(labels, list):
            if set(map(type, labels)) not in ({int}, {np.int64}):
                return [images, data.default_collate(labels)]
            labels = np.array(labels, np.int64)  # in a third of `torch.tensor`'s time
        return [images, torch.from_numpy(labels).clone()]


class Batchable:
    """A dataset of ours that can make many samples at once."""

    def _has_stock_items(self) -> bool:
        """Whether a subclass or a patch has left `__getitem__` alone."""
        raise NotImplementedError

    def _prepare(self) -> bool:
        """Plan and check the transform, so that workers need not. Whether batches may be whole."""
        raise NotImplementedError

    def _select(self, rows: Indices) -> Selection | None:
        """`None` if these samples must be made one by one."""
        raise NotImplementedError

    def _collated(self, rows: Indices) -> Any:
        """What `default_collate` makes of these samples, or `None`."""
        selection = self._select(rows)
        return None if selection is None else selection.collated()


def plain_rows(indices: Sequence[int], length: int) -> Indices | None:
    """A sampler's batch, if it is all numbers of rows. This takes a third of NumPy's time."""
    if not isinstance(indices, _SEQUENCES):  # a set, or a generator that can be read only once
        return None
    try:
        rows = np.frombuffer(array("Q", indices), np.uint64)
    except (OverflowError, TypeError):
        return None
    are_numbers = len(rows) and not isinstance(indices[0], bool)  # which would be a mask
    return rows.view(np.int64) if are_numbers and rows[rows.argmax()] < length else None


class WholeBatches:
    """Decorates `__getitems__`, so that it never bypasses anyone's own `__getitem__`.

    Where there is one, the attribute is `None`, as if we had no such method. A wrapper that
    forwards unknown attributes would pass ours off as its own, and only the caller's frame can
    show that. It gets `None` too.
    """

    def __init__(self, method: Callable[[Any, Sequence[int]], Sequence[Any]]) -> None:
        self._method = method

    def __get__(self, dataset: Batchable | None, kind: Any = None) -> Any:
        if dataset is None:
            return self._method
        if not dataset._has_stock_items() or _is_forwarded(dataset, sys._getframe(1)):
            return None
        return partial(self._method, dataset)


def _is_forwarded(dataset: Any, asker: Any) -> bool:
    if asker.f_globals.get("__name__", "").startswith("torch.utils.data."):  # by a proxy in C
        return getattr(asker.f_locals.get("self"), "dataset", dataset) is not dataset
    callers = (asker, asker.f_back or asker)
    return any(frame.f_code.co_name in ("__getattr__", "__getattribute__") for frame in callers)
