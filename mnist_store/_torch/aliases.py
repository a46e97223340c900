"""Lets a module of ours stand for one of torchvision's."""

import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any


def stand_for(theirs: ModuleType, ours: str) -> Callable[[str], Any]:
    """Make their submodules importable under our name. Returns our module's `__getattr__`."""
    for name, value in vars(theirs).items():
        is_submodule = getattr(value, "__name__", None) == f"{theirs.__name__}.{name}"
        if is_submodule and name not in ("functional", "v2"):  # we have our own of those
            sys.modules[f"{ours}.{name}"] = value
    return partial(_attribute, theirs)


def _attribute(theirs: ModuleType, name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(theirs, name)
