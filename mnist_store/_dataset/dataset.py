"""Dataset: images and labels, looked up by index, with lazy views."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, overload

import numpy as np

from mnist_store._base.text import counted, dimensions
from mnist_store._dataset import splitting
from mnist_store._dataset.lookup import image_lookup, label_lookup
from mnist_store._loader.batch import Batch, widened
from mnist_store._loader.epoch import Augment
from mnist_store._loader.loader import Loader
from mnist_store._ops import views as transforms
from mnist_store._rows.base import Array, Rows
from mnist_store._rows.views import Transformed, read_range, subset, transformed
from mnist_store._table import indexing as checks
from mnist_store._table.lazy import LazyArray, as_rows
from mnist_store._table.traits import Traits, class_names


class Dataset:
    """Images with their labels. Immutable, and safe to share among threads and processes.

    Get one from `open`, `open_pair`, `fetch` or `Dataset.from_arrays`.
    """

    def __init__(self, images: Rows, labels: Rows | None, traits: Traits) -> None:
        self._images, self._labels, self._traits = images, labels, traits
        self._image_at = image_lookup(images)
        self._label_at = label_lookup(labels)

    @classmethod
    def from_arrays(
        cls,
        images: Any,
        labels: Any = None,
        *,
        classes: Mapping[int, str] | Sequence[str] | None = None,
    ) -> "Dataset":
        """A dataset over arrays that you have. Nothing is copied, and lazy arrays stay lazy."""
        image_rows = as_rows("images", images)
        if labels is None:
            return cls(image_rows, None, Traits(class_names(classes)))
        label_rows = as_rows("labels", labels)
        if len(image_rows) != len(label_rows):
            raise ValueError(
                f"there are {counted(len(image_rows), 'image')} but "
                f"{counted(len(label_rows), 'label')}. Pass one label for each image."
            )
        return cls(image_rows, label_rows, Traits(class_names(classes), (label_rows,)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self._images, self._labels, self._traits)

    def __len__(self) -> int:
        return self._images.shape[0]

    @overload
    def __getitem__(self, key: int | np.integer[Any]) -> tuple[Array, Any]: ...
    @overload
    def __getitem__(self, key: slice | Sequence[int] | Array) -> Batch: ...
    def __getitem__(self, key: Any) -> tuple[Array, Any]:
        if type(key) is int or isinstance(key, np.integer):
            try:
                return self._image_at[key], self._label_at[key]
            except (IndexError, OverflowError):
                checks.row_number(int(key), len(self))
                raise
        if checks.is_integer(key):
            return self[int(key)]
        if isinstance(key, slice):
            chosen = range(len(self))[key]
            images = read_range(self._images, chosen)
            labels = None if self._labels is None else read_range(self._labels, chosen)
        else:
            indices = checks.row_numbers(key, len(self))
            images = self._images.take(indices)
            labels = None if self._labels is None else self._labels.take(indices)
        return Batch(images, None if labels is None else widened(labels))

    def __iter__(self) -> Iterator[tuple[Array, Any]]:
        for images, labels in self.batches(min(256, self._images.rows_in(2**20))):
            if labels is None or labels.ndim == 1:
                labels = [None] * len(images) if labels is None else labels.tolist()
            yield from zip(images, labels, strict=True)

    def __repr__(self) -> str:
        return f"<Dataset: {self._summary()}>"

    def _summary(self) -> str:
        images, labels = self._images, self._labels
        text = f"{counted(len(self), 'image')}, {dimensions(images.shape[1:])} {images.dtype}"
        if labels is None:
            return f"{text}, no labels"
        width = f"{dimensions(labels.shape[1:])} " if labels.shape[1:] else ""
        return f"{text}, {width}{labels.dtype} labels"

    def _repr_html_(self) -> str:
        from mnist_store._dataset.notebook import as_html

        return as_html("Dataset", self._summary(), self._images, self._labels, self._traits)

    @property
    def images(self) -> LazyArray:
        return LazyArray(self._images)

    @property
    def labels(self) -> LazyArray | None:
        return None if self._labels is None else LazyArray(self._labels)

    @property
    def classes(self) -> dict[int, str] | None:
        """The name of each label value, if the source gives names."""
        return None if self._traits.classes is None else dict(self._traits.classes)

    def batches(
        self,
        batch_size: int,
        *,
        shuffle: bool | Literal["block"] = False,
        seed: int | None = None,
        epoch: int = 0,
        drop_last: bool = False,
        rank: int = 0,
        world_size: int = 1,
        augment: Augment | None = None,
        with_indices: bool = False,
        block_rows: int | None = None,
        window_blocks: int | None = None,
    ) -> Loader:
        """A loader of fresh, writable batches, in bounded memory.

        `shuffle=True` is a full shuffle. `"block"` shuffles runs of rows and then the rows of many
        runs, which is much faster when the data is larger than memory or far away.
        """
        return Loader(
            self._images,
            self._labels,
            batch_size,
            shuffle=shuffle,
            seed=seed,
            epoch=epoch,
            drop_last=drop_last,
            rank=rank,
            world_size=world_size,
            augment=augment,
            with_indices=with_indices,
            block_rows=block_rows,
            window_blocks=window_blocks,
        )

    def select(self, rows: slice | Sequence[int] | Array) -> "Dataset":
        """The rows named by a slice, by indices or by a mask."""
        count = len(self)
        chosen = range(count)[rows] if isinstance(rows, slice) else checks.row_numbers(rows, count)
        labels = None if self._labels is None else subset(self._labels, chosen)
        return Dataset(subset(self._images, chosen), labels, self._traits)

    def split(
        self, at: int | float, *, shuffle: bool = False, stratify: bool = False, seed: int = 0
    ) -> tuple["Dataset", "Dataset"]:
        """Two subsets, each in file order. `at`, a count or a fraction, sizes the first."""
        count = splitting.first_count(at, len(self))
        if not (shuffle or stratify):
            return self.select(slice(count)), self.select(slice(count, None))
        labels = self._class_labels("stratify").span(0, len(self)).ravel() if stratify else None
        key = checks.integer("seed", seed) if shuffle else None
        mask = splitting.first_mask(count, len(self), key, labels)
        return self.select(mask), self.select(~mask)

    def normalize(
        self, mean: float | Sequence[float] = 0.0, std: float | Sequence[float] = 1.0
    ) -> "Dataset":
        """`(x / 255 - mean) / std` in float32. Float images are not divided by 255 again."""
        shift = self._traits.per_channel("mean", mean, self._images.shape[1:])
        scale = self._traits.per_channel("std", std, self._images.shape[1:])
        if not scale.all():
            raise ValueError("std must not be zero.")
        return self._with_images(
            transforms.normalize,
            mean=shift if shift.any() else None,
            std=scale if (scale != 1).any() else None,
        )

    def to_uint8(self) -> "Dataset":
        """Floats from 0 to 1 as rounded bytes. Other values are refused when they are read."""
        return self if self._images.dtype == np.uint8 else self._with_images(transforms.to_uint8)

    def flatten(self) -> "Dataset":
        """Each image as one row of values."""
        return self._with_images(transforms.reshape, row_shape=(math.prod(self._images.shape[1:]),))

    def channels_first(self) -> "Dataset":
        """Images as `(channels, height, width)`. Grey ones gain a channel."""
        row_shape = self._picture_shape("channels_first")
        axis = self._traits.channel_axis(row_shape)
        if axis is None or row_shape[axis] > 4:
            view = self._with_images(transforms.reshape, row_shape=(1, *row_shape))
        else:
            view = self._with_images(transforms.move_axis, source=axis + 1, destination=1)
        return Dataset(view._images, self._labels, replace(self._traits, channels_first=True))

    def transpose(self) -> "Dataset":
        """Images with rows and columns swapped, which sets EMNIST upright."""
        height = 2 if self._traits.channel_axis(self._picture_shape("transpose")) == 0 else 1
        return self._with_images(transforms.move_axis, source=height, destination=height + 1)

    def one_hot(self, num_classes: int | None = None) -> "Dataset":
        """Labels as float32 rows, by default as wide as the classes or the whole store need."""
        labels = self._class_labels("one_hot")
        width = self._traits.class_count() if num_classes is None else num_classes
        encode = partial(transforms.one_hot, width=checks.integer("num_classes", width, 1))
        return Dataset(
            self._images, transformed(labels, encode), replace(self._traits, all_labels=())
        )

    def label_column(self, k: int) -> "Dataset":
        """One column of 2-D labels. Class names describe column 0, so the others have none."""
        if self._labels is None or len(self._labels.shape) != 2:
            raise ValueError(f"label_column needs 2-D labels, and this has {self._summary()}.")
        width = self._labels.shape[1]
        if not -width <= checks.integer("k", k) < width:
            raise IndexError(f"there is no label column {k}: the labels have {width}.")
        pick = partial(transforms.column, index=k)
        labels = transformed(self._labels, pick)
        alike = [rows for rows in self._traits.all_labels if rows.shape[1:] == (width,)]
        traits = replace(
            self._traits,
            classes=self._traits.classes if k % width == 0 else None,
            all_labels=tuple(transformed(rows, pick) for rows in alike) or (labels,),
        )
        return Dataset(self._images, labels, traits)

    def map(
        self,
        images: Callable[[Array], Any] | None = None,
        labels: Callable[[Array], Any] | None = None,
    ) -> "Dataset":
        """Apply functions to batches. They must be deterministic and treat each row on its own."""
        image_rows, label_rows, traits = self._images, self._labels, self._traits
        if images is not None:
            image_rows = transforms.mapped(image_rows, images)
            if image_rows.shape[:2] != self._images.shape[:2]:
                traits = replace(traits, channels_first=False)
        if labels is not None:
            if label_rows is None:
                raise ValueError("this dataset has no labels to map.")
            alike = [r for r in traits.all_labels if r.shape[1:] == label_rows.shape[1:]]
            # Widened as in a batch, so that arithmetic on byte labels cannot wrap.
            label_rows = own = transforms.mapped(transformed(label_rows, widened), labels)
            all_labels = tuple(
                Transformed(transformed(rows, widened), own.function, own.shape[1:], own.dtype)
                for rows in alike
            )
            traits = replace(traits, classes=None, all_labels=all_labels or (own,))
        return Dataset(image_rows, label_rows, traits)

    def to_dask(self) -> tuple[Any, Any]:
        """Lazy Dask arrays of the images and the labels, cut on the source's chunk boundaries."""
        from mnist_store._dataset.dask_arrays import as_dask

        return as_dask(self._images, self._labels)

    def _arrays(self) -> dict[str, Rows]:
        return {"images": self._images} | ({} if self._labels is None else {"labels": self._labels})

    def _with_images(self, function: Callable[..., Array], **options: Any) -> "Dataset":
        images = transformed(self._images, partial(function, **options))
        return Dataset(images, self._labels, self._traits)

    def _picture_shape(self, verb: str) -> tuple[int, ...]:
        if len(self._images.shape) < 3:
            raise ValueError(
                f"{verb} needs images with a height and a width, and this has {self._summary()}. "
                "Call it before flatten(), or reshape them with map()."
            )
        return self._images.shape[1:]

    def _class_labels(self, verb: str) -> Rows:
        if self._labels is None or math.prod(self._labels.shape[1:]) != 1:
            hint = "" if self._labels is None else " Pick one with label_column()."
            raise ValueError(f"{verb} needs one label a row, and this has {self._summary()}.{hint}")
        return self._labels
