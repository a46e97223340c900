"""Numbered files of one name are one file, in the order of their numbers."""

import os
import re
from collections.abc import Callable
from itertools import chain

from mnist_store._base.advice import ChoiceError, advice, notice
from mnist_store._base.errors import FormatError
from mnist_store._base.text import listed
from mnist_store._discovery.arrays import FoundArray, in_sequence, unlike_parts_error
from mnist_store._discovery.candidates import grouped
from mnist_store._discovery.layouts.guess import Guess
from mnist_store._formats.base import File

_MOST_PARTS = 10**6
_SPARK_PART = re.compile(r"[-.]c\d{3}\.")


def with_parts_joined(
    guess: Guess, is_named: bool, is_essential: Callable[[File], bool]
) -> list[FoundArray]:
    """All arrays that were read. Files that the caller `is_named` need not be a whole series."""
    by_file = guess.reader.arrays
    arrays: list[FoundArray] = []
    for files in grouped(by_file, _series_of).values():
        files.sort(key=lambda file: file.name.part or 0)
        if files[0].name.part is not None and (len(files) > 1 or not is_named):
            _check_none_is_missing(files, guess, not is_named and is_essential(files[0]))
        parts = [by_file[file] for file in files if by_file[file]]  # a shard may be empty
        for part in parts[1:]:
            if {array.key for array in part} != {array.key for array in parts[0]}:
                raise unlike_parts_error(part[0].file, parts[0][0].file)
        arrays += map(in_sequence, grouped(chain(*parts), lambda array: array.key).values())
    return arrays


def _series_of(file: File) -> object:
    if file.name.part is None:
        return file
    return os.path.dirname(str(file)), file.name._replace(part=None), file.format


def _check_none_is_missing(files: list[File], guess: Guess, is_needed: bool) -> None:
    """Refuses a series that surely lacks a part, and warns of numbers that may only skip."""
    first, numbers = files[0], [file.name.part or 0 for file in files]
    if len(set(numbers)) < len(numbers):
        found = listed(file.entry.name for file in files)
        raise FormatError(f"{found} repeat a number. Open a folder with one set.")
    # Five of five parts may count from 0 or from 1. Hugging Face's count from 0.
    counts_from_1 = first.name.parts in (None, numbers[-1]) or "-of-" not in first.entry.name
    start = min(numbers[0], 1 if counts_from_1 else 0)
    stop = start + first.name.parts if first.name.parts else numbers[-1] + 1
    missing = sorted(set(range(start, min(stop, _MOST_PARTS))) - set(numbers))
    if not missing or not (first.name.parts or len(files) > 1):
        return
    text = f"The numbered files beside {first} lack the parts {listed(missing[:100])}."
    # Years or steps leave wide gaps, and Spark writes no file for an empty partition.
    may_skip = len(missing) > len(numbers) or _SPARK_PART.search(first.entry.name)
    if is_needed and (first.name.parts or not may_skip):
        raise ChoiceError(
            f"{text} Fetch those too. To use only some, open each by its path, and join them with "
            "concat().",
            advice("For the first alone", images=first.address),
        )
    guess.notices.append(notice(f"{text} If there are any, fetch those too."))


def check_parts_pair_up(images: FoundArray, labels: FoundArray) -> None:
    """Equal totals could hide a part that meets another part's labels."""
    ours, theirs = (
        [(part.name.part, len(part.rows)) for part in array.originals()]
        for array in (images, labels)
    )
    if len(ours) > 1 and len(theirs) > 1 and ours != theirs:
        raise FormatError(
            f"the numbered files like {images.file} do not pair up with those like "
            f"{labels.file}: their numbers and rows are {listed(ours)} and {listed(theirs)}. "
            "Get the matching files."
        )
