"""Check 1: whatever could be data and is not in the spec is named. Only content excuses it."""

import os
from collections.abc import Iterator
from contextlib import suppress

from mnist_store._base.advice import ChoiceError, Notice, advice, notice
from mnist_store._base.errors import FormatError, MnistStoreError
from mnist_store._base.text import counted
from mnist_store._discovery import excuses, layouts, twins
from mnist_store._discovery.arrays import FoundArray, Reader, can_be_pictures, is_cheap_to_read
from mnist_store._discovery.belonging import grouped
from mnist_store._discovery.failures import as_reason
from mnist_store._discovery.layouts.reading import Guess, Reading
from mnist_store._discovery.load import Loaded
from mnist_store._discovery.picture_sets import enclosing, is_within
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
from mnist_store._formats import class_lists, pictures
from mnist_store._formats.base import File, Kind
from mnist_store._formats.pictures.folders import PictureFolder
from mnist_store._table.table import LABELS

_UNREAD_LABELS = notice(
    "Labels in this form are not read. Give them to with_labels(), for pictures in the order of "
    "fields['path'].",
    advice("To go without", labels=False),
)
_NOT_IN_SPEC = notice("It is not in the spec. Add it there, or list it under 'ignored'.")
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
        self._class_lists = {f.address for f in self._used_files if f.format is class_lists.FORMAT}
        """The scan may have taken these for tables, or for no format at all."""
        self._files_read = 0

    def run(self, own_files: list[File], is_by_choice: bool) -> None:
        """`own_files` are of the dataset that was opened.

        Others bring no warning if the caller has picked that dataset `is_by_choice`.
        """
        reader, listing = self._guess.reader, self._source.listing
        files = list(dict.fromkeys([*own_files, *self._used_files]))
        near = files if self._guess.is_guessed else list(dict.fromkeys([*files, *listing.files]))
        spares = {spare: used for spare, used in twins.spares(near) if used in self._used_files}
        for spare, used in spares.items():
            if spare not in self._used_files:
                self._enter_spare(spare, used)
        own = [file for file in files if file in reader.arrays or file in reader.failures]
        self._pass_over([line for file in own for line in self._lines_of_own(file)])
        if self._source.file is not None:
            return
        for fault in listing.faults:
            self._report.fault(fault)
        for spare_path, copy in listing.twins:
            line = Line(spare_path, os.path.basename(spare_path), None, TWIN, notice(copy))
            self._report.lines.append(line)
        done = {*own, *spares, *(member for file in own for member in file.members)}
        rest = [
            file
            for file in listing.files
            if file not in done
            and file.kind is not Kind.NOTHING
            and file.address not in self._class_lists
        ]
        lines = [*map(self._line_of_other, rest), *self._picture_lines(), *self._unread_lines()]
        self._pass_over(lines, is_by_choice)

    def _pass_over(self, lines: list[Line], is_by_choice: bool = False) -> None:
        """What the spec lists as ignored stays quiet, and from now on it lists all of these."""
        is_listed = grouped(lines, lambda line: is_within(line.address, self._quiet))
        self._report.pass_over(is_listed.get(True, []), is_quiet=True)
        self._report.pass_over(is_listed.get(False, []), is_quiet=is_by_choice)
        ignored = self._guess.spec.ignored
        known = set(ignored)
        unused = {f.address for f in self._source.listing.files if f not in self._used_files}
        for line in lines:
            if line.verdict == IGNORED or line.address in self._guess.redundant:
                file = line.address.partition(":")[0]
                address = file if file in unused else line.address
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
            may_name_pictures = self._loaded.pictures.paths and file.entry.name.endswith("sv")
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
                yield line_of(array, IGNORED, self._why(array))
        for key, why in guess.reader.contents[file].unread.items():
            line = file_line(file, IGNORED, notice(f"I{why[1:]}."))
            yield line._replace(where=f"{file}:{key}", address=f"{file.address}:{key}")

    def _is_excused(self, array: FoundArray, table: list[FoundArray]) -> bool:
        is_explained = not self._guess.reasons.keys().isdisjoint(
            (array.address, array.file.address)
        )
        names_pictures = array.file in self._guess.joined or excuses.names_pictures(table)
        if excuses.is_no_data(array.file) and not names_pictures:
            return len(array.rows) not in self._counts or not is_explained or excuses.is_log(table)
        return excuses.is_excused(array, table, self._counts, self._shapes)

    def _why(self, array: FoundArray) -> Notice:
        guess = self._guess
        if reason := guess.reasons.get(array.address) or guess.reasons.get(array.file.address):
            return reason
        if not guess.is_guessed:
            return _NOT_IN_SPEC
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
        if file.entry.name in used and twins.are_copies(used[file.entry.name], file):
            return file_line(file, TWIN, notice(used[file.entry.name].address))
        if not is_within(file.address, self._quiet) and self._holds_no_data(file):
            return file_line(file, UNRELATED, notice(""))
        if not self._guess.is_guessed:
            return file_line(file, IGNORED, _NOT_IN_SPEC)
        readings = [one for one in self._readings if file in one.files and not one.picture_count]
        if readings and readings[0].may_have_image_arrays:
            return file_line(file, IGNORED, self._why_not(readings[0], file))
        return file_line(file, IGNORED, notice("It belongs to no images here."))

    def _holds_no_data(self, file: File) -> bool:
        if excuses.is_no_data(file):
            return True
        self._files_read += 1
        if file.kind is Kind.TABLE or self._files_read > _MOST_FILES_READ:
            return False
        with suppress(MnistStoreError, ImportError):
            if is_cheap_to_read([file]):
                reader = Reader(self._guess.reader.options._replace(shape=None))
                table = reader.read(file, is_side_table=not file.kind.may_be_images)
                excused = (excuses.is_excused(a, table, self._counts, self._shapes) for a in table)
                return all(excused) and not reader.contents[file].unread
        return False

    def _why_not(self, reading: Reading, file: File | None = None) -> Notice:
        refusal = reading.refusal
        if refusal is not None and not isinstance(refusal, ChoiceError):
            return as_reason(file, refusal)
        if reading.guess is not None and not reading.guess.has_picture_rows:
            return notice("Its rows are no pictures.")
        calls = layouts.calls_for(reading, self._readings)
        return notice("That is another dataset.", *calls, *layouts.as_class_files(self._readings))

    def _picture_lines(self) -> Iterator[Line]:
        """A whole folder is one line. Of one that is used in part, each picture is."""
        loaded = self._loaded.pictures
        groups = [*loaded.kept.values(), *loaded.masks.values()]
        folders = self._source.listing.pictures
        in_use = [*(run for found in loaded.sets.values() for run in found.runs)]
        whole = {run.folder.address for run in in_use if len(run.names) == len(run.folder.names)}
        if any(len(loaded.kept[name]) < len(paths) for name, paths in loaded.paths.items()):
            whole = set()
        rest = [folder for address, folder in folders.items() if address not in whole]
        kept = {path for group in groups for path in group} if rest else set()
        told = set(loaded.left_out)
        inside = {run.folder.address for run in in_use}
        inside |= {path.rpartition("/")[0] for path in kept}
        figures = excuses.figures_among([f for f in rest if f.address not in inside], inside)
        for folder in rest:
            unused = [path for path in folder.paths() if path not in kept]
            if folder.address not in inside:
                yield self._folder_line(folder, are_figures=folder.address in figures)
                continue
            for path in unused:
                where = loaded.location(path)
                if path in told:
                    self._report.ignored.append(where)
                else:
                    reason = notice("No split of the spec has it.")
                    yield Line(where, path, pictures.FORMAT.name, IGNORED, reason)

    def _folder_line(self, folder: PictureFolder, are_figures: bool) -> Line:
        reasons = self._guess.reasons
        why = next((reasons[one] for one in enclosing(folder.address) if one in reasons), None)
        if why is None and not self._guess.is_guessed:
            why = _NOT_IN_SPEC
        elif why is None:
            reading = next((one for one in self._readings if one.picture_count), None)
            if reading is None or self._loaded.pictures.paths:
                why = notice(
                    "They lie in no split's folder.",
                    advice("To open those", images=folder.address or "."),
                )
            else:
                why = self._why_not(reading)
        is_beside_classes = folder.address in self._guess.spec.ignored and self._guess.is_guessed
        is_excused = excuses.are_plots([folder]) if is_beside_classes else are_figures
        verdict = UNRELATED if is_excused else IGNORED
        shape, format = (len(folder.names),), pictures.FORMAT.name
        address = folder.address or "*.*"
        return Line(folder.location, address, format, verdict, why, shape, "pictures")

    def _unread_lines(self) -> Iterator[Line]:
        guess, loaded = self._guess, self._loaded.pictures
        wants_labels = (
            guess.is_guessed and guess.reader.options.labels is None and not guess.has_labels
        )
        unread = [u for u in self._source.listing.unread if u.address not in self._class_lists]
        paths = (path for found in loaded.kept.values() for path in found)
        stems = {os.path.splitext(path)[0] for path in paths} if wants_labels and unread else set()
        bases = tuple({run.base for found in loaded.sets.values() for run in found.runs})
        for where, address, name, error, may_be_data in unread:
            is_among_pictures = address.startswith(bases) and excuses.may_be_picture(address, bases)
            if error is not None and (may_be_data or is_among_pictures):
                is_fault = str(error) in self._source.listing.faults
                text = str(error) if is_fault else as_reason(where, error).text
                yield Line(where, address, None, IGNORED, notice(text))
            elif error is None and wants_labels:
                is_beside_picture = os.path.splitext(address)[0] in stems
                if name.role == LABELS or name.is_annotations or is_beside_picture:
                    yield Line(where, address, None, IGNORED, _UNREAD_LABELS)
