"""Gives splits of pictures their labels and class names, from a table, folders or masks."""

import numpy as np

from mnist_store._base.advice import ChoiceError, advice, notice
from mnist_store._discovery import addresses
from mnist_store._discovery.arrays import Column, FoundArray
from mnist_store._discovery.candidates import narrowed
from mnist_store._discovery.layouts import class_folders, columns
from mnist_store._discovery.layouts.guess import OFFERED_CLASS_LIST, Guess, are_unnamed
from mnist_store._discovery.layouts.picture_splits import MASK_FIELD, PictureSplit
from mnist_store._discovery.layouts.picture_tables import JoinedTable
from mnist_store._discovery.picture_sets import PictureSet
from mnist_store._discovery.source import Source
from mnist_store._formats import spec as specs
from mnist_store._formats.base import Kind
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.pictures.folders import number_classes
from mnist_store._formats.sidecar import Description
from mnist_store._table.labels import distinct
from mnist_store._table.table import LABELS


def class_addresses(
    sets: dict[str, PictureSet], options: OpenOptions, has_table: bool, is_our_export: bool
) -> dict[str, str]:
    """A sole folder is a class too, unless there are others, or a table could hold the labels."""
    found = class_folders.class_addresses(sets)
    are_classes = is_our_export or options.labels == specs.FOLDER
    if (found or has_table) and not are_classes:
        return found
    with_folders = (name for name in sets if sets[name].distinct_titles(specs.FOLDER))
    sole = [name for name in with_folders if is_our_export or not _has_no_class_folders(sets[name])]
    return dict.fromkeys([*found, *sole], specs.FOLDER)


def _has_no_class_folders(found: PictureSet) -> bool:
    titles = found.distinct_titles(specs.TOP_FOLDER)
    return class_folders.are_parts(titles) or (
        len(titles) == 1 and class_folders.only_holds_pictures(titles.pop())
    )


def label(
    split: PictureSplit, pictures: PictureSet, by_folder: str | None, source: Source, guess: Guess
) -> None:
    """The labels are the first of: the caller's, a table's, folders, masks, a sole column."""
    spec, option = split.spec, guess.reader.options.labels
    given = addresses.given_for(option, split.name)
    column = None if option is False else _label_column(split, guess)
    is_given_column = column is not None and column.array.is_given
    if column and not (is_given_column or column.is_whole) and MASK_FIELD in spec.fields:
        column = None  # the masks label every picture, and this table does not
    if option is False:
        pass
    elif given is not None and specs.is_of_pictures(str(given)):
        is_unlabelled = given == specs.FOLDER and by_folder is None and option == given
        spec.labels = () if is_unlabelled else (str(given),)
        column = None
    elif given is not None and not is_given_column and MASK_FIELD in spec.fields:
        spec.labels, column = spec.fields.pop(MASK_FIELD), None
    elif column and (
        is_given_column or not by_folder or _overrules(column, split, pictures, guess)
    ):
        spec.labels = column.array.addresses
    elif by_folder:
        if option is None:
            class_folders.check_are_classes(pictures, source.path)
        spec.labels, column = (by_folder,), None
    elif MASK_FIELD in spec.fields:
        spec.labels = spec.fields.pop(MASK_FIELD)
    elif column := _sole_column(split):
        spec.labels = column.array.addresses
    others = [other for other in split.columns if other is not column]
    if column is not None and column.places is not None and not column.is_whole:
        others = [other.at(np.flatnonzero(column.places >= 0)) for other in others]
    own = {specs.PATH: (specs.PATH,), **spec.fields}
    spec.fields = own | columns.as_fields(others, guess, own)


def _label_column(split: PictureSplit, guess: Guess) -> Column | None:
    named = [
        column
        for column in split.columns
        if column.array.name.role == LABELS
        and column.array.given_split in (None, split.name)
        and not columns.is_blank_sheet(column, guess)
    ]
    named = narrowed(
        named,
        lambda column: column.array.is_given,
        lambda column: column.is_whole,
        lambda column: not column.array.name.stem - {"metadata"},
    )
    for other in named[1:]:
        if not columns.are_equal(named[0], other):
            raise columns.rivals_error(LABELS, split.name, [named[0].array, other.array])
        guess.set_aside(other.array, named[0].array)
    return named[0] if named else None


def _overrules(column: Column, split: PictureSplit, pictures: PictureSet, guess: Guess) -> bool:
    """Whether a table's labels are taken over class folders: if it has most, and they differ."""
    titles = np.array(list(pictures.titles(specs.TOP_FOLDER).values()), object)
    if split.rows is not None:
        titles = titles[split.rows]
    is_listed = slice(None) if column.places is None else column.places >= 0
    if columns.are_one_to_one(titles[is_listed], column.values()[is_listed].tolist()):
        guess.set_aside(column.array)
        return False
    if 2 * len(titles[is_listed]) <= len(titles):
        call = advice("To use it", labels=column.array.address)
        guess.explain(column.array, notice("It lacks most pictures, and its labels differ.", call))
        return False
    split.spec.fields[specs.FOLDER] = (specs.FOLDER,)
    text = f"The labels are {column.array.where}, but the pictures' folders sort them otherwise."
    confirm = advice("To confirm that", labels=column.array.address)
    guess.notices.append(notice(text, confirm, advice("For the folders", labels=specs.FOLDER)))
    return True


def _sole_column(split: PictureSplit) -> Column | None:
    plain = [
        column
        for column in split.columns
        if columns.may_be_labels(column.array)
        and not columns.is_prediction(column.array)
        and not (split.spec.only and split.spec.only.column == column.array.addresses)
    ]
    return plain[0] if len(plain) == 1 and columns.holds_classes(plain[0].array) else None


def drop_needless_joins(tables: list[JoinedTable], guess: Guess) -> None:
    """Those of tables that give no split a column, nor choose its rows."""
    splits = guess.spec.splits.values()
    needed = {address for split in splits for key, address in split.addresses() if key != "join"}
    for table in tables:
        arrays = (table.key, *table.arrays)
        if any(needed & {array.address, *array.field_addresses} for array in arrays):
            continue
        for split in splits:
            split.joins = {f: j for f, j in split.joins.items() if j.key != table.key.address}
        matched = {row for rows in table.places.values() for row in rows.tolist()} - {-1}
        if len(matched) < len(table.key.rows):
            guess.explain(table.key, notice("It names pictures that are not there."))
        elif table.key.file.name.role == LABELS and not guess.has_labels:
            guess.explain(table.key, notice("It names the images, but gives no labels."))
        else:
            guess.set_aside(table.key)


def check_failures(faults: list[Exception], guess: Guess) -> None:
    """Pictures do not go without labels that lie in a table that has failed."""
    option = guess.reader.options.labels
    if guess.has_labels or option is False:
        return
    for file, error in guess.reader.failures.items():
        if file.kind is Kind.SIDE and file.name.split != "test":
            faults.append(error)
    if faults:
        raise faults[0]
    if option is not None:
        raise ChoiceError(f"labels={option!r} gives none of the pictures a label.")


def name_classes(
    splits: list[PictureSplit],
    sets: dict[str, PictureSet],
    arrays: list[FoundArray],
    description: Description | None,
    guess: Guess,
) -> None:
    """The names of folders are written down, so that one more or less cannot renumber the rest."""
    titles: set[str] = set()
    for split in splits:
        if split.spec.labels and specs.is_of_pictures(split.spec.labels[0]):
            titles |= sets[split.folder].distinct_titles(split.spec.labels[0])
    from_folders = number_classes(sorted(titles))[1] or None
    if description and description.classes and guess.reader.options.labels is not False:
        from_folders = description.classes
    joined = {part for s in splits for column in s.columns for part in column.array.originals()}
    lists = [array for array in arrays if joined.isdisjoint(array.originals())]
    for split in splits:
        own = (c.array for c in split.columns if c.array.addresses == split.spec.labels)
        labels = next(own, None)
        names_list = columns.find_class_list(lists, labels, guess)
        is_text = labels is not None and labels.rows.is_text
        if from_folders and not (labels and is_text and distinct(labels.rows) - titles):
            split.spec.classes = from_folders
            if names_list and are_unnamed(from_folders):
                _offer(names_list, set(from_folders.values()), guess)
        elif names_list:
            split.spec.classes = names_list.address


def _offer(names_list: FoundArray, numbers: set[str], guess: Guess) -> None:
    """A list of names may be in any order, so it is not taken for numbered folders unasked."""
    if not numbers <= set(names_list.as_class_list().values()):
        guess.redundant.pop(names_list.address, None)
        guess.explain(names_list, OFFERED_CLASS_LIST)
