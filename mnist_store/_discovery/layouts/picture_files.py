"""Guesses the spec of a source's pictures, with `picture_splits` and then `picture_labels`."""

from typing import Any

from mnist_store._base.advice import ChoiceError
from mnist_store._base.errors import FormatError
from mnist_store._base.text import nearest
from mnist_store._discovery import addresses
from mnist_store._discovery.arrays import FoundArray, Reader
from mnist_store._discovery.layouts import (
    companions,
    picture_labels,
    picture_splits,
    picture_tables,
)
from mnist_store._discovery.layouts.guess import Guess
from mnist_store._discovery.layouts.picture_splits import Folders, is_of_pictures
from mnist_store._discovery.load_pictures import picture_sets_of
from mnist_store._discovery.picture_sets import addresses_of
from mnist_store._discovery.source import Source
from mnist_store._formats import sidecar
from mnist_store._formats.base import File
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.sidecar import Description
from mnist_store._formats.spec import Spec


def are_asked_for(source: Source, options: OpenOptions) -> bool:
    """Whether an option names pictures, or labels that only pictures have."""
    folders = source.listing.pictures
    given = (*addresses.given(options.images), *addresses.given(options.labels))
    return bool(folders) and any(is_of_pictures(str(address), folders) for _, address in given)


def guess(source: Source, folders: Folders, files: list[File], reader: Reader) -> Guess:
    """`files` are the tables that may describe the pictures."""
    options = reader.options
    spec = Spec(
        size=options.size, fit=options.fit, channels=options.channels, skip_bad=options.skip_bad
    )
    result = Guess(spec, reader)
    description = _our_description(source)
    split_folders = picture_splits.find_by_folder(source, folders, description, result)
    sets = picture_sets_of(spec, source, list(spec.splits))

    arrays = _read_tables(source, folders, files, result)
    paths = {name: sets[name].paths() for name in sets} if arrays else {}
    unnamed = next((folder.name for folder in split_folders if not folder.is_named), None)
    tables, faults = picture_tables.join_tables(arrays, paths, unnamed, result)
    if options.images is None and options.labels is None and not tables:
        companions.check_none(sets, source.path, spec)

    picture_counts = {len(found) for found in paths.values()}
    has_table = bool(tables) or any(len(array.rows) in picture_counts for array in arrays)
    by_folder = picture_labels.class_addresses(
        sets, options, has_table, is_our_export=description is not None
    )
    splits: list[picture_splits.PictureSplit] = []
    for name in sets:
        splits += picture_splits.divide_by_tables(name, name == unnamed, tables, result)
    spec.splits = {}
    for split in splits:
        if split.name in spec.splits:
            raise FormatError(
                f"in {source.path}, a table and a folder both make the {split.name!r} split. "
                "Open one of the folders by its path."
            )
        spec.splits[split.name] = split.spec
        picture_labels.label(split, sets[split.folder], by_folder.get(split.folder), source, result)
    picture_labels.drop_needless_joins(tables, result)
    picture_labels.check_failures(faults, result)
    picture_labels.name_classes(splits, sets, arrays, description, result)
    return result


def _our_description(source: Source) -> Description | None:
    """What one of our own exports says of itself."""
    for file in source.listing.files:
        if file.address == sidecar.NAME and isinstance(file.found, Description):
            return file.found
    return None


def _read_tables(
    source: Source, folders: Folders, files: list[File], guess: Guess
) -> list[FoundArray]:
    options = guess.reader.options
    key_column = _only_columns(options.images, folders)
    label_column = _only_columns(options.labels, folders)
    if not files:
        _check_no_column_is_named(source, key_column)
        _check_no_column_is_named(source, label_column)
    return picture_tables.read_tables(files, guess, label_column, key_column)


def _check_no_column_is_named(source: Source, option: Any) -> None:
    """Without a table, an address that names no pictures is mistyped."""
    given = [address for _, address in addresses.given(option)]
    if given:
        hint = nearest(str(given[0]), addresses_of(source.listing.pictures))
        raise ChoiceError(f"{source.path} has no pictures at {given[0]!r}. {hint}".strip())


def _only_columns(option: Any, folders: Folders) -> Any:
    """An option, without the addresses that name pictures or their paths."""
    if option is False:
        return False
    kept = {
        split: address
        for split, address in addresses.given(option)
        if not is_of_pictures(str(address), folders)
    }
    return kept.get(None, kept or None)
