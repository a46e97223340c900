"""Checks on the arguments of augmentation steps, in the forms that torchvision takes."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from mnist_store._base.checks import integer

Numbers: TypeAlias = float | Sequence[float]
_PILLOW_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}


def numbers(
    name: str, value: Any, counts: tuple[int, ...], low: float = -math.inf, high: float = math.inf
) -> tuple[float, ...]:
    """A number counts as one of them."""
    plain = value if type(value) in (tuple, list) else (value,)
    if len(plain) in counts and all(type(n) in (int, float) and low < n < high for n in plain):
        return tuple(map(float, plain))  # the usual case, which is met for every batch
    values = np.atleast_1d(value)
    if values.ndim != 1 or values.dtype.kind not in "iuf" or len(values) not in counts:
        raise TypeError(f"{name} takes {' or '.join(map(str, counts))} number(s), not {value!r}.")
    if not (np.isfinite(values) & (values >= low) & (values <= high)).all():
        raise ValueError(
            f"{name} must be finite and lie from {low} to {high}, and it is {value!r}."
        )
    return tuple(values.astype(float).tolist())


def probability(value: Any) -> float:
    return numbers("p", value, (1,), 0, 1)[0]


def interval(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf
) -> tuple[float, float]:
    start, stop = numbers(name, value, (2,), low, high)
    if start > stop:
        raise ValueError(f"{name} is (least, most), and {value!r} is the other way round.")
    return start, stop


def around(
    name: str, value: Any, centre: float = 0, low: float = -math.inf, high: float = math.inf
) -> tuple[float, float]:
    """An interval, or how far one reaches on each side of `centre`."""
    if np.size(value) == 1:
        (reach,) = numbers(name, value, (1,), 0, high - centre)
        return max(low, centre - reach), centre + reach
    return interval(name, value, low, high)


def sides(padding: Any) -> tuple[int, int, int, int]:
    """Left, top, right and bottom, from one number, two or four."""
    given = [
        integer("padding", side, 0)
        for side in np.atleast_1d(0 if padding is None else padding).tolist()
    ]
    if len(given) not in (1, 2, 4):
        raise ValueError(f"padding is one number, two or four, not {padding!r}.")
    left, top, right, bottom = given * (4 // len(given))
    return left, top, right, bottom


def choice(name: str, value: Any, choices: tuple[str, ...]) -> int:
    """Its place among `choices`. torchvision's enums count as their values."""
    spelled = getattr(value, "value", value)
    if spelled not in choices:
        raise ValueError(f"{name} is one of {', '.join(choices)}, not {value!r}.")
    return choices.index(spelled)


def interpolation(value: Any, choices: tuple[str, ...]) -> str:
    named = _PILLOW_FILTERS.get(value, value) if isinstance(value, int) else value
    return choices[choice("interpolation", named, choices)]
