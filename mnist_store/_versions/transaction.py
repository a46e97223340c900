"""Adds files to the past atomically and durably, with no wider permissions than their source."""

import os
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from mnist_store._archive.manifest import METADATA
from mnist_store._base.errors import changed_error
from mnist_store._disk import access, atomic
from mnist_store._disk.paths import file_hash, stamp
from mnist_store._versions import records
from mnist_store._versions.layout import object_key
from mnist_store._versions.records import Object

INCOMING = ".incoming"


class Transaction:
    """Files appear when the block ends well, in the order in which they were added."""

    def __init__(self, folder: Path, model: Path) -> None:
        """Folders and records get the rights of `model`, an archive, and of its root."""
        self._folder, self._model = folder, model
        self._waiting: dict[str, tuple[Path, Path, Path]] = {}
        """By key: the temporary file, the file whose rights it gets, and that one's archive."""
        self._added: dict[str, Object] = {}
        self._others: list[str] = []

    def __enter__(self) -> Self:
        if self._folder.is_file():
            raise FileExistsError(f"{self._folder} is a file, where the past belongs. Rename it.")
        self._changed = self._make(self._folder / INCOMING) - {self._folder.parent}
        self._discard()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            if error is None:
                self._commit()
        finally:
            self._discard()

    def _discard(self) -> None:
        for name in os.listdir(self._folder / INCOMING):
            atomic.remove(self._folder / INCOMING / name)

    def _make(self, folder: Path) -> set[Path]:
        """Returns the folders that have gained a name."""
        if folder.is_dir():
            return set()
        changed = set() if folder == self._folder else self._make(folder.parent)
        folder.mkdir()
        access.copy_permissions(folder, self._model, self._model)
        return changed | {folder.parent}

    def _new_file(self, key: str, like: Path, archive: Path) -> Path:
        path = self._folder / INCOMING / os.urandom(8).hex()
        path.touch(0o600)
        self._waiting[key] = path, like, archive
        return path

    def has(self, found: Object) -> bool:
        """Whether an object that a record names is still there. A copy of the past may lack it."""
        path = self._folder / object_key(found.hash)
        return path.is_file() and path.stat().st_size == found.size

    def add_object(self, archive: Path, key: str) -> Object:
        """Copy a file of an archive, unless the past already has that content, whole."""
        source = archive / key
        before = source.stat()
        # In format 1, one file has many names. Disks without links have no reliable inodes.
        if before.st_nlink > 1 and stamp(before) in self._added:
            return self._added[stamp(before)]
        hash = file_hash(source)
        target_key = object_key(hash)
        target = self._folder / target_key
        is_stored = target_key in self._waiting or (target.is_file() and file_hash(target) == hash)
        if not is_stored:
            atomic.clone(source, self._new_file(target_key, source, archive))
        if source.stat().st_mtime_ns != before.st_mtime_ns:
            raise changed_error(str(source))
        self._added[stamp(before)] = Object(hash, before.st_size)
        return self._added[stamp(before)]

    def add_record(self, key: str, content: dict[str, Any]) -> None:
        path = self._new_file(key, self._model / METADATA, self._model)
        path.write_bytes(records.encoded(content))

    def flush_at_commit(self, paths: list[str]) -> None:
        """A disk takes many flushes at once in hardly more time than one."""
        self._others += paths

    def _commit(self) -> None:
        atomic.flush_all([*(path for path, _, _ in self._waiting.values()), *self._others])
        changed = self._changed
        for key, (path, like, archive) in self._waiting.items():
            access.copy_permissions(path, like, archive)
            target = self._folder / key
            changed |= self._make(target.parent) | {target.parent}
            path.replace(target)
        atomic.flush_all(list(changed))
