"""Turns a stock step's settings into a node, for images of one form."""

import random
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch

from mnist_store._torch.steps import colours, conversions, crops, policies, warps
from mnist_store._torch.steps.arguments import require
from mnist_store._torch.steps.nodes import Form, Kind, Node, UnmatchedError, chance, node, sequence
from mnist_store._torch.steps.settings import SEQUENCE, Other, Stock
from mnist_store._transforms.tones import Tone

MAGNIFIED = "it is within a grey level, and a later step could magnify that"
_CONTAINERS = SEQUENCE, "RandomApply", "RandomChoice", "RandomOrder"
_FROM_ARRAYS = "ToTensor", "ToImage", "ToPILImage"
# The settings that choose among a step's code paths.
_VARIANTS = "interpolation", "antialias", "padding_mode", "policy", "num_output_channels", "dtype"


class Variant(NamedTuple):
    """A kind of stock step, which is compared with torchvision's once."""

    kind: type
    name: str
    form: Form
    """Without a size."""
    options: tuple[tuple[str, Any], ...]


def keeps_errors_small(step: Stock | Other) -> bool:
    """Whether values that are off by a grey level before this step are no further off after it."""
    if isinstance(step, Other):
        return False
    if step.name in _CONTAINERS:
        return all(map(keeps_errors_small, step.children))
    return step.name in _COPYING


@lru_cache(maxsize=512)
def compile_step(step: Stock | Other, form: Form) -> Node:
    """Raises `UnmatchedError` for what is left to torchvision."""
    if isinstance(step, Other):
        raise UnmatchedError(step.reason)
    require(step.name in _BUILDERS, "it has no form in C")
    require(form.kind != "array" or step.name in _FROM_ARRAYS, "it is given a NumPy array")
    # What v1 returns for one is sometimes a plain tensor, and sometimes not.
    is_neutral = step.name in (SEQUENCE, "Identity")
    require(step.is_v2 or is_neutral or form.kind != "tv_image", "it is v1, and is given an Image")
    fields = {**dict(step.values), **step._asdict()}
    try:
        made = _BUILDERS[step.name](SimpleNamespace(**fields), form)
    except (AttributeError, ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise UnmatchedError("its settings have no form in C") from error
    if is_neutral:
        return made
    options = tuple((key, fields[key]) for key in _VARIANTS if key in fields)
    variant = Variant(step.kind, step.name, form.resized(0, 0), options)
    return made._replace(uses=made.uses | {variant})


def _child(step: Stock | Other, form: Form) -> Node:
    require(not isinstance(step, Other), "a step in it is not stock")
    return compile_step(step, form)


def _in_turn(steps: tuple[Stock | Other, ...], form: Form) -> Node:
    children: list[Node] = []
    for place, step in enumerate(steps):
        children.append(_child(step, children[-1].made if children else form))
        later = steps[place + 1 :]
        require(children[-1].is_exact or all(map(keeps_errors_small, later)), MAGNIFIED)
    return sequence(form, children)


def _compose(step: Any, form: Form) -> Node:
    return _in_turn(step.children, form)


def _random_apply(step: Any, form: Form) -> Node:
    test: Any = "rand < p" if step.is_v2 else "rand <= p"
    return chance(form, step.p, _in_turn(step.children, form), test=test)


def _random_choice(step: Any, form: Form) -> Node:
    children = [_child(child, form) for child in step.children]
    if step.is_v2:
        choose = partial(_multinomial, torch.tensor(step.p))
    else:
        choose = partial(_choices, range(len(children)), step.p)
    return node(Kind.ASK, form, children[0].made, children=children, callbacks=[choose])


def _multinomial(weights: torch.Tensor) -> list[int]:
    return torch.multinomial(weights, 1).tolist()


def _choices(numbers: Iterable[int], weights: Any) -> list[int]:
    return random.choices(list(numbers), weights=weights)


def _random_order(step: Any, form: Form) -> Node:
    children = [_child(child, form) for child in step.children]
    require(all(child.is_exact for child in children), MAGNIFIED)
    shuffle = partial(_randperm if step.is_v2 else _shuffled, len(children))
    return node(Kind.ASK, form, children=children, callbacks=[shuffle])


def _randperm(count: int) -> list[int]:
    return torch.randperm(count).tolist()


def _shuffled(count: int) -> list[int]:
    order = list(range(count))
    random.shuffle(order)
    return order


_Builder = Callable[[Any, Form], Node]
_COPYING: dict[str, _Builder] = {
    "CenterCrop": crops.center_crop,
    "ConvertImageDtype": conversions.to_dtype,
    "Identity": conversions.identity,
    "Normalize": conversions.normalize,
    "PILToTensor": conversions.pil_to_tensor,
    "Pad": crops.pad,
    "RandomCrop": crops.random_crop,
    "RandomErasing": colours.random_erasing,
    "RandomHorizontalFlip": crops.horizontal_flip,
    "RandomVerticalFlip": crops.vertical_flip,
    "ToDtype": conversions.to_dtype,
    "ToImage": conversions.to_image,
    "ToPILImage": conversions.to_pil_image,
    "ToPureTensor": conversions.to_pure_tensor,
    "ToTensor": conversions.to_tensor,
}
_BUILDERS: dict[str, _Builder] = _COPYING | {
    SEQUENCE: _compose,
    "AutoAugment": policies.auto_augment,
    "ColorJitter": colours.color_jitter,
    "GaussianBlur": colours.gaussian_blur,
    "Grayscale": colours.grayscale,
    "RGB": colours.rgb,
    "RandAugment": policies.rand_augment,
    "RandomAdjustSharpness": partial(colours.random_tone, Tone.SHARPNESS, "sharpness_factor"),
    "RandomAffine": warps.random_affine,
    "RandomApply": _random_apply,
    "RandomAutocontrast": partial(colours.random_tone, Tone.AUTOCONTRAST, None),
    "RandomChoice": _random_choice,
    "RandomEqualize": partial(colours.random_tone, Tone.EQUALIZE, None),
    "RandomGrayscale": colours.random_grayscale,
    "RandomInvert": partial(colours.random_tone, Tone.INVERT, None),
    "RandomOrder": _random_order,
    "RandomPerspective": warps.random_perspective,
    "RandomPosterize": partial(colours.random_tone, Tone.POSTERIZE, "bits"),
    "RandomResizedCrop": crops.random_resized_crop,
    "RandomRotation": warps.random_rotation,
    "RandomSolarize": partial(colours.random_tone, Tone.SOLARIZE, "threshold"),
    "Resize": crops.resize,
    "TrivialAugmentWide": policies.trivial_augment,
}
