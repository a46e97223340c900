"""What an audit found, as arrays."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from mnist_store._rows.base import Array, Indices

Place: TypeAlias = tuple[str, int]
"""A split and a row in it."""

Judge: TypeAlias = Literal["pixels", "embeddings", "predictions"]
"""What the labels were judged by."""

WEAK_AGREEMENT = 0.75
"""A judge that agrees with fewer labels than this is called weak."""


class Ranked(NamedTuple):
    """The highest score comes first."""

    rows: Indices = np.empty(0, np.int64)
    scores: Array = np.empty(0)
    others: Indices = np.empty(0, np.int64)
    """For a label, the class that is suggested. Otherwise, the nearest row."""


@dataclass(frozen=True)
class Findings:
    """In arrays, for there may be millions. Rows count through all splits, end to end."""

    splits: list[str]
    starts: Indices
    members: Indices
    """The rows of all groups of equal images. Group `k` is from `edges[k]` to `edges[k + 1]`."""
    edges: Indices
    groups: dict[str, Indices]
    """The numbers of the groups that are `duplicates`, `leaks` and `conflicts`."""
    blank: Indices
    missing_classes: dict[str, list[Any]]
    unlabelled: dict[str, int]
    """By split, how many rows have no label yet."""
    unreadable: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    """Damaged rows, which are in no finding."""
    notes: tuple[str, ...] = ()
    """What could not be looked for."""
    is_deep: bool = False
    """If so, `groups` has `near_duplicates` and `near_leaks` too, and the rest is filled in."""
    doubtful: Ranked = field(default_factory=Ranked)
    labels: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    """Those of the doubtful rows. Like the suggestions, they are places in `classes`."""
    classes: list[Any] = field(default_factory=list)
    outliers: Ranked = field(default_factory=Ranked)
    similar: Ranked = field(default_factory=Ranked)
    agreement: float | None = None
    """The share of the judged labels that the judge agrees with."""
    judge: Judge = "pixels"

    @property
    def is_ok(self) -> bool:
        faults = map(self.counts().get, ("leaks", "conflicts", "near_leaks"))
        return not any(faults) and not len(self.unreadable)

    def counts(self) -> dict[str, int]:
        """By kind, in the order in which they are shown."""
        counts = {kind: len(self.groups[kind]) for kind in ("duplicates", "leaks", "conflicts")}
        counts["blank"] = len(self.blank)
        if self.is_deep:
            counts |= {kind: len(self.groups[kind]) for kind in ("near_duplicates", "near_leaks")}
            counts["similar"] = len(self.similar.rows)
            counts["doubtful"] = len(self.doubtful.rows)
            counts["outliers"] = len(self.outliers.rows)
        return counts

    def finding(self, kind: str, number: int) -> Indices:
        """Its rows."""
        if kind in self.groups:
            group = self.groups[kind][number]
            return self.members[self.edges[group] : self.edges[group + 1]]
        if kind == "similar":
            return np.array([self.similar.rows[number], self.similar.others[number]])
        rows = {"blank": self.blank, "doubtful": self.doubtful.rows, "outliers": self.outliers.rows}
        return rows[kind][[number]]

    def places(self, rows: Indices) -> list[Place]:
        owners = self.starts.searchsorted(rows, "right") - 1
        pairs = zip(owners.tolist(), (rows - self.starts[owners]).tolist(), strict=True)
        return [(self.splits[owner], row) for owner, row in pairs]
