"""`convert`: any source to any format."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnist_store._api import metadata
from mnist_store._api.open import Source, StorageOptions, as_splits
from mnist_store._api.store import Store
from mnist_store._base.checks import integer
from mnist_store._base.errors import warn
from mnist_store._base.progress import Advance, progress_bar
from mnist_store._base.text import listed
from mnist_store._discovery.open import open_source
from mnist_store._disk import atomic
from mnist_store._disk.destination import check_destination
from mnist_store._disk.paths import PathLike, absolute, check_split_name, is_url, redacted
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.registry import EXPORTS
from mnist_store._formats.temporary import without_repeated_decoding
from mnist_store._rows.base import origins
from mnist_store._table.table import Splits, Table, all_columns
from mnist_store._verify import round_trip

if TYPE_CHECKING:
    from concurrent.futures import Executor

TARGETS = ("zarr", "zarr.zip", *(name for name in EXPORTS if not name.startswith(".")))
_SUFFIXES = {
    ".zip": "zarr.zip",
    ".csv.gz": "csv",
    **{f".{to}": to for to in TARGETS if to != "png"},
}


def convert(
    source: Source,
    destination: PathLike,
    *,
    to: str | None = None,
    overwrite: bool = False,
    attributes: Mapping[str, Any] | None = None,
    progress: bool = False,
    chunk_rows: int | None = None,
    codec: str = "zstd",
    executor: "Executor | None" = None,
    storage_options: StorageOptions = None,
) -> Store:
    """Write what `source` shows to `destination`, whole or not at all, and open the result.

    The source's attributes, README and LICENSE go along.
    What the format changes or leaves out, such as a field, gives a `DataWarning`.

    Args:
        source: What `open` takes, a dataset, or a mapping from split name to dataset.
        destination: A path, or for Zarr also a URL.
        to: zarr, zarr.zip, idx, idx.gz, npz, csv, png or parquet. A suffix implies it.
        overwrite: Replace an earlier result, with all its splits. Its README and LICENSE stay.
        attributes: A licence, a citation and the like, as JSON values. They are added to the
            source's, and `None` removes one.
        progress: Show a bar.
        chunk_rows: For Zarr, the images in a chunk. By default about 64 kB of them.
        codec: For Zarr: zstd, lz4 or none.
        executor: For Zarr, a `concurrent.futures` executor to write the shards.
        storage_options: Passed to fsspec for a URL.

    Raises:
        FileExistsError: The destination is taken, and may not be replaced.
        ValueError: The format cannot hold the data.

    >>> mnist_store.convert("catalog:sample", "digits.zarr")["test"]
    <Dataset: 200 images, 28x28 uint8, uint8 labels>
    >>> mnist_store.convert("digits.zarr", "digits.npz", attributes={"version": 2}).attributes
    {'version': 2}
    """
    location = as_location(destination)
    to = _format_for(location, to)
    splits = as_splits(source, storage_options)
    settings = chunk_rows, codec, executor, storage_options
    write(splits, location, to, overwrite, progress, *settings, attributes=attributes)
    return Store(*open_source(location, OpenOptions(storage_options=storage_options)))


def as_location(destination: PathLike) -> str:
    return str(destination).rstrip("/") if is_url(destination) else absolute(destination)


def check_split_names(splits: Splits) -> None:
    distinct = {check_split_name(name).casefold() for name in splits}
    if not splits or len(distinct) != len(splits):
        raise ValueError(f"splits need distinct names, and these are {listed(splits) or 'none'}.")


def read_once(splits: Splits) -> Splits:
    """The same splits, in a form that writing them in order decodes only once."""
    return {
        name: table.with_columns(
            {key: without_repeated_decoding(rows) for key, rows in table.columns.items()}
        )
        for name, table in splits.items()
    }


def write(
    splits: Splits,
    location: str,
    to: str | None,
    overwrite: bool,
    progress: bool,
    chunk_rows: int | None = None,
    codec: str = "zstd",
    executor: "Executor | None" = None,
    storage_options: StorageOptions = None,
    attributes: Mapping[str, Any] | None = None,
) -> None:
    to = _format_for(location, to)
    if not to.startswith("zarr") and (chunk_rows, codec, executor) != (None, "zstd", None):
        raise ValueError(f"chunk_rows, codec and executor apply to Zarr, not to {to}.")
    check_split_names(splits)
    _check_names_no_version(location, storage_options)
    sources = origins(*all_columns(splits))
    given, tables = splits, list(splits.values())
    splits = metadata.with_attributes(splits, tables, metadata.checked_attributes(attributes))
    if executor is None:  # whose workers may not see our temporary files
        splits = read_once(splits)
    total = sum(rows.nbytes for rows in all_columns(splits))

    title = f"Writing {os.path.basename(redacted(location))}"
    with progress_bar(title, total, progress) as advance:
        if not to.startswith("zarr"):
            _export(splits, tables, Path(location), to, overwrite, sources, advance)
            return

        from mnist_store._archive import publication
        from mnist_store._archive.writer import Conversion, planned
        from mnist_store._formats.zarr.added import carried
        from mnist_store._storage.remote import Remote
        from mnist_store._versions import overwriter

        chunk_rows = None if chunk_rows is None else integer("chunk_rows", chunk_rows, 1)
        remote = Remote(location, storage_options) if is_url(location) else None
        existing = metadata.documents_at(remote or Path(location), to == "zarr.zip")
        documents = metadata.documents_of(tables, existing, splits)
        arrays = planned(splits, codec, chunk_rows)
        job = Conversion(splits, arrays, executor, *carried(given), documents)
        if remote:
            publication.to_remote(job, remote, overwrite, sources, advance)
        else:
            publish = overwriter.to_folder if to == "zarr" else publication.to_zip
            publish(job, Path(location), overwrite, sources, advance)


def _check_names_no_version(location: str, storage_options: StorageOptions) -> None:
    if "@" in os.path.basename(redacted(location)):
        from mnist_store._storage.keyed import Folder
        from mnist_store._storage.remote import Remote
        from mnist_store._versions.addresses import check_names_no_version

        is_remote = is_url(location)
        check_names_no_version(Remote(location, storage_options) if is_remote else Folder(location))


def _format_for(location: str, to: str | None) -> str:
    location = redacted(location) if is_url(location) else location
    name = os.path.basename(location).lower()
    implied = next((to for suffix, to in _SUFFIXES.items() if name.endswith(suffix)), None)
    has_suffix = os.path.splitext(name)[1][1:2].isalpha()  # unlike the .2 of digits-1.2
    if to is None and implied is None and has_suffix:
        raise ValueError(
            f"the name {os.path.basename(location)!r} does not say which format to write. "
            f"Pass to= (--to), one of {', '.join(TARGETS)}."
        )
    to = (to or implied or "zarr").lower()
    if to not in TARGETS:
        raise ValueError(f"cannot write {to!r}. Choose one of {', '.join(TARGETS)}.")
    if implied and implied.partition(".")[0] != to.partition(".")[0]:
        raise ValueError(f"{location} is named like {implied}, but {to} was asked for. Rename it.")
    if implied and len(implied) > len(to):  # such as zarr.zip, where zarr was asked for
        to = implied
    if is_url(location) and to != "zarr":
        raise ValueError(
            f"only Zarr folders are written to a URL. Write {to} to disk and upload it."
        )
    is_read_only = location.lower().startswith(("http://", "https://")) or "::" in location
    if is_url(location) and is_read_only:
        raise ValueError(
            f"{location} cannot be written over HTTP or through a chained URL. Write to disk or "
            "straight to an object store."
        )
    return to


def _export(
    splits: Splits,
    given: list[Table],
    path: Path,
    to: str,
    overwrite: bool,
    sources: list[str],
    advance: Advance,
) -> None:
    name = path.name.lower()
    suffixes = [key for key in EXPORTS if key.startswith(".") and name.endswith(key)]
    export = EXPORTS[suffixes[0] if suffixes else to]
    if export.holds_one_split and len(splits) > 1:
        raise ValueError(
            f"one {to.replace('csv', 'CSV')} file holds one split, and the source has "
            f"{listed(splits)}. Pick one (--split), or write a folder of files with to={to!r} "
            f"(--to {to}) and no suffix."
        )
    ours = export.ownership(splits)
    existing = {} if ours is None else metadata.documents_at(path)
    documents = metadata.documents_of(given, existing, splits)

    def check() -> None:
        check_destination(path, overwrite, sources, ours, existing)

    with atomic.staged(path, check) as new:
        if export.is_untyped:
            # Under its own name, which bears on how it is read.
            with atomic.beside(new) as folder:
                export.write(splits, folder / path.name, advance)
                changes = round_trip.changes(export, splits, folder / path.name)
                (folder / path.name).rename(new)
        else:
            with atomic.beside(new) as folder:
                changes = round_trip.changes_in_trial(export, splits, folder / path.name)
            export.write(splits, new, advance)
        if new.is_dir():
            metadata.write_documents(documents, new)
        elif documents:
            changes.append(f"the files {listed(documents)} are left out")
        if nodes := metadata.nodes_with_attributes(given):
            changes.append(f"the attributes of Zarr's {listed(nodes)} are left out")
        if changes:
            warn(f"In {path}, {'; '.join(changes)}. Zarr keeps everything as it is.")
