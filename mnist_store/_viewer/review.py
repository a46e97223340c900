"""A reviewer's marks on one source: setting, undoing and loading them, and saving them."""

import bisect
from collections.abc import Iterable
from operator import attrgetter
from typing import Any, NamedTuple

from mnist_store._base.text import counted, printable
from mnist_store._viewer import marks_csv
from mnist_store._viewer.mark_store import Action, Change, Mark, MarkStore
from mnist_store._viewer.marks import Marker, refusal


class Decision(NamedTuple):
    split: str
    row: int
    action: Action | None
    """`None` takes the row's mark off."""
    label: int | None = None


class Renumbering:
    """What saving some marks does to the numbers of rows."""

    def __init__(self, saved: Iterable[Mark]) -> None:
        self._dropped: dict[str, list[int]] = {}
        for split, row in sorted((mark.split, mark.row) for mark in saved if mark.action == "drop"):
            self._dropped.setdefault(split, []).append(row)

    def row(self, split: str, row: int) -> int:
        """For a dropped row, that of the next."""
        return row - bisect.bisect_left(self._dropped.get(split, []), row)

    def is_dropped(self, split: str, row: int) -> bool:
        return self.row(split, row) == self.row(split, row + 1)


class Review:
    """Marks that do not fit the version that is shown are set aside, and stay in the store."""

    def __init__(self, store: MarkStore, marker: Marker) -> None:
        self._store, self._marker = store, marker
        self._steps: list[Change] = []
        self.being_saved: frozenset[Mark] = frozenset()
        self._sorted_marks: frozenset[Mark] | None = None
        self._sorting: tuple[list[Mark], dict[Mark, str]] = [], {}

    def switch_to(self, marker: Marker) -> None:
        self._marker, self._sorted_marks = marker, None

    def _fitting_and_set_aside(self) -> tuple[list[Mark], dict[Mark, str]]:
        """Those that fit, and the others with their objections."""
        marks = self._store.read()
        if marks is not self._sorted_marks:  # the store gives one object until something changes
            self._sorted_marks, self._sorting = marks, self._sort(marks)
        return self._sorting

    def _sort(self, marks: frozenset[Mark]) -> tuple[list[Mark], dict[Mark, str]]:
        fitting: dict[tuple[str, int], Mark] = {}
        objections = {}
        for mark in sorted(marks, key=attrgetter("version", "action")):
            if objection := self._marker.objection(mark):
                objections[mark] = objection
            elif fitting.setdefault((mark.split, mark.row), mark) is not mark:
                objections[mark] = f"row {mark.row:,} of {mark.split} has another mark"
        return list(fitting.values()), objections

    def decide(self, decisions: list[Decision]) -> None:
        """As one step for `undo`."""
        made = [
            self._marker.made(split, row, action, label)
            for split, row, action, label in decisions
            if action
        ]
        self._replace({(decision.split, decision.row) for decision in decisions}, made)

    def _replace(self, places: set[tuple[str, int]], marks: list[Mark]) -> None:
        fitting, _ = self._fitting_and_set_aside()
        old = frozenset(mark for mark in fitting if (mark.split, mark.row) in places)
        new = frozenset(marks)
        self._step(Change(old - new, new - self._store.read()))

    def _step(self, change: Change) -> None:
        self._change(change)
        if any(change):
            self._steps.append(change)

    def _change(self, change: Change) -> None:
        if change.removed & self.being_saved:
            raise ValueError("That mark is being saved, so it can no longer be changed.")
        self._store.change(change)

    def undo(self) -> None:
        if self._steps:
            self._change(Change(removed=self._steps[-1].added, added=self._steps[-1].removed))
            self._steps.pop()

    def clear(self) -> None:
        self._step(Change(removed=frozenset(self._fitting_and_set_aside()[0])))

    def discard_set_aside(self) -> None:
        self._step(Change(removed=frozenset(self._fitting_and_set_aside()[1])))

    def load(self, content: bytes) -> str:
        """They replace the marks of their rows. Returns what to tell the user."""
        marks, unchecked = marks_csv.read(content, self._marker)
        set_aside = [mark for mark in marks if self._marker.objection(mark)]
        last = {(mark.split, mark.row): mark for mark in marks if not self._marker.objection(mark)}
        self._replace(set(last), [*last.values(), *set_aside])
        message = f"Loaded {counted(len(last) + len(set_aside), 'mark')}."
        if unchecked:
            message += f" The file names no image for {unchecked:,}, so check their rows."
        return message

    def as_csv(self) -> bytes:
        return marks_csv.written(self._store.read())

    def to_save(self) -> frozenset[Mark]:
        return frozenset(mark for mark in self._fitting_and_set_aside()[0] if mark.action != "keep")

    def finish_saving(self, marker: Marker) -> None:
        """The saved marks go, and the others follow their rows into the new version."""
        renumbering = Renumbering(self.being_saved)
        old = frozenset(self._fitting_and_set_aside()[0])
        new = frozenset(
            marker.moved(mark, renumbering.row(mark.split, mark.row))
            for mark in old - self.being_saved
        )
        self._store.change(Change(old - new, new))
        self._steps.clear()
        self.switch_to(marker)

    def state(self) -> dict[str, Any]:
        fitting, objections = self._fitting_and_set_aside()
        return {
            "marks": [
                [mark.split, mark.row, mark.action, printable(self._marker.title(mark))]
                for mark in fitting
            ],
            "canUndo": bool(self._steps),
            "setAside": printable(refusal(objections)) if objections else None,
            "warnings": [printable(self._store.problem)] if self._store.problem else [],
        }
