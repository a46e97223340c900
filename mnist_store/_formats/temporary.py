"""Arrays in temporary files, which are removed when the last of them goes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from mnist_store import _cache as cache
from mnist_store._base.errors import CorruptDataError
from mnist_store._formats.spool import Spool, read_spool
from mnist_store._rows.base import Rows, stored
from mnist_store._rows.chunked import ChunkedRows
from mnist_store._rows.mapped import FileRows
from mnist_store._rows.views import Picked, Transformed


def temporary(fill: Callable[[Spool], None]) -> dict[str, FileRows]:
    """The arrays that `fill` spools."""
    folder = cache.Temporary()
    try:
        with Spool("the data", folder.path) as spool:
            fill(spool)
    except BaseException:
        folder.remove()
        raise
    arrays = _map(folder.path)
    for rows in arrays.values():
        rows.keeper = folder
    return arrays


def _map(folder: Path) -> dict[str, FileRows]:
    if not folder.exists():
        raise CorruptDataError(
            f"{folder} is gone: a dataset from from_iterable() lasts only while its process keeps "
            "it. To store one, convert() it."
        )
    arrays, _ = read_spool(folder, "")
    for name, rows in arrays.items():
        rows.origin, rows.opened_version = str(folder), folder.name
        rows.reopen = partial(_reopen, folder, name)
    return arrays


def _reopen(folder: Path, name: str) -> FileRows:
    return _map(folder)[name]


def without_repeated_decoding(rows: Rows) -> Rows:
    """The same rows. If they are shuffled chunks beyond the cache, those are unpacked in order."""
    if isinstance(rows, Transformed):
        return rows.over(without_repeated_decoding(rows.source))
    chunked = (part for part in stored(rows) if isinstance(part, ChunkedRows))
    exceeds_cache = any(not part.fits_cache for part in chunked)
    if not (exceeds_cache and isinstance(rows, Picked)):
        return rows
    steps_back = (np.diff(rows.chosen) < 0).sum()
    if steps_back < len(rows) / 64 + 1:  # nearly in order, so few chunks are decoded twice
        return rows
    is_wanted = np.zeros(len(rows.source), bool)
    is_wanted[rows.chosen] = True
    wanted = np.flatnonzero(is_wanted)

    def fill(spool: Spool) -> None:
        for piece in Picked(rows.source, wanted).pieces():
            spool.append("", piece)

    return Picked(temporary(fill)[""], wanted.searchsorted(rows.chosen))
