import itertools
import json
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mnist_store
from mnist_store import Dataset, DataWarning, audit
from tests.support import processes
from tests.support.files import put_classic


@pytest.fixture
def planted(tmp_path, train, held_out):
    (x, y), (test_x, test_y) = ([own.copy() for own in pair] for pair in (train, held_out))
    x[[5, 250]], y[[5, 250]] = x[9], y[9]
    x[20], y[20] = x[30], (y[30] + 1) % 10
    test_x[3], test_y[3] = x[100], y[100]
    x[40], x[41], test_y[test_y == 4] = 0, 77, 5
    x[60] = x[61]
    x[60, -1, -1] ^= 1
    return put_classic(tmp_path / "planted", (x, y), (test_x, test_y))


def test_planted_faults_are_found_in_files_and_in_archives(planted, tmp_path, small_shards):
    for source in (planted, mnist_store.convert(planted, tmp_path / "a")):
        found = audit(source)
        leak, conflict = [("train", 100), ("test", 3)], [("train", 20), ("train", 30)]
        assert found.duplicates == [[("train", row) for row in (5, 9, 250)], conflict, leak]
        assert found.leaks == [leak] and conflict in found.conflicts and not found.ok
        assert found.blank == [("train", 40), ("train", 41)]
        assert found.missing_classes == {"test": [4]}


def test_dropping_what_was_found_leaves_a_clean_archive(planted, tmp_path):
    mnist_store.convert(planted, tmp_path / "a")
    with mnist_store.edit(tmp_path / "a") as splits:
        for name, mask in audit(splits).distinct.items():
            splits[name] = splits[name].select(mask)
    assert [len(own) for own in mnist_store.open(tmp_path / "a").values()] == [296, 70]
    assert audit(tmp_path / "a").duplicates == []


@given(
    st.integers(0, 2**16),
    st.sampled_from([(2,), (1, 3), (2, 1, 3), (3, 1, 5)]),
    st.sampled_from(["u1", "i8", "f4", "f8", "?"]),
    st.booleans(),
)
def test_it_agrees_with_a_dictionary_even_if_every_hash_collides(seed, shape, dtype, collide):
    rng = np.random.default_rng(seed)
    data = {
        name: ((rng.random((count, *shape)) < 0.15).astype(dtype), rng.integers(0, 2, count))
        for name, count in zip("abc", rng.integers(0, 12, 3), strict=True)
    }
    groups = defaultdict(list)
    for name, (images, _) in data.items():
        for row, image in enumerate(images):
            groups[image.tobytes()].append((name, row))
    expected = [own for own in groups.values() if len(own) > 1]
    with pytest.MonkeyPatch.context() as patch:
        if collide:
            patch.setattr(np, "einsum", lambda *_, out: out.fill(0))
        found = audit({name: Dataset.from_arrays(*pair) for name, pair in data.items()})
    assert found.duplicates == expected
    assert found.leaks == [own for own in expected if own[0][0] != own[-1][0]]
    assert found.conflicts == [own for own in expected if len({data[s][1][r] for s, r in own}) > 1]
    kept = sum(mask.sum() for mask in found.distinct.values())
    assert kept == len(groups)


def test_equal_means_equal_values_and_blank_means_one_colour():
    floats = np.array([[0.0, np.nan], [-0.0, -np.nan], [np.nan, np.nan]])
    found = audit(Dataset.from_arrays(floats))
    assert (found.duplicates, found.blank) == ([[("train", 0), ("train", 1)]], [("train", 2)])
    red = np.tile(np.uint8([200, 0, 0]), (2, 8, 8, 1))
    red[1, 7, 7, 2] = 1
    for dataset in (Dataset.from_arrays(red), Dataset.from_arrays(red).channels_first()):
        assert audit(dataset).blank == [("train", 0)]


def test_unlike_splits_are_compared_as_far_as_they_can_be(train):
    images = train[0][:3]
    splits = {
        "a": Dataset.from_arrays(images, [0, 1, 1], classes=["cat", "dog"]),
        "small": Dataset.from_arrays(images[[0, 0], 5:20]),
        "b": Dataset.from_arrays(images[1:].astype(float), [0, 1], classes=["dog", "cat"]),
        "bare": Dataset.from_arrays(images[:1]),
    }
    with pytest.warns(DataWarning, match="differ in shape or type"):
        found = audit(splits)
    assert found.duplicates[-1] == [("small", 0), ("small", 1)] and len(found.leaks) == 3
    assert found.conflicts == [[("a", 2), ("b", 1)]]


def test_the_command(planted, folder):
    assert processes.command("audit", folder).stdout.splitlines()[-1].startswith("OK: no exact")
    assert "train [100] and test [3]" in processes.command("audit", planted, exit_code=1).stdout
    report = json.loads(processes.command("audit", planted, "--json", exit_code=1).stdout)
    assert report["repeats"] == {"train": [9, 30, 100, 250], "test": []}


@pytest.mark.parametrize(
    "order", [*itertools.permutations(["train", "extra", "validation", "test"])]
)
def test_a_leak_stays_in_the_test_set_whatever_the_order_of_the_splits(dataset, order):
    rows = {"train": [0, 1, 2, 3], "extra": [0, 1, 2], "validation": [0, 1], "test": [0, 0]}
    masks = audit({name: dataset.select(rows[name]) for name in order}).distinct
    kept = {name: np.flatnonzero(mask).tolist() for name, mask in masks.items()}
    assert kept == {"train": [3], "extra": [2], "validation": [1], "test": [0]}


@pytest.mark.parametrize("name", ["inbox", "test"])
@pytest.mark.parametrize("labels", [None, [-1, -1, -1]])
def test_a_labelled_copy_stays_before_an_unlabelled_one(dataset, name, labels):
    other = mnist_store.Dataset.from_arrays(dataset.images[1:4], labels)
    masks = audit({"train": dataset.select([0, 1, 2]), name: other}).distinct
    assert masks["train"].tolist() == [True, True, True]
    assert masks[name].tolist() == [False, False, True]
