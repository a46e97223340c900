"""Downloading the catalogue's files into the cache, once, and checking their hashes."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mnist_store import _cache as cache
from mnist_store._base.errors import DatasetNotFoundError
from mnist_store._base.progress import progress_bar
from mnist_store._catalog import catalog
from mnist_store._catalog.catalog import Download, Item
from mnist_store._disk import atomic
from mnist_store._disk.paths import file_hash, redacted
from mnist_store._storage.entry import Entry

_MOST_BYTES = 2**30


def obtain(item: Item, mirror: str | None = None, progress: bool = True) -> Path:
    """The folder with the item's files."""
    mirrors = [mirror] if mirror else list(item.mirrors)
    for download in item.downloads:
        _obtain(item, download, mirrors, progress)
    return folder_of(item)


def folder_of(item: Item) -> Path:
    return (cache.root() / "downloads" if item.mirrors else catalog.DATA) / item.folder


def cached_downloads() -> Iterator[Path]:
    """The catalogue's files that are in the cache, with their markers and staging folders."""
    paths = {folder_of(item) / d.name for item in catalog.items().values() for d in item.downloads}
    for path in sorted(paths):
        partial = path.with_name(f".{path.name}.partial")
        yield from filter(Path.exists, (path, _marker(path), partial))


def _marker(path: Path) -> Path:
    return path.with_name(f".{path.name}.checked")


def _marker_text(path: Path, download: Download) -> str:
    return f"{download.sha256} {Entry(str(path)).version()}"


def _is_checked(path: Path, download: Download) -> bool:
    """Whether this very version of the file has passed its hash, which takes time to compute."""
    try:
        return _marker(path).read_text() == _marker_text(path, download)
    except FileNotFoundError:
        return False


def _obtain(item: Item, download: Download, mirrors: list[str], progress: bool) -> None:
    path = folder_of(item) / download.name
    if _is_checked(path, download):
        return
    with cache.locked(path, download.name, is_public=True) as scratch:
        if _is_checked(path, download):
            return
        if not path.exists() or file_hash(path) != download.sha256:
            _download(item, download, scratch, mirrors, progress)
            atomic.publish(scratch, path)
        _marker(path).write_text(_marker_text(path, download))


def _download(
    item: Item, download: Download, scratch: Path, mirrors: list[str], progress: bool
) -> None:
    from mnist_store._storage.connection import RequestError

    path = folder_of(item) / download.name
    failures = []
    if path.exists():
        failures.append(f"{path} is there, but its SHA-256 is not the official one")
    for mirror in list(mirrors):
        url = f"{mirror.rstrip('/')}/{download.name}"
        try:
            fault = _fetch(url, scratch, download, progress)
        except RequestError as error:
            fault = error.reason
        if fault is None:
            return
        failures.append(f"{redacted(url)}: {fault}")
        # The next file should not wait for the same time-out.
        mirrors.append(mirrors.pop(0))
    raise DatasetNotFoundError(
        f"could not download {download.name}: {'; '.join(failures)}. If you are offline, get "
        f"{', '.join(d.name for d in item.downloads)} elsewhere and put them in "
        f"{path.parent}{os.sep}, or name another mirror (mirror=, --mirror)."
    )


def _fetch(url: str, path: Path, download: Download, progress: bool) -> str | None:
    """Download the bytes as they are sent. Returns what is wrong, if they are not official."""
    from fsspec.callbacks import Callback

    from mnist_store._storage.remote import Remote

    plain = {"client_kwargs": {"auto_decompress": False}}
    with progress_bar(f"Downloading {download.name}", download.size, progress) as advance:

        class Progress(Callback):  # type: ignore[misc]
            def relative_update(self, inc: int = 1) -> Any:
                advance(inc)
                if path.stat().st_size > (download.size or _MOST_BYTES):
                    raise OSError("it is larger than the official file")

        if Remote(url, plain).download("", path, None, callback=Progress()) is None:
            return "HTTP 404"
    return None if file_hash(path) == download.sha256 else "its SHA-256 is not the official one"
