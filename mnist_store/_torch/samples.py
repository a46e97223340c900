"""A ready-made batch that `DataLoader` takes for a list of samples.

`default_collate` chooses its handler by the type of the first sample, and `default_collate_fn_map`
is PyTorch's documented way to add one. Ours hands the batch over whole.
"""

from collections import UserList
from functools import cached_property
from typing import Any

import torch
from torch.utils.data._utils.collate import collate, default_collate_fn_map


class _Sample(tuple[Any, Any]):
    __slots__ = ()


class Samples(UserList[Any]):
    """It turns into a list of samples as soon as someone uses it as one."""

    _images: torch.Tensor
    _labels: torch.Tensor | list[Any]
    _has_plain_labels: bool

    @classmethod
    def of(
        cls, images: torch.Tensor, labels: torch.Tensor | list[Any], has_plain_labels: bool = False
    ) -> "Samples":
        """With `has_plain_labels`, a sample's label is a Python number, as torchvision's are."""
        samples = cls.__new__(cls)
        samples._images, samples._labels = images, labels
        samples._has_plain_labels = has_plain_labels
        return samples

    @property
    def is_whole(self) -> bool:
        return "data" not in vars(self)

    @cached_property
    def data(self) -> list[Any]:  # type: ignore[override]
        labels = self._labels
        if self._has_plain_labels and isinstance(labels, torch.Tensor):
            labels = labels.tolist()
        return list(map(_Sample, zip(self._images, labels, strict=True)))

    def __getitem__(self, index: Any) -> Any:
        if not (self.is_whole and isinstance(index, int)):
            return self.data[index]
        label = self._labels[index]
        is_plain = self._has_plain_labels and isinstance(self._labels, torch.Tensor)
        return _Sample((self._images[index], label.item() if is_plain else label))

    def __copy__(self) -> list[Any]:  # type: ignore[override]
        return list(map(tuple, self.data))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.__copy__(),)


def _collate(batch: Any, *, collate_fn_map: Any = None) -> Any:
    if not (isinstance(batch, Samples) and batch.is_whole):
        return collate(list(map(tuple, batch)), collate_fn_map=collate_fn_map)
    labels = batch._labels
    return [
        batch._images,
        collate(labels, collate_fn_map=collate_fn_map) if isinstance(labels, list) else labels,
    ]


default_collate_fn_map[_Sample] = _collate
