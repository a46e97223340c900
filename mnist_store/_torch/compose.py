"""torchvision's two `Compose` classes, running their stock steps in C."""

from typing import Any

import torch
from torchvision import transforms
from torchvision.transforms import v2

from mnist_store._torch.aliases import DropIn
from mnist_store._torch.explanation import listing
from mnist_store._torch.runner import Runner
from mnist_store._torch.watches import is_unchanged


def _runner_of(compose: Any) -> Runner:
    """Scripts change their steps at any time, so each call asks whether they have."""
    state, steps = compose.__dict__, compose.transforms
    runner: Runner | None = state.get("_runner")
    if runner is None or runner.transforms is not steps or not is_unchanged(runner.watches):
        runner = state["_runner"] = Runner(steps)
    return runner


def _without_runner(state: Any) -> Any:
    """Hugging Face's caches go by a hash of the pickle, which use must therefore not change."""
    if not isinstance(state, dict):
        return state
    return {key: value for key, value in state.items() if key != "_runner"}


def _text(compose: Any) -> str:
    lines = "".join(f"    {line}\n" for line in listing(_runner_of(compose)))
    return f"{type(compose).__name__}(\n{lines})"


class Compose(DropIn, transforms.Compose):
    """torchvision's `Compose`, with the same results and draws. Its stock steps run in C.

    `print` says which do, and why any does not. Your own steps are called as ever.

    Args:
        transforms: The steps, in order.

    >>> from mnist_store.torch import transforms
    >>> print(transforms.Compose([transforms.ToTensor(), abs]))
    Compose(
        ToTensor()  # in C
        abs  # in Python: it is your own code
    )
    """

    def __call__(self, img: Any) -> Any:
        if torch.compiler.is_compiling():
            return super().__call__(img)
        return _runner_of(self).run(img)

    def __getstate__(self) -> Any:
        return _without_runner(super().__getstate__())

    def __repr__(self) -> str:
        return _text(self)


class ComposeV2(DropIn, v2.Compose):
    """torchvision's `v2.Compose`, with the same results and draws. Its stock steps run in C.

    That holds for one image. With masks, boxes or a batch, torchvision does the work.

    Args:
        transforms: The steps, in order.

    >>> from mnist_store.torch.transforms import v2
    >>> v2.Compose([v2.ToImage(), v2.RandomCrop(28, padding=4)])(digits[0][0]).shape
    torch.Size([1, 28, 28])
    """

    def forward(self, *inputs: Any) -> Any:
        if len(inputs) != 1 or torch.compiler.is_compiling():
            return super().forward(*inputs)
        return _runner_of(self).run(inputs[0])

    def __getstate__(self) -> Any:
        return _without_runner(super().__getstate__())

    def __repr__(self) -> str:
        return _text(self)


# Printouts and pickles name the public places.
ComposeV2.__name__ = ComposeV2.__qualname__ = "Compose"
Compose.__module__ = "mnist_store.torch.transforms"
ComposeV2.__module__ = "mnist_store.torch.transforms.v2"
