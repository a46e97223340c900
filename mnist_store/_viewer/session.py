"""The one owner of what a viewer shows: the source as it was opened, and the marks."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mnist_store._base.text import printable
from mnist_store._cache.location import digest
from mnist_store._table.table import Splits
from mnist_store._viewer.findings import BackgroundAudit
from mnist_store._viewer.mark_store import Mark, MarkStore
from mnist_store._viewer.marks import Marker, row_digest, summary
from mnist_store._viewer.review import Decision, Renumbering, Review
from mnist_store._viewer.split_view import SplitView
from mnist_store._viewer.watcher import Watcher


@dataclass(frozen=True)
class Served:
    """A source, as a viewer needs it."""

    title: str
    address: str | None
    """What its marks are kept under. A dataset that was given as an object has none."""
    load: Callable[[], Splits]
    version: Callable[[Splits], str | None]
    watch: Callable[[Splits], Watcher]
    save: Callable[[frozenset[Mark]], None] | None
    model: str | None


class ReopenedError(Exception):
    """The page asked about an opening that has been replaced."""


class Opening:
    """The source at one moment. Row numbers mean something only within an opening."""

    def __init__(self, served: Served) -> None:
        self.splits = served.load()
        if not self.splits:
            raise ValueError("there is no split to browse.")
        self.name = os.urandom(8).hex()
        self.version = served.version(self.splits)
        self.watcher = served.watch(self.splits)
        self.marker = Marker(self.splits, self.version or time.strftime("of %Y-%m-%d %H:%M"))
        self.views = {name: SplitView(table) for name, table in self.splits.items()}
        self.audits = {
            False: BackgroundAudit(self.views, is_deep=False, model=None),
            True: BackgroundAudit(self.views, is_deep=True, model=served.model),
        }

    def stop(self) -> None:
        for audit in self.audits.values():
            audit.stop()


class Session:
    def __init__(self, served: Served) -> None:
        self.served, self.opening = served, Opening(served)
        store = MarkStore(digest(served.address or _described(self.opening.splits)))
        self.review = Review(store, self.opening.marker)
        self.lock = threading.RLock()
        """Held to read or change the marks, and to replace the opening."""
        self._last_save: tuple[Opening, Renumbering] | None = None
        """The opening that it replaced, and what became of that one's rows."""

    def opened(self, name: str | None) -> Opening:
        opening = self.opening
        if name not in (None, opening.name):
            raise ReopenedError
        return opening

    def renumbering(self, name: str) -> Renumbering:
        """From an opening's rows to the present ones."""
        if self._last_save and self._last_save[0].name == name:
            return self._last_save[1]
        self.opened(name)
        return Renumbering(())

    def decide(self, opening: str, decisions: list[Decision]) -> None:
        """A page that has not yet heard of a save still marks the images that it shows."""
        with self.lock:
            renumbering = self.renumbering(opening)
            if any(renumbering.is_dropped(split, row) for split, row, *_ in decisions):
                raise ValueError("That row has just been dropped.")
            moved = [one._replace(row=renumbering.row(one.split, one.row)) for one in decisions]
            if self._last_save and opening != self.opening.name:
                # The save may have gone onto a version that another program had changed.
                for old, new in zip(decisions, moved, strict=True):
                    seen = self._last_save[0].marker.made(old.split, old.row, "keep")
                    if self.opening.marker.made(new.split, new.row, "keep").image != seen.image:
                        raise ReopenedError
            self.review.decide(moved)

    def refresh(self) -> None:
        with self.lock:
            self._check_is_not_saving()
            self._switch_to(Opening(self.served))
            self._last_save = None

    def save(self, opening: str) -> str:
        """Marking goes on meanwhile. Returns what to tell the user."""
        if self.served.save is None:
            raise ValueError("This page only reads. Start it with --edit, or download the marks.")
        with self.lock:
            self._check_is_not_saving()
            self.opened(opening)
            marks = self.review.being_saved = self.review.to_save()
        if not marks:
            raise ValueError("No mark changes anything, so there is nothing to save.")
        try:
            self.served.save(marks)
            new = Opening(self.served)
            with self.lock:
                self.review.finish_saving(new.marker)
                self._last_save = self.opening, Renumbering(marks)
                self._switch_to(new)
        finally:
            self.review.being_saved = frozenset()
        return f"Saved as version {new.version}: {summary(marks).lower()}."

    def _check_is_not_saving(self) -> None:
        if self.review.being_saved:
            raise ValueError("A save is under way. Wait for it to end.")

    def _switch_to(self, opening: Opening) -> None:
        self.opening.stop()
        self.opening = opening
        self.review.switch_to(opening.marker)

    def stop(self) -> None:
        self.opening.stop()

    def state(self, is_urgent: bool = False) -> dict[str, Any]:
        watched = self.opening
        has_changed = watched.watcher.has_changed(is_urgent)  # which may be slow
        with self.lock:
            is_saving = bool(self.review.being_saved)
            return {
                "opening": self.opening.name,
                "isStale": has_changed and watched is self.opening and not is_saving,
                "isSaving": is_saving,
                "canRefresh": self.served.address is not None,
                "canSave": self.served.save is not None,
                **self.review.state(),
            }

    def description(self) -> dict[str, Any]:
        opening = self.opening
        return {
            "opening": opening.name,
            "title": printable(self.served.title),
            "version": opening.version and printable(opening.version),
            "model": self.served.model and printable(self.served.model),
            "splits": [
                {"name": name, "title": printable(name), **view.facts()}
                for name, view in opening.views.items()
            ],
        }


def _described(splits: Splits) -> str:
    """Enough to know a dataset again when a script or a notebook is run anew."""
    return repr(
        [
            (name, rows.shape, [row_digest(rows, row) for row in _some_rows(len(rows))])
            for name, table in splits.items()
            for rows in table.only(()).columns.values()
        ]
    )


def _some_rows(count: int) -> range:
    return range(0, count, max(1, count // 4))
