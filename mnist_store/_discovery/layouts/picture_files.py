"""The spec of a source's pictures: splits by folder, and labels from a table, folders or masks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mnist_store._base.advice import ChoiceError, advice, notice
from mnist_store._base.errors import FormatError
from mnist_store._base.text import nearest
from mnist_store._discovery import addresses
from mnist_store._discovery.arrays import Column, FoundArray, Reader
from mnist_store._discovery.belonging import narrowed
from mnist_store._discovery.layouts import class_folders, columns, companions, masks, picture_tables
from mnist_store._discovery.layouts.folder_tree import Node, tree_of
from mnist_store._discovery.layouts.picture_tables import JoinedTable
from mnist_store._discovery.layouts.reading import Guess
from mnist_store._discovery.layouts.split_folders import FolderSearch, SplitFolder
from mnist_store._discovery.load_pictures import picture_sets_of
from mnist_store._discovery.picture_sets import PictureSet, addresses_of, is_within, pictures_at
from mnist_store._discovery.source import Source
from mnist_store._formats import sidecar
from mnist_store._formats import spec as specs
from mnist_store._formats.base import File, Kind
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.pictures.folders import PictureFolder, number_classes
from mnist_store._formats.sidecar import Description
from mnist_store._formats.spec import RowFilter, Spec, SplitSpec
from mnist_store._rows.base import Indices
from mnist_store._table.labels import distinct
from mnist_store._table.table import LABELS

Folders = Mapping[str, PictureFolder]
_MASK_FIELD = "mask"


@dataclass
class _PictureSplit:
    name: str
    folder: str
    """The name of the split that its folder makes, which a table may have divided."""
    spec: SplitSpec
    columns: list[Column] = field(default_factory=list)
    rows: Indices | None = None
    """Which of the folder's pictures it has. `None` for all."""


def are_asked_for(source: Source, options: OpenOptions) -> bool:
    """Whether an option names pictures, or labels that only pictures have."""
    folders = source.listing.pictures
    given = (*addresses.given(options.images), *addresses.given(options.labels))
    return bool(folders) and any(_is_of_pictures(str(address), folders) for _, address in given)


def guess(source: Source, folders: Folders, files: list[File], reader: Reader) -> Guess:
    options = reader.options
    spec = Spec(
        size=options.size, fit=options.fit, channels=options.channels, skip_bad=options.skip_bad
    )
    result = Guess(spec, reader)
    stored = (file.found for file in source.listing.files if file.address == sidecar.NAME)
    description = next((one for one in stored if isinstance(one, Description)), None)
    found = _find_splits(source, folders, description, result)
    sets = picture_sets_of(spec, source, list(spec.splits))
    column_labels = _only_columns(options.labels, folders)
    key = _only_columns(options.images, folders)
    if not files:
        _check_no_column_is_named(source, key, column_labels)
    arrays = picture_tables.read_tables(files, result, column_labels, key)
    paths = {name: sets[name].paths() for name in sets} if arrays else {}
    pool = next((split.name for split in found if not split.is_named), None)
    tables, faults = picture_tables.join_tables(arrays, paths, pool, result)
    if options.images is None and options.labels is None and not tables:
        companions.check_none(sets, source.path, spec)
    counts = {len(found) for found in paths.values()}
    has_table = bool(tables) or any(len(array.rows) in counts for array in arrays)
    by_folder = _class_addresses(sets, options, has_table, is_our_export=description is not None)
    splits = [split for name in sets for split in _with_tables(name, name == pool, tables, result)]
    spec.splits = {}
    for split in splits:
        if spec.splits.setdefault(split.name, split.spec) is not split.spec:
            raise FormatError(
                f"in {source.path}, a table and a folder both make the {split.name!r} split. "
                "Open one of the folders by its path."
            )
        _label(split, sets[split.folder], by_folder.get(split.folder), source, result)
    _drop_needless_joins(tables, result)
    _check_failures(faults, result)
    _name_classes(splits, sets, arrays, description, result)
    return result


def _class_addresses(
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


def _check_no_column_is_named(source: Source, *options: Any) -> None:
    """Without a table, an address that names no pictures is mistyped."""
    for option in options:
        for _, address in addresses.given(option):
            hint = nearest(str(address), addresses_of(source.listing.pictures))
            raise ChoiceError(f"{source.path} has no pictures at {address!r}. {hint}".strip())


def _is_of_pictures(address: str, folders: Folders) -> bool:
    if specs.is_of_pictures(address) and address != specs.PATH:
        return True
    is_inner = any(f"/{address}/" in f"/{folder}/" for folder in folders)
    return is_inner or bool(pictures_at(folders, (address,)))


def _only_columns(option: Any, folders: Folders) -> Any:
    """An option, without the addresses that name pictures or their paths."""
    if option is False:
        return False
    kept = {
        split: address
        for split, address in addresses.given(option)
        if not _is_of_pictures(str(address), folders)
    }
    return kept.get(None, kept or None)


def _has_no_class_folders(found: PictureSet) -> bool:
    titles = found.distinct_titles(specs.TOP_FOLDER)
    return class_folders.are_parts(titles) or (
        len(titles) == 1 and class_folders.only_holds_pictures(titles.pop())
    )


def _find_splits(
    source: Source, folders: Folders, description: Description | None, guess: Guess
) -> list[SplitFolder]:
    """Enters each split's pictures and masks in the spec."""
    options, root = guess.reader.options, tree_of(folders)
    wanted = {
        split: str(address)
        for split, address in addresses.given(options.labels)
        if _is_of_pictures(str(address), folders) and not specs.is_of_pictures(str(address))
    }
    are_classes = options.labels in (specs.FOLDER, specs.TOP_FOLDER) or description is not None
    pairs = []
    if not are_classes:
        may_ask = options.labels is None and options.images is None
        pairs = masks.take_out_folders(root, source.path, wanted.get(None), may_ask)
    for node in list(root.walk()):
        if node.address in wanted.values():
            root.remove(node)
    search = FolderSearch(source.path, guess, description.splits if description else ())
    splits = _given_splits(root, folders, search, options) or search.run(root)
    for split in splits:
        (address,) = split.images
        inside = [pair for pair in pairs if address == "." or is_within(pair.images, [address])]
        if len(inside) == 1:
            address = inside[0].images
        own = guess.spec.splits[split.name] = SplitSpec((address,), shape=options.shape)
        paired = next(filter(None, (pair.masks_of(address) for pair in pairs)), None)
        given = wanted.get(split.name) or (None if pairs else wanted.get(None))
        found = given or paired or (None if are_classes else _by_affix(address, folders))
        if found and (given or pictures_at(folders, (found,))):
            own.fields[_MASK_FIELD] = (found,)
        elif None in wanted:
            masks.check_none_are_unmatched(
                pictures_at(folders, (address,)), wanted[None], source.path
            )
        own.order = options.order
    _pass_over_unused_masks(pairs, guess)
    return splits


def _pass_over_unused_masks(pairs: list[masks.MaskFolder], guess: Guess) -> None:
    used = [parts[0] for split in guess.spec.splits.values() for parts in split.fields.values()]
    for pair in pairs:
        if not any(is_within(address, [pair.masks]) for address in used):
            guess.spec.ignored.append(pair.masks)
            guess.reasons[pair.masks] = notice(f"They are the masks of {pair.images!r}.")


def _by_affix(address: str, folders: Folders) -> str | None:
    return masks.glob_by_affix(pictures_at(folders, (address,)))


def _given_splits(
    root: Node, folders: Folders, search: FolderSearch, options: OpenOptions
) -> list[SplitFolder]:
    """A folder that is given for no split may itself hold splits."""
    splits = []
    for name, given in addresses.given(options.images):
        address = str(given).removeprefix("./").rstrip("/")
        if not pictures_at(folders, (address,)):
            continue
        node = next((node for node in root.walk() if node.as_address == address), None)
        if name is None and node is not None:
            return search.run(node)
        splits.append(SplitFolder(name or "train", (address,), is_named=name is not None))
    return splits


def _with_tables(
    folder: str, is_pool: bool, tables: list[JoinedTable], guess: Guess
) -> Iterator[_PictureSplit]:
    """Pictures whose folder names no split take it from a column, or from their tables' names."""
    spec = guess.spec.splits[folder]
    tables = [table for table in tables if folder in table.places]

    def split_of(name: str, own: list[JoinedTable], rows: Indices | None = None) -> _PictureSplit:
        joins = {file: join for table in own for file, join in table.joins().items()}
        found = columns.with_tables_stacked([c for table in own for c in table.columns(folder)])
        found = found if rows is None else [column.at(rows) for column in found]
        own_spec = replace(spec, joins=joins, fields=dict(spec.fields))
        return _PictureSplit(name, folder, own_spec, found, rows)

    def listed_split(name: str, rows: Indices, lists: list[JoinedTable]) -> _PictureSplit:
        split = split_of(name, [t for t in tables if t.split in (None, name)], rows)
        for table in lists:
            split.spec.joins |= table.joins()
        return split

    whole = split_of(folder, tables)
    named = {table.split for table in tables if table.split}
    if is_pool and (by_column := columns.splits_in_column(whole.columns)):
        column, filters = by_column
        guess.set_aside(column.array)
        for name, only in filters.items():
            split = split_of(name, tables, columns.rows_with(column, only.values or ()))
            split.spec.only = only
            yield split
    elif is_pool and named - {"train"}:
        for name in sorted(named | {"train"}):
            # Without a list of its own, "train" has the pictures that no other list names.
            has_list = name in named
            lists = [table for table in tables if table.split in ({name} if has_list else named)]
            is_listed = np.logical_or.reduce([table.places[folder] >= 0 for table in lists])
            rows = np.flatnonzero(is_listed if has_list else ~is_listed)
            if not len(rows):
                continue
            split = listed_split(name, rows, lists)
            listed = RowFilter(tuple(table.key.address for table in lists))
            if has_list:
                split.spec.only = listed
            else:
                split.spec.excepted = listed
            yield split
    else:
        yield whole


def _label(
    split: _PictureSplit, pictures: PictureSet, by_folder: str | None, source: Source, guess: Guess
) -> None:
    """The labels are the first of: the caller's, a table's, folders, masks, a sole column."""
    spec, option = split.spec, guess.reader.options.labels
    given = addresses.given_for(option, split.name)
    column = None if option is False else _label_column(split, guess)
    is_given_column = column is not None and column.array.is_given
    if column and not (is_given_column or column.is_whole) and _MASK_FIELD in spec.fields:
        column = None  # the masks label every picture, and this table does not
    if option is False:
        pass
    elif given is not None and specs.is_of_pictures(str(given)):
        is_unlabelled = given == specs.FOLDER and by_folder is None and option == given
        spec.labels = () if is_unlabelled else (str(given),)
        column = None
    elif given is not None and not is_given_column and _MASK_FIELD in spec.fields:
        spec.labels, column = spec.fields.pop(_MASK_FIELD), None
    elif column and (
        is_given_column or not by_folder or _overrules(column, split, pictures, guess)
    ):
        spec.labels = column.array.addresses
    elif by_folder:
        if option is None:
            class_folders.check_are_classes(pictures, source.path)
        spec.labels, column = (by_folder,), None
    elif _MASK_FIELD in spec.fields:
        spec.labels = spec.fields.pop(_MASK_FIELD)
    elif column := _sole_column(split):
        spec.labels = column.array.addresses
    others = [other for other in split.columns if other is not column]
    if column is not None and column.places is not None and not column.is_whole:
        others = [other.at(np.flatnonzero(column.places >= 0)) for other in others]
    own = {specs.PATH: (specs.PATH,), **spec.fields}
    spec.fields = own | columns.as_fields(others, guess, own)


def _label_column(split: _PictureSplit, guess: Guess) -> Column | None:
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


def _overrules(column: Column, split: _PictureSplit, pictures: PictureSet, guess: Guess) -> bool:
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


def _sole_column(split: _PictureSplit) -> Column | None:
    plain = [
        column
        for column in split.columns
        if columns.may_be_labels(column.array)
        and not columns.is_prediction(column.array)
        and not (split.spec.only and split.spec.only.column == column.array.addresses)
    ]
    return plain[0] if len(plain) == 1 and columns.holds_classes(plain[0].array) else None


def _drop_needless_joins(tables: list[JoinedTable], guess: Guess) -> None:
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


def _check_failures(faults: list[Exception], guess: Guess) -> None:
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


def _name_classes(
    splits: list[_PictureSplit],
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
        elif names_list:
            split.spec.classes = names_list.address
