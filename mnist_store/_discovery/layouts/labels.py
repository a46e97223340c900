"""Of the arrays that belong to an array of images, which are its labels."""

import re
from collections import Counter
from dataclasses import dataclass, field

from mnist_store._base.advice import advice, notice
from mnist_store._discovery import excuses
from mnist_store._discovery.arrays import Column, FoundArray
from mnist_store._discovery.candidates import least, narrowed
from mnist_store._discovery.layouts import columns
from mnist_store._discovery.layouts.guess import Guess
from mnist_store._discovery.ownership import SIZE_WORDS
from mnist_store._discovery.pair import count_error
from mnist_store._formats import names
from mnist_store._formats.spec import Join, RowFilter
from mnist_store._table.table import LABELS


@dataclass
class ArraySplit:
    name: str
    images: FoundArray
    columns: list[Column] = field(default_factory=list)
    """All that belongs to the images by name and by rows."""
    wrong_length: list[FoundArray] = field(default_factory=list)
    """What belongs to them by name only."""
    joins: dict[str, Join] = field(default_factory=dict)
    only: RowFilter | None = None


def pick_labels(split: ArraySplit, ranks: Counter[int], guess: Guess) -> Column | None:
    """`ranks` counts the splits that have labels of each number of dimensions."""
    images = split.images
    named = {
        column.array: column
        for column in split.columns
        if column.array.name.role == LABELS
        and not columns.is_blank_sheet(column, guess)
        and not _is_for_other_images(column.array, images, guess)
    }
    due = [array for array in split.wrong_length if _is_due(array, images)]
    closest = _closest([*named, *due], images)
    if not closest:
        return None if guess.reader.options.labels is False else _sole_vector(split)
    if not any(array in named for array in closest):
        raise count_error(images, closest[0])
    # QMNIST's test split has both plain and 2-D labels: take the kind that the other splits have.
    closest = [array for array in closest if array in named]
    closest = least(closest, lambda array: -ranks[len(array.rows.shape)])
    first, *rivals = least(closest, lambda array: len(array.rows.shape))
    for array, column in named.items():
        if array is first:
            continue
        is_namesake = array.name.stem == first.name.stem
        if is_namesake and columns.are_equal(named[first], column):
            guess.set_aside(array, first)
        elif array in rivals:
            raise columns.rivals_error(LABELS, split.name, [first, array])
        elif is_namesake and not first.is_given:
            _check_they_agree(named[first], column, guess)
    _check_names_are_related(first, images, guess)
    return named[first]


def _is_due(array: FoundArray, images: FoundArray) -> bool:
    """Whether its name makes it these images' labels, so that another length is an error."""
    is_theirs = array.is_given or array.name.stem == images.name.stem
    return array.name.role == LABELS and is_theirs and not columns.is_class_list(array)


def _closest(arrays: list[FoundArray], images: FoundArray) -> list[FoundArray]:
    """The images' own address is closest, then a shorter one, then one that extends it."""
    return narrowed(
        arrays,
        lambda array: array.is_given,
        lambda array: array.file is images.file,
        lambda array: array.name.stem <= images.name.stem,
        lambda array: array.name.stem >= images.name.stem,
    )


def _own_words(first: FoundArray, second: FoundArray) -> set[str]:
    """The words in the name of one file, sizes included, that the other's lacks."""
    ours, theirs = (names.parse(array.file.entry.name).stem for array in (first, second))
    return {word for word in ours - theirs if not re.fullmatch(r"\d+(x\d+)+", word)}


def _is_for_other_images(labels: FoundArray, images: FoundArray, guess: Guess) -> bool:
    differing = _own_words(labels, images), _own_words(images, labels)
    if labels.is_given or not all(differing):
        return False
    if not any(words.isdisjoint(SIZE_WORDS) for words in differing):
        guess.explain(labels, notice(f"It is named for a set of another size than {images.file}."))
        return True
    return excuses.names_pictures(guess.reader.arrays[labels.file])


def _check_names_are_related(labels: FoundArray, images: FoundArray, guess: Guess) -> None:
    if not labels.is_given and _own_words(labels, images) and _own_words(images, labels):
        text = f"{labels.where} is read as the labels of {images.where}, though their names differ."
        confirm = advice("To confirm that", labels=labels.address)
        guess.notices.append(notice(text, confirm, advice("To go without", labels=False)))


def _check_they_agree(labels: Column, other: Column, guess: Guess) -> None:
    """Other labels stay as a field. If they have no name of their own, they must not contradict."""
    is_known = slice(None) if other.places is None else other.places >= 0
    ours, theirs = (column.values()[is_known].tolist() for column in (labels, other))
    if not columns.are_one_to_one(ours, theirs):
        text = f"The labels are {labels.array.where}, but {other.array.where} differs from them."
        confirm = advice("To confirm that", labels=labels.array.address)
        guess.notices.append(notice(text, confirm, advice("For those", labels=other.array.address)))


def _sole_vector(split: ArraySplit) -> Column | None:
    """Where no name says labels: the only vector beside images whose own name says nothing."""
    vectors = [
        column
        for column in split.columns
        if columns.may_be_labels(column.array) and not columns.is_prediction(column.array)
    ]
    if len(vectors) != 1:
        return None
    array, images = vectors[0].array, split.images
    is_nameless = not array.has_stated_role and array.name.stem == images.name.stem
    if is_nameless or (images.name.role is None and columns.holds_classes(array)):
        return vectors[0]
    return None
