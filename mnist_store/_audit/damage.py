"""Rows that cannot be read: finding them, and numbering findings as if they were there."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mnist_store._audit.findings import Findings, Ranked
from mnist_store._base.errors import CorruptDataError
from mnist_store._base.progress import Advance
from mnist_store._rows.base import PIECE_BYTES, Array, Rows
from mnist_store._rows.chunked import ChunkedRows
from mnist_store._table.table import Table


def readable_rows(table: Table, advance: Advance) -> Array:
    """A mask of the rows that every column can give."""
    is_readable = np.ones(len(table), bool)
    for rows in table.columns.values():
        # A chunk fails as a whole, so there is no need to try each of its rows.
        unit = rows.chunk_rows if isinstance(rows, ChunkedRows) else 1
        step = max(1, rows.rows_in(PIECE_BYTES) // unit) * unit
        for start in range(0, len(rows), step):
            piece = range(start, min(start + step, len(rows)))
            for run in _failing(rows, piece, unit):
                is_readable[run.start : run.stop] = False
            advance(len(piece) * rows.row_bytes)
    return is_readable


def _failing(rows: Rows, run: range, unit: int) -> Iterator[range]:
    try:
        rows.gather(np.arange(run.start, run.stop))
        return
    except CorruptDataError:
        middle = -(-len(run) // unit) // 2 * unit
    if middle:
        yield from _failing(rows, run[:middle], unit)
        yield from _failing(rows, run[middle:], unit)
    else:
        yield run


def renumbered(found: Findings, masks: list[Array]) -> Findings:
    """Findings among the readable rows of each split, by their numbers among all rows."""
    is_readable = np.concatenate(masks)
    rows = np.flatnonzero(is_readable)

    def pairs(ranked: Ranked) -> Ranked:
        return Ranked(rows[ranked.rows], ranked.scores, rows[ranked.others])

    return replace(
        found,
        starts=np.cumsum([0, *map(len, masks)]),
        members=rows[found.members],
        blank=rows[found.blank],
        doubtful=found.doubtful._replace(rows=rows[found.doubtful.rows]),
        outliers=pairs(found.outliers),
        similar=pairs(found.similar),
        unreadable=np.flatnonzero(~is_readable),
    )
