"""Rows that come as dicts, spooled as a column for each key."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np

from mnist_store._base.advice import ChoiceError, advice
from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_FIELDS
from mnist_store._formats import columns
from mnist_store._formats.contents import FIELD, Asked
from mnist_store._formats.spool import Spool
from mnist_store._rows.base import TEXT, Array
from mnist_store._table.table import LABELS

_PIECE_ROWS = 1024


def spool_records(records: Iterable[Mapping[str, Any]], asked: Asked, spool: Spool) -> None:
    """A key whose values make no array is left unread. A missing value is NaN, or no text."""
    contents, count, waiting = spool.contents, 0, iter(records)
    while piece := list(islice(waiting, _PIECE_ROWS)):
        keys = dict.fromkeys([*contents.roles, *(key for record in piece for key in record)])
        if len(keys) > MAX_FIELDS:
            raise FormatError(f"{spool.source} has more than {MAX_FIELDS:,} keys. Use fewer.")
        for key in (key for key in keys if key not in contents.unread):
            is_late = count > 0 and key not in contents.roles
            contents.roles.setdefault(key, FIELD)
            if is_late or not _append(key, [record.get(key) for record in piece], spool):
                contents.unread[key] = "its values are not all numbers of one shape, or all texts"
        count += len(piece)
    for key in (key for key in contents.unread if key in spool):
        spool.take_back(key)
    if asked.labels is not False:
        _name_labels([key for key in contents.roles if key in spool], asked, spool)


def _append(key: str, values: list[Any], spool: Spool) -> bool:
    try:
        if all(isinstance(value, str | None) for value in values):
            array: Array = np.array([value or "" for value in values], TEXT)
        else:
            array = np.array([np.nan if value is None else value for value in values])
        is_alike = key not in spool or spool.row_shape(key) == array.shape[1:]
        if is_alike and array.dtype.kind in "biufT":
            spool.append(key, array)
            return True
    except (TypeError, ValueError):  # rows of several shapes, or texts after numbers
        pass
    return False


def _name_labels(keys: list[str], asked: Asked, spool: Spool) -> None:
    is_asked = asked.labels in keys
    for key in [asked.labels] if is_asked else filter(columns.is_label, keys):
        spool.contents.roles[key] = LABELS
        spool.contents.answers += [LABELS] if is_asked else []
        if any((p == "" if p.dtype.kind == "T" else p != p).any() for p in spool.pieces(key)):
            as_field = advice("To read it as a field", labels=False)
            raise ChoiceError(f"{spool.source} has rows without a {key!r}.", as_field)
