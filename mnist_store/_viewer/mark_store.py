"""The marks of every source, in one SQLite file that only the user can read.

It is not in the cache, which may be shared and cleared. Several viewers may use it at once.
"""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import platformdirs

Action = Literal["drop", "relabel", "keep"]


class Mark(NamedTuple):
    """What a reviewer decided for a row, and what that row was at the time."""

    split: str
    row: int
    action: Action
    label: int | None
    label_name: str
    old_label: str
    old_name: str
    version: str
    rows: int
    """The length of the split."""
    image: str
    """A digest of the row's image."""
    last_image: str
    """The same for the split's last row, which moves if any row before it comes or goes."""
    fields: str
    """Digests of the fields that tell equal images apart, as `NAME=VALUE`."""
    class_rows: str
    """Some rows of the new class, as `rROW=LABEL`. A class with no name is known by them."""


class Change(NamedTuple):
    removed: frozenset[Mark] = frozenset()
    added: frozenset[Mark] = frozenset()


def folder() -> Path:
    return platformdirs.user_data_path("mnist-store", appauthor=False) / "marks"


class MarkStore:
    """One source's marks. If the disk fails, they are kept in memory, and `problem` says so."""

    def __init__(self, source: str) -> None:
        self._source, self._path = source, folder() / "marks.sqlite3"
        self._marks: frozenset[Mark] = frozenset()
        self._last_texts: list[str] = []
        self._last_marks: frozenset[Mark] = frozenset()
        self._by_text: dict[str, Mark] = {}
        self.problem: str | None = None

    def read(self) -> frozenset[Mark]:
        if self.problem is None and not os.path.exists(self._path):
            self._marks = frozenset()
        elif self.problem is None:
            with self._noting_failure(), self._transaction() as database:
                found = database.execute("SELECT mark FROM marks WHERE source = ?", [self._source])
                self._marks = self._parsed([text for (text,) in found])
        return self._marks

    def _parsed(self, texts: list[str]) -> frozenset[Mark]:
        """Every key press and poll reads all marks, so only new ones are parsed."""
        if texts != self._last_texts:
            known = self._by_text
            self._by_text = {text: known.get(text) or Mark(*json.loads(text)) for text in texts}
            self._last_texts, self._last_marks = texts, frozenset(self._by_text.values())
        return self._last_marks

    def change(self, change: Change) -> None:
        self._marks = (self._marks - change.removed) | change.added
        if self.problem is not None or not any(change):
            return
        removed, added = ([(self._source, json.dumps(mark)) for mark in part] for part in change)
        with self._noting_failure(), self._transaction() as database:
            database.executemany("DELETE FROM marks WHERE source = ? AND mark = ?", removed)
            database.executemany("INSERT OR IGNORE INTO marks VALUES (?, ?)", added)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._path.touch(0o600)
        with closing(sqlite3.connect(self._path, timeout=30)) as database, database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS marks (source, mark, PRIMARY KEY (source, mark))"
            )
            yield database

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self.problem = (
                f"Marks cannot be kept in {self._path}: {error}. Save or download them before you "
                "stop the server."
            )
