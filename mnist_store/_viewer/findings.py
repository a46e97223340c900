"""The audit as the page asks about it: begun on request, on a thread of its own."""

import threading
from dataclasses import replace
from typing import Any

import numpy as np

from mnist_store._audit.auditing import Findings, examine, telling
from mnist_store._audit.deep import deepened
from mnist_store._base.text import printable
from mnist_store._table.classes import title_of
from mnist_store._table.labels import shared_classes
from mnist_store._viewer.damaged_rows import lost_rows, salvaged, unreadable
from mnist_store._viewer.split_view import TILE_SIDE, SplitView

_GROUPS_A_PAGE = 24
_MOST_OF_A_GROUP = 8
_DEEP_COST = 9  # the time of the deep part, as a multiple of the plain part's


class BackgroundAudit:
    def __init__(self, views: dict[str, SplitView], is_deep: bool) -> None:
        self._views, self._is_deep, self._lock = views, is_deep, threading.Lock()
        self._splits = {name: salvaged(view.table) for name, view in views.items()}
        self._total = sum(view.table.images.nbytes for view in views.values())
        self._total *= 1 + _DEEP_COST if is_deep else 1
        self._done, self._is_stopped = 0, False
        self._outcome: Findings | Exception | None = None
        self._thread: threading.Thread | None = None

    def stop(self) -> None:
        self._is_stopped = True

    def page(self, kind: str, first: int) -> dict[str, Any]:
        with self._lock:
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="mnist-store", daemon=True)
                self._thread.start()
            found = self._outcome
            if isinstance(found, Exception):
                self._thread, self._outcome, self._done = None, None, 0  # so it can be tried again
                raise found
        if found is None:
            return {"progress": min(1, self._done / max(1, self._total))}
        counts = found.counts()
        missing = (
            f"{split} has no row of class {', '.join(self._titles(labels[:40]))}"
            + " ..." * (len(labels) > 40)
            for split, labels in found.missing_classes.items()
        )
        numbers = range(counts[kind])[first : first + _GROUPS_A_PAGE]
        return {
            "counts": counts,
            "notes": [printable(note.rstrip(".")) for note in (*found.notes, *missing)],
            "groups": [self._group(found, kind, number) for number in numbers],
        }

    def _group(self, found: Findings, kind: str, number: int) -> dict[str, Any]:
        rows, suggestion = found.finding(kind, number), None
        if kind == "doubtful":
            label = found.suggestion(number)
            suggestion = {"value": repr(label), "title": printable(self._titles([label])[0])}
        if kind == "outliers":  # beside the nearest image that there is
            rows = np.append(rows, found.outliers.others[number])
        members = telling(found, self._splits, rows, _MOST_OF_A_GROUP)
        return {
            "size": len(rows),
            "suggestion": suggestion,
            "members": [
                {"split": split, **self._views[split].row(row, TILE_SIDE)} for split, row in members
            ],
        }

    def _titles(self, labels: list[Any]) -> list[str]:
        names = shared_classes(self._splits) or {}
        return [title_of(label, names) for label in labels]

    def _run(self) -> None:
        try:
            found = examine(self._splits, self._advance)
            if self._is_deep:
                found = deepened(found, self._splits, None, lambda n: self._advance(n * _DEEP_COST))
            notes = (
                f"In {name}, {unreadable(rows)}, so findings about them mean nothing"
                for name, table in self._splits.items()
                if (rows := lost_rows(table))
            )
            self._outcome = replace(found, notes=(*found.notes, *notes))
        except Exception as error:
            self._outcome = error

    def _advance(self, nbytes: int) -> None:
        if self._is_stopped:
            raise InterruptedError("the viewer was closed.")
        with self._lock:
            self._done += nbytes
