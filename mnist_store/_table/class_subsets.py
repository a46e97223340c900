"""Selecting a table's rows by class, given as a label or as a name."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from mnist_store._base.checks import integer
from mnist_store._base.text import listed, nearest
from mnist_store._rows.base import Array, Indices, Rows
from mnist_store._rows.memory import ArrayRows
from mnist_store._table.classes import Classes
from mnist_store._table.labels import distinct
from mnist_store._table.table import LABELS, Table
from mnist_store._transforms.labels import narrowest


def select_classes(table: Table, classes: Any, renumber: bool) -> Table:
    labels = table.class_labels("select_classes")
    wanted = _as_labels(classes, table)
    places, is_chosen = _places_among(labels, wanted)
    _check_all_exist(wanted, np.bincount(places[is_chosen], minlength=len(wanted)), table)
    if not renumber:
        return table.select(np.flatnonzero(is_chosen))
    names = {place: table.names.get(label, str(label)) for place, label in enumerate(wanted)}
    # All rows get their new label first, so that the subset's lookups stay on the quickest path.
    renumbered = ArrayRows(places.reshape(labels.shape))
    whole = table.with_columns({LABELS: renumbered}, classes=names, is_numbered_by_us=False)
    chosen = whole.select(np.flatnonzero(is_chosen))
    return chosen.with_columns({}, store_labels=(chosen.columns[LABELS],))


def rows_of_class(table: Table, label: float) -> Indices:
    """The numbers of the rows in one class. The labels may be one-hot, or several a row."""
    classes = Classes(table)
    is_in_class = [classes.holds(piece, label) for piece in classes.labels.pieces()]
    return np.flatnonzero(np.concatenate(is_in_class) if is_in_class else [])


def _as_labels(classes: Any, table: Table) -> list[int]:
    if isinstance(classes, str) or not isinstance(classes, Iterable):
        raise TypeError(f"select_classes takes a list. For one class, write [{classes!r}].")
    if isinstance(classes, set | frozenset):
        classes = sorted(classes)  # a set's own order differs from run to run
    wanted = [
        label_named(one, table) if isinstance(one, str) else integer("a class", one)
        for one in classes
    ]
    if not wanted:
        raise ValueError("select_classes needs at least one class.")
    if repeated := [label for label, count in Counter(wanted).items() if count > 1]:
        raise ValueError(f"the classes {listed(repeated)} are given twice. Give each once.")
    return wanted


def label_named(name: str, table: Table, ignore_case: bool = False) -> int:
    """The label of the one class with this name. An exact match comes first."""
    labels = [label for label, known in table.names.items() if known == name]
    if ignore_case and not labels:
        folded = name.casefold()
        labels = [label for label, known in table.names.items() if known.casefold() == folded]
    if len(labels) > 1:
        raise ValueError(
            f"{name!r} is the name of the labels {listed(labels)}. Give their numbers."
        )
    if labels:
        return labels[0]
    if not table.classes:
        raise ValueError(f"these classes have no names, so give numbers in place of {name!r}.")
    hint = nearest(name, table.names.values()) or f"They are {listed(table.names.values())}."
    raise ValueError(f"there is no class {name!r}. {hint}")


def _places_among(labels: Rows, wanted: list[int]) -> tuple[Array, Array]:
    """Each label's place in `wanted`, and whether it has one."""
    order = np.argsort(wanted)
    rising = np.array(wanted)[order]
    places = np.empty(len(labels), narrowest(0, len(wanted) - 1))
    is_chosen, first = np.empty(len(labels), bool), 0
    for piece in labels.pieces():
        rows = slice(first, first + len(piece))
        first = rows.stop
        found = rising.searchsorted(piece.ravel()).clip(max=len(wanted) - 1)
        places[rows], is_chosen[rows] = order[found], rising[found] == piece.ravel()
    return places, is_chosen


def _check_all_exist(wanted: list[int], counts: Array, table: Table) -> None:
    """A subset may lack a class that is named, or that the rest of its store has."""
    absent = {label for label, count in zip(wanted, counts, strict=True) if not count}
    absent -= table.names.keys()
    if not absent:
        return
    known = set().union(*map(distinct, (table.columns[LABELS], *table.store_labels)))
    if unknown := sorted(absent - known):
        raise ValueError(
            f"there is no class {listed(unknown)}. The labels are {listed(sorted(known))}."
        )
