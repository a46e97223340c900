"""The weights of rows for random draws, from the option `weights=`."""

import hashlib
from typing import Any

import numpy as np

from mnist_store._rows.base import Array
from mnist_store._table.subsets import numbered
from mnist_store._table.table import Table
from mnist_store._table.user_arrays import as_rows


def running_totals(table: Table, weights: Any) -> Array:
    """The cumulative weights. They are added in order, which rounds alike on every machine."""
    if not len(table):
        raise ValueError("there are no rows to draw from.")
    if weights is None:
        values = np.ones(len(table))
    elif isinstance(weights, str):
        if weights != "balanced":
            raise ValueError(f'weights is "balanced" or a number for each row, not {weights!r}.')
        codes, sizes = numbered(table.class_labels('weights="balanced"'))
        values = (1 / sizes)[codes]
    else:
        rows = as_rows("weights", weights)
        if rows.shape not in ((len(table),), (len(table), 1)):
            raise ValueError(
                f"weights has shape {rows.shape}, and there are {len(table):,} rows. Give each one."
            )
        values = rows.span(0, len(rows)).astype(np.float64).reshape(-1)
    wrong = ~(np.isfinite(values) & (values >= 0))
    if wrong.any():
        row = int(wrong.argmax())
        raise ValueError(
            f"weights must be finite and not negative, and row {row:,} has {values[row]}."
        )
    if not values.any():
        raise ValueError("all weights are zero, so no row can be drawn.")
    values /= values.max()
    return np.cumsum(values, out=values)


def digest(totals: Array) -> str:
    return hashlib.sha256(totals.astype("<f8", copy=False).data).hexdigest()[:16]
