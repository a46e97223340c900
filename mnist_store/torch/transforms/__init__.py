"""Every name of `torchvision.transforms`. Only `Compose` is ours: it runs the others in C."""

import typing as _typing
from importlib import import_module as _import_module

import torchvision.transforms as _theirs
from torchvision.transforms import *  # noqa: F403
from torchvision.transforms import functional as functional

from mnist_store._torch.aliases import stand_for as _stand_for
from mnist_store._torch.compose import Compose as Compose

if _typing.TYPE_CHECKING:  # type checkers know it only by this name
    from mnist_store.torch.transforms import transforms as transforms
    from mnist_store.torch.transforms import v2 as v2
else:  # the star has bound these names to torchvision's modules, which `from` would then find
    transforms = _import_module(f"{__name__}.transforms")
    v2 = _import_module(f"{__name__}.v2")

__getattr__ = _stand_for(_theirs, __name__, own=("transforms", "v2"))
