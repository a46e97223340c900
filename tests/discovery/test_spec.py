"""A spec says what is read as what. It is obeyed, can be saved, and its faults are named."""

import json
import re
import shutil
import warnings

import numpy as np
import pytest

import mnist_store
from mnist_store import Dataset, DataWarning, FormatError
from tests.support.files import assert_holds, put
from tests.support.layouts import X, Y, pictures, table
from tests.support.processes import command


@pytest.fixture
def odd(tmp_path):
    """A folder that no option opens rightly, and its spec."""
    folder = tmp_path / "odd"
    folder.mkdir()
    np.savez(folder / "b.npz", p=X[:20].reshape(20, -1), q=Y[:20], who=np.arange(20))
    np.savez(folder / "a.npz", p=X[20:].reshape(40, -1), q=Y[20:], who=np.arange(20, 60))
    train = {
        "images": ["b.npz:p", "a.npz:p"],
        "labels": ["b.npz:q", "a.npz:q"],
        "fields": {"writer": ["b.npz:who", "a.npz:who"]},
    }
    return folder, {"splits": {"train": train}, "shape": [28, 28], "classes": list("abcdefghij")}


def test_a_spec_is_obeyed_as_a_dict_and_as_a_file(odd, tmp_path):
    folder, spec = odd
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    for given in (spec, tmp_path / "spec.json"):
        dataset = mnist_store.open(folder, spec=given)["train"]
        assert_holds(dataset, X, Y)
        assert (dataset.fields["writer"].tolist(), dataset.classes[2]) == (list(range(60)), "c")


def test_a_saved_spec_is_obeyed_by_every_later_opening_and_new_data_is_named(odd, tmp_path):
    folder, spec = odd
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    np.save(folder / "old.npy", X[:7])
    command("info", folder, "--spec", tmp_path / "spec.json", "--save-spec")
    assert json.loads((folder / "mnist-store.json").read_text())["ignored"] == ["old.npy"]
    for source in (folder, tmp_path):
        assert_holds(mnist_store.open(source)["train"], X, Y)  # warnings are errors
    assert mnist_store.open(folder).ignored == [str(folder / "old.npy")]
    assert mnist_store.open(folder, labels="writer")["train"].labels.tolist() == list(range(60))
    assert mnist_store.open(folder, labels=False)["train"].labels is None
    np.save(folder / "new.npy", X[:9])
    with pytest.warns(DataWarning, match=r"new\.npy\. It is not in the spec"):
        mnist_store.open(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"images": "b.npy:p"}, r"at splits\.train\.images: .* The nearest is 'b\.npz'"),
        ({"labels": "b.npz:qq"}, r"at splits\.train\.labels: .* The nearest is 'b\.npz:q'"),
        ({"labels": "b.npz:q"}, r"at splits\.train\.labels: .* 60 images but .* 20 labels"),
        ({"lables": None}, r"at splits\.train: there is no key 'lables'\. The nearest is 'labels'"),
        ({"images": None}, "the key 'images' is missing"),
        ({"shape": "28x28"}, r"at splits\.train\.shape: a list is due"),
        ({"fields": {"labels": "a.npz:q"}}, "'labels' cannot name a field"),
        ({"labels": "name:(a)(b)"}, "exactly one group"),
        ({"labels": "folder"}, r"at splits\.train\.labels: .* of picture files only"),
        ({"images": ["a.npz:p", "b.npz:q"]}, r"at splits\.train\.images: .* cannot follow"),
        ({"shape": [5, 5]}, r"at splits\.train\.shape: "),
        ({"classes": "a.npz:p"}, r"at splits\.train\.classes: .* not a list"),
        ({"except": {"column": ["b.npz:q", "a.npz:q"]}}, r"at splits\.train\.except: .*'values'"),
        (
            {"join": {"aa.npz": {"key": "a.npz:who", "to": ["b.npz:who", "a.npz:who"]}}},
            r"at splits\.train\.join: .* The nearest is 'a\.npz'",
        ),
        *(
            ({"labels": address}, "leaves the source")
            for address in ("../y.npy", "/y.npy", "a/../../y.npy", "C:\\y.npy", "s3://b/y.npy")
        ),
    ],
)
def test_a_bad_spec_is_refused_by_its_key(odd, change, message):
    folder, spec = odd
    spec["splits"]["train"] |= change
    with pytest.raises(FormatError, match=message):
        mnist_store.open(folder, spec=spec)


def test_a_spec_of_the_users_own_does_not_let_an_export_delete_their_files(tmp_path):
    np.savez(tmp_path / "digits.npz", x=X, y=Y)
    command("info", tmp_path, "--save-spec")
    with pytest.raises(FileExistsError, match=r"digits\.npz"):
        mnist_store.convert(Dataset.from_arrays(X, Y), tmp_path, to="idx", overwrite=True)


def test_our_writers_save_a_spec(tmp_path):
    named = Dataset.from_arrays(X, Y, classes=list("abcdefghij"))
    mnist_store.convert({"mine": named}, tmp_path / "out", to="idx")
    saved = json.loads((tmp_path / "out/mnist-store.json").read_text())
    assert (saved["format"], saved["classes"]) == (2, list("abcdefghij"))
    assert saved["splits"]["mine"]["labels"] == "mine-labels-idx1-ubyte"


@pytest.mark.parametrize("file", ["names.txt", "labels.txt", "coco.names", "names.dat", "names"])
@pytest.mark.parametrize("form", ["{}", "{}, or so", "{} and more"])
def test_classes_may_be_any_text_file_with_a_name_on_each_line(odd, file, form):
    folder, spec = odd
    names = [form.format(letter) for letter in "abcdefghij"]
    (folder / file).write_text("\n".join(names) + "\n")
    store = mnist_store.open(folder, spec=spec | {"classes": file})
    assert store["train"].classes == dict(enumerate(names))
    assert (store.ignored, store.spec["classes"]) == ([], file)


@pytest.mark.parametrize("file", ["names.txt", "coco.names"])
def test_a_text_file_of_classes_may_lie_in_a_zip(tmp_path, file):
    (folder := tmp_path / "set").mkdir()
    np.save(folder / "x.npy", X)
    np.save(folder / "y.npy", Y)
    (folder / file).write_text("\n".join("abcdefghij"))
    spec = {"splits": {"train": {"images": "x.npy", "labels": "y.npy"}}, "classes": file}
    train = mnist_store.open(shutil.make_archive(str(folder), "zip", folder), spec=spec)["train"]
    assert train.classes == dict(enumerate("abcdefghij"))


@pytest.mark.parametrize("file", ["names.csv", "labels.txt"])
def test_the_header_of_a_table_of_classes_is_no_class(odd, file):
    folder, spec = odd
    (folder / file).write_text("\n".join(["label", *"abcdefghij"]))
    train = mnist_store.open(folder, spec=spec | {"classes": file})["train"]
    assert train.classes == dict(enumerate("abcdefghij"))


def test_the_classes_of_a_spec_keep_their_numbers_when_a_folder_goes_or_comes(tmp_path):
    pictures(tmp_path, ["ant/1.png", "bee/1.png", "cat/1.png"])
    spec = mnist_store.open(tmp_path).spec
    (tmp_path / "ant/1.png").unlink()
    assert mnist_store.open(tmp_path, spec=spec)["train"].labels.tolist() == [1, 2]
    pictures(tmp_path, ["dog/1.png"])
    with pytest.raises(FormatError, match=r"classes: .* also have the classes 'dog'"):
        mnist_store.open(tmp_path, spec=spec)


def test_a_spec_joins_by_id_and_keeps_the_rows_that_it_names(tmp_path):
    pictures(tmp_path, [f"all/{n}.png" for n in range(4)])
    table(tmp_path / "t.csv", a=[3, 2, 1, 0], b=[9, 8, 7, 6], fold=[0, 1, 0, 1])
    split = {
        "images": "all",
        "labels": "t.csv:b",
        "join": {"t.csv": {"key": "t.csv:a", "to": "path"}},
    }
    fold = {"column": "t.csv:fold", "values": [0]}
    spec = {"splits": {"train": split | {"except": fold}, "test": split | {"only": fold}}}
    store = mnist_store.open(tmp_path, spec=spec)
    assert_holds(store["train"], X[[0, 2]], np.uint8([6, 8]))
    assert_holds(store["test"], X[[1, 3]], np.uint8([7, 9]))


def test_format_1_still_names_pictures(tmp_path):
    pictures(tmp_path, ["mine/3-a%20b/0.png"])
    content = {"format": 1, "classes": {"3": "a b", "4": "c"}, "splits": {"mine": "mine"}}
    put(tmp_path / "mnist-store.json", json.dumps(content).encode())
    dataset = mnist_store.open(tmp_path)["mine"]
    assert (dataset.labels.tolist(), dataset.classes) == ([3], {3: "a b", 4: "c"})


def test_the_spec_of_a_folder_that_cannot_be_listed_finds_its_files(odd, web):
    folder, spec = odd
    (folder / "mnist-store.json").write_text(json.dumps(spec))
    web.fault = lambda path: 404 if re.search(r"/odd/?$", path) else None
    with warnings.catch_warnings(action="error"):
        assert_holds(mnist_store.open(f"{web.url}/odd")["train"], X, Y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"images": "b:train/images"}, "no array or column 'b:train/images'"),
        ({"labels": {"tarin": "a.npz:train/labels"}}, "'tarin', but .* only for 'train'"),
    ],
)
def test_no_part_of_an_option_is_ignored(tmp_path, options, message):
    np.savez(tmp_path / "a.npz", **{"train/images": X, "train/labels": Y})
    with pytest.raises(FormatError, match=message):
        mnist_store.open(tmp_path, **options)


def test_a_mistyped_folder_of_pictures_is_the_one_that_is_named(tmp_path):
    pictures(tmp_path, ["train/a/0.png", "train/b/0.png", "test/a/0.png"])
    spec = {"splits": {"all": {"images": ["train", "tesst"]}}}
    for options in ({"spec": spec}, {"images": {"train": "train", "test": "tesst"}}):
        with pytest.raises(FormatError, match=r"at 'tesst'\. The nearest is 'test'"):
            mnist_store.open(tmp_path, **options)


@pytest.mark.parametrize(("key", "value"), [("channels", 3), ("size", [4, 4])])
def test_a_size_or_channels_that_cannot_apply_are_named_as_keys(tmp_path, key, value):
    np.save(tmp_path / "x.npy", np.zeros((5, 7), np.uint8))
    spec = {"splits": {"train": {"images": "x.npy"}}, key: value}
    with pytest.raises(FormatError, match=f"at {key}: "):
        mnist_store.open(tmp_path, spec=spec)


@pytest.mark.parametrize("size", [[2**70, 3], [10_000, 10_000]])
def test_a_size_past_the_limit_is_refused(tmp_path, size):
    pictures(tmp_path, ["a/1.png", "b/1.png"])
    with pytest.raises(FormatError, match=r"at size: .* may have 67,108,864 pixels"):
        mnist_store.open(tmp_path, spec={"splits": {"train": {"images": "."}}, "size": size})
    with pytest.raises(ValueError, match="may have 67,108,864 pixels"):
        mnist_store.open(tmp_path, size=size)


def test_a_join_needs_one_id_a_row(tmp_path):
    pictures(tmp_path, ["p/1.png", "p/2.png"])
    table(tmp_path / "t.csv", file=["1.png", "2.png"], label=[0, 1])
    np.save(tmp_path / "x.npy", np.zeros((2, 4), np.uint8))
    split = {
        "images": "p",
        "labels": "t.csv:label",
        "join": {"t.csv": {"key": "x.npy", "to": "path"}},
    }
    with pytest.raises(FormatError, match=r"join: .*x\.npy has several values a row"):
        mnist_store.open(tmp_path, spec={"splits": {"train": split}})
