"""Finds the splits of a source's pictures: by their folders, and then by their tables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mnist_store._base.advice import notice
from mnist_store._discovery import addresses
from mnist_store._discovery.arrays import Column
from mnist_store._discovery.layouts import columns, masks
from mnist_store._discovery.layouts.folder_tree import Node, tree_of
from mnist_store._discovery.layouts.guess import Guess
from mnist_store._discovery.layouts.picture_tables import JoinedTable
from mnist_store._discovery.layouts.split_folders import FolderSearch, SplitFolder
from mnist_store._discovery.picture_sets import is_within, pictures_at
from mnist_store._discovery.source import Source
from mnist_store._formats import spec as specs
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.pictures.folders import PictureFolder
from mnist_store._formats.sidecar import Description
from mnist_store._formats.spec import RowFilter, SplitSpec
from mnist_store._rows.base import Indices

Folders = Mapping[str, PictureFolder]
MASK_FIELD = "mask"


@dataclass
class PictureSplit:
    name: str
    folder: str
    """The name of the split that its folder makes, which a table may have divided."""
    spec: SplitSpec
    columns: list[Column] = field(default_factory=list)
    rows: Indices | None = None
    """Which of the folder's pictures it has. `None` for all."""


def is_of_pictures(address: str, folders: Folders) -> bool:
    if specs.is_of_pictures(address) and address != specs.PATH:
        return True
    is_inner = any(f"/{address}/" in f"/{folder}/" for folder in folders)
    return is_inner or bool(pictures_at(folders, (address,)))


def find_by_folder(
    source: Source, folders: Folders, description: Description | None, guess: Guess
) -> list[SplitFolder]:
    """Enters each split's pictures and masks in the spec."""
    options, root = guess.reader.options, tree_of(folders)
    given_masks = {
        split: str(address)
        for split, address in addresses.given(options.labels)
        if is_of_pictures(str(address), folders) and not specs.is_of_pictures(str(address))
    }
    are_classes = options.labels in (specs.FOLDER, specs.TOP_FOLDER) or description is not None
    pairs = []
    if not are_classes:
        may_ask = options.labels is None and options.images is None
        pairs = masks.take_out_folders(root, source.path, given_masks.get(None), may_ask)
    for node in list(root.walk()):
        if node.address in given_masks.values():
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
        given = given_masks.get(split.name)
        if not given and not pairs:
            given = given_masks.get(None)
        found = given or paired
        if not found and not are_classes:
            found = masks.glob_by_affix(pictures_at(folders, (address,)))
        if found and (given or pictures_at(folders, (found,))):
            own.fields[MASK_FIELD] = (found,)
        elif None in given_masks:
            masks.check_none_are_unmatched(
                pictures_at(folders, (address,)), given_masks[None], source.path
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


def divide_by_tables(
    folder: str, is_unnamed: bool, tables: list[JoinedTable], guess: Guess
) -> Iterator[PictureSplit]:
    """Pictures whose folder names no split take it from a column, or from their tables' names."""
    spec = guess.spec.splits[folder]
    tables = [table for table in tables if folder in table.places]

    def split_of(name: str, own: list[JoinedTable], rows: Indices | None = None) -> PictureSplit:
        joins = {file: join for table in own for file, join in table.joins().items()}
        found = columns.with_tables_stacked([c for table in own for c in table.columns(folder)])
        found = found if rows is None else [column.at(rows) for column in found]
        own_spec = replace(spec, joins=joins, fields=dict(spec.fields))
        return PictureSplit(name, folder, own_spec, found, rows)

    def listed_split(name: str, rows: Indices, lists: list[JoinedTable]) -> PictureSplit:
        split = split_of(name, [t for t in tables if t.split in (None, name)], rows)
        for table in lists:
            split.spec.joins |= table.joins()
        return split

    whole = split_of(folder, tables)
    named = {table.split for table in tables if table.split}
    if is_unnamed and (by_column := columns.splits_in_column(whole.columns)):
        column, filters = by_column
        guess.set_aside(column.array)
        for name, only in filters.items():
            split = split_of(name, tables, columns.rows_with(column, only.values or ()))
            split.spec.only = only
            yield split
    elif is_unnamed and named - {"train"}:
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
