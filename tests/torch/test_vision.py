"""Our dataset classes side by side with torchvision's."""

import copy
import gzip
import shutil
import zipfile

import numpy as np
import pytest

import mnist_store
from mnist_store import Dataset, augment
from mnist_store._catalog import catalog
from tests.support import cifar, processes
from tests.support.catalog import redirect
from tests.support.files import (
    CLASSIC_NAMES,
    REPOSITORY,
    assert_same,
    idx_bytes,
    put,
    put_classic,
    sample,
    tree,
)

torchvision = pytest.importorskip("torchvision")

import torch  # noqa: E402
from torch.utils.data import DataLoader, Subset, WeightedRandomSampler, default_convert  # noqa: E402
from torchvision import transforms as v1  # noqa: E402
from torchvision.transforms import v2  # noqa: E402

import mnist_store.torch as ours  # noqa: E402

pytestmark = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore:This process .* is multi-threaded"
)
X, Y = (array[:60] for array in sample())
TO_FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]


@pytest.fixture
def root(tmp_path, monkeypatch):
    for name in ("MNIST", "FashionMNIST", "KMNIST"):
        put_classic(tmp_path / name / "raw", (X, Y), (X[:9], Y[:9]))
    for split in ours.EMNIST.splits:
        for name, array in zip(CLASSIC_NAMES, (X, Y, X[:9], Y[:9]), strict=True):
            put(tmp_path / f"EMNIST/raw/emnist-{split}-{name.replace('t10k', 'test')}", array)
    cifar.write(tmp_path, 10), cifar.write(tmp_path, 100)
    monkeypatch.setattr("torchvision.datasets.cifar.check_integrity", lambda *_: True)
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
    ("steps", "is_matched"),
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
        ([v1.ToTensor(), v1.Normalize(0.5, 0.5), v1.Pad(2)], False),
        ([v1.RandomRotation((30, 30), expand=True), v1.ToTensor()], False),
        ([v2.ToImage(), v2.ToDtype(torch.float32)], False),
        (
            [type("ToTensor", (v1.ToTensor,), {"__call__": lambda self, picture: torch.ones(1)})()],
            False,
        ),
    ],
)
def test_a_compose_gives_torchvisions_batches(root, name, steps, is_matched):
    own, theirs = both(name, root, transform=v1.Compose(steps), target_transform=lambda y: y + 0.5)
    torch.testing.assert_close(epoch(own, shuffle=True), epoch(theirs, shuffle=True))
    assert ("one by one" in repr(own)) != is_matched


@pytest.mark.parametrize("steps", [v1, v2])
def test_random_crops_are_torchvisions_and_follow_its_seed(root, steps):
    own, theirs = both(
        "MNIST", root, transform=v1.Compose([steps.RandomCrop(28, (0, 1, 2, 0)), v1.ToTensor()])
    )
    crops = [epoch(Subset(dataset, [0] * 200))[0].unique(dim=0) for dataset in (own, theirs)]
    torch.testing.assert_close(*crops)
    own.transform = v1.Compose([steps.RandomCrop(28, 9), v1.ToTensor()])
    torch.testing.assert_close(epoch(own), epoch(own))
    loader = DataLoader(Subset(own, [0] * 32), 8, num_workers=2)
    assert len({images.numpy().tobytes() for _ in range(2) for images, _ in loader}) == 8


def test_data_and_targets_can_be_changed_and_subclasses_are_called(root):
    before, pair = tree(root), both("MNIST", root, transform=v1.ToTensor())
    for dataset in pair:
        dataset.data[:, :9] = 255
        dataset.targets[dataset.targets == 1] = 7
        epoch(dataset)
        dataset.data, dataset.targets = dataset.data[10:, 2:], dataset.targets[10:].tolist()
    sampler = WeightedRandomSampler(range(50), 40)
    torch.testing.assert_close(*(epoch(dataset, sampler=sampler) for dataset in pair))
    assert tree(root) == before

    class Indexed(ours.MNIST):
        def __getitem__(self, index):
            return *super().__getitem__(index), index

    assert epoch(Indexed(root, transform=v1.ToTensor()))[2].tolist() == list(range(60))


def test_a_batch_acts_as_a_list_of_samples(root):
    own, theirs = both("MNIST", root, transform=v1.ToTensor())
    for collate in (
        default_convert,
        copy.copy,
        copy.deepcopy,
        lambda batch: list(batch[::-1] + batch[:1]),
    ):
        torch.testing.assert_close(
            *(next(iter(DataLoader(d, 4, collate_fn=collate))) for d in (own, theirs))
        )
    assert type(own.__getitems__([3])[0][1]) is int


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


def test_torch_dataset_takes_torchvisions_transforms_with_pil(root):
    transform, dataset = (
        v1.Compose([v1.ToTensor(), v1.Normalize(0.1, 0.3)]),
        Dataset.from_arrays(X, Y),
    )
    with pytest.raises(TypeError, match="pil=True"):
        ours.TorchDataset(dataset, transform)[0]
    own, theirs = (
        ours.TorchDataset(dataset, transform, pil=True),
        torchvision.datasets.MNIST(root, transform=transform),
    )
    torch.testing.assert_close([own[5], epoch(own)], [theirs[5], epoch(theirs)])


def test_torch_dataset_draws_our_steps_from_torchs_generator():
    ones = Dataset.from_arrays(np.full((32, 28, 28), 255, np.uint8), Y[:32]).normalize()
    own = ours.TorchDataset(ones, augment=augment.Cutout(8), target_transform=lambda y: y + 1)
    torch.testing.assert_close(epoch(own), epoch(own))
    assert (own[0][0].sum(), own[0][1], own[0][0].equal(own[0][0])) == (720, 6, False)
    loader = DataLoader(own, 8, num_workers=2)
    assert len({images.numpy().tobytes() for _ in range(2) for images, _ in loader}) == 8


def test_torchvision_is_never_imported():
    assert processes.run("import mnist_store.torch; print('torchvision' in sys.modules)") == "False"


def test_a_training_script_gives_the_same_model_with_either_import(tmp_path):
    shutil.copytree(REPOSITORY / "mnist_store/_data/sample", tmp_path / "MNIST/raw")

    def trained(mnist):
        torch.manual_seed(0)
        steps = v1.Compose([v1.ToTensor(), v1.Normalize((0.13,), (0.31,))])
        train, test = (mnist(tmp_path, train=own, transform=steps) for own in (True, False))
        model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(784, 10))
        optimizer = torch.optim.SGD(model.parameters(), 0.05)
        for _ in range(3):
            for images, labels in DataLoader(train, 64, shuffle=True):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(model(images), labels).backward()
                optimizer.step()
        correct = sum((model(x).argmax(1) == y).sum().item() for x, y in DataLoader(test, 100))
        return correct / len(test), model.state_dict()

    expected, found = trained(torchvision.datasets.MNIST), trained(ours.MNIST)
    assert found[0] == expected[0] > 0.75
    torch.testing.assert_close(found[1], expected[1])
