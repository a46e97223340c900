"""Every name of `torchvision.transforms.v2`. Only `Compose` is ours: it runs the others in C."""

import torchvision.transforms.v2 as _theirs
from torchvision.transforms.v2 import *  # noqa: F403
from torchvision.transforms.v2 import functional as functional

from mnist_store._torch.aliases import stand_for as _stand_for
from mnist_store._torch.compose import ComposeV2 as _ComposeV2

Compose = _ComposeV2

__getattr__ = _stand_for(_theirs, __name__)
