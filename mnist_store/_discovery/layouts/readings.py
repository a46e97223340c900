"""Lists the readings of a source, and finds the one that the caller has named by its files."""

import posixpath
from dataclasses import replace
from functools import partial

from mnist_store._base.advice import ChoiceError
from mnist_store._base.errors import DatasetNotFoundError
from mnist_store._discovery import datasets
from mnist_store._discovery.arrays import Reader
from mnist_store._discovery.datasets import FileGroup
from mnist_store._discovery.layouts import array_files, picture_files, saved
from mnist_store._discovery.layouts.guess import Reading
from mnist_store._discovery.source import Source, named_files
from mnist_store._formats import pictures
from mnist_store._formats.base import File, Kind
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.names import Name


def readings_of(source: Source, options: OpenOptions) -> list[Reading]:
    """A folder with a saved spec is one, each group of array files is one, and so are pictures."""
    listing = source.listing
    readings = saved.in_subfolders(source, options)
    described = {file for reading in readings for file in reading.files}
    files = [file for file in listing.files if file not in described]
    groups = datasets.groups_of(files)
    readings += (_of_arrays(group, source, options) for group in groups)
    folders = {
        address: folder
        for address, folder in listing.pictures.items()
        if not saved.is_described(address, readings)
    }
    if folders:
        tables = [file for file in files if file.kind in (Kind.SIDE, Kind.NOTES)]
        tables += (f for f in named_files(source, options.labels, options) if f not in tables)
        reader, count = Reader(options), sum(len(folder.names) for folder in folders.values())
        make = partial(picture_files.guess, source, folders, tables, reader)
        title = posixpath.basename(source.entry.name)
        reading = Reading(
            title,
            Name(),
            pictures.FORMAT,
            tables,
            reader,
            make,
            is_of_arrays=False,
            picture_count=count,
        )
        readings.append(reading)
    return readings


def named_reading(source: Source, options: OpenOptions, readings: list[Reading]) -> Reading | None:
    """The reading of the source if it is a file, or of what `images=` or `labels=` names."""
    if source.file is not None and options.name and not source.file.head:
        raise DatasetNotFoundError(
            f"name= (--name) picks among the datasets of a folder, and {source.path} is one. "
            "Leave it out, and give the path of the one that you want."
        )
    named = [
        file for file in named_files(source, options.images, options) if file.kind.may_be_images
    ]
    if not named and source.file is None:
        if not picture_files.are_asked_for(source, options):
            return None
        if found := [reading for reading in readings if reading.picture_count]:
            return found[0]
        raise ChoiceError(
            f"{source.path} holds no pictures, so the labels cannot come from theirs."
        )
    group = datasets.around(named or [*filter(None, [source.file])], source.listing.files)
    reading = _of_arrays(group, source, options)
    if source.file and not options.images and _describes_nothing(source.file, group, reading):
        alone = FileGroup((source.file,), is_named=True)
        return _of_arrays(alone, source, options)
    return reading


def _of_arrays(group: FileGroup, source: Source, options: OpenOptions) -> Reading:
    given = named_files(source, options.labels, options)
    others = [file for file in given if file not in group.files]
    group = replace(group, side_files=(*group.side_files, *others))
    first, reader = group.image_files[0], Reader(options, group.name)
    return Reading(
        group.title(source.path),
        group.name,
        first.format,
        group.files,
        reader,
        partial(array_files.guess, group, source.path, reader),
        is_of_arrays=datasets.may_hold_images(first) and first.kind is not Kind.SIDE,
        owns_given_labels=len(others) < len(given),
    )


def _describes_nothing(file: File, group: FileGroup, reading: Reading) -> bool:
    """Whether a table was taken to describe the images beside it, and does not."""
    if file.kind is not Kind.NOTES or file in group.image_files or reading.guess is None:
        return False
    addresses = (*reading.guess.spec.addresses(), *reading.guess.redundant)
    return not any(address.partition(":")[0] == file.address for address in addresses)
