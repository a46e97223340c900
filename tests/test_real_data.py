"""Published values, from the real files."""

import gzip
import hashlib
import json
import pickle
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

import mnist_store
from mnist_store import compat
from tests.support.files import CLASSIC_NAMES, assert_holds, assert_same, read_idx, sample
from tests.support.processes import command

OFFICIAL_MD5 = [
    "6bbc9ace898e44ae57da46a324031adb",
    "a25bea736e30d166cdddb491f175f624",
    "2646ac647ad5339dbf082846283269ea",
    "27ae3e4e09519cfbb04c329615203637",
]


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


@pytest.fixture(params=["idx", "zarr"])
def source(request, real_data, tmp_path):
    if request.param == "idx":
        return real_data / "mnist"
    mnist_store.convert(real_data / "mnist", tmp_path / "mnist.zarr")
    return tmp_path / "mnist.zarr"


def test_mnists_known_values(source):
    train, test = json.loads(command("info", source, "--stats", "--json").stdout)["splits"].values()
    assert train["first_labels"] == [5, 0, 4, 1, 9, 2, 1, 3, 1, 4]
    assert test["first_labels"] == [7, 2, 1, 0, 4, 1, 4, 9, 5, 9]
    assert [list(split["stats"]["class_counts"].values()) for split in (train, test)] == [
        [5923, 6742, 5958, 6131, 5842, 5421, 5918, 6265, 5851, 5949],
        [980, 1135, 1032, 1010, 982, 892, 958, 1028, 974, 1009],
    ]
    assert [round(train["stats"][key], 6) for key in ("mean", "std")] == [0.130660, 0.308108]


def test_written_idx_is_the_official_files_and_is_recognised(source, tmp_path):
    mnist_store.convert(source, tmp_path / "out", to="idx")
    assert [md5(tmp_path / "out" / name) for name in CLASSIC_NAMES] == OFFICIAL_MD5
    assert (
        sum("is the official" in note for note in mnist_store.verify(tmp_path / "out").notes) == 4
    )


def test_the_sample_is_the_start_of_mnist(real_data):
    assert_holds(mnist_store.open(real_data / "mnist")["train"].select(slice(1000)), *sample())


def test_the_catalogues_hashes_accept_the_real_downloads(real_data, tmp_path, web):
    shutil.copytree(real_data / "mnist", tmp_path / "mirror")
    assert len(mnist_store.fetch("mnist", mirror=f"{web.url}/mirror")["train"]) == 60_000


def test_load_data_equals_the_tutorials_pickle(source, real_data):
    path = real_data / "nielsen/mnist.pkl.gz"
    with gzip.open(path) as file, warnings.catch_warnings(action="ignore"):
        expected = pickle.load(file, encoding="latin1")
    for found in (compat.load_data(source), compat.load_data(path)):
        for pair, expected_pair in zip(found, expected, strict=True):
            assert_same(pair[0], expected_pair[0])
            assert_same(pair[1], expected_pair[1])


def test_the_pickle_gives_back_the_official_pixels(real_data, tmp_path):
    store = mnist_store.open(real_data / "nielsen")
    whole = mnist_store.concat([store["train"], store["validation"]])
    mnist_store.convert({"train": whole, "test": store["test"]}, tmp_path / "out", to="idx")
    assert [md5(tmp_path / "out" / name) for name in CLASSIC_NAMES] == OFFICIAL_MD5


@pytest.mark.parametrize(
    ("name", "official"),
    [
        ("qmnist-test-labels-idx2-int.gz", "5e00709fb0090091f3afc51d204ad83c"),
        ("xnist-labels-idx2-int.xz", "b418716b9eb1f4754471bf28bf62e634"),
    ],
)
def test_qmnist_labels_survive_zarr_byte_for_byte(real_data, tmp_path, name, official):
    labels = mnist_store.open_idx(real_data / "wild/qmnist-labels" / name)
    dataset = mnist_store.Dataset.from_arrays(np.zeros((len(labels), 1, 1), np.uint8), labels)
    mnist_store.convert(mnist_store.convert(dataset, tmp_path / "a.zarr"), tmp_path / "b", to="idx")
    assert md5(tmp_path / "b/train-labels-idx2-int") == official


def test_emnists_lone_labels_are_described(real_data):
    result = command("info", real_data / "wild/emnist-labels", "--stats", "--json")
    stats = json.loads(result.stdout)["splits"]["test"]["stats"]
    assert stats["class_counts"] == {str(label): 800 for label in range(1, 27)}
    assert stats["label_order"] == "sorted"


def test_notmnist_opens_without_its_training_images(real_data):
    folder = real_data / "wild/notmnist"
    with pytest.warns(UserWarning, match="'train' split is left out"):
        test = mnist_store.open(folder)["test"]
    assert_same(test.images, read_idx(folder / "t10k-images-idx3-ubyte.gz", 16, (28, 28)))


def test_a_converters_output_opens_with_its_class_names(real_data):
    folder = real_data / "wild/tiny-custom"
    store = mnist_store.open(folder)
    assert [len(split) for split in store.values()] == [10, 10]
    assert (
        list(store["train"].classes.values()) == (folder / "batches.meta.txt").read_text().split()
    )


def test_omniglot_has_136_characters_and_its_alphabets_are_asked_about(real_data):
    path = real_data / "wild/omniglot/images_background_small1.zip"
    with pytest.raises(mnist_store.FormatError, match="labels='folder'"):
        mnist_store.open(path)
    dataset = mnist_store.open(path, labels="folder")["train"]
    assert (dataset.images.shape, len(dataset.classes)) == ((2720, 105, 105), 136)


def test_the_digits_of_scikit_learn_have_their_label_last(real_data):
    path = real_data / "wild/sklearn-digits/digits.csv.gz"
    with pytest.raises(mnist_store.FormatError, match="labels=-1"):
        mnist_store.open(path)
    dataset, rows = (
        mnist_store.open(path, labels=-1)["train"],
        np.loadtxt(path, "u1", delimiter=","),
    )
    assert (dataset.images == rows[:, :64].reshape(-1, 8, 8)).all()
    assert (dataset.labels == rows[:, 64]).all()


def test_medmnist_keeps_its_column_of_labels(real_data):
    path = real_data / "wild/medmnist/pneumoniamnist.npz"
    with np.load(path) as arrays:
        assert mnist_store.open(path)["validation"].labels.tolist() == arrays["val_labels"].tolist()


def test_the_official_fashion_files_get_their_class_names():
    folder = Path("/usr/share/datasets/fashion-mnist")
    if not folder.exists():
        pytest.skip("needs Debian's dataset-fashion-mnist")
    assert mnist_store.open(folder)["train"].classes[9] == "Ankle boot"
