"""The spec of a group of array files or tables, by the words in their addresses."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from mnist_store._base.advice import ChoiceError, advice, notice
from mnist_store._base.errors import FormatError, MnistStoreError
from mnist_store._base.text import listed
from mnist_store._discovery import addresses, twins
from mnist_store._discovery.arrays import (
    Column,
    FoundArray,
    Reader,
    address_in,
    by_position,
    can_be_pictures,
    replaces_usual_labels,
    stated_classes,
)
from mnist_store._discovery.candidates import grouped, narrowed
from mnist_store._discovery.datasets import FileGroup
from mnist_store._discovery.failures import without_frames
from mnist_store._discovery.layouts import columns, given, ids, parts
from mnist_store._discovery.layouts.guess import Guess, NoImagesError
from mnist_store._discovery.layouts.images import ImageArray, find_images
from mnist_store._discovery.layouts.labels import ArraySplit, pick_labels
from mnist_store._discovery.ownership import owners
from mnist_store._discovery.pair import check_pair, count_error
from mnist_store._discovery.report import LabelsOnlyError
from mnist_store._formats import names
from mnist_store._formats.base import File, Kind
from mnist_store._formats.contents import CLASSES, OpenOptions
from mnist_store._formats.spec import Join, Parts, Spec, SplitSpec
from mnist_store._rows.base import same_values
from mnist_store._rows.deferred import chosen_rows
from mnist_store._table.labels import distinct
from mnist_store._table.table import IMAGES, LABELS


def guess(group: FileGroup, source: str, reader: Reader) -> Guess:
    options = reader.options
    result = Guess(
        Spec(read_as=options.format, size=options.size, fit=options.fit, channels=options.channels),
        reader,
    )
    group = group.without({spare for spare, _ in twins.spares(group.files)})
    _read(group, reader)
    arrays = parts.with_parts_joined(result, group.is_named, partial(_is_essential, group, options))
    arrays = given.with_options(arrays, options, group.files)
    images = find_images(arrays)
    splits = [
        split for whole in _splits_of(images, arrays, result) for split in _divided(whole, result)
    ]
    _check_names_differ(splits)
    ranks = Counter(rank for split in splits for rank in _ranks_of_labels(split))
    for split in splits:
        result.spec.splits[split.name] = _split_spec(split, ranks, arrays, result)
    _check_failures(result, options)
    if not splits:
        raise _no_images_error(arrays, reader, source)
    _check_given_labels_are_used(arrays, splits[0].images, result.spec)
    result.has_picture_rows = can_be_pictures(splits[0].images.rows, options.shape)
    result.has_named_images = splits[0].images.name.is_telling
    return result


def _read(group: FileGroup, reader: Reader) -> None:
    options, files = reader.options, group.files
    for file in files:
        may_be_images = file.kind.may_be_images and file.name.role != LABELS
        try:
            reader.read(
                file,
                images=addresses.option_for(file, options.images, files),
                labels=addresses.option_for(file, options.labels, files),
                is_side_table=file in group.side_files and not may_be_images,
            )
        except MnistStoreError as error:
            if _is_essential(group, options, file):
                raise
            reader.failures[file] = without_frames(error)
    _check_pixel_order(reader)


def _is_essential(group: FileGroup, options: OpenOptions, file: File) -> bool:
    """Whether the dataset would be wrong without it, and not only lack a field."""
    if addresses.names_file(options.images, file) or addresses.names_file(options.labels, file):
        return True
    if file in group.image_files:
        return file.name.stem == group.name.stem or file.name.role == IMAGES
    is_labels = file.name.role == LABELS and file.name.stem <= group.name.stem
    return is_labels and options.labels is None


def _check_pixel_order(reader: Reader) -> None:
    """Names without numbers give no order, so each table's own would scramble another's images."""
    firsts: dict[frozenset[str], File] = {}
    for file, contents in reader.contents.items():
        first = firsts.setdefault(frozenset(contents.pixel_columns), file)
        if contents.pixel_columns != reader.contents[first].pixel_columns:
            raise FormatError(
                f"{file} has the same columns of pixels as {first}, in another order. Save both "
                "in one order, or number the columns."
            )


def _splits_of(
    images: list[ImageArray], arrays: list[FoundArray], guess: Guess
) -> list[ArraySplit]:
    """Each array of images, with all that belongs to it."""
    belonging: dict[FoundArray, list[FoundArray]] = {found.array: [] for found in images}
    taken = set(belonging)
    for found in images:
        for namesake in found.namesakes:
            if not same_values(found.array.rows, namesake.rows):
                raise columns.rivals_error(IMAGES, found.split, [found.array, namesake])
            guess.set_aside(namesake, found.array)
            taken.add(namesake)
    for array in arrays:
        if array not in taken:
            for owner in _owners(array, images):
                belonging[owner.array].append(array)
    return [_matched(found, belonging[found.array], guess) for found in images]


def _owners(array: FoundArray, images: list[ImageArray]) -> list[ImageArray]:
    """The closest images of its split. All variants of a split share its labels."""
    split = array.given_split or array.name.split
    if array.given_split:
        near = [found for found in images if found.split == split]
    else:
        near = [found for found in images if split in (None, found.split, found.array.name.split)]
    if not near and array.is_given and len(images) == 1:
        near = images

    def is_in_its_file(found: ImageArray) -> bool:
        return found.array.file is array.file

    def has_its_split(found: ImageArray) -> bool:
        return found.array.name.split == split

    closest = near
    if array.has_stated_role:
        closest = narrowed(closest, is_in_its_file)
    if split is not None or (array.has_stated_role and array.file.kind.may_be_images):
        closest = narrowed(closest, has_its_split)
    closest = narrowed(owners(array.name, closest, lambda one: one.array.name), is_in_its_file)
    if split is not None:
        if array.name.role != LABELS or (array.has_stated_role and any(map(is_in_its_file, near))):
            return closest
        variants = (found for found in near if found.array.name.stem > array.name.stem)
        return closest + [found for found in variants if found not in closest]
    is_table = array.has_stated_role and not array.file.kind.may_be_images
    if is_table or array.name.role == CLASSES or array.name.is_metadata:
        return closest
    return narrowed(
        closest,
        lambda found: len(found.array.rows) == len(array.rows),
        lambda found: found.split == "train",
    )


def _matched(found: ImageArray, belonging: list[FoundArray], guess: Guess) -> ArraySplit:
    """Another file's rows are matched to the images by id if both have one, and else by count."""
    images = found.array
    split = ArraySplit(found.split, images)
    own_ids = [array for array in belonging if array.file is images.file and array.is_id]
    for file, table in grouped(belonging, lambda array: array.file).items():
        is_foreign = file is not images.file and table[0].name.role != CLASSES
        try:
            match = ids.match(own_ids, table) if is_foreign else None
        except ids.DifferentIdsError as error:
            if {array.file for array in belonging if array.name.role == LABELS} == {file}:
                raise ChoiceError(str(error), advice("To go without", labels=False)) from None
            guess.reasons[file.address] = notice(str(error))
            continue
        if match is not None:
            guess.set_aside(match.key)
            guess.notices += filter(None, [match.notice])
            table = [array for array in table if array is not match.key]
        if (
            match is not None
            and match.is_by_id
            and (match.places is not None or not match.key.parts)
        ):
            for part in match.key.originals():
                split.joins[part.file.address] = Join(part.address, match.ids.addresses)
            split.columns += (Column(array, match.places) for array in table)
            continue
        for array in table:
            if column := _by_count(array, len(images.rows)):
                split.columns.append(column)
            else:
                split.wrong_length.append(array)
    split.columns = columns.with_tables_stacked(split.columns)
    return split


def _by_count(array: FoundArray, count: int) -> Column | None:
    column = by_position(array, count)
    if column is None or array.name.role == CLASSES:
        return None
    # As many classes as images is a coincidence, unless a name repeats.
    is_list = array.name.role == LABELS and names.parse(array.title).is_class_list
    return None if is_list and len(distinct(array.rows)) == count else column


def _divided(whole: ArraySplit, guess: Guess) -> Iterator[ArraySplit]:
    """Images whose own address names no split take it from a column."""
    images = whole.images
    is_divisible = not (images.name.split or images.given_split) and whole.name == "train"
    found = columns.splits_in_column(whole.columns) if is_divisible else None
    if found is None:
        yield whole
        return
    column, filters = found
    for name, only in filters.items():
        rows = columns.rows_with(column, only.values or ())
        own = [
            other.at(rows)
            for other in whole.columns
            if other is not column and other.array.name.split in (None, name)
        ]
        yield replace(whole, name=name, columns=own, only=only)


def _check_names_differ(splits: list[ArraySplit]) -> None:
    for name, (first, *others) in grouped(splits, lambda split: split.name).items():
        if others:
            raise FormatError(
                f"{first.images.where} and {others[0].images.where} are both the {name!r} split. "
                "Open one of them by its path."
            )


def _ranks_of_labels(split: ArraySplit) -> set[int]:
    arrays = (column.array for column in split.columns)
    return {len(array.rows.shape) for array in arrays if array.name.role == LABELS}


def _split_spec(
    split: ArraySplit, ranks: Counter[int], arrays: list[FoundArray], guess: Guess
) -> SplitSpec:
    images, options = split.images, guess.reader.options
    labels = pick_labels(split, ranks, guess)
    others = [column for column in split.columns if column is not labels]
    if not images.contents.is_as_written:
        check_pair(images, labels.array if labels else None)
    if labels and labels.places is None:
        parts.check_parts_pair_up(images, labels.array)
    if labels and labels.places is not None and not labels.is_whole:
        others = [column.at(np.flatnonzero(labels.places >= 0)) for column in others]
    return SplitSpec(
        images=_image_addresses(images, options),
        labels=labels.array.addresses if labels else (),
        fields=columns.as_fields(others, guess, (), images.file),
        joins=split.joins,
        only=split.only,
        classes=_classes(split, labels.array if labels else None, arrays, guess),
        shape=options.shape,
        order=options.order,
        channel_axis=images.file.channels,
    )


def _image_addresses(images: FoundArray, options: OpenOptions) -> Parts:
    """Where an option told a format which columns are the pixels, the address repeats it."""
    if IMAGES not in images.contents.answers:
        return images.addresses
    files = [part.file for part in images.originals()]
    told = (addresses.option_for(file, options.images, files) for file in files)
    return tuple(address_in(file, str(array)) for file, array in zip(files, told, strict=True))


def _classes(
    split: ArraySplit, labels: FoundArray | None, arrays: list[FoundArray], guess: Guess
) -> dict[int, str] | str | None:
    """`None` where the files' own names will do."""
    images = split.images
    used = {images, labels, *(column.array for column in split.columns)}
    shared = [a for a in arrays if not a.name.split and a.file is images.file and a not in used]
    is_replaced = (
        labels is not None
        and labels.is_given
        and (replaces_usual_labels(labels) or _has_other_labels(split, labels))
    )
    lists = list(dict.fromkeys([*split.wrong_length, *shared]))
    names_list = columns.find_class_list(lists, labels, guess, must_qualify=is_replaced)
    if stated_classes(images, labels):
        return None
    if images.file.classes and not is_replaced:
        return images.file.classes
    return names_list.address if names_list else None


def _has_other_labels(split: ArraySplit, labels: FoundArray) -> bool:
    others = (column.array for column in split.columns if column.array is not labels)
    return not names.parse(labels.title).role and any(a.name.role == LABELS for a in others)


def _check_failures(guess: Guess, options: OpenOptions) -> None:
    """A spec is not to go without labels that may lie in a file that has failed."""
    wants_labels = options.labels is None and not guess.has_labels
    for file, error in guess.reader.failures.items():
        is_for_training = file.name.split != "test" and not file.name.is_byproduct
        if not guess.spec.splits or (wants_labels and file.kind is Kind.SIDE and is_for_training):
            raise error


def _check_given_labels_are_used(arrays: list[FoundArray], images: FoundArray, spec: Spec) -> None:
    used = {address for split in spec.splits.values() for address in split.labels}
    for array in arrays:
        if array.is_given and array.name.role == LABELS and array.address not in used:
            raise count_error(images, array)


def _no_images_error(arrays: list[FoundArray], reader: Reader, source: str) -> MnistStoreError:
    unread = [item for contents in reader.contents.values() for item in contents.unread.items()]
    is_one_vector = len(arrays) == 1 and len(arrays[0].rows.shape) == 1
    labels = [array for array in arrays if array.name.role == LABELS or is_one_vector]
    if unread:
        reasons = "".join(f" {key!r} is not read: {why}." for key, why in unread[:3])
        return ChoiceError(f"{source} has no images that are read.{reasons}")
    if not labels:
        return NoImagesError(
            f"{source} has no images. If it describes pictures, open the folder that holds both."
        )
    error = LabelsOnlyError(
        f"{source} has labels but no images: {listed(array.where for array in labels)}. Open the "
        "folder that holds the images too, or read labels alone with open_idx() or "
        "`mnist-store info`."
    )
    error.labels = {array.name.split or "train": chosen_rows(array.rows) for array in labels}
    return error
