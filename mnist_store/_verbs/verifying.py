"""`verify`: read everything, and say what is wrong."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mnist_store._base import cache
from mnist_store._base.errors import DatasetNotFoundError, FormatError, MnistStoreError
from mnist_store._base.paths import PathLike
from mnist_store._base.progress import Advance, progress_bar
from mnist_store._base.text import counted
from mnist_store._dataset.dataset import Dataset
from mnist_store._discovery import loading
from mnist_store._discovery.pairing import LabelsOnlyError, same_values
from mnist_store._discovery.scan import Found
from mnist_store._formats import idx, table
from mnist_store._rows.base import PIECE_BYTES, Rows
from mnist_store._rows.chunked import ChunkedRows
from mnist_store._rows.mapped import MappedRows
from mnist_store._verbs import catalog, locating, opening
from mnist_store._verbs.converting import Source, as_splits
from mnist_store._verbs.locating import Archive, Files, ForeignZarr, Located, StorageOptions

_MOST_DIFFERENCES = 100


class Problem(NamedTuple):
    path: str
    rows: range | None
    """The rows of its split that are affected, if it is not the whole file."""
    message: str


@dataclass
class Report:
    """What `verify` found. `notes` say what the checks do and do not prove."""

    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok


def verify(
    source: Source,
    *,
    against: Source | None = None,
    name: str | None = None,
    channels: int | None = None,
    size: tuple[int, int] | None = None,
    progress: bool = False,
    storage_options: StorageOptions = None,
) -> Report:
    """Read all of `source` in bounded memory and report every problem, going on past the first.

    `against` also compares every value with another source. The other options are `open`'s.
    """
    checker = _Checker(channels, size, progress)
    other = None if against is None else as_splits(against, storage_options)
    splits: Mapping[str, Dataset] | None = None
    if isinstance(source, Dataset | Mapping):
        splits = as_splits(source, None)
        checker.read_all(splits)
    else:
        with checker.noting(source, unless=DatasetNotFoundError):
            splits = checker.check(locating.locate(source, name, storage_options), source)
    if splits is not None and other is not None:
        if isinstance(against, Dataset) and len(splits) == 1:
            other = dict.fromkeys(splits, against)
        if isinstance(source, Dataset) and len(other) == 1:
            splits = dict.fromkeys(other, source)
        checker.compare(splits, other)
    return checker.report


class _Checker:
    def __init__(self, channels: int | None, size: tuple[int, int] | None, progress: bool) -> None:
        self.report = Report()
        self._channels, self._size, self._progress = channels, size, progress

    @contextmanager
    def noting(
        self, path: object, rows: range | None = None, unless: type[Exception] | tuple[()] = ()
    ) -> Iterator[None]:
        try:
            yield
        except unless:
            raise
        except MnistStoreError as error:
            self._add(path, rows, str(error))

    def _add(self, path: object, rows: range | None, message: str) -> None:
        if all(message != problem.message for problem in self.report.problems[-20:]):
            self.report.problems.append(Problem(str(path), rows, message))

    def check(self, located: Located, source: PathLike) -> Mapping[str, Dataset] | None:
        """Run the checks for this kind of source. Returns its splits, if it opens."""
        if isinstance(located, Archive):
            self._check_archive(located)
        elif isinstance(located, Files):
            for found in located.files:
                with self.noting(found.entry):
                    self._check_file(found)
            if not self.report.ok:
                return None
            self._check_twins(located.files)
        try:
            store = opening.read(located, self._channels, self._size)
        except LabelsOnlyError as error:
            if len(error.parts) > 1 or error.parts[0].where != getattr(located, "path", None):
                self._add(source, None, str(error))
            return None
        for note in store._notes:
            self._add(source, None, note)
        if isinstance(located, ForeignZarr):
            self.report.notes.append(
                "This Zarr was written by another program. Every chunk is decoded, but a missing "
                "one reads as the fill value, and only those with a checksum can show damage."
            )
            self.read_all(store)
        elif isinstance(located, locating.Pictures):
            with cache.bypassed(located.path):
                self.compare(store, opening.read(located, self._channels, self._size))
        return store

    def _check_archive(self, archive: Archive) -> None:
        from mnist_store._formats.archive.checking import faults

        total = sum(seal.size for seals in archive.manifest.arrays.values() for seal in seals)
        with progress_bar("Verifying", total, self._progress) as advance:
            found = faults(archive.storage, archive.manifest, advance)
            self.report.problems += (Problem(path, rows, str(error)) for path, rows, error in found)
        shards = sum(map(len, archive.manifest.arrays.values()))
        self.report.notes.append(
            f"Checked the digest, the index and every chunk of {counted(shards, 'shard')}."
        )

    def _check_file(self, found: Found) -> None:
        if found.format is None:
            self.check(locating.locate_zarr(found.entry.path, None), found.entry.path)
            return
        arrays = loading.read_arrays(found, self._channels)
        is_mapped_in_place = found.format.rank is not None and not found.packed
        if not is_mapped_in_place:
            # Unpacking again checks the packing's checksums, and the cached copy against it.
            with cache.bypassed(str(found.entry)):
                fresh = loading.read_arrays(found, self._channels)
                if not all(same_values(rows, fresh[key]) for key, rows in arrays.items()):
                    raise FormatError(
                        f"the cached copy of {found.entry} differs from it. "
                        "Run `mnist-store cache --clear`."
                    )
        if found.format is table.IDX:
            self._recognise(found, arrays[""])
        elif found.format is not table.NPZ and not found.packed:
            for piece in (piece for rows in arrays.values() for piece in rows.pieces()):
                piece.max(initial=0)  # a mapped piece is read only when it is used
            self.report.notes.append(f"{found.entry} reads whole, but has no checksum of its own.")

    def _recognise(self, found: Found, rows: Rows) -> None:
        assert isinstance(rows, MappedRows)
        header = idx.header_of(rows)
        digest = hashlib.sha256(bytes(header))
        with progress_bar(f"Verifying {found.entry}", header.payload, self._progress) as advance:
            for piece in rows.pieces():
                digest.update(np.ascontiguousarray(piece, header.dtype).reshape(-1).data)
                advance(piece.nbytes)
        official = catalog.official_files().get(digest.hexdigest())
        if official is None and found.packed and found.entry.member is None:
            with open(found.entry.path, "rb") as file:
                official = catalog.official_files().get(
                    hashlib.file_digest(file, "sha256").hexdigest()
                )
        if official:
            verdict = f"is the official {official}, by its SHA-256"
        elif found.packed:
            verdict = "passes its compressed stream's checksum; it is no official file that we know"
        else:
            verdict = (
                "has the right size, but a plain IDX file has no checksum of its own and this is "
                "no official file that we know, so a changed pixel would go unseen"
            )
        self.report.notes.append(f"{found.entry} {verdict}.")

    def _check_twins(self, files: list[Found]) -> None:
        used = loading.without_twins(files)
        for spare in (found for found in files if found not in used):
            twin = next(found for found in used if loading.is_twin(found, spare))
            own, other = (loading.read_arrays(found, self._channels) for found in (twin, spare))
            if own.keys() != other.keys() or not all(
                same_values(own[key], other[key]) for key in own
            ):
                message = f"{twin.entry} differs from its twin {spare.entry}. Remove the wrong one."
                self._add(twin.entry, None, message)

    def read_all(self, splits: Mapping[str, Dataset]) -> None:
        arrays = _afresh(splits)
        total = sum(len(rows) * rows.row_bytes for rows in arrays.values())
        with progress_bar("Verifying", total, self._progress) as advance:
            for title, rows in arrays.items():
                for chosen in _ranges(rows):
                    with self.noting(_origin(rows, title), chosen):
                        advance(_piece(rows, chosen).nbytes)

    def compare(self, splits: Mapping[str, Dataset], others: Mapping[str, Dataset]) -> None:
        own, other = _afresh(splits), _afresh(others)
        total = sum(len(rows) * rows.row_bytes for rows in own.values())
        with progress_bar("Comparing", total, self._progress) as advance:
            for title in {**own, **other}:
                path = _origin(own[title] if title in own else other[title], title)
                if title not in own or title not in other:
                    side = "the source" if title in own else "the other source"
                    self._add(path, None, f"only {side} has {title}.")
                elif own[title].shape != other[title].shape:
                    shapes = f"{own[title].shape} here and {other[title].shape} there"
                    self._add(path, None, f"{title} have shape {shapes}.")
                else:
                    self._compare_rows(title, path, own[title], other[title], advance)

    def _compare_rows(
        self, title: str, path: str, own: Rows, other: Rows, advance: Advance
    ) -> None:
        runs: list[range] = []
        for chosen in _ranges(max(own, other, key=lambda rows: rows.row_bytes)):
            pieces = []
            for side in (own, other):
                with self.noting(_origin(side, title), chosen):
                    pieces.append(_piece(side, chosen))
            if len(pieces) == 2:
                a, b = pieces
                differs = ((a != b) & ((a == a) | (b == b))).reshape(len(a), -1).any(axis=1)
                for row in (np.flatnonzero(differs) + chosen.start).tolist():
                    # Past the limit, the last range grows to cover all the rest.
                    joins = runs and (runs[-1].stop == row or len(runs) == _MOST_DIFFERENCES)
                    runs.append(range(runs.pop().start if joins else row, row + 1))
                advance(a.nbytes)
        for number, run in enumerate(runs, 1):
            rows = (
                f"row {run.start:,}" if len(run) == 1 else f"rows {run.start:,} to {run.stop - 1:,}"
            )
            some = "some of " if number == _MOST_DIFFERENCES else ""
            self._add(path, run, f"{title} differ from the other source in {some}{rows}.")


def _afresh(splits: Mapping[str, Dataset]) -> dict[str, Rows]:
    """Every array by its title, with nothing to be answered from the chunk cache."""
    arrays = {
        f"{name} {role}": rows for name in splits for role, rows in splits[name]._arrays().items()
    }
    for source in (source for rows in arrays.values() for source in rows.walk()):
        if isinstance(source, ChunkedRows):
            source.forget()
    return arrays


def _ranges(rows: Rows) -> Iterator[range]:
    step = rows.rows_in(PIECE_BYTES)
    return (range(first, min(first + step, len(rows))) for first in range(0, len(rows), step))


def _piece(rows: Rows, chosen: range) -> np.ndarray:
    return rows.stage(np.arange(chosen.start, chosen.stop)).span(0, len(chosen))


def _origin(rows: Rows, title: str) -> str:
    return next((source.origin for source in rows.walk() if source.origin), title)
