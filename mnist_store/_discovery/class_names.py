"""Numbers the names in a list of classes. In a text file, they may stand under a header."""

import re
from itertools import dropwhile
from typing import Any

from mnist_store._base.errors import FormatError
from mnist_store._discovery.arrays import FoundArray
from mnist_store._discovery.spec_files import SpecFiles
from mnist_store._formats import class_lists, csv, names
from mnist_store._table.labels import distinct

_COMMENT = re.compile(r"#+\s+\S.*")
_UNDERLINE = re.compile(r"[-=]{3,}")
_NUMBERED_LINE = re.compile(r"([0-9]{1,9})[,;:\s]+(\S.*)")
_HEADER = re.compile(
    r"(listof|id|index|fine|coarse)?(class(es)?|labels?|categor(y|ies)|names?)+(list|id|index)?"
)


def read(
    files: SpecFiles, address: str, key: str, used: set[Any], is_guessed: bool = False
) -> dict[int, str]:
    """The list at `address`, which the spec has under `key`.

    `used` are the labels of every split that the list is for, as one split may lack a class.
    """
    names_list = files.class_list(address, key)
    if ids := _column_of_numbers(files.table(names_list.file), names_list, used):
        files.used.add(ids.address)
        numbers = ids.rows.span(0, len(ids.rows)).tolist()
        return dict(sorted(zip(numbers, names_list.as_class_list().values(), strict=True)))
    if not _may_have_header(names_list):
        return names_list.as_class_list()
    all_lines = list(names_list.as_class_list().values())
    used = _with_folders_as_numbers(used, all_lines)
    lines = _below_header(all_lines, used)
    if classes := _numbered_lines(lines, used):
        return classes
    if is_guessed and lines == all_lines:
        _check_first_line_is_a_class(names_list, lines, used)
    counts_from_1 = 0 not in used and len(lines) in used
    return dict(enumerate(lines, 1 if counts_from_1 else 0))


def _column_of_numbers(
    table: list[FoundArray], names_list: FoundArray, used: set[Any]
) -> FoundArray | None:
    """In a text table such as `id,name`, the column that says which label each name is for."""
    if names_list.file.format is not csv.FORMAT:
        return None
    for column in table:
        if column.is_id and column.rows.dtype.kind in "iu":
            numbers = distinct(column.rows)
            if used and used <= numbers and len(numbers) == len(names_list.rows):
                return column
    return None


def _with_folders_as_numbers(used: set[Any], lines: list[str]) -> set[Any]:
    """Folders that are named by numbers give those labels, unless the list names the folders."""
    are_numbers = all(isinstance(label, str) and label.isdecimal() for label in used)
    return set(map(int, used)) if are_numbers and not used <= set(lines) else used


def _below_header(lines: list[str], used: set[Any]) -> list[str]:
    lines = list(dropwhile(_COMMENT.fullmatch, lines))
    if not lines or not _is_header(lines, used):
        return lines
    return list(dropwhile(_UNDERLINE.fullmatch, lines[1:]))


def _numbered_lines(lines: list[str], used: set[Any]) -> dict[int, str] | None:
    """Lines such as `2,emu`, if each has its own number and every label has a line."""
    matches = filter(None, map(_NUMBERED_LINE.fullmatch, lines))
    classes = {int(match[1]): match[2] for match in matches}
    if used and used <= classes.keys() and len(classes) == len(lines):
        return dict(sorted(classes.items()))
    return None


def _may_have_header(names_list: FoundArray) -> bool:
    """Unlike an array, or a column under a header that its table's reader has found."""
    if names_list.file.format is class_lists.FORMAT:
        return not class_lists.has_fixed_form(names_list.file.entry.name)
    return names_list.array == "column0"


def _is_header(lines: list[str], used: set[Any]) -> bool:
    """A class may be called `name` too, and then the labels need that line."""
    is_needed = lines[0] in used or {0, len(lines) - 1} <= used
    return _HEADER.fullmatch(names.squashed(lines[:1])) is not None and not is_needed


def _check_first_line_is_a_class(names_list: FoundArray, lines: list[str], used: set[Any]) -> None:
    """If the labels are exactly those of the other lines, the first may be an unusual header."""
    rest = lines[1:]
    if len(used) > 1 and used in (set(rest), set(range(len(rest)))):
        raise FormatError(
            f"{names_list.file} has {len(lines):,} lines for labels of {len(rest):,} classes, so "
            f"its first line, {lines[0]!r}, may be a header. If it is, start it with '# '. If it "
            "is a class, put the line '# classes' above it. Or list the names under 'classes' in "
            "a spec."
        )
