"""What datasets and loaders hand out."""

from typing import Any, NamedTuple

from mnist_store._rows.base import Array


class Batch(NamedTuple):
    """Images and their labels. `labels` is `None` when the data has none.

    >>> images, labels = mnist_store.fetch("sample")["train"][:3]
    >>> images.shape, labels.tolist()
    ((3, 28, 28), [5, 0, 4])
    """

    images: Array
    labels: Any


class IndexedBatch(NamedTuple):
    """A batch with its rows' numbers in the dataset, as `batches(with_indices=True)` gives it.

    >>> train = mnist_store.fetch("sample")["train"]
    >>> next(iter(train.batches(3, with_indices=True))).indices.tolist()
    [0, 1, 2]
    """

    images: Array
    labels: Any
    indices: Array


class FieldBatch(NamedTuple):
    """A batch with a dict of fields, as `batches(fields=[...])` gives it.

    >>> train = mnist_store.fetch("sample")["train"].with_fields(writer=np.arange(1000))
    >>> next(iter(train.batches(3, fields=["writer"]))).fields
    {'writer': array([0, 1, 2])}
    """

    images: Array
    labels: Any
    fields: dict[str, Array]


class IndexedFieldBatch(NamedTuple):
    """A batch with both its rows' numbers and a dict of fields.

    >>> train = mnist_store.fetch("sample")["train"]
    >>> next(iter(train.batches(3, with_indices=True, fields=[])))._fields
    ('images', 'labels', 'indices', 'fields')
    """

    images: Array
    labels: Any
    indices: Array
    fields: dict[str, Array]


def batch_of(
    images: Array, labels: Any, indices: Array | None, fields: dict[str, Array] | None
) -> Any:
    """The kind of batch that has just the members that were asked for."""
    if fields is None:
        return Batch(images, labels) if indices is None else IndexedBatch(images, labels, indices)
    if indices is None:
        return FieldBatch(images, labels, fields)
    return IndexedFieldBatch(images, labels, indices, fields)
