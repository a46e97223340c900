"""Which rows of some splits show an image that others lack."""

from typing import NamedTuple

import numpy as np

from mnist_store._audit import duplicates
from mnist_store._base.progress import Advance
from mnist_store._rows.base import Array, Indices
from mnist_store._rows.joined import Joined
from mnist_store._table.table import Splits, Table


class NewRows(NamedTuple):
    rows: dict[str, Indices]
    """By split. Of equal images, only the first."""
    relabelled: int
    """How many of the others have another label than the image that they equal."""


def find(added: Splits, known: Splits, advance: Advance) -> NewRows:
    """It holds eight bytes for each known row. Hashes propose, and the pixels decide."""
    rows, relabelled = {}, 0
    for form in dict.fromkeys(map(_form, added.values())):
        new = {name: table for name, table in added.items() if _form(table) == form}
        new_hashes = np.concatenate([_hashes(table, advance) for table in new.values()])
        tables, hashes = [], []
        for table in known.values():
            if _form(table) == form:
                old_hashes = _hashes(table, advance)
                suspects = np.flatnonzero(np.isin(old_hashes, new_hashes))
                tables.append(table.select(suspects))
                hashes.append(old_hashes[suspects])
        start = sum(map(len, tables))
        tables += new.values()
        images = Joined([table.images for table in tables])
        equal, firsts = duplicates.equals(images, np.concatenate([*hashes, new_hashes]))
        is_repeat = (equal != firsts) & (equal >= start)
        repeats, firsts = equal[is_repeat], firsts[is_repeat]
        relabelled += _count_relabelled(tables, repeats, firsts)
        is_new = np.ones(len(images), bool)
        is_new[repeats] = False
        for name, table in new.items():
            rows[name] = np.flatnonzero(is_new[start : start + len(table)])
            start += len(table)
    return NewRows(rows, relabelled)


def _form(table: Table) -> tuple[object, ...]:
    return table.image_shape, table.images.dtype


def _hashes(table: Table, advance: Advance) -> Array:
    hashes = np.empty(len(table), np.uint64)
    duplicates.scan(table.images, table.channel_axis, hashes, advance)
    return hashes


def _count_relabelled(tables: list[Table], repeats: Indices, firsts: Indices) -> int:
    """Classes are compared by name where all have names, as `append` matches them."""
    labels = [table.labels for table in tables if table.labels is not None]
    if len(labels) < len(tables) or any(rows.shape[1:] for rows in labels):
        return 0
    by_name = all(table.classes for table in tables)
    codes: dict[object, int] = {}
    parts = [np.empty(0, np.int64)]
    for table, rows in zip(tables, labels, strict=True):
        for piece in rows.pieces():
            values, places = np.unique(piece, return_inverse=True)
            titles = [table.names.get(v, v) if by_name else v for v in values.tolist()]
            parts.append(np.array([codes.setdefault(t, len(codes)) for t in titles])[places])
    classes = np.concatenate(parts)
    return int((classes[repeats] != classes[firsts]).sum())
