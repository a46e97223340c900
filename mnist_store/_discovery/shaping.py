"""What is done to a table once its columns are chosen: checks, shapes, and its own splits."""

import math

import numpy as np

from mnist_store._base.checks import square_side
from mnist_store._base.errors import FormatError
from mnist_store._discovery.plan import Offer, check_shapes
from mnist_store._formats import names
from mnist_store._formats.contents import Asked
from mnist_store._ops.views import MoveAxis
from mnist_store._rows.base import Rows, same_values
from mnist_store._table import images
from mnist_store._table.splitting import numbered
from mnist_store._table.table import Table

_MOST_SPLITS = 16


def check_pair(
    images: Offer, image_rows: Rows, labels: Offer | None, label_rows: Rows | None
) -> None:
    check_shapes(images, labels)
    if (
        labels
        and label_rows
        and len(labels.shape) >= 3
        and label_rows.nbytes
        and same_values(image_rows, label_rows)
    ):
        raise FormatError(
            f"{labels.where} holds the same images as {images.where}, not labels. Get the labels."
        )


def tidied(table: Table, wanted: tuple[int, ...] | None) -> Table:
    """Pictures as `(height, width)` or `(height, width, channels)`."""
    shape = table.image_shape
    if wanted is not None and (len(shape) == 1 or shape == wanted):
        return table
    if len(shape) == 1 and (side := square_side(shape[0])):
        return images.reshape(table, (side, side))
    if len(shape) == 3 and table.channel_axis is not None and shape[table.channel_axis] == 1:
        return images.reshape(table, shape[1:] if table.channel_axis == 0 else shape[:2])
    return (
        images.apply(table, MoveAxis(1, 3))
        if len(shape) == 3 and table.channel_axis == 0
        else table
    )


def shaped(table: Table, asked: Asked, is_decoded: bool, where: str) -> Table:
    if asked.shape is not None:
        if math.prod(asked.shape) != math.prod(table.image_shape):
            raise FormatError(
                f"{where} has images of shape {table.image_shape}, which shape={asked.shape} does "
                "not hold. To change their size, pass size= (--size)."
            )
        table = images.reshape(table, asked.shape)
    if is_decoded:
        return table
    if asked.size is not None:
        table = images.resize(table, asked.size)
    return with_channels(table, asked.channels)


def with_channels(table: Table, channels: int | None) -> Table:
    """Arrays are shown as they are stored, so an option that cannot apply must not pass quietly."""
    axis = table.channel_axis
    count = 1 if axis is None else table.image_shape[axis]
    if channels not in (None, count) and table.image_shape[2:] != (channels,):
        raise ValueError(
            f"the images have shape {table.image_shape}, and channels= converts only pictures. "
            "Leave it out, and use to_rgb() or map()."
        )
    return table


def by_split_column(table: Table, column: str) -> dict[str, Table]:
    """Nothing, unless the column's values include a split's usual name."""
    rows = table.columns[column]
    codes, sizes = numbered(rows)
    if not rows.is_text or len(sizes) > _MOST_SPLITS:
        return {}
    values = [str(rows.row(int(np.argmax(codes == code)))) for code in range(len(sizes))]
    splits = np.array(list(names.as_splits(values).values()))
    rest = table.with_columns({column: None})
    return {
        split: rest.select(np.flatnonzero((splits == split)[codes]))
        for split in dict.fromkeys(splits.tolist())
    }
