"""Check 1: whatever could be data and is not in the spec is named. Only content excuses it."""

import os
from collections.abc import Iterator
from contextlib import suppress

from mnist_store._base.advice import ChoiceError, Notice, advice, notice
from mnist_store._base.errors import FormatError, MnistStoreError
from mnist_store._base.text import counted
from mnist_store._discovery import excuses, twins
from mnist_store._discovery.arrays import FoundArray, Reader, can_be_pictures, is_cheap_to_read
from mnist_store._discovery.checks import unread, unused_pictures
from mnist_store._discovery.checks.reasons import NOT_IN_SPEC, why_not_chosen
from mnist_store._discovery.failures import as_reason
from mnist_store._discovery.layouts.guess import Guess, Reading
from mnist_store._discovery.load import Loaded
from mnist_store._discovery.picture_sets import is_within
from mnist_store._discovery.report import (
    IGNORED,
    TWIN,
    UNRELATED,
    USED,
    Line,
    OpenReport,
    file_line,
    line_of,
)
from mnist_store._discovery.source import Source
from mnist_store._formats import class_lists
from mnist_store._formats.base import File, Kind
from mnist_store._table.table import LABELS

_MOST_FILES_READ = 64


class UnusedCheck:
    """Enters in the report all of a source that the spec leaves out."""

    def __init__(
        self,
        source: Source,
        guess: Guess,
        loaded: Loaded,
        others: list[Reading],
        report: OpenReport,
    ) -> None:
        self._source, self._guess, self._loaded, self._report = source, guess, loaded, report
        self._readings = others
        self._counts = {len(table) for table in loaded.tables.values()}
        self._shapes = {table.image_shape for table in loaded.tables.values()}
        self._quiet = set() if guess.is_guessed else set(guess.spec.ignored)
        self._used_files = loaded.files.files
        self._files_read = 0

    def run(self, own_files: list[File], is_by_choice: bool) -> None:
        """`own_files` are of the dataset that was opened.

        Others bring no warning if the caller has picked that dataset `is_by_choice`.
        """
        files = list(dict.fromkeys([*own_files, *self._used_files]))
        spares = self._enter_spares(files)
        reader = self._guess.reader
        read = [file for file in files if file in reader.arrays or file in reader.failures]
        self._pass_over([line for file in read for line in self._lines_of_own(file)])
        if self._source.file is not None:
            return  # what lies around a single file is no part of the source
        self._enter_unpacked_containers()
        members = [member for file in read for member in file.members]
        self._pass_over(self._lines_of_rest({*read, *spares, *members}), is_by_choice)

    def _enter_spares(self, files: list[File]) -> list[File]:
        """Enters and returns the packed copies of the files that were used."""
        if not self._guess.is_guessed:
            files = list(dict.fromkeys([*files, *self._source.listing.files]))
        pairs = [(spare, used) for spare, used in twins.spares(files) if used in self._used_files]
        for spare, used in pairs:
            if spare not in self._used_files:
                self._enter_spare(spare, used)
        return [spare for spare, _ in pairs]

    def _enter_unpacked_containers(self) -> None:
        """The zips and tars that also lie unpacked, wholly or in part."""
        listing = self._source.listing
        for fault in listing.faults:
            self._report.fault(fault)
        for path, folder in listing.twins:
            line = Line(path, os.path.basename(path), None, TWIN, notice(folder))
            self._report.lines.append(line)

    def _lines_of_rest(self, entered: set[File]) -> list[Line]:
        source, guess, loaded = self._source, self._guess, self._loaded.pictures
        listing = source.listing
        # The scan may have taken a spec's list of classes for a table, or for no format at all.
        class_files = {
            file.address for file in self._used_files if file.format is class_lists.FORMAT
        }
        others = [
            file
            for file in listing.files
            if file not in entered
            and file.kind is not Kind.NOTHING
            and file.address not in class_files
        ]
        unread_files = [file for file in listing.unread if file.address not in class_files]
        return [
            *map(self._line_of_other, others),
            *unused_pictures.lines(loaded, guess, self._readings, source, self._report),
            *unread.lines(unread_files, loaded, guess, listing),
        ]

    def _pass_over(self, lines: list[Line], is_by_choice: bool = False) -> None:
        """What the spec lists as ignored stays quiet, and from now on it lists all of these."""
        listed = [line for line in lines if is_within(line.address, self._quiet)]
        unlisted = [line for line in lines if not is_within(line.address, self._quiet)]
        self._report.pass_over(listed, is_quiet=True)
        self._report.pass_over(unlisted, is_quiet=is_by_choice)
        self._list_as_ignored(lines)

    def _list_as_ignored(self, lines: list[Line]) -> None:
        """A file of which nothing is used is listed once, and not array by array."""
        ignored = self._guess.spec.ignored
        known = set(ignored)
        files = self._source.listing.files
        unused_files = {file.address for file in files if file not in self._used_files}
        for line in lines:
            if line.verdict != IGNORED and line.address not in self._guess.redundant:
                continue
            file_address = line.address.partition(":")[0]
            address = file_address if file_address in unused_files else line.address
            if not is_within(address, known):
                ignored.append(address)
                known.add(address)

    def _enter_spare(self, spare: File, used: File) -> None:
        report = self._report
        if spare.entry.is_remote and not spare.problem:
            why = notice(f"It is not fetched, as {used.address} needs no unpacking.")
            report.lines.append(file_line(spare, UNRELATED, why))
        elif (difference := twins.difference(used, spare)) is None:
            report.lines.append(file_line(spare, TWIN, notice(used.address)))
        elif not self._guess.is_guessed:
            self._pass_over([file_line(spare, IGNORED, notice(f"It differs from {used.address}."))])
        elif isinstance(difference, ChoiceError):
            raise FormatError(str(difference))
        else:
            report.fault(f"Passed over {spare}. {as_reason(spare, difference)}")
            self._pass_over([file_line(spare, IGNORED, notice(report.faults[-1]))])

    def _lines_of_own(self, file: File) -> Iterator[Line]:
        guess = self._guess
        if file in guess.reader.failures:
            error = guess.reader.failures[file]
            is_table = file.entry.name.endswith("sv")  # CSV, TSV and their kin
            may_name_pictures = is_table and bool(self._loaded.pictures.paths)
            is_data = may_name_pictures or not excuses.is_no_data(file)
            yield file_line(file, IGNORED if is_data else UNRELATED, as_reason(file, error))
            return
        table = guess.reader.arrays[file]
        for array in table:
            if array.address in self._loaded.files.used:
                continue
            if array.address in guess.redundant:
                twin = guess.redundant[array.address]
                reason = notice(twin or "to match rows, or for names")
                yield line_of(array, TWIN if twin else USED, reason)
            elif self._is_excused(array, table):
                yield line_of(array, UNRELATED, notice(""))
            else:
                yield line_of(array, IGNORED, self._why_unused(array))
        for key, why in guess.reader.contents[file].unread.items():
            line = file_line(file, IGNORED, notice(f"{why[0].upper()}{why[1:]}."))
            yield line._replace(where=f"{file}:{key}", address=f"{file.address}:{key}")

    def _is_excused(self, array: FoundArray, table: list[FoundArray]) -> bool:
        names_pictures = array.file in self._guess.joined or excuses.names_pictures(table)
        if not excuses.is_no_data(array.file) or names_pictures:
            return excuses.is_excused(array, table, self._counts, self._shapes)
        reasons = self._guess.reasons
        was_turned_down = array.address in reasons or array.file.address in reasons
        if was_turned_down:
            return len(array.rows) not in self._counts or excuses.is_log(table)
        return array.file.name.is_result or not self._may_hold_fields(table)

    def _may_hold_fields(self, table: list[FoundArray]) -> bool:
        has_row_each = any(len(array.rows) in self._counts for array in table)
        return has_row_each and not (excuses.is_log(table) or excuses.is_blank_sheet(table))

    def _why_unused(self, array: FoundArray) -> Notice:
        guess = self._guess
        if reason := guess.reasons.get(array.address) or guess.reasons.get(array.file.address):
            return reason
        if not guess.is_guessed:
            return NOT_IN_SPEC
        split = array.name.split
        if array.name.role == LABELS and split and split not in guess.spec.splits:
            text = f"The {split!r} split is left out: {array.where} has no images beside it."
            self._report.fault(text)
            return notice(text)
        text = f"Its {counted(len(array.rows), 'row')} match no split's images"
        if array.rows.is_text:
            return notice(f"{text}, and do not name each label from 0.")
        if can_be_pictures(array.rows):
            call = advice("To read it as images", images=array.address, labels=False)
            return notice(f"{text}.", call)
        return notice(f"{text}.")

    def _line_of_other(self, file: File) -> Line:
        """A file that the chosen dataset has no part in."""
        used = {other.entry.name: other for other in self._used_files if other.head}
        namesake = used.get(file.entry.name)
        if namesake and twins.are_copies(namesake, file):
            return file_line(file, TWIN, notice(namesake.address))
        if not is_within(file.address, self._quiet) and self._holds_no_data(file):
            return file_line(file, UNRELATED, notice(""))
        if not self._guess.is_guessed:
            return file_line(file, IGNORED, NOT_IN_SPEC)
        readings = [one for one in self._readings if file in one.files and not one.picture_count]
        if readings and readings[0].may_have_image_arrays:
            return file_line(file, IGNORED, why_not_chosen(readings[0], self._readings, file))
        return file_line(file, IGNORED, notice("It belongs to no images here."))

    def _holds_no_data(self, file: File) -> bool:
        seems_no_data = excuses.is_no_data(file)
        if seems_no_data and (file.kind is not Kind.NOTES or file.name.is_result):
            return True
        self._files_read += 1
        if file.kind is Kind.TABLE or self._files_read > _MOST_FILES_READ:
            return seems_no_data
        with suppress(MnistStoreError, ImportError):
            if is_cheap_to_read([file]):
                reader = Reader(self._guess.reader.options._replace(shape=None))
                table = reader.read(file, is_side_table=not file.kind.may_be_images)
                if seems_no_data:
                    return not self._may_hold_fields(table)
                excused = (excuses.is_excused(a, table, self._counts, self._shapes) for a in table)
                return all(excused) and not reader.contents[file].unread
        return seems_no_data
