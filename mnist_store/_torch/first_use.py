"""Compares each kind of stock step with the installed torchvision, once in a process.

Our draws and arithmetic rest on how torchvision, PyTorch and Pillow are written and built. Where
they differ, the step is left to torchvision, with a warning.
"""

import os
import random
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.overrides import TorchFunctionMode

from mnist_store._base.errors import warn
from mnist_store._torch.segments import Segment, source_of
from mnist_store._torch.steps.compiler import Variant, compile_step
from mnist_store._torch.steps.nodes import Form
from mnist_store._torch.steps.settings import read_steps
from mnist_store._torch.watches import Watches

DIFFERS = "the installed torchvision gives other results"
_HEIGHT, _WIDTH = 20, 26
_DRAWS, _POLICY_DRAWS = 6, 48
# Another thread that draws from Python's generator meanwhile spoils a comparison.
_TRIES = 3
_DRAWING_FUNCTIONS = {
    *(torch.rand, torch.randn, torch.randint, torch.randperm, torch.multinomial, torch.bernoulli),
    *(torch.Tensor.uniform_, torch.Tensor.normal_, torch.Tensor.random_, torch.Tensor.bernoulli_),
}
_POLICIES = "AutoAugment", "RandAugment", "TrivialAugmentWide"
_CONTAINERS = "RandomApply", "RandomChoice", "RandomOrder"
# Round amounts put many pixels right on the edge between two results.
_ROUND_JITTER = {"brightness": (0.7, 0.7), "contrast": (1.1, 1.1), "saturation": (0.9, 0.9)}
_EXAMPLES: dict[str, list[dict[str, Any]]] = {
    "CenterCrop": [{"size": (15, 29)}],
    "ColorJitter": [
        dict.fromkeys(("brightness", "contrast", "saturation", "hue"), 0.4),
        _ROUND_JITTER,
    ],
    "GaussianBlur": [{"kernel_size": (3, 7)}],
    "Normalize": [{"mean": [0.4], "std": [0.3]}],
    "Pad": [{"padding": (1, 2, 3, 4)}],
    "RandAugment": [{"num_ops": 1}],
    "RandomAdjustSharpness": [{"sharpness_factor": 1.7}],
    "RandomAffine": [
        {"degrees": 30, "translate": (0.2, 0.3), "scale": (0.8, 1.3), "shear": (-9, 9, -5, 5)},
        {"degrees": (45, 45)},
    ],
    "RandomCrop": [{"size": (18, 25), "padding": (1, 3)}, {"size": (_HEIGHT, 20)}],
    "RandomErasing": [{"p": 0.8}],
    "RandomGrayscale": [{"p": 0.6}],
    "RandomPosterize": [{"bits": 3}],
    "RandomResizedCrop": [{"size": (14, 17)}],
    "RandomRotation": [{"degrees": 60}, {"degrees": (45, 45)}],
    "RandomSolarize": [{"threshold": 0.5}],
    "Resize": [{"size": size} for size in ((33, 17), (9, 31), (13, 23), (14, 23))],
    "ToDtype": [{"scale": True}],
}

_Generator = tuple[Callable[[], Any], Callable[[Any], Any]]
"""What gets its state, and what sets it."""

_lock = threading.RLock()
_verdicts: dict[Variant, bool] = {}
_warned_of: set[type] = set()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def agrees(variant: Variant) -> bool:
    with _lock:
        if variant not in _verdicts:
            _verdicts[variant] = any(_compared(variant) for _ in range(_TRIES))
    if not _verdicts[variant]:
        warn_once(variant.kind)
    return _verdicts[variant]


def warn_once(kind: type) -> None:
    if kind not in _warned_of:
        _warned_of.add(kind)
        warn(
            f"The installed torchvision's {kind.__name__} is not the one that mnist-store has in "
            "C, so torchvision runs it. The results are right, but come more slowly."
        )


class _OwnGenerator(TorchFunctionMode):
    """Has this thread draw from a generator of ours, since others may be using PyTorch's."""

    def __init__(self, generator: torch.Generator) -> None:
        self._generator = generator

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        own = {"generator": self._generator} if func in _DRAWING_FUNCTIONS else {}
        return func(*args, **own | (kwargs or {}))


def _compared(variant: Variant) -> bool:
    form = variant.form.resized(_HEIGHT, _WIDTH)
    try:
        with warnings.catch_warnings(action="ignore"):
            return all(_behaves_alike(step, form, variant.name) for step in _examples(variant))
    except Exception:  # another version may fail in any way, and then it differs
        return False


def _examples(variant: Variant) -> list[Any]:
    if variant.name in _CONTAINERS:
        is_v2 = ".v2." in variant.kind.__module__
        module = sys.modules["torchvision.transforms.v2" if is_v2 else "torchvision.transforms"]
        return [variant.kind([module.RandomHorizontalFlip(), module.RandomVerticalFlip()])]
    options = dict(variant.options)
    return [variant.kind(**own, **options) for own in _EXAMPLES.get(variant.name, [{}])]


def _behaves_alike(step: Any, form: Form, name: str) -> bool:
    ((_, settings),) = read_steps([step], Watches.none())
    node = compile_step(settings, form)
    generator, image = torch.Generator(), _example_image(form)
    segment, source = Segment(node, 1, generator), source_of(image, form.kind)
    draws = _POLICY_DRAWS if name in _POLICIES else _DRAWS
    shared = _shared_generators(step, name)
    expected, expected_states = _outcomes(lambda: step(image), draws, generator, shared)
    found, found_states = _outcomes(lambda: segment.run(source), draws, generator, shared)
    pairs = zip(found, expected, strict=True)
    return found_states == expected_states and all(_is_same(*pair, node.is_exact) for pair in pairs)


def _shared_generators(step: Any, name: str) -> list[_Generator]:
    """The global generators to compare too. With other threads, only one that the step uses."""
    pythons = random.getstate, random.setstate
    if threading.active_count() == 1:
        return [pythons, (torch.get_rng_state, torch.set_rng_state)]
    is_v1 = ".v2." not in type(step).__module__
    return [pythons] if is_v1 and name in ("RandomChoice", "RandomOrder") else []


def _outcomes(
    transform: Callable[[], Any], count: int, generator: torch.Generator, shared: list[_Generator]
) -> tuple[list[Any], list[Any]]:
    """The images, and the generators' states after them. The shared ones are then put back."""
    before = [get_state() for get_state, _ in shared]
    try:
        with _OwnGenerator(generator.manual_seed(1)):
            images = [transform() for _ in range(count)]
        states = [generator.get_state(), *(get_state() for get_state, _ in shared)]
    finally:
        for (_, set_state), state in zip(shared, before, strict=True):
            set_state(state)
    return images, [own.numpy().tobytes() if torch.is_tensor(own) else own for own in states]


def _is_same(found: Any, expected: Any, is_exact: bool) -> bool:
    ours, theirs = np.asarray(found), np.asarray(expected)
    if (type(found), ours.dtype, ours.shape) != (type(expected), theirs.dtype, theirs.shape):
        return False
    rounding = 1 if ours.dtype == np.uint8 else 1e-4
    allowed = 0 if is_exact else rounding
    return bool(np.abs(ours.astype(np.float64) - theirs).max() <= allowed)


def _example_image(form: Form) -> Any:
    rng = np.random.default_rng(0)
    pixels = rng.integers(9, 240, (form.height, form.width, form.channels), np.uint8)
    if form.kind == "array":
        return pixels
    if form.kind == "picture":
        return Image.fromarray(pixels[..., 0] if form.channels == 1 else pixels)
    tensor = torch.from_numpy(pixels).permute(2, 0, 1).contiguous()
    tensor = tensor / 255 if form.is_float else tensor
    is_typed = form.kind == "tv_image"
    return sys.modules["torchvision.tv_tensors"].Image(tensor) if is_typed else tensor
