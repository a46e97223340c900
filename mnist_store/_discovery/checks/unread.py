"""The part of check 1 that names the files which no format reads."""

import os
from collections.abc import Iterator

from mnist_store._base.advice import advice, notice
from mnist_store._discovery import excuses
from mnist_store._discovery.failures import as_reason
from mnist_store._discovery.layouts.guess import OFFERED_CLASS_LIST, Guess
from mnist_store._discovery.listing import Listing, Unread
from mnist_store._discovery.load_pictures import PictureSplits
from mnist_store._discovery.report import IGNORED, Line
from mnist_store._table.table import LABELS

_UNREAD_LABELS = notice(
    "Labels in this form are not read. Give them to with_labels(), for pictures in the order of "
    "fields['path'].",
    advice("To go without", labels=False),
)


def lines(
    files: list[Unread], loaded: PictureSplits, guess: Guess, listing: Listing
) -> Iterator[Line]:
    """Those that may be data, and the texts that may hold missing labels or class names."""
    lacks_labels = guess.is_guessed and guess.reader.options.labels is None and not guess.has_labels
    picture_stems = _stems_of(loaded) if lacks_labels and files else set()
    bases = tuple({run.base for found in loaded.sets.values() for run in found.runs})
    for file in files:
        if file.error is None:
            if lacks_labels and _may_hold_labels(file, picture_stems):
                yield Line(file.where, file.address, None, IGNORED, _UNREAD_LABELS)
            elif file.name.is_class_list and guess.lacks_class_names:
                yield Line(file.where, file.address, None, IGNORED, OFFERED_CLASS_LIST)
        elif file.may_be_data or excuses.may_be_picture(file.address, bases):
            is_fault = str(file.error) in listing.faults
            text = str(file.error) if is_fault else as_reason(file.where, file.error).text
            yield Line(file.where, file.address, None, IGNORED, notice(text))


def _stems_of(loaded: PictureSplits) -> set[str]:
    return {os.path.splitext(path)[0] for paths in loaded.kept.values() for path in paths}


def _may_hold_labels(file: Unread, picture_stems: set[str]) -> bool:
    is_beside_picture = os.path.splitext(file.address)[0] in picture_stems
    return file.name.role == LABELS or file.name.is_annotations or is_beside_picture
