"""For type checkers. A program that imports this gets `torchvision.transforms.functional`."""

import torchvision.transforms.functional as _theirs
from torchvision.transforms.functional import *  # noqa: F403

from mnist_store._torch.aliases import stand_for as _stand_for

__getattr__ = _stand_for(_theirs, __name__)
