"""`fetch`: download a catalogue entry once, and open it."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mnist_store._base.errors import DatasetNotFoundError
from mnist_store._base.progress import Advance, progress_bar
from mnist_store._dataset.dataset import Dataset
from mnist_store._dataset.store import Store
from mnist_store._discovery import catalog
from mnist_store._discovery.catalog import Download, Item
from mnist_store._formats import idx
from mnist_store._storage import atomic, cache
from mnist_store._storage.entry import Entry
from mnist_store._table.traits import Traits

_TIMEOUT_SECONDS = 20
_MOST_BYTES = 2**30


def fetch(name: str, *, mirror: str | None = None, progress: bool = True) -> Store:
    """A dataset from the catalogue, with its class names, upright, and one class a label.

    It is downloaded once and its hashes are checked. `mirror`, a base URL, is used in place of the
    catalogue's. `"sample"`, 1,200 digits of MNIST, ships in the package.
    """
    item = catalog.item(name)
    folder = folder_of(item)
    mirrors = [mirror] if mirror else list(item.mirrors)
    for download in item.downloads:
        _obtain(item, download, folder, mirrors, progress)

    def read(name: str) -> Any:
        inside = Entry(str(folder / item.downloads[0].name), name) if "/" in name else None
        return idx.read(inside or Entry(str(folder / name)), packed=bool(item.downloads))[""]

    traits, splits = Traits(dict(enumerate(item.classes, item.first_label))), {}
    for split, (images, labels) in item.splits.items():
        dataset = Dataset(read(images), read(labels), traits)
        dataset = dataset.transpose() if item.transposed else dataset
        splits[split] = (
            dataset if item.label_column is None else dataset.label_column(item.label_column)
        )
    return Store(splits)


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
    import pooch

    with cache.claimed(path, download.name) as scratch:
        if _is_checked(path, download):
            return
        if not path.exists() or pooch.file_hash(str(path)) != download.sha256:
            atomic.publish(_download(item, download, scratch, path, mirrors, progress), path)
        _receipt(path).write_text(f"{download.sha256} {Entry(str(path)).version()}")


def _download(
    item: Item, download: Download, scratch: Path, path: Path, mirrors: list[str], progress: bool
) -> Path:
    import pooch
    import requests

    failures = [f"{path} is there, but its SHA-256 is not the official one"] * path.exists()
    scratch.mkdir()
    fetched = scratch / download.name
    for mirror in list(mirrors):
        url = f"{mirror.rstrip('/')}/{download.name}"
        with progress_bar(f"Downloading {download.name}", download.size, progress) as advance:
            meter = _Meter(advance, download.size or _MOST_BYTES)
            try:
                pooch.HTTPDownloader(meter, 2**16, timeout=_TIMEOUT_SECONDS)(
                    url, str(fetched), None
                )
                if pooch.file_hash(str(fetched)) == download.sha256:
                    return fetched
                failures.append(f"{url} sent a file whose SHA-256 is not the official one")
            except (requests.RequestException, OverflowError) as error:
                status = getattr(getattr(error, "response", None), "status_code", None)
                failures.append(f"{url}: {f'HTTP {status}' if status else type(error).__name__}")
        # The next file should not wait for the same time-out.
        mirrors.append(mirrors.pop(0))
    raise DatasetNotFoundError(
        f"could not download {download.name}: {'; '.join(failures)}. If you are offline, get "
        f"{', '.join(d.name for d in item.downloads)} elsewhere and put them in "
        f"{path.parent}{os.sep}, or name another mirror (mirror=, --mirror)."
    )


class _Meter:
    """The progress bar that Pooch expects. It also stops a reply that never ends."""

    total = 0

    def __init__(self, advance: Advance, most: int) -> None:
        self._advance, self._most, self._done = advance, most, 0

    def update(self, amount: int) -> None:
        self._done += amount
        # Pooch counts whole buffers, even where less arrived.
        if self._done > 64 * self._most + 2**24:
            raise OverflowError("the reply is far longer than the file")
        self._advance(amount)

    def reset(self) -> None:
        self._done = 0

    def close(self) -> None:
        """Pooch calls this when it is done."""
