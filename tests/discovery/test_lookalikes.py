"""Layouts that resemble a usual one. Each is read rightly, or the doubt is spoken."""

import shutil
import unicodedata
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io

import mnist_store
from mnist_store import Dataset, DataWarning, FormatError
from tests.support.files import assert_holds, put, put_classic
from tests.support.layouts import X, Y, pictures, table

FLAT = X.reshape(60, 784)
PIXELS = pd.DataFrame(FLAT).add_prefix("pixel")


def names_of(dataset):
    return [dataset.classes[label] for label in dataset.labels.tolist()]


def test_classes_may_sound_like_splits_and_plots(tmp_path):
    classes = ["apple", "bullet_train", "car", "fig", "test_tube"]
    pictures(tmp_path, [f"{name}/1.png" for name in classes])
    assert names_of(mnist_store.open(tmp_path)["train"]) == classes


def test_a_stray_folder_among_numbered_ones_is_named(tmp_path):
    pictures(tmp_path, [f"{name}/1.png" for name in ("0", "0 - Copy", "1", "2")])
    with pytest.warns(DataWarning, match="'0 - Copy' are not numbers.*'2' gets the label 3"):
        mnist_store.open(tmp_path)
    assert mnist_store.open(tmp_path, labels="folder")["train"].classes[3] == "2"


def test_a_splits_only_folder_may_be_a_class_of_its_own(tmp_path):
    pictures(tmp_path, ["train/cat/1.png", "train/dog/1.png", "test/bird/1.png"])
    with pytest.warns(DataWarning, match="test/bird get no labels.*labels='folder'"):
        mnist_store.open(tmp_path)
    assert names_of(mnist_store.open(tmp_path, labels="folder")["test"]) == ["bird"]


@pytest.mark.parametrize("key", ["image_id", "file", "Bild"])
def test_a_running_number_is_not_taken_for_the_pictures_ids(tmp_path, key):
    pictures(tmp_path, [f"{n}.png" for n in (1, 2, 3, 4)])
    table(tmp_path / "labels.csv", id=[1, 2, 3, 4], **{key: [4, 3, 2, 1]}, label=list("dcba"))
    options = {"images": key} if key == "Bild" else {}
    if options:
        with pytest.raises(FormatError, match=r"several columns.*images='Bild'"):
            mnist_store.open(tmp_path)
    assert names_of(mnist_store.open(tmp_path, **options)["train"]) == list("abcd")


def test_a_row_never_labels_a_namesake_in_another_folder(tmp_path):
    pictures(tmp_path, ["a/1.png", "a/2.png", "b/3.png"])
    table(tmp_path / "labels.csv", path=["a/1.png", "a/2.png", "a/3.png"], label=[5, 6, 7])
    with pytest.warns(DataWarning) as said:
        dataset = mnist_store.open(tmp_path, labels="labels.csv")["train"]
    assert_holds(dataset, X[:2], np.uint8([5, 6]))
    assert "b/3.png" in str(said[1].message).replace("\\", "/")


def test_accents_match_however_they_are_composed(tmp_path):
    pictures(tmp_path, [unicodedata.normalize("NFD", "café.png"), "tea.png"])
    table(tmp_path / "labels.csv", file=["café.png", "tea.png"], label=[3, 4])
    assert_holds(mnist_store.open(tmp_path)["train"], X[:2], np.uint8([3, 4]))


@pytest.mark.parametrize(("folder", "second"), [("images", ""), ("train", "val")])
def test_a_split_column_that_cannot_divide_the_pictures_is_a_field(tmp_path, folder, second):
    pictures(tmp_path, [f"{folder}/1.png", f"{folder}/2.png"])
    table(tmp_path / "labels.csv", file=["1.png", "2.png"], label=[3, 4], split=["train", second])
    assert mnist_store.open(tmp_path)["train"].fields["split"].tolist() == ["train", second]


def test_an_archive_that_is_only_partly_unpacked_is_no_twin(tmp_path, folder):
    shutil.make_archive(tmp_path / "all", "gztar", folder.parent, folder.name)
    assert list(mnist_store.open(tmp_path)) == ["train", "test"]
    for path in folder.glob("train-*"):
        path.unlink()
    with pytest.warns(DataWarning, match="all.tar.gz is only partly unpacked.*'idx/train-images"):
        mnist_store.open(tmp_path)

    pictures(tmp_path / "pets", ["images/1.png"])
    with zipfile.ZipFile(tmp_path / "pets/all.zip", "w") as archive:
        archive.write(tmp_path / "pets/images/1.png", "images/1.png")
        archive.writestr("labels.csv", "file,label\n1.png,3\n")
    with pytest.warns(DataWarning, match="'labels.csv' is missing"):
        mnist_store.open(tmp_path / "pets")


def test_unfinished_downloads_and_forgotten_labels_are_named(tmp_path, train, held_out):
    labels = put_classic(tmp_path, train, held_out) / "train-labels-idx1-ubyte"
    labels.rename(f"{labels}.crdownload")
    with pytest.warns(DataWarning) as said:
        mnist_store.open(tmp_path)
    assert "'train' has none" in str(said[0].message)
    assert "has not finished" in str(said[1].message)


@pytest.mark.parametrize(("numbers", "edge"), [((1, 2), 4), ((0, 1), 2)])
def test_numbered_images_and_labels_must_pair_up(tmp_path, numbers, edge):
    for number, images in enumerate(np.split(X[:6], [4])):
        np.save(tmp_path / f"images_part{number}", images)
    for number, labels in zip(numbers, np.split(Y[:6], [edge]), strict=True):
        np.save(tmp_path / f"labels_part{number}", labels)
    with pytest.raises(FormatError, match="do not pair up"):
        mnist_store.open(tmp_path)


def test_a_missing_first_shard_is_the_one_that_is_named(tmp_path):
    for number in (1, 2):
        PIXELS.assign(label=Y).to_parquet(tmp_path / f"train-0000{number}-of-00003.parquet")
    with pytest.raises(FormatError, match="lack the parts 0"):
        mnist_store.open(tmp_path)


def test_arrays_that_are_no_list_of_classes_are_kept_or_named(tmp_path):
    np.savez(tmp_path / "a.npz", images=X, labels=Y, coarse_classes=Y // 5)
    fields = mnist_store.open(tmp_path / "a.npz")["train"].fields
    assert fields["coarse_classes"].tolist() == (Y // 5).tolist()
    np.savez(tmp_path / "b.npz", x_train=X, y_train=Y, test={"x": X})
    with pytest.warns(DataWarning, match="b.npz:test"):
        mnist_store.open(tmp_path / "b.npz")
    np.save(put(tmp_path / "c/labels.txt", b"cat\ndog\ncat\n").with_name("images"), X[:4])
    with pytest.warns(DataWarning, match="labels.txt.* 3 rows match no split's images"):
        mnist_store.open(tmp_path / "c")


@pytest.mark.parametrize(
    ("keys", "splits"),
    [
        ("Xtr ytr Xte yte", ["train", "test"]),
        ("trainX trainY devX devY", ["train", "dev"]),
        ("source/images source/labels target/images target/labels", ["source", "target"]),
        ("x_source y_source x_target y_target", ["source", "target"]),
    ],
)
def test_a_second_pair_of_arrays_is_a_split_and_no_field(tmp_path, keys, splits):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(zip(keys.split(), (X[:30], Y[:30], X[30:], Y[30:]), strict=True))
    store = mnist_store.open(tmp_path / "a.h5")
    assert list(store) == splits
    assert_holds(store[splits[1]], X[30:], Y[30:])
    with pytest.warns(DataWarning, match="name= .* is ignored"):
        mnist_store.open(tmp_path / "a.h5", name="other")


def test_an_array_for_each_class_of_each_split(tmp_path):
    arrays = {f"{split}{n}": FLAT[n::2] for split in ("train", "test") for n in (0, 1)}
    scipy.io.savemat(tmp_path / "all.mat", arrays | {"test1": FLAT[:20]})
    store = mnist_store.open(tmp_path / "all.mat", format="class-files", order="rows")
    assert_holds(store["test"], np.concatenate([X[::2], X[:20]]), np.uint8([0] * 30 + [1] * 20))


@pytest.mark.parametrize("first", [0, 1])
def test_libsvm_that_does_not_show_its_first_index(tmp_path, first):
    path = put(tmp_path / "a.libsvm", f"7 {5 + first}:9\n".encode())
    with pytest.warns(DataWarning, match="images=1.*scikit-learn.*images=0"):
        mnist_store.open(path, shape=(4, 4))
    image, _ = mnist_store.open(path, shape=(4, 4), images=first)["train"][0]
    assert np.flatnonzero(image).tolist() == [5]


def test_numbers_in_one_split_are_names_if_another_mixes_them_with_text(tmp_path):
    PIXELS.assign(label=list("12x") * 20).to_csv(tmp_path / "train.csv", index=False)
    PIXELS.assign(label=list("12") * 30).to_csv(tmp_path / "test.csv", index=False)
    assert names_of(mnist_store.open(tmp_path)["test"]) == list("12") * 30


def test_codes_that_are_one_number_and_labels_that_count_the_rows_are_refused(tmp_path):
    PIXELS.assign(label=["1.1", "1.10"] * 30).to_csv(tmp_path / "codes.csv", index=False)
    with pytest.raises(FormatError, match=r"1.1 and 1.10 are read as one number"):
        mnist_store.open(tmp_path / "codes.csv")
    PIXELS.to_csv(tmp_path / "counted.csv", header=False)
    with pytest.raises(FormatError, match=r"could number the rows.*labels=False"):
        mnist_store.open(tmp_path / "counted.csv")
    assert_holds(mnist_store.open(tmp_path / "counted.csv", labels=False)["train"], X, None)


def test_parquet_keeps_every_column_of_one_hot_labels(tmp_path):
    one_hot = pd.DataFrame(np.eye(10, dtype=np.uint8)[Y]).add_prefix("label")
    pd.concat([one_hot, PIXELS], axis=1).to_parquet(tmp_path / "a.parquet")
    assert_holds(mnist_store.open(tmp_path)["train"], X, one_hot.to_numpy())


@pytest.mark.parametrize("to", ["csv", "parquet", "zarr"])
def test_other_labels_do_not_inherit_the_class_names(tmp_path, to):
    pets = Dataset.from_arrays(X, Y % 2, classes=["cat", "dog"], fields={"writer": Y // 5})
    mnist_store.convert(pets, tmp_path / "pets", to=to)
    dataset = mnist_store.open(tmp_path / "pets", labels="writer")["train"]
    assert (dataset.labels.tolist(), dataset.classes) == ((Y // 5).tolist(), None)


@pytest.mark.parametrize("numbers", [(0, 2), (1,)])
def test_a_missing_part_is_refused_and_one_part_opens_by_its_name(tmp_path, numbers):
    for number in numbers:
        np.save(tmp_path / f"images-{number:05}-of-00003", X[20 * number :][:20])
        np.save(tmp_path / f"labels-{number:05}-of-00003", Y[20 * number :][:20])
    first = f"images-{numbers[0]:05}-of-00003.npy"
    rows = slice(20 * numbers[0], 20 * numbers[0] + 20)
    with pytest.raises(FormatError, match=f"lack the parts .* images='{first}'"):
        mnist_store.open(tmp_path)
    assert_holds(mnist_store.open(tmp_path, images=first)["train"], X[rows], Y[rows])
    assert_holds(mnist_store.open(tmp_path / first)["train"], X[rows], Y[rows])


def test_a_lone_part_of_several_is_refused(tmp_path):
    np.savez(tmp_path / "train-00000-of-00002", images=X, labels=Y)
    with pytest.raises(FormatError, match="lack the parts 1"):
        mnist_store.open(tmp_path)


def test_parts_whose_numbers_only_skip_are_joined(tmp_path):
    for step, rows in ((100, slice(30)), (200, slice(30, 60))):
        np.savez(tmp_path / f"train_batch_{step}", images=X[rows], labels=Y[rows])
    with pytest.warns(DataWarning, match="lack the parts"):
        assert_holds(mnist_store.open(tmp_path)["train"], X, Y)


def put_tables(folder, image_ids, label_ids, labels):
    PIXELS.assign(id=image_ids).to_csv(folder / "train.csv", index=False)
    table(folder / "train_labels.csv", id=label_ids, label=labels)


@pytest.mark.parametrize("form", ["img_{}", "{:04}", "scan{:03}.png", "{}.0"])
def test_ids_match_by_their_numbers_however_those_are_written(tmp_path, form):
    put_tables(tmp_path, range(60), [form.format(n) for n in range(59, -1, -1)], Y[::-1])
    assert_holds(mnist_store.open(tmp_path)["train"], X, Y)


@pytest.mark.parametrize(
    ("image_ids", "label_ids"),
    [
        ([f"a{n}" for n in range(60)], [f"b{n}" for n in range(60)]),
        (range(60), range(60, 120)),
        (range(60), range(60, 0, -1)),
    ],
    ids=["other names", "other numbers", "shuffled and off by one"],
)
def test_labels_under_other_ids_are_refused(tmp_path, image_ids, label_ids):
    put_tables(tmp_path, image_ids, label_ids, Y)
    with pytest.raises(FormatError, match=r"different ids.*remove one of those.*labels=False"):
        mnist_store.open(tmp_path)
    with pytest.warns(DataWarning, match="Passed over .*different ids"):
        assert_holds(mnist_store.open(tmp_path, labels=False)["train"], X, None)
    table(tmp_path / "train_labels.csv", label=Y)
    assert_holds(mnist_store.open(tmp_path)["train"], X, Y)


def test_rows_counted_from_0_and_from_1_are_paired_by_position(tmp_path):
    put_tables(tmp_path, range(60), range(1, 61), Y)
    with pytest.warns(DataWarning, match="paired by position"):
        assert_holds(mnist_store.open(tmp_path)["train"], X, Y)


def test_a_column_with_an_odd_cell_is_not_guessed_to_be_the_labels(tmp_path):
    files = [f"{n}.png" for n in range(20)]
    pictures(tmp_path / "train", files)
    table(tmp_path / "train.csv", picture=files, grade=[*Y[:19], "see notes"])
    with pytest.warns(DataWarning) as said:
        assert mnist_store.open(tmp_path)["train"].labels is None
    assert "line 21, column 2 ('grade')" in str(said[0].message)
