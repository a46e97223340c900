import json
import os
import shutil
import threading

import numpy as np
import pytest
import tensorstore
import xarray
import zarr

import mnist_store
from mnist_store import CorruptDataError, Dataset, DataWarning, FormatError, concat, edit
from mnist_store._archive.reader import ArchiveRows
from tests.support import processes
from tests.support.files import REPOSITORY, assert_holds, assert_same, digits, flip_bit, tree

NEW = digits(30, seed=5)


def append(path, added, split="train"):
    with edit(path) as splits:
        splits[split] = concat([splits[split], added])


def inodes(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.stat().st_ino for path in files}


def shards(folder):
    return {key: data for key, data in tree(folder).items() if "/c/" in key}


def grown(train):
    return [np.concatenate(pair) for pair in zip(train, NEW, strict=True)]


def test_appending_keeps_full_shards_and_decodes_only_the_last_chunk(archive, train, monkeypatch):
    before, decoded, decode = inodes(archive), [], ArchiveRows.decode

    def counting(rows, which, slot, *rest):
        decoded.append((rows.sharding.key, which, slot))
        return decode(rows, which, slot, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(ArchiveRows, "decode", counting)
        patch.setattr(ArchiveRows, "load_into", lambda *arguments: None)  # so that all are counted
        append(archive, Dataset.from_arrays(*NEW))
    assert {own for own in decoded if own[0].endswith("images")} == {("train/images", 2, 0)}
    kept = {key for key, inode in inodes(archive).items() if before.get(key) == inode}
    assert {"train/images/c/0/0/0", "train/images/c/1/0/0", "test/images/c/0/0/0"} <= kept
    assert_holds(mnist_store.open(archive)["train"], *grown(train))


@processes.needs_linux
def test_all_that_an_edit_makes_is_flushed_before_it_is_published(archive, monkeypatch):
    before, flushed = set(inodes(archive).values()), set()

    def note(descriptor):
        if archive.stat().st_ino == old_root:
            flushed.add(os.fstat(descriptor).st_ino)

    old_root = archive.stat().st_ino
    monkeypatch.setattr(os, "fsync", note)
    append(archive, Dataset.from_arrays(*NEW))
    assert {path.stat().st_ino for path in (archive, *archive.rglob("*"))} - before <= flushed


def test_other_readers_read_the_result(archive, train):
    with edit(archive) as splits:
        longer = concat([splits["train"], Dataset.from_arrays(*NEW)])
        splits["train"] = longer.with_fields(note=[f"row {n}" for n in range(330)])
    images = grown(train)[0]
    assert_same(zarr.open_group(archive, mode="r")["train/images"][:], images)
    spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": f"{archive}/train/images"}}
    assert_same(tensorstore.open(spec).result().read().result(), images)
    opened = xarray.open_zarr(archive, group="train", consolidated=False, chunks=None)
    assert_same(opened["images"].values, images)
    assert opened["note"].values[329] == "row 329"


def test_labels_fields_and_splits_change_without_touching_the_images(archive, train):
    before = inodes(archive)
    with edit(archive) as splits:
        splits["train"] = splits["train"].with_labels(9 - train[1]).with_fields(n=np.arange(300))
        splits["held-out"] = splits.pop("test")
    after, store = inodes(archive), mnist_store.open(archive)
    assert all(after[key] == before[key] for key in after if "train/images/c" in key)
    assert after["held-out/images/c/0/0/0"] == before["test/images/c/0/0/0"]
    assert list(store) == ["train", "held-out"]
    assert_holds(store["train"], train[0], 9 - train[1])


@pytest.mark.many_cases
def test_many_small_appends_give_the_files_of_one_conversion(tmp_path, train, small_shards):
    whole = Dataset.from_arrays(*train)
    mnist_store.convert(whole, tmp_path / "whole")
    mnist_store.convert(whole.select(slice(10)), tmp_path / "grown")
    for first in range(10, 300, 9):
        append(tmp_path / "grown", whole.select(slice(first, first + 9)))
    assert shards(tmp_path / "grown") == shards(tmp_path / "whole")


def test_the_codec_and_the_chunks_that_were_asked_for_stay(tmp_path, folder):
    mnist_store.convert(folder, tmp_path / "a", codec="lz4", chunk_rows=16)
    append(tmp_path / "a", Dataset.from_arrays(*NEW))
    array = zarr.open_array(tmp_path / "a/train/images", mode="r")
    assert array.chunks == (16, 28, 28) and "blosc" in str(array.compressors).lower()


def test_an_archive_of_format_1_can_be_edited(tmp_path):
    path = shutil.copytree(REPOSITORY / "tests/fixtures/format-1/zstd.zarr", tmp_path / "a")
    images, labels = (zarr.open_array(path / "train" / key)[:] for key in ("images", "labels"))
    append(path, Dataset.from_arrays(images[:3], labels[:3]))
    edited = mnist_store.open(path)["train"]
    assert_holds(edited, np.concatenate([images, images[:3]]), np.append(labels, labels[:3]))
    assert mnist_store.verify(path).ok


def test_what_others_added_survives(archive, tmp_path):
    root = zarr.open_group(archive, mode="a")
    root.attrs["licence"], root["train"].attrs["by"], root["train/images"].attrs["dpi"] = (
        "CC0",
        "us",
        9,
    )
    root["train"].create_array("weight", data=np.arange(300.0), attributes={"unit": "g"})
    root.create_array("palette", data=np.arange(6))
    (archive / "README.md").write_text("hello")
    append(archive, Dataset.from_arrays(*NEW, fields={"weight": np.zeros(30)}))
    with pytest.warns(DataWarning, match="palette"):
        mnist_store.convert(archive, tmp_path / "copy.zarr")
    for group in (zarr.open_group(path, mode="r") for path in (archive, tmp_path / "copy.zarr")):
        assert (group.attrs["licence"], group["train"].attrs["by"]) == ("CC0", "us")
        assert (group["train/images"].attrs["dpi"], group["train/weight"].attrs["unit"]) == (9, "g")
        assert_same(group["train/weight"][:], np.append(np.arange(300.0), np.zeros(30)))
        assert_same(group["palette"][:], np.arange(6))
    assert (archive / "README.md").read_text() == "hello"
    with pytest.raises(ValueError, match="palette was added by another"), edit(archive) as splits:
        splits["palette"] = splits["test"]


@pytest.fixture
def pets(tmp_path):
    data = Dataset.from_arrays(
        NEW[0][:3], ["cat", "dog", "cat"], fields={"age": np.int8([1, 2, 3])}
    )
    mnist_store.convert(data, tmp_path / "pets")
    return tmp_path / "pets"


def pet(images=NEW[0][:1], labels=(1,), classes=None, age=(4,)):
    return Dataset.from_arrays(images, labels, classes=classes, fields={"age": age})


@pytest.mark.filterwarnings("ignore::mnist_store.DataWarning")
@pytest.mark.parametrize(
    ("added", "message"),
    [
        (pet(NEW[0][:1, 1:]), "cannot join"),
        (pet(NEW[0][:1] / 2), "cannot join"),
        (pet(labels=[0.5]), "would make them float64"),
        (pet(age=None), "have the fields 'age'"),
        (pet(classes=["dog", "cat"]), "by_name=True"),
        (pet(classes=["ant", "bee"]), "by_name=True"),
    ],
)
def test_rows_that_do_not_fit_are_refused_and_change_nothing(pets, added, message):
    before = tree(pets.parent)
    with pytest.raises(ValueError, match=message):
        append(pets, added)
    assert tree(pets.parent) == before


def test_added_rows_keep_the_names_and_the_types_that_hold_them(pets):
    append(pets, pet(age=[300]))
    with edit(pets) as splits:
        splits["test"] = Dataset.from_arrays(NEW[0][:2], ["dog", "ant"])
    train, test = mnist_store.open(pets).values()
    assert_same(train.labels, np.uint8([0, 1, 0, 1]))
    assert (train.classes, train.fields["age"].tolist()) == ({0: "cat", 1: "dog"}, [1, 2, 3, 300])
    assert (test.labels.tolist(), test.classes[2]) == ([1, 2], "ant")
    with pytest.raises(ValueError, match="one number in 'x'"), edit(pets) as splits:
        splits["x"] = pet(classes=["dog", "cat"])


def test_an_exception_or_no_change_leaves_every_file(archive):
    before = inodes(archive.parent)
    with pytest.raises(ZeroDivisionError), edit(archive) as splits:
        del splits["test"]
        raise ZeroDivisionError
    with edit(archive) as splits:
        splits["train"][0]
    assert inodes(archive.parent) == before
    with pytest.raises(ValueError, match="has ended"):
        del splits["test"]


def test_what_cannot_be_edited_names_convert(archive, folder, tmp_path, web):
    mnist_store.convert(archive, tmp_path / "a.zip")
    zarr.open_group(tmp_path / "theirs", mode="w").create_array("images", data=NEW[0])
    for source in (tmp_path / "a.zip", tmp_path / "theirs", folder, f"{web.url}/digits.zarr"):
        with pytest.raises(FormatError, match=r"convert\("), edit(source):
            pass
    with pytest.raises(FileExistsError, match=r"in every split.*edit\(\)"):
        mnist_store.convert(folder, archive)


def test_two_editors_lose_no_change(archive):
    def work():
        for _ in range(5):
            append(archive, Dataset.from_arrays(NEW[0][:1], NEW[1][:1]))

    threads = [threading.Thread(target=work) for _ in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert len(mnist_store.open(archive)["train"]) == 315


def test_an_edit_inside_an_edit_is_told_instead_of_waiting_for_ever(archive):
    with edit(archive), pytest.raises(FileExistsError, match="already being"), edit(archive):
        pass


def test_damage_is_not_copied_into_the_new_archive(tmp_path, folder):
    mnist_store.convert(folder, tmp_path / "a")
    flip_bit(tmp_path / "a/train/images/c/0/0/0", 50)
    with pytest.raises(CorruptDataError, match="rows 0 to 63"):
        append(tmp_path / "a", Dataset.from_arrays(*NEW))


@pytest.mark.filterwarnings("ignore:The disk of")
def test_files_are_copied_where_they_cannot_be_linked(archive, train, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    append(archive, Dataset.from_arrays(*NEW))
    assert_holds(mnist_store.open(archive)["train"], *grown(train))


def test_the_command_appends_by_name(pets, tmp_path):
    np.savez(tmp_path / "new.npz", images=NEW[0][:2], labels=["dog", "ant"], age=[7, 8])
    said = processes.command("append", pets, tmp_path / "new.npz").stdout
    assert "Added 2 to train (now 5)" in said
    processes.command("append", pets, tmp_path / "new.npz", "--split", "val")
    splits = json.loads(processes.command("info", pets, "--json").stdout)["splits"]
    assert splits["train"]["first_labels"] == [0, 1, 0, 1, 2]
    assert splits["validation"]["first_labels"] == [1, 2]
    np.savez(tmp_path / "bare.npz", images=NEW[0][:1], labels=[1])
    assert "'age' with -1" in processes.command("append", pets, tmp_path / "bare.npz").stderr
