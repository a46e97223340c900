"""Steps that change an image's type, and `Normalize`."""

from typing import Any

import numpy as np
import torch

from mnist_store._torch.steps.arguments import per_channel, require
from mnist_store._torch.steps.nodes import Form, Kind, Node, node, sequence

# For every byte, the sum of its products with these is exactly its quotient by 255.
_DIVIDED = 257 / 2**16, 1 / 255 / 2**16
_MULTIPLIED = 1 / 255, 0
_UNSCALED = 1, 0


def _as(kind: Any, form: Form) -> Node:
    return node(Kind.SEQUENCE, form, form._replace(kind=kind))


def identity(step: Any, form: Form) -> Node:
    return sequence(form)


def to_tensor(step: Any, form: Form) -> Node:
    require(not form.is_tensor, "it is given a tensor")
    return node(Kind.FLOATS, form, form._replace(kind="tensor", is_float=True), numbers=_DIVIDED)


def pil_to_tensor(step: Any, form: Form) -> Node:
    require(form.kind == "picture", "it is given no Pillow image")
    return _as("tensor", form)


def to_image(step: Any, form: Form) -> Node:
    return _as("tv_image", form)


def to_pure_tensor(step: Any, form: Form) -> Node:
    return _as("tensor", form) if form.is_tensor else sequence(form)


def to_pil_image(step: Any, form: Form) -> Node:
    require(form.kind != "picture" and not form.is_float, "it is given no bytes")
    require(step.mode in (None, "L" if form.channels == 1 else "RGB"))
    return _as("picture", form)


def to_dtype(step: Any, form: Form) -> Node:
    """`ConvertImageDtype` too, which always scales."""
    require(form.is_tensor, "it is given no tensor")
    if step.dtype is (torch.float32 if form.is_float else torch.uint8):
        return sequence(form)
    require(step.dtype is torch.float32, f"it converts to {step.dtype}")
    scaled = _MULTIPLIED if step.is_v2 else _DIVIDED
    factors = scaled if getattr(step, "scale", True) else _UNSCALED
    return node(Kind.FLOATS, form, form._replace(is_float=True), numbers=factors)


def normalize(step: Any, form: Form) -> Node:
    require(form.is_float, "it is given no floats")
    mean, std = per_channel(step.mean, form), per_channel(step.std, form)
    require(np.array(std, np.float32).all())
    return node(Kind.NORMALIZE, form, numbers=[*mean, *std])
