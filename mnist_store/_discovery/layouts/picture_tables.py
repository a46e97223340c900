"""Tables beside pictures: which column names the files, and which splits a table describes."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass

from mnist_store._base.advice import ChoiceError, MissingLabelError, advice, notice
from mnist_store._base.errors import FormatError, MnistStoreError
from mnist_store._discovery import addresses, join
from mnist_store._discovery.arrays import Column, FoundArray
from mnist_store._discovery.candidates import grouped, least, narrowed
from mnist_store._discovery.failures import as_reason, without_frames
from mnist_store._discovery.layouts import given
from mnist_store._discovery.layouts.guess import Guess
from mnist_store._formats import columns
from mnist_store._formats import spec as specs
from mnist_store._formats.base import File, Kind
from mnist_store._formats.contents import CLASSES, ROW_NUMBER
from mnist_store._formats.spec import Join
from mnist_store._rows.base import Indices
from mnist_store._table.table import IMAGES, LABELS

_FILE_WORD = re.compile(r"(?i)image|img|file|pic|photo|path")


@dataclass
class JoinedTable:
    key: FoundArray
    arrays: list[FoundArray]
    """Without the key."""
    places: dict[str, Indices]
    """By each split that it has rows for."""

    @property
    def split(self) -> str | None:
        """The one in its file's name."""
        return self.key.file.name.split

    def columns(self, split: str) -> list[Column]:
        return [Column(array, self.places[split]) for array in self.arrays]

    def joins(self) -> dict[str, Join]:
        files = dict.fromkeys(array.file.address for array in (self.key, *self.arrays))
        return dict.fromkeys(files, Join(self.key.address, (specs.PATH,)))


def read_tables(files: list[File], guess: Guess, labels: object, key: object) -> list[FoundArray]:
    """`labels` and `key` are the options, as far as they name a table's columns."""
    reader = guess.reader
    for file in files:
        is_given = addresses.names_file(labels, file)
        if file.name.is_result and not (file.name.is_metadata or is_given):
            continue  # a model's answers would join as well as the labels do
        wanted = False if reader.options.skip_bad else addresses.option_for(file, labels, files)
        is_side = not file.kind.may_be_images or file.name.role == LABELS
        try:
            reader.read(file, labels=wanted, is_side_table=is_side)
        except MissingLabelError as error:
            skip = advice("To leave out the pictures that have none", skip_bad=True)
            raise ChoiceError(error.notice.text, skip, *error.notice.advice) from None
        except MnistStoreError as error:
            if is_given:
                raise
            reader.failures[file] = without_frames(error)
    arrays = [array for found in reader.arrays.values() for array in found]
    if reader.options.skip_bad:
        arrays = [a.with_role(LABELS) if columns.is_label(a.title) else a for a in arrays]
    for role, option in ((IMAGES, key), (LABELS, labels)):
        for split, address in addresses.given(option):
            arrays = given.with_option(arrays, role, split, address, files)
    return arrays


def join_tables(
    arrays: list[FoundArray], paths: Mapping[str, list[str]], unnamed: str | None, guess: Guess
) -> tuple[list[JoinedTable], list[Exception]]:
    """Those that name pictures, and the faults of those with labels that could not be joined.

    `unnamed` is the split whose folder does not say which it is.
    """
    indexes: dict[tuple[str, ...], join.FileNames] = {}
    joined, faults = [], []
    vectors = (array for array in arrays if array.name.role != CLASSES)
    for table in grouped(vectors, _table_of).values():
        splits = _splits_for(table, list(paths), unnamed)
        if splits not in indexes:
            indexes[splits] = join.FileNames({split: paths[split] for split in splits})
        try:
            if found := _joined(table, indexes[splits], guess):
                joined.append(found)
                guess.joined.add(found.key.file)
        except FormatError as error:
            if any(array.is_given for array in table):
                raise
            for array in table:
                guess.reasons[array.file.address] = as_reason(array.file, error)
            if any(array.name.role == LABELS for array in table):
                faults.append(without_frames(error))
    return joined, faults


def _table_of(array: FoundArray) -> object:
    """Files of one vector each, as long as each other and in one folder, are one table."""
    if array.key:
        return array.file
    return posixpath.dirname(array.file.address), array.name.split, len(array.rows)


def _splits_for(table: list[FoundArray], splits: list[str], unnamed: str | None) -> tuple[str, ...]:
    if asked := [array.given_split for array in table if array.given_split in splits]:
        return tuple(filter(None, asked))
    named = table[0].file.name.split
    if named is None:
        return tuple(splits)
    if named in splits:
        return (named,)
    return (unnamed,) if unnamed else ()


def _joined(table: list[FoundArray], pictures: join.FileNames, guess: Guess) -> JoinedTable | None:
    key = _key_column(table, pictures)
    if key is None:
        problem = (
            "has no column that names the pictures, and rows are never matched by order. Match "
            "them yourself, with fields['path'] and with_labels()."
        )
        if any(array.is_given for array in table):
            raise FormatError(f"{table[0].file} {problem}")
        for array in table:
            if array.file.kind is not Kind.NOTES or not array.rows.is_text:
                guess.reasons[array.file.address] = notice(f"It {problem}")
        return None
    places = {split: rows for split, rows in pictures.join(key, table).items() if rows.max() >= 0}
    _check_each_row_has_one_split(key, table, places)
    return JoinedTable(key, [array for array in table if array is not key], places)


def _check_each_row_has_one_split(
    key: FoundArray, table: list[FoundArray], places: dict[str, Indices]
) -> None:
    rows = [set(found[found >= 0].tolist()) for found in places.values()]
    is_shared = len(set().union(*rows)) < sum(map(len, rows))
    if not is_shared or any(array.given_split for array in table):
        return
    labels = [array for array in table if array.name.role == LABELS]
    calls = (
        advice(f"If it is for {split!r}", labels={split: array.address})
        for split in places
        for array in labels[:1]
    )
    raise ChoiceError(
        f"{key.file} has rows that fit the pictures of several splits.",
        *calls,
    )


def _key_column(table: list[FoundArray], pictures: join.FileNames) -> FoundArray | None:
    """A running number can match as well as the real ids do, so then the names must decide."""
    vectors = [a for a in table if len(a.rows.shape) == 1 and a.name.role != LABELS]
    values = {
        array: [*map(join.as_path, join.values_of(array.rows))]
        for array in narrowed(vectors, lambda array: array.is_given)
    }
    stems = {a: [*map(join.stem_of, v)] for a, v in values.items() if 2 * len(set(v)) > len(v)}
    counts = {array: len(set(found).intersection(pictures.stems)) for array, found in stems.items()}
    matching = [array for array in counts if counts[array]]
    matching = narrowed(matching, lambda array: array.name.role != ROW_NUMBER)
    if not matching:
        return None

    def has_suffixes(array: FoundArray) -> bool:
        return join.SUFFIX.search(values[array][0]) is not None

    def has_file_word(array: FoundArray) -> bool:
        return _FILE_WORD.search(array.title) is not None

    def matches_enough(array: FoundArray) -> bool:
        share = 0.5 if has_suffixes(array) or has_file_word(array) else 0.9
        return counts[array] >= share * max(counts[other] for other in matching)

    likely = narrowed(matching, matches_enough, has_suffixes, has_file_word)
    key = least(likely, lambda array: -counts[array])[0]
    if rivals := [array for array in likely if stems[array] != stems[key]]:
        raise ChoiceError(
            f"{key.file} has several columns that could name the pictures.",
            *(advice("To choose", images=array.title) for array in (key, *rivals)),
        )
    return key
