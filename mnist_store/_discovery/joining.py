"""Matching a table's rows to images by id: equal values, or the names of the images' files."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mnist_store._base.advice import ChoiceError, Doubt, advice, doubt
from mnist_store._base.errors import FormatError
from mnist_store._base.text import counted, listed
from mnist_store._discovery.belonging import grouped
from mnist_store._discovery.offers import Offer
from mnist_store._formats.contents import FILE_NAMES, ROW_NUMBER
from mnist_store._rows.base import Indices, Rows
from mnist_store._table.table import LABELS

_FILE_WORD = re.compile(r"(?i)image|img|file|pic|photo|path")
_NUMBERED = re.compile(r"(?P<before>\D*)(?P<number>\d{1,18})(?P<after>\D*)")
_SUFFIX = re.compile(r"\.[A-Za-z]{3,4}$")


class Link(NamedTuple):
    """Another file's columns, matched to some images."""

    key: Offer
    places: Indices | None
    """For each image its row there, or -1. `None` if they are in the same order."""
    doubts: tuple[Doubt, ...] = ()


class UnmatchedError(FormatError):
    """A table says nothing of these images."""


class DifferentIdsError(UnmatchedError):
    """A table has a row for each image, but under other ids."""


class _NumberedIds(NamedTuple):
    affixes: tuple[str, str]
    """What all of them have before and after their number."""
    numbers: list[int]

    @property
    def is_bare(self) -> bool:
        return not any(self.affixes)


def link(ids: list[Offer], table: list[Offer]) -> Link | None:
    """`None` if there are no ids to go by, so that only the counts can match."""
    if paths := [offer for offer in ids if offer.name.role == FILE_NAMES]:
        key, pairs = _by_file_name(_values(paths[0].rows), table)
        return Link(key, _places(len(paths[0].rows), pairs, key, table))

    def merit(pair: tuple[Offer, Offer]) -> tuple[bool, bool]:
        ours, theirs = pair
        return ROW_NUMBER not in (ours.name.role, theirs.name.role), ours.title == theirs.title

    options = [(ours, theirs) for ours in ids for theirs in table if theirs.is_id]
    return _by_value(*max(options, key=merit), table) if options else None


def counts_up(ids: Rows) -> bool:
    """Whether these only number the rows."""
    if ids.is_text or len(ids.shape) > 1:
        return False
    return bool((np.diff(ids.span(0, len(ids)).astype(np.float64)) == 1).all())


def _values(rows: Rows) -> list[Any]:
    return [value for piece in rows.pieces() for value in piece.tolist()]


def _by_value(ids: Offer, key: Offer, table: list[Offer]) -> Link:
    ours, theirs = _comparable(_values(ids.rows), _values(key.rows))
    if ours == theirs:
        return Link(key, None)
    rows = grouped(range(len(theirs)), theirs.__getitem__)
    pairs = ((image, row) for image, value in enumerate(ours) for row in rows.get(value, ()))
    places = _places(len(ours), pairs, key, table)
    unnamed = [offer for offer in (ids, key) if offer.name.role == ROW_NUMBER]
    if (places >= 0).all():
        by_index = doubt(
            f"The rows of {key.file} are matched to those of {ids.file} by their unnamed index, "
            "not by position."
        )
        return Link(key, places, (by_index,) if unnamed else ())
    is_as_long = len(ours) == len(theirs)
    is_shifted = is_as_long and _fill_a_range(ours) and _fill_a_range(theirs)
    if (places >= 0).any() and not (unnamed or is_shifted):
        return Link(key, places)
    if not is_as_long or any(counts_up(offer.rows) for offer in unnamed):
        return Link(key, None)  # only the counts can match
    are_row_numbers = is_shifted and all(
        values[0] in (0, 1) and values == sorted(values) for values in (ours, theirs)
    )
    # An unnamed index beside a real id says nothing against the order.
    if are_row_numbers or len(unnamed) == 1:
        by_position = doubt(
            f"{ids.where} and {key.where} number their rows differently, so those are paired by "
            "position. Check that they are in the same order."
        )
        return Link(key, None, (by_position,))
    raise DifferentIdsError(
        f"{ids.where} and {key.where} hold different ids: {listed(_values(ids.rows)[:3])} and "
        f"{listed(_values(key.rows)[:3])} come first. Give both the same ids, or if their rows are "
        "in the same order, remove one of those columns."
    )


def _comparable(ours: list[Any], theirs: list[Any]) -> tuple[list[Any], list[Any]]:
    """Ids as numbers if one file has `7` where the other has `007` or `img_7.png`."""
    first, second = _numbered(ours), _numbered(theirs)
    if first and second and (first.affixes == second.affixes or first.is_bare or second.is_bare):
        return first.numbers, second.numbers
    return [*map(str, ours)], [*map(str, theirs)]


def _numbered(ids: list[Any]) -> _NumberedIds | None:
    """`None` unless the ids differ in a whole number only."""
    affixes, numbers = set(), []
    for value in ids:
        is_whole_float = isinstance(value, float) and value.is_integer()
        match = _NUMBERED.fullmatch(str(int(value) if is_whole_float else value))
        if match is None:
            return None
        affixes.add((match["before"], match["after"]))
        numbers.append(int(match["number"]))
    if len(affixes) != 1 or len(set(numbers)) != len(set(ids)):
        return None
    return _NumberedIds(affixes.pop(), numbers)


def _fill_a_range(ids: list[Any]) -> bool:
    """Whether they are consecutive numbers, in any order."""
    if not ids or not isinstance(ids[0], int):
        return False
    return bool(max(ids) - min(ids) + 1 == len(set(ids)) == len(ids))


def _places(
    count: int, pairs: Iterator[tuple[int, int]], key: Offer, table: list[Offer]
) -> Indices:
    """From pairs of an image and a row. An image may have several rows, if they agree."""
    places = np.full(count, -1)
    columns = [offer.rows for offer in table if offer.name.role != ROW_NUMBER]
    for image, row in pairs:
        if (first := places[image]) < 0:
            places[image] = row
        elif any(repr(rows.row(first)) != repr(rows.row(row)) for rows in columns):
            raise FormatError(
                f"{key.file} has the id {_values(key.rows)[row]!r} twice, in rows that differ. "
                "Keep one."
            )
    return places


def spare_rows(links: list[Link]) -> Iterator[Doubt]:
    """Of one table's rows, those whose id matches no image in any split."""
    key, values = links[0].key, _values(links[0].key.rows)
    used = {
        values[row] for link in links if link.places is not None for row in link.places if row >= 0
    }
    if spare := [value for value in values if value not in used]:
        yield doubt(
            f"{key.file} has {counted(len(spare), 'row')} with no image: {listed(spare[:100])}."
        )


def _by_file_name(paths: list[str], table: list[Offer]) -> tuple[Offer, Iterator[tuple[int, int]]]:
    """The column that names the files, and the pairs of image and row. Order never counts."""
    paths = [*map(_as_path, paths)]
    by_stem = grouped(range(len(paths)), lambda image: _stem(paths[image]))
    vectors = (o for o in table if len(o.rows.shape) == 1 and o.name.role != LABELS)
    columns = {offer: [*map(_as_path, _values(offer.rows))] for offer in vectors}
    key = _key_column(
        {o: v for o, v in columns.items() if o.is_chosen} or columns, by_stem, table[0]
    )
    folders = {posixpath.basename(posixpath.dirname(path)) for path in paths}

    def pairs() -> Iterator[tuple[int, int]]:
        for row, value in enumerate(columns[key]):
            found = _closest({n: paths[n] for n in by_stem.get(_stem(value), ())}, value, folders)
            if len(found) > 1:
                raise FormatError(
                    f"{key.file} is unclear: {value!r} could be {listed(paths[n] for n in found)}. "
                    "Name each picture by its path."
                )
            yield from ((image, row) for image in found)

    return key, pairs()


def _key_column(columns: dict[Offer, list[str]], stems: dict[str, Any], first: Offer) -> Offer:
    """A running number can match as well as the real ids do, so then the names must decide."""
    stems_of = {o: [*map(_stem, v)] for o, v in columns.items() if 2 * len(set(v)) > len(v)}
    counts = {offer: len(stems.keys() & found) for offer, found in stems_of.items()}
    matching = [offer for offer in counts if counts[offer]]
    matching = [offer for offer in matching if offer.name.role != ROW_NUMBER] or matching
    if not matching:
        raise UnmatchedError(
            f"{first.file} has no column that names the pictures, and rows are never matched by "
            "order. Match them yourself, with fields['path'] and with_labels()."
        )

    def merit(offer: Offer) -> tuple[bool, bool]:
        return bool(_SUFFIX.search(columns[offer][0])), bool(_FILE_WORD.search(offer.title))

    most = max(counts[offer] for offer in matching)
    likely = [o for o in matching if counts[o] >= (0.5 if any(merit(o)) else 0.9) * most]
    key = max(likely, key=lambda offer: (merit(offer), counts[offer]))
    if rivals := [o for o in likely if merit(o) == merit(key) and stems_of[o] != stems_of[key]]:
        raise ChoiceError(
            f"{key.file} has several columns that could name the pictures.",
            *(advice("To choose", images=offer.title) for offer in (key, *rivals)),
        )
    return key


def _as_path(value: object) -> str:
    """macOS stores an accent apart from its letter in a file's name."""
    return unicodedata.normalize("NFC", str(value)).replace("\\", "/")


def _stem(path: str) -> str:
    stem = _SUFFIX.sub("", path.rpartition("/")[2])
    return stem.lstrip("0") if stem.isdecimal() else stem


def _closest(paths: dict[int, str], value: str, known_folders: set[str]) -> list[int]:
    """Of files with the right stem, those that agree with most of the rest of the path."""
    *folders, name = value.split("/")

    def agreement(image: int) -> tuple[int, bool, bool]:
        *its_folders, its_name = paths[image].split("/")
        shared = os.path.commonprefix([folders[::-1], its_folders[::-1]])
        return len(shared), its_name == name, posixpath.splitext(its_name)[0] == name

    most = max(map(agreement, paths), default=None)
    if most and not most[0] and folders and folders[-1] in known_folders:
        return []  # it names a file of another folder
    return [image for image in paths if agreement(image) == most]
