"""Runs one transform's steps on one image: in C where it can, and else by calling them."""

from typing import Any

import torch
from torch.nn.modules import module as torch_module

from mnist_store import _kernel
from mnist_store._torch.plans import plan_for
from mnist_store._torch.segments import Segment, form_of, source_of
from mnist_store._torch.steps.settings import Other, Stock, read_steps
from mnist_store._torch.watches import Watches, is_unchanged


class Cached:
    """A value that is rebuilt when it is missing, so its pickles and deep copies are `None`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


class Runner(Cached):
    """Runs a list of steps. It is valid only while `is_unchanged(runner.watches)`."""

    def __init__(self, transforms: Any) -> None:
        self.transforms, self.watches = transforms, Watches.none()
        try:
            pairs = read_steps(transforms, self.watches)
        except TypeError as error:
            pairs = [(_InTurn(transforms), Other(str(error)))]
        if obstacle := _obstacle(self.watches):
            pairs = [(step, Other(obstacle)) for step, _ in pairs]
        self.steps = [step for step, _ in pairs]
        self.plan = plan_for(tuple([settings for _, settings in pairs]))
        self._is_stock = [isinstance(settings, Stock) for _, settings in pairs]
        self.is_all_stock = all(self._is_stock)

    def run(self, image: Any, start: int = 0) -> Any:
        """The steps from `start` on."""
        place, count, segments = start, len(self.steps), self.plan.segments
        while place < count:
            # A step of the user's may have changed those that follow it.
            is_stock = self._is_stock[place] and (place == start or is_unchanged(self.watches))
            form = form_of(image) if is_stock else None
            segment = None
            if form is not None:
                segment = segments[place].get(form) or self.plan.segment_at(place, form)
            if form is None or segment is None:
                image, place = self.steps[place](image), place + 1
                continue
            made = segment.run(source_of(image, form[0]))
            if not segment.makes_tensor and form[0] == "picture":
                made.info.update(image.info)
            image, place = made, segment.stop
        return image

    def first_segment(self, form: tuple[Any, ...]) -> Segment | None:
        return self.plan.segment_at(0, form) if self.steps and self._is_stock[0] else None

    def whole_segment(self, form: tuple[Any, ...]) -> Segment | None:
        """The segment that does all the steps and makes a tensor, if there is one."""
        segment = self.first_segment(form)
        is_whole = segment and segment.stop == len(self.steps) and segment.makes_tensor
        return segment if is_whole else None


def current_runner(runner: Runner | None, transform: Any) -> Runner:
    """For a dataset's `transform`, which may be `None`: the same runner if it is still valid."""
    wanted = () if transform is None else (transform,)
    if runner is None or len(runner.transforms) != len(wanted):
        return Runner(wanted)
    is_same = transform is None or runner.transforms[0] is transform
    return runner if is_same and is_unchanged(runner.watches) else Runner(wanted)


class _InTurn:
    def __init__(self, transforms: Any) -> None:
        self._transforms = transforms

    def __call__(self, image: Any) -> Any:
        for step in self._transforms:
            image = step(image)
        return image


def _obstacle(watches: Watches) -> str | None:
    """What, if anything, makes every step run otherwise than in C."""
    hooks = torch_module._global_forward_hooks, torch_module._global_forward_pre_hooks
    for table in hooks:
        watches.add_dict(table)
    dtype = watches.add_call(torch.get_default_dtype)
    modes = watches.add_call(torch._C._len_torch_function_stack)
    if _kernel.native is None:
        return "mnist-store was installed without a C compiler"
    if dtype is not torch.float32:
        return "PyTorch's default type is not float32"
    if modes:
        return "a default device, or another mode of PyTorch's, is set"
    return "there is a hook on all modules" if any(hooks) else None
