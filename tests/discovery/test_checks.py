"""The three checks: nothing is unused in silence, siblings are alike, and no labels is a claim."""

import shutil
import struct

import numpy as np
import pytest

import mnist_store
from mnist_store import DataWarning, FormatError
from tests.support.files import assert_holds, put
from tests.support.layouts import X, Y, pictures, table


def test_no_word_hides_a_split_or_excuses_an_array(tmp_path):
    for name, array in {"x_train": X, "y_train": Y, "x_test_cnn": X[:9], "y_test": Y[:9]}.items():
        np.save(tmp_path / name, array)
    np.save(put(tmp_path / "logs/readme", b"").with_name("model_weights"), X[:7])
    with pytest.warns(DataWarning, match="model_weights.npy"):
        assert_holds(mnist_store.open(tmp_path)["test"], X[:9], Y[:9])


RAW = np.tile(X, (2, 1, 1)).tobytes()
ON_WHITE = np.tile(~(X // 2), (2, 1, 1)).tobytes()  # without any NUL


@pytest.mark.parametrize("name", ["blob", "more.xyz", "sub/blob", "blob.txt", "blob.zip.part"])
@pytest.mark.parametrize("content", [RAW, ON_WHITE], ids=["on black", "on white"])
def test_a_large_binary_file_is_named_whatever_it_is_called(folder, name, content):
    path = put(folder / name, content)
    with pytest.warns(DataWarning, match=f"Passed over .*{path.name}"):
        store = mnist_store.open(folder)
    assert store.ignored == [str(path)]
    assert mnist_store.open(folder, spec=store.spec).ignored == [str(path)]  # now without a warning


def test_a_large_binary_file_is_named_in_a_zip(folder, tmp_path_factory):
    put(folder / "blob", RAW)
    packed = shutil.make_archive(str(tmp_path_factory.mktemp("zip") / "set"), "zip", folder)
    with pytest.warns(DataWarning, match="set.zip/blob"):
        mnist_store.open(packed)


def test_small_binary_files_texts_programs_and_logs_are_not_named(folder):
    put(folder / "index", RAW[:5000])
    put(folder / "nohup.out", "\x1b[1mstill going…\x1b[0m\n".encode() * 5000)
    put(folder / "viewer", b"\x7fELF" + RAW)
    first_event = b"\x09" + struct.pack("<d", 1.7e9) + b"\x1a\x0dbrain.Event:2"
    put(folder / "events.out.tfevents.1", struct.pack("<QI", 24, 0) + first_event + RAW)
    assert mnist_store.open(folder).ignored == []


def test_a_folder_of_pictures_is_named_and_a_lone_one_is_not(folder):
    pictures(folder, ["cover.png"])
    assert mnist_store.open(folder).ignored == []
    pictures(folder, [f"plots/{n}.png" for n in range(5)])
    with pytest.warns(DataWarning, match="plots"):
        assert mnist_store.open(folder).ignored == [str(folder / "plots")]


def test_a_class_folder_is_read_or_named_whatever_it_is_called_or_holds(tmp_path):
    pictures(tmp_path, ["+/1.png", "~/1.png"])
    put(tmp_path / "=/1.xyz", bytes(range(99)))
    with pytest.warns(DataWarning, match=r"1\.xyz"):
        assert mnist_store.open(tmp_path)["train"].classes == {0: "+", 1: "~"}


def test_labels_for_a_set_of_another_size_are_not_taken(tmp_path):
    np.save(tmp_path / "small_images", X)
    np.save(tmp_path / "large_labels", Y)
    with pytest.warns(DataWarning) as said:
        assert_holds(mnist_store.open(tmp_path)["train"], X, None)
    assert "labels='large_labels.npy'" in str(said[0].message)


def test_a_sole_class_and_a_word_among_numbers_are_named(tmp_path):
    pictures(tmp_path / "one", ["cat/1.png"])
    pictures(tmp_path / "word", [f"{name}/1.png" for name in (0, 1, 2, "guess")])
    for name, message in (("one", "only one class, 'cat'"), ("word", "'guess' are not numbers")):
        with pytest.warns(DataWarning, match=message):
            mnist_store.open(tmp_path / name)
        mnist_store.open(tmp_path / name, labels="folder")
    assert len(mnist_store.open(tmp_path / "word", images="[0-9]*")["train"]) == 3


def test_digits_beside_letters_are_ordinary(tmp_path):
    pictures(tmp_path, [f"{name}/{n}.png" for name in "012ABC" for n in range(3)])
    assert mnist_store.open(tmp_path)["train"].classes == dict(enumerate("012ABC"))


def test_one_folder_beside_a_table_without_file_names_is_no_class(tmp_path):
    pictures(tmp_path, [f"glyphs/{name}.png" for name in "abcd"])
    table(tmp_path / "labels.csv", label=Y[:4])
    with pytest.warns(DataWarning) as said:
        assert_holds(mnist_store.open(tmp_path)["train"], X[:4], None)
    assert "no column that names the pictures" in str(said[-1].message)


def test_classes_in_file_names_are_named_with_a_call_that_reads_them(tmp_path):
    flat = [f"test/{n % 2 + 3}-{n}.png" for n in range(6)]
    pictures(tmp_path, ["train/3/a.png", "train/4/a.png", *flat])
    labels = {"train": "folder", "test": "name:^[^0-9]*([0-9]+)"}
    with pytest.warns(DataWarning) as said:
        mnist_store.open(tmp_path)
    assert f"labels={labels}" in str(said[0].message)
    test = mnist_store.open(tmp_path, labels=labels)["test"]
    assert_holds(test, X[[2, 4, 6, 3, 5, 7]], np.uint8([3, 3, 3, 4, 4, 4]))


def test_a_tables_labels_win_over_folders_that_sort_the_pictures_otherwise(tmp_path):
    files = [f"writer{n // 3}/{n}.png" for n in range(6)]
    pictures(tmp_path, files)
    table(tmp_path / "metadata.csv", file_name=files, label=Y[:6])
    with pytest.warns(DataWarning, match="folders sort them otherwise"):
        dataset = mnist_store.open(tmp_path)["train"]
    assert_holds(dataset, X[:6], Y[:6])
    assert dataset.fields["folder"].tolist() == ["writer0"] * 3 + ["writer1"] * 3


@pytest.mark.parametrize("listed", [range(5), [0, 1, 2, 3, 4, 8, 9]])
def test_a_table_of_ids_that_lacks_a_picture_is_named(tmp_path, listed):
    pictures(tmp_path, [f"images/scan{n}.png" for n in range(6)])
    ids, diagnoses = [f"scan{n}" for n in listed], ["pq"[n % 2] for n in listed]
    table(tmp_path / "metadata.csv", image_id=ids, dx=diagnoses, age=[30 + n for n in listed])
    with pytest.warns(DataWarning) as said:
        mnist_store.open(tmp_path)
    assert any("dx" in str(w.message) and "no row for 1 image" in str(w.message) for w in said)


def test_a_row_that_fits_two_splits_is_asked_about(tmp_path):
    pictures(tmp_path, [f"{split}/{n}.png" for split in ("train", "test") for n in range(3)])
    table(tmp_path / "labels.csv", file=["0.png", "1.png", "2.png"], label=Y[:3])
    with pytest.raises(FormatError, match=r"labels={'train': 'labels\.csv:label'}"):
        mnist_store.open(tmp_path)
    store = mnist_store.open(tmp_path, labels={"train": "labels.csv:label"})
    assert (store["train"].labels.tolist(), store["test"].labels) == (Y[:3].tolist(), None)


def test_a_split_with_one_picture_in_each_class_is_not_excused_as_figures(tmp_path):
    pictures(tmp_path, [f"train/{name}/0.png" for name in "abc"])
    spec = mnist_store.open(tmp_path).spec
    pictures(tmp_path, [f"test/{name}/0.png" for name in "abc"])
    with pytest.warns(DataWarning, match=r"3 items in .*test.*not in the spec"):
        mnist_store.open(tmp_path, spec=spec)


def test_labels_and_an_empty_last_column_are_not_a_picture(tmp_path):
    rows = np.column_stack([Y, X.reshape(60, -1)[:, :-1]])
    np.savetxt(tmp_path / "digits.csv", rows, "%d", ",", newline=",\n")
    with pytest.raises(FormatError, match=r"first column varies like labels.*labels=False"):
        mnist_store.open(tmp_path)
    assert_holds(mnist_store.open(tmp_path, labels=False)["train"], rows.reshape(X.shape), None)


def test_a_stray_vector_does_not_hide_images_without_labels(tmp_path):
    np.savez(tmp_path / "images.npz", X)
    np.savez(put(tmp_path / "old/readme", b"").with_name("train-writers.npz"), Y[:7])
    with pytest.warns(DataWarning, match="train-writers"):
        assert_holds(mnist_store.open(tmp_path)["train"], X, None)


def test_captions_are_a_field_and_no_labels(tmp_path):
    files, captions = [f"{n}.png" for n in range(4)], [f"drawing {n}" for n in range(4)]
    pictures(tmp_path, files)
    table(tmp_path / "metadata.csv", file_name=files[::-1], text=captions[::-1])
    with pytest.warns(DataWarning, match="no labels, but it has 'metadata.csv:text'"):
        dataset = mnist_store.open(tmp_path)["train"]
    assert (dataset.labels, dataset.fields["text"].tolist()) == (None, captions)


def test_files_that_cannot_be_read_are_named_unless_hidden_or_documents(folder):
    rng = np.random.default_rng(0)
    named = ["more.bin", "more.dat", "more.tfrecord", "scans/head.raw"]
    for name in (*named, ".more.bin", ".cache/more.bin", "paper.pdf", "more.bak"):
        put(folder / name, rng.bytes(9000))
    with pytest.warns(DataWarning) as warned:
        ignored = mnist_store.open(folder).ignored
    assert sorted(ignored) == [str(folder / name) for name in named]
    said = " ".join(str(warning.message) for warning in warned)
    assert all(path in said for path in ignored)


def test_a_table_with_a_row_for_each_image_is_named_unless_it_holds_results(tmp_path):
    np.save(tmp_path / "train_images.npy", X)
    np.save(tmp_path / "train_labels.npy", np.arange(len(X)) % 3)
    ages = np.arange(len(X)) % 50 + 20
    table(tmp_path / "predictions.csv", first=ages % 3, second=ages % 2)
    table(tmp_path / "offices.csv", floor=ages[:7], desks=ages[:7])
    assert mnist_store.open(tmp_path).ignored == []
    table(tmp_path / "writers.csv", writer=ages % 7, age=ages)
    with pytest.warns(DataWarning, match="writers.csv"):
        assert mnist_store.open(tmp_path)["train"].labels[:4].tolist() == [0, 1, 2, 0]


def test_the_call_for_unused_class_folders_opens_them_together(tmp_path):
    pictures(tmp_path, [f"digits/{label}/{n}.png" for label in range(2) for n in range(3)])
    pictures(tmp_path, [f"usps/train/{label}/{n}.png" for label in range(2) for n in range(4)])
    with pytest.warns(DataWarning, match=r"pass images='digits' \(--images digits\)\.$"):
        mnist_store.open(tmp_path)
    assert mnist_store.open(tmp_path, images="digits")["train"].labels.tolist() == [0] * 3 + [1] * 3
