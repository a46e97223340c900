"""An edit and what it does not own: others' files and arrays, modes, owners."""

import os
import shutil

import numpy as np
import pytest
import zarr

import mnist_store
from mnist_store import Dataset, DataWarning, concat, convert, edit
from mnist_store._disk import atomic
from tests.support import processes
from tests.support.files import put, tree

pytestmark = [
    pytest.mark.filterwarnings("ignore:Passed over"),
    pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning"),
]


def cut(path, count):
    with edit(path) as splits:
        splits["train"] = splits["train"].select(slice(count))


def add(path, key, values):
    zarr.open_group(path, mode="a").create_array(key, data=values)


def test_class_names_outlive_unnamed_rows_and_a_correction(tmp_path, train):
    names = dict(enumerate("abcdefghij"))
    convert(Dataset.from_arrays(*train, classes=names), tmp_path / "a")
    with edit(tmp_path / "a") as splits:
        longer = concat([splits["train"], Dataset.from_arrays(train[0][:2], [3, 8])])
        splits["train"], splits["new"] = longer.with_labels(np.array(longer.labels)).split(250)
    assert [split.classes for split in mnist_store.open(tmp_path / "a").values()] == [names] * 2


@pytest.mark.parametrize("fault", ["rank", "names"])
def test_what_would_not_open_is_not_published(archive, monkeypatch, fault):
    monkeypatch.setattr("mnist_store._archive.writer.MAX_METADATA_BYTES", 10_000)
    before = tree(archive.parent)
    with pytest.raises(ValueError, match=r"cannot hold|the limit"), edit(archive) as splits:
        train = splits["train"]
        if fault == "rank":
            splits["train"] = train.with_fields(deep=np.zeros((300,) + (1,) * 32, "u1"))
        else:
            splits["train"] = train.with_labels(train.labels, classes=["x" * 2000] * 10)
    assert tree(archive.parent) == before


def test_empty_folders_and_notes_inside_a_field_stay(archive):
    add(archive, "train/weight", np.arange(300.0))
    put(archive / "train/weight/README.txt", b"mine")
    (archive / "train/results").mkdir()
    cut(archive, 100)
    assert (archive / "train/weight/README.txt").read_bytes() == b"mine"
    assert (archive / "train/results").is_dir()
    assert mnist_store.open(archive)["train"].fields["weight"].tolist() == list(range(100))


def test_a_file_where_a_new_shard_would_go_stops_the_edit(archive):
    put(archive / "test/images/c/1/0/0", b"mine")
    with pytest.raises(ValueError, match="added by another program"), edit(archive) as splits:
        splits["test"] = splits["train"]
    assert (archive / "test/images/c/1/0/0").read_bytes() == b"mine"


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("train/spectrum", np.arange(300) * 1j),
        ("train/more/taken", np.arange(300).astype("M8[s]")),
        ("weights", np.arange(300.0)),
    ],
)
def test_a_row_for_each_image_that_cannot_follow_stops_the_edit(archive, tmp_path, key, values):
    add(archive, key, values)
    reversed_rows = slice(None, None, -1)
    with pytest.raises(ValueError, match="cannot follow"), edit(archive) as splits:
        splits["train"] = splits["train"].select(reversed_rows)
    with edit(archive) as splits:
        splits["train"] = splits["train"].with_labels(np.zeros(300, "u1"))
    assert (zarr.open_array(archive / key)[:] == values).all()
    with pytest.warns(DataWarning, match="those rows have changed"):
        convert(mnist_store.open(archive)["train"].select(reversed_rows), tmp_path / "b")
    assert not (tmp_path / "b" / key).exists()


def test_an_array_that_comes_to_have_the_same_length_is_no_field(archive, tmp_path):
    add(archive, "train/class_weights", np.arange(10.0))
    few = convert(mnist_store.open(archive)["train"].select(slice(10)), tmp_path / "few")
    cut(archive, 10)
    assert not few["train"].fields and not mnist_store.open(archive)["train"].fields
    cut(archive, 5)
    assert zarr.open_array(archive / "train/class_weights").shape == (10,)


def test_consolidated_metadata_lists_no_array_that_has_moved(archive, tmp_path):
    add(archive, "train/extra/weight", np.arange(300))
    for group in ("train/extra", "train", None):
        zarr.consolidate_metadata(archive, path=group)
    convert(archive, tmp_path / "copy")
    cut(archive, 100)
    for path in (archive, tmp_path / "copy"):
        assert list(zarr.open_group(path, path="train/extra", mode="r").members()) == []


@processes.needs_posix
@pytest.mark.parametrize("job", ["edit", "overwrite"])
def test_modes_and_owners_stay_and_new_files_follow_them(archive, folder, job):
    owner = 65534 if os.geteuid() == 0 else os.geteuid()
    for path in (archive, *archive.rglob("*")):
        path.chmod(0o700 if path.is_dir() else 0o600)
        os.chown(path, owner, -1)
    more = dict.fromkeys(("train", "extra"), mnist_store.open(folder)["train"].transpose())
    if job == "edit":
        with edit(archive) as splits:
            assert (archive.parent / ".digits.zarr.partial").stat().st_mode & 0o077 == 0
            splits.update(more)
    else:
        convert(more, archive, overwrite=True)
    found = {(p.is_dir(), p.stat().st_mode & 0o777, p.stat().st_uid) for p in archive.rglob("*")}
    assert found == {(True, 0o700, owner), (False, 0o600, owner)}


@processes.needs_linux
def test_a_folder_keeps_its_extended_attributes(archive):
    try:
        os.setxattr(archive / "train", "user.project", b"digits")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    cut(archive, 100)
    assert os.getxattr(archive / "train", "user.project") == b"digits"


def test_an_old_copy_that_cannot_be_removed_neither_fails_nor_blocks(archive, monkeypatch):
    remove = atomic.remove

    def refuse_notes(path):
        if path.name == "notes":
            raise PermissionError
        remove(path)

    put(archive / "notes/a.txt", b"")
    with monkeypatch.context() as patch:
        patch.setattr(atomic, "remove", refuse_notes)
        cut(archive, 200)
        cut(archive, 100)
    assert len(mnist_store.open(archive)["train"]) == 100
    cut(archive, 50)
    assert not list(archive.parent.glob(".*"))


def test_shards_that_an_older_copy_left_behind_do_not_block_an_append(archive, tmp_path):
    shutil.copytree(archive, tmp_path / "backup")
    for _ in range(2):
        shutil.copytree(tmp_path / "backup", archive, dirs_exist_ok=True)
        with mnist_store.edit(archive) as splits:
            splits["train"] = mnist_store.concat([splits["train"]] * 2)
    assert len(mnist_store.open(archive)["train"].images[:]) == 600
