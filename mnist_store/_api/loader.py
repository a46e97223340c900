"""`Loader`, the public class that `Dataset.batches` returns."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, TypeVar

import numpy as np

from mnist_store._loader.loader import Epochs
from mnist_store._rows.memory import ArrayRows
from mnist_store._table.table import IMAGES, LABELS, Table, channel_side
from mnist_store._transforms.steps import Augment

if TYPE_CHECKING:
    from PIL.Image import Image

BatchKind = TypeVar("BatchKind", covariant=True)


class BatchOptions(TypedDict, total=False):
    """For type checkers: the options of `Dataset.batches` that leave a batch's members the same."""

    shuffle: bool | Literal["block"]
    seed: int | None
    epoch: int
    drop_last: bool
    rank: int
    world_size: int
    augment: "Augment | None"
    block_rows: int | None
    window_blocks: int | None
    weights: Any
    epoch_size: int | None
    sampler: Callable[[int], Any] | None


class Loader(Epochs, Generic[BatchKind]):
    """Batches of a dataset, made by `Dataset.batches`. Each `for` pass is the next epoch.

    >>> loader = mnist_store.fetch("sample")["train"].batches(256, shuffle=True, seed=0)
    >>> len(loader), sum(len(labels) for images, labels in loader)
    (4, 1000)
    """

    if TYPE_CHECKING:

        def __iter__(self) -> Iterator[BatchKind]: ...

    def show(self) -> "Image":
        """The next batch as a contact sheet, before any `normalize`. The loader does not move.

        The views of one image stand side by side.

        >>> step = mnist_store.augment.TrivialAugmentWide()
        >>> mnist_store.fetch("sample")["train"].batches(40, augment=step).show().save("batch.png")
        """
        from mnist_store._render import sheet

        number, start = self._reached
        epoch = self._epoch(number, start)
        if not epoch.schedule.steps:
            epoch = self._epoch(number + 1, 0)
        plain = [recipe.without_closing() for recipe in self._recipes]
        epoch = replace(epoch, recipes=plain, with_indices=True, fields=None)
        for images, _, rows in epoch.batches():
            views = np.stack(images if self._has_views else [images], 1)
            rows = rows.repeat(views.shape[1])[: sheet.MOST_SHOWN]
            columns = {IMAGES: ArrayRows(views.reshape(-1, *views.shape[2:])[: len(rows)])}
            if self._table.labels is not None:
                columns[LABELS] = ArrayRows(self._table.labels.take(rows))
            table = Table(columns, self._table.classes, channel_side(plain[0].picture_axis))
            return sheet.sheet(table, np.arange(len(rows)), None, rows)
        raise ValueError("this loader has no batches to show. Use a smaller batch_size.")

    def to_keras(self) -> Any:
        """A `keras.utils.PyDataset`, for `fit`, `evaluate` and `predict`. Each pass is an epoch.

        >>> len(mnist_store.fetch("sample")["train"].batches(256).to_keras())  # doctest: +SKIP
        4
        """
        import keras

        loader = self

        class Batches(keras.utils.PyDataset):  # type: ignore[misc,unused-ignore]
            """Gives batches in the loader's order, though Keras asks in any order, and peeks."""

            _batches: Iterator[Any] = iter(())
            _number, _given = loader._next[0], 0

            def __len__(self) -> int:
                return len(loader)

            def __getitem__(self, index: int) -> Any:
                if not 0 <= index < len(self):
                    raise IndexError(index)
                is_between_passes = self._given in (0, len(self))
                if loader._settings.shuffle:
                    if is_between_passes:
                        self._batches = loader._epoch(self._number, 0).batches()
                        self._given = 0
                elif is_between_passes or index != self._given:
                    start = loader._schedule(len(loader._table), 0).edge(index)
                    self._batches = loader._epoch(self._number, start).batches()
                    self._given = index
                self._given += 1
                images, labels, *_ = next(self._batches)
                return (images,) if labels is None else (images, labels)

            def on_epoch_begin(self) -> None:
                self._given = 0

            def on_epoch_end(self) -> None:
                self._number, self._given = self._number + 1, 0
                loader.set_epoch(self._number)

        return Batches()
