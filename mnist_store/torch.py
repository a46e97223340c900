"""PyTorch adapters. They need the `torch` extra."""

from collections import UserList
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

try:
    import torch
except ImportError as error:
    raise ImportError(
        "mnist_store.torch needs PyTorch. Install mnist-store with its 'torch' extra."
    ) from error
from torch.utils import data
from torch.utils.data._utils.collate import collate, default_collate_fn_map

from mnist_store._base.checks import integer
from mnist_store._dataset.dataset import Dataset
from mnist_store._loader.epoch import Epoch
from mnist_store._loader.loader import Loader
from mnist_store._ops.shuffling import derive
from mnist_store._rows.base import owned

__all__ = ["TorchDataset", "TorchLoader"]


def _tensor(array: Any) -> torch.Tensor:
    return torch.from_numpy(owned(np.asarray(array)))


class TorchDataset(data.Dataset[Any]):
    """A map-style dataset of tensors. Under a stock `DataLoader` it reads whole batches at once.

    An item is `(image, label)`, or the image alone if there are no labels. `transform` is applied
    to each image.
    """

    def __init__(self, ds: Dataset, transform: Callable[[torch.Tensor], Any] | None = None) -> None:
        if not isinstance(ds, Dataset):
            raise TypeError(f"TorchDataset takes one split, such as store['train'], not {ds!r}.")
        self._dataset, self._transform = ds, transform

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: Any) -> Any:
        images, labels = self._dataset[index.tolist() if isinstance(index, torch.Tensor) else index]
        image = _tensor(images)
        if self._transform is not None:
            is_batch = image.ndim == len(self._dataset.images.shape)
            image = (
                data.default_collate([*map(self._transform, image)])
                if is_batch
                else self._transform(image)
            )
        return image if labels is None else (image, _label(labels, self._dataset))

    def __getitems__(self, indices: Sequence[int]) -> Sequence[Any]:
        # The fast way would bypass a subclass's own `__getitem__`.
        if self._transform is not None or type(self).__getitem__ is not TorchDataset.__getitem__:
            return [self[index] for index in indices]
        images, labels = self._dataset[np.array(indices)]
        if labels is None:
            return _tensor(images).unbind()
        return _Samples.of(_tensor(images), _tensor(labels))


def _label(label: Any, dataset: Dataset) -> torch.Tensor:
    """With the type that it would have in a batch."""
    assert dataset.labels is not None
    stored = dataset.labels.dtype
    return _tensor(np.asarray(label, np.int64 if stored.kind in "iu" else stored))


class _Sample(tuple[torch.Tensor, torch.Tensor]):
    """An `(image, label)` tuple, of a type by which `default_collate` finds our handler."""

    __slots__ = ()


class _Samples(UserList[_Sample]):
    """A ready-made batch, which turns into a list of samples if someone uses it as one."""

    whole: list[torch.Tensor]

    @classmethod
    def of(cls, images: torch.Tensor, labels: torch.Tensor) -> "_Samples":
        samples = cls.__new__(cls)
        samples.whole = [images, labels]
        return samples

    @property
    def is_whole(self) -> bool:
        return "data" not in vars(self)

    @cached_property
    def data(self) -> list[_Sample]:  # type: ignore[override]
        return list(map(_Sample, zip(*self.whole, strict=True)))

    def __getitem__(self, index: Any) -> Any:
        # `default_collate` looks at the first sample to choose its handler.
        if self.is_whole and isinstance(index, int):
            return _Sample(tensor[index] for tensor in self.whole)
        return self.data[index]


def _collate_samples(batch: Any, *, collate_fn_map: Any = None) -> Any:
    if isinstance(batch, _Samples) and batch.is_whole:
        return batch.whole
    return collate([tuple(sample) for sample in batch], collate_fn_map=collate_fn_map)


default_collate_fn_map[_Sample] = _collate_samples


class TorchLoader:
    """A `Loader`'s batches as tensors, in the loader's order with any number of workers."""

    def __init__(self, loader: Loader, *, num_workers: int = 0, pin_memory: bool = False) -> None:
        if not isinstance(loader, Loader):
            raise TypeError(f"TorchLoader takes a loader, such as ds.batches(256), not {loader!r}.")
        self._loader, self._pin_memory = loader, pin_memory
        self._num_workers = integer("num_workers", num_workers, 0)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        epoch = self._loader._begin()
        batches: Any = _TensorBatches(epoch)
        if self._num_workers or self._pin_memory:
            batches = data.DataLoader(
                batches,
                batch_size=None,
                num_workers=self._num_workers,
                pin_memory=self._pin_memory,
                # Otherwise it draws from the global generator, and a resumed run would drift.
                generator=torch.Generator().manual_seed(derive(epoch.seed, epoch.number)),
            )
        # Workers run ahead, so the position is counted here, where batches are delivered.
        yield from self._loader._counted(epoch, batches)

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        return self._loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._loader.load_state_dict(state)


class _TensorBatches(data.IterableDataset[Any]):
    """Workers take the steps in turn, which is the order in which `DataLoader` collects them."""

    def __init__(self, epoch: Epoch) -> None:
        self._epoch = epoch

    def __iter__(self) -> Iterator[Any]:
        worker = data.get_worker_info()
        for batch in self._epoch.batches(*((worker.id, worker.num_workers) if worker else ())):
            yield batch._make(None if array is None else torch.from_numpy(array) for array in batch)
