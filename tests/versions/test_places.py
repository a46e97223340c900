"""Versions at a URL, on unusual disks, and among other users."""

import errno
import json
import os
import pickle
import shutil
import stat
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

import mnist_store
from mnist_store import DatasetNotFoundError, history
from mnist_store._disk import atomic
from tests.support.editing import drop_first_row, killed_at, numbers, relabel
from tests.support.files import assert_holds, digits, put, tree
from tests.support.processes import command, needs_fork, needs_posix
from tests.support.s3 import BUCKET

X, Y = digits(300)


@pytest.fixture
def edited(archive):
    """Version 1 borrows the test split, and has lost the other to later edits."""
    relabel(archive, 0, 50), drop_first_row(archive), drop_first_row(archive)
    history(archive).tag(3, "paper")
    return archive


@pytest.mark.parametrize("missing", [404, 403])
def test_versions_open_on_a_server_that_lists_nothing(edited, web, held_out, missing):
    web.fault = lambda path: None if (web.folder / path[1:]).is_file() else missing
    url = f"{web.url}/digits.zarr"
    first = mnist_store.open(f"{url}@1")
    assert_holds(pickle.loads(pickle.dumps(first["train"])), X, Y)
    assert_holds(first["test"], *held_out)
    assert len(mnist_store.open(f"{url}@4")["train"]) == 298
    with pytest.raises(DatasetNotFoundError, match=r"no version '9'.*digits\.zarr\.versions"):
        mnist_store.open(f"{url}@9")
    shutil.rmtree(edited)
    assert_holds(mnist_store.open(f"{url}@paper")["train"], X[1:], Y[1:])


def test_versions_open_in_an_object_store(edited, s3_options, tmp_path):
    import s3fs

    url = f"s3://{BUCKET}/{tmp_path.name}/digits.zarr"
    for suffix in ("", ".versions"):
        s3fs.S3FileSystem(**s3_options).put(f"{edited}{suffix}", url + suffix, recursive=True)
    for version, first in ((1, 0), (3, 1), ("paper", 1)):
        opened = mnist_store.open(f"{url}@{version}", storage_options=s3_options)
        assert_holds(opened["train"], X[first:], Y[first:])


@pytest.mark.parametrize("version", ["", "@1"])
def test_a_reader_at_a_url_keeps_its_version(archive, web, version):
    if version:
        relabel(archive, 0, 50)
    reader = mnist_store.open(f"{web.url}/digits.zarr{version}")["train"]
    pickled, _ = pickle.dumps(reader), reader[0]
    drop_first_row(archive)
    assert_holds(reader, X, Y)
    assert_holds(pickle.loads(pickled), X, Y)


@needs_posix
def test_files_that_are_relative_links_are_edited_and_their_targets_left_alone(archive, tmp_path):
    put(archive / "NOTES.md", b"remarks")
    for number, path in enumerate(list(filter(Path.is_file, archive.rglob("*")))):
        path.rename(blob := put(tmp_path / f"blobs/{number}", b""))
        path.symlink_to(os.path.relpath(blob, path.parent))
    before = tree(tmp_path / "blobs")
    relabel(archive, 0, 50), drop_first_row(archive)
    assert tree(tmp_path / "blobs") == before
    shutil.rmtree(tmp_path / "blobs")
    history(archive).restore(1)
    assert_holds(mnist_store.open(archive)["train"], X, Y)
    assert (archive / "NOTES.md").read_bytes() == b"remarks"


@needs_posix
def test_a_split_that_is_a_link_to_a_folder_is_edited(archive, tmp_path):
    (archive / "train").rename(tmp_path / "elsewhere")
    (archive / "train").symlink_to("../elsewhere")
    drop_first_row(archive)
    assert_holds(mnist_store.open(f"{archive}@1")["train"], X, Y)


@needs_posix
def test_a_past_whose_disk_is_away_stops_an_edit_before_it_changes_anything(archive, tmp_path):
    Path(f"{archive}.versions").symlink_to(tmp_path / "disk")
    before = tree(archive)
    with pytest.raises(FileNotFoundError, match="Attach that disk"):
        drop_first_row(archive)
    assert tree(archive) == before
    (tmp_path / "disk").mkdir()
    drop_first_row(archive)
    assert_holds(mnist_store.open(f"{archive}@1")["train"], X, Y)


@needs_fork
def test_an_edit_in_a_lower_layer_survives_a_kill_at_any_point(tmp_path, monkeypatch):
    """As overlayfs has it, the folder that was in the image cannot be renamed."""
    rename = Path.rename

    def layered(path, target):
        if path.name == "a.zarr":
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", layered)
    monkeypatch.setattr(atomic, "_exchange", lambda first, second: False)
    for moment in count(0, 3):
        path = tmp_path / f"{moment}/a.zarr"
        mnist_store.convert(mnist_store.Dataset.from_arrays(X[:5], Y[:5]), path)
        was_killed = killed_at(moment, lambda path=path: drop_first_row(path))
        for _ in range(2):
            rows = len(present := mnist_store.open(path)["train"])
            assert_holds(present, X[5 - rows : 5], Y[5 - rows : 5])
            assert_holds(mnist_store.open(f"{path}@1")["train"], X[:5], Y[:5])
            drop_first_row(path)
        if not was_killed:
            assert moment > 30 and numbers(path) == [1, 2, 3, 4]
            break


def readable_by_others(path):
    mode = path.stat().st_mode
    if path.is_file():
        return [path] if mode & stat.S_IROTH else []
    children = path.iterdir() if mode & stat.S_IXOTH else ()
    return [found for child in children for found in readable_by_others(child)]


@needs_posix
@pytest.mark.parametrize("closed", ["", "train", "train/images/c/2/0/0"])
def test_the_past_is_closed_to_whoever_the_archive_is_closed_to(archive, closed):
    for path in (archive, *archive.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    history(archive).tag(1, "paper")
    assert readable_by_others(Path(f"{archive}.versions"))
    (archive / closed).chmod(0o700)
    relabel(archive, 0, 50)
    assert not readable_by_others(Path(f"{archive}.versions"))


@needs_posix
def test_a_private_file_stays_private_in_the_past_and_when_it_is_restored(archive):
    put(archive / "keys/secret", b"private").parent.chmod(0o700)
    relabel(archive, 0, 50)
    shutil.rmtree(archive / "keys")
    history(archive).restore(1)
    assert (archive / "keys/secret").read_bytes() == b"private"
    for folder in (archive, Path(f"{archive}.versions")):
        assert b"private" not in map(Path.read_bytes, readable_by_others(folder))


@needs_posix
def test_a_past_whose_disk_is_away_is_not_taken_for_an_empty_one(archive, folder, tmp_path):
    (tmp_path / "disk").mkdir()
    Path(f"{archive}.versions").symlink_to(tmp_path / "disk")
    drop_first_row(archive)
    (tmp_path / "disk").rename(tmp_path / "away")
    before = tree(archive)
    for action in (
        lambda: mnist_store.convert(folder, archive, overwrite=True),
        lambda: mnist_store.verify(archive, past=True),
        lambda: mnist_store.open(f"{archive}@1"),
    ):
        with pytest.raises(FileNotFoundError, match="Attach that disk"):
            action()
    assert tree(archive) == before


def test_a_past_on_a_full_disk_is_named_and_can_be_pruned(edited, monkeypatch):
    def touch(path, *arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    drop_first_row(edited)
    before = numbers(edited)
    monkeypatch.setattr(Path, "touch", touch)  # with which each file of the past begins
    with pytest.raises(OSError, match=r"28\] cannot write \S*\.versions: No space left on device"):
        drop_first_row(edited)
    assert numbers(edited) == before
    history(edited).prune(0)
    assert [v.number for v in history(edited) if not v.tags] == before[-1:]


@needs_posix
@pytest.mark.parametrize("is_removed", [False, True])
def test_execute_bits_are_restored_also_where_files_have_equal_content(archive, is_removed):
    modes = {"run.sh": 0o755, "own.sh": 0o744, "copy.txt": 0o644}
    for name, mode in modes.items():
        put(archive / name, b"echo").chmod(mode)
    relabel(archive, 0, 50)
    for name, mode in modes.items():
        if is_removed:
            (archive / name).unlink()
        else:
            (archive / name).chmod(mode ^ 0o111)
    history(archive).restore(1)
    assert {name: stat.S_IMODE((archive / name).stat().st_mode) for name in modes} == modes


@needs_posix
def test_a_private_archive_that_was_lost_is_restored_as_private(archive):
    archive.chmod(0o700)
    history(archive).tag(1, "paper")
    shutil.rmtree(archive)
    history(archive).restore("paper")
    assert readable_by_others(archive) == []


@needs_posix
def test_a_private_split_that_was_deleted_is_restored_as_private(archive):
    (archive / "test").chmod(0o700)
    with mnist_store.edit(archive) as splits:
        del splits["test"]
    history(archive).restore(1)
    assert {path.name for path in readable_by_others(archive / "test")} <= {"zarr.json"}
    assert archive / "train/labels/c/0" in readable_by_others(archive)


@needs_posix
def test_log_counts_files_behind_links_and_passes_over_those_that_vanish(edited, tmp_path):
    files = [path for path in Path(f"{edited}.versions").rglob("*") if path.is_file()]
    nbytes = sum(path.stat().st_size for path in files)
    for number, path in enumerate(files):  # as git-annex and Hugging Face's cache have them
        path.symlink_to(path.rename(tmp_path / f"blob{number}"))
    Path(f"{edited}.versions/.incoming/gone").symlink_to(tmp_path / "nothing")
    assert json.loads(command("log", edited, "--json").stdout)["past_bytes"] == nbytes


def test_no_file_of_a_past_has_a_name_that_github_pages_hides(edited):
    for name in ("NeurIPS", "_draft", ".old"):
        history(edited).tag(1, name)
    names = [path.name for path in Path(f"{edited}.versions").rglob("*") if path.is_file()]
    assert len(names) > 3 and [name for name in names if name[0] in "_."] == []


def test_a_bind_mount_is_refused_before_anything_changes(archive, tmp_path):
    (tmp_path / "volume.zarr").mkdir()
    mount = f"mount --bind {archive.name} volume.zarr"
    private = ["unshare", "-rm", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*private, mount], cwd=tmp_path).returncode:
        pytest.skip("this system allows no private mounts")
    tag = f'{mount} && "$0" -m mnist_store tag volume.zarr paper'
    done = subprocess.run(
        [*private, tag, sys.executable],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(mnist_store.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert "a mount point" in done.stderr
    assert not (tmp_path / "volume.zarr.versions").exists()
