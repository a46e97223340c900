"""A `DataLoader` that has our datasets make each batch in one call, where that is safe."""

import copy
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch.utils import data
from torch.utils.data._utils import collate

from mnist_store._rows.base import Indices
from mnist_store._torch.aliases import DropIn
from mnist_store._torch.steps.settings import home_of
from mnist_store._torch.whole_batches import Batchable, Selection, plain_rows

T_co = TypeVar("T_co", covariant=True)
_SAMPLE_TYPES = tuple, list, dict, int, float, str, bytes, torch.Tensor, np.ndarray, np.generic


class DataLoader(DropIn, data.DataLoader[T_co]):
    """PyTorch's `DataLoader`, with its arguments and its batches.

    It makes each batch in one call to C, and no sample by itself, if nothing else would touch the
    samples: the dataset is ours, also inside `Subset` and `ConcatDataset`, its steps are stock,
    and it collates by default. Otherwise it is PyTorch's.

    >>> from mnist_store.torch import DataLoader, datasets, transforms
    >>> _ = mnist_store.convert("catalog:sample", "data/MNIST/raw", to="idx")
    >>> train = datasets.MNIST("data", transform=transforms.ToTensor())
    >>> next(iter(DataLoader(train, batch_size=3)))[1]
    tensor([5, 0, 4])
    """

    def _get_iterator(self) -> Any:
        is_ready = _prepare(self.dataset)
        if (
            not is_ready
            or self.batch_sampler is None
            or self.collate_fn is not data.default_collate
        ):
            return super()._get_iterator()
        # The iterator is made for a copy, so that this loader's attributes stay the user's own.
        clone = copy.copy(self)
        vars(clone).update(
            dataset=_Collated(self.dataset),
            collate_fn=_as_it_is,
            worker_init_fn=partial(_start_worker, self.worker_init_fn),
        )
        return data.DataLoader._get_iterator(clone)


class _Collated(data.Dataset[Any]):
    """Gives collated batches. For each, it checks again whether one call can make it."""

    def __init__(self, dataset: Any) -> None:
        self.inner = dataset
        self._stock_handlers: dict[Any, Any] = {}

    def __getitems__(self, indices: Sequence[int]) -> Any:
        batch = _whole_batch(self.inner, indices) if self._collates_as_stock() else None
        if batch is not None:
            return batch
        if getitems := getattr(self.inner, "__getitems__", None):
            return data.default_collate(getitems(indices))
        return data.default_collate([self.inner[index] for index in indices])

    def _collates_as_stock(self) -> bool:
        """A script may change how `default_collate` treats a type, or what `torch.stack` gives."""
        handlers = collate.default_collate_fn_map
        if handlers != self._stock_handlers:
            added = tuple(kind for kind, own in handlers.items() if home_of(own) != "torch")
            if _could_take_samples(added):
                return False
            if handlers.get(torch.Tensor) is not collate.collate_tensor_fn:
                return False
            if handlers.get(int) is not collate.collate_int_fn or tuple in handlers:
                return False
            self._stock_handlers = dict(handlers)
        return_type = sys.modules.get("torchvision.tv_tensors._torch_function_helpers")
        return not getattr(return_type, "_TORCHFUNCTION_SUBCLASS", False)


def _could_take_samples(kinds: Any) -> bool:
    """Whether a handler for these types matters. tensordict adds some for its own when imported."""
    if isinstance(kinds, tuple):
        return any(map(_could_take_samples, kinds))
    return issubclass(kinds, _SAMPLE_TYPES) or any(issubclass(own, kinds) for own in _SAMPLE_TYPES)


def _as_it_is(batch: Any) -> Any:
    return batch


def _start_worker(users: Callable[[int], None] | None, worker: int) -> None:
    info: Any = data.get_worker_info()
    object.__setattr__(info, "dataset", info.dataset.inner)
    if users is not None:
        users(worker)


def _is_stock(dataset: Any, kind: type) -> bool:
    if type(dataset) is not kind:
        return False
    methods = (getattr(dataset, name, None) for name in ("__getitem__", "__getitems__"))
    return all(method is None or home_of(method) == "torch" for method in methods)


def _prepare(dataset: Any) -> bool:
    """Whether all that lies under `Subset`s and `ConcatDataset`s is ours, and may be whole."""
    if _is_stock(dataset, data.Subset):
        return _prepare(dataset.dataset)
    if _is_stock(dataset, data.ConcatDataset):
        are_ready = [_prepare(part) for part in dataset.datasets]  # each, even after a refusal
        return all(are_ready)
    return issubclass(type(dataset), Batchable) and dataset._prepare()


def _under_subsets(dataset: Any, indices: Any) -> tuple[Any, Indices | None]:
    """What a `Subset` is of, and the rows there. `None` if the indices are not plainly rows."""
    while type(dataset) is data.Subset:
        chosen: Any = dataset.indices
        rows = plain_rows(indices, len(chosen))
        if rows is None:
            return dataset, None
        if isinstance(chosen, np.ndarray | torch.Tensor):
            indices = chosen[rows.copy()].tolist()
        else:
            indices = [chosen[row] for row in rows.tolist()]
        dataset = dataset.dataset
    return dataset, plain_rows(indices, len(dataset))


def _whole_batch(outer: Any, indices: Sequence[int]) -> Any:
    dataset, rows = _under_subsets(outer, indices)
    if rows is None:
        return None
    if issubclass(type(dataset), Batchable):
        return dataset._collated(rows) if dataset._has_stock_items() else None
    selection = _select(dataset, rows)
    return None if selection is None else selection.collated()


def _select(dataset: Any, rows: Indices) -> Selection | None:
    if issubclass(type(dataset), Batchable):
        selection: Selection | None = dataset._select(rows) if dataset._has_stock_items() else None
        return selection
    if type(dataset) is not data.ConcatDataset:
        return None
    starts = np.array([0, *dataset.cumulative_sizes])
    shares = []
    owners = starts.searchsorted(rows, "right") - 1
    for number in set(owners.tolist()):
        (places,) = (owners == number).nonzero()
        part, own_rows = dataset.datasets[number], rows[places] - starts[number]
        if type(part) is data.Subset or len(part) != starts[number + 1] - starts[number]:
            part, own_rows = _under_subsets(part, own_rows.tolist())
        selection = None if own_rows is None else _select(part, own_rows)
        if selection is None:
            return None
        shares.append((places, selection))
    return _interleaved(shares, len(rows))


def _interleaved(shares: list[tuple[Indices, Selection]], count: int) -> Selection | None:
    """One selection from several, each with the places of its samples."""
    if len({selection.parts[0][0].made for _, selection in shares}) > 1:
        return None
    parts: list[Any] = []
    owners, rows, numbers = np.empty((3, count), np.int64)
    are_numbers = not any(isinstance(selection.labels, list) for _, selection in shares)
    labels: Any = numbers if are_numbers else [None] * count
    for places, selection in shares:
        owners[places] = len(parts) + (0 if selection.owners is None else selection.owners)
        rows[places] = selection.rows
        parts += selection.parts
        if are_numbers:
            labels[places] = selection.labels
        else:
            for place, label in zip(places.tolist(), selection.label_list, strict=True):
                labels[place] = label
    return Selection(parts, owners, rows, labels)
