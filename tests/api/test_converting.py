import shutil

import numpy as np
import pytest
import zarr

import mnist_store
from mnist_store import Dataset, convert
from tests.support.files import assert_holds, put, tree

TARGETS = [("out", to) for to in ("zarr", "idx", "csv", "png")] + [("a.npz", None), ("a.zip", None)]


@pytest.fixture
def few(train):
    return Dataset.from_arrays(*train).select(slice(5))


@pytest.mark.parametrize(("name", "to"), TARGETS)
def test_an_existing_destination_is_replaced_only_on_request(tmp_path, few, name, to):
    written = convert(few, tmp_path / name, to=to)
    before = tree(tmp_path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        convert(few, tmp_path / name, to=to)
    for source in (tmp_path / name, written["train"].transpose()):
        with pytest.raises(FileExistsError, match="the source"):
            convert(source, tmp_path / name, to=to, overwrite=True)
    assert tree(tmp_path) == before
    del written, source  # Windows cannot replace a mapped file
    assert len(convert(few.select([0]), tmp_path / name, to=to, overwrite=True)["train"]) == 1


@pytest.mark.parametrize("stranger", ["thesis.tex", "train/notes.txt", "train/3/01.png/x"])
@pytest.mark.parametrize(("name", "to"), TARGETS)
def test_a_folder_of_other_things_is_never_replaced(tmp_path, few, name, to, stranger):
    put(tmp_path / name / stranger, b"precious")
    before = tree(tmp_path)
    with pytest.raises(FileExistsError):
        convert(few, tmp_path / name, to=to, overwrite=True)
    assert tree(tmp_path) == before


def test_lookalikes_that_others_wrote_are_never_replaced(tmp_path, few, train):
    zarr.open_group(tmp_path / "zarr", mode="w").create_array("train/images", data=train[0])
    put(tmp_path / "png/train/3/01.png", b"a photograph")
    for to in ("zarr", "png"):
        with pytest.raises(FileExistsError, match="would not write"):
            convert(few, tmp_path / to, to=to, overwrite=True)


@pytest.mark.parametrize(("name", "to"), TARGETS)
def test_a_failed_overwrite_leaves_the_old_data_and_no_litter(tmp_path, few, name, to):
    convert(few, tmp_path / name, to=to)
    before = tree(tmp_path)
    with pytest.raises(ValueError, match="from 0 to 1"):
        convert(few.normalize(0.5).to_uint8(), tmp_path / name, to=to, overwrite=True)
    assert tree(tmp_path) == before


def test_missing_parents_are_made_and_an_empty_folder_is_used(tmp_path, folder, train):
    (tmp_path / "empty").mkdir()
    for path in (tmp_path / "a/b/c.zarr", tmp_path / "empty"):
        assert_holds(convert(folder, path)["train"], *train)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.h5", {}, "does not say which format"),
        ("a", {"to": "hdf5"}, "Choose one of"),
        ("a.npz", {"to": "csv"}, "named like npz"),
        ("a.npz", {"codec": "lz4"}, "apply to Zarr"),
        ("a.zarr", {"codec": "rar"}, "no codec 'rar'"),
        ("a.zarr", {"chunk_rows": 0}, "at least 1"),
        ("a.csv", {}, "one CSV file holds one split"),
    ],
)
def test_a_call_that_cannot_work_is_explained(tmp_path, folder, name, options, message):
    with pytest.raises(ValueError, match=message):
        convert(folder, tmp_path / name, **options)
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize("split", ["../up", "a/b", "", ".", "zarr.json", "a\x1b", 3])
def test_a_split_name_cannot_steer_a_path(tmp_path, few, split):
    with pytest.raises(ValueError, match="cannot name a split"):
        convert({split: few}, tmp_path / "out")


def test_channels_first_is_remembered(tmp_path):
    images = [[[[1, 2, 3]] * 3] * 3]
    written = convert(Dataset.from_arrays(images).channels_first(), tmp_path / "a.zarr")["train"]
    assert written.channels_first()[0][0][:, 0, 0].tolist() == [1, 2, 3]
    assert mnist_store.verify(tmp_path / "a.zarr").ok


def test_the_source_is_known_however_it_arrives(folder, archive):
    before, mapped = tree(folder.parent), mnist_store.open_idx(folder / "t10k-images-idx3-ubyte")
    for source, destination, to in (
        (Dataset.from_arrays(mapped[:9]), folder, "idx"),
        (Dataset.from_arrays(zarr.open_array(archive / "test/images")), archive, "zarr"),
        (archive, archive.as_uri(), "zarr"),
    ):
        with pytest.raises(FileExistsError, match="the source"):
            convert(source, destination, to=to, overwrite=True)
    assert tree(folder.parent) == before


def test_other_tables_zips_and_added_arrays_are_never_replaced(tmp_path, archive, few, train):
    put(tmp_path / "titanic/test.csv", b"PassengerId,Name\n1,Smith\n")
    shutil.make_archive(tmp_path / "photos", "zip", tmp_path / "titanic")
    zarr.open_group(archive).create_array("predictions/labels", data=train[1])
    for name, to in (("titanic", "csv"), ("photos.zip", None), (archive, None)):
        with pytest.raises(FileExistsError, match="would not write"):
            convert(few, tmp_path / name, to=to, overwrite=True)


def test_what_would_not_open_again_is_not_written(tmp_path):
    with pytest.raises(ValueError, match="holds labels, not images"):
        convert(Dataset.from_arrays([1, 2]), tmp_path / "out", to="idx")
    assert tree(tmp_path) == {}


@pytest.mark.parametrize("to", ["zarr", "npz", "idx", "csv", "parquet"])
def test_a_class_that_only_one_split_has_keeps_its_name_and_moves_no_other(tmp_path, to):
    images = np.zeros((2, 4, 4), np.uint8)
    old = mnist_store.Dataset.from_arrays(images, [0, 1], classes=["cat", "dog"])
    store = mnist_store.convert(
        {"train": old, "test": old.with_labels(["dog", "ant"])}, tmp_path / "out", to=to
    )
    assert store["test"].labels.tolist() == [1, 2]
    assert store["test"].classes == {0: "cat", 1: "dog", 2: "ant"}
    assert store["train"].classes[1] == "dog"
