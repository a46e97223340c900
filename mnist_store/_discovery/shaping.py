"""From stored rows to pictures: `shape=`, `order=`, `size=`, and what the pixels settle."""

import math

from mnist_store._base.advice import ChoiceError, Doubt, advice, doubt
from mnist_store._base.checks import square_side
from mnist_store._base.errors import FormatError
from mnist_store._formats import pixels
from mnist_store._formats.contents import BY_COLUMNS, BY_PLANES, BY_ROWS, Asked, Layout
from mnist_store._ops.views import Arrange
from mnist_store._table import images
from mnist_store._table.table import Table

_MOST_CHANNELS = 4


def arranged(table: Table, layout: Layout, asked: Asked, where: str) -> tuple[Table, list[Doubt]]:
    stored = table.image_shape
    shape = asked.shape or layout.shape or (_picture_shape(table, where) if asked.order else None)
    if shape is None:
        return table, []
    if math.prod(shape) != math.prod(stored):
        raise FormatError(
            f"{where} has images of shape {stored}, which shape={shape} does not hold. To change "
            "their size, pass size= (--size)."
        )
    orders = _possible_orders(shape)
    if asked.order not in (None, *orders):
        raise FormatError(f"order={asked.order!r} cannot give {where} the shape {shape}.")
    order = asked.order or (layout.order if shape == layout.shape else None)
    doubts = []
    if order is None and shape != stored:
        order, is_sure = _smoothest(table, shape, orders)
        if layout.may_be_by_columns and not is_sure:
            guess = (
                f"{where} holds flat pictures, which are read row by row. MATLAB's mostly lie "
                "column by column, and would then be on their sides."
            )
            others = advice("If so", order=BY_COLUMNS), advice("If not", order=order)
            doubts.append(doubt(guess, *others))
    if order in (None, BY_ROWS):
        return images.reshape(table, shape), doubts
    return images.apply(table, _step(shape, order), channels=None), doubts


def _picture_shape(table: Table, where: str) -> tuple[int, ...]:
    stored = table.image_shape
    if len(stored) > 1:
        return (*stored[1:], stored[0]) if table.channel_axis == 0 else stored
    if side := square_side(stored[0]):
        return side, side
    if side := square_side(stored[0], 3):
        return side, side, 3
    raise ChoiceError(f"{where} has rows of {stored[0]:,} values, so order= needs shape= too.")


def _possible_orders(shape: tuple[int, ...]) -> tuple[str, ...]:
    if len(shape) == 3 and shape[2] <= _MOST_CHANNELS:
        return BY_ROWS, BY_PLANES, BY_COLUMNS
    return (BY_ROWS, BY_COLUMNS) if len(shape) > 1 else (BY_ROWS,)


def _step(shape: tuple[int, ...], order: str) -> Arrange:
    axes = range(len(shape))
    slowest_first = {BY_ROWS: axes, BY_COLUMNS: axes[::-1], BY_PLANES: (2, 0, 1)}[order]
    return Arrange(shape, tuple(slowest_first))


def _smoothest(table: Table, shape: tuple[int, ...], orders: tuple[str, ...]) -> tuple[str, bool]:
    """The order that is clearly best, or else the first; and whether a transpose is ruled out."""
    is_picture = len(shape) == 2 or BY_PLANES in orders
    if not is_picture or not len(table) or (len(shape) == 2 and shape[0] == shape[1]):
        return BY_ROWS, not is_picture
    sample = table.images.span(0, min(len(table), pixels.SAMPLE_ROWS))
    costs = {order: pixels.roughness(_step(shape, order)(sample), 1, 2) for order in orders}
    winner = BY_ROWS
    for order in orders:
        if pixels.is_clearly_smoother(costs[order], costs[winner]):
            winner = order
    rival = costs[BY_ROWS if winner == BY_COLUMNS else BY_COLUMNS]
    return winner, pixels.is_clearly_smoother(costs[winner], rival)


def resized(table: Table, asked: Asked) -> Table:
    """Arrays are shown as they are stored, so an option that cannot apply must not pass quietly."""
    table = table if asked.size is None else images.resize(table, asked.size)
    axis = table.channel_axis
    count = 1 if axis is None else table.image_shape[axis]
    if asked.channels not in (None, count) and table.image_shape[2:] != (asked.channels,):
        raise ValueError(
            f"the images have shape {table.image_shape}, and channels= converts only pictures. "
            "Leave it out, and use to_rgb() or map()."
        )
    return table
