"""Any dataset of ours, for PyTorch's `DataLoader`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch.utils import data

from mnist_store._api.dataset import Dataset, table_of
from mnist_store._loader.loader import field_names
from mnist_store._loader.recipe import Recipe
from mnist_store._rows.base import Array, Indices, owned
from mnist_store._rows.composition import subset
from mnist_store._table import images as image_views
from mnist_store._table.indexing import is_integer, row_numbers
from mnist_store._torch import workers
from mnist_store._torch.explanation import summary
from mnist_store._torch.runner import Runner, current_runner
from mnist_store._torch.segments import Segment, channels_last, run_many
from mnist_store._torch.steps.nodes import Form
from mnist_store._torch.whole_batches import Batchable, Selection, WholeBatches, plain_rows
from mnist_store._transforms.labels import widened
from mnist_store._transforms.steps import Augment
from mnist_store._transforms.torchvision_steps import flattened, name_of

# torchvision's steps that work alike wherever the channels are.
_FOR_ANY_LAYOUT = "ConvertImageDtype", "Identity", "Lambda", "ToDtype", "ToImage", "ToPureTensor"


class _Stored(NamedTuple):
    """Some rows, after `augment` and before the transforms."""

    images: Array
    labels: Array | None
    fields: dict[str, Array]


class TorchDataset(Batchable, data.Dataset[Any]):
    """A map-style dataset of tensors. Under a `DataLoader` it reads whole batches at once.

    An item is `(image, label)`, or the image alone if there are no labels. As on torchvision's
    datasets, you may assign `transform`, `target_transform` and `targets`.

    Args:
        ds: One split.
        transform: Applied to each image. torchvision's steps run in C, as `repr` shows. One made
            of torchvision's steps alone gets the channels first.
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
        self._given, self._pil, self._augment = ds, pil, augment
        self._fields = None if fields is None else field_names(table_of(ds), fields)
        self._targets: torch.Tensor | None = None
        self._runner: Runner | None = None
        self.transform, self.target_transform = transform, target_transform
        table = self._columns
        if pil and not (
            table.images.dtype == np.uint8
            and image_views.is_pictures(table)
            and table.image_shape[2:] in ((), (1,), (3,), (4,))
            and table.channel_axis != 0
        ):
            raise ValueError(
                f"pil=True needs grey or colour bytes with their channels last, and this has "
                f"{table.summary()}. Leave normalize() and channels_first() to the transform."
            )

    @property
    def transform(self) -> Callable[[Any], Any] | None:
        """What is applied to each image."""
        return self._transform

    @transform.setter
    def transform(self, transform: Callable[[Any], Any] | None) -> None:
        ds = self._given
        is_stock = all(name_of(step) not in (None, "Lambda") for step in flattened(transform))
        if is_stock and not self._pil and table_of(ds).channel_axis == 2:
            ds = ds.channels_first()  # where torchvision takes a tensor's channels to be
        self._transform, self._dataset = transform, ds
        self._columns = table_of(ds).only(self._fields or ())
        self._recipe = Recipe(self._columns, self._augment)

    @property
    def targets(self) -> torch.Tensor | None:
        """All the labels. Changes to them reach the items, and never the files."""
        if self._targets is None and self._columns.labels is not None:
            self._targets = torch.tensor(widened(np.asarray(self._dataset.labels)))
        return self._targets

    @targets.setter
    def targets(self, labels: Any) -> None:
        targets = torch.as_tensor(labels)
        if targets.shape[:1] != (len(self),):
            raise ValueError(
                f"targets has shape {tuple(targets.shape)}, and there are {len(self):,} images. "
                "For fewer rows, make a TorchDataset of ds.select(rows)."
            )
        self._targets = targets

    @property
    def classes(self) -> list[str] | None:
        """The name of each label from 0, as torchvision's datasets have them."""
        names = self._dataset.classes
        return [names.get(n, str(n)) for n in range(max(names) + 1)] if names else None

    def __repr__(self) -> str:
        text = self._columns.summary()
        if self._transform is not None:
            form = self._form_of(self._columns.images.span(0, 0))
            text += f"; {summary(self._current_runner(), form)}"
        return f"<TorchDataset: {text}>"

    def __getstate__(self) -> dict[str, Any]:
        workers.check_functions(
            self._columns, self._recipe.function, self._transform, self.target_transform
        )
        return vars(self)

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: Any) -> Any:
        index = index.tolist() if isinstance(index, torch.Tensor) else index
        if not is_integer(index):
            rows = np.arange(*index.indices(len(self))) if isinstance(index, slice) else index
            batch = data.default_collate(self._samples(self._read(row_numbers(rows, len(self)))))
            return tuple(batch) if isinstance(batch, list) else batch
        if self._recipe.is_random or self._fields is not None or self._targets is not None:
            stored = self._read(row_numbers([index], len(self)))
        else:
            image, label = self._dataset[index]
            stored = _Stored(np.asarray(image)[np.newaxis], self._as_labels(label), {})
        return self._items(stored, self._transformed(stored.images), _own_rows)[0]

    def _as_labels(self, label: Any) -> Array | None:
        if label is None:
            return None
        dtype = self._columns.columns["labels"].dtype
        return np.array([label], np.int64 if dtype.kind in "iu" else dtype)

    @WholeBatches
    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        length = len(self)
        rows = plain_rows(indices, length)
        if rows is None:
            rows = row_numbers(np.array(list(indices)), length)
        return self._samples(self._read(rows))

    def _has_stock_items(self) -> bool:
        return type(self).__getitem__ is _STOCK_GETITEM

    def _prepare(self) -> bool:
        self._whole_segment(self._columns.images.span(0, 0))
        is_plain = self._current_runner().is_all_stock and self.target_transform is None
        return is_plain and self._has_stock_items() and self._recipe.function is None

    def _select(self, rows: Indices) -> Selection | None:
        if self._recipe.is_random or self._fields is not None:
            return None
        segment = self._whole_segment(self._columns.images.span(0, 0))
        if segment is None or (labels := self._read_labels(rows)) is None:
            return None
        source = self._source(self._columns.images.take(rows))
        are_integers = labels.ndim == 1 and labels.dtype == np.int64
        chosen = labels if are_integers else list(self._label_values(labels, _views))
        return Selection([(segment, source)], None, np.arange(len(rows)), chosen)

    def _collated(self, rows: Indices) -> Any:
        stored = self._read(rows)
        images = self._stacked(stored.images)
        if images is None:
            return data.default_collate(self._samples(stored))
        members: list[Any] = [images]
        if stored.labels is not None:
            is_float = self._pil and stored.labels.ndim == 1 and stored.labels.dtype.kind == "f"
            members.append(_tensor(stored.labels.astype(float) if is_float else stored.labels))
        if self._fields is not None:
            members.append({name: _collated_field(own) for name, own in stored.fields.items()})
        return members if len(members) > 1 else images

    def _current_runner(self) -> Runner:
        self._runner = current_runner(self._runner, self._transform)
        return self._runner

    def _read_labels(self, rows: Indices) -> Array | None:
        if self._targets is not None:
            return widened(self._targets.numpy()[rows])
        return None if self._columns.labels is None else widened(self._columns.labels.take(rows))

    def _read(self, rows: Indices) -> _Stored:
        table, recipe, labels = self._columns, self._recipe, self._read_labels(rows)
        key = _random_key() if recipe.is_random else 0
        if recipe.pictures is table.images and not recipe.is_random:
            images = table.images.take(rows)
        else:
            images, labels = recipe.batch(subset(recipe.pictures, rows), labels, key)
        fields = {
            name: recipe.moved(name, table.columns[name].take(rows), np.arange(len(rows)), key)
            for name in self._fields or ()
        }
        return _Stored(images, labels, fields)

    def _form_of(self, images: Array) -> Form | None:
        """What the transform is given, if C can read that from the array itself."""
        if images.dtype != np.uint8 or images.ndim not in ((3, 4) if self._pil else (4,)):
            return None
        _, height, width, channels = self._source(images).shape
        return Form("picture" if self._pil else "tensor", False, channels, height, width)

    def _source(self, images: Array) -> Array:
        return channels_last(images) if self._pil else np.moveaxis(images, 1, 3)

    def _whole_segment(self, images: Array) -> Segment | None:
        """A `target_transform` must run between one image's draws and the next one's."""
        form = self._form_of(images) if self.target_transform is None else None
        return None if form is None else self._current_runner().whole_segment(form)

    def _stacked(self, images: Array) -> torch.Tensor | None:
        """The transformed images, if they can be made at once."""
        if self._transform is None and not self._pil and self.target_transform is None:
            return _tensor(images)
        if (segment := self._whole_segment(images)) is None:
            return None
        return run_many([(segment, self._source(images))], None, np.arange(len(images)))

    def _samples(self, stored: _Stored) -> list[Any]:
        images: Iterable[Any]
        if self._transform is None and not self._pil:
            images = _views(stored.images)
        elif len(stored.images) and (segment := self._whole_segment(stored.images)):
            source, rows = self._source(stored.images), np.arange(len(stored.images))
            images = segment.samples(run_many([(segment, source)], None, rows))
        else:
            images = self._transformed(stored.images)
        is_passed_on = self.target_transform is not None
        return self._items(stored, images, _own_rows if is_passed_on else _views)

    def _items(
        self, stored: _Stored, images: Iterable[Any], as_tensors: Callable[[Array], Iterable[Any]]
    ) -> list[Any]:
        """The members are made lazily, so each sample is finished before the next is begun."""
        members = [images]
        if stored.labels is not None:
            labels = self._label_values(stored.labels, as_tensors)
            members.append(map(self.target_transform, labels) if self.target_transform else labels)
        if self._fields is not None:
            columns = {
                name: values.tolist() if values.dtype.kind == "T" else list(as_tensors(values))
                for name, values in stored.fields.items()
            }
            rows = range(len(stored.images))
            members.append([{name: own[row] for name, own in columns.items()} for row in rows])
        return list(zip(*members, strict=True) if len(members) > 1 else images)

    def _label_values(
        self, labels: Array, as_tensors: Callable[[Array], Iterable[Any]]
    ) -> Iterable[Any]:
        return labels.tolist() if self._pil and labels.ndim == 1 else as_tensors(labels)

    def _transformed(self, images: Array) -> Iterator[Any]:
        form = self._form_of(images)
        for row, pixels in enumerate(images):
            runner = self._current_runner()
            segment = None if form is None else runner.first_segment(form)
            with _explained(self._pil):
                if segment is not None:
                    image = runner.run(segment.run(self._source(images), row), segment.stop)
                elif self._pil:
                    image = runner.run(_picture(pixels))
                elif self._columns.channel_axis == 2:
                    image = _with_channels_last(runner.steps, _tensor(pixels))
                else:
                    image = runner.run(_tensor(pixels))
            yield image


_STOCK_GETITEM = TorchDataset.__getitem__


def _random_key() -> int:
    """From PyTorch's generator, which differs between workers and moves on between epochs."""
    return int(torch.empty((), dtype=torch.int64).random_())


def _tensor(values: Any) -> torch.Tensor:
    """In PyTorch's own memory, which unlike NumPy's can be resized."""
    return torch.from_numpy(owned(np.asarray(values))).clone()


def _views(values: Array) -> Iterable[torch.Tensor]:
    return torch.from_numpy(owned(values)).unbind()


def _own_rows(values: Array) -> Iterable[torch.Tensor]:
    return map(_tensor, values)


def _collated_field(values: Array) -> Any:
    return values.tolist() if values.dtype.kind == "T" else _tensor(values)


def _picture(pixels: Array) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels).copy()


def _with_channels_last(steps: list[Any], image: Any) -> Any:
    """Run the steps, but none of torchvision's on a tensor that it would take for another shape."""
    channels = image.shape[-1]
    for step in steps:
        is_last = isinstance(image, torch.Tensor) and image.ndim == 3 and image.shape[2] == channels
        if is_last and image.shape[0] != channels and name_of(step) not in (None, *_FOR_ANY_LAYOUT):
            if name_of(step) in ("ToTensor", "PILToTensor"):
                raise TypeError(f"{name_of(step)} takes a PIL image")
            raise ValueError(
                f"torchvision's {name_of(step)} takes the channels first, and would be given a "
                f"tensor of shape {tuple(image.shape)}. Pass ds.channels_first(), or pil=True."
            )
        image = step(image)
    return image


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
