"""Loading obeys a spec: a table for each of its splits. Nothing here is guessed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mnist_store._base.advice import Notice, advice, notice
from mnist_store._base.errors import FormatError
from mnist_store._base.text import counted, listed
from mnist_store._discovery import class_names, image_shape, join
from mnist_store._discovery.arrays import (
    Column,
    FoundArray,
    by_position,
    in_sequence,
    stacked,
    stated_classes,
)
from mnist_store._discovery.candidates import grouped
from mnist_store._discovery.load_pictures import PictureSplits
from mnist_store._discovery.pair import check_pair, count_error
from mnist_store._discovery.picture_sets import is_within
from mnist_store._discovery.source import Source
from mnist_store._discovery.spec_files import SpecFiles
from mnist_store._formats.base import File
from mnist_store._formats.contents import Layout
from mnist_store._formats.spec import Parts, RowFilter, Spec
from mnist_store._rows.base import TEXT, Array, Indices, Rows
from mnist_store._rows.memory import ArrayRows
from mnist_store._table.labels import distinct, with_labels
from mnist_store._table.table import IMAGES, LABELS, Table
from mnist_store._transforms.labels import narrowest


@dataclass
class Loaded:
    files: SpecFiles
    pictures: PictureSplits
    is_guessed: bool
    tables: dict[str, Table] = field(default_factory=dict)
    columns: dict[str, dict[str, Column]] = field(default_factory=dict)
    """By split, those of its columns that are arrays of files."""
    notices: list[Notice] = field(default_factory=list)


def load(spec: Spec, source: Source, files: SpecFiles, is_guessed: bool) -> Loaded:
    loaded = Loaded(files, PictureSplits(spec, source, files), is_guessed)
    splits = [_Split(name, spec, loaded) for name in spec.splits]
    loaded.notices += _rows_without_images(splits)
    for split in splits:
        split.choose_rows()
    kept = loaded.pictures.decode({split.name: split.kept for split in splits})
    listed_classes = _listed_classes(spec, splits, loaded)
    for split in splits:
        split.kept = kept[split.name]
        loaded.tables[split.name] = split.table(listed_classes.get(split.name))
    loaded.notices += loaded.pictures.notices
    loaded.tables = _with_one_kind_of_label(loaded.tables)
    return loaded


class _Split:
    """Builds one split's table from its addresses."""

    def __init__(self, name: str, spec: Spec, loaded: Loaded) -> None:
        self.name, self._loaded = name, loaded
        self._whole_spec, self._spec = spec, spec.splits[name]
        self._pictures = loaded.pictures if name in loaded.pictures.paths else None
        self._columns: dict[str, Column] = {}
        self.kept: Indices | None = None
        """The images that are rows of the split. `None` if all are."""
        if self._pictures:
            self._count = len(self._pictures.paths[name])
        else:
            self._columns[IMAGES] = Column(self._array(self._spec.images, IMAGES))
            self._count = len(self._columns[IMAGES].array.rows)
        self.joined = {file: self._join(file) for file in self._spec.joins}
        """By each joined file: its ids, matched to the images."""
        for column, parts in self._spec.columns().items():
            if column != IMAGES and not (self._pictures and self._pictures.gives(parts)):
                key = column if column == LABELS else f"fields.{column}"
                self._columns[column] = self._column(parts, key)

    def _key(self, key: str) -> str:
        return f"splits.{self.name}.{key}"

    def _error(self, key: str, problem: str) -> FormatError:
        return self._whole_spec.error(self._key(key), problem)

    @contextmanager
    def _naming(self, key: str) -> Iterator[None]:
        """An error says which key is at fault, if the spec is one that somebody can correct."""
        try:
            yield
        except FormatError as error:
            if self._loaded.is_guessed:
                raise
            raise self._error(key, str(error)) from None

    def _array(self, parts: Parts, key: str) -> FoundArray:
        arrays = [self._loaded.files.array(address, self._key(key)) for address in parts]
        with self._naming(key):
            return in_sequence(arrays)

    def _join(self, file: str) -> Column:
        sides = self._spec.joins[file]
        key = self._ids((sides.key,))
        self._check_join_applies(file, key)
        table = self._loaded.files.table(key.file)
        if self._pictures:
            return Column(key, self._pictures.join(self.name, file, key, table))
        ids = self._ids(sides.to)
        if len(ids.rows) != self._count:
            raise self._error("join", f"{ids.where} does not have one id for each image.")
        return Column(key, join.by_value(ids, key, table))

    def _ids(self, parts: Parts) -> FoundArray:
        ids = self._array(parts, "join")
        if not ids.is_vector:
            raise self._error(
                "join", f"{ids.where} has several values a row. Name a column of ids."
            )
        return ids

    def _check_join_applies(self, file: str, key: FoundArray) -> None:
        """Under a mistyped name, the table that was meant would be matched by position."""
        if any(is_within(address, [file]) for _, address in self._spec.addresses()):
            return
        self._loaded.files.locate(file, self._key("join"))
        if key.file.address not in self._spec.joins:
            problem = f"the split takes nothing from {file!r}. Name the file whose rows have ids."
            raise self._error("join", problem)

    def _column(self, parts: Parts, key: str) -> Column:
        arrays = [self._array((address,), key) for address in parts]
        if all(array.file.address in self.joined for array in arrays):
            return stacked([self._by_id(array, key) for array in arrays])
        with self._naming(key):
            array = in_sequence(arrays)
        if self._pictures:
            raise self._error(
                key,
                f"nothing ties the rows of {array.where} to the pictures, and they are never "
                "matched by order. Add its column of file names under 'join'.",
            )
        if column := by_position(array, self._count):
            return column
        if key == LABELS:
            raise self._error(key, count_error(self._columns[IMAGES].array, array).notice.text)
        rows = counted(len(array.rows), "row")
        raise self._error(key, f"{array.where} has {rows}, for {counted(self._count, 'image')}.")

    def _by_id(self, array: FoundArray, key: str) -> Column:
        ids, places = self.joined[array.file.address]
        if len(array.rows) != len(ids.rows):
            raise self._error(key, f"{array.where} and its ids, {ids.where}, differ in length.")
        return Column(array, places)

    def choose_rows(self) -> None:
        """Applies `only` and `except`, and leaves out the images that no table gives a label."""
        labels = self._columns.get(LABELS)
        may_lack_labels = labels and (labels.places is not None or self._whole_spec.skip_bad)
        if not (may_lack_labels or self._spec.only or self._spec.excepted):
            return  # opening then costs nothing for each row
        is_kept = np.ones(self._count, bool)
        if self._spec.only:
            is_kept &= self._meets(self._spec.only, "only")
        if self._spec.excepted:
            is_kept &= ~self._meets(self._spec.excepted, "except")
        if labels and labels.places is not None:
            if not (labels.places >= 0).any():
                raise self._error(LABELS, f"no row of {labels.array.file} names any image.")
            self._leave_out(is_kept, labels.places < 0, f"with no row in {labels.array.file}")
        if labels and self._whole_spec.skip_bad and labels.array.is_vector:
            is_gap = _are_gaps(labels.values().reshape(-1))
            self._leave_out(is_kept, is_gap, f"with no label in {labels.array.file}")
        if not is_kept.all():
            self.kept = np.flatnonzero(is_kept)

    def _meets(self, condition: RowFilter, key: str) -> Array:
        column = self._column(condition.column, key)
        if condition.values is None and column.array.file.address not in self.joined:
            raise self._error(key, f"{column.array.where} is not joined, so add the key 'values'.")
        meets = np.ones(self._count, bool) if column.places is None else column.places >= 0
        if condition.values is not None:
            texts = column.values().astype(TEXT).reshape(self._count, -1)[:, 0].tolist()
            meets &= np.fromiter(map(set(condition.values).__contains__, texts), bool, self._count)
        if key == "only" and not meets.any():
            raise self._error(key, f"{column.array.where} has this for no image.")
        return meets

    def _leave_out(self, is_kept: Array, is_lost: Array, why: str) -> None:
        lost = np.flatnonzero(is_kept & is_lost)
        if not len(lost):
            return
        is_kept[lost] = False
        names: list[Any]
        if self._pictures:
            names, file = self._pictures.leave_out(self.name, lost), self._pictures.source
        else:
            ids = next(iter(self._spec.joins.values())).to if self._spec.joins else None
            if ids:
                names = Column(self._array(ids, "join"), lost).values().tolist()
            else:
                names = lost.tolist()
            file = str(self._columns[IMAGES].array.file)
        if not self._whole_spec.skip_bad:
            text = f"Left out {counted(len(lost), 'image')} of {file} {why}: {listed(names[:100])}."
            calls = advice("To keep all", labels=False), advice("If that is right", skip_bad=True)
            self._loaded.notices.append(notice(text, *calls))

    @property
    def label_array(self) -> FoundArray | None:
        """`None` if it has no labels, or if they come from pictures."""
        return self._columns[LABELS].array if LABELS in self._columns else None

    def distinct_labels(self) -> set[Any]:
        """Of an array with one label a row. Without -1, which stands for no label."""
        labels = self.label_array
        return distinct(labels.rows) - {-1} if labels and labels.is_vector else set()

    def table(self, listed_classes: dict[int, str] | None) -> Table:
        """`listed_classes` are those of the list that its spec gives the address of."""
        kept = self.kept
        columns = {name: c if kept is None else c.at(kept) for name, c in self._columns.items()}
        self._loaded.columns[self.name] = columns
        rows = self._pictures.columns(self.name, kept) if self._pictures else {}
        for name, column in columns.items():
            if not column.is_whole:
                problem = f"{column.array.file} has no row for some of the images."
                raise self._error(f"fields.{name}", problem)
            rows[name] = column.rows()
        images = columns[IMAGES].array if IMAGES in columns else None
        labels = self.label_array
        if images is None:
            where, layout, channels = self._loaded.pictures.source, Layout(), None
        else:
            if not images.contents.is_as_written:
                with self._naming(IMAGES):
                    check_pair(images, labels)
            where, layout = images.where, images.contents.layouts.get(images.key, Layout())
            channels = images.contents.channels.get(images.key)
        if labels and self._whole_spec.skip_bad and labels.file.address in self.joined:
            rows[LABELS] = _as_labels(rows[LABELS])
        table = Table({IMAGES: rows[IMAGES]}, channels=self._spec.channel_axis or channels)
        try:
            table = table.with_columns({name: rows[name] for name in self._spec.fields})
            classes = self._classes(listed_classes, images, rows)
            table = with_labels(table, rows.get(LABELS), classes)
        except FormatError:
            raise
        except ValueError as error:
            raise FormatError(f"{where}: {error}") from None
        with self._naming("shape" if self._spec.shape else "order"):
            table = image_shape.arranged(table, layout, self._spec.shape, self._spec.order, where)
        is_decoded = images is None or images.key in images.contents.whites
        return self._resized(table, is_decoded)

    def _resized(self, table: Table, is_decoded: bool) -> Table:
        whole = self._whole_spec
        try:
            return image_shape.resized(
                table, whole.size, whole.fit, whole.channels, is_decoded=is_decoded
            )
        except ValueError as error:
            if self._loaded.is_guessed:
                raise
            given = [key for key in ("size", "channels") if getattr(whole, key) is not None]
            raise whole.error(" or ".join(given), str(error)) from None

    def _classes(
        self, from_list: dict[int, str] | None, images: FoundArray | None, rows: dict[str, Rows]
    ) -> dict[int, str] | None:
        if self._pictures and (numbered := self._pictures.classes(self.name)):
            return numbered
        given = self._spec.classes
        if isinstance(given, str):
            return from_list
        if given is not None:
            return given
        stated = stated_classes(images, self.label_array)
        is_text = LABELS in rows and rows[LABELS].is_text
        return None if is_text and distinct(rows[LABELS]) - {*(stated or {}).values()} else stated


def _listed_classes(spec: Spec, splits: list[_Split], loaded: Loaded) -> dict[str, dict[int, str]]:
    """By split, the names in the list that it gives the address of. Each list is numbered once."""
    by_address: dict[str, list[_Split]] = {}
    for split in splits:
        address = spec.splits[split.name].classes
        if isinstance(address, str) and not loaded.pictures.classes(split.name):
            by_address.setdefault(address, []).append(split)
    found: dict[str, dict[int, str]] = {}
    for address, sharing in by_address.items():
        used = {label for split in sharing for label in split.distinct_labels()}
        key = f"splits.{sharing[0].name}.classes"
        classes = class_names.read(loaded.files, address, key, used, loaded.is_guessed)
        found |= {split.name: classes for split in sharing}
    return found


def _are_gaps(values: Array) -> Array:
    """Empty texts, or NaN, which alone differs from itself."""
    return np.asarray(values == "" if values.dtype.kind == "T" else values != values)


def _as_labels(rows: Rows) -> Rows:
    """A column that may have gaps is read as a field, whose whole numbers are wide or floats."""
    if rows.is_text or not len(rows):
        return rows
    values = rows.span(0, len(rows))
    if not (np.isfinite(values).all() and (values % 1 == 0).all()):
        return rows
    return ArrayRows(values.astype(narrowest(int(values.min()), int(values.max()))))


def _rows_without_images(splits: list[_Split]) -> list[Notice]:
    """Of each joined table, the rows whose id matches no image in any split."""
    notices = []
    joins = (column for split in splits for column in split.joined.values())
    by_file: dict[File, list[Column]] = grouped(joins, lambda column: column.array.file)
    for file, columns in by_file.items():
        matched = [column.places for column in columns if column.places is not None]
        if len(matched) < len(columns):
            continue
        ids = join.values_of(columns[0].array.rows)
        used = {ids[row] for places in matched for row in places[places >= 0].tolist()}
        if spare := [value for value in ids if value not in used]:
            rows = counted(len(spare), "row")
            notices.append(notice(f"{file} has {rows} with no image: {listed(spare[:100])}."))
    return notices


def _with_one_kind_of_label(tables: dict[str, Table]) -> dict[str, Table]:
    """Where one split has the labels 1, 2 and x, another's 1 and 2 are such names too."""
    texts = (table.classes or {} for table in tables.values() if table.is_numbered_by_us)
    if not any(name.isdecimal() for classes in texts for name in classes.values()):
        return tables

    def as_text(table: Table) -> Table:
        rows = table.labels
        if rows is None or table.classes or rows.dtype.kind not in "iu" or len(rows.shape) > 1:
            return table
        return with_labels(table, ArrayRows(rows.span(0, len(rows)).astype(TEXT)))

    return {name: as_text(table) for name, table in tables.items()}
