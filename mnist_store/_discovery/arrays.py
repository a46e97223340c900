"""The arrays in a source's files, each with its address and with what its name says."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mnist_store._base.checks import square_side
from mnist_store._base.errors import FormatError
from mnist_store._formats import columns, names
from mnist_store._formats.base import File, Kind
from mnist_store._formats.contents import FIELD, ROW_NUMBER, Contents, OpenOptions
from mnist_store._formats.names import Name
from mnist_store._formats.spec import Parts
from mnist_store._rows.base import Array, Indices, Rows
from mnist_store._rows.composition import joined
from mnist_store._rows.deferred import Deferred, chosen_rows
from mnist_store._table.table import IMAGES, LABELS

# A file that must be parsed to be listed, and is not surely needed, is parsed only up to this size.
_MOST_PARSED_BYTES = 32 * 2**20


@dataclass(frozen=True, eq=False)
class FoundArray:
    """One array of a file, or the same array of several files."""

    file: File
    contents: Contents
    key: str
    rows: Rows
    name: Name
    """What its folders, its file and its key say together."""
    title: str
    """What it is called as a field, and in an option."""
    is_given: bool = False
    """Whether an option named it for its role."""
    given_split: str | None = None
    parts: tuple["FoundArray", ...] = ()

    @property
    def array(self) -> str:
        """Its name within its file."""
        return self.contents.titles.get(LABELS, LABELS) if self.key == LABELS else self.key

    @property
    def where(self) -> str:
        return f"{self.file}:{self.array}" if self.key else str(self.file)

    @property
    def address(self) -> str:
        return address_in(self.file, self.array)

    @property
    def addresses(self) -> Parts:
        return tuple(part.address for part in self.originals())

    @property
    def field_addresses(self) -> Parts:
        """A column that its format took for the labels goes by that key, to be read so again."""
        return tuple(address_in(part.file, part.key) for part in self.originals())

    @property
    def has_stated_role(self) -> bool:
        """Whether its file says what it is, so that its name need not."""
        return self.key in self.contents.roles

    @property
    def is_vector(self) -> bool:
        return self.rows.shape[1:] in ((), (1,))

    @property
    def is_id(self) -> bool:
        is_named = self.name.role in (None, FIELD) and columns.is_identifier(self.title)
        return len(self.rows.shape) == 1 and (is_named or self.name.role == ROW_NUMBER)

    @property
    def classes(self) -> dict[int, str] | None:
        return self.contents.classes.get(self.key)

    def as_class_list(self) -> dict[int, str]:
        names = self.rows.span(0, len(self.rows)).tolist()
        return self.classes or dict(enumerate(map(str, names)))

    def originals(self) -> list["FoundArray"]:
        """As the files gave it."""
        return [original for part in self.parts for original in part.originals()] or [self]

    def with_role(self, role: str, **changes: Any) -> "FoundArray":
        name = self.name._replace(role=role)
        return replace(self, name=name, parts=self.parts or (self,), **changes)


class Column(NamedTuple):
    """An array, matched to some images."""

    array: FoundArray
    places: Indices | None = None
    """For each of the images its row, or -1. `None` if they are in the same order."""

    @property
    def is_whole(self) -> bool:
        return self.places is None or bool((self.places >= 0).all())

    def at(self, rows: Indices) -> "Column":
        return Column(self.array, rows if self.places is None else self.places[rows])

    def values(self) -> Array:
        """Where an image has no row, the first row stands in."""
        rows = self.array.rows
        return rows.span(0, len(rows)) if self.places is None else rows.take(self.places.clip(0))

    def rows(self) -> Rows:
        return chosen_rows(self.array.rows, self.places)


class Reader:
    """Reads files, and keeps what they hold."""

    def __init__(self, options: OpenOptions, dataset: Name | None = None) -> None:
        self.options = options
        self.contents: dict[File, Contents] = {}
        self.arrays: dict[File, list[FoundArray]] = {}
        self.failures: dict[File, Exception] = {}
        self.named: list[File] = []
        """Files that the caller has named, which the listing may lack."""
        self.versions: dict[File, str] = {}
        """From before each was read."""
        self._stem = dataset.stem if dataset else frozenset()

    def read(self, file: File, **options: Any) -> list[FoundArray]:
        """`options` are those of `open`, as far as they are meant for this file."""
        if file.problem:
            raise file.problem
        if file.head:
            self.versions.setdefault(file, file.entry.version())
        options = {IMAGES: None, LABELS: None} | options
        contents = self.contents[file] = file.format.claim(file, self.options._replace(**options))
        self.arrays[file] = [self._found(file, contents, key) for key in contents.arrays]
        return self.arrays[file]

    def _found(self, file: File, contents: Contents, key: str) -> FoundArray:
        role = contents.roles.get(key)
        title = contents.titles.get(key) or names.without_split(key)
        own_words = [word for word in file.name.words if word.lower() not in self._stem]
        is_untitled = file.kind is not Kind.BUNDLE and title.startswith((LABELS, "column"))
        if not key or (is_untitled and own_words):
            title = "_".join([*own_words, *filter(None, [file.name.role])]) or title or "data"
        is_side_table = not file.kind.may_be_images and IMAGES not in contents.arrays
        is_called_labels = contents.answers or file.name.role == LABELS or columns.is_label(title)
        if role == LABELS and is_side_table and not is_called_labels:
            role = FIELD  # a table's only column need not be its labels
        name = names.parse(key)
        if role is not None:
            words = names.parse(title).words if role == FIELD else ()
            name = Name(words, contents.splits.get(key), role)
        name = name.inside(file.name)._replace(part=file.name.part)
        is_given = role in (IMAGES, LABELS) and role in contents.answers
        return FoundArray(file, contents, key, contents.arrays[key], name, title, is_given)


def address_in(file: File, array: str) -> str:
    return ":".join(filter(None, (file.address, array)))


def is_cheap_to_read(files: Iterable[File]) -> bool:
    parsed = (file for file in files if not (file.format.is_lazy or file.problem))
    nbytes = sum(member.entry.size() for file in parsed for member in file.members or [file])
    return nbytes <= _MOST_PARSED_BYTES


def can_be_pictures(rows: Rows, shape: tuple[int, ...] | None = None) -> bool:
    """Unlike rows of text, or of a few numbers. `shape` is one that the caller has given."""
    if len(rows.shape) != 2:
        return len(rows.shape) > 2
    width = rows.shape[1]
    if shape is not None and width == np.prod(shape):
        return True
    return width >= 16 and any(square_side(width, channels) for channels in (1, 3))


def in_sequence(parts: Sequence[FoundArray]) -> FoundArray:
    """The same array of several files, as one."""
    first = parts[0]
    if len(parts) == 1:
        return first
    for part in parts[1:]:
        _check_follows(part, first)
    shape = (sum(len(part.rows) for part in parts), *first.rows.shape[1:])
    rows = Deferred(shape, first.rows.dtype, lambda: joined([chosen_rows(p.rows) for p in parts]))
    return replace(first, rows=rows, parts=tuple(parts))


def unlike_parts_error(file: File, first: File) -> FormatError:
    return FormatError(
        f"{file} cannot follow {first}: their columns, shapes or class names differ. For "
        "pictures, give all one form with size= and channels=."
    )


def _check_follows(part: FoundArray, first: FoundArray) -> None:
    def form(array: FoundArray) -> tuple[object, ...]:
        rows = array.rows
        are_float_pixels = rows.dtype.kind == "f" and len(rows.shape) > 1
        return rows.shape[1:], rows.is_text, are_float_pixels, array.classes

    if form(part) != form(first):
        raise unlike_parts_error(part.file, first.file)
    if part.contents.whites != first.contents.whites:
        raise FormatError(
            f"{part.file} cannot follow {first.file}: their pictures differ in bit depth. "
            "Save all with one depth, or open each file by its path."
        )


def by_position(array: FoundArray, count: int) -> Column | None:
    """The array, if it has a row for each of `count` images."""
    if len(array.rows) == count:
        return Column(array)
    if array.key in array.contents.headed and len(array.rows) == count + 1:
        return Column(array, np.arange(1, count + 1))
    return None


def stacked(columns: Sequence[Column]) -> Column:
    """Columns that are joined by id, each for some of the images, as one. The first row counts."""
    if len(columns) == 1:
        return columns[0]
    places, start = np.asarray(-1), 0
    for array, rows in columns:
        rows = np.arange(len(array.rows)) if rows is None else rows
        places = np.where((places < 0) & (rows >= 0), rows + start, places)
        start += len(array.rows)
    return Column(in_sequence([column.array for column in columns]), places)


def stated_classes(images: FoundArray | None, labels: FoundArray | None) -> dict[int, str] | None:
    """The class names that the files themselves hold."""
    if labels is not None and labels.classes:
        return labels.classes
    if images is None or (labels is not None and replaces_usual_labels(labels)):
        return None
    return images.classes


def replaces_usual_labels(labels: FoundArray) -> bool:
    """Whether these were chosen over other labels in their file, which its names are for."""
    labels = labels.originals()[0]
    title = labels.contents.titles.get(labels.key) or names.without_split(labels.key)
    if columns.is_label(title):
        return False
    others = (key for key in labels.contents.arrays if key != labels.key)
    titles = (labels.contents.titles.get(key) or names.without_split(key) for key in others)
    return any(map(columns.is_label, titles))
