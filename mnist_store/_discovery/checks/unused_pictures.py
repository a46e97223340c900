"""The part of check 1 that names the pictures which no split has."""

from collections.abc import Iterator

from mnist_store._base.advice import Notice, advice, notice
from mnist_store._discovery import excuses
from mnist_store._discovery.checks.reasons import NOT_IN_SPEC, why_not_chosen
from mnist_store._discovery.layouts.guess import Guess, Reading
from mnist_store._discovery.load_pictures import PictureSplits
from mnist_store._discovery.picture_sets import enclosing
from mnist_store._discovery.report import (
    IGNORED,
    UNRELATED,
    Line,
    OpenReport,
)
from mnist_store._discovery.source import Source
from mnist_store._formats import pictures
from mnist_store._formats.pictures.folders import PictureFolder


def lines(
    loaded: PictureSplits, guess: Guess, readings: list[Reading], source: Source, report: OpenReport
) -> Iterator[Line]:
    """A whole folder is one line. Of one that is used in part, each picture is."""
    whole = _wholly_used_folders(loaded)
    folders = [
        folder for address, folder in source.listing.pictures.items() if address not in whole
    ]
    if not folders:
        return
    kept = {path for paths in (*loaded.kept.values(), *loaded.masks.values()) for path in paths}
    used = {run.folder.address for found in loaded.sets.values() for run in found.runs}
    used |= {path.rpartition("/")[0] for path in kept}
    unused = [folder for folder in folders if folder.address not in used]
    outermost = _outermost_unused(unused, used)
    figures = excuses.figures_among(unused, outermost)
    already_named = set(loaded.left_out)
    for folder in folders:
        if folder.address not in used:
            reason = _why_unused(folder, outermost[folder.address], loaded, guess, readings)
            yield _folder_line(folder, reason, _is_excused(folder, figures, guess))
            continue
        for path in folder.paths():
            if path in kept:
                continue
            if path in already_named:
                report.ignored.append(loaded.location(path))
            else:
                reason = notice("No split of the spec has it.")
                yield Line(loaded.location(path), path, pictures.FORMAT.name, IGNORED, reason)


def _wholly_used_folders(loaded: PictureSplits) -> set[str]:
    """Those whose pictures, which may be millions, need not be looked up one by one."""
    if any(len(loaded.kept[split]) < len(paths) for split, paths in loaded.paths.items()):
        return set()
    runs = (run for found in loaded.sets.values() for run in found.runs)
    return {run.folder.address for run in runs if len(run.names) == len(run.folder.names)}


def _outermost_unused(unused: list[PictureFolder], used: set[str]) -> dict[str, str]:
    """For each folder's address, the highest folder around it that holds no used picture."""
    above_used = {outer for address in used for outer in enclosing(address)}
    found = {}
    for folder in unused:
        around = [outer for outer in enclosing(folder.address) if outer not in above_used]
        found[folder.address] = around[-1] if around else folder.address
    return found


def _is_excused(folder: PictureFolder, figures: set[str], guess: Guess) -> bool:
    """Beside class folders, even one picture may be a row that lacks its label."""
    is_beside_classes = guess.is_guessed and folder.address in guess.spec.ignored
    if is_beside_classes:
        return excuses.are_plots([folder])
    return folder.address in figures


def _why_unused(
    folder: PictureFolder,
    outermost: str,
    loaded: PictureSplits,
    guess: Guess,
    readings: list[Reading],
) -> Notice:
    for address in enclosing(folder.address):
        if address in guess.reasons:
            return guess.reasons[address]
    if not guess.is_guessed:
        return NOT_IN_SPEC
    of_pictures = [reading for reading in readings if reading.picture_count]
    if of_pictures and not loaded.paths:
        return why_not_chosen(of_pictures[0], readings)
    call = advice("To open those", images=outermost or ".")
    return notice("They lie in no split's folder.", call)


def _folder_line(folder: PictureFolder, reason: Notice, is_excused: bool) -> Line:
    return Line(
        where=folder.location,
        address=folder.address or "*.*",
        format=pictures.FORMAT.name,
        verdict=UNRELATED if is_excused else IGNORED,
        reason=reason,
        shape=(len(folder.names),),
        dtype="pictures",
    )
