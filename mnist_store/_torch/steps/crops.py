"""Crops, padding, flips and resizing."""

import operator
import sys
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from mnist_store._torch.steps import arguments, nodes
from mnist_store._torch.steps.arguments import Filter, require
from mnist_store._torch.steps.nodes import Form, Kind, Node, chance, node, sequence
from mnist_store._transforms.primitives import PADDING_MODES

Sides = tuple[int, int, int, int]
"""Left, top, right and bottom."""

_NO_PADDING = 0, 0, 0, 0


def horizontal_flip(step: Any, form: Form) -> Node:
    return chance(form, step.p, node(Kind.WINDOW, form, numbers=[0, form.width - 1, 1, -1]))


def vertical_flip(step: Any, form: Form) -> Node:
    return chance(form, step.p, node(Kind.WINDOW, form, numbers=[form.height - 1, 0, -1, 1]))


def pad(step: Any, form: Form) -> Node:
    return _window(step, form, _sides(step.padding))


def center_crop(step: Any, form: Form) -> Node:
    height, width = arguments.size_of(step)

    def start(length: int, wanted: int) -> int:
        return round((length - wanted) / 2) if wanted <= length else -((wanted - length) // 2)

    numbers = [start(form.height, height), start(form.width, width), 1, 1]
    return node(Kind.WINDOW, form, form.resized(height, width), numbers=numbers)


def random_crop(step: Any, form: Form) -> Node:
    height, width = size = arguments.size_of(step)
    if step.padding is None:
        left, top, right, bottom = _NO_PADDING
    elif step.is_v2:
        left, right, top, bottom = map(operator.index, step.padding)
    else:
        left, top, right, bottom = _sides(step.padding)
    across = max(0, width - (left + form.width + right)) if step.pad_if_needed else 0
    down = max(0, height - (top + form.height + bottom)) if step.pad_if_needed else 0
    if step.is_v2 or not (across or down):
        return _window(step, form, (left + across, top + down, right + across, bottom + down), size)
    # v1 pads twice, and so reflects what it has already reflected.
    padded = _window(step, form, (left, top, right, bottom))
    return sequence(form, [padded, _window(step, padded.made, (across, down, across, down), size)])


def _sides(padding: Any) -> Sides:
    given = [
        operator.index(side) for side in (padding if isinstance(padding, tuple) else [padding])
    ]
    require(len(given) in (1, 2, 4))
    left, top, right, bottom = given * (4 // len(given))
    return left, top, right, bottom


def _window(step: Any, form: Form, sides: Sides, crop: tuple[int, int] | None = None) -> Node:
    """Pad as the step says, and then perhaps crop at random."""
    left, top, right, bottom = sides
    require(min(sides) >= 0, "its padding is negative")
    mode, fill = PADDING_MODES.index(step.padding_mode), arguments.fill_of(step)
    if step.padding_mode in ("reflect", "symmetric"):
        is_narrow = max(left, right) < form.width and max(top, bottom) < form.height
        require(is_narrow, "it reflects more than the image")
    if form.is_tensor and isinstance(fill, tuple):
        require(step.is_v2 and step.padding_mode == "constant")
    padded = top + form.height + bottom, left + form.width + right
    height, width = crop or padded
    require(height <= padded[0] and width <= padded[1], "its crop is larger than the image")
    counts = [padded[0] - height + 1, padded[1] - width + 1]
    if step.is_v2 or counts == [1, 1]:  # v1 draws for both axes if either has room
        counts = [count if count > 1 else 0 for count in counts]
    return node(
        Kind.WINDOW,
        form,
        form.resized(height, width),
        mode=mode,
        numbers=[-top, -left, 1, 1, *counts],
        fill=arguments.pixel(fill, form),
    )


def resize(step: Any, form: Form) -> Node:
    made = form.resized(*_resized_size(step, form))
    # Made even for the same size, since the comparison at first use takes other sizes.
    resampled = _resampled(step, form, made, [0, 0, 0, 0, 0, 0, form.height, form.width, False])
    return sequence(form) if made == form else resampled


def _resized_size(step: Any, form: Form) -> tuple[int, int]:
    size = step.size if isinstance(step.size, tuple) else (step.size,)
    if len(size) == 2:
        require(step.max_size is None)
        return arguments.size_of(step)
    (wanted,) = map(operator.index, size)
    short, long = sorted((form.height, form.width))
    new_short, new_long = wanted, int(wanted * long / short)
    if step.max_size is not None:
        require(step.max_size > wanted)
        if new_long > step.max_size:
            new_short, new_long = int(step.max_size * new_short / new_long), step.max_size
    return (new_long, new_short) if form.width <= form.height else (new_short, new_long)


def random_resized_crop(step: Any, form: Form) -> Node:
    # After ten tries, it takes the largest central box whose ratio is allowed.
    height, width = form.height, form.width
    if width / height < min(step.ratio):
        height = round(width / min(step.ratio))
    elif width / height > max(step.ratio):
        width = round(height * max(step.ratio))
    require(height and width)
    box = [(form.height - height) // 2, (form.width - width) // 2, height, width]
    made = form.resized(*arguments.size_of(step))
    return _resampled(step, form, made, [*arguments.area_and_ratio(step), *box, True])


def _resampled(step: Any, form: Form, made: Form, numbers: list[Any]) -> Node:
    chosen = arguments.interpolation(step)
    flags, is_exact = nodes.IS_ANTIALIASED, True
    if form.kind == "picture":
        require(step.antialias is not False, "torchvision warns of its antialias=False")
        require(form.height <= 100 * form.width, "Pillow resizes so tall an image in its own way")
        flags |= _pillow_flags()
    elif chosen >= Filter.BILINEAR:
        is_known = chosen is Filter.BILINEAR or (chosen is Filter.BICUBIC and step.antialias)
        require(is_known, "C has that interpolation only for Pillow images")
        resizes_bytes = step.is_v2 and not form.is_float  # v1 goes through floats
        resizes_bytes = resizes_bytes and (chosen is Filter.BICUBIC or _has_bilinear_bytes())
        if not step.antialias:
            flags = 0
        if resizes_bytes:
            flags |= nodes.HAS_SHORT_WEIGHTS
        is_exact = resizes_bytes and bool(step.antialias)
    return node(
        Kind.RESIZE,
        form,
        made,
        mode=chosen,
        flags=flags,
        numbers=numbers,
        callbacks=[arguments.exp],
        is_exact=is_exact,
    )


def _has_bilinear_bytes() -> bool:
    """On some CPUs, which differ between its versions, v2 goes through floats too."""
    geometry = sys.modules["torchvision.transforms.v2.functional._geometry"]
    return bool(geometry._do_native_uint8_resize_on_cpu(geometry.InterpolationMode.BILINEAR))


@cache
def _pillow_flags() -> int:
    """Newer versions of Pillow resize down before across, if the height shrinks much more."""
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 20), np.uint8))
    at_once, across_first = noise.resize((19, 7)), noise.resize((19, 20)).resize((19, 7))
    return 0 if at_once.tobytes() == across_first.tobytes() else nodes.MAY_GO_DOWN_FIRST
