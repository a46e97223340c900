"""Lets a module or a class of ours stand for one of torchvision's or PyTorch's."""

import sys
from abc import ABC
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any


class DropIn(ABC):  # noqa: B024
    """Makes `isinstance` answer for a class of ours as it does for its last base.

    A script that has changed its imports still meets the `Compose`s and loaders that libraries
    make, and still expects a `FashionMNIST` to be an `MNIST`.
    """

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        is_ours = cls.__module__.startswith("mnist_store.")
        return (is_ours and issubclass(other, cls.__bases__[-1])) or NotImplemented


def stand_for(theirs: ModuleType, ours: str, own: tuple[str, ...] = ()) -> Callable[[str], Any]:
    """Give our module their submodules, but for its `own`. Returns our module's `__getattr__`."""
    for name, value in vars(theirs).items():
        is_submodule = getattr(value, "__name__", None) == f"{theirs.__name__}.{name}"
        if is_submodule and name not in own:
            sys.modules[f"{ours}.{name}"] = value
            setattr(sys.modules[ours], name, value)
    return partial(_attribute, theirs)


def _attribute(theirs: ModuleType, name: str) -> Any:
    if name.startswith("__") and name != "__all__":
        raise AttributeError(name)
    return getattr(theirs, name)
