"""Where pictures get their splits, labels and fields: from their folders, or from a table."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterator, Set
from typing import Any, NamedTuple

import numpy as np

from mnist_store._base.errors import DatasetNotFoundError, FormatError, MnistStoreError
from mnist_store._base.text import counted, listed, option
from mnist_store._discovery.account import Account, Passed
from mnist_store._discovery.scan import Found
from mnist_store._formats import columns, names
from mnist_store._formats.contents import ROW_NUMBER, SPLIT, Asked
from mnist_store._formats.pictures.decoding import SUFFIXES
from mnist_store._formats.pictures.folders import Picture, Placed
from mnist_store._formats.registry import CSV
from mnist_store._rows.base import Rows
from mnist_store._storage.entry import Entry
from mnist_store._storage.paths import absolute
from mnist_store._table.splitting import numbered
from mnist_store._table.table import IMAGES, LABELS

BY_FOLDER = "folder"
_PICTURE_WORD = re.compile(r"(?i)image|img|file|pic|photo|path")


class SideTable(NamedTuple):
    """A table that has a row for some of the pictures."""

    found: Found
    title: str
    """As `labels=` names it."""
    rows: dict[Picture, int]
    columns: dict[str, Rows]
    label: str | None
    is_asked_for: bool
    splits: list[str] | None
    """The split of each row, if a column names it."""


def read_tables(
    path: str,
    files: list[Found],
    placed: dict[str | None, list[Placed]],
    asked: Asked,
    account: Account,
) -> Iterator[SideTable]:
    named, column = _asked_table(path, files, asked.labels)
    for found in dict.fromkeys([*named, *files]):
        is_named = found in named
        if found.name.is_result and not is_named:
            continue
        near = [
            own.picture
            for split, inside in placed.items()
            for own in inside
            if split is None or found.name.split in (None, split)
        ]
        try:
            own = asked._replace(labels=column if is_named or not named else None)
            yield _read(found, path, near, own, is_named, None not in placed, account)
        except MnistStoreError as error:
            if is_named:
                raise
            if found.entry.name.lower().endswith((".csv", ".tsv", ".parquet")):
                account.passed.append(Passed.because(found.entry, error))


def _asked_table(
    path: str, files: list[Found], labels: str | int | None
) -> tuple[list[Found], Any]:
    """`labels=` is a table, `TABLE:COLUMN`, or only a column."""
    if labels is None or labels is False or labels == BY_FOLDER:
        return [], None
    table, _, column = str(labels).rpartition(":")
    for name, own in ((str(labels), None), (table, column)):
        inside = [
            found for found in files if str(found.entry).replace(os.sep, "/").endswith(f"/{name}")
        ]
        places = [
            absolute(os.path.join(folder, name)) for folder in (path, os.path.dirname(path), ".")
        ]
        if inside:
            return inside, own
        if outside := next(filter(os.path.isfile, places), None):
            return [Found(Entry(outside), CSV, names.parse(os.path.basename(outside)))], own
    if table or "." in str(labels):
        raise DatasetNotFoundError(
            f"there is no table {table or labels!r} in {path} or beside it. Check labels= "
            "(--labels)."
        )
    return [], labels


def _read(
    found: Found,
    path: str,
    pictures: list[Picture],
    asked: Asked,
    is_named: bool,
    are_in_splits: bool,
    account: Account,
) -> SideTable:
    assert found.format.read is not None
    column = asked.labels
    contents = found.format.read(
        found.entry, found.packed, Asked(labels=column, is_side_table=True)
    )
    if IMAGES in contents.arrays:
        raise FormatError(f"{found.entry} holds pixels of its own. Open it by its path.")
    own = {contents.names.get(key, key): rows for key, rows in contents.arrays.items()}
    label = contents.names.get(LABELS, LABELS) if LABELS in contents.arrays else None
    is_answered = LABELS in contents.answers
    if is_named and column is not None and not is_answered:
        raise FormatError(f"{found.entry} has no column {column!r}. It has {listed(own)}.")
    if label is not None and not (is_answered or label == LABELS or columns.is_label(label)):
        label = None
    keys = {
        name: _as_paths(own[name]) for name in own if name != label and len(own[name].shape) == 1
    }
    key, rows = _joined(keys, contents.roles, pictures, found, asked.images)
    if (
        label
        and not (is_named or found.name.split == "train")
        and len(rows) > 2
        and len(numbered(own[label])[1]) == 1
    ):
        raise FormatError(
            f"{found.entry} gives every picture the same label, as a blank answer sheet does. To "
            f"use it, pass {option(LABELS, found.entry.name)}."
        )
    missing = sorted(set(range(len(own[key]))) - set(rows.values()))
    if missing:
        absent = own[key].take(np.array(missing[:100])).tolist()
        account.doubts.append(
            f"{found.entry} has {counted(len(missing), 'row')} with no picture: {listed(absent)}."
        )
    splits = None
    for name in [name for name in own if contents.roles.get(name) == SPLIT and name != label]:
        values = own[name].span(0, len(own[name])).tolist()
        if own[name].is_text and not are_in_splits and (named := names.as_splits(set(values))):
            splits = [named[value] for value in values]
            del own[name]
    rest = {
        name: own[name] for name in own if name != key and contents.roles.get(name) != ROW_NUMBER
    }
    likely = [
        name
        for name in rest
        if not columns.is_identifier(name) and contents.roles.get(name) != SPLIT
    ]
    if label is None and len(likely) == 1 and rest[likely[0]].dtype.kind != "f":
        label = likely[0]
    title = str(found.entry).removeprefix(path + os.sep).replace(os.sep, "/")
    return SideTable(found, title, rows, rest, label, is_named or is_answered, splits)


def _joined(
    keys: dict[str, list[str]],
    roles: dict[str, str],
    pictures: list[Picture],
    found: Found,
    wanted: str | int | None,
) -> tuple[str, dict[Picture, int]]:
    """The column that names the pictures, and the row of each. Order never counts."""
    by_stem: dict[str, list[Picture]] = {}
    for picture in pictures:
        by_stem.setdefault(_stem(picture.path), []).append(picture)
    if wanted is not None:
        keys = {name: values for name, values in keys.items() if name == wanted}
    key = _key_column(keys, roles, by_stem.keys(), found)
    folders = {posixpath.basename(posixpath.dirname(_composed(own.path))) for own in pictures}
    rows: dict[Picture, int] = {}
    for row, value in enumerate(keys[key]):
        matches = _best_matches(value, by_stem.get(_stem(value), []), folders)
        if len(matches) > 1 or (matches and matches[0] in rows):
            problem = (
                f"could be {listed(m.path for m in matches)}" if matches[1:] else "has two rows"
            )
            raise FormatError(
                f"{found.entry} is unclear: {value!r} {problem}. Give each picture one row, by "
                "its path."
            )
        rows |= dict.fromkeys(matches, row)
    return key, rows


def _key_column(
    keys: dict[str, list[str]], roles: dict[str, str], stems: Set[str], found: Found
) -> str:
    """A running number can match as well as the real ids do, so then the names must decide."""
    counts = {
        name: len(stems & set(map(_stem, values)))
        for name, values in keys.items()
        if 2 * len(set(values)) > len(values)
    }
    matching = [name for name in counts if counts[name]]
    matching = [name for name in matching if roles.get(name) != ROW_NUMBER] or matching
    if not matching:
        raise FormatError(
            f"{found.entry} has no column that names the pictures, and rows are never matched by "
            "order. Match them yourself, with fields['path'] and with_labels()."
        )

    def merit(name: str) -> tuple[bool, bool]:
        return keys[name][0].lower().endswith(SUFFIXES), _PICTURE_WORD.search(name) is not None

    most = max(counts[name] for name in matching)
    likely = [
        name for name in matching if counts[name] >= (0.5 if any(merit(name)) else 0.9) * most
    ]
    key = max(likely, key=lambda name: (merit(name), counts[name]))
    own = [*map(_stem, keys[key])]
    rivals = [n for n in likely if merit(n) == merit(key) and [*map(_stem, keys[n])] != own]
    if rivals:
        raise FormatError(
            f"{found.entry} has several columns that could name the pictures: "
            f"{listed([key, *rivals])}. Pick one, as in {option(IMAGES, rivals[-1])}."
        )
    return key


def _as_paths(rows: Rows) -> list[str]:
    values = (str(value) for piece in rows.pieces() for value in piece.tolist())
    return [_composed(value).replace("\\", "/") for value in values]


def _composed(text: str) -> str:
    """macOS stores an accent apart from its letter in a file's name."""
    return unicodedata.normalize("NFC", text)


def _stem(path: str) -> str:
    name = _composed(path).rpartition("/")[2]
    stem = posixpath.splitext(name)[0] if name.lower().endswith(SUFFIXES) else name
    return stem.lstrip("0") if stem.isdecimal() else stem


def _best_matches(value: str, pictures: list[Picture], known_folders: Set[str]) -> list[Picture]:
    """Of pictures with the right stem, those that agree with most of the rest of the path."""
    *folders, name = value.split("/")

    def agreement(picture: Picture) -> tuple[int, bool, bool]:
        *own_folders, own_name = _composed(picture.path).split("/")
        shared = os.path.commonprefix([folders[::-1], own_folders[::-1]])
        return len(shared), own_name == name, posixpath.splitext(own_name)[0] == name

    best = max(map(agreement, pictures), default=None)
    if best and not best[0] and folders and folders[-1] in known_folders:
        return []  # it names a picture of another folder
    return [picture for picture in pictures if agreement(picture) == best]


def labels_option(table: SideTable, column: str) -> str:
    return option(LABELS, f"{table.title}:{column}")
