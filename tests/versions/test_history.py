"""Numbers, tags, restoring and pruning."""

import json
import os
import pickle
import shutil

import numpy as np
import pytest
import zarr

import mnist_store
from mnist_store import CorruptDataError, Dataset, DatasetNotFoundError, DataWarning, edit, history
from tests.support.editing import drop_first_row, numbers, refuse_links, relabel
from tests.support.files import assert_holds, assert_same, digits, flip_bit, put, tree
from tests.support.processes import command

X, Y = digits(300)


def train_of(archive, version):
    return mnist_store.open(f"{archive}@{version}")["train"]


def objects(archive):
    return {path.read_bytes(): path for path in archive.parent.glob("*.versions/objects/*")}


@pytest.mark.many_cases
def test_every_version_stays_and_costs_only_the_shards_that_changed(archive):
    for label in range(10, 35):
        relabel(archive, 0, label)
    assert numbers(archive) == list(range(1, 27))
    assert_holds(train_of(archive, 1), X, Y)
    assert sum(map(len, objects(archive))) < 25 * len(Y)
    with pytest.raises(DatasetNotFoundError, match=r"versions 1, 2, .*26, and no tags"):
        train_of(archive, 27)


def test_pruning_keeps_the_shards_that_a_staying_version_had_borrowed(archive):
    relabel(archive, 0, 50), relabel(archive, 0, Y[0]), relabel(archive, 0, 60)
    drop_first_row(archive)
    next(archive.parent.glob("*.versions/versions/*/4.json")).unlink()  # the one that names them
    history(archive).prune(1)
    assert numbers(archive) == [3, 5]
    assert_holds(train_of(archive, 3), X, Y)


def test_a_disk_without_hard_links_keeps_every_version(archive, monkeypatch):
    monkeypatch.setattr(os, "link", refuse_links)
    relabel(archive, 0, 50), drop_first_row(archive)
    assert numbers(archive) == [1, 2, 3]
    assert_holds(train_of(archive, 1), X, Y)


def test_another_archives_past_is_neither_used_nor_removed(archive, folder, tmp_path):
    relabel(archive, 0, 77)
    archive.rename(tmp_path / "moved.zarr")
    assert numbers(tmp_path / "moved.zarr") == [2]
    mnist_store.convert(folder, archive)
    assert numbers(archive) == [1]
    relabel(archive, 1, 88)
    history(archive).prune(0)
    shutil.rmtree(archive)
    (tmp_path / "moved.zarr").rename(archive)
    assert numbers(archive) == [1, 2]
    mnist_store.convert("catalog:sample", archive, overwrite=True)
    assert [version.rows["train"] for version in history(archive)] == [300, 300, 1000]


def test_a_tag_outlasts_edits_under_its_reader_and_while_the_past_is_away(archive, tmp_path):
    history(archive).tag(1, "paper")
    cited = mnist_store.open(f"{archive}@paper")["train"]
    with edit(archive) as splits:
        splits["train"] = splits["train"].select(slice(1, None))
    assert_holds(cited, X, Y)
    away = (past := tmp_path / "digits.zarr.versions").rename(tmp_path / "away")
    relabel(archive, 0, 50), relabel(archive, 0, 60)
    shutil.copytree(away, past, dirs_exist_ok=True)
    assert numbers(archive) == [1, 2, 3, 4]


def test_a_tag_keeps_its_meaning_under_a_new_archive_of_the_same_name(archive):
    history(archive).tag(1, "paper")
    shutil.rmtree(archive)
    mnist_store.convert("catalog:sample", archive)
    assert_holds(train_of(archive, "paper"), X, Y)
    with pytest.raises(ValueError, match="version 1 of an earlier archive"):
        history(archive).tag(1, "paper")


def test_a_tag_stores_each_content_once(archive):
    history(archive).tag(1, "first")
    before = len(objects(archive))
    relabel(archive, 0, 50)
    history(archive).tag(2, "second")
    assert len(objects(archive)) == before + 1


@pytest.mark.parametrize("names", [("Paper", "paper"), ("..a", ".a"), ("größe", "a+b")])
def test_tags_that_a_disk_could_confuse_are_kept_apart(archive, names):
    drop_first_row(archive)
    for number, name in enumerate(names, 1):
        history(archive).tag(number, name)
    assert [len(train_of(archive, name)) for name in names] == [300, 299]
    assert len({path.name.lower() for path in archive.parent.glob("*.versions/tags/*")}) == 2


def test_nothing_shadows_a_tag(archive, tmp_path):
    history(archive).tag(1, "paper")
    for to in ("zarr", "idx"):
        with pytest.raises(FileExistsError, match="would name a version"):
            mnist_store.convert("catalog:sample", f"{archive}@paper", to=to)
    mnist_store.convert("catalog:sample", tmp_path / "other.zarr")
    shutil.copytree(tmp_path / "other.zarr", f"{archive}@paper")
    with pytest.warns(DataWarning, match="rename it"):
        assert_holds(train_of(archive, "paper"), X, Y)
    (tmp_path / "other.zarr").rename(f"{archive}@home")
    assert len(train_of(archive, "home")) == 1000


def test_an_archive_that_travels_alone_has_its_own_tags_and_keeps_them(archive, tmp_path):
    history(archive).tag(1, "paper")
    theirs = shutil.copytree(archive, tmp_path / "theirs/digits.zarr")
    assert_holds(train_of(theirs, "paper"), X, Y)
    drop_first_row(theirs)
    history(theirs).prune(0)
    assert [version.tags for version in history(theirs)] == [["paper"], []]
    assert_holds(train_of(theirs, "paper"), X, Y)


def test_a_deleted_tag_lets_its_data_be_erased_and_is_never_given_again(archive):
    secret = (archive / "train/images/c/0/0/0").read_bytes()
    history(archive).tag(1, "paper")
    drop_first_row(archive)
    history(archive).prune(0)
    assert secret in objects(archive)
    command("tag", archive, "paper", "--delete")
    assert_holds(train_of(archive, 1), X, Y)
    history(archive).prune(0)
    assert not objects(archive)
    with pytest.raises(ValueError, match="was deleted"):
        history(archive).tag(2, "paper")


def test_a_damaged_version_is_neither_tagged_nor_restored(archive):
    shard = (archive / "train/images/c/0/0/0").read_bytes()
    drop_first_row(archive)
    for harm in (lambda path: flip_bit(path, 50), os.unlink):
        harm(next(path for data, path in objects(archive).items() if data[99:] == shard[99:]))
        before = tree(archive)
        with pytest.raises(CorruptDataError, match="Version 1 is not restored"):
            history(archive).restore(1)
        with pytest.raises(CorruptDataError, match="Version 1 is not tagged"):
            history(archive).tag(1, "paper")
        assert tree(archive) == before


def test_restoring_repairs_a_shard_for_every_version_that_borrows_it(archive):
    relabel(archive, 0, 50), relabel(archive, 0, 60)
    history(archive).tag(2, "paper")
    flip_bit(archive / "train/images/c/0/0/0", 50)
    history(archive).restore("paper")
    assert_holds(train_of(archive, 1), X, Y)
    assert mnist_store.verify(archive, past=True).ok


def test_restoring_keeps_what_others_added_since_a_tag(archive):
    history(archive).tag(1, "paper")
    put(archive / "NOTES.md", b"a week of remarks")
    zarr.open_group(archive / "train").create_array("loss", data=np.arange(300.0))
    reader = mnist_store.open(archive)["train"]
    history(archive).restore("paper")
    assert not (archive / "NOTES.md").exists() and not train_of(archive, "paper").fields
    for dataset in (reader, pickle.loads(pickle.dumps(reader)), train_of(archive, 1)):
        assert_same(dataset.fields["loss"][:], np.arange(300.0))
    history(archive).restore(1)
    assert (archive / "NOTES.md").read_bytes() == b"a week of remarks"
    assert_same(zarr.open_array(archive / "train/loss")[:], np.arange(300.0))


def test_a_copy_that_is_put_back_gets_the_next_free_number(archive, tmp_path):
    shutil.copytree(archive, tmp_path / "backup")
    relabel(archive, 0, 50), relabel(archive, 0, 60)
    history(archive).prune(0)
    shutil.copytree(tmp_path / "backup", archive, dirs_exist_ok=True)
    relabel(archive, 0, 70)
    assert numbers(archive) == [4, 5]
    assert_holds(train_of(archive, 4), X, Y)


def test_two_shards_with_one_seal_are_told_apart(tmp_path):
    """These labels differ by a multiple of CRC32C's polynomial, so their checksums are equal."""
    first = np.zeros(8, np.uint8)
    second = np.uint8([0xF1, 0x76, 0xEC, 0x05, 0x01, 0, 0, 0])
    path = tmp_path / "a.zarr"
    reader = mnist_store.convert(Dataset.from_arrays(X[:8], first), path, codec="none")["train"]
    roots = []
    for labels in (second, first, second):
        roots.append(json.loads((path / "zarr.json").read_bytes())["attributes"]["mnist_store"])
        with edit(path) as splits:
            splits["test"] = splits["train"].select([len(roots)])
        with edit(path) as splits:
            splits["train"] = splits["train"].with_labels(labels)
    assert roots[0]["arrays"][1] == roots[1]["arrays"][1]
    found = [train_of(path, number).labels[:].tolist() for number in range(1, 8)]
    assert found == [labels.tolist() for labels in (first, first, second, second) * 2][:7]
    assert_same(reader.labels[:], first)


def test_log_and_verify_tell_of_the_whole_past(archive):
    relabel(archive, 0, 50), relabel(archive, 0, 60)
    history(archive).tag(1, "paper")
    said = json.loads(command("log", archive, "--json").stdout)
    assert [version["stands_alone"] for version in said["versions"]] == [False, False, True]
    files = archive.parent.glob("*.versions/**/*")
    assert said["past_bytes"] == sum(path.stat().st_size for path in files if path.is_file())
    assert mnist_store.verify(archive, past=True).ok
    flip_bit(objects(archive)[(archive / "train/images/c/1/0/0").read_bytes()], 50)
    flip_bit(next(archive.parent.glob("*.versions/versions/*/2.json")), 200)
    assert mnist_store.verify(archive).ok
    said = command("verify", archive, "--past", exit_code=1).stdout
    assert "2.json is damaged" in said and "In the tag 'paper'" in said and "128 to 191" in said


def test_a_loaders_state_knows_every_image_of_an_archive(archive, tmp_path):
    state = train_of(archive, 1).batches(9).state_dict()
    relabel(archive, 0, 50)
    other_layout = mnist_store.convert(archive, tmp_path / "b.zarr", codec="lz4")["train"]
    for same in (train_of(archive, 2).normalize(), other_layout, Dataset.from_arrays(X, Y + 1)):
        same.batches(9).load_state_dict(state)
    changed = X.copy()
    changed[7, 0, 0] ^= 1
    with edit(archive) as splits:
        splits["train"] = Dataset.from_arrays(changed, Y)
    for other in (train_of(archive, 3), Dataset.from_arrays(255 - X, Y)):
        with pytest.warns(DataWarning, match="other images"):
            other.batches(9).load_state_dict(state)


def test_a_version_that_would_not_open_is_neither_tagged_nor_restored(archive):
    relabel(archive, 0, 11)
    zarr.open_group(archive / "train").create_array("weight", data=np.arange(300))
    (archive / "train/weight/zarr.json").write_text("{")
    with pytest.raises(CorruptDataError, match=r"Version 2 is not tagged.*weight/zarr.json"):
        history(archive).tag(2, "paper")
    history(archive).restore(1)
    with pytest.raises(CorruptDataError, match=r"Version 2 is not restored.*not valid JSON"):
        history(archive).restore(2)
    assert_holds(mnist_store.open(archive)["train"], X, Y)


def test_a_wrong_address_is_told_what_to_do(archive, tmp_path):
    relabel(archive, 0, 11)
    with pytest.raises(DatasetNotFoundError, match=r"Name the archive itself, digits\.zarr\."):
        history(f"{archive}@1")
    with pytest.raises(mnist_store.FormatError, match=r"Name the archive itself, digits\.zarr\."):
        history(f"{archive}.versions")
    packed = shutil.make_archive(tmp_path / "packed", "tar", tmp_path, archive.name)
    with pytest.raises(DatasetNotFoundError, match="Leave out @2, or unpack it"):
        train_of(packed, 2)
    with pytest.raises(DatasetNotFoundError, match=r"renamed\.zarr\.versions, is not there"):
        train_of(archive.rename(tmp_path / "renamed.zarr"), 1)


def test_an_edit_drops_no_file_on_the_word_of_a_record_whose_object_is_lost(archive):
    (archive / "weights.bin").write_bytes(weights := bytes(range(256)) * 5000)
    history(archive).tag(1, "paper")
    for path in objects(archive).values():
        path.unlink()
    labels = (archive / "train/labels/c/0").read_bytes()
    relabel(archive, 0, 11)
    assert objects(archive).keys() == {labels, weights}


def test_damage_to_a_tags_added_field_gives_no_other_values(archive):
    weights = np.arange(300)
    zarr.open_group(archive / "train").create_array("weight", data=weights, compressors=None)
    history(archive).tag(1, "paper")
    assert np.array_equal(train_of(archive, "paper").fields["weight"], weights)
    objects(archive)[weights.tobytes()].write_bytes(weights[::-1].tobytes())
    with pytest.raises(CorruptDataError, match="fails its hash"):
        np.array(train_of(archive, "paper").fields["weight"])


def test_the_commands_do_not_take_an_earlier_version_for_a_present_that_is_lost(archive):
    relabel(archive, 0, 11)
    (archive / "zarr.json").write_text("")
    assert "Name the version to tag" in command("tag", archive, "paper", exit_code=1).stderr
    assert history(archive)[0].tags == []


def test_log_goes_on_past_a_damaged_record_of_a_moved_shard(archive):
    with edit(archive) as splits:
        del splits["test"]
    history(archive).restore(1)
    drop_first_row(archive)
    for path in archive.parent.glob("*.versions/versions/*/shards/*"):
        path.write_text("")
    done = command("log", archive)
    assert "Version 1 cannot be read" in done.stderr and "The past takes" in done.stdout


def test_an_address_in_another_version_never_gives_the_presents_rows(archive):
    relabel(archive, 0, 11)
    address = f"{archive.name}@1:train/labels"
    assert_holds(mnist_store.open(f"{archive}@1", labels=address)["train"], X, Y)
    with pytest.raises(DatasetNotFoundError, match="which is not the source"):
        mnist_store.open(archive, labels=address)


def test_restoring_keeps_the_attributes_that_it_replaces(archive):
    relabel(archive, 0, 50)
    zarr.open_group(archive).attrs["doi"] = "10.1234/digits"
    history(archive).restore(1)
    assert mnist_store.open(archive).attributes == {}
    assert mnist_store.open(f"{archive}@2").attributes == {"doi": "10.1234/digits"}
