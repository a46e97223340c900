"""Every name of `torchvision.datasets`. The ones below are faster, and the rest are its own."""

import torchvision.datasets as _theirs
from torchvision.datasets import *  # noqa: F403
from torchvision.datasets import samplers as samplers
from torchvision.datasets import utils as utils

from mnist_store._torch.aliases import stand_for as _stand_for
from mnist_store._torch.image_folder import ImageFolder as ImageFolder
from mnist_store._torch.vision import CIFAR10 as CIFAR10
from mnist_store._torch.vision import CIFAR100 as CIFAR100
from mnist_store._torch.vision import EMNIST as EMNIST
from mnist_store._torch.vision import KMNIST as KMNIST
from mnist_store._torch.vision import MNIST as MNIST
from mnist_store._torch.vision import QMNIST as QMNIST
from mnist_store._torch.vision import SVHN as SVHN
from mnist_store._torch.vision import USPS as USPS
from mnist_store._torch.vision import FashionMNIST as FashionMNIST

__getattr__ = _stand_for(_theirs, __name__)
