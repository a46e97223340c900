"""Reading around damage, so that one bad chunk hides nothing else."""

import numpy as np

from mnist_store._base.errors import CorruptDataError
from mnist_store._rows.base import Array, Indices, Rows
from mnist_store._rows.memory import ArrayRows
from mnist_store._table.table import Table


class Salvaged(Rows):
    """A row that cannot be read is noted, and stands as noise, which equals no other row."""

    def __init__(self, source: Rows) -> None:
        self.inputs, self.shape, self.dtype = (source,), source.shape, source.dtype
        self.lost: set[int] = set()

    def take(self, indices: Indices) -> Array:
        try:
            return self.inputs[0].gather(indices)
        except CorruptDataError:
            if len(indices) > 1:
                return np.concatenate([self.take(half) for half in np.array_split(indices, 2)])
        self.lost.add(row := int(indices[0]))
        most = 256 if self.row_bytes > 16 else 1
        return (
            np.random.default_rng(row).integers(most, size=(1, *self.shape[1:])).astype(self.dtype)
        )

    def stage(self, indices: Indices) -> Rows:
        return ArrayRows(self.take(indices))


def salvaged(table: Table) -> Table:
    return table.with_columns({name: Salvaged(rows) for name, rows in table.columns.items()})


def lost_rows(table: Table) -> list[range]:
    """Of a salvaged table, as far as it has been read."""
    lost = (rows.lost.copy() for rows in table.columns.values() if isinstance(rows, Salvaged))
    return as_ranges(set().union(*lost))


def as_ranges(rows: set[int]) -> list[range]:
    starts, lasts = (sorted(row for row in rows if row + step not in rows) for step in (-1, 1))
    return [range(start, last + 1) for start, last in zip(starts, lasts, strict=True)]
