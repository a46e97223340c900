"""Our dataset classes side by side with torchvision's."""

import gzip
import hashlib
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import mnist_store
from mnist_store import _kernel
from mnist_store._catalog import catalog
from tests.support import cifar
from tests.support.catalog import redirect
from tests.support.files import (
    CLASSIC_NAMES,
    REPOSITORY,
    assert_same,
    flip_bit,
    idx_bytes,
    put,
    put_classic,
    sample,
    tree,
)

torchvision = pytest.importorskip("torchvision")

import torch  # noqa: E402
from torch.utils.data import DataLoader, Subset, WeightedRandomSampler  # noqa: E402
from torchvision import transforms as v1  # noqa: E402
from torchvision.transforms import v2  # noqa: E402

import mnist_store.torch as ours  # noqa: E402
from tests.support import vision  # noqa: E402

pytestmark = vision.with_workers
X, Y = (array[:60] for array in sample())
TO_FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]


def publish(monkeypatch, classes, folder):
    """Make torchvision expect the hashes of these CIFAR files."""

    def md5(name):
        return hashlib.md5((folder / name).read_bytes()).hexdigest()

    kind = getattr(torchvision.datasets, f"CIFAR{classes}")
    for split in ("train_list", "test_list"):
        monkeypatch.setattr(kind, split, [[name, md5(name)] for name, _ in getattr(kind, split)])
    monkeypatch.setitem(kind.meta, "md5", md5(kind.meta["filename"]))


@pytest.fixture
def root(tmp_path, monkeypatch):
    for name in ("MNIST", "FashionMNIST", "KMNIST"):
        put_classic(tmp_path / name / "raw", (X, Y), (X[:9], Y[:9]))
    for split in ours.EMNIST.splits:
        for name, array in zip(CLASSIC_NAMES, (X, Y, X[:9], Y[:9]), strict=True):
            put(tmp_path / f"EMNIST/raw/emnist-{split}-{name.replace('t10k', 'test')}", array)
    for classes in (10, 100):
        publish(monkeypatch, classes, cifar.write(tmp_path, classes))
    return tmp_path


def both(name, *arguments, **options):
    return [getattr(module, name)(*arguments, **options) for module in (ours, torchvision.datasets)]


def epoch(dataset, **options):
    torch.manual_seed(0)
    return [torch.cat(parts) for parts in zip(*DataLoader(dataset, 16, **options), strict=True)]


@pytest.mark.filterwarnings("ignore:dtype.*align")
@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize(
    "kind",
    [
        "MNIST",
        "FashionMNIST",
        "KMNIST",
        "CIFAR10",
        "CIFAR100",
        *(f"EMNIST {s}" for s in ours.EMNIST.splits),
    ],
)
def test_items_and_attributes_are_torchvisions(root, kind, train):
    name, *split = kind.split()
    own, theirs = both(name, root, *split, train=train)
    assert (own.classes, own.class_to_idx, len(own), own[-2]) == (
        theirs.classes,
        theirs.class_to_idx,
        len(theirs),
        theirs[-2],
    )
    assert type(own[0][1]) is int
    for attribute in ("data", "targets"):
        assert type(getattr(own, attribute)) is type(getattr(theirs, attribute))
        assert_same(getattr(own, attribute), np.asarray(getattr(theirs, attribute)))


@pytest.mark.filterwarnings("ignore:dtype.*align")
@pytest.mark.parametrize("name", ["MNIST", "CIFAR10"])
@pytest.mark.parametrize(
    ("steps", "is_in_c"),
    [
        ([v1.ToTensor(), v1.Normalize((0.1307,), (0.3081,))], True),
        (
            [
                v1.Pad((1, 2, 3, 4), 7),
                v1.RandomHorizontalFlip(1),
                v1.ToTensor(),
                v1.Pad(2, padding_mode="reflect"),
            ],
            True,
        ),
        (
            [
                v2.Compose(TO_FLOATS),
                v2.RandomVerticalFlip(1),
                v2.Pad([1, 2]),
                v2.Normalize([0.5], [0.5]),
            ],
            True,
        ),
        ([v2.ToImage()], True),
        ([v1.ToTensor(), v1.Normalize(0.5, 0.5), v1.Pad(2)], True),
        ([v1.RandomRotation((30, 30), expand=True), v1.ToTensor()], False),
        ([v2.ToImage(), v2.ToDtype(torch.float32)], True),
        (
            [type("ToTensor", (v1.ToTensor,), {"__call__": lambda self, picture: torch.ones(1)})()],
            False,
        ),
    ],
)
def test_a_compose_gives_torchvisions_batches(root, name, steps, is_in_c):
    own, theirs = both(name, root, transform=v1.Compose(steps), target_transform=lambda y: y + 0.5)
    vision.assert_identical(epoch(own, shuffle=True), epoch(theirs, shuffle=True))
    if _kernel.native is not None:
        assert ("in Python" not in repr(own).partition("Steps: ")[2]) == is_in_c


@vision.needs_kernel
def test_repr_says_which_steps_run_in_c(root):
    steps = [v1.Pad(1), lambda image: image.convert("RGB"), v1.Resize(9), v1.ToTensor()]
    own, theirs = both("MNIST", root, transform=v1.Compose(steps))
    vision.assert_identical(epoch(own), epoch(theirs))
    assert repr(own) == (
        f"{theirs!r}\n    Steps: Pad (in C); <lambda> (in Python: it is your own code); "
        "Resize, ToTensor (in C)"
    )


@pytest.mark.parametrize("steps", [v1, v2])
def test_workers_draw_as_torchvisions_do_in_every_epoch(root, steps):
    def script(dataset):
        loader = DataLoader(Subset(dataset, [0] * 32), 8, num_workers=2, persistent_workers=True)
        batches = [*loader, *loader]
        assert len({images.numpy().tobytes() for images, _ in batches}) == 8
        return batches

    transform = v1.Compose([steps.RandomCrop(28, 9), v1.ToTensor()])
    vision.assert_alike(script, *both("MNIST", root, transform=transform))


def test_data_and_targets_can_be_changed_and_the_files_stay(root):
    before, pair = tree(root), both("MNIST", root, transform=v1.ToTensor())
    for dataset in pair:
        dataset.data[:, :9] = 255
        dataset.targets[dataset.targets == 1] = 7
        epoch(dataset)
        dataset.data, dataset.targets = dataset.data[10:, 2:], dataset.targets[10:].tolist()
    sampler = WeightedRandomSampler(range(50), 40)
    torch.testing.assert_close(*(epoch(dataset, sampler=sampler) for dataset in pair))
    assert tree(root) == before


@pytest.mark.parametrize("has_mnist", [True, False])
def test_a_subclass_has_a_folder_of_its_own_name(root, has_mnist):
    class Letters(ours.MNIST):
        def download(self):
            if not self._check_exists():
                put_classic(Path(self.raw_folder), (X[:7], Y[:7]), (X[:7], Y[:7]))

    root = root if has_mnist else root / "empty"
    assert len(Letters(root, download=True)) == 7
    assert ((root / "Letters/raw").is_dir(), (root / "MNIST").exists()) == (True, has_mnist)


@pytest.mark.filterwarnings("ignore:dtype.*align")
def test_cifar_reads_only_the_listed_batches_and_refuses_a_damaged_one(root):
    folder = root / "cifar-10-batches-py"
    shutil.copy(folder / "data_batch_1", folder / "data_batch_6")
    assert_same(ours.CIFAR10(root).data, cifar.IMAGES[:50])
    flip_bit(folder / "data_batch_2", 8192)
    with pytest.raises(RuntimeError, match="corrupted"):
        ours.CIFAR10(root)


@pytest.mark.filterwarnings("ignore:dtype.*align")
def test_download_puts_the_files_where_torchvision_finds_them(root, tmp_path, web, monkeypatch):
    for name in CLASSIC_NAMES:
        put(root / f"{name}.gz", gzip.compress((root / "MNIST/raw" / name).read_bytes()))
    shutil.make_archive(root / "cifar-10-python", "gztar", root, "cifar-10-batches-py")
    with zipfile.ZipFile(root / "gzip.zip", "w") as archive:
        for path in (root / "EMNIST/raw").glob("*letters*"):
            archive.writestr(f"gzip/{path.name}.gz", gzip.compress(path.read_bytes()))
    for name in ("mnist", "cifar-10", "emnist-letters"):
        monkeypatch.setitem(catalog.items(), name, redirect(name, root, [web.url]))
    for name, *split in (["MNIST"], ["CIFAR10"], ["EMNIST", "letters"]):
        with pytest.raises(RuntimeError, match="download=True"):
            getattr(ours, name)(root / "new", *split)
        getattr(ours, name)(root / "new", *split, download=True)
    assert tree(root / "new/MNIST") == tree(root / "MNIST")
    assert tree(root / "new/cifar-10-batches-py") == tree(root / "cifar-10-batches-py")
    assert (
        root / "new/EMNIST/raw/emnist-letters-test-labels-idx1-ubyte"
    ).read_bytes() == idx_bytes(Y[:9])
    assert_same(mnist_store.open("catalog:cifar-10")["test"].images, cifar.IMAGES[50:])


def test_a_training_script_gives_the_same_model_with_either_import(tmp_path):
    shutil.copytree(REPOSITORY / "mnist_store/_data/sample", tmp_path / "MNIST/raw")

    def trained(datasets, T, loader):
        torch.manual_seed(0)
        steps = T.Compose([T.RandomCrop(28, 1), T.ToTensor(), T.Normalize((0.13,), (0.31,))])
        train, test = (
            datasets.MNIST(tmp_path, train=own, transform=steps) for own in (True, False)
        )
        model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(784, 10))
        optimizer = torch.optim.SGD(model.parameters(), 0.05)
        for _ in range(3):
            for images, labels in loader(train, 64, shuffle=True):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(model(images), labels).backward()
                optimizer.step()
        correct = sum((model(x).argmax(1) == y).sum().item() for x, y in loader(test, 100))
        return correct / len(test), model.state_dict()

    expected = trained(torchvision.datasets, v1, DataLoader)
    assert expected[0] > 0.7
    vision.assert_identical(trained(ours.datasets, ours.transforms, ours.DataLoader), expected)
