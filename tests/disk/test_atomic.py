import errno
import os
import shutil

import pytest

import mnist_store
from mnist_store._disk import atomic
from tests.support.files import assert_holds, put, tree
from tests.support.processes import needs_linux, needs_posix


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_folder_is_replaced_whole_and_nothing_is_left(tmp_path, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(atomic, "_exchange", lambda first, second: False)
    put(tmp_path / "data/old", b"1")
    with atomic.staged(tmp_path / "data", lambda: None) as new:
        put(new / "new", b"2")
        assert tree(tmp_path / "data") == {"old": b"1"}
    assert tree(tmp_path) == {"data": False, "data/new": b"2"}


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    path = put(tmp_path / "file", b"old")
    with pytest.raises(KeyboardInterrupt), atomic.staged(path, lambda: None) as new:
        new.write_bytes(b"new")
        raise KeyboardInterrupt
    assert tree(tmp_path) == {"file": b"old"}


def test_data_caught_between_two_renames_opens_and_is_put_back(tmp_path, archive, folder, train):
    (tmp_path / ".digits.zarr.partial").mkdir()
    archive.rename(tmp_path / ".digits.zarr.partial/old")
    assert_holds(mnist_store.open(archive)["train"], *train)
    with pytest.raises(FileExistsError):
        mnist_store.convert(folder, archive)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["digits.zarr", "idx"]


def test_an_old_folder_left_after_the_second_rename_is_not_the_present(tmp_path, archive):
    shutil.copytree(archive, tmp_path / "first")
    with mnist_store.edit(archive) as splits:
        del splits["test"]
    shutil.copytree(tmp_path / "first", tmp_path / ".digits.zarr.partial/old")
    assert [version.number for version in mnist_store.history(archive)] == [1, 2]


@needs_posix
def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to(put(tmp_path / "real", b"old"))
    with atomic.staged(tmp_path / "link", lambda: None) as new:
        new.write_bytes(b"new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_bytes() == b"new"


@needs_posix
def test_what_was_private_stays_private(tmp_path):
    put(tmp_path / "file", b"old").chmod(0o600)
    mnist_store.write_idx(tmp_path / "file", [1], overwrite=True)
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(os.name != "nt", reason="only Windows refuses to replace a mapped file")
def test_what_is_in_use_is_left_whole_and_named(tmp_path, train):
    source = mnist_store.Dataset.from_arrays(*train)
    opened = mnist_store.convert(source, tmp_path / "out", to="idx")
    before = tree(tmp_path)
    with pytest.raises(OSError, match=r"ubyte is in use\. Delete the datasets"):
        mnist_store.convert(source.select([0]), tmp_path / "out", to="idx", overwrite=True)
    assert tree(tmp_path) == before
    del opened
    mnist_store.convert(source.select([0]), tmp_path / "out", to="idx", overwrite=True)


def test_a_last_byte_that_ends_a_text_on_windows_is_kept(tmp_path):
    with atomic.staged(tmp_path / "file", lambda: None) as new:
        new.write_bytes(b"\x19\x1a")
    assert tree(tmp_path) == {"file": b"\x19\x1a"}


def test_leftovers_that_cannot_be_removed_do_not_hide_why_writing_failed(tmp_path, monkeypatch):
    def still_written_to(path):
        raise OSError(errno.ENOTEMPTY, "Directory not empty")

    monkeypatch.setattr(atomic, "remove", still_written_to)
    with pytest.raises(ZeroDivisionError), atomic.staged(tmp_path / "a", lambda: None) as new:
        new.mkdir()
        raise ZeroDivisionError


@needs_linux
@pytest.mark.parametrize("name", ["a.zarr", "a.npz", "a.idx"])
def test_every_file_and_folder_is_flushed(tmp_path, folder, monkeypatch, name):
    flushed = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.add(os.fstat(descriptor).st_ino))
    mnist_store.convert(folder, tmp_path / name)
    assert {
        path.stat().st_ino for path in (tmp_path, tmp_path / name, *(tmp_path / name).rglob("*"))
    } <= flushed
