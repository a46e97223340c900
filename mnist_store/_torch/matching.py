"""A transform on a whole batch: runs of steps that we match in C, and the others between them."""

import copy
import sys
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from PIL import Image

from mnist_store._ops.augment.erasing import RandomErasing
from mnist_store._ops.matching import NoMatchError, Run, closing_views, flattened, name_of
from mnist_store._ops.pipeline import Pipeline
from mnist_store._ops.shuffling import derive
from mnist_store._ops.steps import Form, Mixer, PictureForm, Uniform
from mnist_store._rows.base import Array, Rows
from mnist_store._rows.memory import ArrayRows

_BYTES = np.dtype(np.uint8)


def random_key() -> int:
    """From PyTorch's generator, which differs between workers and moves on between epochs."""
    return int(torch.empty((), dtype=torch.int64).random_())


def as_picture(pixels: Array) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def is_all_torchvision(transform: Any) -> bool:
    """Whether no step is a user's own, which could move the channels."""
    return all(name_of(step) not in (None, "Lambda") for step in flattened(transform))


class Matcher:
    """It reads the transform anew for each batch, because scripts replace and change theirs."""

    def __init__(self) -> None:
        self._known: list[tuple[object, Pipeline | None]] = []

    def run(self, transform: Any, form: Form, rows: Rows, axis: int | None) -> Any:
        """What `transform` gives for each of these pictures of bytes: a list, or one tensor."""
        return self.run_steps([] if transform is None else flattened(transform), form, rows, axis)

    def run_steps(self, steps: list[Any], form: Form, rows: Rows, axis: int | None) -> Any:
        batch: tuple[Form, Rows, int | None] | None = form, rows, axis
        made: Any = None
        while batch is not None:
            run, pipeline = self._longest(steps, batch[0], batch[1].shape[1:], batch[2])
            if pipeline is not None:
                kind = type(made[0]) if isinstance(made, list) else torch.Tensor
                made = _ran(run, pipeline, batch[1])
                done, steps = steps[: run.length], steps[run.length :]
                made = as_after(done, made, kind) if steps else made
            elif made is None:
                made = _samples(batch[0], batch[1].span(0, len(rows)), batch[2])
            batch = None
            while steps and batch is None:
                made = _one_by_one(steps[0], made)
                steps = steps[1:]
                batch = _as_batch(made) if steps and name_of(steps[0]) else None
        return made

    def matched(self, steps: list[Any], shape: tuple[int, ...], axis: int | None) -> int:
        """How many steps, from the start, make one run over pictures."""
        return self._longest(steps, "picture", shape, axis)[0].length

    def describe(self, transform: Any, form: Form, shape: tuple[int, ...], axis: int | None) -> str:
        """After a step of the user's own, it is assumed that the images are of the same kind."""
        steps, parts = flattened(transform), []
        while steps:
            run, pipeline = self._longest(steps, form, shape, axis)
            count = 1 if pipeline is None else run.length
            how = "on the batch" if pipeline or _takes_batches(steps[0]) else "one by one"
            how = "compiled" if pipeline and pipeline.is_compiled else how
            names = (getattr(step, "__name__", type(step).__name__) for step in steps[:count])
            parts.append(f"{', '.join(names)} ({how})")
            if pipeline is not None:
                form, shape, axis = run.form, pipeline.picture_shape, pipeline.channel_axis
            steps = steps[count:]
        return "; ".join(parts)

    def _longest(
        self, steps: list[Any], form: Form, shape: tuple[int, ...], axis: int | None
    ) -> tuple[Run, Pipeline | None]:
        """From the start. Where we refuse a step's settings, torchvision has its own say."""
        runs = [Run(form)]
        with suppress(NoMatchError):
            for step in steps if form in ("picture", "bytes") else ():
                runs.append(runs[-1].extended(step))
        for run in reversed(runs[1:]):
            described = run, shape, axis
            found = next((known for known in self._known if known[0] == described), None)
            if found is None:
                kept = copy.deepcopy(run)  # which shares lists with the transform
                found = (kept, shape, axis), _pipeline(kept, shape, axis)
                self._known = [found, *self._known[:31]]
            if found[1] is not None:
                return run, found[1]
        return runs[0], None


def _pipeline(run: Run, shape: tuple[int, ...], axis: int | None) -> Pipeline | None:
    if any(isinstance(step, Mixer) for step in run.steps):
        return None
    try:
        closing = [] if run.form == "picture" else closing_views(run, axis)
        pipeline = Pipeline(shape, _BYTES, axis, run.steps, closing)
        for eraser in run.erasers:
            _erase(np.zeros((1, *pipeline.row_shape), np.float32), eraser, 0)
    except (TypeError, ValueError):
        return None
    counts = {np.size(values) for values in run.scaling}
    return pipeline if run.form == "picture" or counts <= {1, pipeline.row_shape[0]} else None


def _ran(run: Run, pipeline: Pipeline, rows: Rows) -> Any:
    key = random_key() if run.is_random else 0
    keys = [derive(key, number) for number in range(len(run.steps) + len(run.erasers))]
    made = pipeline.run(rows, pipeline.draw(np.arange(len(rows)), keys[: len(run.steps)]))
    for eraser, key in zip(run.erasers, keys[len(run.steps) :], strict=True):
        _erase(made, eraser, key)
    is_tensor = run.form != "picture"
    return torch.from_numpy(made) if is_tensor else _samples("picture", made, pipeline.channel_axis)


def _erase(batch: Array, step: RandomErasing, key: int) -> None:
    is_noise = isinstance(step.value, str)
    plain = RandomErasing(step.p, step.scale, step.ratio, 0 if is_noise else step.value)
    given = PictureForm(batch.shape[2], batch.shape[3], batch.shape[1], batch.dtype)
    boxes = plain._draw(Uniform(np.arange(len(batch)), key), given)
    rng, fill = np.random.default_rng(key) if is_noise else None, boxes.fill[:, None, None]
    for n, (top, left, height, width) in enumerate(boxes.draws.tolist()):
        if height:
            box = batch[n, :, top : top + height, left : left + width]
            box[:] = fill if rng is None else rng.standard_normal(box.shape, np.float32)


def as_after(steps: list[Any], images: Any, kind: type = torch.Tensor) -> Any:
    """With the type of tensor that these steps give, by which later ones may pick their work."""
    for step in steps:
        if name_of(step) == "ToImage":
            kind = sys.modules["torchvision.tv_tensors"].Image
        elif name_of(step) in ("ToPureTensor", "ToPILImage") or ".v2." not in type(step).__module__:
            kind = torch.Tensor
    is_typed = isinstance(images, torch.Tensor) and kind in _tensor_types()[1:]
    return [image.as_subclass(kind) for image in images] if is_typed else images


def _tensor_types() -> tuple[type, ...]:
    typed = sys.modules.get("torchvision.tv_tensors")
    return (torch.Tensor, typed.Image) if typed else (torch.Tensor,)


def _samples(form: Form, batch: Array, axis: int | None) -> list[Any]:
    if form != "picture":
        return list(torch.from_numpy(np.array(batch)).unbind())
    return [as_picture(pixels) for pixels in (np.moveaxis(batch, 1, 3) if axis == 0 else batch)]


def _takes_batches(step: Any) -> bool:
    return name_of(step) == "Normalize"


def _one_by_one(step: Any, images: Any) -> Any:
    is_plain = _takes_batches(step) and type(images[0]) is torch.Tensor and images[0].ndim == 3
    if is_plain and _are_alike(images, torch.Tensor):
        return step(torch.stack(list(images)))
    return [step(image) for image in images]


def _are_alike(images: Any, kind: type) -> bool:
    if kind is torch.Tensor:
        are_plain = all(
            type(image) in _tensor_types() and not image.requires_grad for image in images
        )
        return are_plain and len({(i.shape, i.dtype, i.device) for i in images}) == 1
    return all(isinstance(i, kind) for i in images) and len({(i.mode, i.size) for i in images}) == 1


def _as_batch(images: Any) -> tuple[Form, Rows, int | None] | None:
    """If they are all pictures of bytes, and of one shape."""
    first = images[0]
    if _are_alike(images, Image.Image) and first.mode in ("L", "RGB"):
        pixels = np.frombuffer(b"".join([image.tobytes() for image in images]), np.uint8)
        channels, axis = ((), None) if first.mode == "L" else ((3,), 2)
        return "picture", ArrayRows(pixels.reshape(-1, *first.size[::-1], *channels)), axis
    is_image = isinstance(first, torch.Tensor) and first.ndim == 3 and first.is_cpu
    if is_image and first.dtype is torch.uint8 and _are_alike(images, torch.Tensor):
        return "bytes", ArrayRows(torch.stack(list(images)).numpy()), 0
    return None
