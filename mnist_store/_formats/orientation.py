"""Which axis of a scientific file's array counts the rows: the first, or as in MATLAB the last."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from mnist_store._base.advice import Notice, advice, notice
from mnist_store._base.checks import square_side
from mnist_store._base.progress import LONG_JOB_BYTES, progress_bar
from mnist_store._formats import names, pixels
from mnist_store._formats.contents import Layout, usual_layout
from mnist_store._formats.spool import Spool
from mnist_store._rows.base import PIECE_BYTES, Array
from mnist_store._rows.memory import ArrayRows

Shape = tuple[int, ...]
_MOST_SLAB_BYTES = 2**27
_MOST_CHANNELS = 4
_LEAST_DISORDER = 0.5
"""Of samples, even if they are sorted by class. The frames of a film have less."""


class Variable(NamedTuple):
    shape: Shape
    dtype: np.dtype[Any]
    read: Callable[[tuple[slice, ...]], Array]
    chunks: Shape | None = None
    offset: int | None = None
    """Where its values lie in the source itself, if they can be mapped there."""


def spool_rows(
    variables: Mapping[str, Variable], shape: Shape | None, is_matlab: bool, spool: Spool
) -> None:
    """Spool each array with its rows first."""
    shapes = {key: variable.shape for key, variable in variables.items()}
    sizes = {key: math.prod(shapes[key]) * variables[key].dtype.itemsize for key in variables}
    total = sum(sizes.values())
    with progress_bar(f"Reading {spool.source}", total, total >= LONG_JOB_BYTES) as advance:
        for key, variable in variables.items():
            axis, is_sure = _row_axis(key, variable, shapes, shape, is_matlab)
            row_shape = () if is_vector(variable.shape) else _without(variable.shape, axis)
            spool.contents.layouts[key] = _layout(row_shape, is_matlab)
            if not is_sure:
                spool.contents.add_notice(_either_end(key, axis, shapes, shape, spool.source), key)
            if variable.offset is not None and axis == 0 and row_shape:
                spool.declare(key, None, variable.shape, variable.dtype, offset=variable.offset)
                continue
            spool.check_room(sizes[key])
            length = variable.shape[axis]
            step = _slab_rows(variable, axis, sizes[key] // max(1, length))
            for first in range(0, max(1, length), step):
                part = (*[slice(None)] * axis, slice(first, first + step))
                slab = np.moveaxis(variable.read(part), axis, 0)
                spool.append(key, ArrayRows(slab.reshape(len(slab), *row_shape)).span(0, len(slab)))
                advance(slab.nbytes)
            if names.parse(key).role == "labels" or (is_matlab and not row_shape):
                spool.narrow(key)


def _layout(row_shape: Shape, is_matlab: bool) -> Layout:
    if not (is_matlab and len(row_shape) == 1):
        return usual_layout(row_shape)
    side = square_side(row_shape[0], 3)
    return Layout((side, side, 3) if side else usual_layout(row_shape).shape, None, True)


def _as_picture(row_shape: Shape) -> Shape:
    return usual_layout(row_shape).shape or row_shape


def _either_end(
    key: str, axis: int, shapes: Mapping[str, Shape], image: Shape | None, where: str
) -> Notice:
    shape = shapes[key]
    guess = (
        f"{where}:{key} has shape {shape}, and its rows could lie along either end. It is read as "
        f"{shape[axis]:,} rows"
    )
    either = [_as_picture(_without(shape, end)) for end in (0, len(shape) - 1)]
    # `shape=` speaks of the images alone, and cannot tell two ends apart that leave one shape.
    named = [other for other in shapes if names.parse(other).role == "images"]
    is_largest = math.prod(shape) == max(map(math.prod, shapes.values()))
    is_images = key in named if named else is_largest
    if is_images and image is None and either[0] != either[1]:
        return notice(f"{guess}.", *(advice("If that is one image's", shape=s) for s in either))
    return notice(
        f"{guess}, along the {'last' if axis else 'first'}. If that is wrong, load it yourself, "
        "move the axis with np.moveaxis, and use Dataset.from_arrays()."
    )


def _end_by_pixels(variable: Variable) -> int | None:
    """A pixel is like its neighbour, and an image is no more like the next than like any other."""
    last = len(variable.shape) - 1
    if variable.dtype.kind not in "biuf" or not all(variable.shape):
        return None
    most = max(2, int(2 ** (18 / len(variable.shape))))
    middle = tuple(slice(max(0, (n - most) // 2), (n + most) // 2) for n in variable.shape)
    sample = variable.read(middle)
    is_short = min(sample.shape[0], sample.shape[last]) <= _MOST_CHANNELS
    measure = pixels.roughness if is_short else pixels.disorder  # a few values have no order
    along = [measure(sample, axis) for axis in range(last + 1)]
    for end, other in ((0, last), (last, 0)):
        inner = [along[axis] for axis in range(1, last) if sample.shape[axis] > _MOST_CHANNELS]
        rivals = [along[other]] if is_short else [along[other], *inner]
        is_unordered = is_short or along[end] > _LEAST_DISORDER
        if is_unordered and all(pixels.is_clearly_smoother(rival, along[end]) for rival in rivals):
            return end
    return None


def _slab_rows(variable: Variable, axis: int, row_bytes: int) -> int:
    """Whole chunks, so that none is decoded twice, unless those are too large."""
    unit = variable.chunks[axis] if variable.chunks else 1
    row_bytes = max(1, row_bytes)
    whole_chunks = unit * max(1, PIECE_BYTES // (unit * row_bytes))
    return max(1, min(whole_chunks, _MOST_SLAB_BYTES // row_bytes))


def _row_axis(
    key: str, variable: Variable, shapes: Mapping[str, Shape], image: Shape | None, is_matlab: bool
) -> tuple[int, bool]:
    """The end along which the rows lie, and whether that is sure."""
    shape, name = variable.shape, names.parse(key)
    if is_vector(shape):
        return next((axis for axis, size in enumerate(shape) if size != 1), 0), True
    ends = (0, len(shape) - 1)
    for fitting in (_ends_by_image(shape, image), _ends_by_labels(key, shapes)):
        if len(fitting) == 1:
            return fitting[0], True
    first, last = (_looks_like_an_image(_without(shape, axis)) for axis in ends)
    if last and not first:
        shown = None if is_matlab else _end_by_pixels(variable)
        return (ends[1], is_matlab) if shown is None else (shown, True)
    if name.is_byproduct or (name.role == "labels" and len(shape) == 2):
        return 0, True
    is_open = first == last and (is_matlab or first) and name.role != "labels"
    may_be_stack = len(shape) > 2 and min(shape[0], shape[-1]) > _MOST_CHANNELS
    if not (is_open or may_be_stack):
        return 0, True
    shown = _end_by_pixels(variable)
    if shown is None:
        return 0, not is_open and (shape[0] != shape[-1] or name.role == "labels")
    return shown, shown == 0 or first == last


def _ends_by_image(shape: Shape, image: Shape | None) -> list[int]:
    """The end axes that leave an image of the shape that was asked for, or else of its size."""
    if image is None:
        return []
    rows = {axis: _without(shape, axis) for axis in (0, len(shape) - 1)}
    exact = [axis for axis, row in rows.items() if image in (row, _as_picture(row))]
    return exact or [axis for axis, row in rows.items() if math.prod(row) == math.prod(image)]


def _ends_by_labels(key: str, shapes: Mapping[str, Shape]) -> list[int]:
    """The end axes that are as long as the labels, or for labels, as an end of another array."""
    shape, name = shapes[key], names.parse(key)
    others = [(names.parse(other), sizes) for other, sizes in shapes.items() if other != key]
    near = [(other, sizes) for other, sizes in others if other.split == name.split]
    if name.role == "labels":
        lengths = {sizes[end] for other, sizes in near if not other.is_byproduct for end in (0, -1)}
    else:
        lengths = {max(sizes) for other, sizes in near if other.role == "labels"}
    return [axis for axis in (0, len(shape) - 1) if shape[axis] in lengths]


def is_vector(shape: Shape) -> bool:
    return len(shape) <= 2 and sum(size != 1 for size in shape) <= 1


def _without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


def _looks_like_an_image(shape: Shape) -> bool:
    if len(shape) == 1:
        return shape[0] >= 16 and any(square_side(shape[0], channels) for channels in (1, 3))
    sides = [size for size in shape if size > 4]
    return len(sides) == 2 and sides[0] == sides[1] and min(shape[1:-1], default=5) > 4
