"""When a dataset may hand `DataLoader` a whole batch in place of its items."""

import sys
from array import array
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from mnist_store._rows.base import Indices


def plain_rows(indices: Sequence[int], length: int) -> Indices | None:
    """A sampler's batch, if it is all numbers of rows. This takes a third of NumPy's time."""
    try:
        rows = np.frombuffer(array("Q", indices), np.uint64)
    except (OverflowError, TypeError):
        return None
    are_numbers = len(rows) and not isinstance(indices[0], bool)  # which would be a mask
    return rows.view(np.int64) if are_numbers and rows[rows.argmax()] < length else None


class WholeBatches:
    """Decorates `__getitems__`, so that it never bypasses anyone's own `__getitem__`.

    If the class has one, a subclass's is called for each row. A wrapper that forwards unknown
    attributes would pass ours off as its own, and only the caller's frame can show that: it gets
    `None`, as if we had none.
    """

    def __init__(self, method: Callable[[Any, Sequence[int]], Sequence[Any]]) -> None:
        self._method = method

    def __set_name__(self, owner: Any, name: str) -> None:
        self._owner = owner

    def __get__(self, dataset: Any, kind: Any = None) -> Any:
        if dataset is None:
            return self._method
        if _is_forwarded(dataset, sys._getframe(1)):
            return None
        if type(dataset).__getitem__ is not vars(self._owner).get(
            "__getitem__", type(dataset).__getitem__
        ):
            return lambda indices: [dataset[index] for index in indices]
        return partial(self._method, dataset)


def _is_forwarded(dataset: Any, asker: Any) -> bool:
    if asker.f_globals.get("__name__", "").startswith("torch.utils.data."):  # by a proxy in C
        return getattr(asker.f_locals.get("self"), "dataset", dataset) is not dataset
    callers = (asker, asker.f_back or asker)
    return any(frame.f_code.co_name in ("__getattr__", "__getattribute__") for frame in callers)
