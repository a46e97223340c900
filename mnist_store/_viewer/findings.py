"""The audit as the page asks about it: begun on request, on a thread of its own."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mnist_store._audit.checks import run_checks
from mnist_store._audit.description import Description, Item, describe
from mnist_store._base.progress import Advance
from mnist_store._base.text import printable
from mnist_store._viewer.split_view import TILE_SIDE, SplitView

_GROUPS_A_PAGE = 24
_MOST_OF_A_GROUP = 8


class BackgroundAudit:
    def __init__(self, views: dict[str, SplitView], is_deep: bool) -> None:
        self._views, self._is_deep, self._lock = views, is_deep, threading.Lock()
        self._splits = {name: view.table for name, view in views.items()}
        self._total = 0
        self._done, self._is_stopped = 0, False
        self._outcome: Description | Exception | None = None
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
        items = found.kinds[kind].items(first, first + _GROUPS_A_PAGE, _MOST_OF_A_GROUP)
        return {
            "counts": {key: kind.count for key, kind in found.kinds.items()},
            "notes": [printable(note.rstrip(".")) for note in (*found.notes, *found.summary[1:])],
            "groups": [self._group(item) for item in items],
        }

    def _group(self, item: Item) -> dict[str, Any]:
        members = item.members + ([item.nearest] if item.nearest else [])
        suggestion = None
        if item.suggestion:
            value, title = item.suggestion
            suggestion = {"value": repr(value), "title": printable(title)}
        return {
            "size": max(item.size, len(members)),
            "suggestion": suggestion,
            "members": [
                {"split": split, **self._views[split].row(row, TILE_SIDE)}
                for split, row, *_ in members
            ],
        }

    def _run(self) -> None:
        try:
            found = run_checks(self._splits, self._stage, deep=self._is_deep)
            self._outcome = describe(found, self._splits)
        except Exception as error:
            self._outcome = error

    @contextmanager
    def _stage(self, title: str, total: int) -> Iterator[Advance]:
        self._done, self._total = 0, total
        yield self._advance

    def _advance(self, nbytes: int) -> None:
        if self._is_stopped:
            raise InterruptedError("the viewer was closed.")
        with self._lock:
            self._done += nbytes
