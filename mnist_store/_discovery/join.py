"""Matching a table's rows to images by id: equal values, or the names of the pictures' files."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from mnist_store._base.errors import FormatError
from mnist_store._base.text import listed
from mnist_store._discovery.arrays import FoundArray
from mnist_store._discovery.candidates import grouped
from mnist_store._formats.contents import ROW_NUMBER
from mnist_store._rows.base import Indices, Rows

_NUMBERED = re.compile(r"(?P<before>\D*)(?P<number>\d{1,18})(?P<after>\D*)")
SUFFIX = re.compile(r"\.[A-Za-z]{3,4}$")


class _NumberedIds(NamedTuple):
    affixes: tuple[str, str]
    """What all of them have before and after their number."""
    numbers: list[int]

    @property
    def is_bare(self) -> bool:
        return not any(self.affixes)


def values_of(rows: Rows) -> list[Any]:
    return [value for piece in rows.pieces() for value in piece.tolist()]


def counts_up(ids: Rows) -> bool:
    """Whether these only number the rows."""
    if ids.is_text or len(ids.shape) > 1:
        return False
    return bool((np.diff(ids.span(0, len(ids)).astype(np.float64)) == 1).all())


def by_value(ids: FoundArray, key: FoundArray, table: list[FoundArray]) -> Indices | None:
    """For each id the row whose key equals it, or -1. `None` if all stand in the same order."""
    ours, theirs = comparable(ids, key)
    if ours == theirs:
        return None
    rows = grouped(range(len(theirs)), theirs.__getitem__)
    pairs = ((image, row) for image, value in enumerate(ours) for row in rows.get(value, ()))
    return _places(len(ours), pairs, key, table)


def comparable(ids: FoundArray, key: FoundArray) -> tuple[list[Any], list[Any]]:
    """Ids as numbers if one file has `7` where the other has `007` or `img_7.png`."""
    ours, theirs = values_of(ids.rows), values_of(key.rows)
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


def _places(
    count: int, pairs: Iterable[tuple[int, int]], key: FoundArray, table: list[FoundArray]
) -> Indices:
    """From pairs of an image and a row. An image may have several rows, if they agree."""
    places = [-1] * count
    columns = [array.rows for array in table if array.name.role != ROW_NUMBER]
    for image, row in pairs:
        first = places[image]
        if first < 0:
            places[image] = row
        elif any(repr(rows.row(first)) != repr(rows.row(row)) for rows in columns):
            raise FormatError(
                f"{key.file} has the id {values_of(key.rows)[row]!r} twice, in rows that differ. "
                "Keep one."
            )
    return np.array(places, np.int64)


class FileNames:
    """The pictures of some splits, to be found by the names that tables give them."""

    def __init__(self, splits: Mapping[str, list[str]]) -> None:
        self._counts = {split: len(paths) for split, paths in splits.items()}
        self._splits = [split for split, paths in splits.items() for _ in paths]
        self._paths = [as_path(path) for paths in splits.values() for path in paths]
        self._by_stem = grouped(range(len(self._paths)), lambda n: stem_of(self._paths[n]))
        self._folders = {path.rpartition("/")[0] for path in self._paths}
        self._folder_names = {posixpath.basename(folder) for folder in self._folders}
        self._joined: dict[str, dict[str, Indices]] = {}

    @property
    def stems(self) -> Iterable[str]:
        return self._by_stem.keys()

    def join(self, key: FoundArray, table: list[FoundArray]) -> dict[str, Indices]:
        """By split, each picture's row or -1. Order never counts.

        A row that fits pictures of several splits equally well is given to each.
        """
        if key.address not in self._joined:
            places = _places(len(self._paths), self._pairs(key), key, table)
            ends = np.cumsum(list(self._counts.values()))[:-1]
            self._joined[key.address] = dict(zip(self._counts, np.split(places, ends), strict=True))
        return self._joined[key.address]

    def _pairs(self, key: FoundArray) -> Iterator[tuple[int, int]]:
        scope = self._scope(key.file.address)
        for row, value in enumerate(map(as_path, values_of(key.rows))):
            namesakes = self._by_stem.get(stem_of(value), ())
            found = [n for n in namesakes if self._paths[n].startswith(scope)]
            if len(found) > 1 or (found and "/" in value):
                found = self._closest(found, value, scope)
            if len({self._splits[n] for n in found}) < len(found):
                raise FormatError(
                    f"{key.file} is unclear: {value!r} could be "
                    f"{listed(self._paths[n] for n in found)}. Name each picture by its path."
                )
            yield from ((image, row) for image in found)

    def _scope(self, table: str) -> str:
        """A table describes the pictures under its own folder, or the nearest that has any."""
        folder = as_path(table)
        while folder := folder.rpartition("/")[0]:
            if any(f"{other}/".startswith(f"{folder}/") for other in self._folders):
                return f"{folder}/"
        return ""

    def _closest(self, images: list[int], value: str, scope: str) -> list[int]:
        """Of files with the right stem, those that agree with most of the rest of the path."""
        *folders, name = value.split("/")
        exact = [image for image in images if self._paths[image] == scope + value]
        if exact and folders:
            return exact

        def agreement(image: int) -> tuple[int, bool, bool]:
            *its_folders, its_name = self._paths[image].split("/")
            shared = os.path.commonprefix([folders[::-1], its_folders[::-1]])
            return len(shared), its_name == name, posixpath.splitext(its_name)[0] == name

        most = max(map(agreement, images))
        if not most[0] and folders and folders[-1] in self._folder_names:
            return []  # it names a file of another folder
        return [image for image in images if agreement(image) == most]


def as_path(value: object) -> str:
    """macOS stores an accent apart from its letter in a file's name."""
    return unicodedata.normalize("NFC", str(value)).replace("\\", "/")


def stem_of(path: str) -> str:
    stem = SUFFIX.sub("", path.rpartition("/")[2])
    return stem.lstrip("0") if stem.isdecimal() else stem
