"""Guesses the spec of a source's pictures, with `picture_splits` and then `picture_labels`."""

from typing import Any

from mnist_store._base.advice import ChoiceError
from mnist_store._base.errors import FormatError
from mnist_store._base.text import nearest
from mnist_store._discovery import addresses
from mnist_store._discovery.arrays import Reader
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
    options = reader.options
    spec = Spec(
        size=options.size, fit=options.fit, channels=options.channels, skip_bad=options.skip_bad
    )
    result = Guess(spec, reader)
    stored = (file.found for file in source.listing.files if file.address == sidecar.NAME)
    description = next((one for one in stored if isinstance(one, Description)), None)
    found = picture_splits.find_by_folder(source, folders, description, result)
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
    by_folder = picture_labels.class_addresses(
        sets, options, has_table, is_our_export=description is not None
    )
    splits = [
        split
        for name in sets
        for split in picture_splits.divide_by_tables(name, name == pool, tables, result)
    ]
    spec.splits = {}
    for split in splits:
        if spec.splits.setdefault(split.name, split.spec) is not split.spec:
            raise FormatError(
                f"in {source.path}, a table and a folder both make the {split.name!r} split. "
                "Open one of the folders by its path."
            )
        picture_labels.label(split, sets[split.folder], by_folder.get(split.folder), source, result)
    picture_labels.drop_needless_joins(tables, result)
    picture_labels.check_failures(faults, result)
    picture_labels.name_classes(splits, sets, arrays, description, result)
    return result


def _check_no_column_is_named(source: Source, *options: Any) -> None:
    """Without a table, an address that names no pictures is mistyped."""
    for option in options:
        for _, address in addresses.given(option):
            hint = nearest(str(address), addresses_of(source.listing.pictures))
            raise ChoiceError(f"{source.path} has no pictures at {address!r}. {hint}".strip())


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
