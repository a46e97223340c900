"""The difference between two sources, and the fingerprint."""

import hashlib

import numpy as np
import pytest
from PIL import Image

import mnist_store
from mnist_store import Dataset, diff
from mnist_store._archive.reader import ArchiveRows
from tests.support.editing import relabel
from tests.support.files import digits
from tests.support.processes import command

X, Y = digits(300)


def test_one_dropped_row_is_one_finding_even_among_copies():
    images, labels = np.concatenate([X, X[:5]]), np.concatenate([Y, Y[:5] + 1])
    old = Dataset.from_arrays(images, labels, fields={"id": np.arange(305)})
    kept, changed = np.delete(np.arange(305), [2, 40]), labels.copy()
    changed[100] = 55
    new = old.with_labels(changed).select(kept)
    found = diff(old, mnist_store.concat([new, new.select([0]).map(np.invert)]))
    assert (found.removed, found.relabelled, found.added) == tuple(
        {"train": rows} for rows in ([2, 40], [98], [303])
    )
    assert (found.fields, diff(old, old.with_fields(id=np.ones(305))).fields) == (
        {},
        {"train": ["id"]},
    )
    assert not diff(old, old)
    assert "order differs" in str(diff(old, old.select(slice(None, None, -1))))


@pytest.mark.parametrize("appended", [0, 1])
def test_diff_names_the_copy_that_was_relabelled(appended):
    old = Dataset.from_arrays(X[[0, 0, 1]], np.uint8([3, 5, 0]))
    new = Dataset.from_arrays(X[[0, 0, 1, 2]], np.uint8([5, 5, 1, 1])).select(slice(3 + appended))
    found = diff(old, new)
    assert found.relabelled == {"train": [0, 2]} and "order" not in str(found)


def test_the_summary_says_which_numbers_are_old_and_which_are_new():
    old = Dataset.from_arrays(X[:4], np.uint8([0, 1, 2, 3]))
    new = Dataset.from_arrays(X[2:5], np.uint8([2, 9, 4]))
    assert str(diff(old, new)).splitlines()[1:] == [
        "  relabelled  new row 1 (old row 3): 3 -> 9",
        "  added       new row 2",
        "  removed     old rows 0, 1",
    ]


def test_the_commands_tell_a_story_and_diff_reads_no_shared_shard(archive, tmp_path, monkeypatch):
    relabel(archive, 7, 42, "Fix \x1b[31m one")
    said = command("diff", f"{archive}@1", archive, "-o", tmp_path / "a.png", exit_code=1).stdout
    assert said.splitlines() == ["train: 1 relabelled", f"  relabelled  row 7: {Y[7]} -> 42"]
    assert np.asarray(Image.open(tmp_path / "a.png")).shape[1] > 84
    (
        command("tag", archive, "fixed"),
        command("restore", archive, 1),
        command("prune", archive, "--keep", 0),
    )
    said = command("log", archive).stdout
    assert "version 2 (tag: fixed)" in said and "\nversion 1" not in said and "\x1b" not in said
    fetch = ArchiveRows._fetch_runs
    monkeypatch.setattr(
        ArchiveRows, "_fetch_runs", lambda s, *a: fetch(s, *a) if len(s.shape) == 1 else 1 / 0
    )
    assert diff(f"{archive}@fixed", archive).relabelled == {"train": [7]}


def test_the_fingerprint_is_as_the_manual_defines_it(tmp_path):
    dataset = Dataset.from_arrays(
        np.uint16([[1, 2], [3, 258]]),
        np.uint8([0, 1]),
        classes=["a", "é"],
        fields={"id": ["x", ""]},
    )
    spelled = (
        b'[[0,"a"],[1,"\\u00e9"]]\n["images","uint16",[2,2]]\n\1\0\2\0\3\0\2\1'
        b'["labels","uint8",[2]]\n\0\1["id","string",[2]]\n"x"\n""\n'
    )
    assert dataset.fingerprint() == hashlib.sha256(spelled).hexdigest()
    assert (
        mnist_store.convert(dataset, tmp_path / "a.zarr")["train"].fingerprint()
        == dataset.fingerprint()
    )
