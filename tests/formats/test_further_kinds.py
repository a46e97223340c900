"""Rarer kinds of file: those that are read, and those that are called by their names."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import mnist_store
from mnist_store import Dataset, FormatError
from tests.support import cifar
from tests.support.files import assert_holds, assert_same, digits, put

X, Y = digits(12, (8, 8))


def test_a_dict_in_an_npy_file(tmp_path):
    np.save(tmp_path / "a.npy", {"images": X, "labels": Y})
    assert_holds(mnist_store.open(tmp_path / "a.npy")["train"], X, Y)


def test_rows_listed_by_class(tmp_path):
    listed = {"dog": [0, 5, 2, 11], "cat": [1, 3, 4], "eel": [6, 7, 8, 9, 10]}
    path = put(tmp_path / "a.pkl", pickle.dumps({"image_data": X, "class_dict": listed}))
    dataset = mnist_store.open(path)["train"]
    assert dataset.classes == {0: "cat", 1: "dog", 2: "eel"}
    assert dataset.labels.tolist() == [1, 0, 1, 0, 0, 1, 2, 2, 2, 2, 2, 1]


@pytest.mark.parametrize(
    ("suffix", "images"),
    [
        *((suffix, X[:2]) for suffix in ("tga", "jp2", "j2k", "pcx", "sgi", "dib")),
        ("jp2", X[:2].astype("u2") * 200),
        ("tif", (X[:2] / 255).astype("f4")),
    ],
)
def test_further_kinds_of_picture(tmp_path, suffix, images):
    for name, image in zip(("ant", "bee"), images, strict=True):
        (tmp_path / name).mkdir()
        Image.fromarray(image).save(tmp_path / name / f"{name}.{suffix}")
    assert_same(mnist_store.open(tmp_path, labels="folder")["train"].images, images)


@pytest.mark.parametrize(
    ("content", "seen"),
    [
        (b"\x55\x4c\x3d\x1e\4\0\0\0" + bytes(64), "NORB"),
        (b"        \n  +##+  \n" * 8, "drawn in characters"),
        (b"\x89PNG\r\n\x1a\n", "sheet of tiles"),
    ],
)
def test_what_is_not_read_is_named_with_a_way_in(tmp_path, content, seen):
    with pytest.raises(FormatError, match=f"{seen}.*from_arrays"):
        mnist_store.open(put(tmp_path / "digits", content))


def test_a_missing_last_cifar_batch(tmp_path):
    folder = cifar.write(tmp_path, 10)
    (folder / "data_batch_5").unlink()
    with pytest.raises(FormatError, match="lack the part"):
        mnist_store.open(folder)


def test_from_iterable_keeps_the_names_of_a_class_label_feature():
    class Rows(list):
        features = {"image": None, "label": SimpleNamespace(names=["cat", "dog"])}  # noqa: RUF012

    rows = Rows({"image": image, "label": 1} for image in X)
    assert Dataset.from_iterable(rows).classes == {0: "cat", 1: "dog"}
    assert Dataset.from_iterable(rows, classes=["a", "b"]).classes == {0: "a", 1: "b"}
