"""Items and batches for those of torchvision's datasets that hold their images in `data`."""

import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from mnist_store import _kernel
from mnist_store._rows.base import Array, Indices
from mnist_store._torch.explanation import summary
from mnist_store._torch.runner import Cached, Runner
from mnist_store._torch.segments import Segment, channels_last, is_readable
from mnist_store._torch.steps.nodes import Form, sequence
from mnist_store._torch.steps.settings import home_of
from mnist_store._torch.watches import Watches, is_unchanged
from mnist_store._torch.whole_batches import Batchable, Selection, WholeBatches, plain_rows


class _Reader(Cached):
    """A dataset's current images, labels and transform. A script may change any of them."""

    def __init__(self, dataset: Any) -> None:
        self.data, self.transform = dataset.data, dataset.transform
        self.targets = getattr(dataset, dataset._targets_name)
        self.runner = Runner(() if self.transform is None else (self.transform,))
        self.watches = self.runner.watches
        self.first: Segment | None = None
        """What an image goes through first. Without one, torchvision makes the items."""
        self.whole: Segment | None = None
        are_plain = {"data", "transform", dataset._targets_name} <= vars(dataset).keys()
        if not (are_plain and _has_torchvisions_items(dataset, self.watches)):
            return
        pixels = dataset._as_images(_as_array(self.data, self.watches))
        if pixels is None or pixels.dtype != np.uint8 or pixels.ndim not in (3, 4):
            return
        self.pixels = channels_last(pixels)
        self.count, height, width, channels = self.pixels.shape
        self.form = Form("picture", False, channels, height, width)
        if not is_readable(self.form) or (pixels.ndim, channels) == (4, 1):
            return
        self.first = self.runner.first_segment(self.form) or Segment(sequence(self.form), 0)
        self.is_finished = self.first.stop == len(self.runner.steps)
        self.whole = self.runner.whole_segment(self.form)
        labels = _as_array(self.targets, self.watches) if dataset._has_int_labels else None
        is_vector = labels is not None and labels.dtype == np.int64 and labels.ndim == 1
        self.labels = labels if is_vector else None


def _has_torchvisions_items(dataset: Any, watches: Watches) -> bool:
    """Whether the `__getitem__` that ours stands for is torchvision's, and not a mixin's."""
    classes = type(dataset).__mro__
    later = classes[classes.index(InMemory) + 1 :]
    owner = next(kind for kind in later if "__getitem__" in vars(kind))
    return home_of(watches.add_attribute(owner, "__getitem__")) == "torchvision"


def _as_array(values: Any, watches: Watches) -> Array | None:
    """A view of an array or a tensor, which holds while the tensor stays where it is."""
    if type(values) in (np.ndarray, np.memmap):
        return np.asarray(values)
    if type(values) is not torch.Tensor or not values.is_cpu:
        return None
    if values.dtype not in (torch.uint8, torch.int64):
        return None
    for function in (values.data_ptr, values.numel, values.stride):
        watches.add_call(function)
    return values.numpy()


class InMemory(Batchable):
    """A mixin that makes items in C. It must come before torchvision's class among the bases."""

    data: Any
    targets: Any
    transform: Any
    target_transform: Any
    _targets_name = "targets"
    _has_int_labels = True
    """Whether torchvision gives `int(targets[index])`."""
    _reader: _Reader | None = None

    def _as_images(self, data: Array | None) -> Array | None:
        """`data` with any channels last, if torchvision would make Pillow images of it."""
        return data if data is not None and data.ndim == 3 else None

    def _label(self, row: int) -> Any:
        return int(getattr(self, self._targets_name)[row])

    def _current_reader(self) -> _Reader | None:
        """`None` if torchvision must make the items."""
        reader = self._reader
        if (
            reader is None
            or reader.data is not self.data
            or reader.transform is not self.transform
            or reader.targets is not getattr(self, self._targets_name)
            or not is_unchanged(reader.watches)
        ):
            if _kernel.native is None:
                return None
            reader = self._reader = _Reader(self)
        return reader if reader.first else None

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        reader = self._current_reader()
        row = index if type(index) is int else _as_row(index)
        if reader is None or reader.first is None or not -reader.count <= row < reader.count:
            item: tuple[Any, Any] = super().__getitem__(index)  # type: ignore[misc]
            return item
        label = self._label(row) if reader.labels is None else reader.labels.item(row)
        image = reader.first.run(reader.pixels, row % reader.count)
        if not reader.is_finished:
            image = reader.runner.run(image, reader.first.stop)
        if self.target_transform is not None:
            label = self.target_transform(label)
        return image, label

    @WholeBatches
    def __getitems__(self: Any, indices: Sequence[int]) -> list[Any]:
        reader = self._current_reader()
        rows = plain_rows(indices, reader.count) if reader and reader.whole else None
        selection = None if rows is None else self._select_with(reader, rows)
        return [self[index] for index in indices] if selection is None else selection.samples()

    def _has_stock_items(self) -> bool:
        return type(self).__getitem__ is _STOCK_GETITEM

    def _prepare(self) -> bool:
        reader = self._current_reader() if self._has_stock_items() else None
        return bool(reader and reader.whole) and self.target_transform is None

    def _select(self, rows: Indices) -> Selection | None:
        reader = self._current_reader()
        return None if reader is None else self._select_with(reader, rows)

    def _select_with(self, reader: _Reader, rows: Indices) -> Selection | None:
        if reader.whole is None or self.target_transform is not None:
            return None
        labels = self._labels(rows.tolist()) if reader.labels is None else reader.labels[rows]
        return Selection([(reader.whole, reader.pixels)], None, rows, labels)

    def _labels(self, rows: list[int]) -> list[Any]:
        return [self._label(row) for row in rows]

    def __repr__(self) -> str:
        text = super().__repr__()
        has_all = all(hasattr(self, name) for name in ("data", self._targets_name))
        reader = self._current_reader() if has_all and self._has_stock_items() else None
        if reader is None or self.transform is None:
            return text
        return f"{text}\n    Steps: {summary(reader.runner, reader.form)}"


_STOCK_GETITEM = InMemory.__getitem__


def _as_row(index: Any) -> int:
    """What is no plain integer gets a row out of range, and so is left to torchvision."""
    is_scalar = getattr(index, "shape", None) == ()
    try:
        return operator.index(index) if is_scalar else sys.maxsize
    except TypeError:
        return sys.maxsize
