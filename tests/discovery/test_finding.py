"""Folders as people really have them."""

import gzip
import os
import pickle
import zipfile

import numpy as np
import pytest

import mnist_store
from mnist_store import DatasetNotFoundError, FormatError
from tests.support.files import CLASSIC_NAMES, assert_holds, idx_bytes, put, put_classic, tree


def _named(images, labels, splits=("train", "t10k")):
    return [pattern.format(split) for split in splits for pattern in (images, labels)]


LAYOUTS = {
    "dotted": _named("{}-images.idx3-ubyte", "{}-labels.idx1-ubyte"),
    "capitals": [name.upper() + ".GZ" for name in CLASSIC_NAMES],
    "prefix": _named(
        "my-set-{}-images-idx3-ubyte", "my-set-{}-labels-idx1-ubyte", ("train", "test")
    ),
    "Kannada": _named("X_kannada_MNIST_{}-idx3-ubyte.gz", "y_kannada_MNIST_{}-idx1-ubyte.gz"),
    "patterns": _named("{}-patterns-idx3-ubyte", "{}-labels-idx1-ubyte"),
    "unknown words": _named("{}-pics.idx", "{}-answers.idx", ("training", "testing")),
    "camel case": _named("{}Images.bin", "{}Labels.bin", ("train", "test")),
    "folder named like its file": [f"{name}/{name}" for name in CLASSIC_NAMES],
    "torchvision": [f"MNIST/raw/{name}" for name in CLASSIC_NAMES],
    "split folders": _named("{}/images", "{}/labels", ("Train", "Test")),
    "downloaded twice": [f"{name} (1).gz" for name in CLASSIC_NAMES],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_four_files_are_found(tmp_path, train, held_out, layout):
    for name, array in zip(LAYOUTS[layout], train + held_out, strict=True):
        put(tmp_path / name, array)
    for stray in ("README", "notes.txt", "._train-images-idx3-ubyte", "train.idx", "loss.csv"):
        put(tmp_path / stray, b"epoch,loss\n1,0.5\n")
    before = tree(tmp_path)
    store = mnist_store.open(tmp_path)
    assert list(store) == ["train", "test"]
    assert_holds(store["train"], *train)
    assert_holds(store["test"], *held_out)
    for name in LAYOUTS[layout][2:]:
        (split,) = mnist_store.open(tmp_path / name).values()
        assert_holds(split, *held_out)
    assert tree(tmp_path) == before


def test_of_twins_the_plain_one_is_mapped(folder, cache, train, held_out):
    put_classic(folder, train, held_out, ".gz")
    assert_holds(mnist_store.open(folder)["train"], *train)
    assert sum(len(data or b"") for data in tree(cache).values()) < held_out[0].nbytes / 10


def test_a_tilde_is_the_home_folder(folder, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(folder.parent))
    assert len(mnist_store.open("~/idx")["train"]) == 300


@pytest.mark.parametrize(
    ("word", "split"), [("val-", "validation"), ("Valid_", "validation"), ("Extra-", "Extra")]
)
def test_split_words(folder, held_out, word, split):
    put(folder / f"{word}images-idx3-ubyte", held_out[0][:9])
    store = mnist_store.open(folder)
    assert set(store) == {"train", "test", split}
    assert_holds(store[split], held_out[0][:9], None)


def test_without_a_split_word_it_is_train(tmp_path, train):
    put(tmp_path / "mnist8m-patterns-idx3-ubyte", train[0])
    put(tmp_path / "mnist8m-labels-idx1-ubyte", train[1])
    assert_holds(mnist_store.open(tmp_path)["train"], *train)


def test_a_split_without_images_is_reported_and_hides_nothing(folder):
    (folder / "train-images-idx3-ubyte").unlink()
    with pytest.warns(UserWarning, match="'train' split is left out"):
        store = mnist_store.open(folder)
    assert list(store) == ["test"]
    with pytest.raises(KeyError, match="has no images beside it"):
        store["train"]
    with pytest.raises(DatasetNotFoundError, match="labels but no images"):
        mnist_store.open(folder / "train-labels-idx1-ubyte")


def test_swapped_files_are_refused(tmp_path, train):
    with pytest.raises(FormatError, match="swapped"):
        mnist_store.open(put_classic(tmp_path, train[::-1]))


def test_rival_files_that_differ_are_refused(folder, train):
    put(folder / "train-labels.idx1-ubyte", train[1][::-1])
    with pytest.raises(FormatError, match="could both be the train labels"):
        mnist_store.open(folder)


def test_several_datasets_are_listed_and_picked_by_name(tmp_path, train, held_out):
    put_classic(tmp_path / "MNIST/raw", train)
    put_classic(tmp_path / "FashionMNIST/raw", held_out)
    with pytest.raises(FormatError, match=r"'FashionMNIST', 'MNIST'.*name="):
        mnist_store.open(tmp_path)
    assert_holds(mnist_store.open(tmp_path, name="mnist")["train"], *train)
    assert_holds(mnist_store.open(tmp_path, name="fashion-mnist")["train"], *held_out)
    with pytest.raises(DatasetNotFoundError, match="no dataset named 'kmnist'"):
        mnist_store.open(tmp_path, name="kmnist")


def test_stray_labels_do_not_hide_a_dataset_further_down(tmp_path, train):
    put(tmp_path / "old-test-labels-idx1-ubyte", train[1])
    put_classic(tmp_path / "digits", train)
    with pytest.warns(mnist_store.DataWarning, match="old-test-labels"):
        assert_holds(mnist_store.open(tmp_path)["train"], *train)


def test_emnists_zip_of_gzip_files_with_mappings(tmp_path, train, held_out):
    with zipfile.ZipFile(tmp_path / "gzip.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, (images, labels) in (("digits", train), ("letters", held_out)):
            for role, array in (("images-idx3", images), ("labels-idx1", labels + 1)):
                member = f"gzip/emnist-{name}-test-{role}-ubyte.gz"
                archive.writestr(member, gzip.compress(idx_bytes(array)))
        archive.writestr("gzip/emnist-digits-mapping.txt", "0 48\r\n")
        archive.writestr("gzip/emnist-letters-mapping.txt", "1 65 97\r\n2 66 98\r\n")
    for source in (tmp_path, tmp_path / "gzip.zip"):
        with pytest.raises(FormatError, match="'emnist-digits', 'emnist-letters'"):
            mnist_store.open(source)
        letters = mnist_store.open(source, name="letters")["test"]
        assert_holds(letters, held_out[0], held_out[1] + 1)
        assert letters.classes == {1: "A", 2: "B"}


def test_class_names_come_from_batches_meta(folder):
    put(folder / "batches.meta.txt", b"cat\r\ndog\r\n\r\n")
    assert mnist_store.open(folder)["test"].classes == {0: "cat", 1: "dog"}


def test_qmnist_takes_the_labels_that_both_splits_have(tmp_path, train):
    wide = np.arange(2400, dtype=np.int32).reshape(300, 8)
    wide[:, 0] = train[1]
    for split in ("train", "test"):
        put(tmp_path / f"qmnist-{split}-images-idx3-ubyte.gz", train[0])
        put(tmp_path / f"qmnist-{split}-labels-idx2-int.gz", wide)
    put(tmp_path / "qmnist-test-labels-idx1-ubyte.gz", train[1])
    assert_holds(mnist_store.open(tmp_path)["test"], train[0], wide)


def test_options_that_cannot_apply_are_refused(folder):
    for options, message in (
        ({"channels": 3}, "converts only pictures"),
        ({"shape": (5, 5)}, "does not hold"),
        ({"labels": "colour"}, "no array or column 'colour'"),
        ({"format": "tiff"}, "no format 'tiff'"),
    ):
        with pytest.raises(ValueError, match=message):
            mnist_store.open(folder, **options)


def test_a_saved_model_is_not_a_dataset(tmp_path, train):
    put_classic(tmp_path / "MNIST/raw", train)
    noise = np.random.default_rng(0).normal
    np.savez(tmp_path / "a.npz", hidden=noise(size=(64, 784)), out=noise(size=(10, 64)))
    put(tmp_path / "b.pkl", pickle.dumps((noise(size=(784, 10)), noise(size=10))))
    assert_holds(mnist_store.open(tmp_path)["train"], *train)


def test_predictions_are_not_labels(tmp_path, train):
    for name, array in zip(
        ("x_train", "y_train", "x_test", "test_predictions"), train * 2, strict=True
    ):
        np.save(tmp_path / name, array)
    with pytest.warns(mnist_store.DataWarning, match="'test' split no labels.*test_predictions"):
        assert mnist_store.open(tmp_path)["test"].labels is None


@pytest.mark.parametrize(
    ("images", "labels"),
    [("data", "labels"), ("mnist_images", "labels"), ("x_train_norm", "y_train")],
)
def test_labels_are_found_under_a_shorter_name(tmp_path, train, images, labels):
    np.save(tmp_path / images, train[0])
    np.save(tmp_path / labels, train[1])
    put(tmp_path / "plot.png", b"")
    assert_holds(mnist_store.open(tmp_path)["train"], *train)


def test_two_split_words_keep_their_spelling(tmp_path, train):
    put(tmp_path / "train_val-images-idx3-ubyte", train[0])
    assert list(mnist_store.open(tmp_path)) == ["train-val"]


def test_archives_that_are_named_for_splits_are_one_dataset(tmp_path, folder):
    for split, dataset in mnist_store.open(folder).items():
        mnist_store.convert({split: dataset}, tmp_path / f"own/{split}.zarr")
    store = mnist_store.open(tmp_path / "own")
    assert {split: len(dataset) for split, dataset in store.items()} == {"train": 300, "test": 70}
    with pytest.raises(DatasetNotFoundError, match="give the path"):
        mnist_store.open(tmp_path / "own/train.zarr", name="other")


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot rename a folder that is being listed")
def test_a_folder_that_is_replaced_while_it_is_listed_is_not_half_opened(
    folder, train, monkeypatch
):
    scandir = os.scandir

    def overtaken(path):
        entries = scandir(path)
        (folder.rename(folder.with_name("old")) / "train-labels-idx1-ubyte").unlink()
        put_classic(folder, train)
        return entries

    with monkeypatch.context() as patch, pytest.raises(FormatError, match="has changed"):
        patch.setattr(os, "scandir", overtaken)
        mnist_store.open(folder, format="idx")
