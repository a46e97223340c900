"""What `verify` does with a source: each file on its own, and then the dataset as it opens."""

import hashlib

import numpy as np

from mnist_store import _cache as cache
from mnist_store._base.progress import progress_bar
from mnist_store._catalog import catalog
from mnist_store._discovery.open import Opening, open_source
from mnist_store._discovery.report import LabelsOnlyError, Opened, OpenReport
from mnist_store._disk.paths import PathLike
from mnist_store._formats.base import File
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.idx.reader import Header, header_if_any
from mnist_store._rows.base import Rows, same_values, stored
from mnist_store._rows.chunked import ChunkedRows
from mnist_store._rows.deferred import chosen_rows
from mnist_store._rows.mapped import FileRows
from mnist_store._storage import containers
from mnist_store._table.table import IMAGES, LABELS, all_columns
from mnist_store._verify.comparison import read_all
from mnist_store._verify.report import Problem, Report


def check(source: PathLike, options: OpenOptions, report: Report, progress: bool) -> Opened | None:
    """Returns the source, if it opens."""
    with cache.rereading():
        return _check(source, options, report, progress)


def _check(source: PathLike, options: OpenOptions, report: Report, progress: bool) -> Opened | None:
    opening, official = Opening(source, options), {}
    files = opening.files()
    for file in files:
        with report._noting(file):
            official[str(file)] = _check_file(file, options, report, progress)
    if not report.ok and any(file.head or file.problem for file in files):
        return None
    try:
        opened = opening.run()
    except LabelsOnlyError as error:
        if opening.source.file is None:
            report._add(opening.source.path, None, str(error))
        return None
    for message in opened.report.faults:
        report._add(opening.source.path, None, message)
    _check_official_pairs(opened.report, official, report)
    read_all(opened.splits, report, progress, skips_archives=True)
    sources = stored(*all_columns(opened.splits))
    for rows in sources:
        if isinstance(rows, ChunkedRows):
            rows.recheck_copy()
    if any(isinstance(rows, FileRows) and rows.is_copy for rows in sources):
        _check_copies(opened, source, options, report)
    return opened


def _check_file(file: File, options: OpenOptions, report: Report, progress: bool) -> str | None:
    """Returns what official file it is, if any."""
    if file.problem:
        raise file.problem
    official = None
    if file.format.is_lazy and file.head:  # others are read whole on opening, with their options
        for rows in map(chosen_rows, file.format.claim(file, options).arrays.values()):
            if header := header_if_any(rows):
                official = _recognise(file, header, rows, report, progress)
    for message, path, rows_affected in file.format.check(file, progress):
        if path is None:
            report.notes.append(message)
        else:
            report.problems.append(Problem(path, rows_affected, message))
    return official


def _check_copies(opened: Opened, source: PathLike, options: OpenOptions, report: Report) -> None:
    """Unpacking again checks the packing's checksums, and the cached copies against it."""
    with cache.bypassed(), containers.kept_open():
        fresh = all_columns(open_source(source, options).splits)
        for rows, other in zip(all_columns(opened.splits), fresh, strict=True):
            if not same_values(rows, other):
                path = stored(rows)[0].origin
                remedy = "Run `mnist-store cache --clear`."
                report._add(path, None, f"the cached copy of {path} differs from it. {remedy}")


def _check_official_pairs(
    account: OpenReport, official: dict[str, str | None], report: Report
) -> None:
    """Several datasets use MNIST's file names and sizes, so their files get mixed up."""
    titles = {(use.split, use.column): official.get(use.file) for use in account.uses}
    for use in account.uses:
        images, labels = titles[use.split, IMAGES], titles.get((use.split, LABELS))
        if use.column == LABELS and images and labels:
            stem = images.removesuffix(IMAGES)
            if not labels.startswith(stem):
                message = f"{use.file} is the {labels}, beside the {images}. Get the {stem}labels."
                report._add(use.file, None, message)


def _recognise(
    file: File, header: Header, rows: Rows, report: Report, progress: bool
) -> str | None:
    digest = hashlib.sha256(bytes(header))
    with progress_bar(f"Verifying {file}", header.payload, progress) as advance:
        for piece in rows.pieces():
            digest.update(np.ascontiguousarray(piece, header.dtype).reshape(-1).data)
            advance(piece.nbytes)
    known = catalog.official_files()
    official = known.get(digest.hexdigest())
    if official is None and file.packed:
        with file.entry.stored() as stream:
            official = known.get(hashlib.file_digest(stream, "sha256").hexdigest())
    if official:
        verdict = f"is the official {official}, by its SHA-256"
    elif file.packed:
        verdict = "passes its compressed stream's checksum; it is no official file that we know"
    else:
        verdict = (
            "has the right size, but a plain IDX file has no checksum of its own and this is "
            "no official file that we know, so a changed pixel would go unseen"
        )
    report.notes.append(f"{file} {verdict}.")
    return official
