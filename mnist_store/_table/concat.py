"""Several tables as one."""

import re
from collections.abc import Sequence

from mnist_store._base.errors import warn
from mnist_store._base.text import listed
from mnist_store._rows.base import Rows
from mnist_store._rows.composition import joined
from mnist_store._rows.views import transformed
from mnist_store._table import cards
from mnist_store._table.labels import distinct, extended, renumbered, shared_classes
from mnist_store._table.table import IMAGES, LABELS, PATH, Table
from mnist_store._transforms.labels import Renumber

_INTEGER = re.compile(r"-?[0-9]{1,18}")


def concat(tables: Sequence[Table], by_name: bool = False) -> Table:
    first = tables[0]
    for table in tables[1:]:
        _check_alike(first, table)
    classes: dict[int, str] | None
    if by_name:
        classes = merged_by_name(tables)
        tables = [renumbered(table, classes) for table in tables]
    else:
        tables = _with_texts_numbered(tables)
        classes = _merged_by_number(tables)
    shared = _shared_fields(tables)
    left_out = {name for table in tables for name in (*table.fields, *table.left_out)} - shared
    names = [name for name in first.columns if name in (IMAGES, LABELS) or name in shared]
    return Table(
        {name: _joined_column(name, tables) for name in names},
        classes,
        first.channels,
        tuple(dict.fromkeys(rows for table in tables for rows in table.store_labels)),
        all(table.is_numbered_by_us for table in tables) and not by_name,
        frozenset(left_out),
        cards=cards.distinct(card for table in tables for card in table.cards),
    )


def _joined_column(name: str, tables: Sequence[Table]) -> Rows:
    try:
        return joined([table.columns[name] for table in tables])
    except ValueError as error:
        raise ValueError(f"cannot join {name!r}: {error}") from None


def _with_texts_numbered(tables: Sequence[Table]) -> Sequence[Table]:
    """Each dataset numbered its text labels alone, so those numbers mean nothing to the others."""
    texts = [table for table in tables if table.is_numbered_by_us and table.classes]
    others = [table for table in tables if not table.is_numbered_by_us]
    if not texts:
        return tables
    named = [table for table in others if table.classes]
    if not named and any(len(table) for table in others):
        return [_as_spelled(table) if table.is_numbered_by_us else table for table in tables]
    classes = merged_by_name([*named, *texts])
    return [renumbered(table, classes) if table.is_numbered_by_us else table for table in tables]


def _as_spelled(table: Table) -> Table:
    """Beside plain numbers, the text "7" is the label 7."""
    names = table.names
    if words := [name for name in names.values() if not _INTEGER.fullmatch(name)]:
        raise ValueError(
            f"cannot join the text labels {listed(words)} and labels that are only numbers. Name "
            "those first, with ds.with_labels(ds.labels, classes=names)."
        )
    step = Renumber(tuple(names), tuple(map(int, names.values())))
    labels = transformed(table.columns[LABELS], step) if names else table.columns[LABELS]
    return table.with_columns(
        {LABELS: labels}, classes=None, store_labels=(labels,), is_numbered_by_us=False
    )


def _check_alike(first: Table, other: Table) -> None:
    def form(table: Table) -> tuple[object, ...]:
        labels = None if table.labels is None else table.labels.shape[1:]
        return table.image_shape, table.images.dtype, labels

    if form(first) != form(other):
        raise ValueError(
            f"cannot join {first.summary()} and {other.summary()}. Give their images one shape "
            "and type, and their labels one shape, with views such as resize() or map()."
        )


def _shared_fields(tables: Sequence[Table]) -> set[str]:
    names = {name for table in tables for name in table.fields}
    shared = {name for name in names if all(name in table.columns for table in tables)}
    if lost := names - shared - {PATH}:  # pictures have paths without being asked
        warn(
            f"concat leaves out the fields {listed(sorted(lost))}, which only some of "
            "the datasets have. Add or remove them with with_fields()."
        )
    for name in shared:
        columns = (table.columns[name] for table in tables)
        if len({(rows.shape[1:], rows.is_text) for rows in columns}) > 1:
            raise ValueError(
                f"cannot join the field {name!r}: its rows differ in shape, or are text in one "
                "dataset and numbers in another. Replace or remove it with with_fields()."
            )
    return shared


def _check_one_number_each(tables: Sequence[Table]) -> None:
    numbers: dict[str, set[int]] = {}
    for table in tables:
        in_table: dict[str, set[int]] = {}
        for number, name in table.names.items():
            in_table.setdefault(name, set()).add(number)
        for name, found in in_table.items():
            if numbers.setdefault(name, found).isdisjoint(found):
                raise ValueError(
                    f"the class {name!r} is {min(numbers[name])} in one dataset and {min(found)} "
                    "in another. Pass by_name=True to match the classes by their names."
                )


def _merged_by_number(tables: Sequence[Table]) -> dict[int, str] | None:
    if tables[0].labels is None:
        return shared_classes({str(n): table for n, table in enumerate(tables)})
    _check_one_number_each(tables)
    pairs = sorted({pair for table in tables for pair in table.names.items()})
    classes = dict(pairs)
    if clashes := [number for number, name in pairs if classes[number] != name]:
        meanings = [name for number, name in pairs if number == clashes[0]]
        raise ValueError(
            f"label {clashes[0]} means {listed(meanings)} in different datasets. If those are "
            "different classes, use concat([a, b], by_name=True). If they are one class, use "
            "concat([a, b.with_labels(b.labels, classes=a.classes)])."
        )
    for table in tables:
        if classes and not table.classes and table.labels is not None:
            _check_plain_numbers(table.labels, classes)
    return classes or None


def _check_plain_numbers(labels: Rows, classes: dict[int, str]) -> None:
    """Where the class named "7" has the label 1, a plain 7 could mean either."""
    spelled = {
        int(name): label
        for label, name in classes.items()
        if _INTEGER.fullmatch(name) and int(name) != label
    }
    if spelled and (unclear := distinct(labels) & spelled.keys()):
        number = min(unclear)
        raise ValueError(
            f"the plain label {number} could mean that number, or the class named '{number}', "
            f"which is {spelled[number]}. Give the labels as texts, or name them with "
            "ds.with_labels(ds.labels, classes=names)."
        )


def merged_by_name(tables: Sequence[Table]) -> dict[int, str]:
    if not all(table.classes for table in tables):
        raise ValueError(
            "by_name=True needs class names in every dataset. Give them with "
            "ds.with_labels(ds.labels, classes=names)."
        )
    names = (name for table in tables for name in table.names.values())
    return extended(tables[0].names, names)
