"""Random pipelines give torchvision's batches, and leave the generators where it leaves them."""

import random
from collections import Counter

import numpy as np
import pytest

from mnist_store import _kernel

torchvision = pytest.importorskip("torchvision")

import torch  # noqa: E402
from PIL import Image  # noqa: E402
from torch.utils import data  # noqa: E402

import mnist_store.torch as ours  # noqa: E402
from mnist_store._torch import first_use  # noqa: E402
from mnist_store._torch.explanation import notes  # noqa: E402
from mnist_store._torch.runner import Runner  # noqa: E402
from tests.support import pipelines, vision  # noqa: E402

pytestmark = vision.with_workers
THEIRS = torchvision.transforms, torchvision.transforms.v2
OURS = ours.transforms, ours.transforms.v2
GROUPS = 8
# One grey level, after the smallest deviation in the recipes.
GREY_LEVEL = {torch.uint8: 1, torch.float32: 1.001 / 255 / 0.2}


class Wrapper(data.Dataset):
    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        return *self.inner[index], index


class Own(data.Dataset):
    def __init__(self, images, transform):
        self.images, self.transform = images, transform

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.images[index])), index


def dataset_of(datasets, images, transform, holder):
    if holder == "own":
        return Own(images, transform)
    dataset = vision.in_memory(datasets, images, transform)
    if holder == "joined":
        other = data.Subset(vision.in_memory(datasets, 255 - images, transform), [3, 1, 1])
        return data.Subset(data.ConcatDataset([dataset, other]), range(2, 15))
    return Wrapper(dataset) if holder == "wrapper" else dataset


def outcome(loader, seed):
    torch.manual_seed(seed)
    random.seed(seed)
    pipelines.calls.clear()
    batches = list(loader)
    return batches, (torch.get_rng_state().tolist(), random.getstate(), list(pipelines.calls))


def compare(seed, workers, counts):
    rng = np.random.default_rng(seed)
    size = [(28, 28), (32, 32), tuple(rng.integers(9, 45, 2).tolist())][rng.integers(3)]
    channels, holder = rng.choice([1, 3]).item(), rng.choice(["plain", "joined", "wrapper", "own"])
    images = pipelines.images_of(rng, 12, *size, channels)

    def loader(datasets, modules, kind):
        recipe = pipelines.Recipe(seed, size, channels)
        transform = recipe.build(modules)
        dataset = dataset_of(datasets, images, transform, holder)
        return kind(dataset, 5, shuffle=True, num_workers=workers), transform, recipe

    theirs, transform, recipe = loader(torchvision.datasets, THEIRS, data.DataLoader)
    expected, expected_state = outcome(theirs, seed)
    is_equal = True
    # A drop-in also compiles torchvision's own Compose.
    for modules, kind in ((OURS, ours.DataLoader), (OURS if seed % 2 else THEIRS, data.DataLoader)):
        own, own_transform, _ = loader(ours.datasets, modules, kind)
        found, state = outcome(own, seed)
        assert state == expected_state, (seed, transform)
        for batch, due in zip(found, expected, strict=True):
            assert (type(batch), type(batch[0])) == (type(due), type(due[0])), (seed, transform)
            allowed = GREY_LEVEL[due[0].dtype]
            # torchvision's hue is NaN for some floats that a bicubic filter has pushed below 0.
            torch.testing.assert_close(
                batch[0], due[0], rtol=0, atol=allowed, equal_nan=True, msg=f"{seed}"
            )
            torch.testing.assert_close(batch[1:], due[1:], rtol=0, atol=0)
            is_equal &= torch.allclose(batch[0], due[0], rtol=0, atol=0, equal_nan=True)
    said = notes(Runner([own_transform]))
    counts.update(pipelines=1, equal=is_equal, steps=len(said), in_c=said.count("in C"))
    assert is_equal or recipe.may_round, (seed, transform)


@pytest.mark.parametrize("group", range(GROUPS))
def test_random_pipelines(request, group):
    counts = Counter()
    # Without the C, torchvision's steps are compared with themselves, and a few pipelines suffice.
    count = 5000 if request.config.getoption("--long") else 150 if _kernel.native else 20
    for seed in range(group, GROUPS * count, GROUPS):
        compare(seed, 0, counts)
    assert counts["equal"] >= 0.7 * counts["pipelines"]
    if _kernel.native is not None:
        assert counts["in_c"] >= 0.6 * counts["steps"]
        differing = {kind.name for kind, agrees in first_use._verdicts.items() if not agrees}
        assert not differing


@vision.needs_kernel
def test_v2_resizes_bytes_in_c_on_every_cpu():
    transform = OURS[1].Compose([OURS[1].ToImage(), OURS[1].Resize(9)])
    transform(vision.picture())
    assert notes(Runner([transform])) == ["in C", "in C"]


def test_a_resize_to_the_same_size_by_a_filter_that_c_lacks_gives_no_warning():
    bicubic, image = THEIRS[0].InterpolationMode.BICUBIC, torch.rand(1, 9, 9)
    transform = OURS[1].Compose([OURS[1].Resize(9, bicubic, antialias=False)])
    assert torch.equal(transform(image), image)


@pytest.mark.parametrize("seed", range(10_000, 10_012))
def test_random_pipelines_with_workers(seed):
    compare(seed, 2, Counter())
