"""A past of format 1, as release 465f2db wrote it. The fixture is never regenerated."""

import errno
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import mnist_store
from mnist_store import history
from mnist_store._disk import atomic
from tests.support.editing import killed_at, numbers, relabel
from tests.support.files import REPOSITORY, assert_holds, tree
from tests.support.processes import needs_fork

FIXTURE = REPOSITORY / "tests/fixtures/past-1"
X = np.arange(6 * 4 * 4, dtype=np.uint8).reshape(6, 4, 4)
FIRST, THIRD = np.uint8([0, 1, 2, 0, 1, 2]), np.uint8([1, 1, 2, 0, 1, 2])
LABELS = {1: FIRST, "paper": FIRST, 3: THIRD, 4: THIRD[:5], "Latest": THIRD[:5], "v1.0": THIRD[:5]}
LOG = [(1, "", ["paper"]), (3, "Fix a label", []), (4, "Drop a row", ["Latest", "v1.0"])]


def assert_opens(archive):
    for version, labels in LABELS.items():
        assert_holds(mnist_store.open(f"{archive}@{version}")["train"], X[: len(labels)], labels)


def assert_whole(archive):
    assert_opens(archive)
    assert [(v.number, v.message, v.tags) for v in history(archive)[:3]] == LOG


def copied(folder):
    return shutil.copytree(FIXTURE, folder) / "digits.zarr"


def test_it_opens_whole_and_nothing_is_written(tmp_path, web):
    archive, before = copied(tmp_path / "a"), tree(FIXTURE)
    assert_whole(archive)
    assert_opens(f"{web.url}/a/digits.zarr")
    assert mnist_store.verify(archive, past=True).ok
    assert tree(tmp_path / "a") == before
    shutil.rmtree(archive)
    assert_whole(archive)


@pytest.mark.parametrize(
    "write",
    [
        lambda archive: relabel(archive, 0, 9),
        lambda archive: history(archive).prune(5),
        lambda archive: history(archive).restore("paper"),
    ],
)
def test_the_next_write_migrates_it_under_its_readers(tmp_path, write):
    archive = copied(tmp_path / "a")
    reader, times = mnist_store.open(f"{archive}@3")["train"], [v.time for v in history(archive)]
    write(archive)
    assert [v.time for v in history(archive)[:3]] == times
    assert_holds(reader, X, THIRD)
    names = {path.name for path in tmp_path.glob("a/digits.zarr.versions/[!.]*")}
    assert names == {"objects", "tags", "versions"}
    shutil.rmtree(archive)
    assert_whole(archive)
    history(archive).restore(3)
    assert (archive / "NOTES.txt").read_bytes() == b"Six small images.\n"


@needs_fork
def test_a_kill_at_any_point_of_the_migration_loses_nothing(tmp_path, request):
    for moment in count(0, 1 if request.config.getoption("--long") else 7):
        archive = copied(tmp_path / str(moment))
        was_killed = killed_at(moment, lambda archive=archive: relabel(archive, 0, 9))
        assert_whole(archive)
        relabel(archive, 1, 9)
        assert_whole(archive)
        if not was_killed:
            assert moment > 50
            break


def folder_of(archive, number):
    (folder,) = (
        root.parent
        for root in archive.parent.glob("*.versions/*/zarr.json")
        if f'"number":{number},' in root.read_text().replace(" ", "")
    )
    return folder


def test_an_older_copy_put_back_hides_no_tag_and_reuses_no_number(tmp_path):
    archive = copied(tmp_path / "a")
    shutil.copytree(folder_of(archive, 3), archive, dirs_exist_ok=True)
    assert_whole(archive)
    relabel(archive, 0, 9)
    assert_whole(archive)
    assert numbers(archive) == [1, 3, 4, 6, 7]
    assert_holds(mnist_store.open(f"{archive}@6")["train"], X, THIRD)


@pytest.mark.parametrize("is_put_back", [False, True])
def test_the_number_of_a_present_that_was_lost_is_not_used_again(tmp_path, is_put_back):
    archive = copied(tmp_path / "a")
    fourth = folder_of(archive, 4)  # which it has only because it was tagged
    shutil.rmtree(fourth)
    fourth.with_suffix(".tags").unlink()
    shutil.rmtree(archive)
    if is_put_back:
        shutil.copytree(folder_of(archive, 3), archive)
    history(archive).restore(1)
    assert numbers(archive) == ([1, 3, 5, 6] if is_put_back else [1, 3, 5])


def test_its_tags_keep_their_meaning_under_a_new_archive_of_the_same_name(tmp_path):
    archive = copied(tmp_path / "a")
    shutil.rmtree(archive)
    mnist_store.convert(mnist_store.Dataset.from_arrays(X[:2], FIRST[:2]), archive)
    with pytest.raises(ValueError, match="already names version 1 of an earlier archive"):
        history(archive).tag(1, "paper")
    assert_holds(mnist_store.open(f"{archive}@paper")["train"], X, FIRST)
    history(archive).restore("v1.0")
    assert_holds(mnist_store.open(archive)["train"], X[:5], THIRD[:5])


def test_a_migration_that_stops_in_a_lower_layer_loses_nothing(tmp_path, monkeypatch):
    """As overlayfs has it, the old folders cannot be renamed, and go file by file."""
    archive = copied(tmp_path / "a")
    third, rename, remove = folder_of(archive, 3), Path.rename, atomic.remove

    def layered(path, target):
        if path == third:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return rename(path, target)

    def stopping(path):
        if path == third:
            remove(third / "train/labels")
            raise KeyboardInterrupt
        remove(path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", layered)
        patch.setattr(atomic, "remove", stopping)
        relabel(archive, 0, 9)
    relabel(archive, 0, 9)
    assert_whole(archive)
    history(archive).prune(5)
    assert not third.exists()
