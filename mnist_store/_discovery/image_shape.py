"""From stored rows to pictures: `shape=`, `order=`, `size=`, and which order is smoothest."""

import math

from mnist_store._base.advice import ChoiceError, Notice, advice, notice
from mnist_store._base.checks import square_side
from mnist_store._base.errors import FormatError, warn
from mnist_store._base.text import dimensions
from mnist_store._formats import pixels
from mnist_store._formats.contents import BY_COLUMNS, BY_PLANES, BY_ROWS, Layout
from mnist_store._formats.pictures.masks import is_mask_name
from mnist_store._rows.base import Rows
from mnist_store._table import images
from mnist_store._table.table import Table
from mnist_store._transforms.fits import Fit, Size
from mnist_store._transforms.views import Arrange

Shape = tuple[int, ...]
_MOST_CHANNELS = 4

# Anything narrower is likelier a list of boxes or points.
_SHORTEST_MASK_SIDE = 6


def arranged(
    table: Table, layout: Layout, shape: Shape | None, order: str | None, where: str
) -> Table:
    """What `shape` and `order` leave unsaid is as the format has it, and else by rows."""
    shape = shape or layout.shape
    if not shape and order:
        shape = _picture_shape(table, where)
    if not shape:
        return table
    _check_size(table.image_shape, shape, where)
    if order not in (None, *_possible_orders(shape)):
        raise FormatError(f"order={order!r} cannot give {where} the shape {shape}.")
    order = order or (layout.order if shape == layout.shape else None)
    if order in (None, BY_ROWS):
        return images.reshape(table, shape)
    return images.apply(table, _step(shape, order), channels=None)


def guess_order(
    rows: Rows, layout: Layout, shape: Shape | None, where: str
) -> tuple[str | None, list[Notice]]:
    """The order in which flat rows are the smoothest pictures, if nothing else gives one."""
    shape = shape or layout.shape
    if shape is None or shape == rows.shape[1:] or (layout.order and shape == layout.shape):
        return None, []
    _check_size(rows.shape[1:], shape, where)
    order, is_sure = _smoothest(rows, shape)
    if not layout.may_be_by_columns:
        return None if order == BY_ROWS else order, []
    if is_sure:
        return order, []
    text = (
        f"{where} holds flat pictures, which are read row by row. MATLAB's mostly lie column by "
        "column, and would then be on their sides."
    )
    return order, [notice(text, advice("If so", order=BY_COLUMNS), advice("If not", order=order))]


def _check_size(stored: Shape, shape: Shape, where: str) -> None:
    if math.prod(shape) != math.prod(stored):
        raise FormatError(
            f"{where} has images of shape {stored}, which shape={shape} does not hold. To change "
            "their size, pass size= (--size)."
        )


def _picture_shape(table: Table, where: str) -> Shape:
    stored = table.image_shape
    if len(stored) > 1:
        return (*stored[1:], stored[0]) if table.channel_axis == 0 else stored
    if side := square_side(stored[0]):
        return side, side
    if side := square_side(stored[0], 3):
        return side, side, 3
    raise ChoiceError(f"{where} has rows of {stored[0]:,} values, so order= needs shape= too.")


def _possible_orders(shape: Shape) -> tuple[str, ...]:
    if len(shape) == 3 and shape[2] <= _MOST_CHANNELS:
        return BY_ROWS, BY_PLANES, BY_COLUMNS
    return (BY_ROWS, BY_COLUMNS) if len(shape) > 1 else (BY_ROWS,)


def _step(shape: Shape, order: str) -> Arrange:
    axes = range(len(shape))
    slowest_first = {BY_ROWS: axes, BY_COLUMNS: axes[::-1], BY_PLANES: (2, 0, 1)}[order]
    return Arrange(shape, tuple(slowest_first))


def _smoothest(rows: Rows, shape: Shape) -> tuple[str, bool]:
    """The order that is clearly best, or else the first; and whether a transpose is ruled out."""
    orders = _possible_orders(shape)
    is_picture = len(shape) == 2 or BY_PLANES in orders
    if not is_picture or not len(rows) or (len(shape) == 2 and shape[0] == shape[1]):
        return BY_ROWS, not is_picture
    sample = rows.span(0, min(len(rows), pixels.SAMPLE_ROWS))
    costs = {order: pixels.roughness(_step(shape, order)(sample), 1, 2) for order in orders}
    winner = BY_ROWS
    for order in orders:
        if pixels.is_clearly_smoother(costs[order], costs[winner]):
            winner = order
    rival = costs[BY_ROWS if winner == BY_COLUMNS else BY_COLUMNS]
    return winner, pixels.is_clearly_smoother(costs[winner], rival)


def resized(
    table: Table,
    size: Size | None,
    fit: Fit | None,
    channels: int | None,
    *,
    is_decoded: bool = False,
) -> Table:
    """Arrays are shown as they are stored, so an option that cannot apply must not pass quietly."""
    if size is not None and is_decoded:  # pictures are fitted as they are decoded
        images.check_masks_can_follow(table, fit)
        _warn_of_unfitted_masks(table, size)
    elif size is not None:
        table = images.resize(table, size, fit)
    axis = table.channel_axis
    count = 1 if axis is None else table.image_shape[axis]
    if channels not in (None, count) and table.image_shape[2:] != (channels,):
        raise ValueError(
            f"the images have shape {table.image_shape}, and channels= converts only pictures. "
            "Leave it out, and use to_rgb() or map()."
        )
    return table


def _warn_of_unfitted_masks(table: Table, size: Size) -> None:
    """Arrays beside pictures cannot follow them, as the pictures' old sizes are not kept."""
    for name, rows in table.columns.items():
        sides = rows.shape[1:3]
        is_mask = is_mask_name(name) and len(sides) == 2 and min(sides) >= _SHORTEST_MASK_SIDE
        if is_mask and sides != tuple(size):
            warn(
                f"size= changes the pictures, but not the array {name!r}, which stays "
                f"{dimensions(sides)}. If it holds masks, open without size=, and call resize()."
            )
