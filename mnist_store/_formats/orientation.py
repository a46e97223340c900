"""Which axis of a scientific file's array counts the rows: the first, or as in MATLAB the last."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from mnist_store._base.advice import advice, doubt
from mnist_store._base.checks import square_side
from mnist_store._base.progress import LONG_JOB_BYTES, progress_bar
from mnist_store._formats import names, pixels
from mnist_store._formats.contents import Layout, usual_layout
from mnist_store._formats.spool import Spool
from mnist_store._rows.base import PIECE_BYTES, Array
from mnist_store._rows.memory import ArrayRows

Shape = tuple[int, ...]
_MOST_SLAB_BYTES = 2**27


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
            axis, is_sure = _row_axis(key, shapes, shape, is_matlab)
            if not is_sure and (shown := _rougher_end(variable)) is not None:
                axis, is_sure = shown, True
            row_shape = () if _is_vector(variable.shape) else _without(variable.shape, axis)
            spool.contents.layouts[key] = _layout(row_shape, is_matlab)
            if not is_sure:
                guess = (
                    f"{spool.source}:{key} has shape {variable.shape}, and its rows could lie "
                    f"along either end. It is read as {variable.shape[axis]:,} rows."
                )
                either = (_without(variable.shape, end) for end in (0, len(variable.shape) - 1))
                calls = (advice("If that is one image's", shape=_as_picture(s)) for s in either)
                spool.contents.doubt(doubt(guess, *calls), key)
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


def _rougher_end(variable: Variable) -> int | None:
    """One image differs from the next more than a pixel does from its neighbour."""
    last = len(variable.shape) - 1
    most = max(2, int(2 ** (20 / len(variable.shape))))
    middle = tuple(slice(max(0, (n - most) // 2), (n + most) // 2) for n in variable.shape)
    sample = variable.read(middle)
    if sample.dtype.kind not in "biuf":
        return None
    along_first, along_last = pixels.roughness(sample, 0), pixels.roughness(sample, last)
    if pixels.is_clearly_smoother(along_first, along_last):
        return last
    return 0 if pixels.is_clearly_smoother(along_last, along_first) else None


def _slab_rows(variable: Variable, axis: int, row_bytes: int) -> int:
    """Whole chunks, so that none is decoded twice, unless those are too large."""
    unit, row_bytes = variable.chunks[axis] if variable.chunks else 1, max(1, row_bytes)
    whole_chunks = unit * max(1, PIECE_BYTES // (unit * row_bytes))
    return max(1, min(whole_chunks, _MOST_SLAB_BYTES // row_bytes))


def _row_axis(
    key: str, shapes: Mapping[str, Shape], image: Shape | None, is_matlab: bool
) -> tuple[int, bool]:
    """The end that is as long as the labels, or that leaves an image; and whether that is sure."""
    shape, name = shapes[key], names.parse(key)
    if _is_vector(shape):
        return shape.index(max(shape, key=lambda size: size != 1)), True
    ends = (0, len(shape) - 1)
    if image is not None:
        fitting = [axis for axis in ends if math.prod(_without(shape, axis)) == math.prod(image)]
        if fitting:
            return min(fitting, key=lambda axis: _without(shape, axis) != image), True
    others = [(names.parse(other), sizes) for other, sizes in shapes.items() if other != key]
    near = [(other, sizes) for other, sizes in others if other.split == name.split]
    if name.role == "labels":
        lengths = {sizes[end] for other, sizes in near if not other.is_byproduct for end in (0, -1)}
    else:
        lengths = {max(sizes) for other, sizes in near if other.role == "labels"}
    if len(fitting := [axis for axis in ends if shape[axis] in lengths]) == 1:
        return fitting[0], True
    first, last = (_looks_like_an_image(_without(shape, axis)) for axis in ends)
    if last and not first:
        return ends[1], is_matlab
    return 0, first != last or not is_matlab or name.role == "labels" or name.is_byproduct


def _is_vector(shape: Shape) -> bool:
    return len(shape) <= 2 and sum(size != 1 for size in shape) <= 1


def _without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


def _looks_like_an_image(shape: Shape) -> bool:
    if len(shape) == 1:
        return shape[0] >= 16 and any(square_side(shape[0], channels) for channels in (1, 3))
    sides = [size for size in shape if size > 4]
    return len(sides) == 2 and sides[0] == sides[1] and min(shape[1:-1], default=5) > 4
