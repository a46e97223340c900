"""From arguments to data: a source, one of its splits, and rows of that."""

import re
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mnist_store import _fetch as fetching
from mnist_store import _open as opening
from mnist_store._base.text import listed
from mnist_store._dataset.dataset import Dataset
from mnist_store._dataset.drawing import classes_of
from mnist_store._dataset.store import Store
from mnist_store._formats.names import SPLITS
from mnist_store._table.indexing import row_numbers

CATALOG = "catalog:"


def open_options(arguments: Namespace) -> dict[str, Any]:
    return {"name": arguments.name, "channels": arguments.channels, "size": arguments.size}


def open_source(source: str, **options: Any) -> Store:
    if not source.startswith(CATALOG):
        return opening.open(source, **options)
    if any(options.values()):
        raise ValueError("--name, --channels and --size do not apply to the catalogue.")
    return fetching.fetch(source.removeprefix(CATALOG))


def pick_store(arguments: Namespace) -> Store:
    store = open_source(arguments.source, **open_options(arguments))
    if arguments.transpose:
        return Store({name: split.transpose() for name, split in store.items()}, store._notes)
    return store


def pick_split(store: Mapping[str, Dataset], split: str) -> str:
    name = split if split in store else SPLITS.get(split.lower(), split)
    if name not in store:
        raise ValueError(f"there is no split {split!r}. Choose one of {listed(store)}.")
    return name


def pick_rows(dataset: Dataset, chosen: slice | list[int], label: str | None) -> Sequence[int]:
    """The row numbers that `chosen` names, counting within one label or class if that is given."""
    rows: Any = range(len(dataset)) if label is None else _rows_labelled(dataset, label)
    if isinstance(chosen, slice):
        return rows[chosen]  # type: ignore[no-any-return]
    return [rows[n] for n in row_numbers(chosen, len(rows))]


def _rows_labelled(dataset: Dataset, label: str) -> Any:
    if dataset.labels is None:
        raise ValueError("this split has no labels. Leave out --label.")
    named = {name: value for value, name in (dataset.classes or {}).items()}
    loosely = {name.casefold(): value for name, value in named.items()}
    is_number = re.fullmatch(r"-?\d+", label)
    value = int(label) if is_number else named.get(label, loosely.get(label.casefold()))
    rows = np.flatnonzero(classes_of(np.asarray(dataset.labels)) == value)
    if not len(rows):
        raise ValueError(f"no row has the label {label!r}. `info --stats` lists the labels.")
    return rows
