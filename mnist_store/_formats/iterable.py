"""Streaming any images to temporary files, and mapping them from there."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from mnist_store._formats import names
from mnist_store._formats.spool import Spool
from mnist_store._formats.temporary import temporary
from mnist_store._rows.base import PIECE_BYTES, TEXT, Array
from mnist_store._rows.promotion import common_type
from mnist_store._table.labels import with_labels
from mnist_store._table.table import IMAGES, LABELS, Table

_MOST_PIECE_ROWS = 4096


def streamed(items: Iterable[Any], classes: dict[int, str] | None) -> Table:
    def fill(spool: Spool) -> None:
        rows = _checked(items)
        for first in rows:
            count = min(_MOST_PIECE_ROWS, PIECE_BYTES // max(1, first[IMAGES].nbytes))
            piece = [first, *islice(rows, count)]
            for name in first:
                column = [row[name] for row in piece]
                dtype = common_type([(value.dtype, [value]) for value in column])
                spool.append(name, np.stack(column, dtype=dtype, casting="unsafe"))
        if IMAGES not in spool:
            raise ValueError("from_iterable() got no items, so it cannot know their shape.")

    arrays = temporary(fill)
    labels = arrays.pop(LABELS, None)
    return with_labels(Table(arrays), labels, _class_names(items) if classes is None else classes)


def _class_names(items: Any) -> dict[int, str] | None:
    """The names that a Hugging Face dataset keeps in the `ClassLabel` feature of its labels."""
    features = getattr(items, "features", None)
    if not isinstance(features, Mapping):
        return None
    found = getattr(dict(_by_column(features)).get(LABELS), "names", None)
    return dict(enumerate(map(str, found))) if isinstance(found, list) else None


def _checked(items: Any) -> Iterator[dict[str, Array]]:
    """Each item's arrays by column, all of the first one's form."""
    if not hasattr(items, "__iter__") and hasattr(items, "__len__"):
        items = map(items.__getitem__, range(len(items)))
    first = None
    for number, item in enumerate(items):
        row = {name: _as_array(value) for name, value in _by_column(item) if value is not None}
        has_image = IMAGES in row and row[IMAGES].dtype.kind in "biuf"
        if not has_image or any(array.dtype.kind not in "biufT" for array in row.values()):
            raise TypeError(
                f"item {number:,} is not an image, an (image, label) pair, or a dict of numbers "
                f"and texts with an 'image': {item!r:.200}"
            )
        form = " with ".join(_described(name, array) for name, array in sorted(row.items()))
        if first is None:
            first = form
        if form != first:
            raise ValueError(
                f"item {number:,} is {form}, but the first is {first}. Make them alike."
            )
        yield row


def _by_column(item: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(item, Mapping):
        roles = {
            names.parse(key).role: key for key in reversed([*item]) if names.is_plain_role(key)
        }
        columns = {key: str(role) for role, key in roles.items()}
        return ((columns.get(key) or key, value) for key, value in item.items())
    is_pair = isinstance(item, tuple | list) and len(item) == 2
    is_two_rows = is_pair and isinstance(item, list) and isinstance(item[0], list | int | float)
    return zip((IMAGES, LABELS), item if is_pair and not is_two_rows else [item], strict=False)


def _described(name: str, array: Array) -> str:
    if name == IMAGES:
        return f"a {array.dtype} image of shape {array.shape}"
    kind = "text" if array.dtype.kind == "T" else "numeric"
    noun = "label" if name == LABELS else repr(name)
    return f"a {kind} {noun} of shape {array.shape}"


def _as_array(value: Any) -> Array:
    """A copy, because a generator may fill one buffer again and again."""
    if isinstance(value, str):
        return np.array(value, TEXT)
    if hasattr(value, "detach"):
        value = value.detach().cpu()
    elif getattr(value, "mode", None) in ("1", "P"):  # Pillow would give bits or palette places
        value = value.convert("L" if value.mode == "1" else "RGB")
    return np.asarray(value).copy()
