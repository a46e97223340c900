"""PyTorch adapters, and torchvision with its own results and draws, but faster.

    from mnist_store.torch import DataLoader, datasets, transforms

Only `datasets` and `transforms` need torchvision. The names in `datasets` are here too.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mnist_store._base.extras import need

need("torch", "torch", __name__)

from mnist_store._torch.data_loader import DataLoader  # noqa: E402
from mnist_store._torch.dataset import TorchDataset  # noqa: E402
from mnist_store._torch.loader import TorchLoader  # noqa: E402

if TYPE_CHECKING:
    from mnist_store.torch import datasets as datasets
    from mnist_store.torch import transforms as transforms
    from mnist_store.torch.datasets import (
        CIFAR10,
        CIFAR100,
        EMNIST,
        KMNIST,
        MNIST,
        QMNIST,
        SVHN,
        USPS,
        FashionMNIST,
        ImageFolder,
    )

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "EMNIST",
    "KMNIST",
    "MNIST",
    "QMNIST",
    "SVHN",
    "USPS",
    "DataLoader",
    "FashionMNIST",
    "ImageFolder",
    "TorchDataset",
    "TorchLoader",
]


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    need("torchvision", "torch", f"{__name__}.{name}")
    if name in ("datasets", "transforms"):
        return import_module(f"{__name__}.{name}")
    return getattr(import_module(f"{__name__}.datasets"), name)
