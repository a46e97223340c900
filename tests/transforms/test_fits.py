"""`fit=`, as a view of arrays and as pictures are decoded."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

import mnist_store
from mnist_store import Dataset, DataWarning, FormatError
from mnist_store._cli.arguments import parse
from mnist_store._transforms import morphology
from tests.support.files import assert_same, npy_bytes, put, read_idx, sample, tar_bytes

THIRDS = np.uint8([[10, 20, 30]]).repeat(6, 0).repeat(6, 1)
CROPPED = np.full((6, 6), 20, np.uint8)
PADDED_MASK = np.pad(np.uint8([[10, 10, 20, 20, 30, 30]] * 2), ((2, 2), (0, 0)))


def encoded(pixels, format="PNG"):
    Image.fromarray(pixels).save(file := io.BytesIO(), format)
    return file.getvalue()


def seven(pen=0, paper=255, width=9, scale=1, mode="RGB"):
    """Twice as high as wide, and off centre."""
    page = Image.new(mode, (160 * scale, 120 * scale), paper)
    points = [(x * scale, y * scale) for x, y in ((20, 20), (50, 20), (30, 85))]
    ImageDraw.Draw(page).line(points, pen, width, "curve")
    return np.array(page)


def prepared(page, size=28):
    return Dataset.from_arrays(page[np.newaxis]).resize(size, fit="mnist").images[0]


def shaded(page):
    return (page * np.linspace(0.4, 1, page.shape[1])[:, np.newaxis]).astype("u1")


def ruled(page):
    paper = np.full_like(page, 255)
    paper[5::14] = paper[:, 9::14] = (130, 160, 220)
    paper[100:102, 140:142] = paper[8:10, 100:102] = 0
    return np.minimum(page, paper)


def noisy(page):
    page = (page + np.random.default_rng(0).normal(0, 8, page.shape)).clip(0, 255)
    return np.asarray(Image.open(io.BytesIO(encoded(page.astype("u1"), "JPEG"))))


def broken(page):
    page[40:43] = page[60:63] = 255
    return page


PAGES = {
    "chalk": lambda: seven((230, 230, 230), (40, 70, 50)),
    "yellow": lambda: seven((250, 240, 60), "white"),
    "transparent": lambda: seven("white", (255, 255, 255, 0), mode="RGBA"),
    "shaded": lambda: shaded(seven(paper="white")),
    "ruled": lambda: ruled(seven(paper="white")),
    "noisy": lambda: noisy(seven((150,) * 3, (220,) * 3)),
    "thin": lambda: seven(width=2, scale=6, mode="L"),
    "small": lambda: np.pad(seven(mode="L"), 500, constant_values=255),
    "broken": lambda: broken(seven(mode="L")),
    "on a table": lambda: np.pad(seven(mode="L"), 40, constant_values=60),
    "floats": lambda: seven(mode="L") / 255,
}


@pytest.mark.parametrize("kind", PAGES)
def test_any_page_gives_the_same_character_in_mnists_form(kind):
    image = prepared(PAGES[kind]())
    assert (image.shape, image.dtype, image.max()) == ((28, 28), np.uint8, 255)
    assert image.any(axis=1).sum() == 20
    assert 9 <= image.any(axis=0).sum() <= 12
    centre = (np.indices(image.shape) * image).sum(axis=(1, 2)) / image.sum()
    assert np.abs(centre - 14).max() <= 0.5
    assert np.corrcoef(image.ravel(), prepared(seven(mode="L")).ravel())[0, 1] > 0.8


def test_other_sizes_are_in_proportion():
    assert prepared(seven(mode="L"), 56).any(axis=1).sum() == 40


def test_mnists_own_images_stay_as_they_are():
    images = sample()[0][:100]
    assert_same(Dataset.from_arrays(images).resize(28, fit="mnist").images[:], images)
    inverted = Dataset.from_arrays(255 - images[:10]).resize(28, fit="mnist").images[:]
    assert np.abs(inverted - images[:10].astype(int)).mean() < 10


def test_pages_without_ink_are_blank_and_named(tmp_path):
    paper = np.full((120, 160, 3), 240, np.uint8)
    pages = {"noisy": noisy(paper), "plain": paper, "ruled": ruled(paper), "shaded": shaded(paper)}
    for name, page in {**pages, "written": seven(mode="L")}.items():
        put(tmp_path / f"{name}.png", encoded(page))
    for _ in ("decoded", "cached"):
        with pytest.warns(DataWarning, match="no ink in .*noisy.*plain.*ruled.*shaded.png, so"):
            images = mnist_store.open(tmp_path, size=(28, 28), fit="mnist")["train"].images[:]
        assert images.any(axis=(1, 2)).tolist() == [False] * 4 + [True]
    with pytest.warns(DataWarning, match="no ink"):
        assert not prepared(paper).any()


def test_a_second_character_is_not_dropped_in_silence(tmp_path):
    put(tmp_path / "two.png", encoded(np.tile(seven(mode="L"), 2)))
    with pytest.warns(DataWarning, match="more than one character in .*two.png"):
        mnist_store.open(tmp_path, size=(28, 28), fit="mnist")


def test_the_command_the_spec_and_the_view_agree(tmp_path):
    pages = [seven("red", "white"), seven(scale=2, mode="L")]
    for number, page in enumerate(pages):
        put(tmp_path / f"photos/{number}/a.png", encoded(page))
    photos, out = tmp_path / "photos", tmp_path / "out"
    options = ["--size", "28x28", "--fit", "mnist", "--to", "idx"]
    command, arguments = parse(["convert", str(photos), str(out), *options])
    assert not command(arguments)
    expected = np.stack([prepared(page) for page in pages])
    assert_same(read_idx(out / "train-images-idx3-ubyte", 16, (28, 28)), expected)
    store = mnist_store.open(photos, size=(28, 28), fit="mnist")
    assert store.spec["fit"] == "mnist"
    assert_same(mnist_store.open(photos, spec=store.spec)["train"].images[:], expected)
    assert mnist_store.verify(photos, size=(28, 28), fit="mnist", against=out).ok


def masked_arrays(folder):
    np.savez(folder / "pairs.npz", images=THIRDS[np.newaxis], mask=THIRDS[np.newaxis])


def masked_folder(folder):
    for name in ("images", "masks"):
        put(folder / name / "a.png", encoded(THIRDS))


def masked_parquet(folder):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    column = [{"bytes": encoded(THIRDS)}]
    parquet.write_table(arrow.table({"image": column, "mask": column}), folder / "train.parquet")


def masked_shard(folder):
    names = ("a.png", "a.mask.png", "b.png", "b.mask.png")
    put(folder / "train.tar", tar_bytes([(name, encoded(THIRDS)) for name in names]))


@pytest.mark.parametrize("write", [masked_arrays, masked_folder, masked_parquet, masked_shard])
def test_masks_follow_a_crop_and_a_pad_but_not_mnists_preparation(tmp_path, write):
    def first(fit):
        store = mnist_store.open(tmp_path, size=(6, 6), fit=fit)
        train = mnist_store.open(tmp_path, spec=store.spec)["train"]
        masks = train.fields.get("mask", train.labels)
        return train.images[0], masks[0]

    write(tmp_path)
    assert_same(np.stack(first("crop")), np.stack([CROPPED, CROPPED]))
    image, mask = first("pad")
    assert_same(mask, PADDED_MASK)
    assert np.abs(image - PADDED_MASK.astype(int)).max() <= 3
    with pytest.raises(ValueError, match=r"masks in .* cannot follow"):
        first("mnist")


def test_channels_stay_where_they_are():
    colour = Dataset.from_arrays(THIRDS[np.newaxis]).to_rgb().channels_first()
    assert_same(colour.resize(6, fit="crop").images[0], np.stack([CROPPED] * 3))


def test_only_unasked_stretching_by_over_a_quarter_warns(tmp_path):
    put(tmp_path / "near.png", encoded(np.zeros((8, 10), np.uint8)))
    mnist_store.open(tmp_path, size=(4, 4))
    put(tmp_path / "far.png", encoded(np.zeros((13, 10), np.uint8)))
    mnist_store.open(tmp_path, size=(4, 4), fit="stretch")
    with pytest.warns(DataWarning, match=r"of \S*far.png \(13x10\).*--fit crop"):
        mnist_store.open(tmp_path, size=(4, 4))
    with pytest.warns(DataWarning, match=r"the images \(6x18\)"):
        Dataset.from_arrays(THIRDS[np.newaxis]).resize(6)


def test_a_bad_fit_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"fit is one of .*'mnist', not 'cover'"):
        Dataset.from_arrays(THIRDS[np.newaxis]).resize(6, fit="cover")
    with pytest.raises(ValueError, match="give one too"):
        mnist_store.open(tmp_path, fit="crop")
    with pytest.raises(FormatError, match=r"at fit: .*'size'"):
        mnist_store.open(tmp_path, spec={"splits": {"train": {"images": "."}}, "fit": "pad"})


def test_components_join_at_corners_and_around_bends():
    rows = ["1.1..2", "111.2.", "......", "3....4"]
    expected = np.array([[int(c) for c in row.replace(".", "0")] for row in rows])
    labels, boxes = morphology.components(expected > 0)
    assert labels.tolist() == expected.tolist()
    assert boxes.tolist() == [[0, 0, 2, 3], [0, 4, 2, 6], [3, 0, 4, 1], [3, 5, 4, 6]]


@pytest.mark.parametrize("fit", [None, "stretch"])
@pytest.mark.parametrize("write", [masked_arrays, masked_folder, masked_parquet, masked_shard])
def test_masks_are_stretched_by_the_nearest_pixel(tmp_path, write, fit):
    write(tmp_path)
    train = mnist_store.open(tmp_path, size=(3, 9), fit=fit)["train"]
    masks = train.fields.get("mask", train.labels)
    assert_same(masks[0], np.uint8([[10, 10, 10, 20, 20, 20, 30, 30, 30]] * 3))


def test_an_array_of_masks_that_cannot_follow_its_pictures_is_named(tmp_path):
    files = {"png": encoded(THIRDS), "mask.npy": npy_bytes(THIRDS), "cls": b"1"}
    members = [(f"{key}.{suffix}", data) for key in "ab" for suffix, data in files.items()]
    put(tmp_path / "train.tar", tar_bytes(members))
    with pytest.warns(DataWarning, match="not the array 'mask', which stays 6x18"):
        mnist_store.open(tmp_path, size=(6, 6), fit="crop")
    advised = mnist_store.open(tmp_path)["train"].resize(6, fit="crop")
    assert_same(advised.fields["mask"][0], CROPPED)
