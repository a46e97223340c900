"""Shards whose rows are `.npy` files."""

import numpy as np
import pytest

import mnist_store
from mnist_store import CorruptDataError
from tests.support.files import assert_same, npy_bytes, put, tar_bytes
from tests.support.layouts import X, Y


def shard(path, arrays):
    members = []
    for row, array in enumerate(arrays):
        members += (f"{row}.npy", array), (f"{row}.cls", b"%d" % Y[row])
    return put(path, tar_bytes(members))


def test_arrays_in_either_order_are_the_images(tmp_path):
    path = shard(tmp_path / "train-0000.tar", [npy_bytes(X[0]), npy_bytes(np.asfortranarray(X[1]))])
    train = mnist_store.open(path)["train"]
    assert_same(train.images, X[:2])
    assert train.labels.tolist() == Y[:2].tolist()


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (
            npy_bytes(X[1]).replace(b"(28, 28), }" + b" " * 12, b"(28000000, 28000000), }"),
            "truncated",
        ),
        (npy_bytes(X[1]) + npy_bytes(X[2]), "trailing bytes"),
        (b"PK\3\4", "damaged header"),
    ],
    ids=["a huge shape", "two arrays", "a zip"],
)
def test_an_array_that_differs_from_its_header_is_named(tmp_path, content, problem):
    path = shard(tmp_path / "train-0000.tar", [npy_bytes(X[0]), content])
    with pytest.raises(CorruptDataError, match=rf"1\.npy .*{problem}"):
        mnist_store.open(path)
