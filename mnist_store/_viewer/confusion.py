"""How often each class is predicted as each other."""

from collections import Counter
from typing import Any

import numpy as np

from mnist_store._base.text import printable
from mnist_store._rows.base import Indices, Rows
from mnist_store._rows.composition import subset
from mnist_store._table.classes import Classes

_MOST_CLASSES = 50
_ROWS_AT_ONCE = 2**16


def confusion(classes: Classes, predicted: Rows, rows: range | Indices) -> dict[str, Any]:
    """Of many classes, only those of the commonest mistakes."""
    cells = _cells(classes, predicted, rows)
    # The class bars spell a class in the labels' type: 2.0, though the prediction is 2.
    as_labelled = {label: label for label, _ in cells}
    present = set(as_labelled) | {said for _, said in cells}
    shown = present
    if len(present) > _MOST_CLASSES:
        pairs = sorted(cells, key=lambda pair: (pair[0] == pair[1], -cells[pair]))
        shown = set([*dict.fromkeys(label for pair in pairs for label in pair)][:_MOST_CLASSES])
    order = sorted(as_labelled.get(label, label) for label in shown)
    judged = cells.total()
    return {
        "classes": [{"value": repr(n), "title": printable(classes.title(n))} for n in order],
        "counts": [[cells[label, said] for said in order] for label in order],
        "judged": judged,
        "right": sum(cells[label, label] for label in present),
        "rowsLeftOut": len(rows) - judged,
        "classesLeftOut": len(present) - len(shown),
    }


def _cells(classes: Classes, predicted: Rows, rows: range | Indices) -> Counter[tuple[Any, Any]]:
    cells = Counter[tuple[Any, Any]]()
    pieces = (subset(column, rows).pieces(_ROWS_AT_ONCE) for column in (classes.labels, predicted))
    for labels, said in zip(*pieces, strict=True):
        are_judged = classes.are_judged(labels, said)
        pairs = classes.of(labels)[are_judged].tolist(), np.asarray(said)[are_judged].tolist()
        cells.update(zip(*pairs, strict=True))
    return cells
