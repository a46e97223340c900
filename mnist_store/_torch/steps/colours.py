"""Steps that change the values of pixels and leave them in their places."""

import math
import operator
from typing import Any

import numpy as np
import torch

from mnist_store._torch.steps import arguments
from mnist_store._torch.steps.arguments import bounds, require
from mnist_store._torch.steps.nodes import Form, Kind, Node, chance, node, sequence
from mnist_store._transforms.tones import Tone

# Up to this area, a sum of bytes is exact in single precision.
_MOST_SUMMED_AREA = 2**16


def tone(step: Any, form: Form, kind: Tone, amount: float = 0) -> Node:
    if kind in (Tone.POSTERIZE, Tone.EQUALIZE):
        require(not form.is_float, "it is given floats")
    if kind is Tone.POSTERIZE:
        require(1 <= operator.index(amount) <= 8)  # type: ignore[arg-type]
    require(amount >= 0)
    if kind is Tone.SOLARIZE and form.is_tensor:
        require(amount <= (1 if form.is_float else 255))
        amount = float(np.float32(amount))
    if kind is Tone.SOLARIZE and not form.is_float:
        amount = math.ceil(amount)
    is_exact = True
    if kind is Tone.SHARPNESS:
        is_exact = not form.is_float
    elif kind is Tone.CONTRAST:
        is_exact = _has_exact_mean(form)
    return node(Kind.TONE, form, is_v2=step.is_v2, mode=kind, numbers=[amount], is_exact=is_exact)


def _has_exact_mean(form: Form) -> bool:
    is_small = form.height * form.width <= _MOST_SUMMED_AREA
    return not form.is_tensor or (is_small and not form.is_float)


def random_tone(kind: Tone, setting: str | None, step: Any, form: Form) -> Node:
    """`setting` names the step's attribute that holds the amount."""
    change = tone(step, form, kind, getattr(step, setting) if setting else 0)
    return chance(form, step.p, change, test="rand < p" if step.is_v2 else "rand.item() < p")


def color_jitter(step: Any, form: Form) -> Node:
    numbers, drawn = [], 0
    for place, given in enumerate((step.brightness, step.contrast, step.saturation, step.hue)):
        low, high = bounds(given or (0, 0))
        require(-0.5 <= low <= high <= 0.5 if place == Tone.HUE else low >= 0)
        numbers += [low, high]
        if given is not None:
            drawn |= 1 << place
    is_exact = step.contrast is None or _has_exact_mean(form)
    return node(Kind.JITTER, form, is_v2=step.is_v2, numbers=[*numbers, drawn], is_exact=is_exact)


def _grey(step: Any, form: Form, channels: int) -> Node:
    return node(Kind.GREY, form, form._replace(channels=channels), is_v2=step.is_v2)


def grayscale(step: Any, form: Form) -> Node:
    require(step.num_output_channels in (1, 3))
    stays_grey = form.channels == 1 and form.is_tensor and not step.is_v2
    return _grey(step, form, 1 if stays_grey else step.num_output_channels)


def random_grayscale(step: Any, form: Form) -> Node:
    return chance(form, step.p, _grey(step, form, form.channels))


def rgb(step: Any, form: Form) -> Node:
    return _grey(step, form, 3) if form.channels == 1 else sequence(form)


def gaussian_blur(step: Any, form: Form) -> Node:
    width, height = map(operator.index, step.kernel_size)
    require(width // 2 < form.width and height // 2 < form.height, "it is wider than the image")
    sigmas = bounds(step.sigma)
    require(sigmas[0] > 0)
    return node(Kind.BLUR, form, numbers=[*sigmas, width, height], is_exact=False)


def random_erasing(step: Any, form: Form) -> Node:
    require(form.is_tensor or step.is_v2)
    is_noise = step.value in (None, "random")
    require(form.is_float or not is_noise, "it erases bytes with noise")
    # It erases a Pillow image as a tensor.
    fill = arguments.pixel(None if is_noise else step.value, form._replace(kind="tensor"))
    erase = node(
        Kind.ERASE,
        form,
        mode=is_noise,
        numbers=arguments.area_and_ratio(step),
        fill=fill,
        callbacks=[arguments.exp, _noise],
    )
    return chance(form, step.p, erase)


def _noise(*shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.float32).normal_()
