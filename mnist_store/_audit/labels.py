"""The labels of several splits, numbered alike."""

from typing import Any

import numpy as np

from mnist_store._rows.base import Array, Indices
from mnist_store._table.classes import Classes
from mnist_store._table.table import Splits, Table

NO_CLASS = -1
"""The number of a row that has no label yet, or whose split has none."""
_LABELS_AT_ONCE = 2**18


def label_ids(tables: list[Table], starts: Indices, rows: Indices) -> tuple[Array, list[Any]]:
    """A number for each row's label, and a label for each number. Names count before labels."""
    labels: dict[int, Any] = {}
    ids, known = np.full(len(rows), NO_CLASS, np.int32), dict[object, int]()
    by_name = all(table.classes for table in tables if table.labels is not None)
    bounds = rows.searchsorted(starts)
    for table, start, low, high in zip(tables, starts, bounds, bounds[1:], strict=False):
        if table.labels is None:
            continue
        classes, names = Classes(table), table.names if by_name else {}
        step = min(_LABELS_AT_ONCE, table.labels.rows_in(8 * _LABELS_AT_ONCE))
        for places in (slice(n, min(n + step, high)) for n in range(low, high, step)):
            found = classes.of(table.labels.gather(rows[places] - start))
            axis = None if classes.has_one_a_row else 0
            values, inverse = np.unique(found, axis=axis, return_inverse=True)
            numbers = []
            for value in values.tolist():
                if value == classes.no_label:
                    numbers.append(NO_CLASS)
                    continue
                key = names.get(value, value) if axis is None else tuple(value)
                numbers.append(known.setdefault(key, len(known)))
                labels.setdefault(numbers[-1], value)
            ids[places] = np.array(numbers)[inverse.ravel()]
    return ids, [labels[number] for number in range(len(labels))]


def missing_classes(splits: Splits) -> dict[str, list[Any]]:
    """A split in which no row has a label lacks nothing."""
    counts = {}
    for name, table in splits.items():
        if table.labels is not None and (table.labels.dtype.kind != "f" or table.labels.shape[1:]):
            classes = Classes(table)
            if not 0 < len(table) == classes.count_unlabelled():
                counts[name] = classes.counts()
    known = sorted({value for sizes in counts.values() for value in sizes if value >= 0})
    missing = {key: [v for v in known if not has.get(v)] for key, has in counts.items() if has}
    return {name: values for name, values in missing.items() if values}
