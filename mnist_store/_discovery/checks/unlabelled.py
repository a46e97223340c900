"""Check 3: if a split has no labels, whatever has one value for each of its images is named."""

import re
from collections.abc import Iterator
from contextlib import suppress

from mnist_store._base.advice import Advice, Notice, advice, notice
from mnist_store._base.errors import MnistStoreError
from mnist_store._base.text import listed
from mnist_store._discovery import excuses, twins
from mnist_store._discovery.arrays import FoundArray, Reader, by_position, is_cheap_to_read
from mnist_store._discovery.layouts import columns
from mnist_store._discovery.layouts.guess import Guess
from mnist_store._discovery.load import Loaded
from mnist_store._discovery.source import Source, neighbours
from mnist_store._formats import spec as specs
from mnist_store._formats.base import Kind
from mnist_store._formats.spec import Spec
from mnist_store._table.table import IMAGES

_NO_LABELS = advice("If there are none", labels=False)
_SAMPLED_NAMES = 2000
_MOST_CLASSES_IN_NAMES = 100
_MOST_FILES_READ = 64
_PIECE = re.compile(r"[^\W\d_]+|\d+")


def check(guess: Guess, loaded: Loaded, source: Source) -> Iterator[Notice]:
    spec, options = guess.spec, guess.reader.options
    unlabelled = [name for name, split in spec.splits.items() if not split.labels]
    if options.labels is False or not unlabelled:
        return
    if source.listing.is_guessed and options.labels is None:
        text = (
            f"{source.listing.root} cannot be listed, and no labels were found under the usual "
            "names. Give their URL as labels= (--labels)."
        )
        yield notice(text, _NO_LABELS)
    unused = _unused_vectors(guess, loaded, source)
    for name in unlabelled:
        fields = _fields_like_labels(name, spec, loaded)
        count = len(loaded.tables[name])
        beside = [array for array in unused if by_position(array, count)]
        usable = [*fields, *beside]
        if name in loaded.pictures.paths:
            yield from _in_file_names(name, spec, loaded)
            usable = fields  # other tables have nothing that ties them to the pictures
        calls = [_call(array, name, spec) for array in usable if not columns.are_captions(array)]
        if _are_like_the_images(fields, name, loaded):
            calls = [advice("If each is one class", format="class-files")]
        if fields or beside:
            found = listed(array.address for array in (*fields, *beside))
            text = f"{source.path} gives the {name!r} split no labels, but it has {found}."
            yield notice(text, *calls[:4], _NO_LABELS)


def _fields_like_labels(name: str, spec: Spec, loaded: Loaded) -> list[FoundArray]:
    """A field that a labelled split has too is not the labels."""
    known = {field for split in spec.splits.values() if split.labels for field in split.fields}
    found = loaded.columns[name]
    own = [field for field in spec.splits[name].fields if field not in known]
    fields = (found[field].array for field in own if field in found)
    images = found[IMAGES].array if IMAGES in found else None
    return [
        array
        for array in sorted(fields, key=lambda array: array.address)
        if columns.may_be_labels(array)
        and not (array.contents.is_as_written and images and array.file is images.file)
    ]


def _are_like_the_images(fields: list[FoundArray], name: str, loaded: Loaded) -> bool:
    images = loaded.columns[name].get(IMAGES)
    if images is None or not fields or len(fields) < len(loaded.tables[name].fields):
        return False
    return len({(a.rows.shape[1:], a.rows.dtype) for a in (images.array, *fields)}) == 1


def _unused_vectors(guess: Guess, loaded: Loaded, source: Source) -> list[FoundArray]:
    """Also of the files that belong to no images, and of those beside a single file."""
    reader = Reader(guess.reader.options._replace(shape=None))
    files = neighbours(source, reader.options)
    known = {*guess.reader.arrays, *(spare for spare, _ in twins.spares(files))}
    others = [file for file in files if file not in known and file.kind in (Kind.SIDE, Kind.NOTES)]
    for file in others[:_MOST_FILES_READ]:
        if is_cheap_to_read([file]) and not (source.file and file.entry.is_remote):
            with suppress(MnistStoreError):
                reader.read(file, is_side_table=True)
    tables = (*guess.reader.arrays.values(), *reader.arrays.values())
    return [
        array
        for table in tables
        for array in table
        if array.address not in loaded.files.used
        and array.address not in guess.redundant
        and array.is_vector
        and not (array.is_id or excuses.is_blank(array) or excuses.is_log(table))
    ]


def _call(array: FoundArray, name: str, spec: Spec) -> Advice:
    return advice("If those are the labels", labels=_for_split(array.address, name, spec))


def _for_split(address: str, name: str, spec: Spec) -> object:
    """As `labels=` must give it, so that the other splits keep theirs."""
    if len(spec.splits) == 1:
        return address
    others = {key: split.labels[0] for key, split in spec.splits.items() if len(split.labels) == 1}
    return others | {name: address}


def _in_file_names(name: str, spec: Spec, loaded: Loaded) -> Iterator[Notice]:
    """A part of the pictures' names that takes a few values, each several times."""
    paths = loaded.pictures.kept[name]
    sample = [path.rpartition("/")[2] for path in paths[:: max(1, len(paths) // _SAMPLED_NAMES)]]
    found = []
    for pattern in _patterns(sample[0]):
        matches = [re.search(pattern, file) for file in sample]
        values = {match[1] for match in matches if match}
        if all(matches) and 1 < len(values) <= min(_MOST_CLASSES_IN_NAMES, len(sample) / 2):
            found.append((len(values), pattern, sorted(values)))
    if not found:
        return
    _, pattern, shown = min(found, key=lambda one: one[0])
    labels = _for_split(specs.NAME_PREFIX + pattern, name, spec)
    yield notice(
        f"The {name!r} pictures of {loaded.pictures.source} have no labels, but their names hold "
        f"{listed(shown, 6)}.",
        advice("If those are the labels", labels=labels),
        _NO_LABELS,
    )


def _patterns(file_name: str) -> Iterator[str]:
    """A regular expression for each run of letters or of digits, as it lies in this name.

    They have no backslashes, which Python and a shell would each want written in their own way.
    """
    runs = _PIECE.findall(file_name.rpartition(".")[0])
    digits = [run for run in runs if run.isdecimal()]
    for count in range(len(runs) - len(digits)):
        yield "^[^A-Za-z]*" + "[A-Za-z]+[^A-Za-z]+" * count + "([A-Za-z]+)(?=.*[.])"
    for count in range(len(digits)):
        yield "^[^0-9]*" + "[0-9]+[^0-9]+" * count + "([0-9]+)"
