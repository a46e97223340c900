"""`convert`: any source to any format."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from mnist_store import _open as opening
from mnist_store._base.progress import Advance, progress_bar
from mnist_store._base.text import listed
from mnist_store._dataset.dataset import Dataset
from mnist_store._dataset.store import Store
from mnist_store._discovery.locating import StorageOptions
from mnist_store._discovery.pairing import Part, check_pair
from mnist_store._formats import exports, names
from mnist_store._formats.names import Name
from mnist_store._rows.base import Rows
from mnist_store._storage import atomic
from mnist_store._storage.destination import check_destination
from mnist_store._storage.paths import PathLike, absolute, is_url
from mnist_store._table.indexing import integer

if TYPE_CHECKING:
    from concurrent.futures import Executor

Source: TypeAlias = PathLike | Mapping[str, Dataset] | Dataset

FORMATS = ("zarr", "zarr.zip", *exports.EXPORTS)
_SUFFIXES = {
    ".zip": "zarr.zip",
    ".csv.gz": "csv",
    **{f".{to}": to for to in FORMATS if to != "png"},
}


def convert(
    source: Source,
    destination: PathLike,
    *,
    to: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
    chunk_rows: int | None = None,
    codec: str = "zstd",
    executor: "Executor | None" = None,
    storage_options: StorageOptions = None,
) -> Store:
    """Write what `source` shows to `destination`, whole or not at all, and open the result.

    `to` is zarr, zarr.zip, idx, idx.gz, npz, csv or png, and a suffix implies it. `chunk_rows`,
    `codec` (zstd, lz4 or none) and `executor` apply to Zarr.
    """
    location = write(
        source, destination, to, overwrite, progress, chunk_rows, codec, executor, storage_options
    )
    return opening.open(location, storage_options=storage_options)


def write(
    source: Source,
    destination: PathLike,
    to: str | None,
    overwrite: bool,
    progress: bool,
    chunk_rows: int | None = None,
    codec: str = "zstd",
    executor: "Executor | None" = None,
    storage_options: StorageOptions = None,
) -> str:
    location = str(destination).rstrip("/") if is_url(destination) else absolute(destination)
    to = _format_for(location, to)
    if not to.startswith("zarr") and (chunk_rows, codec, executor) != (None, "zstd", None):
        raise ValueError(f"chunk_rows, codec and executor apply to Zarr, not to {to}.")
    splits = as_splits(source, storage_options)
    if (
        len({names.check_split_name(name).casefold() for name in splits}) != len(splits)
        or not splits
    ):
        raise ValueError(f"splits need distinct names, and these are {listed(splits) or 'none'}.")
    sources = [rows for split in splits.values() for rows in split._arrays().values()]
    total = sum(rows.nbytes for rows in sources)

    with progress_bar(f"Writing {os.path.basename(location)}", total, progress) as advance:
        if not to.startswith("zarr"):
            _export(splits, Path(location), to, overwrite, sources, advance)
            return location

        from mnist_store._archive import publishing
        from mnist_store._archive.writer import Conversion
        from mnist_store._storage.remote import Remote

        chunk_rows = None if chunk_rows is None else integer("chunk_rows", chunk_rows, 1)
        job = Conversion(splits, codec, chunk_rows, executor)
        if is_url(location):
            publishing.to_remote(
                job, Remote(location, storage_options), overwrite, sources, advance
            )
        else:
            publish = publishing.to_folder if to == "zarr" else publishing.to_zip
            publish(job, Path(location), overwrite, sources, advance)
    return location


def as_splits(source: Source, storage_options: StorageOptions) -> Mapping[str, Dataset]:
    if isinstance(source, Dataset):
        return {"train": source}
    if isinstance(source, str | os.PathLike):
        return opening.open(source, storage_options=storage_options)
    if not isinstance(source, Mapping) or not all(isinstance(v, Dataset) for v in source.values()):
        raise TypeError(
            "a source is a path, a Dataset, or a mapping from split name to Dataset. "
            "Wrap arrays with Dataset.from_arrays()."
        )
    return source


def _format_for(location: str, to: str | None) -> str:
    name = os.path.basename(location).lower()
    implied = next((to for suffix, to in _SUFFIXES.items() if name.endswith(suffix)), None)
    if to is None and implied is None and os.path.splitext(name)[1][1:2].isalpha():
        raise ValueError(
            f"the name {os.path.basename(location)!r} does not say which format to write. "
            f"Pass to= (--to), one of {', '.join(FORMATS)}."
        )
    to = (to or implied or "zarr").lower()
    if to not in FORMATS:
        raise ValueError(f"cannot write {to!r}. Choose one of {', '.join(FORMATS)}.")
    if implied and implied.partition(".")[0] != to.partition(".")[0]:
        raise ValueError(f"{location} is named like {implied}, but {to} was asked for. Rename it.")
    to = max(to, implied or to, key=len)
    if is_url(location) and to != "zarr":
        raise ValueError(
            f"only Zarr folders are written to a URL. Write {to} to disk and upload it."
        )
    if location.lower().startswith(("http://", "https://")):
        raise ValueError(
            f"{location} cannot be written over HTTP. Write to disk or an object store."
        )
    return to


def _export(
    splits: Mapping[str, Dataset],
    path: Path,
    to: str,
    overwrite: bool,
    sources: list[Rows],
    advance: Advance,
) -> None:
    for name, split in splits.items():  # or the result would not open
        parts = [Part(f"{name} {role}", Name(), rows) for role, rows in split._arrays().items()]
        check_pair(*parts)
    files = exports.CSV_FILES.items()
    export = next(
        (e for suffix, e in files if path.name.lower().endswith(suffix)), exports.EXPORTS[to]
    )
    ours = None if export.usual_files is None else export.owns
    with atomic.staged(path, lambda: check_destination(path, overwrite, sources, ours)) as new:
        export.write(splits, new, advance)
