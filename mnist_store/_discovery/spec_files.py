"""Finding and reading the files that a spec names."""

from collections.abc import Iterator
from typing import Any

from mnist_store._base.errors import FormatError
from mnist_store._base.text import listed, nearest
from mnist_store._discovery.arrays import FoundArray, Reader
from mnist_store._discovery.file_types import identified
from mnist_store._discovery.picture_sets import addresses_of, pictures_at
from mnist_store._discovery.source import Source
from mnist_store._formats import class_lists, columns, names, registry
from mnist_store._formats import spec as specs
from mnist_store._formats.base import File, Kind
from mnist_store._formats.spec import Spec, SplitSpec
from mnist_store._formats.unsupported import UnknownFileError
from mnist_store._storage.entry import Entry
from mnist_store._table.table import IMAGES, LABELS


class SpecFiles:
    """The file and the array at each of a spec's addresses."""

    def __init__(self, spec: Spec, source: Source, reader: Reader) -> None:
        self._spec, self._source, self.reader = spec, source, reader
        known = (*source.listing.files, *reader.named, *reader.arrays)
        self._files = {file.address: file for file in known}
        self._options: dict[File, dict[str, Any]] = {}
        """What the spec tells each file's format."""
        self.used: set[str] = set()
        """The address of every array that was asked for."""
        for name, split in spec.splits.items():
            if isinstance(split.classes, str):
                self._take_as_class_list(split.classes)
            has_pictures = any(map(self.are_pictures, split.images))
            for key, address in self._array_addresses(split, has_pictures):
                file, array = self.locate(address, f"splits.{name}.{key}")
                if key == IMAGES and has_pictures:
                    problem = f"{address!r} is an array, and cannot follow files of pictures."
                    raise spec.error(f"splits.{name}.{key}", f"{problem} Give it its own split.")
                self._note(file, array, key, split)

    @property
    def files(self) -> list[File]:
        return list(self._options)

    def are_pictures(self, address: str) -> bool:
        """Whether an address names files of pictures, and no array."""
        folders = self._source.listing.pictures
        return address not in self._files and bool(pictures_at(folders, (address,)))

    def locate(self, address: str, key: str) -> tuple[File, str]:
        """The file of an address, and what it names there. `key` is its place in the spec."""
        cuts = [n for n, letter in enumerate(f"{address}:") if letter == ":"]
        for find in (self._files.get, self._unlisted):
            for cut in reversed(cuts):
                if file := find(address[:cut]):
                    return file, address[cut + 1 :]
        only = self._files.get("") or self._source.file
        if only is not None and not names.is_file_name(address.partition(":")[0]):
            return only, address
        listing = self._source.listing
        for unread in listing.unread:
            if unread.error and address.partition(":")[0] == unread.address:
                raise unread.error
        if specs.is_of_pictures(address):
            problem = f"{address!r} is for the labels or a field of picture files only."
            raise self._spec.error(key, f"{problem} Name an array or a folder here.")
        known = [*self._files, *addresses_of(listing.pictures)]
        hint = nearest(address.partition(":")[0], known) or f"It has {listed(known)}."
        raise self._spec.error(key, f"{self._source.path} has nothing at {address!r}. {hint}")

    def array(self, address: str, key: str) -> FoundArray:
        file, name = self.locate(address, key)
        arrays = self.table(file)
        role = key.rpartition(".")[2]
        found = [array for array in arrays if array.array == name]
        found = found or [array for array in arrays if name in (array.key, array.title)]
        if not found and (not name or role in self.reader.contents[file].answers):
            found = [array for array in arrays if array.name.role == role]
            found = found or (arrays if not name else [])
        if len(found) == 1:
            self.used.add(found[0].address)
            return found[0]
        if why := self.reader.contents[file].unread.get(name):
            raise self._spec.error(key, f"{address!r} is not read: {why}.")
        known = [array.address for array in arrays]
        hint = nearest(address, known) or f"It has {listed(known)}."
        raise self._spec.error(key, f"{address!r} names no single array of {file}. {hint}")

    def class_list(self, address: str, key: str) -> FoundArray:
        array = self.array(address, key)
        if not array.is_vector:
            raise self._spec.error(key, f"{array.where} is not a list with one name a class.")
        return array

    def table(self, file: File) -> list[FoundArray]:
        """All arrays of a file. One that was read in order to guess the spec is not read again."""
        options = self._options[file]
        contents = self.reader.contents.get(file)
        if contents is None:
            return self.reader.read(file, **options)
        # A format checks the column that it is told to be the labels, and narrows its type.
        is_other_column = contents.roles.get(options[LABELS]) not in (None, LABELS)
        if is_other_column and not file.format.is_lazy:
            return self.reader.read(file, **options)
        return self.reader.arrays[file]

    def _array_addresses(self, split: SplitSpec, has_pictures: bool) -> Iterator[tuple[str, str]]:
        for key, address in split.addresses():
            is_from_paths = key != IMAGES and specs.is_of_pictures(address)
            if not (has_pictures and (is_from_paths or self.are_pictures(address))):
                yield key, address

    def _note(self, file: File, array: str, key: str, split: SplitSpec) -> None:
        options = self._options.setdefault(file, {LABELS: False, "is_side_table": True})
        if file.kind.may_be_images and file.name.role != LABELS:
            options["is_side_table"] = False
        if key == IMAGES:
            options |= {"is_side_table": False, "shape": split.shape}
            if array not in ("", IMAGES):
                options[IMAGES] = int(array) if array in ("0", "1") else array
        may_have_gaps = self._spec.skip_bad and file.address in split.joins
        if key == LABELS and not (may_have_gaps and array != LABELS):
            options[LABELS] = array or None
        elif options[LABELS] is False and (array == LABELS or (key == IMAGES and split.labels)):
            options[LABELS] = None

    def _take_as_class_list(self, address: str) -> None:
        """A text file that a spec gives as `classes` has a name on each line, whatever its name."""
        listed_file = self._files.get(address)
        if listed_file and listed_file.format is not registry.GUESS:
            return
        if listed_file:
            entry: Entry | None = listed_file.entry
        else:
            entry = self._source.listing.members.get(address) or self._entry_at(address)
        if entry is not None and _is_plain_text(entry):
            name = names.parse(entry.name)
            self._files[address] = File(entry, address, name, class_lists.FORMAT, kind=Kind.SIDE)

    def _entry_at(self, address: str) -> Entry | None:
        root = self._source.listing.root
        if not address or (not root.is_remote and root.is_file()):
            return None
        if root.is_remote and self._source.file is not None and "." not in address:
            return None
        entry = root.child(address)
        return entry if entry.is_file() else None

    def _unlisted(self, address: str) -> File | None:
        """The scan passes some files by, and cannot list every server's."""
        entry = self._entry_at(address)
        if entry is None:
            return None
        options = self.reader.options._replace(format=None)
        file = identified(entry, address, names.parse(entry.name), options)
        if file is not None and file.kind is Kind.NOTHING:
            raise FormatError(f"{file} holds no data, yet {self._spec.where} names it.")
        if file is not None:
            self._files[address] = file
        return file


def _is_plain_text(entry: Entry) -> bool:
    """Unlike another format, JSON, or a table, which shows by its suffix or by its header."""
    if entry.name.lower().endswith((*registry.GUESS.suffixes, ".json", ".jsonl")):
        return False
    head, packed = entry.head()
    first_line = head.decode("utf-8-sig", "replace").partition("\n")[0].strip()
    try:
        format = registry.by_head(entry, head, packed)
    except UnknownFileError:
        return b"\0" not in head
    return format is registry.GUESS and not columns.is_label(first_line)
