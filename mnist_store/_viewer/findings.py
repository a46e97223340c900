"""The audit as the page asks about it: begun on request, on a thread of its own."""

import threading
from typing import Any

from mnist_store._base.text import printable
from mnist_store._inspect.auditing import Findings, examine
from mnist_store._inspect.classes import title_of
from mnist_store._table.labels import shared_classes
from mnist_store._viewer.shelf import TILE_SIDE, Shelf

_GROUPS_A_PAGE = 24
_MOST_OF_A_GROUP = 8


class BackgroundAudit:
    def __init__(self, shelves: dict[str, Shelf]) -> None:
        self._shelves, self._lock = shelves, threading.Lock()
        self._total = sum(shelf.table.images.nbytes for shelf in shelves.values())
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
        counts = {name: len(own) for name, own in {**found.groups, "blank": found.blank}.items()}
        shown = slice(first, first + _GROUPS_A_PAGE)
        if kind == "blank":
            groups = list(found.blank[shown, None])
        else:
            groups = [found.group(number) for number in found.groups[kind][shown]]
        return {
            "counts": counts,
            "missing": [
                printable(f"{split} has no row of class {', '.join(self._titles(own[:40]))}")
                + " ..." * (len(own) > 40)
                for split, own in found.missing_classes.items()
            ],
            "groups": [
                {
                    "size": len(rows),
                    "members": [
                        {"split": split, **self._shelves[split].row(row, TILE_SIDE)}
                        for split, row in found.places(rows[:_MOST_OF_A_GROUP])
                    ],
                }
                for rows in groups
            ],
        }

    def _titles(self, labels: list[Any]) -> list[str]:
        names = shared_classes({name: own.table for name, own in self._shelves.items()}) or {}
        return [title_of(label, names) for label in labels]

    def _run(self) -> None:
        try:
            splits = {name: shelf.table for name, shelf in self._shelves.items()}
            self._outcome = examine(splits, self._advance)
        except Exception as error:
            self._outcome = error

    def _advance(self, nbytes: int) -> None:
        if self._is_stopped:
            raise InterruptedError("the viewer was closed.")
        with self._lock:
            self._done += nbytes
