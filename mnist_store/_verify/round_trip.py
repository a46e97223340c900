"""Opening what was written before it is published, to see what the format did to it."""

import math
from collections.abc import Iterator
from pathlib import Path

from mnist_store import _cache as cache
from mnist_store._base.errors import MnistStoreError
from mnist_store._base.progress import ignore
from mnist_store._base.text import listed
from mnist_store._discovery.failures import without_frames
from mnist_store._discovery.open import open_source
from mnist_store._formats import sidecar
from mnist_store._formats.base import Export
from mnist_store._formats.contents import OpenOptions
from mnist_store._rows.base import Rows, same_values
from mnist_store._table.table import IMAGES, PATH, Splits, Table

_TRIAL_ROWS = 2


def changes_in_trial(export: Export, splits: Splits, path: Path) -> list[str]:
    """Write and reopen only the first rows, which is enough for a format that stores types."""
    firsts = {
        split: table.select(range(min(_TRIAL_ROWS, len(table)))) for split, table in splits.items()
    }
    export.write(firsts, path, ignore)
    return changes(export, firsts, path)


def changes(export: Export, splits: Splits, written: Path) -> list[str]:
    """How `written` reopens unlike `splits`. Raises `ValueError` if it does not open at all."""
    with cache.redirected(written.with_name(f".{written.name}.cache")):
        try:
            reopened, account = open_source(written, OpenOptions())
        except MnistStoreError as error:
            reason = str(error).replace(str(written), written.name)
            without_frames(error)
            raise ValueError(
                f"{written.name} is not written, as it would not open again: {reason} If a field "
                "is the cause, rename it with with_fields(). Zarr holds anything."
            ) from None
        if export.holds_one_split and len(reopened) == 1:
            reopened = dict.fromkeys(splits, *reopened.values())
        if reopened.keys() != splits.keys():
            return [f"the splits {listed(splits)} become {listed(reopened)}"]
        found: list[str] = []
        if lost := sorted(_attribute_names(splits) - _attribute_names(reopened)):
            found.append(f"the attributes {listed(lost)} are left out")
        for split, table in splits.items():
            if export.is_untyped:
                _check_fields_stay_apart(table, reopened[split], written)
            found += _changes(table, reopened[split], export.is_untyped)
        for notice in account.notices:
            if any(call.options == {"labels": False} for call in notice.advice):
                found.append("opening it takes labels=False (--labels none)")
            else:
                found.append("opening it gives a warning")
        return list(dict.fromkeys(found))


def _attribute_names(splits: Splits) -> set[str]:
    return {name for table in splits.values() for card in table.cards for name in card.attributes}


def _check_fields_stay_apart(table: Table, reopened: Table, written: Path) -> None:
    """Where only its name says what a column is, a field can pass for a pixel or the labels."""
    widths = {name: math.prod(rows.shape[1:]) for name, rows in table.columns.items()}
    lost = [name for name in table.fields if name not in reopened.columns and widths[name] == 1]
    grown = [
        name
        for name, rows in reopened.columns.items()
        if math.prod(rows.shape[1:]) > widths.get(name, 0)
    ]
    if lost and grown:
        raise ValueError(
            f"{written.name} is not written, as the fields {listed(lost)} would be read back "
            f"as part of {listed(grown)}. Rename them with with_fields(). Zarr holds anything."
        )


def _changes(table: Table, reopened: Table, is_untyped: bool) -> Iterator[str]:
    if lost := [name for name in table.columns if name not in reopened.columns and name != PATH]:
        yield f"the fields {listed(lost)} are left out"
    has_names = table.labels is not None and sidecar.are_telling(table.classes)
    if has_names and not table.names.items() <= reopened.names.items():
        yield "the class names are left out"
    if table.image_shape == reopened.image_shape and table.channel_axis != reopened.channel_axis:
        yield f"it is not recorded that the channels come {table.channels}"
    for name, rows in table.columns.items():
        if name in reopened.columns and name != PATH:
            title = f"the field {name!r}" if name in table.fields else f"the {name}"
            if change := _change(rows, reopened.columns[name], name == IMAGES, is_untyped):
                yield f"{title} {change}"


def _change(rows: Rows, reopened: Rows, is_images: bool, is_untyped: bool) -> str | None:
    if rows.shape != reopened.shape:
        return f"will have rows of shape {reopened.shape[1:]}, not {rows.shape[1:]}"
    # Integer labels and fields may narrow, as batches widen them again.
    kinds = [side.dtype.kind.replace("u", "i").replace("b", "i") for side in (rows, reopened)]
    if rows.dtype != reopened.dtype and (is_images or kinds[0] != kinds[1]):
        new_type = _type_name(reopened) if is_untyped else "another type"
        return f"will be {new_type}, not {_type_name(rows)}"
    if is_untyped and not same_values(rows, reopened):
        return "will have other values"
    return None


def _type_name(rows: Rows) -> str:
    return "text" if rows.is_text else str(rows.dtype)
