"""The one owner of what a viewer shows: the splits as opened, their audits, and the marks."""

import os
import threading
from collections.abc import Callable
from typing import Any

from mnist_store._base.text import printable
from mnist_store._table.table import Splits
from mnist_store._viewer.findings import BackgroundAudit
from mnist_store._viewer.marks import Marks
from mnist_store._viewer.split_view import SplitView


class Session:
    def __init__(
        self,
        load: Callable[[], Splits],
        version: Callable[[], str | None],
        save: Callable[[str | None, Marks], None] | None,
    ) -> None:
        self._load, self._version, self._save = load, version, save
        self.lock = threading.Lock()
        """Held for every change."""
        self.audits: dict[bool, BackgroundAudit] = {}
        self.refresh()

    def refresh(self) -> None:
        """Open the source again. Marks go, as they are for the old rows."""
        version, splits = self._version(), self._load()
        if not splits:
            raise ValueError("there is no split to browse.")
        self.stop()
        self.views = {name: SplitView(table) for name, table in splits.items()}
        self.audits = {is_deep: BackgroundAudit(self.views, is_deep) for is_deep in (False, True)}
        self.marks, self._opened, self.opening = Marks(splits), version, os.urandom(8).hex()

    def stop(self) -> None:
        for audit in self.audits.values():
            audit.stop()

    def save(self) -> None:
        if self._save is None:
            raise ValueError("This page only reads. Start it with --edit, or download the marks.")
        self._save(self._opened, self.marks)
        self.refresh()

    def state(self) -> dict[str, Any]:
        return {
            "opening": self.opening,
            "isStale": self._version() != self._opened,
            "canSave": self._save is not None,
            "marks": [
                [split, row, printable(self.marks.title(split, mark))]
                for (split, row), mark in self.marks.current().items()
            ],
        }
