"""`ImageFolder` gives torchvision's items, and decodes a small picture only once."""

import os
import pickle

import numpy as np
import pytest
from PIL import Image, ImageFile

from mnist_store import DataWarning
from tests.support import processes
from tests.support.files import flip_bit

torchvision = pytest.importorskip("torchvision")

from torch.utils import data  # noqa: E402
from torchvision import transforms as v1  # noqa: E402
from torchvision.datasets import ImageFolder as Theirs  # noqa: E402

from mnist_store.torch import DataLoader, ImageFolder  # noqa: E402
from tests.support import vision  # noqa: E402
from tests.support.vision import assert_alike, assert_identical, picture, seeded  # noqa: E402

pytestmark = vision.with_workers
STEPS = v1.Compose([v1.RandomResizedCrop(16), v1.RandomHorizontalFlip(), v1.ToTensor()])
COUNT = 12


@pytest.fixture
def root(tmp_path):
    """Pictures of several sizes, modes and formats, in classes that sort as text."""
    kinds = [("RGB", "bmp"), ("RGB", "jpg"), ("L", "png"), ("P", "png"), ("RGBA", "png")]
    for row in range(COUNT):
        mode, suffix = kinds[row % len(kinds)]
        path = tmp_path / "pictures" / ("1", "2", "10")[row % 3] / f"{row}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        picture(row).crop((0, 0, 24 - row % 2, 20)).convert(mode).save(path)
    return tmp_path / "pictures"


@pytest.fixture
def decoded(tmp_path, monkeypatch):
    """Gives the names of the files decoded since it was last called, in forked workers too."""
    log, convert = tmp_path / "decoded", Image.Image.convert

    def noting(image, *arguments, **options):
        if isinstance(image, ImageFile.ImageFile) and image.fp:
            with log.open("a") as file:
                print(os.path.basename(image.fp.name), file=file)
        return convert(image, *arguments, **options)

    def names():
        found = sorted(log.read_text().split())
        log.write_text("")
        return found

    log.touch()
    monkeypatch.setattr(Image.Image, "convert", noting)
    return names


def items(dataset):
    return [(image, image.info, label) for image, label in dataset]


def test_attributes_and_items_are_torchvisions_from_files_and_from_the_cache(root, decoded):
    own, theirs = ImageFolder(root), Theirs(root)
    for name in ("classes", "class_to_idx", "samples", "imgs", "targets", "root", "loader"):
        assert getattr(own, name) == getattr(theirs, name)
    expected, names = items(theirs), decoded()
    assert (own.classes, len(names)) == (["1", "10", "2"], COUNT)
    for dataset in (own, own, ImageFolder(root), pickle.loads(pickle.dumps(own))):
        assert_identical(items(dataset), expected)
    assert decoded() == names


@processes.needs_fork
@pytest.mark.parametrize("loader", [DataLoader, data.DataLoader])
@pytest.mark.parametrize("workers", [0, 2])
def test_batches_are_torchvisions_and_each_picture_is_decoded_once(root, decoded, loader, workers):
    def epochs(dataset, loader):
        context = "fork" if workers else None
        batches = loader(dataset, 5, True, num_workers=workers, multiprocessing_context=context)
        return [*batches, *batches, *batches]

    found = seeded(epochs, ImageFolder(root, STEPS), loader)
    assert decoded() == sorted(path.name for path in root.glob("*/*"))
    assert_identical(found, seeded(epochs, Theirs(root, STEPS), data.DataLoader))


def test_another_process_finds_the_pictures_decoded(root, decoded):
    code = "from mnist_store.torch import ImageFolder; list(ImageFolder(sys.argv[1]))"
    processes.run(code, root)
    found = items(ImageFolder(root))
    assert decoded() == []
    assert_identical(found, items(Theirs(root)))


@vision.needs_kernel
def test_cached_pictures_make_whole_batches(root, monkeypatch):
    loader = DataLoader(ImageFolder(root, STEPS), 5)
    expected = seeded(list, loader)
    monkeypatch.setattr("mnist_store._torch.segments.Segment.run", None)
    assert_identical(seeded(list, loader), expected)


@processes.needs_change_time
def test_a_file_that_changes_but_keeps_its_size_and_date_is_decoded_again(root, decoded):
    own, path = ImageFolder(root), root / "1/0.bmp"
    before, status = items(own), path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # the disk's clock may be coarse
        picture(7).save(path)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    decoded()
    after = items(own)
    assert_identical(items(ImageFolder(root)), after)
    assert decoded() == ["0.bmp"]
    assert (after[0][0].tobytes(), after[1:]) == (picture(7).tobytes(), before[1:])


@pytest.mark.parametrize(
    "spoil",
    [os.remove, lambda path: os.truncate(path, 200), lambda path: path.write_text("no picture")],
    ids=["removed", "cut", "replaced"],
)
def test_a_file_that_is_spoiled_after_it_was_cached_fails_as_in_torchvision(root, spoil):
    own, theirs = ImageFolder(root, STEPS), Theirs(root, STEPS)
    list(own)
    spoil(root / "1/0.bmp")
    with pytest.raises(OSError) as expected:
        theirs[0]
    for read in (lambda: own[0], lambda: list(DataLoader(own, 5))):
        with pytest.raises(expected.type):
            read()
    assert_alike(lambda dataset: dataset[1], own, theirs)


def test_a_cut_file_is_let_through_only_while_pillow_is_told_to(root, monkeypatch):
    os.truncate(root / "1/0.bmp", 200)
    with monkeypatch.context() as patch:
        patch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
        assert ImageFolder(root)[0] == Theirs(root)[0]
    with pytest.raises(OSError, match="truncated"):
        ImageFolder(root)[0]


def flip_bits(path):
    for position in range(0, path.stat().st_size, 37):
        flip_bit(path, position, position % 8)


@pytest.mark.parametrize("name", ["pixels", "index"])
@pytest.mark.parametrize(
    "damage",
    [
        flip_bits,
        os.remove,
        lambda path: os.truncate(path, path.stat().st_size // 2),
        lambda path: path.write_bytes(b"\xff" * path.stat().st_size),
    ],
    ids=["flipped", "removed", "cut", "overwritten"],
)
def test_a_damaged_cache_is_mended(root, cache, decoded, name, damage):
    expected = items(Theirs(root))
    list(ImageFolder(root))
    (path,) = cache.rglob(name)
    damage(path)
    decoded()
    assert_identical(items(ImageFolder(root)), expected)
    assert decoded()
    assert_identical(items(ImageFolder(root)), expected)
    assert not decoded()


def test_a_cache_that_cannot_be_written_gives_one_warning(root, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MNIST_STORE_CACHE", str(tmp_path / "file/cache"))
    own = ImageFolder(root)
    with pytest.warns(DataWarning, match="decoded anew") as caught:
        assert_identical(items(own) + items(own), items(Theirs(root)) * 2)
    assert len(caught) == 1


def test_a_large_picture_is_decoded_each_time(root, decoded):
    for name, size in {"most.png": (128, 128), "large.png": (129, 128)}.items():
        picture().resize(size).save(root / "2" / name)
    loader = DataLoader(ImageFolder(root, STEPS), 5)
    list(loader), decoded()
    found = seeded(list, loader)
    assert decoded() == ["large.png"]
    assert_identical(found, seeded(list, data.DataLoader(Theirs(root, STEPS), 5)))


def test_a_folder_of_photographs_leaves_the_cache_empty(root, cache):
    for path in root.glob("*/*"):
        picture().resize((500, 375)).save(path)
    loaders = DataLoader(ImageFolder(root, STEPS), 5), data.DataLoader(Theirs(root, STEPS), 5)
    assert_alike(list, *loaders)
    assert list(cache.iterdir()) == []


def test_a_loader_of_the_users_is_called_every_time(root):
    def load(path):
        paths.append(path)
        return Image.fromarray(np.full((20, 20), len(paths), np.uint8))

    paths, own = [], ImageFolder(root, STEPS)
    list(own)
    own.loader = load
    loaders = DataLoader(own, COUNT), DataLoader(ImageFolder(root, STEPS, loader=load), COUNT)
    shades = [round(255 * image.max().item()) for own in loaders for x, _ in own for image in x]
    assert (paths, shades) == ([path for path, _ in own.samples] * 2, list(range(1, 25)))


def test_changes_to_samples_are_obeyed(root):
    def script(modules):
        dataset = modules[0](root, STEPS)
        loader = modules[1](dataset, 5)
        before = list(loader)
        picture(3).save(root / "added.png")
        dataset.samples = [(path, 7) for path, _ in dataset.samples[::-2]]
        dataset.samples.append((str(root / "added.png"), 8))
        return before, list(loader)

    assert_alike(script, (ImageFolder, DataLoader), (Theirs, data.DataLoader))


def test_drawing_on_an_item_does_not_reach_the_cache(root):
    own = ImageFolder(root)
    for _ in range(3):
        image, _ = own[0]
        assert image.tobytes() == picture(0).tobytes()
        image.load()[0, 0] = 1, 2, 3
