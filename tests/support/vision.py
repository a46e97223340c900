"""Running the same data code on torchvision and on us. Import it after `importorskip`."""

import random

import numpy as np
import pytest
import torch
from PIL import Image

from mnist_store import _kernel

needs_kernel = pytest.mark.skipif(_kernel.native is None, reason="the compiled path was not built")
# PyTorch's advice on the machine's size, and Python's on forking the test runner's own threads.
with_workers = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore:This process .* is multi-threaded"
)
COLOUR = np.random.default_rng(0).integers(0, 256, (12, 20, 24, 3), np.uint8)
GREY = COLOUR[..., 0].copy()


def picture(row=0):
    return Image.fromarray(COLOUR[row])


def in_memory(datasets, images, transform):
    """An `MNIST` of grey images or a `CIFAR10` of colour ones, without files. Labels are rows."""
    kind = datasets.MNIST if images.ndim == 3 else datasets.CIFAR10
    dataset, images, labels = kind.__new__(kind), images.copy(), np.arange(len(images))
    if images.ndim == 3:
        images, labels = torch.from_numpy(images), torch.from_numpy(labels)
    else:
        labels = labels.tolist()
    vars(dataset).update(data=images, targets=labels, transform=transform, target_transform=None)
    return dataset


def generator_states():
    return torch.get_rng_state().numpy().tobytes(), random.getstate()


def seeded(function, *arguments):
    """What it gives from one seed, and where it leaves the generators."""
    torch.manual_seed(0)
    random.seed(0)
    return function(*arguments), generator_states()


def assert_identical(found, expected):
    """Equal in every type and every bit, through lists, tuples and dicts."""
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert_identical(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_identical(*pair)
    elif isinstance(expected, torch.Tensor):
        torch.testing.assert_close(found, expected, rtol=0, atol=0)
    else:
        assert found == expected


def assert_alike(script, ours, theirs):
    """A script gives the same on both, and leaves the generators in the same states."""
    assert_identical(seeded(script, ours), seeded(script, theirs))


class Forwarding(torch.utils.data.Dataset):
    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        image, label = self.inner[index]
        return image, label + 100

    def __getattr__(self, name):
        return getattr(self.inner, name)
