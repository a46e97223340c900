import io
import shutil
import struct

import numpy as np
import pytest
from PIL import Image

import mnist_store
from mnist_store import FormatError
from mnist_store._formats.pictures import plain_png
from tests.support.files import assert_holds, assert_same, digits, put

GREY = digits(6, (4, 6))[0]
COLOUR = digits(2, (4, 6, 3))[0]


def save(folder, names, images=GREY, **options):
    for name, image in zip(names, images, strict=False):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / name, **options)
    return folder


def test_classes_are_sorted_and_files_come_in_natural_order(tmp_path):
    save(tmp_path / "pets", ["cat/2.png", "cat/10.PNG", "dog/a.bmp"])
    put(tmp_path / "pets/cat/.DS_Store", b"x")
    put(tmp_path / "pets/README.txt", b"Pets")
    zipped = shutil.make_archive(tmp_path / "zipped", "zip", tmp_path, "pets")
    for source in (tmp_path / "pets", zipped):
        dataset = mnist_store.open(source)["train"]
        assert_holds(dataset, GREY[:3], np.uint8([0, 0, 1]))
        assert dataset.classes == {0: "cat", 1: "dog"}


def test_splits_share_their_labels_and_numbered_folders_keep_theirs(tmp_path):
    save(tmp_path, ["training/2/a.png", "training/10/a.png", "Val/10/a.png", "test/a.png"])
    store = mnist_store.open(tmp_path)
    assert_holds(store["train"], GREY[:2], np.uint8([2, 10]))
    assert_holds(store["validation"], GREY[2:3], np.uint8([10]))
    assert_holds(store["test"], GREY[3:4], None)


def test_one_colour_picture_makes_all_colour(tmp_path):
    save(tmp_path, ["a/1.png", "a/2.png"], [GREY[0], COLOUR[0]])
    expected = np.stack([np.dstack([GREY[0]] * 3), COLOUR[0]])
    assert_same(mnist_store.open(tmp_path)["train"].images, expected)
    grey = mnist_store.open(tmp_path, channels=1)["train"][1][0]
    assert np.abs(grey - COLOUR[0] @ [0.299, 0.587, 0.114]).max() < 0.51


def test_exif_rotation_is_respected(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned a quarter clockwise
    save(tmp_path, ["a/1.png"], exif=exif)
    assert_same(mnist_store.open(tmp_path)["train"][0][0], np.rot90(GREY[0], -1))


def test_deep_pixels_are_scaled_and_transparent_ones_are_white(tmp_path):
    clear = np.zeros((4, 6, 2), np.uint8)
    save(tmp_path, ["a/1.png", "a/2.png"], [GREY[0].astype(np.uint16) * 257, clear])
    assert_same(mnist_store.open(tmp_path)["train"].images, np.uint8([GREY[0], 255 + 0 * GREY[0]]))


def test_another_size_is_named_unless_all_are_resized(tmp_path):
    save(tmp_path, ["a/1.png", "a/odd.png"], [GREY[0], np.full((9, 9), 80, np.uint8)])
    with pytest.raises(FormatError, match=r"odd.png is 9x9, but .*1.png is 4x6.*size="):
        mnist_store.open(tmp_path)
    assert_same(mnist_store.open(tmp_path, size=(2, 3))["train"][1][0], np.full((2, 3), 80, "u1"))


def test_added_and_unreadable_pictures_are_noticed(tmp_path):
    assert len(mnist_store.open(save(tmp_path, ["a/1.png"]))["train"]) == 1
    assert len(mnist_store.open(save(tmp_path, ["b/1.png"]))["train"]) == 2
    put(tmp_path / "b/broken.jpg", b"not a picture")
    with pytest.raises(FormatError, match=r"broken\.jpg cannot be read"):
        mnist_store.open(tmp_path)


@pytest.mark.parametrize(
    ("train", "test"),
    [("mnist_png_train", "mnist_png_test"), ("train1", "test1"), ("train/images", "test/test")],
)
def test_split_folders_are_never_classes(tmp_path, train, test):
    save(tmp_path, [f"{split}/{label}/a.png" for split in (train, test) for label in (2, 10)])
    assert_holds(mnist_store.open(tmp_path)["test"], GREY[2:4], np.uint8([2, 10]))


def test_a_dummy_class_is_no_label_and_a_variant_is_its_own_split(tmp_path):
    save(tmp_path, ["train/cat/a.png", "train/dog/a.png", "test/all/a.png", "train_aug/dog/a.png"])
    store = mnist_store.open(tmp_path)
    assert_holds(store["train"], GREY[:2], np.uint8([0, 1]))
    assert_holds(store["test"], GREY[2:3], None)
    assert_holds(store["train_aug"], GREY[3:4], np.uint8([1]))


def test_splits_below_classes_are_refused(tmp_path):
    with pytest.raises(FormatError, match="split folder below its class"):
        mnist_store.open(save(tmp_path, ["cat/train/a.png", "dog/test/a.png"]))


def test_stray_arrays_do_not_hide_class_folders(tmp_path):
    save(tmp_path, ["a/1.png", "b/1.png"])
    np.save(tmp_path / "mean_image.npy", GREY[0])
    np.savez(tmp_path / "stats.npz", mean=GREY[0])
    assert_holds(mnist_store.open(tmp_path)["train"], GREY[:2], np.uint8([0, 1]))


def test_white_ink_goes_on_black_and_frames_are_not_dropped(tmp_path):
    save(tmp_path, ["a/1.png"], [np.dstack([np.full((4, 6), 255, np.uint8), GREY[0]])])
    assert_same(mnist_store.open(tmp_path)["train"].images, GREY[:1])
    save(tmp_path, ["a/2.tif"], save_all=True, append_images=[Image.fromarray(GREY[1])])
    with pytest.raises(FormatError, match="several frames"):
        mnist_store.open(tmp_path)


def grey_tiff(bits, photometric, payload):
    """Four rows of six pixels, from the TIFF 6.0 specification's baseline fields."""
    fields = {
        256: 6,
        257: 4,
        258: bits,
        259: 1,
        262: photometric,
        273: 110,
        278: 4,
        279: len(payload),
    }
    entries = b"".join(struct.pack("<HHIH2x", tag, 3, 1, value) for tag, value in fields.items())
    return struct.pack("<2sHIH", b"II", 42, 8, len(fields)) + entries + bytes(4) + payload


def test_deep_grey_follows_its_bits_its_polarity_and_its_transparency(tmp_path):
    wide = GREY[0].astype("<u2") * 257
    twelve = np.unpackbits((wide & 0xFFF0).astype(">u2").view("u1")).reshape(24, 16)[:, :12]
    put(tmp_path / "a/1.tif", grey_tiff(12, 1, np.packbits(twelve).tobytes()))
    put(tmp_path / "a/2.tif", grey_tiff(16, 0, (~wide).tobytes()))
    save(tmp_path, ["a/3.png"], [wide], transparency=0)
    expected = np.uint8([GREY[0], GREY[0], np.where(GREY[0], GREY[0], 255)])
    with pytest.warns(mnist_store.DataWarning, match="loses detail in 1 picture"):
        assert_same(mnist_store.open(tmp_path)["train"].images, expected)


@pytest.mark.parametrize("shape", [(9, 7), (9, 7, 3)])
def test_plain_pngs_decoded_together_equal_pillows(shape):
    rng = np.random.default_rng(0)
    # Slopes make the encoder use the filters that look at the line above.
    images = rng.integers(0, 9, (40, *shape)).cumsum(1).cumsum(2).astype(np.uint8)
    files = [io.BytesIO() for _ in images]
    for image, file in zip(images, files, strict=True):
        Image.fromarray(image).save(file, "PNG")
    pictures = [file.getvalue() for file in files]
    assert_same(plain_png.decode_all(pictures), images)
    assert plain_png.decode_all([*pictures, pictures[0][:-20]]) is None


def test_every_flipped_bit_in_a_pngs_pixels_is_refused(tmp_path, train):
    Image.fromarray(train[0][0, :8, :8]).save(tmp_path / "good.png")
    good = (tmp_path / "good.png").read_bytes()
    for place in range(good.index(b"IDAT") + 4, good.index(b"IEND") - 8):
        bad = good[:place] + bytes([good[place] ^ 1]) + good[place + 1 :]
        put(tmp_path / f"{place}/7/a.png", bad)
        with pytest.raises(mnist_store.FormatError, match="cannot be read as a picture"):
            mnist_store.open(tmp_path / str(place))
