"""Datasets as they are published today. Each opens with the right values, and without a warning."""

import bz2
import gzip
import io
import os
import pickle
import shutil
import tarfile
import warnings

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io

import mnist_store
from mnist_store import CorruptDataError, DataWarning, FormatError
from tests.support import cifar
from tests.support.files import assert_holds, assert_same, put, put_classic
from tests.support.layouts import X, Y, pictures, table

FLAT, COLOUR = X.reshape(60, 784), np.stack([X, X // 3, ~X], -1)


def test_pixels_in_one_cell_and_a_column_that_names_the_split(tmp_path):
    cells = [" ".join(map(str, row)) for row in FLAT]
    table(tmp_path / "fer.csv", emotion=Y, pixels=cells, Usage=["Training", "PublicTest"] * 30)
    store = mnist_store.open(tmp_path / "fer.csv")
    assert list(store) == ["train", "PublicTest"]
    assert_holds(store["PublicTest"], X[1::2], Y[1::2])


def test_flat_colour_rows_stay_flat_until_a_shape_is_given(tmp_path):
    frame = pd.DataFrame(COLOUR.reshape(60, -1)).add_prefix("pixel").assign(label=Y)
    frame.to_csv(tmp_path / "skin.csv", index=False)
    assert mnist_store.open(tmp_path)["train"].images.shape == (60, 2352)
    assert_holds(mnist_store.open(tmp_path, shape=(28, 28, 3))["train"], COLOUR, Y)


def test_counts_and_shapes_in_names_do_not_part_a_dataset(tmp_path):
    np.savetxt(tmp_path / "csvTrainImages 60x784.csv", FLAT, "%d", ",")
    np.savetxt(tmp_path / "csvTrainLabel 60x1.csv", Y, "%d")
    np.savetxt(tmp_path / "csv_test_9.csv", np.c_[Y, FLAT][:9], "%d", ",")
    store = mnist_store.open(tmp_path)
    assert_holds(store["train"], X, Y)
    assert_holds(store["test"], X[:9], Y[:9])


def test_labels_in_another_order_are_joined_by_id(tmp_path):
    pd.DataFrame(FLAT).add_prefix("pixel").to_csv(tmp_path / "train_images.csv", index_label="id")
    table(tmp_path / "train_labels.csv", id=range(59, -1, -1), label=Y[::-1])
    assert_holds(mnist_store.open(tmp_path)["train"], X, Y)


def test_labels_speak_for_arrays_that_are_named_like_them(tmp_path):
    for name, array in {
        "train_data": X,
        "train_labels": Y,
        "eval_data": X[:9],
        "eval_labels": Y[:9],
    }.items():
        np.save(tmp_path / name, array)
    assert_holds(mnist_store.open(tmp_path)["eval"], X[:9], Y[:9])


@pytest.mark.parametrize("line", ["\x1c 1:2", "3 1:\xa0", "3\u20034 1:2"])
def test_libsvm_names_a_line_with_a_strange_space(tmp_path, line):
    put(tmp_path / "a.libsvm", f"1 1:1 4:2\n{line}\n5\n".encode())
    with pytest.raises(FormatError, match="line 2: a label and then"):
        mnist_store.open(tmp_path / "a.libsvm")


def test_libsvm_pads_the_pixels_that_are_always_zero_and_says_so(tmp_path):
    lines = [
        f"{y} " + " ".join(f"{n + 1}:{row[n]}" for n in np.flatnonzero(row))
        for row, y in zip(FLAT, Y, strict=True)
    ]
    put(tmp_path / "mnist.bz2", bz2.compress("\n".join([*lines, "0 780:1"]).encode()))
    put(tmp_path / "mnist.t", b"-1 1:0.5 784:-1\n")
    with pytest.warns(DataWarning, match=r"uses 780 pixels.*shape=\(28, 28\)"):
        mnist_store.open(tmp_path, images=1)
    store = mnist_store.open(tmp_path, shape=(28, 28), images=1)
    assert_holds(store["train"].select(slice(60)), X, Y)
    assert (store["test"][0][0][[0, -1], [0, -1]].tolist(), store["test"][0][1]) == ([0.5, -1], -1)
    with pytest.raises(FormatError, match="line 2: a label and then index:value"):
        mnist_store.open(put(tmp_path / "cut", b"1 1:2 4:1\n2 3:"))


def test_libsvm_whose_last_rows_of_pixels_are_blank_is_not_sheared(tmp_path):
    images = X.copy()
    images[:, 24:] = 0
    lines = [
        f"{y} " + " ".join(f"{n + 1}:{row[n]}" for n in np.flatnonzero(row))
        for row, y in zip(images.reshape(60, -1), Y, strict=True)
    ]
    path = put(tmp_path / "a.libsvm", "\n".join(lines).encode())
    with pytest.warns(DataWarning, match="read as 28x28"):
        assert_holds(mnist_store.open(path, images=1)["train"], images, Y)


def test_arff_cells_are_held_to_their_declared_types(tmp_path):
    def opened(last_row):
        head = ["@relation d", *(f"@attribute pixel{n} numeric" for n in range(4))]
        head += ["@attribute age real", "@attribute room string", "@attribute class {1,2,x}"]
        rows = [f"0,1,2,3,{cells}" for cells in (*["30,7,1", "?,8,2"] * 3, last_row)]
        text = "\n".join([*head, "@data", *rows])
        return mnist_store.open(put(tmp_path / f"{len(last_row)}.arff", text.encode()))["train"]

    dataset = opened("31,9b,x")
    assert dataset.classes == {0: "1", 1: "2", 2: "x"}
    assert (dataset.fields["age"][6], dataset.fields["room"][6]) == (31, "9b")
    with pytest.raises(FormatError, match=r"line 16, column 5 .* 'old' is not what the header"):
        opened("old,9b,x")
    with pytest.raises(FormatError, match=r"line 16, column 7 .* 'y' is not what the header"):
        opened("31,9,y")


def test_fuel_splits_that_overlap_or_leave_gaps_stay_apart(tmp_path):
    kinds = [("split", "S5"), ("source", "S8"), ("start", "i8"), ("stop", "i8")]
    rows = [(b"train", b"features", 0, 40), (b"valid", b"features", 30, 40)]
    rows.append((b"test", b"features", 45, 60))
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file["features"], file["targets"], file.attrs["split"] = X, Y, np.array(rows, kinds)
    with pytest.warns(DataWarning, match="set apart as .*train-valid"):
        store = mnist_store.open(tmp_path)
    sizes = {name: len(dataset) for name, dataset in store.items()}
    assert sizes == {"train": 30, "train-valid": 10, "unassigned": 5, "test": 15}
    assert_holds(store["test"], X[45:], Y[45:])


def test_arff(tmp_path):
    head = ["% digits", "@RELATION d", *(f"@attribute 'pixel{n}' numeric" for n in range(784))]
    rows = [",".join(map(str, row)) + f",'no. {y}'" for row, y in zip(FLAT, Y, strict=True)]
    kinds = ", ".join(f"'no. {y}'" for y in range(10))
    text = "\r\n".join([*head, f"@attribute kind {{{kinds}}}", "@data", "% rows", *rows])
    dataset = mnist_store.open(put(tmp_path / "d.arff", text.encode()))["train"]
    assert_holds(dataset, X, Y)
    assert dataset.classes[7] == "no. 7"


@pytest.mark.parametrize("is_tarred", [False, True])
@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("classes", [10, 100])
def test_cifar(tmp_path, classes, is_binary, is_tarred):
    source = cifar.write(tmp_path / "root", classes, is_binary)
    if is_tarred:
        source = shutil.make_archive(tmp_path / "cifar", "gztar", source.parent, source.name)
    store = mnist_store.open(source)
    assert_same(store["train"].images, cifar.IMAGES[:50])
    assert store["test"].labels.tolist() == cifar.LABELS[50:]
    assert store["train"].classes == dict(enumerate(cifar.NAMES))
    if classes == 100:
        assert store["train"].fields["coarse_labels"].tolist() == [
            n // 5 for n in cifar.LABELS[:50]
        ]
        assert mnist_store.open(source, labels="coarse_labels")["test"].classes == {
            0: "low",
            1: "high",
        }


def test_one_cifar_batch_opens_as_its_folder_does_and_a_lost_one_is_named(tmp_path):
    folder = cifar.write(tmp_path, 10)
    assert_same(mnist_store.open(folder / "data_batch_2")["train"].images, cifar.IMAGES[10:20])
    (folder / "data_batch_2").unlink()
    with pytest.raises(FormatError, match="lack the parts 2"):
        mnist_store.open(folder)


def test_a_file_for_each_class_even_one_called_train(tmp_path):
    for number, name in enumerate(["ice cream", "train", "zebra"]):
        np.save(tmp_path / f"full_numpy_bitmap_{name}", FLAT[20 * number :][:20])
    with pytest.warns(DataWarning, match="format='class-files'"):
        mnist_store.open(tmp_path)
    dataset = mnist_store.open(tmp_path, format="class-files")["train"]
    assert_holds(pickle.loads(pickle.dumps(dataset)), X, np.repeat(np.uint8([0, 1, 2]), 20))
    assert dataset.classes == {0: "ice cream", 1: "train", 2: "zebra"}


@pytest.mark.parametrize("key", ["{}.png", "{}", "train/{}.png", "C:\\data\\train\\{}.png"])
def test_pictures_are_joined_to_their_table_by_name(tmp_path, key):
    pictures(tmp_path, [f"{split}/{n}.png" for split in ("train", "test") for n in range(12)])
    order = np.random.default_rng(0).permutation(12)
    table(
        tmp_path / "trainLabels.csv", id=[key.format(n) for n in order], label=Y[order], age=order
    )
    table(tmp_path / "sample_submission.csv", id=range(12), label=0)
    store = mnist_store.open(tmp_path)
    assert_holds(store["train"], X[:12], Y[:12])
    assert store["train"].fields["age"].tolist() == list(range(12))
    assert_holds(store["test"], X[12:24], None)


def test_numbered_folders_are_not_classes_and_the_table_names_its_column(tmp_path):
    pictures(tmp_path, [f"images_part_{1 + n // 2}/p{n}.png" for n in range(4)])
    table(
        tmp_path / "metadata.csv",
        image_id=["p3", "p2", "p1", "p0"],
        dx=list("abab"),
        sex=list("ffmm"),
    )
    with pytest.warns(DataWarning, match="labels='metadata.csv:dx'"):
        assert mnist_store.open(tmp_path)["train"].labels is None
    assert_holds(
        mnist_store.open(tmp_path, labels="metadata.csv:dx")["train"], X[:4], np.uint8([1, 0, 1, 0])
    )


def test_tables_may_name_the_splits_of_one_folder_and_misfits_are_named(tmp_path):
    pictures(tmp_path, [f"images/{n}.png" for n in "abcd"])
    table(tmp_path / "train.csv", file=["b.png", "a.png", "lost.png"], label=["y", "x", "x"])
    table(tmp_path / "test.csv", file=["c.png"], label=["y"])
    with pytest.warns(DataWarning) as said:
        store = mnist_store.open(tmp_path)
    assert ["'lost.png'" in str(said[0].message), "d.png" in str(said[1].message)] == [True, True]
    assert_holds(store["train"], X[:2], np.uint8([0, 1]))
    assert_holds(store["test"], X[2:3], np.uint8([1]))
    assert store.ignored == [str(tmp_path / "images/d.png")]


def test_a_table_without_a_header_labels_one_split_by_the_others_folders(tmp_path):
    pictures(tmp_path, ["train/n1/images/a.png", "train/n2/images/b.png", "val/images/v.png"])
    table(tmp_path / "val/val_annotations.txt", False, file=["v.png"], kind=["n2"], box=[3])
    with pytest.warns(DataWarning, match="only one of 'train' and 'validation' has the fields"):
        store = mnist_store.open(tmp_path, labels="val_annotations.txt:1")
    assert [split.labels.tolist() for split in store.values()] == [[0, 1], [1]]


def test_a_folder_named_like_its_split_is_no_class(tmp_path):
    pictures(tmp_path, ["Test Images 1x28x28/test/1.png", "Train Images 1x28x28/train/1.png"])
    assert_holds(mnist_store.open(tmp_path)["test"], X[:1], None)


def test_folders_below_the_classes_are_asked_about_and_can_be_the_classes(tmp_path):
    pictures(
        tmp_path, [f"set/{top}/character{n}/1.png" for top in ("Greek", "Latin") for n in (1, 2)]
    )
    with pytest.raises(FormatError, match=r"labels='folder'.*labels='folder:1'"):
        mnist_store.open(tmp_path)
    assert mnist_store.open(tmp_path, labels="folder:1")["train"].labels.tolist() == [0, 0, 1, 1]
    dataset = mnist_store.open(tmp_path, labels="folder")["train"]
    assert_holds(dataset, X[:4], np.uint8([0, 1, 2, 3]))
    assert dataset.classes[2] == "Latin/character1"


def test_all_unreadable_pictures_are_listed_at_once(tmp_path):
    pictures(tmp_path, ["a/1.png", "b/1.png"])
    put(tmp_path / "a/empty.png", b""), put(tmp_path / "b/text.jpg", b"text")
    with pytest.raises(FormatError, match=r"empty.png .* it is empty; .*text.jpg .* unknown"):
        mnist_store.open(tmp_path)


@pytest.mark.parametrize("kind", ["tar", "gztar", "bztar"])
def test_a_tar_works_wherever_a_zip_does(tmp_path, kind, folder, archive, train):
    pictures(tmp_path / "pets", ["cat/1.png", "dog/1.png"])
    for source, expected in (
        (tmp_path / "pets", (X[:2], np.uint8([0, 1]))),
        (folder, train),
        (archive, train),
    ):
        packed = shutil.make_archive(tmp_path / "packed" / source.stem, kind, tmp_path, source.name)
        assert_holds(pickle.loads(pickle.dumps(mnist_store.open(packed)["train"])), *expected)
        assert mnist_store.verify(packed).ok


def test_a_tar_is_never_followed_out_and_never_half_read(tmp_path, folder):
    def tar_with(member):
        with tarfile.open(tmp_path / "a.tar", "w") as tar:
            tar.add(folder / "train-images-idx3-ubyte", "train-images-idx3-ubyte")
            tar.addfile(member, io.BytesIO())
        return tmp_path / "a.tar"

    link = tarfile.TarInfo("train-labels-idx1-ubyte")
    link.type, link.linkname = tarfile.SYMTYPE, str(folder / link.name)
    with pytest.raises(FormatError, match="links in a tar are never followed"):
        mnist_store.open(tar_with(link))
    with pytest.raises(FormatError, match="points outside"):
        mnist_store.open(tar_with(tarfile.TarInfo("../up")))
    with tarfile.open(tmp_path / "a.tar") as tar:
        second = tar.getmembers()[1].offset
    os.truncate(tmp_path / "a.tar", second)
    with pytest.raises(CorruptDataError, match="truncated or damaged tar"):
        mnist_store.open(tmp_path / "a.tar")


def save_v73(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file[name] = array.T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


@pytest.mark.parametrize("save", [scipy.io.savemat, save_v73])
@pytest.mark.parametrize(
    ("arrays", "images"),
    [
        ({"data": FLAT.T, "label": Y[np.newaxis] * 1.0}, X),
        ({"fea": FLAT / 255, "gnd": Y[:, np.newaxis]}, X / 255),
        ({"X": COLOUR.transpose(1, 2, 3, 0), "y": Y[:, np.newaxis]}, COLOUR),
        ({"XTrain": X.transpose(1, 2, 0)[:, :, np.newaxis], "YTrain": Y[:, np.newaxis]}, X),
    ],
    ids=["columns", "rows", "colour", "one channel"],
)
def test_matlab_rows_lie_along_the_axis_that_is_as_long_as_the_labels(
    tmp_path, save, arrays, images
):
    save(tmp_path / "a.mat", arrays)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*order='columns'")
        assert_holds(mnist_store.open(tmp_path)["train"], images, Y)


def test_matlab_structs_and_an_axis_that_cannot_be_told(tmp_path):
    split = {"images": FLAT, "labels": Y[:, np.newaxis], "writers": np.arange(60)[:, np.newaxis]}
    scipy.io.savemat(
        tmp_path / "a.mat", {"dataset": {"train": split, "test": split, "mapping": np.eye(10, 2)}}
    )
    writers = mnist_store.open(tmp_path / "a.mat", order="rows")["test"].fields["writers"]
    assert writers.tolist() == list(range(60))
    scipy.io.savemat(tmp_path / "b.mat", {"X": FLAT[:16].T})
    assert_holds(mnist_store.open(tmp_path / "b.mat", order="rows")["train"], X[:16], None)
    scipy.io.savemat(tmp_path / "c.mat", {"X": np.zeros((784, 16))})
    with pytest.warns(DataWarning, match="either end.*shape="):
        mnist_store.open(tmp_path / "c.mat", order="rows")


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_hdf5_is_mapped_in_place_where_it_can_be(tmp_path, cache, compression):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("train/data", data=FLAT, compression=compression)
        file["train/target"], file["train/source"] = Y, [f"scan {n}" for n in range(60)]
        file["test_set_x"], file["list_classes"] = (
            np.moveaxis(COLOUR, 3, 1),
            np.array(list("abcdefghij"), "S"),
        )
    with pytest.warns(DataWarning, match="'train' are 28x28, but those of 'test' are 28x28x3"):
        store = mnist_store.open(tmp_path / "a.h5")
    assert_holds(pickle.loads(pickle.dumps(store["train"])), X, Y)
    assert_holds(store["test"], COLOUR, None)
    assert (store["train"].classes[2], store["train"].fields["source"][7]) == ("c", "scan 7")
    cached = sum(path.stat().st_size for path in cache.rglob("*") if path.is_file())
    assert (cached > X.nbytes) == bool(compression)


def test_hdf5_never_reads_another_file(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["y"] = Y
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"], file["y"] = X, h5py.ExternalLink(str(tmp_path / "other.h5"), "y")
        file.create_dataset("raw", (60,), "u1", external=[(str(tmp_path / "other.h5"), 0, 60)])
    with pytest.warns(DataWarning, match="raw, y.* no other file is ever read"):
        dataset = mnist_store.open(tmp_path / "a.h5")["train"]
    assert (dataset.labels, dict(dataset.fields)) == (None, {})


def test_a_side_file_is_a_field_and_can_be_the_labels(tmp_path, train):
    folder = put_classic(tmp_path, train)
    put(folder / "train-pert-idx1-ubyte.gz", train[1] % 3)
    table(folder / "train-morpho.csv", index=range(300), area=np.arange(300) / 2, slant=1)
    dataset = mnist_store.open(folder)["train"]
    assert_holds(dataset, *train)
    assert (dataset.fields["pert"].tolist(), dataset.fields["area"][5]) == (
        (train[1] % 3).tolist(),
        2.5,
    )
    assert_holds(mnist_store.open(folder, labels="pert")["train"], train[0], train[1] % 3)


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("train.7z", b"7z\xbc\xaf\x27\x1c" + bytes(99), "a 7z archive"),
        ("train.tfrecord", bytes(range(200, 250)), "a TFRecord file"),
        (
            "scan.nii.gz",
            gzip.compress(b"\x5c\x01" + bytes(342) + b"n+1\0", mtime=0),
            "a NIfTI volume",
        ),
    ],
)
def test_a_known_kind_that_is_not_read_is_called_by_its_name(tmp_path, train, name, content, kind):
    with pytest.raises(FormatError, match=kind) as refusal:
        mnist_store.open(put(tmp_path / name, content))
    assert not {"truncated", "whole", "again"} & set(str(refusal.value).split())
    with pytest.warns(DataWarning, match=kind):
        mnist_store.open(put_classic(tmp_path, train))


def test_a_stray_array_does_not_turn_hdf5_images_around(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["images"], file["mean"] = X, X.mean(axis=0)
    assert_holds(mnist_store.open(tmp_path)["train"], X, None)


def test_answer_sheets_are_never_the_test_labels(tmp_path):
    pictures(tmp_path, [f"{split}/{split}{n}.png" for split in ("train", "test") for n in range(3)])
    table(tmp_path / "train.csv", id_code=[f"train{n}" for n in range(3)], label=Y[:3])
    table(tmp_path / "test.csv", id_code=[f"test{n}" for n in range(3)])
    table(tmp_path / "sample_sub.csv", id=[f"test{n}" for n in range(3)], label=0)
    assert_holds(mnist_store.open(tmp_path)["test"], X[3:6], None)
    (tmp_path / "sample_sub.csv").rename(tmp_path / "entry.csv")
    (tmp_path / "test.csv").unlink()
    assert_holds(mnist_store.open(tmp_path)["test"], X[3:6], None)


def test_text_files_give_labels_class_names_and_splits(tmp_path):
    np.save(tmp_path / "images", X)
    np.savetxt(tmp_path / "labels.txt", Y)
    assert_holds(mnist_store.open(tmp_path)["train"], X, Y)
    np.save(tmp_path / "labels", Y)
    put(tmp_path / "labels.txt", "\n".join("abcdefghij").encode())
    assert_holds(mnist_store.open(tmp_path)["train"], X, Y)
    assert mnist_store.open(tmp_path)["train"].classes == dict(enumerate("abcdefghij"))
    pictures(tmp_path / "food", ["pie/1.png", "pie/2.png", "soup/1.png"])
    (
        put(tmp_path / "food/train.txt", b"pie/1\nsoup/1\n"),
        put(tmp_path / "food/test.txt", b"pie/2\n"),
    )
    assert_holds(mnist_store.open(tmp_path / "food")["test"], X[1:2], np.uint8([0]))


@pytest.mark.parametrize("name", ["labels.json", "1.cls"])
def test_labels_in_a_form_that_is_not_read_are_named(tmp_path, name):
    pictures(tmp_path, ["1.png", "2.png"])
    put(tmp_path / name, b"7")
    with pytest.warns(DataWarning, match=f"{name}. Labels in this form"):
        mnist_store.open(tmp_path)


def test_size_words_copies_and_an_unlabelled_split(tmp_path):
    for name in (
        "mnist_train_small.csv",
        "mnist_test.csv",
        "mnist_test/mnist_test.csv",
        "mnist_unlabeled.csv",
    ):
        put(
            tmp_path / name, pd.DataFrame(np.c_[Y, FLAT]).to_csv(index=False, header=False).encode()
        )
    assert list(mnist_store.open(tmp_path)) == ["train", "test", "unlabeled"]


def test_names_of_features_are_not_names_of_classes(tmp_path):
    np.savez(tmp_path / "a.npz", data=FLAT, target=Y, feature_names=np.arange(784).astype(str))
    assert mnist_store.open(tmp_path)["train"].classes is None
