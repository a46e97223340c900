"""Downloading the catalogue's files into the cache, once, and checking their hashes."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from mnist_store._base.errors import DatasetNotFoundError
from mnist_store._base.progress import progress_bar
from mnist_store._discovery import catalog
from mnist_store._discovery.catalog import Download, Item
from mnist_store._storage import atomic, cache
from mnist_store._storage.entry import Entry
from mnist_store._storage.paths import redacted

_TIMEOUT_SECONDS = 20
_MOST_BYTES = 2**30


def obtain(item: Item, mirror: str | None = None, progress: bool = True) -> Path:
    """The folder with the item's files."""
    mirrors = [mirror] if mirror else list(item.mirrors)
    for download in item.downloads:
        _obtain(item, download, folder_of(item), mirrors, progress)
    return folder_of(item)


def folder_of(item: Item) -> Path:
    return (cache.root() / "downloads" if item.mirrors else catalog.DATA) / item.folder


def cached_downloads() -> Iterator[Path]:
    """The catalogue's files that are in the cache, with our own notes and leftovers beside them."""
    paths = {folder_of(item) / d.name for item in catalog.items().values() for d in item.downloads}
    for path in sorted(paths):
        own = (path, _receipt(path), path.with_name(f".{path.name}.partial"))
        yield from filter(Path.exists, own)


def _receipt(path: Path) -> Path:
    return path.with_name(f".{path.name}.checked")


def _is_checked(path: Path, download: Download) -> bool:
    """Whether this very version of the file has passed its hash, which takes time to compute."""
    try:
        return _receipt(path).read_text() == f"{download.sha256} {Entry(str(path)).version()}"
    except FileNotFoundError:
        return False


def _obtain(
    item: Item, download: Download, folder: Path, mirrors: list[str], progress: bool
) -> None:
    path = folder / download.name
    if _is_checked(path, download):
        return
    with cache.claimed(path, download.name) as scratch:
        if _is_checked(path, download):
            return
        if not path.exists() or _sha256(path) != download.sha256:
            atomic.publish(_download(item, download, scratch, path, mirrors, progress), path)
        _receipt(path).write_text(f"{download.sha256} {Entry(str(path)).version()}")


def _download(
    item: Item, download: Download, scratch: Path, path: Path, mirrors: list[str], progress: bool
) -> Path:
    import requests
    from urllib3.exceptions import HTTPError

    failures = [f"{path} is there, but its SHA-256 is not the official one"] * path.exists()
    for mirror in list(mirrors):
        url = f"{mirror.rstrip('/')}/{download.name}"
        try:
            if _fetch(url, scratch, download, progress):
                return scratch
            failures.append(f"{redacted(url)} sent a file whose SHA-256 is not the official one")
        except (requests.RequestException, HTTPError) as error:
            status = getattr(getattr(error, "response", None), "status_code", None)
            failures.append(
                f"{redacted(url)}: {f'HTTP {status}' if status else type(error).__name__}"
            )
        # The next file should not wait for the same time-out.
        mirrors.append(mirrors.pop(0))
    raise DatasetNotFoundError(
        f"could not download {download.name}: {'; '.join(failures)}. If you are offline, get "
        f"{', '.join(d.name for d in item.downloads)} elsewhere and put them in "
        f"{path.parent}{os.sep}, or name another mirror (mirror=, --mirror)."
    )


def _fetch(url: str, path: Path, download: Download, progress: bool) -> bool:
    """Whether the official bytes came. They are not decoded, whatever the mirror calls them."""
    import requests

    headers, most = {"Accept-Encoding": "identity"}, download.size or _MOST_BYTES
    with (
        requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as reply,
        progress_bar(f"Downloading {download.name}", download.size, progress) as advance,
        path.open("wb") as file,
    ):
        reply.raise_for_status()
        while file.tell() <= most and (data := reply.raw.read(2**16)):
            advance(file.write(data))
    return _sha256(path) == download.sha256


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
