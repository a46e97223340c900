"""What `audit` says, as JSON values and as text."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mnist_store._audit.auditing import Audit, Findings, findings_of
from mnist_store._base.text import counted
from mnist_store._rows.base import Indices

_MOST_GROUPS = 5
_MOST_ROWS = 12
_TITLES = {
    "duplicates": "of equal images",
    "leaks": "in more than one split",
    "conflicts": "with different labels",
    "near_duplicates": "of one picture, slightly changed",
    "near_leaks": "in more than one split",
}


def as_json(audit: Audit) -> dict[str, Any]:
    names = ("ok", *findings_of(audit).counts(), "missing_classes")
    repeats = {split: np.flatnonzero(~kept).tolist() for split, kept in audit.distinct.items()}
    return {name: getattr(audit, name) for name in names} | {"repeats": repeats}


def as_text(audit: Audit) -> Iterator[str]:
    found = findings_of(audit)
    yield f"Read {counted(int(found.starts[-1]), 'image')} in {', '.join(found.splits)}."
    for kind, numbers in found.groups.items():
        summary = f"{counted(len(numbers), 'group')} {_TITLES[kind]}" if len(numbers) else "none"
        yield f"{kind.replace('_duplicates', ' copies').replace('_', ' '):<12}{summary}"
        for number in range(min(len(numbers), _MOST_GROUPS)):
            yield f"{'':<14}{_rows(found, found.finding(kind, number))}"
        if len(numbers) > _MOST_GROUPS:
            yield f"{'':<14}and {len(numbers) - _MOST_GROUPS:,} more; --json lists all"
    yield f"{'blank':<12}{counted(len(found.blank), 'image') if len(found.blank) else 'none'}"
    if len(found.blank):
        yield f"{'':<14}{_rows(found, found.blank)}"
    lacks = [f"{split} lacks {_some(labels)}" for split, labels in found.missing_classes.items()]
    yield f"{'classes':<12}{'; '.join(lacks) or 'no split lacks any'}"
    if found.is_deep:
        doubts = [f"{s} {r}: {old}, but looks like {new}" for s, r, old, new, _ in audit.doubtful]
        odd = [
            f"{s} {r}: {score:.1f} times as far from any other" for s, r, score in audit.outliers
        ]
        for kind, noun, lines in ("doubtful", "label", doubts), ("outliers", "image", odd):
            yield f"{kind:<12}{counted(len(lines), noun) if lines else 'none'}"
            yield from (f"{'':<14}{line}" for line in lines[:_MOST_GROUPS])
    if not audit.ok:
        yield "FAILED: there are leaks or conflicts"
    elif found.is_deep:
        yield "OK: no leaks, exact or near, and no conflicts"
    else:
        yield "OK: no exact leaks or conflicts. --deep looks for near copies and wrong labels."


def _rows(found: Findings, rows: Indices) -> str:
    """Each split's rows as a list that `select` takes."""
    parts = np.split(rows, rows.searchsorted(found.starts[1:-1]))
    return " and ".join(
        f"{split} {_some((part[: _MOST_ROWS + 1] - start).tolist())}"
        for split, start, part in zip(found.splits, found.starts, parts, strict=False)
        if len(part)
    )


def _some(values: list[Any]) -> str:
    return f"{values[:_MOST_ROWS]}" + " and more" * (len(values) > _MOST_ROWS)
