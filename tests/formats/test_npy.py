import numpy as np
import pytest

import mnist_store
from mnist_store import CorruptDataError, FormatError
from tests.support.files import assert_holds, assert_same, digits, flip_bit, tree


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, lambda x: x.astype(">f4")])
def test_npy_is_mapped_in_place(tmp_path, cache, train, form):
    images = form(train[0])
    np.save(tmp_path / "X_train.npy", images)
    np.save(tmp_path / "y_train.npy", train[1])
    dataset = mnist_store.open(tmp_path)["train"]
    assert_holds(dataset, images.astype(images.dtype.newbyteorder("=")), train[1])
    assert (dataset[[5, 1]].images == images[[5, 1]]).all()
    assert tree(cache) == {}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_keras_npz(tmp_path, train, held_out, save):
    arrays = dict(zip(("x_train", "y_train", "x_test", "y_test"), train + held_out, strict=True))
    save(tmp_path / "mnist.npz", **arrays, names=list("abcdefghij"), version=3)
    for source in (tmp_path, tmp_path / "mnist.npz"):
        store = mnist_store.open(source)
        assert_holds(store["train"], *train)
        assert_holds(store["test"], *held_out)


def test_medmnist_npz_has_colour_and_2d_labels(tmp_path):
    images, labels = digits(6, (28, 28, 3))
    arrays = {f"{split}_images": images for split in ("train", "val", "test")}
    arrays |= {f"{split}_labels": labels[:, None] for split in ("train", "val", "test")}
    np.savez(tmp_path / "pathmnist.npz", **arrays)
    store = mnist_store.open(tmp_path / "pathmnist.npz")
    assert list(store) == ["train", "validation", "test"]
    assert_holds(store["validation"], images, labels[:, None])
    assert_same(store["test"].one_hot(10).labels, np.eye(10, dtype=np.float32)[labels])


def test_kmnist_has_one_npz_an_array(tmp_path, train):
    np.savez(tmp_path / "kmnist-train-imgs.npz", train[0])
    np.savez(tmp_path / "kmnist-train-labels.npz", train[1])
    for source in (tmp_path, tmp_path / "kmnist-train-imgs.npz"):
        assert_holds(mnist_store.open(source)["train"], *train)


def test_what_cannot_be_read_is_explained(tmp_path, train):
    path = tmp_path / "data.npz"
    np.savez(path, images=train[0][:2], labels=[None, "dog"])
    with pytest.raises(FormatError, match="not rows of numbers"):
        mnist_store.open(path)
    np.savez(path, foo=train[0], bar=train[0][::-1])
    with pytest.raises(FormatError, match=r"It has 'data.npz:foo' \(300x28x28 uint8\), 'data"):
        mnist_store.open(path)
    np.savez(path, images=train[0])
    flip_bit(path, 9000)
    with pytest.raises(CorruptDataError, match="damaged"):
        mnist_store.open(path)
    np.save(tmp_path / "x.npy", train[0])
    (tmp_path / "x.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-1])
    with pytest.raises(CorruptDataError, match="truncated"):
        mnist_store.open(tmp_path / "x.npy")


def test_labels_under_other_names_are_paired_or_reported(tmp_path, train):
    path = tmp_path / "data.npz"
    for key in ("y_true", "fine_labels"):
        np.savez(path, x=train[0], **{key: train[1]})
        assert_holds(mnist_store.open(path)["train"], *train)
    np.savez(path, x_train=train[0], t_train=train[1])
    with pytest.warns(mnist_store.DataWarning, match="no labels.*labels='data.npz:t_train'"):
        assert_same(mnist_store.open(path)["train"].fields["t"], train[1])
    assert_holds(mnist_store.open(path, labels="t")["train"], *train)


def test_a_variant_of_a_split_is_a_split(tmp_path, train):
    np.savez(tmp_path / "a.npz", x_test=train[0], x_test_noisy=train[0] // 2, y_test=train[1])
    store = mnist_store.open(tmp_path / "a.npz")
    assert_holds(store["test"], *train)
    assert_holds(store["test-noisy"], train[0] // 2, train[1])
