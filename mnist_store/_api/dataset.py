"""`Dataset`, the public class around a table. The work is done in the layers below."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

import numpy as np

from mnist_store._api.loader import BatchOptions, Loader
from mnist_store._api.lookup import Indexed, lookups
from mnist_store._base.checks import height_and_width, integer
from mnist_store._base.progress import progress_bar
from mnist_store._loader.batch import Batch, FieldBatch, IndexedBatch, IndexedFieldBatch
from mnist_store._loader.loader import FIRST_RANK, ONE_PROCESS
from mnist_store._rows.base import Array, Indices, Rows, owned, separate_rows
from mnist_store._rows.chunked import expect_pass
from mnist_store._rows.views import read_range
from mnist_store._table import class_subsets, indexing, partitions, statistics, subsets
from mnist_store._table import images as image_views
from mnist_store._table import labels as label_views
from mnist_store._table.fingerprint import fingerprint
from mnist_store._table.labels import ClassNames, class_names
from mnist_store._table.lazy import LazyArray
from mnist_store._table.table import IMAGES, Table, check_field_name
from mnist_store._table.user_arrays import as_immutable_rows
from mnist_store._transforms.fits import Fit, checked_fit
from mnist_store._transforms.labels import widened
from mnist_store._transforms.steps import Augment

if TYPE_CHECKING:
    from PIL.Image import Image


class Dataset(Indexed):
    """Images with their labels and fields. Immutable, and safe among threads and processes.

    Get one from `open`, `open_pair`, `fetch`, `Dataset.from_arrays` or `Dataset.from_iterable`.
    An integer index gives `(image, label)`. A slice, a list of rows or a mask gives a `Batch`.
    The methods that return a dataset are lazy views, which copy nothing.

    >>> train = mnist_store.fetch("sample")["train"]
    >>> image, label = train[0]
    >>> len(train), image.shape, label
    (1000, (28, 28), 5)
    """

    def __init__(self, table: Table) -> None:
        self._table = table
        self._row_at, self._image_at, self._label_at = lookups(table)

    @classmethod
    def from_arrays(
        cls,
        images: Any,
        labels: Any = None,
        *,
        classes: ClassNames = None,
        fields: Mapping[str, Any] | None = None,
    ) -> "Dataset":
        """A dataset over arrays that you have. Lazy and mapped arrays stay where they are.

        An array in memory is copied, so that you can go on changing yours. One of over 256 MiB is
        not copied, but made read-only. `with_labels` and `with_fields` do the same.

        Args:
            images: Numbers, one image a row: a NumPy, Zarr, Dask or h5py array, or one of ours.
            labels: Numbers or texts, one a row. Texts are numbered from 0 in sorted order.
            classes: The name of each label, as a list or as a mapping from label to name.
            fields: Other arrays by name, as for `with_fields`.

        Raises:
            ValueError: The arrays differ in length.

        >>> pets = mnist_store.Dataset.from_arrays(np.zeros((3, 8, 8)), ["dog", "cat", "dog"])
        >>> pets.labels.tolist(), pets.classes
        ([1, 0, 1], {0: 'cat', 1: 'dog'})
        """
        bare = cls(Table({IMAGES: as_immutable_rows("images", images)}))
        return bare.with_labels(labels, classes=classes).with_fields(**fields or {})

    @classmethod
    def from_iterable(cls, items: Iterable[Any], *, classes: ClassNames = None) -> "Dataset":
        """Stream images to the cache and map them. The files go when the dataset does.

        Args:
            items: Images, `(image, label)` pairs, or dicts such as `{"image": ..., "label": 3}`
                whose other keys become fields, from a generator or a map-style dataset. An image
                is an array, a Pillow image or a tensor. All have one shape and type.
            classes: The name of each label, as for `from_arrays`. By default, those that a
                Hugging Face dataset has.

        Raises:
            ValueError: There are no items, or one is unlike the first.

        >>> pairs = ((np.full((8, 8), n, "uint8"), n % 2) for n in range(5))
        >>> mnist_store.Dataset.from_iterable(pairs)
        <Dataset: 5 images, 8x8 uint8, int64 labels>
        """
        from mnist_store._formats.iterable import streamed

        return cls(streamed(items, class_names(classes)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self._table,)

    def __len__(self) -> int:
        return len(self._table)

    def _read(self, key: Any) -> tuple[Array, Any]:
        if indexing.is_integer(key):
            row = indexing.row_number(int(key), len(self))
            row = row if self._row_at is None else self._row_at[row]
            return self._image_at[row], self._label_at[row]
        images, labels = self._table.images, self._table.labels
        chosen = self._chosen(key)
        if labels is None:
            return Batch(_values_at(images, chosen), None)
        return Batch(_values_at(images, chosen), widened(_values_at(labels, chosen)))

    def __iter__(self) -> Iterator[tuple[Array, Any]]:
        images, labels = self._table.images, self._table.labels
        expect_pass([images] if labels is None else [images, labels], len(self), False)
        each_image = (image for piece in images.pieces() for image in separate_rows(piece))
        each_label = repeat(None, len(self)) if labels is None else label_views.each(labels)
        yield from zip(each_image, each_label, strict=True)

    def __repr__(self) -> str:
        return f"<Dataset: {self._table.summary()}>"

    def _repr_html_(self) -> str:
        from mnist_store._render.notebook import as_html

        return as_html("Dataset", self._table)

    @property
    def images(self) -> LazyArray:
        """All images, as a lazy array."""
        return LazyArray(self._table.images)

    @property
    def labels(self) -> LazyArray | Any:
        """All labels in their stored type, as a lazy array, or `None`."""
        # `Any` stands for `None`, so that type checkers demand no test before each use.
        return None if self._table.labels is None else LazyArray(self._table.labels)

    @property
    def fields(self) -> Mapping[str, LazyArray]:
        """What else is known of each row, such as a picture's `path`: lazy arrays by name."""
        return MappingProxyType(
            {name: LazyArray(rows) for name, rows in self._table.fields.items()}
        )

    @property
    def classes(self) -> dict[int, str] | None:
        """The name of each label value, if the source gives names."""
        return None if self._table.classes is None else dict(self._table.classes)

    @property
    def indices(self) -> Indices:
        """A subset's row numbers in the dataset that it was chosen from, or else 0, 1, 2, ...

        >>> train = mnist_store.fetch("sample")["train"]
        >>> train.select([7, 3, 5]).select([1, 2]).normalize().indices.tolist()
        [1, 2]
        """
        chosen = self._table.indices
        return np.arange(len(self)) if chosen is None else owned(chosen.span(0, len(self)))

    @overload
    def batches(
        self,
        batch_size: int,
        *,
        with_indices: Literal[False] = False,
        fields: None = None,
        **options: Unpack[BatchOptions],
    ) -> Loader[Batch]: ...
    @overload
    def batches(
        self,
        batch_size: int,
        *,
        with_indices: Literal[True],
        fields: None = None,
        **options: Unpack[BatchOptions],
    ) -> Loader[IndexedBatch]: ...
    @overload
    def batches(
        self,
        batch_size: int,
        *,
        with_indices: Literal[False] = False,
        fields: Sequence[str],
        **options: Unpack[BatchOptions],
    ) -> Loader[FieldBatch]: ...
    @overload
    def batches(
        self,
        batch_size: int,
        *,
        with_indices: Literal[True],
        fields: Sequence[str],
        **options: Unpack[BatchOptions],
    ) -> Loader[IndexedFieldBatch]: ...
    @overload
    def batches(
        self,
        batch_size: int,
        *,
        with_indices: bool = False,
        fields: Sequence[str] | None = None,
        **options: Unpack[BatchOptions],
    ) -> Loader[Any]: ...
    def batches(
        self,
        batch_size: int,
        *,
        shuffle: bool | Literal["block"] = False,
        seed: int | None = None,
        epoch: int = 0,
        drop_last: bool = False,
        rank: int = FIRST_RANK,
        world_size: int = ONE_PROCESS,
        augment: "Augment | None" = None,
        with_indices: bool = False,
        block_rows: int | None = None,
        window_blocks: int | None = None,
        fields: Sequence[str] | None = None,
        weights: Any = None,
        epoch_size: int | None = None,
        sampler: Callable[[int], Any] | None = None,
    ) -> Loader[Any]:
        """A loader of fresh, writable batches, in bounded memory. Each pass is the next epoch.

        Args:
            batch_size: Rows in a batch, for each rank.
            shuffle: `True` is a full shuffle. `"block"` shuffles runs of rows and then the rows of
                many runs, which is much faster when the data is larger than memory or far away.
            seed: Fixes the order and the augmentation. Without it, one is drawn.
            epoch: The epoch of the first pass.
            drop_last: Leave out a last batch that would be short.
            rank: Which of the `world_size` processes this is.
            world_size: How many processes share each epoch. They need the same `seed`. If it
                is left out, a `TorchLoader` that shuffles follows `torch.distributed`.
            augment: A step of `mnist_store.augment` or of torchvision, a list of them, or `Views`.
                A function `(images, rng)` may stand alone or end the list, and gets the batch.
            with_indices: Give each batch the member `indices`, its rows' numbers.
            block_rows: For `"block"`, the rows in a run.
            window_blocks: For `"block"`, the runs that are mixed together.
            fields: Give each batch a last member, `fields`: a dict with these fields' values.
            weights: `"balanced"`, or a weight for each row. Rows are then drawn with replacement,
                which needs `shuffle=True`.
            epoch_size: How many rows are drawn in an epoch. By default as many as there are.
            sampler: In place of `shuffle`, a function from an epoch's number to its row numbers.
                For ranks and for resuming, it must give the same rows whenever it is asked.

        Raises:
            ValueError: The settings cannot be met, such as more ranks than rows.

        >>> train = mnist_store.fetch("sample")["train"]
        >>> [len(labels) for images, labels in train.batches(400, shuffle=True)]
        [400, 400, 200]
        """
        return Loader(
            self._table,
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
            fields=fields,
            weights=weights,
            epoch_size=epoch_size,
            sampler=sampler,
        )

    def select(self, rows: slice | Sequence[int] | Array) -> "Dataset":
        """A subset.

        Args:
            rows: A slice, a list of row numbers in any order, or a mask.

        >>> train = mnist_store.fetch("sample")["train"]
        >>> train.select(train.labels == 7).labels[:3].tolist()
        [7, 7, 7]
        """
        return Dataset(self._table.select(self._chosen(rows)))

    def select_classes(self, classes: Iterable[int | str], *, renumber: bool = True) -> "Dataset":
        """The rows of some classes, in file order.

        Args:
            classes: Their names or their labels.
            renumber: Make the labels 0, 1, ... in the order given. The names follow, and classes
                that had none are named by their former labels.

        Raises:
            ValueError: There is no such class.

        >>> pair = mnist_store.fetch("sample")["train"].select_classes([7, 1])
        >>> pair.classes, pair.labels[:4].tolist()
        ({0: '7', 1: '1'}, [1, 1, 1, 1])
        """
        return Dataset(class_subsets.select_classes(self._table, classes, renumber))

    def partition(
        self,
        n: int,
        *,
        alpha: float | None = None,
        classes_each: int | None = None,
        groups: Any = None,
        min_rows: int = 1,
        seed: int = 0,
    ) -> list["Dataset"]:
        """Subsets for federated clients, which share no row and leave none out.

        By default they are even and random. Each is in file order.

        Args:
            n: How many.
            alpha: Share out each class by a draw from a Dirichlet distribution. At 0.1 most of a
                client's rows are of a few classes, and at 100 all clients are nearly alike.
            classes_each: Give each client rows of exactly so many classes.
            groups: A field's name, or a value for each row, such as its writer. Each group goes
                whole to one client.
            min_rows: The least that a client gets. Larger clients give up rows to make it so.
            seed: Fixes the result, on any machine.

        Raises:
            ValueError: There are too few rows, classes or groups.

        >>> clients = mnist_store.fetch("sample")["train"].partition(5, classes_each=2)
        >>> [len(np.unique(client.labels)) for client in clients], sum(map(len, clients))
        ([2, 2, 2, 2, 2], 1000)
        """
        tables = partitions.partition(self._table, n, alpha, classes_each, groups, min_rows, seed)
        return [Dataset(table) for table in tables]

    def split(
        self,
        at: int | float,
        *,
        shuffle: bool = False,
        stratify: bool = False,
        seed: int = 0,
        groups: Any = None,
    ) -> tuple["Dataset", "Dataset"]:
        """Two subsets that share no row, each in file order.

        Args:
            at: The size of the first, as a count or a fraction.
            shuffle: Choose the rows at random, instead of taking the first ones.
            stratify: Keep each class in proportion.
            seed: Fixes the choice that `shuffle` makes.
            groups: A field's name, or a value for each row. No group lies on both sides, so the
                sizes come only as near as whole groups allow.

        >>> train, validation = mnist_store.fetch("sample")["train"].split(0.9, shuffle=True)
        >>> len(train), len(validation)
        (900, 100)
        """
        first, second = subsets.split(self._table, at, shuffle, stratify, seed, groups)
        return Dataset(first), Dataset(second)

    def folds(
        self,
        k: int,
        *,
        shuffle: bool = False,
        stratify: bool = False,
        groups: Any = None,
        seed: int = 0,
    ) -> list[tuple["Dataset", "Dataset"]]:
        """Pairs `(train, validation)` for cross-validation. Each row validates exactly once.

        Args:
            k: How many pairs, 2 or more.
            shuffle, stratify, groups, seed: As for `split`.

        >>> folds = mnist_store.fetch("sample")["train"].folds(5, shuffle=True, stratify=True)
        >>> [len(validation) for train, validation in folds]
        [200, 200, 200, 200, 200]
        """
        pairs = subsets.folds(self._table, k, shuffle, stratify, seed, groups)
        return [(Dataset(train), Dataset(validation)) for train, validation in pairs]

    def with_labels(self, labels: Any, *, classes: ClassNames = None) -> "Dataset":
        """The same images and fields with other labels.

        Args:
            labels: Numbers or texts, one a row, or `None` for no labels. Texts keep the numbers
                that the classes give them, or else count from 0 in sorted order.
            classes: Other class names. Without them, the names stay.

        >>> train = mnist_store.fetch("sample")["train"]
        >>> train.with_labels(train.labels % 2, classes=["even", "odd"])[0][1]
        1
        """
        rows = None if labels is None else as_immutable_rows("labels", labels, text=True)
        return Dataset(label_views.with_labels(self._table, rows, class_names(classes)))

    def with_fields(self, /, **arrays: Any) -> "Dataset":
        """Add, replace or remove fields.

        Args:
            **arrays: For each name, one entry a row: numbers of any shape, or a text. `None`
                removes the field.

        >>> train = mnist_store.fetch("sample")["train"].with_fields(writer=np.arange(1000) // 10)
        >>> int(train.select([999]).fields["writer"][0])
        99
        """
        changes: dict[str, Rows | None] = {}
        for name, values in arrays.items():
            check_field_name(name)
            changes[name] = None if values is None else as_immutable_rows(name, values, text=True)
        return Dataset(self._table.with_columns(changes))

    def normalize(
        self, mean: float | Sequence[float] = 0.0, std: float | Sequence[float] = 1.0
    ) -> "Dataset":
        """`(x / 255 - mean) / std` in float32. Floats and booleans are not divided by 255.

        Args:
            mean: One number, or one for each channel, on the scale from 0 to 1.
            std: The same, and not zero.

        Raises:
            ValueError: They are plainly for pixels on another scale, as the defaults are for 16-bit
                pictures, or a mean of 33 is for bytes.

        >>> float(mnist_store.fetch("sample")["train"].normalize(0.5, 0.5)[0][0].min())
        -1.0
        """
        return Dataset(image_views.normalize(self._table, mean, std))

    def to_uint8(self) -> "Dataset":
        """Floats from 0 to 1, or booleans, as rounded bytes. Other floats are refused when read.

        >>> mnist_store.Dataset.from_arrays([[0.0, 0.5, 1.0]]).to_uint8()[0][0].tolist()
        [0, 128, 255]
        """
        return Dataset(image_views.to_uint8(self._table))

    def flatten(self) -> "Dataset":
        """Each image as one row of values.

        >>> mnist_store.fetch("sample")["train"].flatten().images.shape
        (1000, 784)
        """
        return Dataset(image_views.flatten(self._table))

    def channels_first(self) -> "Dataset":
        """Images as `(channels, height, width)`. Grey ones and volumes gain a channel.

        >>> mnist_store.fetch("sample")["train"].channels_first().images.shape
        (1000, 1, 28, 28)
        """
        return Dataset(image_views.channels_first(self._table))

    def transpose(self) -> "Dataset":
        """Images with rows and columns swapped, which sets EMNIST upright.

        >>> mnist_store.Dataset.from_arrays(np.zeros((5, 2, 3))).transpose().images.shape
        (5, 3, 2)
        """
        return Dataset(image_views.transpose(self._table))

    def resize(self, size: int | tuple[int, int], *, fit: Fit | None = None) -> "Dataset":
        """Images at another size, within one grey level of Pillow's bilinear filter.

        Args:
            size: `(height, width)`, or one number for a square.
            fit: `"stretch"`; `"crop"` to the middle; `"pad"` with zeros; or `"mnist"`, which finds
                one handwritten character and prepares it as MNIST's were, as grey bytes. Masks
                follow, but `"mnist"` refuses them. The default stretches, and warns if that
                changes the proportions by more than a quarter.

        >>> mnist_store.fetch("sample")["train"].resize((14, 20), fit="pad").images.shape
        (1000, 14, 20)
        >>> page = np.full((1, 90, 120), 230, "uint8")
        >>> page[0, 10:50, 20:24] = 40  # a dark stroke in a corner
        >>> one = mnist_store.Dataset.from_arrays(page).resize(28, fit="mnist").images[0]
        >>> int(one.any(axis=1).sum()), int(one.max()), int(one[0, 0])
        (20, 255, 0)
        """
        size = height_and_width("size", size)
        return Dataset(image_views.resize(self._table, size, checked_fit(fit)))

    def pad(self, pixels: int) -> "Dataset":
        """Images with zeros on every side.

        Args:
            pixels: How many on each side.

        >>> mnist_store.fetch("sample")["train"].pad(2).images.shape
        (1000, 32, 32)
        """
        return Dataset(image_views.pad(self._table, integer("pixels", pixels, 0)))

    def to_rgb(self) -> "Dataset":
        """Grey images with three equal channels. Colour ones stay as they are.

        >>> mnist_store.fetch("sample")["train"].to_rgb().images.shape
        (1000, 28, 28, 3)
        """
        return Dataset(image_views.to_rgb(self._table))

    def one_hot(self, num_classes: int | None = None) -> "Dataset":
        """Labels as float32 rows with a single 1.

        Args:
            num_classes: Their width. By default, as wide as the classes or the whole store need.

        >>> mnist_store.fetch("sample")["train"].one_hot().labels.shape
        (1000, 10)
        """
        return Dataset(label_views.one_hot(self._table, num_classes))

    def label_column(self, k: int) -> "Dataset":
        """One column of 2-D labels. Class names describe column 0, so the others have none.

        Args:
            k: The column's number.

        >>> mnist_store.Dataset.from_arrays(np.zeros((1, 8, 8)), [[7, 1]]).label_column(0)[0][1]
        7
        """
        return Dataset(label_views.label_column(self._table, k))

    def map(
        self,
        images: Callable[[Array], Any] | None = None,
        labels: Callable[[Array], Any] | None = None,
    ) -> "Dataset":
        """Apply your own functions, which must be deterministic and treat each row on its own.

        They run when rows are read, in the thread that reads, and never two calls at once.

        Args:
            images: Gets a batch of images of any length, and returns one row for each.
            labels: The same for labels. The class names are dropped.

        Raises:
            ValueError: A function is seen to mix rows. Reading raises it too, if a function is seen
                to have changed, as a lambda does that uses a loop's variable.

        >>> train = mnist_store.fetch("sample")["train"]
        >>> train.map(lambda x: x[:, ::2, ::2], lambda y: y > 4)
        <Dataset: 1,000 images, 14x14 uint8, bool labels>
        """
        table = self._table if images is None else image_views.mapped(self._table, images)
        return Dataset(table if labels is None else label_views.mapped(table, labels))

    def show(self, rows: Any = None, *, predictions: Any = None) -> "Image":
        """A labelled contact sheet. Normalized images are drawn as they looked before.

        A subset's rows are captioned with their numbers in the source.

        Args:
            rows: A row, or rows as for `select`: at most 2,500. By default the first 40.
            predictions: A class, its name, or a score for each class, for every row of the
                dataset or else for every row shown; or a field's name. Wrong ones are marked,
                and without labels all are shown.

        Raises:
            ValueError: There are no rows or too many, or the predictions do not fit.

        >>> mnist_store.fetch("sample")["test"].show([0, 1], predictions=[7, 3]).save("two.png")
        """
        from mnist_store._render import sheet

        rows = slice(sheet.USUALLY_SHOWN) if rows is None else rows
        chosen = self._chosen([rows] if indexing.is_integer(rows) else rows)
        sheet.check_count(len(chosen), len(self))
        shown = np.asarray(chosen)
        numbers = image_views.source_rows(self._table, shown)
        return sheet.sheet(self._table, shown, predictions, numbers)

    def fingerprint(self) -> str:
        """A SHA-256 of the values, types, class names and fields, whatever they are stored in.

        >>> len(mnist_store.fetch("sample")["test"].fingerprint())
        64
        """
        return fingerprint(self._table)

    def stats(self) -> statistics.Stats:
        """Read everything once, for `count`, `class_counts`, and each channel's `mean` and `std`.

        >>> train = mnist_store.fetch("sample")["train"]
        >>> stats = train.stats()
        >>> round(train.normalize(stats.mean, stats.std).stats().std[0], 4)
        1.0
        """
        return statistics.stats(self._table)

    def embed(
        self, model: str | os.PathLike[str], *, size: int | tuple[int, int] | None = None
    ) -> LazyArray:
        """A pretrained vision model's embedding of each image, in float32, for `with_fields`.

        It needs the extra `models`, and uses a GPU if there is one. Each picture's embedding is
        cached, so a stopped run goes on, and other labels or a subset cost nothing.

        Args:
            model: A name on Hugging Face, or a folder with such a model's files.
            size: The `(height, width)` that the model sees. By default a square of three times
                the pictures' side, from 96 to 224.

        >>> train = mnist_store.fetch("sample")["train"]
        >>> train.embed("timm/convnext_tiny.fb_in22k").shape  # doctest: +SKIP
        (1000, 768)
        """
        from mnist_store._audit.embeddings import Embedder

        sides = None if size is None else height_and_width("size", size)
        embedder = Embedder(model, [self._table], sides)
        with progress_bar("Embedding", self._table.images.nbytes, True) as advance:
            return LazyArray(embedder.embed(self._table, advance))

    def to_dask(self) -> tuple[Any, Any]:
        """Lazy Dask arrays of the images and the labels, cut on the source's chunk boundaries.

        >>> images, labels = mnist_store.fetch("sample")["train"].to_dask()
        >>> int(labels.max().compute())
        9
        """
        from mnist_store._table.dask_arrays import as_dask

        return as_dask(self._table)

    def _chosen(self, key: Any) -> Any:
        count = len(self)
        return range(count)[key] if isinstance(key, slice) else indexing.row_numbers(key, count)


def _values_at(rows: Rows, chosen: range | Indices) -> Array:
    return read_range(rows, chosen) if isinstance(chosen, range) else rows.take(chosen)


def table_of(dataset: Dataset) -> Table:
    """A dataset's table, for the modules that take a dataset from the user."""
    return dataset._table
