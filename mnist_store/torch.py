"""PyTorch adapters, and torchvision's dataset classes. They need the `torch` extra."""

from mnist_store._base.extras import need

need("torch", "torch", __name__)

from mnist_store._torch.dataset import TorchDataset  # noqa: E402
from mnist_store._torch.loader import TorchLoader  # noqa: E402
from mnist_store._torch.vision import CIFAR10, CIFAR100, EMNIST, KMNIST, MNIST, FashionMNIST  # noqa: E402

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "EMNIST",
    "KMNIST",
    "MNIST",
    "FashionMNIST",
    "TorchDataset",
    "TorchLoader",
]
