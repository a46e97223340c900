"""The audit as the page asks about it: begun on request, on a thread of its own."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from mnist_store._audit.checks import run_checks
from mnist_store._audit.description import Description, Item, Member, describe
from mnist_store._base.progress import Advance
from mnist_store._base.text import printable
from mnist_store._viewer.split_view import SplitView

_ITEMS_A_PAGE = 24
_MEMBERS_AT_FIRST, _MEMBERS_A_PAGE = 8, 250
_PATIENCE_SECONDS = 0.2


class BackgroundAudit:
    def __init__(self, views: dict[str, SplitView], is_deep: bool, model: str | None) -> None:
        self._views, self._is_deep, self._model = views, is_deep, model
        self._lock = threading.Lock()
        self._stage_title, self._done, self._total = "Starting", 0, 0
        self._is_stopped = False
        self._outcome: Description | Exception | None = None
        self._thread: threading.Thread | None = None
        self._whole = lru_cache(maxsize=1)(self._whole_item)

    def stop(self) -> None:
        self._is_stopped = True

    def page(self, key: str, first: int) -> dict[str, Any]:
        """Some findings of one kind, or the progress so far."""
        found = self._description()
        if found is None:
            share = min(1, self._done / max(1, self._total))
            return {"stage": printable(self._stage_title), "progress": share}
        kind = found.kinds.get(key) or next(iter(found.kinds.values()))
        items = kind.items(first, first + _ITEMS_A_PAGE, _MEMBERS_AT_FIRST)
        return {
            "kinds": [
                {"key": own.key, "title": own.title, "count": own.count}
                for own in found.kinds.values()
            ],
            "key": kind.key,
            "explanation": kind.explanation,
            "summary": [printable(sentence) for sentence in found.summary],
            "notes": [printable(sentence) for sentence in found.notes],
            "items": [self._item(item) for item in items],
        }

    def members(self, key: str, number: int, first: int) -> list[dict[str, Any]]:
        members = self._whole(key, number).members[first : first + _MEMBERS_A_PAGE]
        return [self._member(member) for member in members]

    def _whole_item(self, key: str, number: int) -> Item:
        if (found := self._description()) is None:
            raise ValueError("The audit has not ended yet.")
        return found.kinds[key].item(number, None)

    def _item(self, item: Item) -> dict[str, Any]:
        suggestion = None
        if item.suggestion and item.suggestion.value % 1 == 0:
            label, title = item.suggestion
            suggestion = {"label": int(label), "title": printable(title)}
        return {
            "size": item.size,
            "members": [self._member(member) for member in item.members],
            "remark": printable(item.remark),
            "suggestion": suggestion,
            "nearest": item.nearest and self._member(item.nearest),
        }

    def _member(self, member: Member) -> dict[str, Any]:
        return {
            "split": member.split,
            "row": member.row,
            "label": printable(member.label),
            "file": member.file and printable(member.file),
            "picture": self._views[member.split].tile(member.row),
        }

    def _description(self) -> Description | None:
        with self._lock:
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="mnist-store", daemon=True)
                self._thread.start()
            thread = self._thread
        thread.join(_PATIENCE_SECONDS)
        with self._lock:
            found = self._outcome
            if isinstance(found, Exception):
                self._thread = self._outcome = None  # so that it can be tried again
                raise found
        return found

    def _run(self) -> None:
        splits = {name: view.table for name, view in self._views.items()}
        try:
            found = run_checks(splits, self._stage, deep=self._is_deep, model=self._model)
            self._outcome = describe(found, splits)
        except Exception as error:
            self._outcome = error

    @contextmanager
    def _stage(self, title: str, total: int) -> Iterator[Advance]:
        self._stage_title, self._done, self._total = title, 0, total
        yield self._advance

    def _advance(self, nbytes: int) -> None:
        if self._is_stopped:
            raise InterruptedError("the viewer was closed.")
        with self._lock:
            self._done += nbytes
