"""Every name of `torchvision.transforms.transforms`, from which many scripts take `Compose`."""

import torchvision.transforms.transforms as _theirs
from torchvision.transforms.transforms import *  # noqa: F403

from mnist_store._torch.aliases import stand_for as _stand_for
from mnist_store._torch.compose import Compose as Compose

__getattr__ = _stand_for(_theirs, __name__)
