"""A table's labels: their names, their numbering, and views of them."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from mnist_store._base.checks import integer
from mnist_store._base.errors import warn
from mnist_store._base.text import listed
from mnist_store._rows.base import Array, Rows, separate_rows, stored
from mnist_store._rows.memory import ArrayRows
from mnist_store._rows.views import transformed
from mnist_store._table.table import LABELS, Splits, Table
from mnist_store._transforms import user
from mnist_store._transforms.labels import Column, OneHot, Renumber, narrowest, widened

ClassNames: TypeAlias = Mapping[int, str] | Sequence[str] | None


def class_names(classes: ClassNames) -> dict[int, str] | None:
    if classes is None:
        return None
    if isinstance(classes, str):
        raise TypeError("classes is a list of names, or a mapping from label to name.")
    pairs = classes.items() if isinstance(classes, Mapping) else enumerate(classes)
    return dict(sorted((integer("a class's label", label), str(name)) for label, name in pairs))


def with_labels(table: Table, labels: Rows | None, classes: dict[int, str] | None = None) -> Table:
    """Text takes the numbers of `classes`, or the table's if those name it all, or new ones."""
    is_ours = False
    if labels is not None and labels.is_text:
        names = sorted({name for piece in labels.pieces() for name in piece.tolist()})
        if classes is None and set(names) <= set(table.names.values()):
            classes, is_ours = table.classes, table.is_numbered_by_us
        if classes is None:
            classes, is_ours = dict(enumerate(names)), True
            _check_spellings(names)
        labels = _numbered(labels, names, classes)
    return table.with_columns(
        {LABELS: labels},
        classes=table.classes if classes is None else classes,
        store_labels=() if labels is None else (labels,),
        is_numbered_by_us=is_ours,
    )


def _check_spellings(names: list[str]) -> None:
    """`Cat` beside `cat` is mostly one class typed twice, but `A` beside `a` is two."""
    spellings: dict[str, list[str]] = {}
    for name in names:
        plain = " ".join(unicodedata.normalize("NFKC", name).split()).rstrip(".")
        if len(plain) > 2:
            plain = plain.casefold()
        spellings.setdefault(plain or name, []).append(name)
    if alike := next((same for same in spellings.values() if len(same) > 1), None):
        warn(
            f"The labels {listed(alike)} look alike, but are numbered as different classes. If "
            "they are one, spell them alike and pass them to with_labels()."
        )


def _numbered(texts: Rows, names: list[str], classes: dict[int, str]) -> Rows:
    numbers = {name: number for number, name in classes.items()}
    if unknown := [name for name in names if name not in numbers]:
        raise ValueError(
            f"the labels {listed(unknown)} are not among the classes {listed(numbers)}. Add them "
            "to classes=, or leave it out."
        )
    dtype = narrowest(min(classes, default=0), max(classes, default=0))
    found = (numbers[name] for piece in texts.pieces() for name in piece.tolist())
    rows = ArrayRows(np.fromiter(found, dtype, len(texts)))
    rows.origin = stored(texts)[0].origin
    return rows


def renumbered(table: Table, classes: dict[int, str]) -> Table:
    """With each label changed to the number that `classes` gives its name."""
    if table.labels is None or table.names.items() <= classes.items():
        return table.with_columns({}, classes=classes)
    numbers = {name: number for number, name in classes.items()}
    step = Renumber(tuple(table.names), tuple(numbers[name] for name in table.names.values()))
    labels = transformed(table.class_labels("matching classes by name"), step)
    return table.with_columns({LABELS: labels}, classes=classes, store_labels=(labels,))


def extended(classes: dict[int, str], names: Iterable[str]) -> dict[int, str]:
    """The classes, with any new names numbered after them."""
    known = set(classes.values())
    new = (name for name in dict.fromkeys(names) if name not in known)
    return classes | dict(enumerate(new, max(classes, default=-1) + 1))


def each(labels: Rows) -> Iterator[Any]:
    """The labels one by one, as `dataset[i]` gives them."""
    for piece in labels.pieces():
        yield from piece.tolist() if piece.ndim == 1 else separate_rows(widened(piece))


def distinct(labels: Rows) -> set[Any]:
    return {label for piece in labels.pieces() for label in np.unique(piece).tolist()}


def value_counts(pieces: Iterable[Array], most: int) -> Counter[Any]:
    """How often each value occurs, or nothing if there are more values than `most`."""
    counts = Counter[Any]()
    for piece in pieces:
        values, sizes = np.unique(piece, return_counts=True)
        counts.update(dict(zip(values[: most + 1].tolist(), sizes.tolist(), strict=False)))
        if len(counts) > most:
            return Counter()
    return counts


def shared_classes(splits: Splits) -> dict[int, str] | None:
    """All the splits' class names, unless they disagree on one."""
    pairs = {pair for table in splits.values() for pair in table.names.items()}
    return dict(sorted(pairs)) if pairs and len(dict(pairs)) == len(pairs) else None


def as_one_store(splits: Splits) -> dict[str, Table]:
    """The splits, agreeing on the numbers of text labels and on a one-hot width."""
    ours = [table for table in splits.values() if table.is_numbered_by_us]
    names = sorted({name for table in ours for name in table.names.values()})
    others = (table.names for table in splits.values() if not table.is_numbered_by_us)
    given = next((known for known in others if not set(known.values()).isdisjoint(names)), {})
    if len(ours) > 1 or given:
        splits = {
            key: renumbered(table, extended(given, names)) if table.is_numbered_by_us else table
            for key, table in splits.items()
        }
    labels = tuple(table.labels for table in splits.values() if table.labels is not None)
    return {key: table.with_columns({}, store_labels=labels) for key, table in splits.items()}


def class_count(table: Table) -> int:
    """How wide one-hot rows must be for the classes, or else for the whole store."""
    if table.classes:
        return max(table.classes) + 1
    return 1 + max((label for rows in table.store_labels for label in _highest(rows)), default=0)


def _highest(labels: Rows) -> Iterator[int]:
    """A function that was written for a subset may fail on the store's other labels."""
    if not user.functions_in(labels):
        yield from (int(piece.max()) for piece in labels.pieces())
        return
    steps: list[Callable[[Array], Array]] = []
    source = labels
    while hasattr(source, "function"):
        steps.insert(0, source.function)
        source = source.inputs[0]
    for piece in source.pieces():
        values = np.unique(piece, axis=0)
        for batch in np.array_split(values, min(len(values), 4096)):
            with suppress(Exception):
                for step in steps:
                    batch = step(batch)
                yield int(batch.max())


def one_hot(table: Table, width: int | None) -> Table:
    labels = table.class_labels("one_hot")
    step = OneHot(integer("num_classes", class_count(table) if width is None else width, 1))
    return table.with_columns(
        {LABELS: transformed(labels, step)}, store_labels=(), is_numbered_by_us=False
    )


def label_column(table: Table, k: int) -> Table:
    if table.labels is None or len(table.labels.shape) != 2:
        raise ValueError(f"label_column needs 2-D labels, and this has {table.summary()}.")
    width = table.labels.shape[1]
    if not -width <= integer("k", k) < width:
        raise IndexError(f"there is no label column {k}: the labels have {width}.")
    classes = table.classes if k % width == 0 else None
    return _viewed(table, lambda rows: transformed(rows, Column(k)), classes)


def mapped(table: Table, function: Callable[[Array], Any]) -> Table:
    if table.labels is None:
        raise ValueError("this dataset has no labels to map.")
    # Widened as in a batch, so that arithmetic on byte labels cannot wrap.
    view = user.mapped(transformed(table.labels, widened), function)
    return _viewed(table, lambda rows: view.over(transformed(rows, widened)), None)


def _viewed(table: Table, view: Callable[[Rows], Rows], classes: dict[int, str] | None) -> Table:
    """Put one view on the table's labels, and on those of its store that are like them."""
    given = table.columns[LABELS]
    labels = view(given)
    alike = tuple(view(rows) for rows in table.store_labels if rows.shape[1:] == given.shape[1:])
    return table.with_columns(
        {LABELS: labels}, classes=classes, store_labels=alike or (labels,), is_numbered_by_us=False
    )
