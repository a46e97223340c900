"""The nodes that `_kernel/compose` runs, and the forms of image that they take."""

import math
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from mnist_store import _kernel

_MOST_SIDE = 4096
_MOST_AREA = 2**21
_RAND_STEPS = 2**24


class UnmatchedError(Exception):
    """A step is left to torchvision. The message says why."""


class Form(NamedTuple):
    """What a step is given: a Pillow image, a NumPy array, a tensor or a `tv_tensors.Image`."""

    kind: Literal["picture", "array", "tensor", "tv_image"]
    is_float: bool
    channels: int
    height: int
    width: int

    @property
    def is_tensor(self) -> bool:
        return self.kind in ("tensor", "tv_image")

    def resized(self, height: int, width: int) -> "Form":
        return self._replace(height=height, width=width)


class Kind(IntEnum):
    """Each says what its `numbers` are. A range is two numbers."""

    SEQUENCE = 0
    """All children in turn."""
    CHANCE = 1
    """The first child if `torch.rand` times 2**24 is below the number, and else the second."""
    PICK = 2
    """The child that `torch.randint` picks."""
    ASK = 3
    """The children in the list that the callback returns."""
    WINDOW = 4
    """Top, left, the directions of y and x, and how many tops and lefts to draw among, or 0."""
    RESIZE = 5
    """Ranges of area and log ratio, a box to fall back on, and whether to draw one."""
    ROTATE = 6
    """As for `AFFINE`, with only the angle."""
    AFFINE = 7
    """Ranges of angle, two shifts, scale and two shears; a bit for each that is drawn; a centre."""
    PERSPECTIVE = 8
    """How many places a corner has across, and down."""
    BLUR = 9
    """The range of sigma, and the kernel's width and height."""
    GREY = 10
    FLOATS = 11
    """Two factors. A byte becomes the sum of its products with them."""
    JITTER = 12
    """Ranges of brightness, contrast, saturation and hue, and a bit for each that is drawn."""
    TONE = 13
    """The amount of the `Tone` that is its mode."""
    ERASE = 14
    """Ranges of area and log ratio. Mode 1 erases with noise."""
    NORMALIZE = 15
    """Three means and three deviations."""


IS_PILLOW, IS_V2, IS_MASKED, IS_ANTIALIASED = 1, 2, 4, 8
FUSES_GRID, EXCLUDES_HIGH, HAS_SHORT_WEIGHTS, MAY_GO_DOWN_FIRST = 16, 32, 64, 128


class Node(NamedTuple):
    handle: Any
    made: Form
    is_exact: bool
    """Whether it gives torchvision's values to the bit. If not, they are within a grey level."""
    uses: frozenset[Any]
    """The kinds of stock step in it, which are checked before it runs."""
    size: int
    """How many nodes it has, itself included."""


def node(
    kind: Kind,
    given: Form,
    made: Form | None = None,
    *,
    is_v2: bool = False,
    mode: int = 0,
    flags: int = 0,
    numbers: Sequence[float] = (),
    fill: Sequence[float] = (0, 0, 0),
    children: Sequence[Node] = (),
    callbacks: Sequence[Callable[..., Any]] = (),
    is_exact: bool = True,
) -> Node:
    made = made or given
    if max(made.height, made.width) > _MOST_SIDE or made.height * made.width > _MOST_AREA:
        raise UnmatchedError("its result is too large")
    if kind is not Kind.SEQUENCE and any(child.made != made for child in children):
        raise UnmatchedError("its branches give images of different sizes or types")
    flags |= _uniform_flags()
    if is_v2:
        flags |= IS_V2
    if given.kind == "picture":
        flags |= IS_PILLOW
    forms = [(form.channels, form.height, form.width, form.is_float) for form in (given, made)]
    handles = tuple(child.handle for child in children)
    handle = _kernel.native.node(
        kind, mode, flags, *forms, tuple(numbers), tuple(fill), handles, tuple(callbacks)
    )
    is_exact = is_exact and all(child.is_exact for child in children)
    uses = frozenset[Any]().union(*(child.uses for child in children))
    return Node(handle, made, is_exact, uses, 1 + sum(child.size for child in children))


def sequence(given: Form, children: Sequence[Node] = ()) -> Node:
    return node(Kind.SEQUENCE, given, children[-1].made if children else given, children=children)


def pick(given: Form, children: Sequence[Node]) -> Node:
    return node(Kind.PICK, given, children=children)


def chance(
    given: Form,
    p: float,
    then: Node,
    otherwise: Node | None = None,
    *,
    test: Literal["rand < p", "rand <= p", "rand.item() < p"] = "rand < p",
) -> Node:
    """`test` is how torchvision writes it. A tensor is compared with `p` in single precision."""
    limit = (float(p) if test == "rand.item() < p" else float(np.float32(p))) * _RAND_STEPS
    if test == "rand <= p":
        limit = math.floor(limit) + 1
    children = [then, otherwise or sequence(given)]
    return node(Kind.CHANCE, given, numbers=[min(max(limit, 0), _RAND_STEPS)], children=children)


@cache
def _uniform_flags() -> int:
    """In newer versions of PyTorch, a `uniform_` that rounds up to its top gives its bottom."""
    top = 1 + 2**-23
    draws = torch.empty(64, dtype=torch.float32).uniform_(1, top, generator=torch.Generator())
    return 0 if draws.max() == top else EXCLUDES_HIGH
