import json
import os
import re

import numpy as np
import pytest
from PIL import Image

import mnist_store
from tests.support.files import assert_holds, assert_same, flip_bit, put, put_classic, sample, tree
from tests.support.processes import command

COMMANDS = ["info", "show", "convert", "verify", "fetch", "cache"]


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_every_help_has_an_example(name):
    assert f"Example: mnist-store {name}" in command(*name.split(), "--help").stdout


def test_info_as_text_and_json(folder, train):
    text = command("info", folder).stdout
    assert "300x28x28 uint8" in text
    assert "magic 2051, data at offset 16" in text
    facts = json.loads(command("info", folder, "--json", "--stats").stdout)["splits"]["train"]
    assert facts["labels"]["idx"] == {"magic": 2049, "sizes": [300], "offset": 8}
    assert list(facts["stats"]["class_counts"].values()) == np.bincount(train[1]).tolist()
    assert facts["stats"]["mean"] == pytest.approx(train[0].mean() / 255)
    assert facts["stats"]["std"] == pytest.approx(train[0].std() / 255)


@pytest.mark.parametrize(
    ("labels", "order"),
    [([0, 0, 1, 2, 2, 2], "sorted"), ([0, 1, 2, 0, 1, 2], "cyclic"), ([0, 1, 2, 0, 2, 1], "mixed")],
)
def test_info_describes_a_lone_labels_file(tmp_path, labels, order):
    path = put(tmp_path / "emnist-letters-test-labels-idx1-ubyte.gz", np.uint8(labels))
    text = command("info", path, "--stats").stdout
    assert re.search(f"order +{order}", text)
    assert "EMNIST is stored transposed" in text


def test_show_draws_without_colour(tmp_path):
    image = np.zeros((1, 4, 4), np.uint8)
    image[0, :2, 0] = image[0, 2:, :] = 255
    put_classic(tmp_path, (image, np.uint8([7])))
    assert command("show", tmp_path).stdout.splitlines() == ["#0: 7", "@", "@@@@"]
    assert command("show", tmp_path, "--transpose").stdout.splitlines()[1:] == ["==@@", "  @@"]


@pytest.mark.skipif(os.name == "nt", reason="rich takes a pipe for an old console here")
def test_show_uses_colour_where_the_terminal_has_it(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    colour = {"FORCE_COLOR": "1", "COLORTERM": "truecolor", "TERM": "xterm"}
    text = command("show", "catalog:sample", "0", **colour).stdout
    cells = re.findall(r"38;2;(\d+);\d+;\d+;48;2;(\d+);\d+;\d+m(▀+)", text)
    pairs = [(int(top), int(bottom)) for top, bottom, run in cells for _ in run]
    assert_same(np.uint8(pairs).reshape(14, 28, 2).swapaxes(1, 2).reshape(28, 28), sample()[0][0])


def test_show_picks_rows_within_a_label():
    rows = np.flatnonzero(sample()[1] == 7)[[3, 1]]
    heading = command("show", "catalog:sample", "--label", "7", "3,1").stdout.splitlines()[0]
    assert heading.split() == [f"#{rows[0]}:", "7", f"#{rows[1]}:", "7"]


def test_show_takes_a_class_name_unless_two_classes_have_it(tmp_path):
    names = ["crane", "Cat", "crane"]
    dataset = mnist_store.Dataset.from_arrays(sample()[0][:3], np.arange(3), classes=names)
    mnist_store.convert(dataset, path := tmp_path / "a.npz")
    assert command("show", path, "--label", "cat").stdout.startswith("#1:")
    assert "the labels 0, 2" in command("show", path, "--label", "crane", exit_code=1).stderr
    assert "'Cat'" in command("show", path, "--label", "Catt", exit_code=1).stderr


def test_show_writes_a_sheet_of_the_true_pixels(tmp_path):
    command("show", "catalog:sample", "5:9", "-o", tmp_path / "sheet.png")
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert_same(np.asarray(sheet)[6:90:3, 6:90:3, 0], sample()[0][5])


def test_convert_picks_a_split_shuffles_and_cuts(tmp_path, folder, held_out):
    options = ("--split", "t10k", "--shuffle", "3", "--rows", "0:20")
    command("convert", folder, tmp_path / "a.npz", *options)
    plain = mnist_store.Dataset.from_arrays(*held_out)
    rows = next(iter(plain.batches(20, shuffle=True, seed=3, with_indices=True))).indices
    (written,) = mnist_store.open(tmp_path / "a.npz").values()
    assert_holds(written, held_out[0][rows], held_out[1][rows])


def test_verify_exits_1_on_a_problem(archive, folder):
    assert command("verify", archive, "--against", folder).stdout.splitlines()[-1].startswith("OK")
    flip_bit(archive / "train/images/c/1/0/0", 50)
    report = json.loads(command("verify", archive, "--json", exit_code=1).stdout)
    assert [problem["rows"] for problem in report["problems"]] == [[128, 192]]


def test_fetch_lists_the_catalogue():
    assert re.search(r"sample +here.*\nmnist +60,000", command("fetch").stdout)


def test_clearing_the_cache_removes_only_what_we_put_there(tmp_path, cache, train):
    others = ("thesis.tex", "unpacked/mine/data", "downloads/mnist/notes.txt")
    for name in others:
        put(cache / name, b"precious")
    put(cache / "downloads/mnist/train-labels-idx1-ubyte.gz", train[1])
    mnist_store.open(put_classic(tmp_path, train, suffix=".gz"))
    assert "unpacked copies: 236 kB" in command("cache").stdout
    command("cache", "--clear")
    assert {name for name, content in tree(cache).items() if content} == set(others)


@pytest.mark.parametrize(
    ("line", "exit_code", "message"),
    [
        ("info nothing", 1, "does not exist"),
        ("info catalog:cifar", 1, "the catalogue has no 'cifar'"),
        ("show idx 300", 1, "out of range for 300 rows"),
        ("show idx --split dev", 1, "Choose one of 'train', 'test'"),
        ("show idx --label 77", 1, "no row has the label"),
        ("convert catalog:sample idx --to idx", 1, "--overwrite"),
        ("show idx 1-5", 2, "Write 7, 0:64 or 3,1,4"),
        ("convert idx out --to hdf5", 2, "choose from"),
        ("convert idx out --rows 0:1,000", 2, "write 0:1000"),
        ("open idx", 2, "no command"),
        ("info idx --size big", 2, "such as 28x28"),
        ("info", 2, "SOURCE"),
    ],
)
def test_mistakes_get_one_message_on_stderr(folder, line, exit_code, message):
    result = command(*line.split(), exit_code=exit_code, cwd=folder.parent)
    assert message in result.stderr
    assert result.stdout == ""
    assert exit_code == 2 or result.stderr.count("\n") == 1


def test_one_hot_labels_count_as_their_class(tmp_path):
    mnist_store.convert(mnist_store.fetch("sample")["train"].one_hot(), tmp_path / "a.npz")
    assert command("show", tmp_path / "a.npz", "0", "--label", "1").stdout.startswith("#3:")


def test_diff_exits_2_on_any_error_because_1_means_a_difference(tmp_path, folder):
    assert "does not exist" in command("diff", tmp_path / "nothing", folder, exit_code=2).stderr
    sheet = put(tmp_path / "file", b"no folder") / "sheet.png"
    assert "Error" in command("diff", "catalog:sample", folder, "-o", sheet, exit_code=2).stderr
