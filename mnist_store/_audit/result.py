"""`Audit`: the findings as a Python user gets them."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mnist_store._audit.description import Description, describe
from mnist_store._audit.findings import WEAK_AGREEMENT, Findings, Place
from mnist_store._audit.labels import NO_CLASS, label_ids
from mnist_store._rows.base import Array
from mnist_store._table.table import Splits

if TYPE_CHECKING:
    from PIL.Image import Image

_MOST_SHOWN, _MOST_IN_NOTEBOOK = 30, 6


class Audit:
    """What `audit` found. A finding names a row as `(split, row)`.

    >>> train = mnist_store.fetch("sample")["train"]
    >>> found = mnist_store.audit({"train": train, "test": train.select([8])})
    >>> found.ok, found.leaks
    (False, [[('train', 8), ('test', 0)]])
    >>> len(train.select(found.distinct["train"]))
    999
    """

    def __init__(self, findings: Findings, splits: Splits) -> None:
        self._findings, self._tables = findings, splits

    @property
    def ok(self) -> bool:
        """Whether all rows could be read, and there is no leak, near leak or conflict."""
        return self._findings.is_ok

    @cached_property
    def duplicates(self) -> list[list[Place]]:
        """The groups of rows with equal pixels."""
        return self._groups("duplicates")

    @cached_property
    def leaks(self) -> list[list[Place]]:
        """The groups that lie in more than one split."""
        return self._groups("leaks")

    @cached_property
    def conflicts(self) -> list[list[Place]]:
        """The groups whose rows differ in label."""
        return self._groups("conflicts")

    @cached_property
    def near_duplicates(self) -> list[list[Place]]:
        """After a deep audit: the groups of rows that are the same picture, slightly changed."""
        return self._groups("near_duplicates")

    @cached_property
    def near_leaks(self) -> list[list[Place]]:
        """Those of them that lie in more than one split."""
        return self._groups("near_leaks")

    @cached_property
    def doubtful(self) -> list[tuple[str, int, Any, Any, float]]:
        """After a deep audit: `(split, row, label, suggested, score)`, the most doubtful first."""
        found = self._check_deep()
        rows, scores, others = found.doubtful
        return [
            (*place, found.classes[label], found.classes[other], score)
            for place, label, other, score in zip(
                found.places(rows), found.labels, others, scores.tolist(), strict=True
            )
        ]

    @cached_property
    def outliers(self) -> list[tuple[str, int, float]]:
        """After a deep audit: `(split, row, score)` of odd images, the oddest first."""
        rows, scores, _ = self._check_deep().outliers
        places = self._findings.places(rows)
        return [(*place, score) for place, score in zip(places, scores.tolist(), strict=True)]

    @cached_property
    def similar(self) -> list[tuple[Place, Place, float]]:
        """After a deep audit: `((split, row), (split, row), score)`, the likeliest copy first.

        The pairs lie across splits, and are for a person to look through. They do not count for
        `ok` or `distinct`.
        """
        found = self._check_deep()
        rows, scores, others = found.similar
        return list(zip(found.places(rows), found.places(others), scores.tolist(), strict=True))

    @property
    def agreement(self) -> float | None:
        """After a deep audit: the share of labels that the judge agrees with, or `None`.

        Each row is judged by a model that is fitted to the other rows.
        """
        return self._check_deep().agreement

    @cached_property
    def unreadable(self) -> list[Place]:
        """The rows that were left out because they are damaged."""
        return self._findings.places(self._findings.unreadable)

    @property
    def unlabelled(self) -> dict[str, int]:
        """By split, how many rows have the label -1, and so no label to be judged."""
        return self._findings.unlabelled

    def show(self, kind: str) -> "Image":
        """The first findings of one kind as a contact sheet, with their splits and row numbers.

        Args:
            kind: The name of a finding, such as `"leaks"` or `"doubtful"`.

        >>> train = mnist_store.fetch("sample")["train"]
        >>> found = mnist_store.audit({"train": train, "test": train.select([8])})
        >>> found.show("leaks").save("leaks.png")
        """
        from mnist_store._render import sheet

        description, tiles = description_of(self), []
        if kind not in description.kinds or not description.kinds[kind].count:
            raise ValueError(f"there are no findings of the kind {kind!r} in {self!r}.")
        is_single = kind in ("blank", "doubtful", "outliers")
        items = description.kinds[kind].items(0, _MOST_SHOWN * (1 + is_single), 4)
        for number, item in enumerate(items):
            for member in item.members:
                lines = [f"{member.split} {member.row}", member.label]
                if item.suggestion is not None:
                    lines.append(f"-> {item.suggestion.title}")
                elif not is_single:
                    lines.append(f"{description.kinds[kind].noun} {number}")
                tiles.append(sheet.Tile(self._tables[member.split], member.row, lines))
        return sheet.drawn(tiles)

    def _check_deep(self) -> Findings:
        if not self._findings.is_deep:
            raise ValueError("that was not looked for. Use audit(..., deep=True), or --deep.")
        return self._findings

    @cached_property
    def blank(self) -> list[Place]:
        """The images that are all one colour."""
        return self._findings.places(self._findings.blank)

    @property
    def missing_classes(self) -> dict[str, list[Any]]:
        """By split, the labels that are named or used elsewhere, but that none of its rows has."""
        return self._findings.missing_classes

    @cached_property
    def distinct(self) -> dict[str, Array]:
        """By split, a mask for `select` that keeps one row of each group.

        A row with a label stays before one without. Then it stays in `test` before `validation`,
        and in any other split before `train`. Among other splits, the last one keeps it.
        """
        found, total = self._findings, self._findings.starts[-1]
        claims = [{"train": 0, "validation": 2, "test": 3}.get(name, 1) for name in found.splits]
        split_ranks = np.argsort(np.argsort(claims, kind="stable")[::-1])
        owners = found.starts.searchsorted(found.members, "right") - 1
        ranks = split_ranks[owners] + len(claims) * _are_unlabelled(found, self._tables)
        best = np.minimum.reduceat(ranks * total + found.members, found.edges[:-1])
        is_kept, chosen = np.ones(total, bool), np.repeat(best % total, np.diff(found.edges))
        is_kept[found.members[found.members != chosen]] = False
        return dict(zip(found.splits, np.split(is_kept, found.starts[1:-1]), strict=True))

    def __repr__(self) -> str:
        text = ", ".join(f"{kind} {count:,}" for kind, count in self._findings.counts().items())
        agreement = self._findings.agreement
        if agreement is not None and agreement < WEAK_AGREEMENT:
            text += f"; a weak judge, which agrees with {agreement:.1%} of the labels"
        return f"<Audit: {text}>"

    def _repr_html_(self) -> str:
        from mnist_store._render.notebook import Figure, Section, report_as_html

        description, sections = description_of(self), []
        for kind in description.kinds.values():
            strips = [
                [
                    Figure(self._tables[m.split], m.row, f"{m.name}: {item.remark or m.label}")
                    for m in item.members
                ]
                for item in kind.items(0, _MOST_IN_NOTEBOOK, 4)
            ]
            sections.append(Section(f"{kind.title}: {kind.amount}", kind.explanation, strips))
        sentences = [*description.summary, *description.notes, description.verdict]
        return report_as_html("Audit", sentences, sections)

    def _groups(self, kind: str) -> list[list[Place]]:
        found = self._check_deep() if kind.startswith("near") else self._findings
        return [found.places(found.finding(kind, n)) for n in range(len(found.groups[kind]))]


def _are_unlabelled(found: Findings, splits: Splits) -> Array:
    """For each member of a group: whether it has no label."""
    rows, places = np.unique(found.members, return_inverse=True)
    ids, _ = label_ids(list(splits.values()), found.starts, rows)
    return np.asarray(ids[places] == NO_CLASS)


def description_of(audit: Audit) -> Description:
    return describe(audit._findings, audit._tables)
