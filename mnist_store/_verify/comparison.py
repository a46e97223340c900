"""Reads every value of a dataset for `verify`, alone or beside another dataset's."""

from collections.abc import Iterator, Mapping

import numpy as np

from mnist_store._base.progress import Advance, progress_bar
from mnist_store._base.text import listed, merged, row_ranges
from mnist_store._formats.sidecar import are_telling
from mnist_store._rows.base import Array, Rows, same_values, stored
from mnist_store._rows.chunked import ChunkedRows
from mnist_store._table.table import PATH, Splits, Table
from mnist_store._verify import mismatches
from mnist_store._verify.report import Report

_MOST_DIFFERENCES = 100


def read_all(splits: Splits, report: Report, progress: bool, skips_archives: bool = False) -> None:
    """An archive's own arrays may be skipped, once the check of its files has read them."""
    arrays = _uncached_columns(splits)
    if skips_archives:
        arrays = {title: rows for title, rows in arrays.items() if not _is_in_archive(rows)}
    with progress_bar("Verifying", _nbytes(arrays), progress) as advance:
        for title, rows in arrays.items():
            for _, pieces in _side_by_side([rows], title, report):
                advance(pieces[0].nbytes)
            for source in stored(rows):
                _note_gaps(source, title, report)


def _is_in_archive(rows: Rows) -> bool:
    return all(hasattr(source, "shard_infos") for source in stored(rows))


def _note_gaps(source: Rows, title: str, report: Report) -> None:
    path = _origin(source, title)
    for gap in merged(source.gaps()):
        message = (
            f"{path} has no chunk for {row_ranges([gap])} of {title}. Restore it, or if those rows "
            "are meant to be blank, convert() the data."
        )
        report._add(path, gap, message)


def compare(splits: Splits, others: Splits, report: Report, progress: bool) -> None:
    """Compare row by row, in their order. A type may differ, so long as the values do not."""
    ours, theirs = _uncached_columns(splits), _uncached_columns(others)
    unshared = mismatches.unshared_columns(ours, theirs)
    path_fields = {f"{split} {PATH}" for split in (*splits, *others)}
    for split in splits.keys() & others.keys():
        _compare_classes(split, splits[split], others[split], report)
    with progress_bar("Comparing", _nbytes(ours), progress) as advance:
        for title, rows in (theirs | ours).items():
            if title in path_fields:
                if title not in unshared and not same_values(rows, theirs[title]):
                    note = f"The pictures' paths in {title!r} differ, which is no fault."
                    report.notes.append(note)
            elif title in unshared:
                side = "the source" if title in ours else "the other source"
                report._add(_origin(rows, title), None, f"only {side} has {title}.")
            else:
                _compare_columns(rows, theirs[title], title, report, advance)


def _compare_classes(split: str, table: Table, other: Table, report: Report) -> None:
    """Names may be lost or respelled, but one that moves changes what the labels mean."""
    mismatch = mismatches.of_classes(table, other)
    if mismatch.renumbered:
        names = listed(mismatch.renumbered)
        message = f"the {split} classes {names} have other numbers in the other source."
        report._add(_origin(table.images, split), None, message)
    elif mismatch.names and (are_telling(table.names) or are_telling(other.names)):
        report.notes.append(f"The two sources do not give the same class names for {split!r}.")


def _compare_columns(
    ours: Rows, theirs: Rows, title: str, report: Report, advance: Advance
) -> None:
    path = _origin(ours, title)
    mismatch = mismatches.of_columns(ours, theirs)
    if mismatch.text:
        report._add(path, None, f"{title} is text on one side only.")
    elif mismatch.length or mismatch.row_shape:
        report._add(path, None, f"{title} have shape {ours.shape} here and {theirs.shape} there.")
    else:
        _compare_rows(ours, theirs, title, report, advance)


def _compare_rows(ours: Rows, theirs: Rows, title: str, report: Report, advance: Advance) -> None:
    runs: list[range] = []
    for first, (our_piece, their_piece) in _side_by_side([ours, theirs], title, report):
        unequal = first + np.flatnonzero(mismatches.unequal_rows(our_piece, their_piece))
        for row in unequal.tolist():
            # Past the limit, the last range grows to cover all the rest.
            if runs and (runs[-1].stop == row or len(runs) == _MOST_DIFFERENCES):
                runs[-1] = range(runs[-1].start, row + 1)
            else:
                runs.append(range(row, row + 1))
        advance(our_piece.nbytes)
    for number, run in enumerate(runs, 1):
        rows = f"row {run.start:,}" if len(run) == 1 else f"rows {run.start:,} to {run.stop - 1:,}"
        some = "some of " if number == _MOST_DIFFERENCES else ""
        message = f"{title} differ from the other source in {some}{rows}."
        report._add(_origin(ours, title), run, message)


def _side_by_side(
    sides: list[Rows], title: str, report: Report
) -> Iterator[tuple[int, list[Array]]]:
    """A first row and each side's piece from there. What cannot be read is noted and skipped."""
    step, length = mismatches.rows_per_piece(*sides), len(sides[0])
    for first in range(0, length, step):
        chosen, pieces = range(first, min(first + step, length)), []
        for rows in sides:
            with report._noting(_origin(rows, title), chosen):
                pieces.append(rows.gather(np.arange(first, chosen.stop)))
        if len(pieces) == len(sides):
            yield first, pieces


def _uncached_columns(splits: Splits) -> dict[str, Rows]:
    """Every array by its title, with nothing to be answered from the chunk cache."""
    arrays = {
        f"{name} {role}": rows for name in splits for role, rows in splits[name].columns.items()
    }
    for source in stored(*arrays.values()):
        if isinstance(source, ChunkedRows):
            source.forget()
    return arrays


def _nbytes(arrays: Mapping[str, Rows]) -> int:
    return sum(rows.nbytes for rows in arrays.values())


def _origin(rows: Rows, title: str) -> str:
    return next((source.origin for source in stored(rows) if source.origin), title)
