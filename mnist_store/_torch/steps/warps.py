"""Rotations, affine warps and perspectives."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch

from mnist_store._torch.steps import arguments, nodes
from mnist_store._torch.steps.arguments import Filter, bounds, require
from mnist_store._torch.steps.nodes import Form, Kind, Node, chance, node

_UNCHANGED = {"angle": 0, "shift_x": 0, "shift_y": 0, "scale": 1, "shear_x": 0, "shear_y": 0}
# PyTorch multiplies the grid of a smaller image in a loop of its own, not by BLAS.
_LEAST_BLAS_AREA = 67


def random_rotation(step: Any, form: Form) -> Node:
    require(not step.expand, "expand=True gives each image its own size")
    return affine(step, form, Kind.ROTATE, step.center, angle=bounds(step.degrees))


def random_affine(step: Any, form: Form) -> Node:
    ranges = {"angle": bounds(step.degrees)}
    if step.translate is not None:
        across, down = step.translate[0] * form.width, step.translate[1] * form.height
        ranges |= {"shift_x": bounds((-across, across)), "shift_y": bounds((-down, down))}
    if step.scale is not None:
        ranges["scale"] = bounds(step.scale)
        require(ranges["scale"][0] > 0)
    if step.shear is not None:
        ranges["shear_x"] = bounds(step.shear[:2])
        if len(step.shear) == 4:
            ranges["shear_y"] = bounds(step.shear[2:])
    return affine(step, form, Kind.AFFINE, step.center, **ranges)


def affine(
    step: Any, form: Form, kind: Kind, centre: Sequence[float] | None, **amounts: Any
) -> Node:
    """Each amount is a number, or a list that is the range to draw it from."""
    numbers, drawn = [], 0
    for place, (name, unchanged) in enumerate(_UNCHANGED.items()):
        amount = amounts.get(name, unchanged)
        if isinstance(amount, list):
            numbers += amount
            drawn |= 1 << place
        else:
            numbers += [amount, amount]
    middle = form.width / 2, form.height / 2
    x, y = middle if centre is None else centre
    if form.is_tensor:  # whose coordinates count from the middle
        x, y = x - middle[0], y - middle[1]
    return _warp(step, form, kind, [*numbers, drawn, x, y])


def random_perspective(step: Any, form: Form) -> Node:
    require(0 <= step.distortion_scale <= 1)
    is_smooth = arguments.interpolation(step) >= Filter.BILINEAR
    require(is_smooth or not form.is_tensor, "C has that interpolation only for Pillow images")
    places = [int(step.distortion_scale * (side // 2)) + 1 for side in (form.width, form.height)]
    right, bottom = form.width - 1, form.height - 1
    corners = np.array([(0, 0), (right, 0), (right, bottom), (0, bottom)], np.float64)
    solve = partial(_perspective_matrix, corners)
    return chance(form, step.p, _warp(step, form, Kind.PERSPECTIVE, places, [solve]))


def _perspective_matrix(old: Any, *moved: int) -> list[float]:
    """By the solver that torchvision uses, whose rounding shows in the pixels."""
    new = np.array(moved, np.float64).reshape(4, 2)
    system = np.zeros((4, 2, 8))
    system[:, 0, 0:2] = system[:, 1, 3:5] = new
    system[:, 0, 2] = system[:, 1, 5] = 1
    system[:, :, 6:] = 0 - old[:, :, np.newaxis] * new[:, np.newaxis]
    given = torch.from_numpy(system.reshape(8, 8)), torch.from_numpy(old.reshape(8))
    solution: list[float] = torch.linalg.lstsq(*given, driver="gels").solution.float().tolist()
    return solution


def _warp(
    step: Any, form: Form, kind: Kind, numbers: list[Any], callbacks: Sequence[Any] = ()
) -> Node:
    chosen, fill = arguments.interpolation(step), arguments.fill_of(step)
    require(chosen in (Filter.NEAREST, Filter.BILINEAR, Filter.BICUBIC))
    flags = 0
    if form.is_tensor:
        require(chosen is not Filter.BICUBIC)
        if fill is not None:
            flags = nodes.IS_MASKED
        if chosen is Filter.NEAREST:
            require(form.height * form.width >= _LEAST_BLAS_AREA, "the image is tiny")
            flags |= _grid_flags()
    return node(
        kind,
        form,
        is_v2=step.is_v2,
        mode=chosen,
        flags=flags,
        numbers=numbers,
        fill=arguments.pixel(fill, form),
        callbacks=callbacks,
        is_exact=chosen is Filter.NEAREST or not form.is_tensor,
    )


@cache
def _grid_flags() -> int:
    """How this CPU's BLAS rounds the product that is torchvision's grid."""
    rng = np.random.default_rng(0)
    points, matrix = rng.random((1, 520, 3), np.float32), rng.random((1, 2, 3), np.float32)
    points[..., 2] = 1
    found = torch.from_numpy(points).bmm(torch.from_numpy(matrix).transpose(1, 2))[0].numpy()
    (x, y), (along, down, origin) = points[0].T[:2, :, np.newaxis], matrix[0].T
    if np.array_equal(found, x * along + y * down + origin):
        return 0
    fused = (x * along + y.astype(np.float64) * down).astype(np.float32) + origin
    require(np.array_equal(found, fused), "this CPU's BLAS rounds its grid in another way")
    return nodes.FUSES_GRID
