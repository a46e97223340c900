"""A spec that was given or saved. It is obeyed, with the caller's options put in."""

import posixpath
from dataclasses import replace
from functools import partial

from mnist_store._base.advice import ChoiceError
from mnist_store._discovery import addresses
from mnist_store._discovery.arrays import Reader, address_in
from mnist_store._discovery.layouts.guess import Guess, Reading
from mnist_store._discovery.picture_sets import is_within, pictures_at
from mnist_store._discovery.source import Source, named_files
from mnist_store._formats import names, pictures, sidecar
from mnist_store._formats import spec as specs
from mnist_store._formats.base import File, Format
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.spec import Parts, Spec, SplitSpec


def at_the_top(source: Source, options: OpenOptions) -> Spec | None:
    """The spec in the source's own folder, unless the options ask for other images.

    For a single file it is cut down to the splits that use that file.
    """
    stored = (file.found for file in source.listing.files if file.address == sidecar.NAME)
    spec = next(stored, None)
    if not isinstance(spec, Spec) or options.images is not None or options.name is not None:
        return None
    if options.format not in (None, spec.read_as, _format_of(spec, source).name):
        return None
    if source.file is None:
        return spec
    own = [source.file.address]
    splits = {
        name: split
        for name, split in spec.splits.items()
        if len(split.images) == 1
        and any(is_within(part, own) for part in split.images + split.labels)
    }
    return replace(spec, splits=splits) if splits else None


def in_subfolders(source: Source, options: OpenOptions) -> list[Reading]:
    if options.images is not None:
        return []
    readings = []
    for file in source.listing.files:
        folder = posixpath.dirname(file.address)
        if folder and isinstance(file.found, Spec):
            spec, reader = file.found.below(folder), Reader(options)
            name = file.name._replace(words=(), split=None, role=None)
            title = "-".join(name.place) or folder
            make = partial(obeyed, spec, source, reader)
            files = _files_of(spec, source)
            reading = Reading(title, name, _format_of(spec, source), files, reader, make)
            reading.described = [part for split in spec.splits.values() for part in split.images]
            readings.append(reading)
    return readings


def is_described(address: str, readings: list[Reading]) -> bool:
    return any(is_within(address, reading.described) for reading in readings)


def obeyed(spec: Spec, source: Source, reader: Reader) -> Guess:
    options = reader.options
    splits = {
        name: _with_options(name, split, source, reader) for name, split in spec.splits.items()
    }
    spec = replace(
        spec,
        splits=splits,
        size=options.size or spec.size,
        fit=options.fit or spec.fit,
        channels=options.channels or spec.channels,
        skip_bad=options.skip_bad or spec.skip_bad,
    )
    reader.options = options._replace(size=spec.size, fit=spec.fit, channels=spec.channels)
    return Guess(spec, reader, is_guessed=False)


def _files_of(spec: Spec, source: Source) -> list[File]:
    named = {address.partition(":")[0] for address in spec.addresses()}
    return [file for file in source.listing.files if file.address in named]


def _format_of(spec: Spec, source: Source) -> Format:
    images = next(iter(spec.splits.values())).images
    files = (file for file in source.listing.files if is_within(images[0], [file.address]))
    return next((file.format for file in files), pictures.FORMAT)


def _with_options(name: str, split: SplitSpec, source: Source, reader: Reader) -> SplitSpec:
    options = reader.options
    split = replace(split, shape=options.shape or split.shape, order=options.order or split.order)
    wanted = addresses.given_for(options.labels, name)
    if options.labels is not False and wanted is None:
        return split
    labels = () if wanted is None else _labels_at(str(wanted), split, source, reader)
    if labels == split.labels:
        return split
    fields = {title: parts for title, parts in split.fields.items() if parts != labels}
    if split.labels and not specs.is_of_pictures(split.labels[0]):
        fields.setdefault("label", split.labels)
    return replace(split, labels=labels, fields=fields, classes=None)


def _labels_at(wanted: str, split: SplitSpec, source: Source, reader: Reader) -> Parts:
    """`labels=` may name a field, a file, pictures, or an array beside the present labels."""
    if wanted in split.fields:
        return split.fields[wanted]
    if specs.is_of_pictures(wanted) or pictures_at(source.listing.pictures, (wanted,)):
        return (wanted,)
    if files := named_files(source, wanted, reader.options):
        file = files[0]
        reader.named.append(file)
        array = addresses.array_in(file, wanted) or ""
        is_present = not array and split.labels and is_within(split.labels[0], [file.address])
        return split.labels if is_present else (address_in(file, array),)
    if names.is_file_name(wanted):
        raise ChoiceError(f"{source.path} has no file {wanted!r} to be the labels.")
    return tuple(f"{part.partition(':')[0]}:{wanted}" for part in split.labels or split.images)
