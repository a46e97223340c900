import hashlib
import os
from pathlib import Path

import numpy as np
import pytest

import mnist_store
from mnist_store import Dataset, DatasetNotFoundError, verify
from tests.support.files import flip_bit, put, put_classic


def test_every_problem_in_an_archive_is_named_with_its_file_and_rows(archive):
    assert verify(archive).ok
    flip_bit(archive / "train/images/c/0/0/0", 100)
    (archive / "train/images/c/2/0/0").unlink()
    flip_bit(archive / "test/labels/c/0", -1)
    with (archive / "train/labels/c/0").open("ab") as file:
        file.write(b"\0")
    problems = verify(archive).problems
    assert [(Path(p.path).relative_to(archive).as_posix(), p.rows) for p in problems] == [
        ("train/images/c/0/0/0", range(64)),
        ("train/images/c/2/0/0", range(256, 300)),
        ("train/labels/c/0", range(300)),
        ("test/labels/c/0", range(70)),
    ]


def test_it_says_that_plain_idx_has_no_checksum(folder):
    report = verify(folder)
    assert report.ok
    assert ["no checksum of its own" in note for note in report.notes] == [True] * 4


def test_it_goes_on_past_the_first_bad_file(tmp_path, train, held_out):
    put_classic(tmp_path, train, held_out, ".gz")
    flip_bit(tmp_path / "train-images-idx3-ubyte.gz", -6)  # in gzip's own CRC
    os.truncate(tmp_path / "t10k-images-idx3-ubyte.gz", 9000)
    problems = {os.path.basename(p.path): p.message for p in verify(tmp_path).problems}
    assert "CRC" in problems.pop("train-images-idx3-ubyte.gz")
    assert "truncated" in problems.pop("t10k-images-idx3-ubyte.gz")
    assert problems == {}


def test_pairing_twins_and_cached_copies_are_checked(folder, train):
    packed = put(folder / "train-labels-idx1-ubyte.gz", train[1][::-1])
    assert "differs from its twin" in verify(folder).problems[0].message
    (folder / "train-labels-idx1-ubyte").unlink()
    flip_bit(copy := folder / mnist_store.open_idx(packed).filename, 20)
    assert verify(folder).ok
    assert copy.read_bytes().endswith(train[1][::-1].tobytes())
    packed.unlink()
    put(folder / "train-labels-idx1-ubyte", train[1][:9])
    assert "300 images but" in verify(folder).problems[0].message


def test_against_names_the_rows_that_differ(folder, archive, train):
    assert verify(archive, against=folder).ok
    images = train[0].copy()
    images[[7, 8, 299], 27, 27] ^= 1
    put(folder / "train-images-idx3-ubyte", images)
    (folder / "t10k-labels-idx1-ubyte").unlink()
    problems = verify(archive, against=folder).problems
    assert [problem.rows for problem in problems] == [range(7, 9), range(299, 300), None]
    assert "only the source has test labels" in problems[2].message


def test_against_compares_values_and_shapes_but_not_types():
    floats = Dataset.from_arrays([[1.0, np.nan]], [3])
    assert verify(floats, against=Dataset.from_arrays(np.float32([[1, np.nan]]), np.uint8([3]))).ok
    assert not verify(floats, against=Dataset.from_arrays([[1.0, 0.0]], [3])).ok
    assert not verify(floats, against=Dataset.from_arrays([[[1.0, np.nan]]], [3])).ok


def test_a_source_that_is_not_there_raises(tmp_path):
    with pytest.raises(DatasetNotFoundError):
        verify(tmp_path / "nothing")


def test_an_open_store_is_read_again_and_not_from_the_cache(archive, folder):
    store = mnist_store.open(archive)
    store["train"][:]
    flip_bit(archive / "train/images/c/0/0/0", 100)
    assert not verify(store).ok
    assert [problem.path for problem in verify(folder, against=store).problems] == [str(archive)]


def test_a_comparison_that_cannot_be_made_does_not_pass(tmp_path, folder, train):
    path = put(tmp_path / "lone/labels-idx1-ubyte", train[1])
    assert verify(path).ok
    assert "not compared" in verify(path, against=folder).problems[0].message


def test_it_goes_on_past_a_shard_that_the_system_cannot_read(archive):
    (archive / "train/images/c/0/0/0").unlink()
    (archive / "train/images/c/0/0/0").mkdir()
    (archive / "train/images/c/2/0/0").unlink()
    assert [problem.rows for problem in verify(archive).problems] == [range(128), range(256, 300)]


def test_what_open_passes_over_is_passed_on(folder, train):
    np.savez(folder / "other.npz", x=train[0])
    with pytest.warns(mnist_store.DataWarning, match="other.npz"):
        assert "other.npz" in verify(folder).notes[-1]


def test_a_field_that_only_one_side_has_is_a_difference(train):
    plain = Dataset.from_arrays(*train)
    (problem,) = verify(plain, against=plain.with_fields(mask=train[0] > 9)).problems
    assert problem.message == "only the other source has train mask."


def test_class_names_that_moved_are_a_problem_and_lost_ones_a_note():
    def pets(classes):
        return Dataset.from_arrays(np.zeros((2, 4, 4)), [0, 1], classes=classes)

    (problem,) = verify(pets(["cat", "dog"]), against=pets(["dog", "cat"])).problems
    assert "'cat', 'dog' have other numbers" in problem.message
    report = verify(pets(["cat", "dog"]), against=pets(None))
    assert report.ok and "same class names" in report.notes[0]


def test_official_files_of_two_datasets_do_not_pair(folder, monkeypatch):
    titles = {"images-idx3": "MNIST train images", "labels-idx1": "KMNIST train labels"}
    known = {
        hashlib.sha256((folder / f"train-{name}-ubyte").read_bytes()).hexdigest(): title
        for name, title in titles.items()
    }
    monkeypatch.setattr("mnist_store._catalog.catalog.official_files", lambda: known)
    (problem,) = verify(folder).problems
    assert problem.message.endswith("beside the MNIST train images. Get the MNIST train labels.")
