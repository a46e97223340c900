"""The checks that `verify` runs on each kind of source."""

import hashlib
from collections import deque

import numpy as np

from mnist_store._base.errors import FormatError
from mnist_store._base.progress import progress_bar
from mnist_store._base.text import counted
from mnist_store._catalog import catalog
from mnist_store._discovery import loading, reading
from mnist_store._discovery.account import Account
from mnist_store._discovery.loading import LabelsOnlyError, Opened
from mnist_store._discovery.scan import Found
from mnist_store._discovery.selection import Selection
from mnist_store._formats import idx
from mnist_store._formats.contents import Asked, Contents
from mnist_store._formats.registry import IDX, NPZ, PICTURES, ZARR
from mnist_store._inspect.comparing import compare, read_all
from mnist_store._inspect.report import Problem, Report
from mnist_store._rows.base import Rows, same_values
from mnist_store._rows.mapped import MappedRows
from mnist_store._storage import cache, containers
from mnist_store._table.table import IMAGES, LABELS


class Checker:
    def __init__(self, selection: Selection, asked: Asked, report: Report, progress: bool) -> None:
        self._selection, self._asked = selection, asked
        self.report, self._progress = report, progress
        self._has_unchecked_chunks = False
        self._official: dict[str, str] = {}

    def run(self) -> Opened | None:
        """Returns the source, if it opens."""
        selection, report = self._selection, self.report
        files = [] if selection.whole is PICTURES else selection.files
        for found in (*files, *(spare for _, spare in selection.twins)):
            with report._noting(found.entry):
                check = self._check_zarr if found.format is ZARR else self._check_file
                check(found)
        if not report.ok and any(found.format is not ZARR for found in files):
            return None
        for used, spare in selection.twins:
            if not _same_contents(self._read(used), self._read(spare)):
                report._add(
                    used.entry,
                    None,
                    f"{used.entry} differs from its twin {spare.entry}. Remove the wrong one.",
                )
        try:
            opened = loading.load(selection, self._asked)
        except LabelsOnlyError as error:
            if [str(found.entry) for found in files] != [selection.path]:
                report._add(selection.path, None, str(error))
            return None
        for message in opened.account.faults:
            report._add(selection.path, None, message)
        self._check_official_pairs(opened.account)
        if self._has_unchecked_chunks:
            read_all(opened.splits, report, self._progress)
        if selection.whole is PICTURES:
            with cache.bypassed(), containers.kept_open():
                compare(
                    opened.splits,
                    loading.load(selection, self._asked).splits,
                    report,
                    self._progress,
                )
        return opened

    def _check_official_pairs(self, account: Account) -> None:
        """Several datasets use MNIST's file names and sizes, so their files get mixed up."""
        titles = {(use.split, use.column): self._official.get(use.file) for use in account.uses}
        for use in account.uses:
            images, labels = titles[use.split, IMAGES], titles.get((use.split, LABELS))
            if use.column == LABELS and images and labels:
                stem = images.removesuffix(IMAGES)
                if not labels.startswith(stem):
                    message = (
                        f"{use.file} is the {labels}, beside the {images}. Get the {stem}labels."
                    )
                    self.report._add(use.file, None, message)

    def _read(self, found: Found) -> Contents:
        return reading.read_one(found, self._selection, self._asked)

    def _check_zarr(self, found: Found) -> None:
        from mnist_store._archive.checking import faults
        from mnist_store._formats.zarr import added, reader

        storage, root, _ = self._selection.tree or reader.locate(found.entry.path)
        if root is None or any(
            storage.size(f"{key}/zarr.json") for key in added.added_keys(storage, root)
        ):
            self._has_unchecked_chunks = True
            self.report.notes.append(
                f"{found.entry} has arrays that another program wrote. Every chunk is decoded, "
                "but only those with a checksum can show damage."
            )
        if root is None:
            return
        seals = [seal for own in root.arrays.values() for seal in own]
        with progress_bar("Verifying", sum(seal.size for seal in seals), self._progress) as advance:
            self.report.problems += (
                Problem(path, rows, str(error))
                for path, rows, error in faults(storage, root, advance)
            )
        self.report.notes.append(
            f"Checked the digest, the index and every chunk of {counted(len(seals), 'shard')}."
        )

    def _check_file(self, found: Found) -> None:
        contents = self._read(found)
        is_mapped_in_place = found.format.rank is not None and not found.packed
        if not is_mapped_in_place:
            # Unpacking again checks the packing's checksums, and the cached copy against it.
            with cache.bypassed(), containers.kept_open():
                is_same = _same_contents(contents, self._read(found))
            if not is_same:
                raise FormatError(
                    f"the cached copy of {found.entry} differs from it. Run `mnist-store cache "
                    "--clear`."
                )
        if found.format is IDX:
            self._recognise(found, contents.arrays[""])
        elif found.format is not NPZ and not found.packed:
            for rows in contents.arrays.values() if is_mapped_in_place else ():
                deque(rows.pieces(), maxlen=0)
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
            self._official[str(found.entry)] = official
            verdict = f"is the official {official}, by its SHA-256"
        elif found.packed:
            verdict = "passes its compressed stream's checksum; it is no official file that we know"
        else:
            verdict = (
                "has the right size, but a plain IDX file has no checksum of its own and this is "
                "no official file that we know, so a changed pixel would go unseen"
            )
        self.report.notes.append(f"{found.entry} {verdict}.")


def _same_contents(first: Contents, second: Contents) -> bool:
    ours, theirs = first.arrays, second.arrays
    return ours.keys() == theirs.keys() and all(same_values(ours[key], theirs[key]) for key in ours)
