"""`verify`: read everything, and say what is wrong."""

import hashlib
from collections.abc import Mapping

import numpy as np

from mnist_store import _open as opening
from mnist_store._base.errors import DatasetNotFoundError, FormatError
from mnist_store._base.progress import progress_bar
from mnist_store._base.text import counted
from mnist_store._convert import Source, as_splits
from mnist_store._dataset.dataset import Dataset
from mnist_store._discovery import catalog, loading, locating
from mnist_store._discovery.locating import Archive, Files, ForeignZarr, Located, StorageOptions
from mnist_store._discovery.pairing import LabelsOnlyError, same_values
from mnist_store._discovery.scan import Found
from mnist_store._formats import idx
from mnist_store._formats import registry as table
from mnist_store._inspect.comparing import compare, read_all
from mnist_store._inspect.report import Problem, Report
from mnist_store._rows.base import Rows
from mnist_store._rows.mapped import MappedRows
from mnist_store._storage import cache
from mnist_store._storage.paths import PathLike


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
    report = Report()
    checker = _Checker(report, channels, size, progress)
    other = None if against is None else as_splits(against, storage_options)
    splits: Mapping[str, Dataset] | None = None
    if isinstance(source, Dataset | Mapping):
        splits = as_splits(source, None)
        read_all(splits, report, progress)
    else:
        with report._noting(source, unless=DatasetNotFoundError):
            splits = checker.check(locating.locate(source, name, storage_options), source)
    if splits is not None and other is not None:
        if isinstance(against, Dataset) and len(splits) == 1:
            other = dict.fromkeys(splits, against)
        if isinstance(source, Dataset) and len(other) == 1:
            splits = dict.fromkeys(other, source)
        compare(splits, other, report, progress)
    elif other is not None and report.ok:
        report._add(source, None, f"{source} has no images, so it was not compared.")
    return report


class _Checker:
    def __init__(
        self, report: Report, channels: int | None, size: tuple[int, int] | None, progress: bool
    ) -> None:
        self.report = report
        self._channels, self._size, self._progress = channels, size, progress

    def check(self, located: Located, source: PathLike) -> Mapping[str, Dataset] | None:
        """Run the checks for this kind of source. Returns its splits, if it opens."""
        if isinstance(located, Archive):
            self._check_archive(located)
        elif isinstance(located, Files):
            for found in located.files:
                with self.report._noting(found.entry):
                    self._check_file(found)
            if not self.report.ok:
                return None
            self._check_twins(located.files)
        try:
            store = opening.read(located, self._channels, self._size)
        except LabelsOnlyError as error:
            if len(error.parts) > 1 or error.parts[0].where != getattr(located, "path", None):
                self.report._add(source, None, str(error))
            return None
        for note in store._notes:
            self.report._add(source, None, note)
        if isinstance(located, ForeignZarr):
            self.report.notes.append(
                "This Zarr was written by another program. Every chunk is decoded, but a missing "
                "one reads as the fill value, and only those with a checksum can show damage."
            )
            read_all(store, self.report, self._progress)
        elif isinstance(located, locating.Pictures):
            with cache.bypassed(located.path):
                fresh = opening.read(located, self._channels, self._size)
                compare(store, fresh, self.report, self._progress)
        return store

    def _check_archive(self, archive: Archive) -> None:
        from mnist_store._archive.checking import faults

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
                self.report._add(twin.entry, None, message)
