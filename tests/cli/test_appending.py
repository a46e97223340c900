"""A collection that grows by `append`, and the attributes that the commands set and show."""

import json

import numpy as np
import pytest
from PIL import Image

import mnist_store
from mnist_store import Dataset, DataWarning, convert
from mnist_store._cli.arguments import parse

PIXELS = np.random.default_rng(0).integers(0, 256, (8, 8, 8), np.uint8)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        command, arguments = parse(list(words))
        command(arguments)
        return capsys.readouterr().out

    return run


def pets(rows, **options):
    return Dataset.from_arrays(PIXELS[rows], np.uint8(rows) % 2, classes=["cat", "dog"], **options)


def save(folder, images):
    folder.mkdir(parents=True)
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{number}.png")


def test_new_adds_each_image_once_and_then_makes_no_version(run, tmp_path):
    convert({"train": pets([0, 1]), "test": pets([3])}, "a.zarr")
    save(tmp_path / "more/dog", PIXELS[[1, 5, 3, 5, 7]])
    assert "Skipped 3 images" in run("append", "a.zarr", "more", "--new")
    assert "Added 0 to train (now 4)" in run("append", "a.zarr", "more", "--new")
    train = mnist_store.open("a.zarr")["train"]
    assert np.array_equal(train.images, PIXELS[[0, 1, 5, 7]])
    assert train.labels[:].tolist() == [0, 1, 1, 1]
    assert len(mnist_store.history("a.zarr")) == 2


def test_new_trusts_no_hash_and_tells_of_another_label(run, monkeypatch):
    monkeypatch.setattr("mnist_store._audit.new_rows._hashes", lambda t, _: np.zeros(len(t), "u8"))
    convert(pets([0, 1]), "a.zarr")
    convert(pets([1, 2, 0]).with_labels(["cat"] * 3), "more.npz")
    with pytest.warns(DataWarning, match="Skipped 1 image with another label"):
        run("append", "a.zarr", "more.npz", "--new")
    assert np.array_equal(mnist_store.open("a.zarr")["train"].images, PIXELS[:3])


def test_a_lone_class_that_the_archive_lacks_is_still_warned_of(run, tmp_path):
    convert(pets([0, 1]), "a.zarr")
    save(tmp_path / "more/bird", PIXELS[2:6])
    with pytest.warns(DataWarning, match="only one class"):
        run("append", "a.zarr", "more")


@pytest.mark.parametrize("source", ["more", "more.npz"])
@pytest.mark.parametrize(
    ("view", "pixel"),
    [(lambda ds: ds, 76), (lambda ds: ds.to_rgb().channels_first(), [[255], [0], [0]])],
)
def test_size_and_channels_are_the_archives(run, tmp_path, source, view, pixel):
    convert(view(pets([0, 1])), "a.zarr")
    red = np.full((3, 16, 16, 3), [255, 0, 0], np.uint8)  # whose grey is 0.299 * 255
    save(tmp_path / "more/dog", red)
    np.savez("more.npz", x=red, y=[1, 1, 1])
    run("append", "a.zarr", source)
    images = mnist_store.open("a.zarr")["train"].images
    assert len(images) == 5
    assert (images[4][..., 0, :] == pixel).all()


def test_fields_that_the_new_rows_lack_are_filled(run):
    fields = {
        "odds": np.float32([[0.5, 0.5], [1, 0]]),
        "by": ["ann", "bo"],
        "guess": np.uint8([255, 1]),
        "id": np.uint64([2**62 + 1, 0]),
        "right": np.array([True, False]),
    }
    convert(pets([0, 1], fields=fields), "a.zarr")
    convert(pets([2]), "more.npz")
    with pytest.warns(DataWarning, match="'guess' with -1 .it was uint8, and is now int16"):
        run("append", "a.zarr", "more.npz")
    now = {k: v[:].tolist() for k, v in mnist_store.open("a.zarr")["train"].fields.items()}
    np.testing.assert_equal(now.pop("odds"), [[0.5, 0.5], [1, 0], [np.nan, np.nan]])
    assert now == {
        "by": ["ann", "bo", ""],
        "guess": [255, 1, -1],
        "id": [2**62 + 1, 0, -1],
        "right": [1, 0, -1],
    }


def test_attributes_are_set_and_shown_as_text(run):
    convert(pets([0, 1]), "a.npz", attributes={"old": 1, "year": 2020})
    given = "--attribute", "url=https://example.org/?a=\x1b[2J", "--attribute", "old="
    run("convert", "a.npz", "b", "--to", "idx", "--shuffle", "0", *given)
    expected = {"year": 2020, "url": "https://example.org/?a=\x1b[2J"}
    assert json.loads(run("info", "b", "--json"))["attributes"] == expected
    assert "  url: https://example.org/?a=\\x1b[2J\n" in run("info", "b")
    with pytest.raises(SystemExit):
        run("convert", "a.npz", "c", "--attribute", "license")


def test_new_drawings_are_prepared_as_mnist_and_added_once(run, tmp_path):
    convert(Dataset.from_arrays(np.zeros((1, 28, 28), np.uint8), [0], classes=["ring"]), "a.zarr")
    page = np.full((90, 120), 255, np.uint8)
    page[10:70, 10:70], page[18:62, 18:62] = 0, 255
    save(tmp_path / "drawn/ring", [page])
    for added in (1, 0):
        said = run("append", "a.zarr", "drawn", "--new", "--fit", "mnist")
        assert f"Added {added} to train (now 2)" in said
    rows, columns = np.nonzero(mnist_store.open("a.zarr")["train"].images[1] > 127)
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (4, 23, 4, 23)
