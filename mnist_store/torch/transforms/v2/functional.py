"""For type checkers. A program that imports this gets `torchvision.transforms.v2.functional`."""

import torchvision.transforms.v2.functional as _theirs
from torchvision.transforms.v2.functional import *  # noqa: F403

from mnist_store._torch.aliases import stand_for as _stand_for

__getattr__ = _stand_for(_theirs, __name__)
