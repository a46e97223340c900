"""Masks and parts of file names as labels, and leaving out bad pictures."""

import os

import numpy as np
import pytest
from PIL import Image

import mnist_store
from mnist_store import DataWarning, FormatError, _kernel
from mnist_store._formats.pictures.folders import PictureFolder, in_natural_order
from tests.support.files import assert_holds, assert_same, put
from tests.support.layouts import X, Y, pictures, table

MASKS = X // 100


def put_masks(folder, paths):
    for path, mask in zip(paths, MASKS, strict=False):
        picture = Image.fromarray(mask)
        picture.putpalette([0, 0, 0, 255, 0, 0, 0, 0, 255])
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        picture.save(folder / path)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("train/images/{}.bmp", "train/masks/{}.png"),
        ("images/train/{}.bmp", "annotations/train/{}.png"),
        ("train_image/all/scan{}.png", "train_mask/all/mask_{}.png"),
        ("{}.png", "{}_mask.png"),
    ],
)
def test_masks_are_the_labels_and_keep_their_palettes_indices(tmp_path, image, mask):
    pictures(tmp_path, [image.format(n) for n in range(12)])
    put_masks(tmp_path, [mask.format(n) for n in range(12)])
    assert_holds(mnist_store.open(tmp_path)["train"], X[:12], MASKS[:12])
    smaller = mnist_store.open(tmp_path, size=(14, 14))["train"]
    assert_same(smaller.labels, MASKS[:12, 1::2, 1::2])


@pytest.mark.parametrize("masks", [MASKS[:12], np.stack([MASKS[:12], 9 * MASKS[:12], X[:12]], -1)])
@pytest.mark.parametrize("channels", [None, 1, 3])
def test_masks_without_a_palette_keep_their_values(tmp_path, masks, channels):
    pictures(tmp_path, [f"images/{n}.png" for n in range(12)])
    (tmp_path / "masks").mkdir()
    for n, mask in enumerate(masks):
        Image.fromarray(mask).save(tmp_path / f"masks/{n}.png")
    store = mnist_store.open(tmp_path, images="images", labels="masks", channels=channels)
    assert_same(store["train"].labels, masks)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.png", "1.png"),
        ("**/2.*", "a/2.png a/b/2.png"),
        ("a/*.png", "a/2.png"),
        ("*/b/[!2].png", "a/b/3.png"),
        ("a/**", "a/2.png a/b/2.png a/b/3.png"),
        ("**/b/**/3.png", "a/b/3.png"),
        ("*.png/**", ""),
        ("**/*.pn", ""),
    ],
)
@pytest.mark.filterwarnings("ignore:Passed over")
def test_a_glob_names_the_pictures_that_it_matches_whole(tmp_path, pattern, expected):
    pictures(tmp_path, ["1.png", "a/2.png", "a/b/2.png", "a/b/3.png"])
    spec = {"splits": {"train": {"images": pattern, "labels": None, "fields": {"path": "path"}}}}
    if not expected:
        with pytest.raises(FormatError, match="has nothing at"):
            mnist_store.open(tmp_path, spec=spec)
        return
    paths = mnist_store.open(tmp_path, spec=spec)["train"].fields["path"][:]
    assert sorted(paths) == expected.split()


def test_folders_that_only_look_like_masks_are_asked_about(tmp_path):
    pictures(tmp_path, [f"first/{n}.png" for n in range(4)])
    put_masks(tmp_path, [f"second/{n}.png" for n in range(4)])
    with pytest.raises(FormatError, match=r"labels='second'.*labels='folder'"):
        mnist_store.open(tmp_path)
    assert_holds(mnist_store.open(tmp_path, labels="second")["train"], X[:4], MASKS[:4])
    (tmp_path / "second/2.png").unlink()
    with pytest.raises(FormatError, match=r"2\.png has no mask.*skip_bad=True"):
        mnist_store.open(tmp_path, labels="second")
    dataset = mnist_store.open(tmp_path, labels="second", skip_bad=True)["train"]
    assert_holds(dataset, X[[0, 1, 3]], MASKS[[0, 1, 3]])


def test_masks_with_an_unknown_ending_do_not_become_images(tmp_path):
    pictures(tmp_path, [f"{n}.png" for n in range(4)])
    put_masks(tmp_path, [f"{n}_expert.png" for n in range(4)])
    originals, masks = "**/*[0-9].*", "**/*_expert.*"
    with pytest.raises(FormatError) as refusal:
        mnist_store.open(tmp_path)
    assert f"pass images={originals!r}" in str(refusal.value)
    assert f"and labels={masks!r}" in str(refusal.value)
    dataset = mnist_store.open(tmp_path, images=originals, labels=masks)["train"]
    assert_holds(dataset, X[:4], MASKS[:4])


def test_copies_that_look_like_their_originals_are_images(tmp_path):
    endings = ("", "_flip")
    pictures(tmp_path, [f"{c}/{n}{end}.png" for c in "ab" for n in range(4) for end in endings])
    assert len(mnist_store.open(tmp_path)["train"]) == 16


def test_one_of_several_folders_of_masks_is_chosen_for_all_splits(tmp_path):
    for split in ("train", "test"):
        pictures(tmp_path, [f"{split}/images/{n}_{split}.png" for n in range(3)])
        pictures(tmp_path, [f"{split}/mask/{n}_mask.png" for n in range(3)])
        put_masks(tmp_path, [f"{split}/manual/{n}_manual1.png" for n in range(3)])
    with pytest.raises(FormatError, match=r"labels='manual'.* or labels='mask'"):
        mnist_store.open(tmp_path)
    with pytest.warns(DataWarning, match="mask"):
        store = mnist_store.open(tmp_path, labels="manual")
    for split in ("train", "test"):
        assert_holds(store[split], X[:3], MASKS[:3])
    (tmp_path / "train/manual/1_manual1.png").rename(tmp_path / "train/manual/1_manual1).png")
    with pytest.raises(FormatError, match="'train/manual' do not have the names"):
        mnist_store.open(tmp_path, labels="manual")


def test_pictures_are_known_by_their_bytes_but_spare_copies_are_not_read(tmp_path):
    for name, image in zip(("a/1.happy", "a/2", "b/3.png", "b/3.png.orig"), X, strict=False):
        Image.fromarray(image).save(put(tmp_path / name, b""), "PNG")
    with pytest.warns(DataWarning, match=r"3\.png\.orig"):
        assert_holds(mnist_store.open(tmp_path)["train"], X[:3], np.uint8([0, 0, 1]))


def test_labels_from_file_names(tmp_path):
    pictures(tmp_path, ["B1.png", "B2.png", "C1.png", "odd.png"])
    with pytest.raises(FormatError, match=r"odd\.png has a name that .* does not match"):
        mnist_store.open(tmp_path, labels=r"name:([A-Z]+)\d+")
    store = mnist_store.open(tmp_path, labels=r"name:([A-Z]+)\d+", skip_bad=True)
    assert_holds(store["train"], X[:3], np.uint8([0, 0, 1]))
    assert (store["train"].classes, store.ignored) == (
        {0: "B", 1: "C"},
        [str(tmp_path / "odd.png")],
    )


@pytest.mark.parametrize("fault", ["cut", "no label"])
def test_skip_bad_leaves_out_a_picture_and_keeps_the_rest_in_step(tmp_path, fault):
    files, labels = [f"{n}.png" for n in range(6)], [*map(str, Y[:6])]
    pictures(tmp_path, files)
    if fault == "cut":
        os.truncate(tmp_path / "2.png", 60)
    else:
        labels[2] = ""
    table(tmp_path / "labels.csv", file=files, label=labels, age=range(6))
    with pytest.raises(FormatError, match=r"skip_bad=True \(--skip-bad\)"):
        mnist_store.open(tmp_path)
    store, kept = mnist_store.open(tmp_path, skip_bad=True), [0, 1, 3, 4, 5]
    for again in (store, mnist_store.open(tmp_path, spec=store.spec)):
        assert_holds(again["train"], X[kept], Y[kept])
        assert again["train"].fields["age"].tolist() == kept
        assert again.ignored == [str(tmp_path / "2.png")]


def test_pictures_are_in_the_order_that_people_expect():
    ordered = ["a1.png", "A2.png", "a10.png", "a.png", "b/9.png", "b/010.png"]
    assert in_natural_order(ordered[::-1]) == ordered


def test_a_folders_version_is_the_same_on_both_paths_and_follows_each_file(tmp_path, monkeypatch):
    folder = PictureFolder("", str(tmp_path), ["a", "é"])
    for name in folder.names:
        put(tmp_path / name, b"1")
    first = folder.version()
    put(tmp_path / "é", b"12")
    second = folder.version()
    monkeypatch.setattr(_kernel, "native", None)
    assert first != second == folder.version()
