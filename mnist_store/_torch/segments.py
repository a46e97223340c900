"""Neighbouring steps that run as one call to C, and the images that go in and come out."""

import math
import sys
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.autograd import forward_ad

from mnist_store import _kernel
from mnist_store._base.threads import cores
from mnist_store._rows.base import Array, Indices
from mnist_store._torch.steps.nodes import Form, Node

# Pillow crops or shrinks a larger photograph in less time than handing it over would take.
MOST_AREA = 2**19
_CHANNELS = {"L": 1, "RGB": 3}
_MODES = {1: "L", 3: "RGB"}
_LEAST_BYTES_A_THREAD = 2**20
_GENERATOR = torch.default_generator
_transform_one: Any = getattr(_kernel.native, "transform_one", None)


class Segment:
    """Compiled steps. They read a source: an array of images, bytes, or one tensor."""

    def __init__(self, node: Node, stop: int, generator: torch.Generator = _GENERATOR) -> None:
        self._generator = generator
        self.handle, self.made, self.stop = node.handle, node.made, stop
        self.makes_tensor = self.made.is_tensor
        self.shape = self.made.channels, self.made.height, self.made.width
        self.nbytes = math.prod(self.shape) * (4 if self.made.is_float else 1)
        # Segments run only while the default type is float32, and naming it takes time.
        self.empty = torch.empty if self.made.is_float else partial(torch.empty, dtype=torch.uint8)
        self._subclass = _tv_image() if self.made.kind == "tv_image" else None

    def run(self, source: Any, row: int = 0) -> Any:
        """One image, in memory of its own."""
        if not self.makes_tensor:
            pixels = _transform_one(self.handle, source, row, self._generator, None)
            channels, height, width = self.shape
            return Image.frombytes(_MODES[channels], (width, height), pixels)
        image = _transform_one(self.handle, source, row, self._generator, self.empty(*self.shape))
        return image if self._subclass is None else image.as_subclass(self._subclass)

    def samples(self, batch: torch.Tensor) -> Sequence[torch.Tensor]:
        """The images of a batch as views of it, with the type that `run` gives them."""
        images = batch.unbind()
        if self._subclass is None:
            return images
        return [image.as_subclass(self._subclass) for image in images]


def run_many(
    parts: Sequence[tuple[Segment, Any]], owners: Indices | None, rows: Indices
) -> torch.Tensor:
    """Image `n` is row `rows[n]` of the source in `parts[owners[n]]`. They draw in that order."""
    first = parts[0][0]
    batch: torch.Tensor = first.empty(len(rows), *first.shape)
    threads = len(rows) * first.nbytes // _LEAST_BYTES_A_THREAD
    if threads > 1:
        threads = min(threads, torch.get_num_threads())
    _kernel.native.transform_many(
        tuple([(segment.handle, source) for segment, source in parts]),
        b"" if owners is None else owners,
        rows,
        _GENERATOR,
        batch,
        min(threads, cores()) if threads > 1 else 1,
    )
    return batch


def _tv_image() -> Any:
    return getattr(sys.modules.get("torchvision.tv_tensors"), "Image", None)


def form_of(image: Any) -> tuple[Any, ...] | None:
    """The fields of an image's `Form`, if C can read it. A plain tuple is quicker to make."""
    kind = type(image)
    if isinstance(image, Image.Image):
        channels, (width, height) = _CHANNELS.get(image.mode), image.size
        is_plain = kind is Image.Image or kind.__module__.startswith("PIL.")
        return ("picture", False, channels, height, width) if channels and is_plain else None
    if kind is torch.Tensor:
        return _tensor_form("tensor", image)
    if kind is np.ndarray:
        if image.dtype != np.uint8 or image.ndim not in (2, 3):
            return None
        return "array", False, image.shape[2] if image.ndim == 3 else 1, *image.shape[:2]
    if kind is _tv_image():
        return _tensor_form("tv_image", image.as_subclass(torch.Tensor))
    return None


def _tensor_form(kind: str, image: torch.Tensor) -> tuple[Any, ...] | None:
    is_float = image.dtype is torch.float32
    if not (is_float or image.dtype is torch.uint8) or image.ndim != 3 or not image.is_cpu:
        return None
    if image.requires_grad or image.is_nested or torch.jit.is_tracing():  # type: ignore[attr-defined,no-untyped-call,unused-ignore]
        return None
    if forward_ad._current_level >= 0:  # it may carry a tangent
        return None
    try:
        image.data_ptr()
    except RuntimeError:  # it is sparse, or inside `vmap`
        return None
    return kind, is_float, *image.shape


def is_readable(form: Form) -> bool:
    return form.channels in _MODES and 0 < form.height * form.width <= MOST_AREA


def source_of(image: Any, kind: str) -> Any:
    if kind == "picture":
        return _pixels_of(image)
    if kind == "array":
        return channels_last(image[np.newaxis])
    tensor = image.as_subclass(torch.Tensor) if kind == "tv_image" else image
    if tensor.is_contiguous():
        return tensor
    # Decoded bytes have their channels last, and C reorders them much faster than PyTorch.
    # `numpy()` would leave the caller's tensor unable to be resized.
    if tensor.dtype is torch.uint8:
        return np.from_dlpack(tensor).transpose(1, 2, 0)[np.newaxis]
    return tensor.contiguous()


def _pixels_of(picture: Any) -> Any:
    """Pillow's export to Arrow takes no copy. A grey image may borrow memory, and is not safe."""
    if picture.mode == "RGB" and _exports_plain_rows():
        try:
            return picture.__arrow_c_array__()[1]
        except ValueError:  # it lies in several blocks
            pass
    return picture.tobytes()


@cache
def _exports_plain_rows() -> bool:
    """Older versions have no such export, and a setting of Pillow's can pad its rows."""
    alignment: int = vars(Image)["core"].get_alignment()
    return hasattr(Image.Image, "__arrow_c_array__") and alignment == 1


def channels_last(images: Array) -> Array:
    """Images as `(rows, height, width, channels)`, if grey ones lack the last."""
    return images[..., np.newaxis] if images.ndim == 3 else images
