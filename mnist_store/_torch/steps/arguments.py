"""Reads the arguments that several steps share. What torchvision would refuse is left to it."""

import operator
from enum import Enum, IntEnum
from typing import Any

import torch

from mnist_store._torch.steps.nodes import Form, UnmatchedError

_PILLOW_NUMBERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}


class Filter(IntEnum):
    NEAREST = 0
    NEAREST_EXACT = 1
    BILINEAR = 2
    BICUBIC = 3
    LANCZOS = 4


def require(condition: object, reason: str = "its settings have no form in C") -> None:
    if not condition:
        raise UnmatchedError(reason)


def interpolation(step: Any) -> Filter:
    given = step.interpolation
    require(step.is_v2 or isinstance(given, Enum))
    name = given.value if isinstance(given, Enum) else _PILLOW_NUMBERS.get(given, given)
    found = Filter.__members__.get(str(name).upper().replace("-", "_"))
    if found is None:
        raise UnmatchedError(f"it interpolates by {name}")
    return found


def fill_of(step: Any) -> Any:
    return step._fill if step.is_v2 else step.fill


def per_channel(value: Any, form: Form) -> list[float]:
    """Three numbers, from one or from one for each channel."""
    values = [float(own) for own in (value if isinstance(value, tuple) else [value])]
    require(len(values) in (1, form.channels))
    return values * (3 // len(values))


def pixel(fill: Any, form: Form) -> list[float]:
    """A fill as the image can hold it. Pillow drops fractions."""
    values = per_channel(0 if fill is None else fill, form)
    if form.kind == "picture":
        values = [float(int(value)) for value in values]
    are_bytes = all(value.is_integer() and 0 <= value <= 255 for value in values)
    require(form.is_float or are_bytes, "its fill is not a byte")
    return values


def size_of(step: Any) -> tuple[int, int]:
    height, width = map(operator.index, step.size)
    return height, width


def bounds(pair: Any) -> list[float]:
    """What `uniform_` is given."""
    low, high = map(float, pair)
    require(low <= high)
    return [low, high]


def area_and_ratio(step: Any) -> list[float]:
    """The ranges from which `RandomResizedCrop` and `RandomErasing` draw a box."""
    log_ratio = step._log_ratio if step.is_v2 else torch.log(torch.tensor(step.ratio)).tolist()
    require(step.scale[0] >= 0 and max(map(abs, log_ratio)) < 20)
    return [*bounds(step.scale), *bounds(log_ratio)]


def exp(value: float) -> float:
    """PyTorch's own, for the rare draw at which its last bit decides a side of the box."""
    return torch.exp(torch.tensor([value], dtype=torch.float32)).item()
