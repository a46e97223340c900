"""What is done alike with the columns that belong to a split, be its images arrays or pictures."""

from collections.abc import Iterable

import numpy as np

from mnist_store._base.advice import ChoiceError, advice, notice
from mnist_store._base.text import counted
from mnist_store._discovery import join
from mnist_store._discovery.arrays import Column, FoundArray, stacked
from mnist_store._discovery.candidates import grouped, least, narrowed
from mnist_store._discovery.layouts.guess import Guess
from mnist_store._formats import names
from mnist_store._formats.contents import CLASSES, FIELD, ROW_NUMBER, SPLIT
from mnist_store._formats.spec import Parts, RowFilter
from mnist_store._rows.base import Indices
from mnist_store._table.labels import distinct
from mnist_store._table.table import IMAGES, LABELS

_MOST_SPLITS = 16


def with_tables_stacked(columns: list[Column]) -> list[Column]:
    """Tables with the same columns, each for other images, are one table."""
    stacks: list[list[Column]] = []
    for column in columns:
        if column.places is not None and (column.places < 0).all():
            continue
        fitting = (stack for stack in stacks if all(_complement(column, c) for c in stack))
        if stack := next(fitting, None):
            stack.append(column)
        else:
            stacks.append([column])
    return [*map(stacked, stacks)]


def _complement(first: Column, second: Column) -> bool:
    forms = {(column.array.title, column.array.rows.is_text) for column in (first, second)}
    if len(forms) > 1 or first.places is None or second.places is None:
        return False
    return not ((first.places >= 0) & (second.places >= 0)).any()


def splits_in_column(columns: list[Column]) -> tuple[Column, dict[str, RowFilter]] | None:
    """A column that names each row's split, by its title or else by holding nothing but such."""
    for column in columns:
        array = column.array
        if not array.rows.is_text or array.name.role not in (SPLIT, FIELD):
            continue
        first = array.rows.span(0, min(1, len(array.rows))).tolist()
        is_untitled = array.key.startswith("column")
        if array.name.role != SPLIT and not (is_untitled and names.as_splits(first)):
            continue
        values = list(dict.fromkeys(column.values().tolist()))
        splits = names.as_splits(values)
        if 0 < len(splits) <= _MOST_SPLITS:
            by_split = grouped(values, splits.__getitem__).items()
            return column, {name: RowFilter(array.addresses, tuple(own)) for name, own in by_split}
    return None


def rows_with(column: Column, values: Iterable[str]) -> Indices:
    wanted = set(values)
    has_value = np.array([value in wanted for value in column.values().tolist()], bool)
    return np.flatnonzero(has_value if column.places is None else has_value & (column.places >= 0))


def may_be_labels(array: FoundArray) -> bool:
    is_plain = array.name.role in (None, FIELD) and len(array.rows.shape) <= 2
    return is_plain and not array.is_id


def holds_classes(array: FoundArray) -> bool:
    """Whole numbers or texts that recur, unlike measures and captions."""
    # One odd cell makes numbers text, which as labels would be numbered anew.
    has_odd_cells = array.rows.is_text and array.key in array.contents.notices
    is_discrete = array.is_vector and array.rows.dtype.kind != "f"
    return is_discrete and not (has_odd_cells or are_captions(array))


def are_captions(array: FoundArray) -> bool:
    """Texts of which no two are alike."""
    rows = array.rows
    return rows.is_text and len(rows) > 2 and len(distinct(rows)) == len(rows)


def is_prediction(array: FoundArray) -> bool:
    """Such a name keeps an array from being guessed to be the labels, and no more."""
    return names.parse(array.title).is_byproduct or array.name.is_byproduct


def is_blank_sheet(column: Column, guess: Guess) -> bool:
    """Whether a table gives every image of a split the same label, as one for answers does."""
    array = column.array
    is_trusted = array.is_given or array.name.split == "train" or column.places is None
    if is_trusted or len(array.rows) < 3 or len(distinct(array.rows)) > 1:
        return False
    reason = notice(
        "It gives every image the same label, as a blank answer sheet does.",
        advice("To use it", labels=array.file.address),
    )
    guess.explain(array, reason)
    return True


def are_equal(first: Column, second: Column) -> bool:
    """QMNIST's plain labels are the first column of its others."""
    ours, theirs = first.values(), second.values()
    if ours.ndim != theirs.ndim:
        ours, theirs = (values.reshape(len(values), -1)[:, 0] for values in (ours, theirs))
    return (ours.dtype.kind == "T") == (theirs.dtype.kind == "T") and np.array_equal(ours, theirs)


def are_one_to_one(ours: Iterable[object], theirs: Iterable[object]) -> bool:
    """Whether two kinds of label sort the rows alike, under whatever names."""
    pairs = set(zip(map(str, ours), map(str, theirs), strict=True))
    return len(pairs) == len(dict(pairs)) == len({label for _, label in pairs})


def rivals_error(role: str, split: str, arrays: list[FoundArray]) -> ChoiceError:
    return ChoiceError(
        f"{arrays[0].where} and {arrays[1].where} could both be the {split} {role}, yet differ.",
        *(advice("To choose", **{role: array.address}) for array in arrays),
    )


def as_fields(
    columns: list[Column], guess: Guess, taken: Iterable[str], own_file: object = None
) -> dict[str, Parts]:
    """By title, those that have a value for each image. An index that only counts is none."""
    fields: dict[str, Parts] = dict.fromkeys(taken, ())
    for column in columns:
        array = column.array
        if array.address in guess.redundant or array.address in guess.reasons:
            continue
        is_index = array.name.role == ROW_NUMBER
        if is_index and (array.file is not own_file or join.counts_up(array.rows)):
            guess.set_aside(array)
        elif column.places is not None and not column.is_whole:
            lacking = counted(int((column.places < 0).sum()), "image")
            guess.explain(array, notice(f"It has no row for {lacking}."))
        else:
            title = {IMAGES: "image", LABELS: "label"}.get(array.title, array.title)
            while title in fields:
                title += "_"
            fields[title] = array.field_addresses
    return {title: parts for title, parts in fields.items() if parts}


def is_class_list(array: FoundArray) -> bool:
    """Whether it is named as a list of classes is. `labels.txt` may be that, or the labels."""
    file_name = array.file.entry.name
    texts = [rows for rows in array.contents.arrays.values() if rows.is_text]
    is_sole_text = len(texts) == 1 and names.parse(file_name).is_class_list
    is_named = names.parse(array.title).is_class_list or file_name.endswith(".txt") or is_sole_text
    return array.name.role == CLASSES or (is_named and array.rows.is_text)


def find_class_list(
    others: list[FoundArray], labels: FoundArray | None, guess: Guess, must_qualify: bool = False
) -> FoundArray | None:
    """Of arrays that have no row for each image, one that names every label.

    `fine_label_names` are for `fine_labels`. Lists without such a word are for the labels that
    the source itself means, and so `must_qualify` beside any others.
    """
    words = names.parse(labels.title).stem if labels else frozenset()
    fitting = []
    for array in others:
        qualifiers = names.parse(array.title).stem & {"fine", "coarse"}
        if qualifiers and is_class_list(array):
            guess.set_aside(array)
        is_meant = qualifiers <= words and (qualifiers or not must_qualify)
        if is_meant and _names_all(array, labels):
            guess.set_aside(array)
            fitting.append(array)
    fitting = narrowed(fitting, lambda array: names.parse(array.title).stem & {"fine", "coarse"})
    return next(iter(least(fitting, lambda array: -len(array.name.stem))), None)


def _names_all(names_list: FoundArray, labels: FoundArray | None) -> bool:
    rows = names_list.rows
    if labels is not None and labels.rows.is_text:
        found = distinct(rows) if rows.is_text else set()
        return len(found) == len(rows) and distinct(labels.rows) <= found
    if not is_class_list(names_list):
        return False
    if names_list.classes:
        return True
    if labels is None:
        return names.parse(names_list.title).is_class_list
    pieces = labels.rows.pieces() if labels.is_vector else None
    return pieces is not None and all(0 <= p.min() <= p.max() < len(rows) for p in pieces)
