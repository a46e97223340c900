"""`verify`: read everything, and say what is wrong."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal

from mnist_store._api.dataset import Dataset
from mnist_store._api.edit import past_of
from mnist_store._api.fetch import CATALOG
from mnist_store._api.open import (
    Source,
    SpecSource,
    StorageOptions,
    announced,
    as_splits,
    open_options,
)
from mnist_store._base.errors import DatasetNotFoundError, warn
from mnist_store._disk.paths import is_url, redacted
from mnist_store._formats.contents import Address, OpenOptions
from mnist_store._storage import containers
from mnist_store._table.labels import as_one_store
from mnist_store._table.table import Splits
from mnist_store._transforms.fits import Fit
from mnist_store._verify.comparison import compare, read_all
from mnist_store._verify.report import Report
from mnist_store._verify.source_check import check


def verify(
    source: Source,
    *,
    against: Source | None = None,
    past: bool = False,
    name: str | None = None,
    format: str | None = None,
    images: Address = None,
    labels: Address | Literal[False] = None,
    shape: Sequence[int] | None = None,
    order: Literal["rows", "columns", "planes"] | None = None,
    channels: int | None = None,
    size: tuple[int, int] | None = None,
    fit: Fit | None = None,
    spec: SpecSource = None,
    skip_bad: bool = False,
    progress: bool = False,
    storage_options: StorageOptions = None,
) -> Report:
    """Read all of `source` in bounded memory and report every problem, going on past the first.

    Args:
        source: What `open` takes, a dataset, or a mapping from split name to dataset.
        against: Another source, with which every value and field is compared.
        past: Check all the versions and tags of an archive on disk too.
        name, format, images, labels, shape, order, channels, size, fit, spec, skip_bad: As for
            `open`.
        progress: Show a bar.
        storage_options: Passed to fsspec for a URL.

    Raises:
        DatasetNotFoundError: There is no dataset there.

    >>> _ = mnist_store.convert("catalog:sample", "digits.zarr")
    >>> mnist_store.verify("digits.zarr", against="catalog:sample").ok
    True
    """
    options = open_options(
        name,
        format,
        images,
        labels,
        shape,
        order,
        channels,
        size,
        fit,
        spec,
        skip_bad,
        storage_options,
    )
    report = Report()
    other = None if against is None else as_splits(against, storage_options)
    splits: Splits | None = None
    if past and not _check_past(source, report):
        return report
    if isinstance(source, Dataset | Mapping):
        if options != OpenOptions(storage_options=storage_options):
            warn("verify() ignores the options of open() for data that is already open.")
        splits = as_splits(source)
        read_all(splits, report, progress)
    elif str(source).startswith(CATALOG):
        splits = announced(source, options).splits
        read_all(splits, report, progress)
    else:
        opened = None
        with report._noting(redacted(source), unless=DatasetNotFoundError), containers.kept_open():
            opened = check(source, options, report, progress)
        if opened is not None:
            splits = as_one_store(opened.splits)
            for message in opened.report.warnings():
                if message not in opened.report.faults:  # which are problems already
                    report.notes.append(message)
                    warn(message)
    if splits is not None and other is not None:
        # A lone dataset has no split name, so it takes that of the other side.
        if isinstance(against, Dataset) and len(splits) == 1:
            other = dict.fromkeys(splits, *other.values())
        if isinstance(source, Dataset) and len(other) == 1:
            splits = dict.fromkeys(other, *splits.values())
        compare(splits, other, report, progress)
    elif other is not None and report.ok:
        report._add(
            redacted(source), None, f"{redacted(source)} has no images, so it was not compared."
        )
    return report


def _check_past(source: Source, report: Report) -> bool:
    """Checks the earlier versions. Returns whether the archive itself is there to be checked."""
    from mnist_store._versions.faults import faults

    if not isinstance(source, str | os.PathLike) or is_url(source):
        raise ValueError("past=True (--past) needs the path of an archive on disk.")
    past = past_of(source)
    count, found = faults(past)
    for path, rows, error in found:
        report._add(path, rows, str(error))
    report.notes.append(f"Checked every file of the past: {count:,} earlier versions and tags.")
    if past.present is None and past.fault is None:
        report._add(str(source), None, f"{source} itself is gone. Restore one of its versions.")
    return bool(past.present or past.fault)
