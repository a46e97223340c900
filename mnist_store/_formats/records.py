"""Rows that come as dicts, spooled as a column for each key."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from mnist_store._base.advice import ChoiceError, MissingLabelError, advice
from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_FIELDS
from mnist_store._formats import columns
from mnist_store._formats.contents import FIELD, OpenOptions
from mnist_store._formats.spool import Spool
from mnist_store._rows.base import TEXT, Array
from mnist_store._table.table import LABELS

_PIECE_ROWS = 1024


def spool_records(records: Iterable[Mapping[str, Any]], spool: Spool) -> None:
    """A key whose values make no array is left unread. A missing value is NaN, or no text."""
    contents, count, waiting = spool.contents, 0, iter(records)
    has_texts: dict[str, bool] = {}

    def append(key: str, values: list[Any]) -> None:
        gap = count - (spool.length(key) if key in spool else 0)
        is_text = has_texts.setdefault(key, all(isinstance(v, str | None) for v in values))
        if not _append(key, [None] * gap + values, is_text, spool):
            contents.unread[key] = "its values are not all numbers of one shape, or all texts"

    while piece := list(islice(waiting, _PIECE_ROWS)):
        keys = dict.fromkeys([*contents.roles, *(key for record in piece for key in record)])
        if len(keys) > MAX_FIELDS:
            raise FormatError(f"{spool.source} has more than {MAX_FIELDS:,} keys. Use fewer.")
        for key in (key for key in keys if key not in contents.unread):
            contents.roles.setdefault(key, FIELD)
            values = [record.get(key) for record in piece]
            # Until a key has had a value, nothing shows whether its gaps are NaN or no text.
            if key in spool or any(value is not None for value in values):
                append(key, values)
        count += len(piece)
    for key in contents.roles:
        if key not in has_texts:
            append(key, [])
        elif key in contents.unread and key in spool:
            spool.take_back(key)


def _append(key: str, values: list[Any], is_text: bool, spool: Spool) -> bool:
    if is_text and not all(isinstance(value, str | None) for value in values):
        return False
    try:
        if is_text:
            array: Array = np.array([value or "" for value in values], TEXT)
        else:
            array = np.array([np.nan if value is None else value for value in values])
        if array.dtype.kind == "f" and any(type(v) is int and abs(v) > 2**53 for v in values):
            return False  # floats would round it
        is_alike = key not in spool or spool.row_shape(key) == array.shape[1:]
        if is_alike and array.dtype.kind in "biufT":
            spool.append(key, array)
            return True
    except (TypeError, ValueError):  # rows of several shapes, or numbers that no one type holds
        pass
    return False


def has_gaps(values: Array) -> bool:
    """Whether a value is missing: an empty text, or NaN."""
    gaps = values == "" if values.dtype.kind == "T" else np.isnan(values)
    return bool(gaps.any())


def name_labels(
    options: OpenOptions, spool: Spool, fallback: Sequence[str] = (), is_side_table: bool = False
) -> None:
    """The key that is asked for, or else those named as labels, or else `fallback`."""
    if options.labels is False:
        return
    keys = [key for key in spool.contents.roles if key in spool]
    if options.labels in keys:
        labels = [options.labels]
        spool.contents.answers.append(LABELS)
    else:
        labels = [key for key in keys if columns.is_label(key)] or list(fallback)
    for key in labels:
        spool.contents.roles[key] = LABELS
        if any(map(has_gaps, spool.pieces(key))):
            as_field = advice("To read it as a field", labels=False)
            error = MissingLabelError if is_side_table else ChoiceError
            raise error(f"{spool.source} has rows without a {key!r}.", as_field)
