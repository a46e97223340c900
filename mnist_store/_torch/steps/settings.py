"""Reads a transform's steps as plain values, and tells stock steps from all others.

torchvision is not imported: a program that has one of its steps has done that.
"""

import sys
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
import torch

from mnist_store._torch.watches import Watches, is_unchanged

SEQUENCE = "Compose"
OWN_CODE = "it is your own code"
_MOST_DEPTH = 16
_MOST_VALUES = 64
_MODULE_STATE = frozenset(vars(torch.nn.Module()))
_HOOKS = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"
_PLAIN_TYPES = {int, float, bool, str, type(None), torch.dtype}
# What a script may replace on a class to change its work. Older versions use some other names.
_METHODS = (
    *("__call__", "forward", "get_params", "make_params", "transform", "_get_params", "_transform"),
    *("_augmentation_space", "_get_random_item", "_apply_image_or_video_transform"),
)


class Stock(NamedTuple):
    """A step of torchvision's, as it was made."""

    kind: type
    name: str
    is_v2: bool
    values: tuple[tuple[str, Any], ...]
    """Its attributes, with tuples for lists and for dicts."""
    children: tuple["Stock | Other", ...] = ()


class Other(NamedTuple):
    """A step that is called as it is."""

    reason: str
    patched: type | None = None
    """The class of torchvision's whose methods have been replaced, if that is the reason."""


class _Class(NamedTuple):
    name: str
    is_v2: bool
    is_patched: bool
    watches: Watches


_classes: dict[type, _Class] = {}


def stock_name(step: object) -> str | None:
    """The name of a step's class, if that is torchvision's own and not a subclass."""
    kind: type = type(step)
    if kind is torch.nn.Sequential or kind.__module__.startswith("mnist_store.torch.transforms"):
        return SEQUENCE
    if kind is torch.nn.Identity:
        return "Identity"
    is_theirs = kind.__module__.startswith("torchvision.transforms.")
    if is_theirs and getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind:
        return str(kind.__name__)
    return None


def read_steps(transforms: Any, watches: Watches) -> list[tuple[Any, Stock | Other]]:
    """Each step with its settings, in the order in which they run, without the `Compose`s."""
    steps = _members(transforms, watches)
    settings = [_read(step, watches, 0) for step in steps]
    return [pair for step, own in zip(steps, settings, strict=True) for pair in _flat(step, own)]


def _flat(step: Any, settings: Stock | Other) -> list[tuple[Any, Stock | Other]]:
    if isinstance(settings, Other) or settings.name != SEQUENCE:
        return [(step, settings)]
    inner = zip(_inner(step), settings.children, strict=True)
    return [pair for child, own in inner for pair in _flat(child, own)]


def _inner(step: Any) -> Any:
    return step if type(step) is torch.nn.Sequential else step.transforms


def _members(transforms: Any, watches: Watches) -> list[Any]:
    if type(transforms) is list:
        watches.add_list(transforms)
    elif type(transforms) in (torch.nn.ModuleList, torch.nn.Sequential):
        watches.add_dict(transforms._modules)
    elif type(transforms) is not tuple:
        raise TypeError(f"steps in a {type(transforms).__name__} cannot be watched")
    return list(transforms)


def _read(step: Any, watches: Watches, depth: int) -> Stock | Other:
    name = stock_name(step)
    if name in (None, "Lambda"):
        return Other(OWN_CODE)
    kind, state = type(step), vars(step)
    found = _class_of(step)
    watches.attributes.extend(found.watches.attributes)
    # Another thread may add to the state meanwhile.
    own = {key: value for key, value in state.copy().items() if key not in _MODULE_STATE}
    watches.add_dict(state, own)
    if found.is_patched:
        return Other("its class has been changed", kind)
    if _has_hooks(state, watches):
        return Other("it has a hook")
    own.pop("_runner", None)
    if any(hasattr(kind, key) for key in own):
        return Other("a method or a table of its class is replaced on it")
    if isinstance(own.get("fill"), np.generic | np.ndarray):
        return Other("its fill is NumPy's, which torchvision reads otherwise than a plain number")
    try:
        children: tuple[Stock | Other, ...] = ()
        if name == SEQUENCE or name in ("RandomApply", "RandomChoice", "RandomOrder"):
            children = _read_children(step, watches, depth)
            own.pop("transforms", None)
        if hasattr(kind, "_AUGMENTATION_SPACE"):
            watches.add_dict(space := watches.add_attribute(kind, "_AUGMENTATION_SPACE"))
            space_values: tuple[Any, ...] = (("space", tuple(space.items())),)
        else:
            space_values = ()
        values = tuple([(key, _frozen(value, watches)) for key, value in own.items()])
    except TypeError as error:
        return Other(str(error))
    return Stock(kind, found.name, found.is_v2, values + space_values, children)


def _has_hooks(state: dict[str, Any], watches: Watches) -> bool:
    hooks = [state[name] for name in _HOOKS if name in state]
    for table in hooks[:2]:
        watches.add_dict(table)
    return any(hooks)


def _read_children(step: Any, watches: Watches, depth: int) -> tuple[Stock | Other, ...]:
    if depth == _MOST_DEPTH:
        raise TypeError("its steps are nested too deeply")
    if isinstance(step, torch.nn.Module):
        watches.add_dict(step._modules)
    return tuple(_read(child, watches, depth + 1) for child in _members(_inner(step), watches))


def _class_of(step: object) -> _Class:
    kind = type(step)
    found = _classes.get(kind)
    if found is None or not is_unchanged(found.watches):
        watches = Watches.none()
        methods = [watches.add_attribute(kind, name) for name in _METHODS if hasattr(kind, name)]
        is_patched = not all(map(_is_unreplaced, methods))
        found = _Class(str(stock_name(step)), ".v2." in kind.__module__, is_patched, watches)
        _classes[kind] = found
    return found


def _is_unreplaced(method: Any) -> bool:
    return home_of(method) in ("torch", "torchvision", "mnist_store")


def home_of(function: Any) -> str:
    """The package in which a function was written, which `functools.wraps` does not change."""
    return str(getattr(function, "__globals__", {}).get("__name__", "")).partition(".")[0]


def _frozen(value: Any, watches: Watches) -> Any:
    """A value that can be hashed, and that later changes to the step do not reach."""
    kind = type(value)
    if kind in _PLAIN_TYPES or isinstance(value, Enum):
        return value
    if kind is list:
        watches.add_list(value)
    if kind in (list, tuple, torch.Size):
        return tuple([_frozen(item, watches) for item in value])
    if kind is dict and value.keys() == {"others"}:  # how v2 keeps a plain fill
        watches.add_dict(value)
        return _frozen(value["others"], watches)
    if isinstance(value, np.generic):
        return value.item()
    if kind is torch.Tensor and watches.add_attribute(value, "requires_grad"):
        raise TypeError("it has a setting that needs a gradient")
    if kind in (np.ndarray, torch.Tensor) and np.prod(value.shape) <= _MOST_VALUES:
        return _frozen(watches.add_call(value.tolist), Watches.none())
    raise TypeError(f"it has a setting of type {kind.__name__}")
