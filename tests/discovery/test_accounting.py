"""Every array is accounted for, and every call that a message advises works."""

import gc
import json
import os
import pickle
import re
import tempfile
import warnings
from ast import literal_eval
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st

import mnist_store
from mnist_store import FormatError, MnistStoreError
from mnist_store._api.store import report_of
from tests.support.files import assert_holds, assert_same, digits, put, put_classic
from tests.support.layouts import X, Y, pictures, table
from tests.support.processes import command

SUFFIXES = st.sampled_from(["-ubyte", "-ubyte.gz", ".npy", ".npz", ".pkl", ".csv"])
FILES = st.tuples(
    st.sampled_from(["", "", "raw/", "train/", "old/", "old/deeper/"]),
    st.sampled_from(["", "", "fashion-", "extra-"]),
    st.sampled_from(["train-", "train-", "test-", ""]),
    st.sampled_from(["images", "images", "labels", "labels", "data", "writers"]),
    SUFFIXES,
)
CALL = re.compile(r"(\w+)=('[^']*'|\{.*?\}|\([\d, ]+\)|-?\d+|False) \(--[^)]*\)( and )?")


def write(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    match path.suffix:
        case ".npy" | ".npz":
            (np.save if path.suffix == ".npy" else np.savez)(path, array)
        case ".pkl":
            put(path, pickle.dumps(array))
        case ".csv":
            header = ",".join(f"pixel{n}" for n in range(16)) if array.ndim > 1 else "label"
            np.savetxt(path, array.reshape(len(array), -1), "%d", ",", header=header, comments="")
        case _:
            put(path, array)
    return array


def tried(source, **options):
    """The store, or `None` if it was refused, and all that was said."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            return mnist_store.open(source, **options), " ".join(str(w.message) for w in said)
        except MnistStoreError as error:
            return None, str(error)


def advised(message):
    calls, options = [], {}
    for name, value, goes_on in CALL.findall(message):
        options[name] = literal_eval(value)
        if not goes_on:
            calls.append(options)
            options = {}
    return calls


@settings(max_examples=200)
@given(
    st.sampled_from(["{0}{1}-{2}", "{0}{2}_{1}", "{1}/{0}{2}", "raw/{0}{1}.{2}", "{2}/{0}{1}"]),
    st.sampled_from(["", "fashion_", "KMNIST-"]),
    st.sampled_from([("images", "labels"), ("X", "y"), ("data", "targets"), ("img", "Label")]),
    st.sets(st.sampled_from(["test", "validation"])),
    st.sampled_from(["-ubyte", "-ubyte.gz", ".npy", ".npz", ".pkl", ".csv"]),
    st.booleans(),
)
def test_a_layout_with_one_right_reading_opens_to_it(
    pattern, title, roles, splits, suffix, clutter
):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        expected = {split: digits(6, (4, 4), n) for n, split in enumerate({"train", *splits})}
        for split, arrays in expected.items():
            for role, array in zip(roles, arrays, strict=True):
                write(Path(folder, pattern.format(title, split, role) + suffix), array)
        if clutter:
            put(Path(folder, "README.md"), b"# Digits\n")
            np.save(Path(folder, "loss_history"), np.ones((3, 2)))
        store = mnist_store.open(folder)  # warnings are errors
        assert store.keys() == expected.keys()
        for split, arrays in expected.items():
            assert_holds(store[split], *arrays)


@pytest.mark.many_cases
def test_no_array_of_a_random_folder_vanishes_and_all_advice_works():
    check_random_folders(counts := Counter())
    assert counts["opened"] >= 100
    assert counts["advised"] >= 100


@settings(max_examples=300)
@given(files=st.dictionaries(FILES, st.integers(0, 1), min_size=1, max_size=6))
def check_random_folders(counts, files):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        arrays = {}
        for parts, seed in files.items():
            path, is_vector = Path(folder, "".join(parts)), parts[3] in ("labels", "writers")
            arrays[path] = write(path, digits(6, (4, 4), seed)[is_vector])
        store, said = tried(folder)
        counts.update(opened=int(store is not None), advised=len(advised(said)))
        for options in advised(said):
            opened, why = tried(folder, **options)
            # No option settles a file that contradicts its own compressed copy.
            assert opened is not None or "differs from its twin" in why, (said, options)
        for path, array in arrays.items():
            if store is not None:
                columns = ((s.images, s.labels, *s.fields.values()) for s in store.values())
                is_given = any(np.array_equal(a, array) for found in columns for a in found)
                is_ignored = any(where.startswith(str(path)) for where in store.ignored)
                assert is_given or (is_ignored and path.name in said), path
            if array.ndim > 1:  # whatever else lies there, it can be opened by its address
                address = path.relative_to(folder).as_posix()
                named, why = tried(folder, images={"mine": address}, labels=False)
                if "differs from its twin" not in why:
                    assert_same(named["mine"].images, array)


def two_datasets(folder):
    for name in ("digits", "letters"):
        np.savez(folder / name, x_train=X, y_train=Y)


def unnamed_columns(folder):
    np.savetxt(folder / "a.csv", np.c_[Y, X.reshape(60, -1)[:, :768]], "%d", ",")


def figures(folder):
    pictures(folder, ["figures/a.png", "figures/b.png"])


@pytest.mark.parametrize(
    "make",
    [
        two_datasets,
        unnamed_columns,
        figures,
        lambda folder: np.savez(folder / "a", clean=X, noisy=X[::-1], labels=Y),
        lambda folder: np.savez(folder / "a", x=X, digit=Y, writer=Y[::-1]),
        lambda folder: np.savez(folder / "a", x=X, y=Y[:50]),
        lambda folder: np.savez(folder / "a", x=X, y=Y, labels=Y[::-1]),
        lambda folder: scipy.io.savemat(folder / "a.mat", {"X": X.reshape(60, -1), "y": Y}),
        lambda folder: [np.save(folder / name, X) for name in ("cat", "dog")],
        lambda folder: pictures(folder, ["a/b/1.png", "a/c/2.png", "d/b/3.png"]),
        lambda folder: table(folder / "a.csv", label=Y, target=Y, pixel0=Y, pixel1=Y),
    ],
)
def test_a_source_that_is_in_doubt_gets_advice_that_works(tmp_path, make):
    make(tmp_path)
    calls = advised(tried(tmp_path)[1])
    assert calls
    for options in calls:
        assert tried(tmp_path, **options)[0] is not None, options


def test_the_option_in_each_warning_opens_what_was_passed_over(folder, held_out):
    put_classic(folder / "old", held_out)
    np.savez(folder / "mnist.npz", x_train=held_out[0], y_train=held_out[1])
    put(folder / "extras.pkl", pickle.dumps(held_out))
    store, said = tried(folder)
    assert (len(advised(said)), len(store.sources), len(store.ignored)) == (3, 4, 4)
    for options in advised(said):
        assert_holds(tried(folder, **options)[0]["train"], *held_out)


def test_any_arrays_open_by_their_addresses(tmp_path):
    np.savez(tmp_path / "a.npz", p=X[:40], q=Y[:40], r=X[40:])
    np.save(tmp_path / "b.npy", Y[40:])
    images, labels = {"train": "a.npz:p", "held": "r"}, {"train": "q", "held": "b.npy"}
    store = mnist_store.open(tmp_path, images=images, labels=labels)
    assert_holds(store["train"], X[:40], Y[:40])
    assert_holds(store["held"], X[40:], Y[40:])
    options = "--images", "train=a.npz:p", "--images", "held=r", "--labels", "none", "--json"
    assert list(json.loads(command("info", tmp_path, *options).stdout)["splits"]) == [*images]
    with pytest.raises(FormatError, match=r"no array or column 's'.*'a.npz:r' \(20x28x28 uint8\)"):
        mnist_store.open(tmp_path / "a.npz", images="s")


def test_a_file_takes_no_partner_from_a_folder_beside_its_own(tmp_path):
    write(tmp_path / "cat_images/x.npy", X)
    write(tmp_path / "dog_labels/y.npy", Y)
    assert_holds(mnist_store.open(tmp_path / "cat_images/x.npy")["train"], X, None)


@pytest.mark.parametrize("labels", [[3, 1, 4], ["b", "a", "b"]])
def test_a_narrow_table_by_its_path_is_not_swapped_for_its_neighbour(tmp_path, labels):
    np.save(tmp_path / "x_train.npy", X)
    put(path := tmp_path / "train_tiny.csv", "".join(f"{n},9,8,7,0\n" for n in labels).encode())
    assert mnist_store.open(path)["train"][:].images.tolist() == [[[9, 8], [7, 0]]] * 3


def test_labels_without_a_header_by_their_path_find_their_images(tmp_path):
    np.save(tmp_path / "x_train.npy", X)
    np.savetxt(tmp_path / "y_train.csv", Y, "%d")
    assert_holds(mnist_store.open(tmp_path / "y_train.csv")["train"], X, Y)


def test_a_twin_that_differs_is_refused(folder, train):
    put(folder / "train-images-idx3-ubyte.gz", np.concatenate([train[0][:-1], train[0][:1]]))
    with pytest.raises(FormatError, match=r"differs from its twin.*Remove the wrong one"):
        mnist_store.open(folder)


def test_info_shows_what_was_read_as_what(folder, train):
    np.savez(folder / "other.npz", x=train[0])
    put(folder / "train-labels-idx1-ubyte.gz", train[1])
    result = command("info", folder)
    assert re.search(r"t10k-labels-idx1-ubyte +idx +70 uint8 +test labels", result.stdout)
    assert re.search(r"train-labels-idx1-ubyte.gz +idx +twin of train-labels", result.stdout)
    assert re.search(r"other.npz +npz +ignored", result.stdout)
    assert "--name other" in result.stderr
    report = json.loads(command("info", folder, "--json", "--labels", "none").stdout)
    assert report["ignored"] == [str(folder / "other.npz")]
    assert report["splits"]["train"]["labels"] is None
    assert "catalog:mnist" in command("info", "mnist", exit_code=1, cwd=folder).stderr


def test_info_lists_the_arrays_of_a_source_that_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", clean=X, noisy=X[::-1])
    assert "a.npz:noisy  npz  60x28x28 uint8" in command("info", tmp_path, exit_code=1).stdout


def test_a_file_at_a_url_is_downloaded_once_and_again_when_it_changes(
    tmp_path, web, train, held_out, cache
):
    url = f"{web.url}/a.npz"
    for version, pair in enumerate([train, train, held_out]):
        if version != 1:
            np.savez(tmp_path / "a.npz", x=pair[0], y=pair[1])
        web.log.clear()
        store = mnist_store.open(url)
        assert_holds(store["train"], *pair)
        is_downloaded = sum(own.nbytes for own in web.log) >= pair[0].nbytes
        assert (store.sources, is_downloaded) == ([url], version != 1)
    del store  # what is open stays in the cache
    gc.collect()
    os.utime(tmp_path / "a.npz", (1e9, 1e9))
    web.fault = lambda path: "cut"
    with pytest.raises(OSError, match="cannot read"):
        mnist_store.open(url)
    assert not list(cache.rglob("a.npz"))


def test_the_short_way_for_the_classic_folder_agrees_with_the_plan(folder):
    short, planned = mnist_store.open(folder), mnist_store.open(folder, format="idx")
    assert sorted(short.sources) == sorted(planned.sources)
    assert sorted(report_of(short).lines) == sorted(report_of(planned).lines)
    for split, dataset in planned.items():
        assert_holds(short[split], dataset.images, dataset.labels)
