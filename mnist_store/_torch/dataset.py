"""A dataset for PyTorch's own `DataLoader`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils import data

from mnist_store._api.dataset import Dataset, table_of
from mnist_store._loader.loader import field_names
from mnist_store._loader.recipe import Recipe
from mnist_store._ops.labels import widened
from mnist_store._ops.steps import Augment, Form
from mnist_store._rows.base import Array, Indices, Rows, owned
from mnist_store._rows.composing import subset
from mnist_store._rows.memory import ArrayRows
from mnist_store._table import images as image_views
from mnist_store._table.indexing import is_integer, row_numbers
from mnist_store._torch import workers
from mnist_store._torch.batching import WholeBatches, plain_rows
from mnist_store._torch.matching import Matcher, as_picture, is_all_torchvision, random_key
from mnist_store._torch.samples import Samples


class TorchDataset(data.Dataset[Any]):
    """A map-style dataset of tensors. Under a stock `DataLoader` it reads whole batches at once.

    An item is `(image, label)`, or the image alone if there are no labels.

    Args:
        ds: One split.
        transform: Applied to each image. torchvision's steps run on whole batches instead, as
            `repr` shows. One made of torchvision's steps alone gets the channels first.
        target_transform: Applied to each label.
        pil: Hand `transform` a Pillow image and give plain numbers as labels, as torchvision does.
        augment: Steps of `mnist_store.augment`, drawn from PyTorch's generator. They come before
            `transform`.
        fields: Give each item a last member: a dict with these fields' values.

    >>> from mnist_store.torch import TorchDataset
    >>> image, label = TorchDataset(mnist_store.fetch("sample")["train"].channels_first())[0]
    >>> image.shape, label
    (torch.Size([1, 28, 28]), tensor(5))
    """

    def __init__(
        self,
        ds: Dataset,
        transform: Callable[[Any], Any] | None = None,
        *,
        target_transform: Callable[[Any], Any] | None = None,
        pil: bool = False,
        augment: "Augment | None" = None,
        fields: Sequence[str] | None = None,
    ) -> None:
        if not isinstance(ds, Dataset):
            raise TypeError(f"TorchDataset takes one split, such as store['train'], not {ds!r}.")
        if not pil and table_of(ds).channel_axis == 2 and is_all_torchvision(transform):
            ds = ds.channels_first()  # where torchvision takes a tensor's channels to be
        self._fields = None if fields is None else field_names(table_of(ds), fields)
        self._dataset, self._columns = ds, table_of(ds).only(self._fields or ())
        self._transform, self._target_transform, self._pil = transform, target_transform, pil
        self._recipe, self._matcher = Recipe(self._columns, augment), Matcher()
        table = self._columns
        self._is_bytes = table.images.dtype == np.uint8 and image_views.is_pictures(table)
        if pil and not (
            self._is_bytes
            and table.image_shape[2:] in ((), (1,), (3,), (4,))
            and table.channel_axis != 0
        ):
            raise ValueError(
                f"pil=True needs grey or colour bytes with their channels last, and this has "
                f"{table.summary()}. Leave normalize() and channels_first() to the transform."
            )

    @property
    def targets(self) -> torch.Tensor | None:
        """All the labels."""
        labels = self._dataset.labels
        return None if labels is None else torch.from_numpy(np.array(widened(np.asarray(labels))))

    @property
    def classes(self) -> list[str] | None:
        """The name of each label from 0, as torchvision's datasets have them."""
        names = self._dataset.classes
        return [names.get(n, str(n)) for n in range(max(names) + 1)] if names else None

    @property
    def _form(self) -> Form | None:
        """What the transform is given, if it can go over whole batches."""
        if self._is_bytes and (self._pil or self._columns.channel_axis == 0):
            return "picture" if self._pil else "bytes"
        return None

    def __repr__(self) -> str:
        table, runs = self._columns, "the transform one by one"
        if self._form:
            form = self._form, table.image_shape, table.channel_axis
            runs = self._matcher.describe(self._transform, *form)
        return f"<TorchDataset: {table.summary()}{f'; {runs}' if self._transform else ''}>"

    def __getstate__(self) -> dict[str, Any]:
        workers.check_functions(
            self._columns, self._recipe.function, self._transform, self._target_transform
        )
        return vars(self)

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: Any) -> Any:
        index = index.tolist() if isinstance(index, torch.Tensor) else index
        if not is_integer(index):
            rows = np.arange(*index.indices(len(self))) if isinstance(index, slice) else index
            batch = data.default_collate(self._samples(row_numbers(rows, len(self))))
            return batch if self._columns.labels is None and not self._fields else tuple(batch)
        if self._recipe.is_random or self._fields is not None:
            return self._samples(row_numbers([index], len(self)), is_alone=True)[0]
        image, label = self._dataset[index]
        if label is not None:
            stored = self._columns.columns["labels"].dtype
            label = np.asarray(label, np.int64 if stored.kind in "iu" else stored)
        return self._item(image, label)

    @WholeBatches
    def __getitems__(self, indices: Sequence[int]) -> Sequence[Any]:
        if (rows := plain_rows(indices, length := len(self))) is None:
            rows = row_numbers(np.array(indices), length)
        samples: Sequence[Any] = self._samples(rows)
        return samples

    def _samples(self, rows: Indices, is_alone: bool = False) -> Any:
        key = random_key() if self._recipe.is_random else 0
        pictures, labels = self._read(rows, key)
        items = self._items(pictures, labels) if is_alone else self._batch(pictures, labels)
        if self._fields is None:
            return items
        values = {name: self._columns.columns[name].take(rows) for name in self._fields}
        moved = {n: self._recipe.moved(n, v, np.arange(len(rows)), key) for n, v in values.items()}
        columns = [
            v.tolist() if v.dtype.kind == "T" else torch.from_numpy(owned(v))
            for v in moved.values()
        ]
        dicts = [{n: v[at] for n, v in zip(moved, columns, strict=True)} for at in range(len(rows))]
        return [
            (*([item] if labels is None else item), d) for item, d in zip(items, dicts, strict=True)
        ]

    def _batch(self, pictures: Rows, labels: Array | None) -> Any:
        if self._transform is None and not self._pil:
            images = torch.from_numpy(owned(pictures.span(0, len(pictures))))
        elif self._form and pictures.dtype == np.uint8 and self._recipe.function is None:
            axis = (
                self._columns.channel_axis if self._form == "bytes" else self._recipe.picture_axis
            )
            with _explained(self._pil):
                images = self._matcher.run(self._transform, self._form, pictures, axis)
        else:
            return self._items(pictures, labels)
        if isinstance(images, list):
            return (
                images if labels is None else [*zip(images, map(self._label, labels), strict=True)]
            )
        if labels is None:
            return list(images.unbind())
        if self._target_transform is not None:
            return Samples.of(images, [self._label(label) for label in labels])
        return Samples.of(images, torch.from_numpy(owned(labels)), self._pil and labels.ndim == 1)

    def _read(self, rows: Indices, key: int) -> tuple[Rows, Array | None]:
        table, recipe = self._columns, self._recipe
        labels = None if table.labels is None else widened(table.labels.take(rows))
        if recipe.pictures is table.images and not recipe.is_random:
            return subset(table.images, rows), labels
        images, labels = recipe.batch(subset(recipe.pictures, rows), labels, key)
        return _Fresh(images), labels

    def _items(self, pictures: Rows, labels: Array | None) -> list[Any]:
        images = pictures.span(0, len(pictures))
        return [
            self._item(image, None if labels is None else labels[n])
            for n, image in enumerate(images)
        ]

    def _item(self, pixels: Array, label: Any) -> Any:
        image = as_picture(pixels) if self._pil else torch.from_numpy(owned(np.asarray(pixels)))
        with _explained(self._pil):
            image = image if self._transform is None else self._transform(image)
        return image if label is None else (image, self._label(label))

    def _label(self, value: Any) -> Any:
        label = value.item() if self._pil and not value.ndim else torch.from_numpy(np.array(value))
        return label if self._target_transform is None else self._target_transform(label)


class _Fresh(ArrayRows):
    """A batch that nobody else holds, so that it need not be copied again."""

    def __init__(self, images: Array) -> None:
        super().__init__(images)
        self._stored = images


@contextmanager
def _explained(is_pil: bool) -> Iterator[None]:
    try:
        yield
    except TypeError as error:
        if is_pil or "PIL" not in str(error):
            raise
        raise TypeError(
            f"the transform wants a Pillow image ({error}). Pass pil=True to TorchDataset."
        ) from error
