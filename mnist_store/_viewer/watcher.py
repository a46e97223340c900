"""Noticing that the files behind a dataset have changed, on a disk or at a URL."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mnist_store._archive.manifest import METADATA
from mnist_store._archive.reader import read_manifest
from mnist_store._base.errors import MnistStoreError
from mnist_store._discovery.source import entry_at
from mnist_store._disk.paths import is_url, redacted, stamp
from mnist_store._rows.base import origins
from mnist_store._storage.keyed import Folder
from mnist_store._table.table import Splits, all_columns
from mnist_store._versions.addresses import VersionEntry

_REST_FOR_EACH_SECOND = 20
_SECONDS_BETWEEN_REQUESTS = 30


class Watcher:
    def __init__(
        self, splits: Splits, source: str | None, options: Mapping[str, Any] | None
    ) -> None:
        """`source` is the address as it was given, with the secrets that origins lack."""
        entry = entry_at(source, options) if source and "@" in source else None
        places = [] if isinstance(entry, VersionEntry) else origins(*all_columns(splits))
        self._probes = [_probe(place, source, options) for place in places]
        self._least_rest = _SECONDS_BETWEEN_REQUESTS if any(map(is_url, places)) else 0
        self._lock, self._next_look, self._has_changed = threading.Lock(), 0.0, False
        self._first = self._look()

    def has_changed(self, is_urgent: bool) -> bool:
        """Unless it is urgent, a slow source is looked at only now and then."""
        if self._lock.acquire(blocking=is_urgent):
            try:
                if is_urgent or time.monotonic() >= self._next_look:
                    pairs = zip(self._first, self._look(), strict=True)
                    answered = (pair for pair in pairs if None not in pair)
                    self._has_changed = any(first != now for first, now in answered)
            finally:
                self._lock.release()
        return self._has_changed

    def _look(self) -> list[str | None]:
        """`None` where there is no answer."""
        start, stamps = time.monotonic(), []
        for probe in self._probes:
            found = None
            with suppress(MnistStoreError, OSError):
                found = probe()
            stamps.append(found)
        now = time.monotonic()
        self._next_look = now + max(self._least_rest, _REST_FOR_EACH_SECOND * (now - start))
        return stamps


def _probe(place: str, url: str | None, options: Mapping[str, Any] | None) -> Callable[[], str]:
    if not is_url(place):
        return lambda: _on_disk(place)
    from mnist_store._storage.remote import Remote

    base = redacted(url or "").rstrip("/")
    if url and f"{place}/".startswith(f"{base}/"):
        remote, key = Remote(url, options), place.removeprefix(base).strip("/")
    else:
        remote, key = Remote(place, options), ""
    root = f"{key}/{METADATA}".lstrip("/")
    return lambda: remote.version(root) or remote.version(key) or ""


def _on_disk(place: str) -> str:
    """A member of a zip changes with the zip. `ARCHIVE@VERSION` is no path, and never changes."""
    if os.path.isdir(place):
        manifest = read_manifest(Folder(place))
        return manifest.write_id if manifest else Folder(place).version_of_tree("")
    files = (path for path in (Path(place), *Path(place).parents) if path.is_file())
    return next((stamp(file.stat()) for file in files), "")
