"""Every file is accounted for."""

import json
import os
import pickle
import re
import tempfile
import warnings
from ast import literal_eval
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mnist_store
from mnist_store import DataWarning, MnistStoreError
from mnist_store._discovery import classic
from mnist_store._discovery.loading import open_source
from mnist_store._discovery.plan import Offer, make_plan
from mnist_store._formats import names
from mnist_store._formats.contents import Asked
from tests.support.files import assert_holds, digits, put, put_classic
from tests.support.processes import command

FILES = st.tuples(
    st.sampled_from(["", "", "raw/", "train/", "old/", "old/deeper/"]),
    st.sampled_from(["", "", "fashion-", "extra-"]),
    st.sampled_from(["train-", "train-", "test-", ""]),
    st.sampled_from(["images", "images", "labels", "labels", "data", "writers"]),
    st.sampled_from(["-ubyte", "-ubyte", "-ubyte.gz", ".npy", ".npz", ".pkl", ".csv"]),
)


def write(path, role, seed):
    images, labels = digits(6, (4, 4), seed)
    array = labels if role in ("labels", "writers") else images
    path.parent.mkdir(parents=True, exist_ok=True)
    match path.suffix:
        case ".npy" | ".npz":
            (np.save if path.suffix == ".npy" else np.savez)(path, array)
        case ".pkl":
            put(path, pickle.dumps(array))
        case ".csv":
            header = "label" if array is labels else ",".join(f"pixel{n}" for n in range(16))
            np.savetxt(path, array.reshape(6, -1), "%d", ",", header=header, comments="")
        case _:
            put(path, array)
    return array


@settings(max_examples=300)
@given(st.dictionaries(FILES, st.integers(0, 1), min_size=1, max_size=6))
def test_each_file_of_a_random_folder_is_used_or_a_twin_or_named(files):
    with tempfile.TemporaryDirectory() as folder:
        assert_accounted_for(folder, files)  # which unmaps them, so that Windows can remove them


def assert_accounted_for(folder, files):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        arrays = {
            (path := Path(folder, "".join(own))): write(path, own[3], seed)
            for own, seed in files.items()
        }
        try:
            store = mnist_store.open(folder)
        except MnistStoreError:
            return
        given = [
            own
            for split in store.values()
            for own in (split.images, split.labels, *split.fields.values())
            if own is not None
        ]
        spoken = " ".join(str(warning.message) for warning in said)
        for path, array in arrays.items():
            is_given = any(np.array_equal(own, array) for own in given)
            is_ignored = any(own.startswith(str(path)) for own in store.ignored)
            assert is_given or (is_ignored and path.name in spoken), path


def test_the_option_in_each_warning_opens_what_was_passed_over(folder, held_out):
    put_classic(folder / "old", held_out)
    np.savez(folder / "mnist.npz", x_train=held_out[0], y_train=held_out[1])
    put(folder / "extras.pkl", pickle.dumps(held_out))
    with pytest.warns(DataWarning) as said:
        store = mnist_store.open(folder)
    assert (len(said), len(store.sources), len(store.ignored)) == (3, 4, 4)
    for warning in said:
        name, value = re.search(r"(\w+)=('.*?')", str(warning.message)).groups()
        with warnings.catch_warnings(action="ignore"):
            assert_holds(
                mnist_store.open(folder, **{name: literal_eval(value)})["train"], *held_out
            )


def test_a_twin_that_differs_is_named(folder, train):
    put(folder / "train-images-idx3-ubyte.gz", np.concatenate([train[0][:-1], train[0][:1]]))
    with pytest.warns(DataWarning, match="differs from its twin"):
        assert_holds(mnist_store.open(folder)["train"], *train)


def test_info_shows_what_was_read_as_what(folder, train):
    np.savez(folder / "other.npz", x=train[0])
    put(folder / "train-labels-idx1-ubyte.gz", train[1])
    result = command("info", folder)
    assert "t10k-labels-idx1-ubyte, idx: test labels" in result.stdout
    assert "twin    train-labels-idx1-ubyte.gz" in result.stdout
    assert "ignored other.npz" in result.stdout
    assert "--name other" in result.stderr
    report = json.loads(command("info", folder, "--json", "--labels", "none").stdout)
    assert report["ignored"] == [str(folder / "other.npz")]
    assert report["splits"]["train"]["labels"] is None
    assert "catalog:mnist" in command("info", "mnist", exit_code=1, cwd=folder).stderr


def test_a_plan_is_made_from_names_and_shapes_alone():
    shapes = {"x_train": (9, 4, 4), "y_train": (9,), "masks_train": (9, 4, 4), "x_test": (3, 4, 4)}
    shapes |= {"ids": (3,), "mean": (4, 4), "y_val": (5,), "leftover": (7, 2)}
    offers = [
        Offer("f", key, names.parse(key), names.without_split(key), own)
        for key, own in shapes.items()
    ]
    plan = make_plan(offers, Asked())
    assert {
        split: {name: own.key for name, own in columns.items()}
        for split, columns in plan.splits.items()
    } == {
        "train": {"images": "x_train", "labels": "y_train", "masks": "masks_train"},
        "test": {"images": "x_test", "ids": "ids"},
    }
    assert [own.key for own in plan.orphans] == ["y_val"]
    assert [own.where for own in plan.passed] == ["f:leftover"]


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
        assert (store.sources, any(own.nbytes for own in web.log)) == ([url], version != 1)
    os.utime(tmp_path / "a.npz", (1e9, 1e9))
    web.fault = lambda path: "cut"
    with pytest.raises(OSError, match="cannot read"):
        mnist_store.open(url)
    assert not list(cache.rglob("a.npz"))


def test_the_short_way_for_the_classic_folder_agrees_with_the_plan(folder):
    (short, short_account), (planned, account) = (
        classic.open_folder(str(folder)),
        open_source(folder, Asked(format="idx")),
    )
    assert short_account == account
    for split, table in planned.items():
        assert_holds(
            mnist_store.Store(short)[split], *(rows.array for rows in table.columns.values())
        )
