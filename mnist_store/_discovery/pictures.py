"""A dataset of pictures: its splits, its order, and its labels from folders or tables."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mnist_store._base.errors import FormatError
from mnist_store._base.text import listed, option
from mnist_store._discovery import picture_labels
from mnist_store._discovery.account import Account, Passed
from mnist_store._discovery.picture_labels import BY_FOLDER, SideTable, labels_option
from mnist_store._discovery.selection import Selection
from mnist_store._formats import names, sidecar
from mnist_store._formats.contents import Asked, Contents
from mnist_store._formats.pictures import folders, reader
from mnist_store._formats.pictures.folders import Picture, Placed
from mnist_store._ops.labels import narrowest
from mnist_store._rows.base import Rows
from mnist_store._rows.composing import joined, subset
from mnist_store._rows.memory import ArrayRows
from mnist_store._table.table import IMAGES, LABELS, PATH


class _Row(NamedTuple):
    picture: Picture
    folder: str | None
    """Its class, by its folders."""
    table: SideTable | None


def read(selection: Selection, asked: Asked, account: Account) -> Contents:
    path, listing = selection.path, selection.listing
    described = (
        sidecar.read(listing.sidecars[path]) if path in listing.sidecars else sidecar.Sidecar()
    )
    placed = folders.by_split(path, listing.pictures, set(described.splits))
    doubtful = folders.drop_false_classes(placed, asked.labels == BY_FOLDER)
    kept = {own.picture for inside in placed.values() for own in inside}
    loose = [
        own
        for own in listing.pictures
        if own not in kept and not names.parse(own.path).is_byproduct
    ]
    if len(loose) > 2:
        account.passed += (
            Passed(str(own.entry), "They lie in no split's folder.") for own in loose
        )
    tables = list(picture_labels.read_tables(path, selection.files, placed, asked, account))
    names_a_table = asked.labels is not False and asked.labels not in (None, BY_FOLDER)
    if names_a_table and not any(table.is_asked_for for table in tables):
        raise FormatError(
            f"no table in {path} has a column {asked.labels!r}. Pass labels='TABLE:COLUMN'."
        )
    splits = _rows(placed, tables, asked, account)
    by_folder = {
        split: rows for split, rows in splits.items() if _takes_folders(rows, asked, account)
    }
    numbers, classes = folders.number_classes(
        sorted({str(r.folder) for rows in by_folder.values() for r in rows})
    )
    if asked.labels is None:
        account.doubts += _doubts_of_folders(numbers, [] if tables else doubtful)
    for split, rows in splits.items():
        if split not in by_folder and any(row.table for row in rows):
            splits[split] = rows = _with_a_row(rows, asked, account)
        rows.sort(
            key=lambda row: (
                numbers[str(row.folder)] if split in by_folder else 0,
                folders.natural(row.picture.path),
                row.picture.path,
            )
        )

    contents = reader.read(
        path, {split: [row.picture for row in rows] for split, rows in splits.items()}, asked
    )
    account.doubts += contents.doubts
    contents.answers, contents.is_as_written = [LABELS, *[IMAGES] * bool(tables)], True
    for split, rows in splits.items():
        own = {key: contents.arrays.pop(f"{split}/{key}") for key in (IMAGES, PATH)}
        if split in by_folder:
            dtype = narrowest(0, max(numbers.values()))
            own[LABELS] = ArrayRows(np.array([numbers[str(row.folder)] for row in rows], dtype))
        _add_columns(own, rows, asked, account)
        contents.add_split(split, own, described.classes or classes)
    account.sources += (str(row.picture.entry) for rows in splits.values() for row in rows)
    account.sources += (str(table.found.entry) for table in tables)
    return contents


def _doubts_of_folders(numbers: dict[str, int], lone: list[str]) -> Iterator[str]:
    confirmed = option(LABELS, BY_FOLDER)
    if named := [name for name in numbers if names.is_plain_role(name) and len(name) > 2]:
        yield (
            f"The folders {listed(numbers)} are read as classes, but {named[0]!r} does not sound "
            f"like one. Open that folder by its path, or confirm with {confirmed}."
        )
    words = [name for name in numbers if not name.isdecimal()]
    moved = [name for name in numbers if name.isdecimal() and name != str(numbers[name])]
    if moved and 0 < 2 * len(words) < len(numbers):
        yield (
            f"The folders {listed(words)} are not numbers like the others, so all are counted in "
            f"sorted order, and the folder {moved[-1]!r} gets the label {numbers[moved[-1]]}. "
            f"Move them away, or confirm with {confirmed}."
        )
    if lone:
        yield (
            f"The pictures in {listed(lone)} get no labels, as no other split has such a folder. "
            f"If it is a class, pass {confirmed}."
        )


def _rows(
    placed: dict[str | None, list[Placed]], tables: list[SideTable], asked: Asked, account: Account
) -> dict[str, list[_Row]]:
    """Each picture's split is named by its folder, or else by its table."""
    ranked = sorted(tables, key=lambda table: (not table.is_asked_for, table.label is None))
    splits: dict[str, list[_Row]] = {}
    inner: dict[tuple[str | None, str], set[tuple[str, ...]]] = {}
    for folder_split, inside in placed.items():
        for own_folders, picture in inside:
            table = next((table for table in ranked if picture in table.rows), None)
            split = folder_split
            if table is not None and split is None:
                split = (
                    table.splits[table.rows[picture]] if table.splits else table.found.name.split
                )
            depth = None if asked.labels == BY_FOLDER else 1
            splits.setdefault(split or "train", []).append(
                _Row(picture, "/".join(own_folders[:depth]) or None, table)
            )
            if own_folders and not (table and table.is_asked_for):
                inner.setdefault((folder_split, own_folders[0]), set()).add(own_folders)
    if asked.labels is None and (deep := [own for own in inner.values() if len(own) > 1]):
        account.doubts.append(
            "The top folders are read as the classes, but they hold folders of their own, such "
            f"as {listed('/'.join(own) for own in sorted(deep[0])[:2])}. If those are the "
            f"classes, pass {option(LABELS, BY_FOLDER)}. If the top ones are splits or datasets, "
            "open each by its path."
        )
    used = {id(row.table) for rows in splits.values() for row in rows}
    for table in (table for table in tables if id(table) not in used):
        reason = f"Another table has its pictures. To use it, pass {option(LABELS, table.title)}."
        account.passed.append(Passed(str(table.found.entry), reason, asked.labels is not None))
    return splits


def _takes_folders(rows: list[_Row], asked: Asked, account: Account) -> bool:
    """Class folders give the labels, unless a table is asked for or there is only one folder."""
    tables = _tables_of(rows)
    classes = {row.folder for row in rows}
    is_labelled = any(table.label for table in tables) and asked.labels != BY_FOLDER
    if (
        asked.labels is False
        or classes == {None}
        or (is_labelled and (len(classes) == 1 or None in classes))
    ):
        return False
    if any(table.is_asked_for for table in tables):
        return False
    if None in classes:
        loose = next(row for row in rows if row.folder is None)
        raise FormatError(
            f"{loose.picture.entry} lies beside the class folders, so it has no class. Move it "
            f"into one or out of the dataset, or read all without labels: {option(LABELS, False)}."
        )
    for table in tables if is_labelled else ():
        if table.label is not None:
            labels = table.columns[table.label].span(0, len(table.columns[table.label])).tolist()
            pairs = {
                (row.folder, str(labels[table.rows[row.picture]]))
                for row in rows
                if row.table is table
            }
            if not len(pairs) == len(dict(pairs)) == len({label for _, label in pairs}):
                account.doubts.append(
                    f"The folders are read as the classes, but {table.found.entry} labels the "
                    f"pictures otherwise. Choose with {labels_option(table, table.label)} or "
                    f"{option(LABELS, BY_FOLDER)}."
                )
    return True


def _tables_of(rows: list[_Row]) -> list[SideTable]:
    return list({id(row.table): row.table for row in rows if row.table is not None}.values())


def _with_a_row(rows: list[_Row], asked: Asked, account: Account) -> list[_Row]:
    """Where a table gives the labels, a picture without a row cannot stay."""
    tables = _tables_of(rows)
    if asked.labels is False or not any(table.label for table in tables):
        return rows
    reason = (
        f"No row of {listed(table.title for table in tables)} gives a label. To keep all, pass "
        f"{option(LABELS, False)}."
    )
    account.passed += (Passed(str(row.picture.entry), reason) for row in rows if row.table is None)
    return [row for row in rows if row.table is not None]


def _add_columns(own: dict[str, Rows], rows: list[_Row], asked: Asked, account: Account) -> None:
    """What the tables say of the pictures, if they say it of all."""
    tables = _tables_of(rows)
    if not tables:
        return
    if missing := [row.picture.path for row in rows if row.table is None]:
        account.doubts.append(
            f"The columns of {tables[0].found.entry} are left out, as it has no row for "
            f"{len(missing):,} of the pictures: {listed(missing[:100])}."
        )
        return
    first = tables[0]
    if any(
        (table.columns.keys(), table.label) != (first.columns.keys(), first.label)
        for table in tables
    ):
        problem = (
            f"{listed(table.title for table in tables)} describe one split with different columns. "
            f"Name each for its split, or pick one, as in {option(LABELS, first.title)}."
        )
        if LABELS not in own:
            raise FormatError(problem)
        account.doubts.append(
            f"{problem} The folders give the labels, and the tables are left out."
        )
        return
    starts, count = {}, 0
    for table in tables:
        starts[id(table)], count = count, count + max(map(len, table.columns.values()), default=0)
    chosen = np.array(
        [starts[id(row.table)] + row.table.rows[row.picture] for row in rows if row.table]
    )
    takes_labels = LABELS not in own and asked.labels is not False
    for name in first.columns:
        key = (
            LABELS
            if name == first.label and takes_labels
            else f"{name}_"
            if name in (*own, LABELS)
            else name
        )
        own[key] = subset(joined([table.columns[name] for table in tables]), chosen)
    if takes_labels and first.label is None and first.columns:
        account.doubts.append(
            f"The pictures have no labels, but {first.found.entry} has the columns "
            f"{listed(first.columns)}. Pick one, as in "
            f"{labels_option(first, next(iter(first.columns)))}, or pass {option(LABELS, False)}."
        )
