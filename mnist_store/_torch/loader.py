"""A `Loader`'s batches as tensors."""

import random
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils import data

from mnist_store._api.dataset import Dataset
from mnist_store._api.loader import Loader
from mnist_store._base.checks import integer
from mnist_store._loader import ranks
from mnist_store._loader.epoch import Epoch
from mnist_store._torch import workers
from mnist_store._transforms.permutation import derive


class TorchLoader:
    """A `Loader`'s batches as tensors, in the loader's order with any number of workers.

    Under `torch.distributed`, a loader that shuffles gives each rank its share of the rows, in the
    order of rank 0's seed. `batches(world_size=1)` opts out.

    Args:
        loader: What `Dataset.batches` returned.
        num_workers: Processes that make the batches. They pay only for a costly function.
        pin_memory: As for `DataLoader`.

    >>> from mnist_store.torch import TorchLoader
    >>> images, labels = next(iter(TorchLoader(mnist_store.fetch("sample")["train"].batches(3))))
    >>> labels
    tensor([5, 0, 4])
    """

    batch_sampler = None
    """Lightning asks this of whatever has a `sampler`."""

    def __init__(
        self, loader: Loader[Any], *, num_workers: int = 0, pin_memory: bool = False
    ) -> None:
        if not isinstance(loader, Loader):
            raise TypeError(f"TorchLoader takes a loader, such as ds.batches(256), not {loader!r}.")
        self._loader, self._pin_memory = loader, pin_memory
        self._num_workers = integer("num_workers", num_workers, 0)
        self._name = f"{loader._kind}/{loader._takes_any_world}/{loader._world_size}"
        self._name += f"/{ranks.next_number(self._name)}"
        self._join_group()

    def __len__(self) -> int:
        self._join_group()
        return len(self._loader)

    @property
    def dataset(self) -> Dataset:
        """The dataset that the batches are of: all of it, on every rank."""
        return Dataset(self._loader._source)

    @property
    def batch_size(self) -> int:
        """The rows in a batch, for each rank."""
        return self._loader._batch_size

    def _join_group(self) -> None:
        if (group := ranks.current_group()) is not None:
            self._loader._join(group, self._name)

    def __iter__(self) -> Iterator[Any]:
        self._join_group()
        epoch = self._loader._begin()
        batches: Any = _TensorBatches(epoch)
        if self._num_workers or self._pin_memory:
            batches = data.DataLoader(
                batches,
                batch_size=None,
                num_workers=self._num_workers,
                pin_memory=self._pin_memory,
                # Otherwise it draws from the global generator, and a resumed run would drift.
                generator=torch.Generator().manual_seed(epoch.key_of(0)),
            )
        # Workers run ahead, so the position is counted here, where batches are delivered.
        yield from self._loader._counted(epoch, batches)

    @property
    def sampler(self) -> "TorchLoader":
        """Itself, for trainers such as Lightning that call `loader.sampler.set_epoch`."""
        return self

    def set_epoch(self, epoch: int) -> None:
        """Pick the epoch of the next pass.

        Args:
            epoch: As for `Loader.set_epoch`.

        >>> from mnist_store.torch import TorchLoader
        >>> loader = TorchLoader(mnist_store.fetch("sample")["train"].batches(64))
        >>> loader.set_epoch(3)
        """
        self._loader.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was handed out, as JSON values.

        >>> from mnist_store.torch import TorchLoader
        >>> loader = TorchLoader(mnist_store.fetch("sample")["train"].batches(64))
        >>> loader.state_dict()["position"]
        0
        """
        return self._loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a saved position at the next pass.

        Args:
            state: What `state_dict` gave.

        Raises:
            FormatError: The state is of another dataset's length, seed or shuffle.

        >>> from mnist_store.torch import TorchLoader
        >>> loader = TorchLoader(mnist_store.fetch("sample")["train"].batches(64))
        >>> loader.load_state_dict(loader.state_dict())
        """
        self._join_group()
        self._loader.load_state_dict(state)


class _TensorBatches(data.IterableDataset[Any]):
    """Workers take the steps in turn, which is the order in which `DataLoader` collects them."""

    def __init__(self, epoch: Epoch) -> None:
        self._epoch = epoch

    def __iter__(self) -> Iterator[Any]:
        epoch, worker = self._epoch, data.get_worker_info()
        first, stride = (worker.id, worker.num_workers) if worker else (0, 1)
        has_function = any(recipe.function for recipe in epoch.recipes)
        batches = epoch.batches(first, stride)
        for step in range(first, epoch.schedule.steps, stride):
            if worker and has_function:
                _seed_generators(epoch.key_of(step))
            batch = next(batches)
            yield batch._make(map(_as_tensors, batch))

    def __getstate__(self) -> dict[str, Any]:
        workers.check_functions(self._epoch.table, *(r.function for r in self._epoch.recipes))
        return vars(self)


def _seed_generators(key: int) -> None:
    """For each batch, so that a function which draws from a worker's globals can be resumed."""
    torch.default_generator.manual_seed(derive(key, "torch"))
    random.seed(derive(key, "random"))
    np.random.seed(derive(key, "numpy") % 2**32)


def _as_tensors(member: Any) -> Any:
    """Texts become a list, as `default_collate` leaves them."""
    if isinstance(member, dict):
        return {name: _as_tensors(values) for name, values in member.items()}
    if isinstance(member, tuple):
        return tuple(map(_as_tensors, member))
    if not isinstance(member, np.ndarray):
        return member
    return member.tolist() if member.dtype.kind == "T" else torch.from_numpy(member)
