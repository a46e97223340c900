"""`TorchDataset` with torchvision's transforms, our steps, and torchvision's attributes."""

import numpy as np
import pytest

from mnist_store import Dataset, augment
from tests.support.files import assert_same

torchvision = pytest.importorskip("torchvision")

import torch  # noqa: E402
from torch.utils import data  # noqa: E402
from torchvision import transforms as v1  # noqa: E402
from torchvision.transforms import v2  # noqa: E402

from mnist_store.torch import DataLoader, TorchDataset  # noqa: E402
from tests.support import vision  # noqa: E402
from tests.support.vision import COLOUR, GREY, assert_identical, seeded  # noqa: E402

pytestmark = vision.with_workers
LOADERS = pytest.mark.parametrize("loader", [DataLoader, data.DataLoader], ids=["ours", "torch"])
PLANES = COLOUR.transpose(0, 3, 1, 2)


@LOADERS
@pytest.mark.parametrize("images", [GREY, COLOUR], ids=["grey", "colour"])
def test_with_pil_it_gives_what_torchvisions_dataset_gives(loader, images):
    transform = v1.Compose([v1.RandomResizedCrop(9), v1.ToTensor(), v1.Normalize(0.1, 0.3)])
    own = TorchDataset(Dataset.from_arrays(images, range(12)), transform, pil=True)
    theirs = vision.in_memory(torchvision.datasets, images, transform)
    found = seeded(lambda: [own[5], *loader(own, 5)])
    assert_identical(found, seeded(lambda: [theirs[5], *data.DataLoader(theirs, 5)]))


@pytest.mark.parametrize("images", [GREY, COLOUR], ids=["grey", "colour"])
def test_a_transform_that_wants_a_picture_is_explained(images):
    with pytest.raises(TypeError, match="pil=True"):
        TorchDataset(Dataset.from_arrays(images), v1.Compose([v1.ToTensor()]))[0]


def test_torchvisions_steps_get_the_channels_first():
    found = TorchDataset(Dataset.from_arrays(COLOUR), v1.RandomHorizontalFlip(1))[1]
    assert_same(found, PLANES[1, :, :, ::-1])


@LOADERS
def test_a_lambda_never_makes_a_flip_swap_the_colours(loader):
    steps = v2.Compose([v2.RandomHorizontalFlip(1), v2.Lambda(torch.clone)])
    colour = Dataset.from_arrays(COLOUR)
    with pytest.raises(ValueError, match=r"channels_first\(\)"):
        list(loader(TorchDataset(colour, steps), 12))
    (images,) = loader(TorchDataset(colour.channels_first(), steps), 12)
    assert_same(images, PLANES[..., ::-1])


@LOADERS
def test_assignments_reach_the_batches_and_not_the_source(loader):
    source = Dataset.from_arrays(COLOUR, range(12)).channels_first()
    dataset = TorchDataset(source, v2.RandomInvert(1))
    batches = loader(dataset, 12)
    assert_same(next(iter(batches))[0], 255 - PLANES)
    dataset.targets[:5] = 77
    dataset.transform = None
    ((images, labels),) = batches
    assert_same(images, PLANES)
    assert labels.tolist() == [77] * 5 + list(range(5, 12))
    dataset.targets, dataset.target_transform = [3] * 12, torch.neg
    assert (next(iter(batches))[1].tolist(), dataset[0][1], source[0][1]) == ([-3] * 12, -3, 0)
    with pytest.raises(ValueError, match="12 images"):
        dataset.targets = [1, 2]


@LOADERS
def test_our_steps_draw_from_torchs_generator(loader):
    ones = Dataset.from_arrays(np.full((32, 28, 28), 255, np.uint8), [5] * 32).normalize()
    own = TorchDataset(ones, augment=augment.Cutout(8), target_transform=lambda y: y + 1)
    assert_identical(seeded(list, loader(own, 16)), seeded(list, loader(own, 16)))
    assert (own[0][0].sum(), own[0][1], own[0][0].equal(own[0][0])) == (720, 6, False)
    batches = loader(own, 8, num_workers=2)
    assert len({images.numpy().tobytes() for _ in range(2) for images, _ in batches}) == 8


@LOADERS
def test_it_has_targets_classes_and_fields(loader):
    named = Dataset.from_arrays(COLOUR, list("abc") * 4, fields={"mask": GREY})
    dataset = TorchDataset(named, augment=augment.RandomCrop(9), fields=["mask"])
    assert (dataset.targets.tolist(), dataset.classes) == ([0, 1, 2] * 4, list("abc"))
    images, _, fields = next(iter(loader(dataset, 6)))
    assert torch.equal(images[..., 0], fields["mask"])
