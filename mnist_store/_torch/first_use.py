"""Compares each kind of stock step with the installed torchvision, once in a process.

Our draws and arithmetic rest on how torchvision, PyTorch and Pillow are written and built. Where
they differ, the step is left to torchvision, with a warning.
"""

import os
import random
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from PIL import Image

from mnist_store._base.errors import warn
from mnist_store._torch.segments import Segment, source_of
from mnist_store._torch.steps.compiler import Variant, compile_step
from mnist_store._torch.steps.nodes import Form
from mnist_store._torch.steps.settings import read_steps
from mnist_store._torch.watches import Watches

DIFFERS = "the installed torchvision gives other results"
_HEIGHT, _WIDTH = 20, 26
_DRAWS, _POLICY_DRAWS = 6, 48
# Another thread that draws meanwhile spoils a comparison.
_TRIES = 3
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
            with _generators_kept():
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


@contextmanager
def _generators_kept() -> Iterator[None]:
    states = torch.default_generator.get_state(), random.getstate()
    try:
        yield
    finally:
        torch.default_generator.set_state(states[0])
        random.setstate(states[1])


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
        module = sys.modules["torchvision.transforms" + ".v2" * is_v2]
        return [variant.kind([module.RandomHorizontalFlip(), module.RandomVerticalFlip()])]
    options = dict(variant.options)
    return [variant.kind(**own, **options) for own in _EXAMPLES.get(variant.name, [{}])]


def _behaves_alike(step: Any, form: Form, name: str) -> bool:
    ((_, settings),) = read_steps([step], Watches.none())
    node = compile_step(settings, form)
    segment, image = Segment(node, 1), _example_image(form)
    source = source_of(image, form.kind)
    draws = _POLICY_DRAWS if name in _POLICIES else _DRAWS
    expected, expected_states = _outcomes(lambda: step(image), draws)
    found, found_states = _outcomes(lambda: segment.run(source), draws)
    pairs = zip(found, expected, strict=True)
    return found_states == expected_states and all(_is_same(*pair, node.is_exact) for pair in pairs)


def _outcomes(transform: Callable[[], Any], count: int) -> tuple[list[Any], Any]:
    torch.default_generator.manual_seed(1)
    random.seed(1)
    images = [transform() for _ in range(count)]
    return images, (torch.default_generator.get_state().numpy().tobytes(), random.getstate())


def _is_same(found: Any, expected: Any, is_exact: bool) -> bool:
    ours, theirs = np.asarray(found), np.asarray(expected)
    if (type(found), ours.dtype, ours.shape) != (type(expected), theirs.dtype, theirs.shape):
        return False
    allowed = 0 if is_exact else 1 if ours.dtype == np.uint8 else 1e-4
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
