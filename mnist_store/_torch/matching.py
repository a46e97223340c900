"""Running a torchvision `Compose` on whole batches, where we can match each of its steps."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import torch

from mnist_store._ops import arguments
from mnist_store._ops.pipeline import Pipeline
from mnist_store._ops.primitives import PADDING_MODES, Kind, Primitive
from mnist_store._ops.shuffling import derive
from mnist_store._ops.steps import PictureForm, Step, Uniform
from mnist_store._ops.views import ChannelsFirst, Normalize
from mnist_store._rows.base import Rows
from mnist_store.augment import RandomCrop, RandomHorizontalFlip, RandomVerticalFlip

Form: TypeAlias = Literal["picture", "bytes", "floats", "normalized"]
"""What an image is between two steps: a Pillow image, or one of three kinds of tensor."""

_FLIPS = {"RandomHorizontalFlip": RandomHorizontalFlip, "RandomVerticalFlip": RandomVerticalFlip}
_CONVERSIONS: dict[tuple[str, Form], Form] = {
    ("ToTensor", "picture"): "floats",
    ("ToImage", "picture"): "bytes",
    ("ToImage", "bytes"): "bytes",
    ("ToDtype", "bytes"): "floats",
    ("ToDtype", "floats"): "floats",
    ("Normalize", "floats"): "normalized",
}


class _NoMatchError(Exception):
    pass


@dataclass(frozen=True)
class _Pad(Step):
    padding: Any
    padding_mode: str
    fill: Any

    def _draw(self, uniform: Uniform, given: PictureForm) -> Primitive:
        left, top, right, bottom = arguments.sides(self.padding)
        size = given.height + top + bottom, given.width + left + right
        draws = [np.full(uniform(0).shape[1], -top), -left, 1, 1]
        mode = arguments.choice("padding_mode", self.padding_mode, PADDING_MODES)
        return given.primitive(Kind.WINDOW, draws, mode, self.fill, size)


def random_key() -> int:
    """From PyTorch's generator, which differs between workers and moves on between epochs."""
    return int(torch.empty((), dtype=torch.int64).random_())


class Matcher:
    """It reads the transform anew for each batch, because scripts replace and change theirs."""

    def __init__(self) -> None:
        self._described: object = None
        self._pipeline: Pipeline | None = None

    def run(
        self, transform: Any, form: Form, rows: Rows, channel_axis: int | None
    ) -> torch.Tensor | None:
        """What `transform` would give for each of these pictures of bytes, or `None` if unknown."""
        try:
            steps, scaling = _matched(transform, form)
        except _NoMatchError:
            return None
        if (described := (steps, scaling, rows.shape[1:], channel_axis)) != self._described:
            self._described, self._pipeline = (
                described,
                _pipeline(steps, scaling, rows.shape[1:], channel_axis),
            )
        if (pipeline := self._pipeline) is None:
            return None
        primitives = []
        if steps:
            key = 0 if all(isinstance(step, _Pad) for step in steps) else random_key()
            primitives = pipeline.draw(
                np.arange(len(rows)), [derive(key, n) for n in range(len(steps))]
            )
        return torch.from_numpy(pipeline.run(rows, primitives))


def _pipeline(
    steps: list[Step], scaling: Any, shape: tuple[int, ...], axis: int | None
) -> Pipeline | None:
    """`None` for settings that we refuse. torchvision then has its own say."""
    closing: list[Any] = [ChannelsFirst(axis)]
    try:
        if scaling is not None:
            mean, std = (tuple(np.array(own, np.float32).reshape(-1).tolist()) for own in scaling)
            if {len(mean), len(std)} - {1, 1 if axis is None else shape[axis]} or not all(std):
                return None
            closing.append(Normalize(0, mean, std, 2))
        return Pipeline(shape, np.dtype(np.uint8), axis, steps, closing)
    except (TypeError, ValueError):
        return None


def _matched(transform: Any, form: Form) -> tuple[list[Step], Any]:
    """Our steps, and the mean and deviation if the result is floats."""
    steps: list[Step] = []
    scaling: Any = (0, 1)
    for name, step in _flattened(transform):
        if name in _FLIPS:
            steps.append(_FLIPS[name](step.p))
        elif name in ("Pad", "RandomCrop"):
            steps.append(_window(name, step, form))
        elif (name, form) not in _CONVERSIONS or (
            name == "ToDtype" and not (step.dtype is torch.float32 and step.scale)
        ):
            raise _NoMatchError
        else:
            form = _CONVERSIONS[name, form]
        if name == "Normalize":
            scaling = [
                own.tolist() if hasattr(own, "tolist") else own for own in (step.mean, step.std)
            ]
    if form == "picture":
        raise _NoMatchError
    return steps, None if form == "bytes" else scaling


def _flattened(transform: Any) -> list[tuple[str, Any]]:
    """Only torchvision's own classes count, as a subclass or a hook may do anything."""
    kind = type(transform)
    has_hooks = getattr(transform, "_forward_hooks", None) or getattr(
        transform, "_forward_pre_hooks", None
    )
    if not kind.__module__.startswith("torchvision.transforms.") or has_hooks:
        raise _NoMatchError
    if kind.__name__ != "Compose":
        return [(kind.__name__, transform)]
    return [found for step in transform.transforms for found in _flattened(step)]


def is_all_torchvision(transform: Any) -> bool:
    """Whether no step is a user's own, which could move the channels."""
    try:
        return all(name != "Lambda" for name, _ in _flattened(transform))
    except _NoMatchError:
        return False


def _window(name: str, step: Any, form: Form) -> Step:
    padding, fill = step.padding, step.fill
    if name == "RandomCrop" and padding and ".v2." in type(step).__module__:
        padding = [padding[n] for n in (0, 2, 1, 3)]  # it keeps left, right, top, bottom
    # We pad the bytes. After they became floats, only a black border is the same.
    is_filled = padding and step.padding_mode == "constant"
    fills_alike = not is_filled or form in ("picture", "bytes") or (form == "floats" and fill == 0)
    if not fills_alike or getattr(step, "pad_if_needed", False):
        raise _NoMatchError
    if name == "Pad":
        return _Pad(padding, step.padding_mode, fill)
    return RandomCrop(step.size, padding, step.padding_mode, fill)
