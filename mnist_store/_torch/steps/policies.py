"""`AutoAugment`, `RandAugment` and `TrivialAugmentWide`, as trees of every choice they can make.

The magnitudes are read from torchvision's own tables.
"""

import math
from functools import cache
from typing import Any

from mnist_store._torch.steps.arguments import require
from mnist_store._torch.steps.colours import tone
from mnist_store._torch.steps.nodes import Form, Kind, Node, UnmatchedError, chance, pick, sequence
from mnist_store._torch.steps.warps import affine
from mnist_store._transforms.tones import Tone

_AUTO_AUGMENT_BINS = 10
_MOST_BINS = 256
_FACTORS = {
    "Brightness": Tone.BRIGHTNESS,
    "Color": Tone.SATURATION,
    "Contrast": Tone.CONTRAST,
    "Sharpness": Tone.SHARPNESS,
}
_WITHOUT_MAGNITUDE = {
    "AutoContrast": Tone.AUTOCONTRAST,
    "Equalize": Tone.EQUALIZE,
    "Invert": Tone.INVERT,
}


class _Space:
    """The operations that a policy chooses among."""

    def __init__(self, step: Any, form: Form, bins: int) -> None:
        require(not form.is_float, "it is given floats")
        require(bins <= _MOST_BINS)
        self._step, self._form = step, form
        if step.is_v2:
            size = form.height, form.width
            table = {name: (make(bins, *size), signed) for name, (make, signed) in step.space}
        elif step.name == "TrivialAugmentWide":
            table = step.kind._augmentation_space(None, bins)
        else:
            table = step.kind._augmentation_space(None, bins, (form.height, form.width))
        self.magnitudes: dict[str, list[float]] = {
            name: [] if values is None or not values.ndim else values.tolist()
            for name, (values, _) in table.items()
        }
        self.signed = {name for name, (_, is_signed) in table.items() if is_signed}
        self.operation = cache(self._operation)

    def magnitude(self, name: str, number: int | None) -> float:
        return 0.0 if number is None or not self.magnitudes[name] else self.magnitudes[name][number]

    def with_sign(self, name: str, magnitude: float) -> Node:
        """The operation, after a draw for its sign if it has one."""
        plus = self.operation(name, magnitude)
        if name not in self.signed:
            return plus
        minus = self.operation(name, -magnitude)
        if self._step.is_v2:
            return chance(self._form, 0.5, minus, plus, test="rand <= p")
        return pick(self._form, [plus, minus])

    def _operation(self, name: str, magnitude: float) -> Node:
        step, form = self._step, self._form
        if name == "Identity":
            return sequence(form)
        if name in ("ShearX", "ShearY"):
            shear = {f"shear_{name[-1].lower()}": math.degrees(math.atan(magnitude))}
            return affine(step, form, Kind.AFFINE, (0, 0), **shear)
        if name in ("TranslateX", "TranslateY"):
            shift = {f"shift_{name[-1].lower()}": int(magnitude)}
            return affine(step, form, Kind.AFFINE, None, **shift)
        if name == "Rotate":
            return affine(step, form, Kind.ROTATE, None, angle=magnitude)
        if name in _FACTORS:
            return tone(step, form, _FACTORS[name], 1 + magnitude)
        if name == "Posterize":
            return tone(step, form, Tone.POSTERIZE, int(magnitude))
        if name == "Solarize":
            return tone(step, form, Tone.SOLARIZE, 255 * magnitude if step.is_v2 else magnitude)
        if name in _WITHOUT_MAGNITUDE:
            return tone(step, form, _WITHOUT_MAGNITUDE[name])
        raise UnmatchedError(f"its operation {name} is unknown")


def _in_turn(form: Form, operations: list[Node]) -> Node:
    are_exact = all(operation.is_exact for operation in operations[:-1])
    require(are_exact, "it could magnify the rounding of its own interpolation")
    return sequence(form, operations)


def trivial_augment(step: Any, form: Form) -> Node:
    space = _Space(step, form, step.num_magnitude_bins)
    choices = [
        pick(form, [space.with_sign(name, magnitude) for magnitude in magnitudes])
        if magnitudes
        else space.operation(name, 0)
        for name, magnitudes in space.magnitudes.items()
    ]
    return pick(form, choices)


def rand_augment(step: Any, form: Form) -> Node:
    space = _Space(step, form, step.num_magnitude_bins)
    names = space.magnitudes
    choices = [space.with_sign(name, space.magnitude(name, step.magnitude)) for name in names]
    return _in_turn(form, [pick(form, choices)] * step.num_ops)


def auto_augment(step: Any, form: Form) -> Node:
    space = _Space(step, form, _AUTO_AUGMENT_BINS)
    if step.is_v2:
        return pick(form, [_v2_policy(space, form, policy) for policy in step._policies])
    return pick(form, [_v1_policy(space, form, policy) for policy in step.policies])


def _v2_policy(space: _Space, form: Form, policy: Any) -> Node:
    operations = [
        chance(form, p, space.with_sign(name, space.magnitude(name, number)), test="rand <= p")
        for name, p, number in policy
    ]
    return _in_turn(form, operations)


def _v1_policy(space: _Space, form: Form, policy: Any) -> Node:
    """v1 always draws two chances and then two signs, whichever operations it applies."""
    first, second = policy

    def applied(entry: Any, is_on: bool, sign: int) -> list[Node]:
        name, _, number = entry
        magnitude = space.magnitude(name, number) * (sign if name in space.signed else 1)
        return [space.operation(name, magnitude)] if is_on else []

    def signs(first_is_on: bool, second_is_on: bool) -> Node:
        def second_sign(before: list[Node]) -> Node:
            both = ([*before, *applied(second, second_is_on, sign)] for sign in (-1, 1))
            return pick(form, [_in_turn(form, operations) for operations in both])

        return pick(form, [second_sign(applied(first, first_is_on, sign)) for sign in (-1, 1)])

    def second_chance(first_is_on: bool) -> Node:
        outcomes = signs(first_is_on, True), signs(first_is_on, False)
        return chance(form, second[1], *outcomes, test="rand <= p")

    return chance(form, first[1], second_chance(True), second_chance(False), test="rand <= p")
