"""PyTorch adapters, and torchvision's datasets. Only the latter need torchvision.

Any name of `torchvision.datasets` that is not ours gives torchvision's own.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mnist_store._base.extras import need

need("torch", "torch", __name__)

from mnist_store._torch.dataset import TorchDataset  # noqa: E402
from mnist_store._torch.loader import TorchLoader  # noqa: E402

if TYPE_CHECKING:
    from mnist_store._torch.vision import (
        CIFAR10,
        CIFAR100,
        EMNIST,
        KMNIST,
        MNIST,
        QMNIST,
        SVHN,
        USPS,
        FashionMNIST,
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
    "FashionMNIST",
    "TorchDataset",
    "TorchLoader",
]


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    theirs = need("torchvision.datasets", "torch", f"{__name__}.{name}")
    return getattr(import_module("mnist_store._torch.vision") if name in __all__ else theirs, name)
