import numpy as np
import pytest

from mnist_store import FormatError, compat
from tests.support.files import (
    CLASSIC_NAMES,
    assert_same,
    digits,
    idx_bytes,
    put,
    put_classic,
    tree,
)


def test_read_images_and_labels_give_ordinary_arrays(folder, train):
    images_path, labels_path = (folder / name for name in CLASSIC_NAMES[:2])
    arrays = compat.read_images(images_path), compat.read_labels(labels_path)
    for found, expected in zip(arrays, train, strict=True):
        assert (type(found), found.flags.writeable) == (np.ndarray, True)
        assert_same(found, expected)
    with pytest.raises(FormatError, match="swapped"):
        compat.read_images(labels_path)


def test_load_mnist(folder, train, held_out):
    paths = [folder / name for name in CLASSIC_NAMES]
    (x, y), _ = compat.load_mnist(*paths)
    assert_same(x, train[0].reshape(-1, 784).astype(np.float32) / 255)
    assert_same(y, np.eye(10)[train[1]])
    _, (x, y) = compat.load_mnist(*paths, normalize=False, one_hot=False)
    assert_same(x, held_out[0].reshape(-1, 784))
    assert_same(y, held_out[1])
    assert x.flags.writeable


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, lambda x: x.reshape(9, -1) / 255])
def test_write_mnist(tmp_path, form):
    images, labels = digits(9, (4, 6))
    compat.write_mnist((form(images), labels.tolist()), 4, 6, tmp_path / "x", tmp_path / "y")
    assert tree(tmp_path) == {"x": idx_bytes(images), "y": idx_bytes(labels)}


def test_write_mnist_writes_neither_file_if_one_is_refused(tmp_path):
    images, paths = digits(2)[0], (tmp_path / "x", tmp_path / "y")
    with pytest.raises(ValueError, match="300 does not fit"):
        compat.write_mnist((images, [1, 300]), 28, 28, *paths)
    put(paths[1], b"mine")
    with pytest.raises(FileExistsError):
        compat.write_mnist((images, [1, 2]), 28, 28, *paths)
    assert tree(tmp_path) == {"y": b"mine"}


def test_load_data_sets_the_last_rows_aside_and_divides_by_256(tmp_path):
    images, labels = digits(10_005, (2, 2))
    put_classic(tmp_path, (images, labels), (images[:3], labels[:3]))
    _, (x, y), _ = compat.load_data(tmp_path)
    assert_same(x, images[5:].reshape(-1, 4) / np.float32(256))
    assert_same(y, labels[5:].astype(np.int64))
    training, validation, test = compat.load_data_wrapper(tmp_path)
    assert (len(training), len(validation), len(test)) == (5, 10_000, 3)
    assert_same(training[1][0], images[1].reshape(4, 1) / np.float32(256))
    assert_same(training[1][1], np.eye(10)[:, [labels[1]]])
    assert test[2][1] == labels[2]
