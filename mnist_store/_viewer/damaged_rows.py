"""Reading around damage, so that one bad chunk hides nothing else."""

import numpy as np

from mnist_store._base.errors import CorruptDataError
from mnist_store._base.text import row_ranges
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
        noise = np.random.default_rng(row).integers(most, size=(1, *self.shape[1:]))
        return noise.astype(self.dtype)

    def stage(self, indices: Indices) -> Rows:
        return ArrayRows(self.take(indices))


def salvaged(table: Table) -> Table:
    return table.with_columns({name: Salvaged(rows) for name, rows in table.columns.items()})


def lost_rows(table: Table) -> set[int]:
    """Of a salvaged table, as far as it has been read."""
    return set().union(
        *(rows.lost for rows in table.columns.values() if isinstance(rows, Salvaged))
    )


def unreadable(rows: set[int]) -> str:
    return f"{row_ranges(range(row, row + 1) for row in sorted(rows))} cannot be read"
