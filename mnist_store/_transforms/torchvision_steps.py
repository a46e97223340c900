"""torchvision's transforms as our steps. They are only looked at, so PyTorch is not imported."""

import sys
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mnist_store._transforms.augment import colours, crops, erasing, mixers, policies, warps
from mnist_store._transforms.primitives import Primitive
from mnist_store._transforms.steps import Form, Mixer, PictureForm, Step, Uniform, drawn
from mnist_store._transforms.views import ChannelsFirst, Normalize

_PLAIN = ("Sequential", "Identity")
_OURS = {
    name: kind
    for module in (colours, crops, erasing, mixers, policies, warps)
    for name, kind in vars(module).items()
    if hasattr(kind, "__dataclass_fields__")
}
_FIELDS = {name: [field.name for field in fields(kind)] for name, kind in _OURS.items()}
_CONVERSIONS: dict[tuple[str, Form], Form] = {
    ("ToTensor", "picture"): "floats",
    ("PILToTensor", "picture"): "bytes",
    ("ToImage", "picture"): "bytes",
    ("ToImage", "bytes"): "bytes",
    ("ToPILImage", "bytes"): "picture",
    ("ToDtype", "bytes"): "floats",
    ("ToDtype", "floats"): "floats",
    ("ConvertImageDtype", "bytes"): "floats",
    ("ConvertImageDtype", "floats"): "floats",
    ("Normalize", "floats"): "normalized",
}


class NoMatchError(Exception):
    pass


@dataclass(frozen=True)
class AsFor(Step):
    """Steps with the arithmetic that torchvision has for one form of image."""

    steps: tuple[Step, ...]
    form: Form

    def _draw(self, uniform: Uniform, given: PictureForm) -> list[Primitive]:
        count = len(self.steps)
        branches = map(uniform.branch, range(count)) if count > 1 else [uniform]
        return drawn(zip(self.steps, branches, strict=False), given._replace(form=self.form))


class Run(NamedTuple):
    """Neighbouring transforms that go over a batch in one pass."""

    form: Form
    """Of the result."""
    steps: tuple[Any, ...] = ()
    scaling: Any = (0, 1)
    """The mean and the deviation, if the result is floats."""
    erasers: tuple[erasing.RandomErasing, ...] = ()
    """Those that write floats, and so come last."""
    length: int = 0

    def extended(self, transform: Any) -> "Run":
        """Raises `NoMatchError` if the transform cannot join."""
        name = name_of(transform) or ""
        form, steps, scaling, erasers, length = self
        is_float = form in ("floats", "normalized")
        if name == "RandomErasing" and is_float:
            erasers += (as_step(transform, form),)
        elif name in ("ToPureTensor", "Identity"):
            pass
        elif erasers:
            raise NoMatchError
        elif (name, form) in _CONVERSIONS and _converts_plainly(name, transform):
            form = _CONVERSIONS[name, form]
            if name == "Normalize":
                scaling = [_as_plain(transform.mean), _as_plain(transform.std)]
        else:
            step = as_step(transform, form)
            steps += (step if isinstance(step, Mixer) else AsFor((step,), form),)
        return Run(form, steps, scaling, erasers, length + 1)


def _as_plain(values: Any) -> Any:
    """A tensor or an array as a list. Other values stay as they are."""
    return values.tolist() if hasattr(values, "tolist") else values


def name_of(transform: Any) -> str | None:
    """Only torchvision's own classes count, as a subclass or a hook may do anything."""
    kind, state = type(transform), getattr(transform, "__dict__", {})
    is_changed = (
        state.get("_forward_hooks") or state.get("_forward_pre_hooks") or "forward" in state
    )
    is_theirs = kind.__module__.startswith(("torchvision.transforms.", "mnist_store.torch."))
    is_plain = is_theirs or (kind.__module__.startswith("torch.nn.") and kind.__name__ in _PLAIN)
    return kind.__name__ if is_plain and not is_changed else None


def flattened(transform: Any) -> list[Any]:
    if (name := name_of(transform)) not in ("Compose", "Sequential"):
        return [transform]
    inner = transform.transforms if name == "Compose" else transform
    return [found for step in inner for found in flattened(step)]


def _converts_plainly(name: str, transform: Any) -> bool:
    torch = sys.modules["torch"]
    if name in ("ToDtype", "ConvertImageDtype"):
        return transform.dtype is torch.float32 and bool(getattr(transform, "scale", True))
    if name == "ToTensor":
        return torch.get_default_dtype() is torch.float32
    return name != "ToPILImage" or transform.mode is None


def as_step(transform: Any, form: Form) -> Any:
    name, is_v2 = name_of(transform) or "", ".v2." in type(transform).__module__
    if name in ("Compose", "Sequential", "Identity"):
        inner = (step for step in flattened(transform) if name_of(step) != "Identity")
        return AsFor(tuple(as_step(step, form) for step in inner), form)
    # The first version of RandomErasing refuses a Pillow image, and should go on doing so.
    if name not in _OURS or (name == "RandomErasing" and form == "picture" and not is_v2):
        raise NoMatchError
    step = _OURS[name](**{field: getattr(transform, field) for field in _FIELDS[name]})
    if name in ("RandomApply", "RandomChoice"):
        return replace(step, transforms=[as_step(inner, form) for inner in step.transforms])
    if name in ("Resize", "RandomResizedCrop") and form == "bytes" and is_v2 and step.antialias:
        is_bicubic = getattr(step.interpolation, "value", step.interpolation) == "bicubic"
        return AsFor((step,), "picture") if is_bicubic else step  # it rounds as Pillow does
    if name == "Grayscale" and step.num_output_channels == 3 and form != "picture" and not is_v2:
        return colours.RandomGrayscale(1)  # which gives a grey tensor no more channels either
    if name == "RandomCrop" and step.padding and is_v2:  # it keeps left, right, top, bottom
        return replace(step, padding=[step.padding[n] for n in (0, 2, 1, 3)])
    if name == "RandomErasing" and step.value in (None, "random"):
        if form not in ("floats", "normalized"):
            raise NoMatchError
        return replace(step, value="random")
    if name == "AutoAugment" and not _is_as_published(transform.policy, _pairs_of(transform)):
        raise NoMatchError
    return step


def _pairs_of(transform: Any) -> tuple[Any, ...]:
    pairs = getattr(transform, "policies", None) or transform._policies
    return tuple(tuple(map(tuple, pair)) for pair in pairs)


@lru_cache(maxsize=8)
def _is_as_published(policy: Any, pairs: tuple[Any, ...]) -> bool:
    published = policies.learned_policies()[policies.POLICIES.index(policy.value)]
    return np.array_equal(policies.as_policy(pairs), published)


def closing_views(run: Run, axis: int | None) -> list[Any]:
    """What makes a tensor of a run's bytes."""
    if run.form == "bytes":
        return [ChannelsFirst(axis)]
    mean, std = (tuple(np.array(values, np.float32).reshape(-1).tolist()) for values in run.scaling)
    if not all(std):
        raise ValueError("std must not be zero.")
    return [ChannelsFirst(axis), Normalize(0, mean, std, 2)]
