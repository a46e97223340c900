"""Names that users chose stay text, wherever we write them."""

from html.parser import HTMLParser

import numpy as np
import pytest

import mnist_store
from mnist_store import Dataset
from tests.support import processes
from tests.support.files import digits, put
from tests.support.processes import command

NAMES = [
    "<script>alert(1)</script>",
    "[bold red]x[/]",
    "\x1b]0;owned\x07\x9b2J",
    "../../up",
    "=1+1",
]


@pytest.fixture
def named():
    return Dataset.from_arrays(digits(5)[0], np.arange(5, dtype=np.uint8), classes=NAMES)


@pytest.mark.parametrize("line", ["info --stats", "info --json", "show 0:5"])
def test_class_names_in_the_terminal(tmp_path, named, line):
    mnist_store.convert(named, tmp_path / "a.zarr")
    verb, argument = line.split()
    text = command(verb, tmp_path / "a.zarr", argument).stdout
    assert "[bold red]x[/]" in text
    assert text.replace("\n", "").isprintable()


@processes.needs_linux
def test_file_names_in_the_terminal(tmp_path):
    folder = tmp_path / "\x1b[2J[red]"
    put(folder / "train-images-idx3-ubyte", digits(2)[0])
    put(folder / "t10k-labels-idx1-ubyte", digits(2)[1])
    results = [
        command("info", folder),
        command("verify", folder, exit_code=1),
        command("convert", folder, folder / "a.zarr"),
        command("show", folder / "\x07", exit_code=1),
    ]
    for text in (result.stdout + result.stderr for result in results):
        assert r"\x1b[2J[red]" in text
        assert text.replace("\n", "").isprintable()


def test_the_notebook_view(named):
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(mnist_store.Store({NAMES[0]: named})._repr_html_())
    assert tags == {"div", "b", "br", "figure", "img", "figcaption"}
    assert {NAMES[0], f"0 {NAMES[0]}"} <= set(texts)


def test_png_folder_names(tmp_path, named):
    out = tmp_path / "a/b/out"
    mnist_store.convert(named, out, to="png")
    pictures = list(tmp_path.rglob("*.png"))
    assert [picture.parents[2] for picture in pictures] == [out] * 5
    (out / "mnist-store.json").unlink()
    assert list(mnist_store.open(out)["train"].classes.values()) == NAMES


def test_csv_cells_are_only_numbers_and_column_names(tmp_path, named):
    with pytest.warns(mnist_store.DataWarning, match="class names are left out"):
        mnist_store.convert(named, tmp_path / "a.csv")
    assert all(
        cell.isalnum() for cell in (tmp_path / "a.csv").read_text().replace(",", " ").split()
    )
