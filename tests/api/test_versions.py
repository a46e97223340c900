"""An archive's past, the difference between two sources, and the fingerprint."""

import hashlib
import json
import os
import shutil
import tempfile
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import mnist_store
from mnist_store import Dataset, DatasetNotFoundError, DataWarning, diff, edit, history
from mnist_store._archive.reader import ArchiveRows
from tests.support.files import assert_holds, digits
from tests.support.processes import command, needs_posix, start

X, Y = digits(300)


def relabel(path, row, label, message=""):
    with edit(path, message=message) as splits:
        labels = np.array(splits["train"].labels)
        labels[row] = label
        splits["train"] = splits["train"].with_labels(labels)


def numbers(path):
    return [version.number for version in history(path)]


STEPS = st.tuples(st.sampled_from(["edit", "edit", "tag", "restore", "prune"]), st.integers(0, 9))


@settings(max_examples=25)
@given(st.lists(STEPS, max_size=8))
def test_any_steps_give_the_history_of_a_plain_model(steps):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path, model, tagged = f"{folder}/a.zarr", {1: Y[0]}, set()
        mnist_store.convert(Dataset.from_arrays(X[:9], Y[:9]), path)
        for turn, (step, n) in enumerate(steps):
            last, chosen = max(model), sorted(model)[n % len(model)]
            if step == "edit":
                relabel(path, 0, n)
                model |= {last + 1: n} if n != model[last] else {}
            elif step == "tag":
                history(path).tag(chosen, f"t{turn}")
                tagged.add(chosen)
            elif step == "restore":
                history(path).restore(chosen)
                model[last + 1] = model[chosen]
            else:
                history(path).prune(n % 3)
                others = sorted(model.keys() - tagged - {last}, reverse=True)
                model = {k: v for k, v in model.items() if k not in others[n % 3 :]}
            assert {
                k: mnist_store.open(f"{path}@{k}")["train"][0][1] for k in numbers(path)
            } == model


def test_twenty_versions_and_the_tagged_ones_stay_and_share_their_images(archive):
    history(archive).tag(1, "paper")
    old = mnist_store.open(f"{archive}@1")
    for label in range(10, 33):
        relabel(archive, 0, label)
    assert numbers(archive) == [1, *range(4, 25)]
    assert_holds(mnist_store.open(f"{archive}@paper")["train"], X, Y)
    assert json.loads(command("log", archive, "--json").stdout)["past_bytes"] < X.nbytes
    assert list(old) == list(mnist_store.open(archive.parent, name="digits"))
    with pytest.raises(DatasetNotFoundError, match=r"versions 1, 4, 5.*'paper'"):
        mnist_store.open(f"{archive}@2")
    with pytest.raises(ValueError, match="already names version 1"):
        history(archive).tag(24, "paper")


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


def test_a_disk_without_hard_links_keeps_only_tagged_versions(archive, monkeypatch):
    def refuse(*arguments, **options):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    history(archive).tag(1, "first")
    relabel(archive, 0, 50)
    with pytest.warns(DataWarning, match="version 2 is not kept"):
        relabel(archive, 0, 60)
    assert numbers(archive) == [1, 3]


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


@needs_posix
def test_a_kill_leaves_each_version_with_its_record(archive, request):
    code = """
        from tests.api.test_versions import relabel
        print(flush=True)
        while True:
            versions = mnist_store.history(sys.argv[1])
            number = versions[-1].number + 1
            if number % 4 == 0:
                versions.tag(number - 1, f"t{number}")
                versions.prune(1)
                versions.restore(number - 1)
            else:
                relabel(sys.argv[1], 0, 10 + number % 200, str(10 + number % 200))
    """
    for turn in range(60 if request.config.getoption("--long") else 3):
        with start(code, archive) as process:
            process.stdout.readline()
            time.sleep(0.05 + 0.013 * (turn % 20))
            process.kill()
        for version in history(archive)[1:]:
            assert mnist_store.verify(f"{archive}@{version.number}").ok
            label = mnist_store.open(f"{archive}@{version.number}")["train"][0][1]
            assert version.message in (str(label), f"Restore version {version.number - 1}")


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


def test_the_commands_tell_a_story_and_diff_reads_no_shared_shard(archive, tmp_path, monkeypatch):
    relabel(archive, 7, 42, "Fix \x1b[31m one")
    said = command("diff", f"{archive}@1", archive, "-o", tmp_path / "a.png", exit_code=1).stdout
    assert said.splitlines() == ["train: 1 relabelled", f"  relabelled  7: {Y[7]} -> 42"]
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


def test_a_loaders_state_warns_on_other_images():
    state = Dataset.from_arrays(X, Y).batches(9).state_dict()
    Dataset.from_arrays(X, Y + 1).normalize().batches(9).load_state_dict(state)
    with pytest.warns(DataWarning, match="other images"):
        Dataset.from_arrays(255 - X, Y).batches(9).load_state_dict(state)
