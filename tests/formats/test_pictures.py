import io
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

import mnist_store
from mnist_store import FormatError
from mnist_store._formats.pictures import plain_png, strict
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
    save(tmp_path, ["images/1.png", "images/2.png"], [GREY[0], COLOUR[0]])
    expected = np.stack([np.dstack([GREY[0]] * 3), COLOUR[0]])
    assert_same(mnist_store.open(tmp_path)["train"].images, expected)
    grey = mnist_store.open(tmp_path, channels=1)["train"][1][0]
    assert np.abs(grey - COLOUR[0] @ [0.299, 0.587, 0.114]).max() < 0.51


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_respected(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    save(tmp_path, [f"images/1.{suffix}"], COLOUR, exif=exif)
    stored = io.BytesIO((tmp_path / f"images/1.{suffix}").read_bytes())
    upright = np.asarray(ImageOps.exif_transpose(Image.open(stored)))
    assert upright.shape[0] == (6 if orientation > 4 else 4)
    assert_same(mnist_store.open(tmp_path)["train"][0][0], upright)


def test_odd_exif_does_not_block_a_picture(tmp_path):
    turned, resolution_as_text = (274, 3, 1, 6), (282, 2, 3, b"72")
    tags = struct.pack("<IH HHII HHI4s I", 8, 2, *turned, *resolution_as_text, 0)
    save(tmp_path, ["images/1.png"], exif=b"Exif\0\0II*\0" + tags)
    save(tmp_path, ["images/2.png"], [GREY[1].T], exif=b"Exif\0\0no tags here")
    expected = np.stack([np.rot90(GREY[0], -1), GREY[1].T])
    assert_same(mnist_store.open(tmp_path)["train"].images, expected)


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "gif", "tif", "pgm", "webp"])
def test_a_cut_picture_is_refused_though_pillow_is_told_to_fill_it(tmp_path, monkeypatch, suffix):
    path = save(tmp_path, [f"images/1.{suffix}"], digits(1, (64, 64))[0]) / f"images/1.{suffix}"
    put(path, path.read_bytes()[:-500])
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    with pytest.raises(FormatError, match=rf"1\.{suffix} cannot be read"):
        mnist_store.open(tmp_path)
    assert ImageFile.LOAD_TRUNCATED_IMAGES is True


def test_other_threads_keep_pillows_switch_while_we_decode(monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    with strict.refusing_damage(), ThreadPoolExecutor(1) as pool:
        assert not ImageFile.LOAD_TRUNCATED_IMAGES
        assert pool.submit(bool, ImageFile.LOAD_TRUNCATED_IMAGES).result()


def test_transparent_pixels_are_white(tmp_path):
    save(tmp_path, ["images/1.png"], [np.zeros((4, 6, 2), np.uint8)])
    assert_same(mnist_store.open(tmp_path)["train"].images, np.full((1, 4, 6), 255, np.uint8))


def test_folders_named_for_roles_are_classes_only_if_confirmed(tmp_path):
    save(tmp_path, ["images/1.png", "others/1.png"])
    with pytest.raises(FormatError, match=r"'images' does not sound like one.*labels='folder'"):
        mnist_store.open(tmp_path)
    assert_holds(mnist_store.open(tmp_path, labels="folder")["train"], GREY[:2], np.uint8([0, 1]))


def test_another_size_is_named_unless_all_are_resized(tmp_path):
    save(tmp_path, ["images/1.png", "images/odd.png"], [GREY[0], np.full((9, 9), 80, np.uint8)])
    with pytest.raises(FormatError, match=r"odd.png is 9x9, but .*1.png is 4x6.*size="):
        mnist_store.open(tmp_path)
    stretched = mnist_store.open(tmp_path, size=(2, 3), fit="stretch")
    assert_same(stretched["train"][1][0], np.full((2, 3), 80, "u1"))


def test_added_and_unreadable_pictures_are_noticed(tmp_path):
    assert len(mnist_store.open(save(tmp_path, ["a/1.png", "b/1.png"]))["train"]) == 2
    assert len(mnist_store.open(save(tmp_path, ["b/2.png"]))["train"]) == 3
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
    with pytest.raises(FormatError, match="split folders below each of 'cat', 'dog'"):
        mnist_store.open(save(tmp_path, ["cat/train/a.png", "dog/test/a.png"]))


def test_stray_arrays_do_not_hide_class_folders(tmp_path):
    save(tmp_path, ["a/1.png", "b/1.png"])
    np.save(tmp_path / "mean_image.npy", GREY[0])
    np.savez(tmp_path / "stats.npz", mean=GREY[0])
    assert_holds(mnist_store.open(tmp_path)["train"], GREY[:2], np.uint8([0, 1]))


def test_white_ink_goes_on_black_and_frames_are_not_dropped(tmp_path):
    save(tmp_path, ["images/1.png"], [np.dstack([np.full((4, 6), 255, np.uint8), GREY[0]])])
    assert_same(mnist_store.open(tmp_path)["train"].images, GREY[:1])
    save(tmp_path, ["images/2.tif"], save_all=True, append_images=[Image.fromarray(GREY[1])])
    with pytest.raises(FormatError, match="several frames"):
        mnist_store.open(tmp_path)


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


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", r"Git LFS pointer .run `git lfs pull`"),
        (b"<!DOCTYPE html><title>404</title>", "HTML or XML page"),
    ],
)
def test_what_stands_in_for_a_picture_is_called_by_its_name(tmp_path, content, message):
    save(tmp_path, ["cat/1.png", "dog/1.png"])
    put(tmp_path / "dog/2.jpg", content)
    with pytest.raises(FormatError, match=rf"2\.jpg cannot be read .*{message}"):
        mnist_store.open(tmp_path)


@pytest.mark.parametrize(
    ("setting", "message"),
    [({"channels": 2}, "pets holds pictures.* not 2"), ({"read_as": ""}, "at read_as")],
)
def test_a_spec_s_impossible_setting_is_a_format_error(tmp_path, setting, message):
    folder = save(tmp_path / "pets", ["cat/1.png", "dog/1.png"])
    spec = {"splits": {"train": {"images": ".", "labels": "folder"}}, **setting}
    with pytest.raises(FormatError, match=message):
        mnist_store.open(folder, spec=spec)
