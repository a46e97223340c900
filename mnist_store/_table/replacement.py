"""A table that takes a split's place in an archive: what it keeps, and what is refused."""

from collections.abc import Set

import numpy as np

from mnist_store._base.errors import warn
from mnist_store._base.text import listed
from mnist_store._rows.base import Array, Rows, stored
from mnist_store._rows.joined import Joined
from mnist_store._rows.memory import ArrayRows
from mnist_store._rows.views import Transformed
from mnist_store._table import images
from mnist_store._table.concat import concat, merged_by_name
from mnist_store._table.labels import distinct, renumbered
from mnist_store._table.table import LABELS, PATH, Splits, Table


def appended(name: str, added: Table, splits: Splits) -> Table:
    """The split with more rows, or a new one. Classes are matched by name where both have any."""
    named = [table for table in splits.values() if table.classes]
    old = splits.get(name)
    if old is not None and old.classes:
        named.insert(0, old)
    if added.classes and named and added.labels is not None:
        if not added.classes.items() <= named[0].names.items():
            added = renumbered(added, merged_by_name([*named, added]))
    elif old is not None and old.classes and added.labels is not None:
        _check_named(added.labels, old.classes)
    if old is None:
        return added
    if (old.labels is None) != (added.labels is None):
        unlabelled = "the added rows" if added.labels is None else repr(name)
        raise ValueError(
            f"there are no labels for {unlabelled}, so they cannot be joined. For pictures in "
            "class folders, give the folder above those."
        )
    _check_fields(name, added.fields.keys() - old.fields.keys() - {PATH})
    lacking = {key: rows for key, rows in old.fields.items() if key not in added.columns}
    filled = added.with_columns({key: _filler(rows, len(added)) for key, rows in lacking.items()})
    grown = concat([old, filled])
    lacking.pop(PATH, None)  # pictures have paths without being asked
    if lacking:
        fills = ", ".join(
            _fill_text(key, rows, grown.columns[key]) for key, rows in lacking.items()
        )
        warn(f"The rows added to {name!r} lack some fields, which are filled in: {fills}.")
    return grown


def _filler(field: Rows, count: int) -> Rows:
    """Rows that stand for no value. With -1, an unsigned or boolean field becomes signed."""
    if field.dtype.kind in "ub":
        value = np.array(-1, np.int8)
    else:
        value = np.array({"T": "", "f": np.nan, "i": -1}[field.dtype.kind], field.dtype)
    return ArrayRows(np.broadcast_to(value, (count, *field.shape[1:])))


def _fill_text(name: str, old: Rows, new: Rows) -> str:
    value = {"T": '""', "f": "NaN"}.get(old.dtype.kind, "-1")
    change = f" (it was {old.dtype}, and is now {new.dtype})" if old.dtype != new.dtype else ""
    return f"{name!r} with {value}{change}"


def picture_form(table: Table) -> tuple[tuple[int, int] | None, int | None]:
    """The height and width of its images, and their channels, if they are pictures."""
    shape, axis = table.image_shape, table.channel_axis
    if len(shape) == 2:
        return (shape[0], shape[1]), 1
    if len(shape) != 3 or axis is None:
        return None, None
    height, width = shape[1:] if axis == 0 else shape[:2]
    return (height, width), shape[axis]


def shaped_like(table: Table, model: Table, is_as_asked: bool) -> Table:
    """With the model's channels in the model's place, and unless it `is_as_asked`, its size."""
    (size, channels), (due_size, due_channels) = picture_form(table), picture_form(model)
    if size is None or due_size is None or table.image_shape == model.image_shape:
        return table
    if size != due_size and not is_as_asked:
        table, size = images.resize(table, due_size), due_size
    if (channels, due_channels) == (1, 3) and not is_as_asked:
        table, channels = images.to_rgb(images.reshape(table, size)), 3
    if (channels, due_channels) == (3, 1) and not is_as_asked and table.channel_axis == 2:
        table, channels = images.mapped(table, _as_grey), 1
    if (size, channels) != (due_size, due_channels):
        return table
    if channels == 1:
        return images.reshape(table, model.image_shape)
    return images.channels_first(table) if model.channel_axis == 0 else table


def _as_grey(colours: Array) -> Array:
    """By Pillow's weights, so that an array and its pictures give the same pixels."""
    grey: Array = colours @ (np.array([19595, 38470, 7471]) / 2**16)
    return (grey if colours.dtype.kind == "f" else np.floor(grey + 0.5)).astype(colours.dtype)


def _check_named(labels: Rows, classes: dict[int, str]) -> None:
    if labels.shape[1:] in ((), (1,)) and (unnamed := sorted(distinct(labels) - classes.keys())):
        warn(
            f"The added labels {listed(unnamed)} have no class name. Name them with edit() and "
            "with_labels(classes=)."
        )


def _check_fields(split: str, lost: Set[str]) -> None:
    if lost:
        raise ValueError(
            f"only some of the rows joined for {split!r} have the fields {listed(sorted(lost))}. "
            "Give them to the others with with_fields(NAME=values), or remove them with "
            "with_fields(NAME=None); for the archive's own rows, inside edit()."
        )


def fitted(name: str, table: Table, before: Splits) -> Table:
    """`concat` may lose a field with a warning, but an archive is often the only copy."""
    old = before.get(name)
    has_paths = old is not None and PATH in old.columns
    _check_fields(name, table.left_out if has_paths else table.left_out - {PATH})
    if old is not None:
        grown = {
            key: _in_type_of(old.columns[key], rows, f"{name} {key}")
            for key, rows in table.columns.items()
            if key in old.columns and _is_made_of(rows, old.columns[key])
        }
        classes = table.classes or (old.classes if LABELS in grown else None)
        table = table.with_columns(grown, classes=classes)
    named = [split for split in before.values() if split.classes]
    if table.is_numbered_by_us and named:  # as the archive numbers the same names
        table = renumbered(table, merged_by_name([*named, table]))
    return table.with_columns({}, is_numbered_by_us=False)


def _is_made_of(rows: Rows, old: Rows) -> bool:
    return not isinstance(rows, Transformed) and stored(old)[0] in stored(rows)


def _in_type_of(old: Rows, rows: Rows, title: str) -> Rows:
    """Whole numbers keep the stored type if they fit it, and widen it if they do not."""
    if rows.dtype == old.dtype:
        return rows
    if old.dtype.kind == "b" and rows.dtype == np.int8:  # so that -1 can stand for no value
        return rows
    if not {rows.dtype.kind, old.dtype.kind} <= set("iu"):
        raise ValueError(
            f"the {title} are {old.dtype}, and the added rows would make them {rows.dtype}. "
            "Change the type of the added rows, or that of the stored ones in an edit of its own."
        )
    if not isinstance(rows, Joined):
        return rows
    limits = np.iinfo(old.dtype)
    added = (piece for part in rows.inputs if part.dtype != old.dtype for piece in part.pieces())
    do_fit = all(limits.min <= piece.min() and piece.max() <= limits.max for piece in added)
    return Joined(rows.inputs, old.dtype) if do_fit else rows


def check_classes_agree(splits: Splits, before: Splits) -> None:
    """Refuse a class that the edit gives one number in one split and another in the next."""
    for name, table in splits.items():
        if name in before and before[name].classes == table.classes:
            continue
        for other, split in splits.items():
            agreed = {title for _, title in table.names.items() & split.names.items()}
            if moved := (set(table.names.values()) & set(split.names.values())) - agreed:
                raise ValueError(
                    f"the class {min(moved)!r} has one number in {name!r} and another in "
                    f"{other!r}. Renumber it with concat([splits[{other!r}].select([]), new], "
                    "by_name=True)."
                )
