"""From arguments to data: a source, one of its splits, and rows of that."""

import re
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

from mnist_store._api.dataset import Dataset
from mnist_store._api.open import announced, open_options
from mnist_store._api.store import Store, report_of
from mnist_store._base.text import listed
from mnist_store._formats.names import SPLITS
from mnist_store._table.class_subsets import label_named, rows_of_class
from mnist_store._table.indexing import row_numbers
from mnist_store._table.table import Table

_OPEN_OPTIONS = (
    *("name", "format", "images", "labels", "shape", "order", "channels", "size"),
    *("fit", "spec", "skip_bad"),
)


def given_options(arguments: Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in _OPEN_OPTIONS}


def pick_store(arguments: Namespace) -> Store:
    store = Store(*announced(arguments.source, open_options(**given_options(arguments))))
    if arguments.transpose:
        return Store({name: split.transpose() for name, split in store.items()}, report_of(store))
    return store


def pick_split(store: Mapping[str, object], split: str) -> str:
    name = split if split in store else SPLITS.get(split.lower(), split)
    if name not in store:
        raise ValueError(f"there is no split {split!r}. Choose one of {listed(store)}.")
    return name


def pick_additions(
    store: Store, archive: Mapping[str, object], split: str | None
) -> dict[str, Dataset]:
    """What `append` adds to which split of the archive."""
    if split is None:
        return dict(store)
    name = split if split in archive or split in store else SPLITS.get(split.lower(), split)
    source_split = next(iter(store)) if len(store) == 1 else pick_split(store, split)
    return {name: store[source_split]}


def pick_rows(table: Table, chosen: slice | list[int], label: str | None) -> Sequence[int]:
    """The row numbers that `chosen` names, counting within one label or class if that is given."""
    rows: Any = range(len(table)) if label is None else _rows_labelled(table, label)
    if isinstance(chosen, slice):
        return rows[chosen]  # type: ignore[no-any-return]
    return [rows[n] for n in row_numbers(chosen, len(rows))]


def _rows_labelled(table: Table, label: str) -> Any:
    if table.labels is None:
        raise ValueError("this split has no labels. Leave out --label.")
    is_number = re.fullmatch(r"-?\d+", label)
    value = int(label) if is_number else label_named(label, table, ignore_case=True)
    rows = rows_of_class(table, value)
    if not len(rows):
        raise ValueError(f"no row has the label {label!r}. `info --stats` lists the labels.")
    return rows
