"""What `audit` says, as JSON values and as text."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from mnist_store._audit.description import Item, Kind
from mnist_store._audit.result import Audit, description_of

_MOST_ITEMS = 5
_MOST_ROWS, _MOST_FILES = 12, 4


def as_json(audit: Audit) -> dict[str, Any]:
    description = description_of(audit)
    names = ["ok", *description.kinds, "missing_classes", "unlabelled", "unreadable"]
    if "doubtful" in description.kinds:
        names.append("agreement")
    return {name: getattr(audit, name) for name in names} | {
        "repeats": {
            split: np.flatnonzero(~kept).tolist() for split, kept in audit.distinct.items()
        },
        "files": description.files(),
        "summary": description.summary + description.notes,
    }


def as_text(audit: Audit) -> Iterator[str]:
    """Without the notes, which `audit` has given as warnings."""
    description = description_of(audit)
    yield from description.summary
    for kind in description.kinds.values():
        yield from _kind_lines(kind)
    yield description.verdict


def _kind_lines(kind: Kind) -> Iterator[str]:
    heading = f"{kind.title.lower():<12}{kind.amount}"
    yield f"{heading}. {kind.explanation}:" if kind.count else heading
    for item in kind.items(0, _MOST_ITEMS, _MOST_ROWS):
        yield f"{'':<14}{_rows(item)}" + (f": {item.remark}" if item.remark else "")
    if kind.count > _MOST_ITEMS:
        yield f"{'':<14}and {kind.count - _MOST_ITEMS:,} more; --json lists all"


def _rows(item: Item) -> str:
    """With their files, or else each split's rows as a list that `select` takes."""
    members = item.members
    if item.size == 1 or any(member.file for member in members):
        members = members[:_MOST_FILES]
        parts = [member.name for member in members]
    else:
        by_split = groupby(members, lambda member: member.split)
        parts = [f"{split} {[member.row for member in own]}" for split, own in by_split]
    if item.size > len(members):
        parts.append(f"{item.size - len(members):,} more")
    return " and ".join(parts)
