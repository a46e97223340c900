"""How two columns or tables can differ. `diff` and `verify(against=)` each word the findings."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mnist_store._audit.duplicates import differ
from mnist_store._rows.base import PIECE_BYTES, Array, Rows
from mnist_store._table.table import Table


class ColumnMismatch(NamedTuple):
    """What differs between two columns, as far as that is known without reading them."""

    length: bool
    row_shape: bool
    row_size: bool
    """The number of values in a row, which flattening does not change."""
    dtype: bool
    text: bool
    """One has texts, and the other numbers."""


class ClassMismatch(NamedTuple):
    names: bool
    renumbered: list[str]
    """The names that both tables have, for different labels."""


def of_columns(first: Rows, second: Rows) -> ColumnMismatch:
    return ColumnMismatch(
        length=len(first) != len(second),
        row_shape=first.shape[1:] != second.shape[1:],
        row_size=math.prod(first.shape[1:]) != math.prod(second.shape[1:]),
        dtype=first.dtype != second.dtype,
        text=first.is_text != second.is_text,
    )


def of_classes(first: Table, second: Table) -> ClassMismatch:
    ours, theirs = first.names, second.names
    shared = set(ours.values()) & set(theirs.values())
    renumbered = [
        name for label, name in ours.items() if name in shared and theirs.get(label) != name
    ]
    return ClassMismatch(names=ours != theirs, renumbered=renumbered)


def unshared_columns(first: Mapping[str, Rows], second: Mapping[str, Rows]) -> set[str]:
    return first.keys() ^ second.keys()


def rows_per_piece(*columns: Rows) -> int:
    """How many rows to compare at a time, so that memory stays bounded."""
    return min(rows.rows_in(PIECE_BYTES) for rows in columns)


def unequal_rows(first: Array, second: Array) -> Array:
    """For each pair of rows, whether any value differs. Types and shapes are ignored."""
    count = len(first)
    is_unequal = differ(first.reshape(count, -1), second.reshape(count, -1))
    return np.asarray(is_unequal.any(axis=1))
