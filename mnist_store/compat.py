"""The loaders that tutorials teach. They return ordinary writable arrays and lists."""

import math
from typing import Any, TypeAlias

import numpy as np

from mnist_store._api import open as opening
from mnist_store._api.dataset import Dataset
from mnist_store._base.errors import FormatError
from mnist_store._disk.paths import PathLike, absolute
from mnist_store._formats.idx.writer import IdxWriter
from mnist_store._rows.base import Array

__all__ = [
    "load_data",
    "load_data_wrapper",
    "load_mnist",
    "read_images",
    "read_labels",
    "write_mnist",
]

_Pair: TypeAlias = tuple[Array, Array]
_VALIDATION_ROWS = 10_000


def read_images(path: PathLike) -> Array:
    """An IDX file of images as uint8 of shape `(N, rows, columns)`.

    Args:
        path: The file, plain or compressed.

    Raises:
        FormatError: It holds something else, such as labels.

    >>> mnist_store.write_idx("images", np.zeros((5, 28, 28), "uint8"))
    >>> compat.read_images("images").shape
    (5, 28, 28)
    """
    return _read_bytes(path, "images", 3)


def read_labels(path: PathLike) -> Array:
    """An IDX file of labels as uint8 of shape `(N,)`.

    Args:
        path: The file, plain or compressed.

    Raises:
        FormatError: It holds something else, such as images.

    >>> mnist_store.write_idx("labels", [3, 1, 4])
    >>> compat.read_labels("labels").tolist()
    [3, 1, 4]
    """
    return _read_bytes(path, "labels", 1)


def _read_bytes(path: PathLike, role: str, rank: int) -> Array:
    mapped = opening.open_idx(path)
    if mapped.ndim != rank or mapped.dtype != np.uint8:
        raise FormatError(
            f"{path} holds {mapped.dtype.name} of shape {mapped.shape}, and {role} are {rank}-D "
            "uint8. Check that images and labels are not swapped, or read it with open_idx()."
        )
    return np.array(mapped)


def load_mnist(
    train_image_path: PathLike,
    train_label_path: PathLike,
    test_image_path: PathLike,
    test_label_path: PathLike,
    normalize: bool = True,
    one_hot: bool = True,
) -> tuple[_Pair, _Pair]:
    """`(x_train, y_train), (x_test, y_test)`, with flat images.

    Args:
        train_image_path, train_label_path, test_image_path, test_label_path: The four IDX files.
        normalize: Give x as float32 divided by 255, instead of uint8.
        one_hot: Give y as float64 one-hot rows, at least 10 wide, instead of uint8.

    Raises:
        FormatError: A file is damaged, or images and labels do not belong together.

    >>> compat.write_mnist((np.zeros((2, 784)), [3, 1]), 28, 28, "x", "y")
    >>> (x_train, y_train), (x_test, y_test) = compat.load_mnist("x", "y", "x", "y")
    >>> x_train.shape, y_train.shape
    ((2, 784), (2, 10))
    """
    paths = ((train_image_path, train_label_path), (test_image_path, test_label_path))
    splits = [opening.open_pair(images, labels).flatten() for images, labels in paths]
    xs = [np.array((split.normalize() if normalize else split).images) for split in splits]
    ys = [read_labels(labels) for _, labels in paths]
    if one_hot:
        identity = np.eye(max(10, *(int(y.max(initial=0)) + 1 for y in ys)))
        ys = [identity[y] for y in ys]
    return (xs[0], ys[0]), (xs[1], ys[1])


def write_mnist(
    data: tuple[Any, Any], rows: int, cols: int, path_images: PathLike, path_labels: PathLike
) -> None:
    """Write two IDX files. If either is refused, neither is written.

    Args:
        data: `(images, labels)`. Images are flat or 2-D, and bytes or floats from 0 to 1.
        rows, cols: One image's height and width.
        path_images, path_labels: Where to write.

    Raises:
        FileExistsError: One of the files is there already.
        ValueError: The images have another size, or the labels are not one number each.

    >>> compat.write_mnist((np.zeros((2, 784)), [3, 1]), 28, 28, "images", "labels")
    """
    dataset = Dataset.from_arrays(*data).to_uint8()
    shape = dataset.images.shape[1:]
    if shape not in ((rows, cols), (rows * cols,), (rows * cols, 1), (rows, cols, 1)):
        raise ValueError(f"images of shape {shape} are not {rows} by {cols}. Check rows and cols.")
    if dataset.labels is None or math.prod(dataset.labels.shape[1:]) != 1:
        raise ValueError("labels must be one number for each image. Undo one-hot with argmax(1).")
    if absolute(path_images) == absolute(path_labels):
        raise ValueError("images and labels need a file each. Give two different paths.")
    with (
        IdxWriter(path_images, row_shape=(rows, cols)) as image_file,
        IdxWriter(path_labels, row_shape=()) as label_file,
    ):
        for images, labels in dataset.batches(4096):
            image_file.append(images.reshape(-1, rows, cols))
            label_file.append(labels.reshape(-1))


def load_data(source: PathLike) -> tuple[_Pair, _Pair, _Pair]:
    """Training, validation and test pairs as in `mnist.pkl.gz`: float32 / 256, and int64.

    Args:
        source: What `open` takes. If it has no validation split, that is the last 10,000
            training rows.

    Raises:
        ValueError: There are too few rows to set aside, or no labels.

    >>> few = mnist_store.fetch("sample")["test"]
    >>> _ = mnist_store.convert({"train": few, "validation": few, "test": few}, "few.zarr")
    >>> training, validation, test = compat.load_data("few.zarr")
    >>> training[0].shape
    (200, 784)
    """
    store = opening.open(source)
    if "validation" in store:
        train, validation = store["train"], store["validation"]
    elif len(store["train"]) > _VALIDATION_ROWS:
        train, validation = store["train"].split(len(store["train"]) - _VALIDATION_ROWS)
    else:
        raise ValueError(
            f"{source} has {len(store['train']):,} training rows, too few to set "
            f"{_VALIDATION_ROWS:,} aside for validation. Use open() and split()."
        )
    return _over_256(train), _over_256(validation), _over_256(store["test"])


def _over_256(split: Dataset) -> _Pair:
    if split.labels is None:
        raise ValueError("load_data needs labels for every split. Use open() for unlabelled data.")
    images, labels = split.flatten()[:]
    pixels = images.astype(np.float32)
    if images.dtype.kind != "f":
        pixels /= np.float32(256)
    return pixels, labels.astype(np.int64)


def load_data_wrapper(source: PathLike) -> tuple[list[_Pair], list[Any], list[Any]]:
    """`load_data` as lists of `(x, y)`, with x a column. Training y is a one-hot column.

    Args:
        source: As for `load_data`.

    >>> few = mnist_store.fetch("sample")["test"]
    >>> _ = mnist_store.convert({"train": few, "validation": few, "test": few}, "few.zarr")
    >>> x, y = compat.load_data_wrapper("few.zarr")[0][0]
    >>> x.shape, y.shape
    ((784, 1), (10, 1))
    """
    (images, labels), *others = load_data(source)
    identity = np.eye(max(10, int(labels.max(initial=0)) + 1))
    training = list(zip(images[..., np.newaxis], identity[labels][..., np.newaxis], strict=True))
    validation, test = (list(zip(x[..., np.newaxis], y, strict=True)) for x, y in others)
    return training, validation, test
