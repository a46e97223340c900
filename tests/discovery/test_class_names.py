"""A text file of class names: its header is no class, and its first class is no header."""

import numpy as np
import pytest

import mnist_store
from mnist_store import DataWarning, FormatError
from tests.support.layouts import X, pictures, table

ANIMALS = ["emu", "cat", "dog"]
LABELS = np.arange(60) % 3
FILES = ["labels.txt", "classes.txt", "classes.csv"]


def written(folder, file, lines, labels=LABELS):
    np.savez(folder / "data.npz", x=X, y=labels)
    (folder / file).write_text("\n".join(lines) + "\n")
    return folder


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize(
    "header", ["label", "name", "class_name", "Class Names", "# my animals", "Classes\n-----"]
)
@pytest.mark.parametrize("labels", [LABELS, np.array(ANIMALS)[LABELS]], ids=["numbers", "texts"])
def test_a_header_is_no_class(tmp_path, file, header, labels):
    store = mnist_store.open(written(tmp_path, file, [header, *ANIMALS], labels))
    for train in store["train"], mnist_store.open(tmp_path, spec=store.spec)["train"]:
        assert train.classes == {0: "emu", 1: "cat", 2: "dog"}
        assert train.labels.tolist() == LABELS.tolist()


def test_a_header_is_no_class_beside_pictures(tmp_path):
    files = [f"{n}.png" for n in range(6)]
    pictures(tmp_path, files)
    table(tmp_path / "train.csv", file=files, label=LABELS[:6])
    (tmp_path / "classes.txt").write_text("name\nemu\ncat\ndog\n")
    assert mnist_store.open(tmp_path)["train"].classes == {0: "emu", 1: "cat", 2: "dog"}


@pytest.mark.parametrize("file", FILES)
def test_a_class_may_sound_like_a_header_though_one_split_lacks_the_last(tmp_path, file):
    np.savez(tmp_path / "data.npz", x_train=X, y_train=LABELS, x_test=X[:2], y_test=LABELS[:2])
    (tmp_path / file).write_text("name\ndate\naddress\n")
    store = mnist_store.open(tmp_path)
    assert store["train"].classes == store["test"].classes == {0: "name", 1: "date", 2: "address"}


@pytest.mark.parametrize("top", [[], ["name"], ["# animals"]])
def test_names_count_from_1_if_the_labels_do(tmp_path, top):
    train = mnist_store.open(written(tmp_path, "classes.txt", [*top, *ANIMALS], LABELS + 1))[
        "train"
    ]
    assert train.classes == {1: "emu", 2: "cat", 3: "dog"}


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("labels", [LABELS, np.array(ANIMALS)[LABELS]], ids=["numbers", "texts"])
def test_one_line_too_many_is_refused_and_each_remedy_works(tmp_path, file, labels):
    with pytest.raises(FormatError, match=f"{file} has 4 lines .* 'animal', may be a header"):
        mnist_store.open(written(tmp_path, file, ["animal", *ANIMALS], labels))
    spec = {"splits": {"train": {"images": "data.npz:x", "labels": "data.npz:y"}}}
    train = mnist_store.open(tmp_path, spec=spec | {"classes": ANIMALS, "ignored": [file]})["train"]
    assert list(train.classes.values()) == ANIMALS
    train = mnist_store.open(written(tmp_path, file, ["# animal", *ANIMALS], labels))["train"]
    assert list(train.classes.values()) == ANIMALS
    written(tmp_path, file, ["# classes", "animal", *ANIMALS], labels)
    assert list(mnist_store.open(tmp_path)["train"].classes.values()) == ["animal", *ANIMALS]


def test_a_list_may_name_classes_that_the_labels_lack(tmp_path):
    names = [*ANIMALS, "fox", "gnu"]
    train = mnist_store.open(written(tmp_path, "labels.txt", names))["train"]
    assert train.classes == dict(enumerate(names))


@pytest.mark.parametrize("file", ["labels.txt", "classes.txt"])
@pytest.mark.parametrize("separator", [",", " ", "\t"])
def test_numbered_lines_under_a_header_need_not_be_in_order(tmp_path, file, separator):
    rows = [("id", "name"), ("2", "dog"), ("0", "emu"), ("1", "cat")]
    train = mnist_store.open(written(tmp_path, file, map(separator.join, rows)))["train"]
    assert train.classes == {0: "emu", 1: "cat", 2: "dog"}


@pytest.mark.parametrize("folders", [ANIMALS, ["0", "1", "2"]])
def test_a_specs_list_for_class_folders_may_have_a_header(tmp_path, folders):
    pictures(tmp_path, [f"{name}/1.png" for name in folders])
    (tmp_path / "names.txt").write_text("name\nemu\ncat\ndog\n")
    spec = {"splits": {"train": {"images": ".", "labels": "folder"}}, "classes": "names.txt"}
    train = mnist_store.open(tmp_path, spec=spec)["train"]
    assert train.classes == {0: "emu", 1: "cat", 2: "dog"}
    assert train.labels.tolist() == [0, 1, 2]


def test_a_table_of_classes_names_them_by_its_ids(tmp_path):
    lines = ["id,name", "2,dog", "0,emu", "1,cat"]
    train = mnist_store.open(written(tmp_path, "classes.csv", lines))["train"]
    assert train.classes == {0: "emu", 1: "cat", 2: "dog"}


@pytest.mark.parametrize(
    ("file", "has_folders"), [("names.txt", False), ("names.txt", True), ("classes.txt", True)]
)
def test_a_list_that_is_not_taken_is_named_and_its_remedy_works(tmp_path, file, has_folders):
    written(tmp_path, file, ANIMALS)
    if has_folders:
        (tmp_path / "data.npz").unlink()
        pictures(tmp_path, [f"{label}/1.png" for label in range(3)])
    with pytest.warns(DataWarning, match=f"{file}.* under 'classes' in a spec"):
        spec = mnist_store.open(tmp_path).spec
    train = mnist_store.open(tmp_path, spec=spec | {"classes": file, "ignored": []})["train"]
    assert train.classes == {0: "emu", 1: "cat", 2: "dog"}
