"""Streaming a source into the cache once, and mapping its arrays from there."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from mnist_store import _cache as cache
from mnist_store._base.errors import changed_error
from mnist_store._formats.contents import Contents
from mnist_store._formats.spool import Spool, read_spool
from mnist_store._rows.mapped import FileRows

# Raise this when an importer starts to read the same file differently.
_IMPORTERS_VERSION = 11


class Importable(Protocol):
    """Its `repr` names it in the cache, and its `str` in messages."""

    @property
    def location(self) -> str: ...

    @property
    def path(self) -> str: ...

    def version(self) -> str: ...


def imported(source: Importable, importer: Callable[..., None], *options: Any) -> Contents:
    """What `importer(source, spool, *options)` makes. It runs only if the source has changed."""
    version = source.version()

    def build(folder: Path) -> None:
        with Spool(str(source), folder) as spool:
            importer(source, spool, *options)
        if source.version() != version:
            raise changed_error(str(source))

    reading = f"{importer.__module__}.{importer.__name__}{options}"
    # A copy with other facts than ours was made by another release, and must be a cache miss.
    fact_names = ",".join(Contents().facts())
    copy_version = f"{_IMPORTERS_VERSION}:{fact_names}:{version}"
    folder = cache.copy_of(source, copy_version, build, reading)
    try:
        arrays, contents = read_spool(Path(folder), source.path)
    except FileNotFoundError:  # the cache was cleared just now
        folder = cache.copy_of(source, copy_version, build, reading)
        arrays, contents = read_spool(Path(folder), source.path)
    for name, rows in arrays.items():
        rows.origin, rows.opened_version = source.location, version
        rows.is_copy, rows.keeper = True, folder
        rows.reopen = partial(_reopen, source, importer, options, name)
    return contents


def _reopen(
    source: Importable, importer: Callable[..., None], options: tuple[Any, ...], name: str
) -> FileRows:
    rows = imported(source, importer, *options).arrays.get(name)
    if not isinstance(rows, FileRows):
        raise changed_error(str(source))
    return rows
