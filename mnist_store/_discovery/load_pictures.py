"""The part of loading that is particular to files of pictures: their order, labels and pixels."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from mnist_store._base.advice import ChoiceError, Notice, advice
from mnist_store._base.errors import FormatError
from mnist_store._base.text import counted, listed
from mnist_store._discovery import class_names, join, picture_sets
from mnist_store._discovery.arrays import FoundArray
from mnist_store._discovery.picture_sets import PictureSet, Run, pictures_at
from mnist_store._discovery.source import Source
from mnist_store._discovery.spec_files import SpecFiles
from mnist_store._formats import spec as specs
from mnist_store._formats.pictures.decoder import PictureForm
from mnist_store._formats.pictures.folders import number_classes
from mnist_store._formats.pictures.reader import decode_groups
from mnist_store._formats.spec import Parts, Spec
from mnist_store._rows.base import TEXT, Array, Indices, Rows
from mnist_store._rows.composition import subset
from mnist_store._rows.memory import ArrayRows
from mnist_store._table.table import IMAGES, LABELS
from mnist_store._transforms.labels import narrowest


def picture_sets_of(spec: Spec, source: Source, names: list[str]) -> dict[str, PictureSet]:
    """The images of these splits.

    A folder holds all below it, except masks, another split's folder, and what the spec ignores.
    """
    folders = source.listing.pictures
    masks = {
        path
        for name in names
        for column, parts in spec.splits[name].columns().items()
        if column != IMAGES and not specs.is_of_pictures(parts[0])
        for path in pictures_at(folders, parts).paths()
    }
    sets = {}
    for name in names:
        own = spec.splits[name].images
        others = [part for other in names for part in spec.splits[other].images if part not in own]
        excluded = {*others, *spec.ignored}
        runs = [run for run in pictures_at(folders, own).runs if not _is_excluded(run, excluded)]
        sets[name] = PictureSet(runs).without(masks | _ignored_pictures(spec, runs))
    return sets


def _is_excluded(run: Run, addresses: set[str]) -> bool:
    """Whether one of them lies between the run's own address and its folder."""
    outer = picture_sets.enclosing(run.folder.address)
    return any(len(address) >= len(run.base) and address in addresses for address in outer)


def _ignored_pictures(spec: Spec, runs: list[Run]) -> set[str]:
    folders = {run.folder.address for run in runs}
    return {path for path in spec.ignored if path.rpartition("/")[0] in folders}


class PictureSplits:
    """Those splits of a spec whose images are files of pictures."""

    def __init__(self, spec: Spec, source: Source, files: SpecFiles) -> None:
        self._spec, self._files = spec, files
        self.folders, self.source = source.listing.pictures, source.path
        names = [
            n for n, split in spec.splits.items() if all(map(files.are_pictures, split.images))
        ]
        self.sets = picture_sets_of(spec, source, names)
        for name in names:
            if not self.sets[name]:
                raise spec.error(f"splits.{name}.images", "all of its pictures are left out.")
        self._numbers, self._classes = self._number_classes()
        self.paths = {
            name: found.in_order(self._label_address(name), self._numbers)
            for name, found in self.sets.items()
        }
        """By split, all its pictures in order, before any is left out."""
        self.kept: dict[str, list[str]] = {}
        """By split, the pictures that are its rows."""
        self.masks: dict[tuple[str, str], list[str]] = {}
        """By split and column, the masks of those."""
        self.left_out: list[str] = []
        self.notices: list[Notice] = []
        self._pixels: dict[tuple[str, str], Rows] = {}
        self._file_names: dict[tuple[str, ...], join.FileNames] = {}

    def gives(self, parts: Parts) -> bool:
        """Whether a column comes from pictures or their paths, and not from an array."""
        return specs.is_of_pictures(parts[0]) or all(map(self._files.are_pictures, parts))

    def classes(self, split: str) -> dict[int, str] | None:
        return self._classes if self._label_address(split) else None

    def location(self, path: str) -> str:
        folder, _, name = path.rpartition("/")
        return str(self.folders[folder].entry(name))

    def join(self, split: str, file: str, key: FoundArray, table: list[FoundArray]) -> Indices:
        if self._spec.splits[split].joins[file].to != (specs.PATH,):
            raise self._spec.error(f"splits.{split}.join", "pictures are joined 'to' their 'path'.")
        splits = tuple(name for name in self.paths if file in self._spec.splits[name].joins)
        if splits not in self._file_names:
            self._file_names[splits] = join.FileNames({name: self.paths[name] for name in splits})
        return self._file_names[splits].join(key, table)[split]

    def leave_out(self, split: str, rows: Indices) -> list[str]:
        paths = [self.paths[split][row] for row in rows.tolist()]
        self.left_out += paths
        return paths

    def decode(self, chosen: dict[str, Indices | None]) -> dict[str, Indices | None]:
        """Decodes the chosen rows of each split. Returns those that remain, of all splits."""
        chosen = dict(chosen)
        for split in self.paths:
            chosen[split] = self._with_labels(split, chosen[split])
            self._keep(split, chosen[split])
        form = PictureForm(
            self._spec.channels, self._spec.size, self._spec.fit, self._spec.skip_bad
        )
        groups = {(split, IMAGES): paths for split, paths in self.kept.items()}
        unreadable = self._decode(groups, form)
        for column in dict.fromkeys(column for _, column in self.masks):
            masks = {key: paths for key, paths in self.masks.items() if key[1] == column}
            unreadable |= self._decode(masks, form._replace(channels=None, are_masks=True))
            groups |= masks
        if not unreadable:
            return chosen
        for split in self.paths:
            own = {key: paths for key, paths in groups.items() if key[0] == split}
            chosen[split] = self._without_unreadable(split, chosen[split], own, unreadable)
            self._keep(split, chosen[split])
        return chosen

    def columns(self, split: str, kept: Indices | None) -> dict[str, Rows]:
        columns = {column: rows for (name, column), rows in self._pixels.items() if name == split}
        for column, (address, *_) in self._spec.splits[split].columns().items():
            if column == IMAGES or not specs.is_of_pictures(address):
                continue
            if column == LABELS and address != specs.PATH:
                labels = self._numbers_of_paths[split][slice(None) if kept is None else kept]
                dtype = narrowest(0, max(self._numbers.values()))
                columns[column] = ArrayRows(labels.astype(dtype))
            elif address == specs.PATH:
                columns[column] = _as_texts(self.kept[split])
            else:
                titles = self.sets[split].titles(address)
                columns[column] = _as_texts([titles[path] for path in self.kept[split]])
        return columns

    def _label_address(self, split: str) -> str | None:
        """The address of a split's labels, if they are a part of each picture's path."""
        labels = self._spec.splits[split].labels
        is_in_path = labels and specs.is_of_pictures(labels[0]) and labels[0] != specs.PATH
        return labels[0] if is_in_path else None

    def _number_classes(self) -> tuple[dict[str, int], dict[int, str]]:
        """The label of each folder or part of a name, alike in all splits, and the class names."""
        titles: set[str] = set()
        with_classes = []
        for name, found in self.sets.items():
            if address := self._label_address(name):
                titles |= found.distinct_titles(address)
                if self._spec.splits[name].classes is not None:
                    with_classes.append(name)
        numbers, classes = number_classes(sorted(titles))
        given = self._given_classes(with_classes[0], titles) if with_classes else None
        if given is None:
            return numbers, classes
        by_name = {name: label for label, name in given.items()}
        has_own_labels = all(map(_is_own, numbers.items()))
        if has_own_labels and not (titles <= by_name.keys() and len(by_name) == len(given)):
            return numbers, given
        if titles <= by_name.keys():
            return {title: by_name[title] for title in titles}, given
        unknown = listed(sorted(titles - by_name.keys()))
        key = self._key_of_classes(with_classes[0])
        raise self._spec.error(key, f"the pictures also have the classes {unknown}. Add them.")

    def _key_of_classes(self, split: str) -> str:
        return "classes" if "classes" in self._spec.as_json() else f"splits.{split}.classes"

    def _given_classes(self, split: str, titles: set[str]) -> dict[int, str] | None:
        classes = self._spec.splits[split].classes
        if not isinstance(classes, str):
            return classes
        return class_names.read(self._files, classes, f"splits.{split}.classes", titles)

    @cached_property
    def _numbers_of_paths(self) -> dict[str, Array]:
        """By split, each picture's label, or -1."""
        found = {}
        for split, pictures in self.sets.items():
            address = self._label_address(split)
            if address is None:
                continue
            if address.startswith(specs.NAME_PREFIX):
                titles = pictures.titles(address)
                numbers = [self._numbers.get(titles[path], -1) for path in self.paths[split]]
                found[split] = np.array(numbers, np.int64)
            else:  # the pictures are in the order of their folders' labels
                runs = pictures.runs
                numbers = [
                    self._numbers.get(picture_sets.folder_title(r, address), -1) for r in runs
                ]
                found[split] = np.sort(np.repeat(numbers, [len(run.names) for run in runs]))
        return found

    def _with_labels(self, split: str, rows: Indices | None) -> Indices | None:
        """Without the pictures that lack a class or a mask, which only `skip_bad` allows."""
        paths = self.paths[split]
        for lacks, error in self._gaps(split):
            every = np.arange(len(paths)) if rows is None else rows
            if not lacks[every].any():
                continue
            lost = every[lacks[every]]
            can_skip = len(lost) < len(every)
            if not (self._spec.skip_bad and can_skip):
                others = f" So do {counted(len(lost) - 1, 'other')}." if len(lost) > 1 else ""
                calls = [advice("To leave those out", skip_bad=True)] if can_skip else []
                calls.append(advice("To read all without labels", labels=False))
                raise ChoiceError(f"{self.location(paths[lost[0]])} {error}{others}", *calls)
            self.leave_out(split, lost)
            rows = every[~lacks[every]]
        return rows

    def _gaps(self, split: str) -> Iterator[tuple[Array, str]]:
        """Which pictures lack a value, and what is said of the first."""
        address = self._label_address(split)
        if address and address.startswith(specs.NAME_PREFIX):
            yield self._numbers_of_paths[split] < 0, f"has a name that {address!r} does not match."
        elif address:
            problem = "lies beside the class folders, not in one, and so has no class."
            yield self._numbers_of_paths[split] < 0, problem
        for (name, _), masks in self._masks_by_picture.items():
            if name == split:
                lacks = np.array([path not in masks for path in self.paths[split]])
                yield lacks, "has no mask of the same name."

    @cached_property
    def _masks_by_picture(self) -> dict[tuple[str, str], dict[str, str]]:
        """By split and column."""
        return {
            (split, column): picture_sets.mask_of_each(found, pictures_at(self.folders, parts))
            for split, found in self.sets.items()
            for column, parts in self._spec.splits[split].columns().items()
            if column != IMAGES and self.gives(parts) and not specs.is_of_pictures(parts[0])
        }

    def _keep(self, split: str, rows: Indices | None) -> None:
        paths = self.paths[split]
        self.kept[split] = paths if rows is None else [paths[row] for row in rows.tolist()]
        for (name, column), masks in self._masks_by_picture.items():
            if name == split:
                self.masks[split, column] = [masks[path] for path in self.kept[split]]

    def _decode(self, groups: dict[tuple[str, str], list[str]], form: PictureForm) -> set[str]:
        """Returns the paths that `skip_bad` has left out."""
        if not groups:
            return set()
        parts = [self._spec.splits[split].columns()[column] for split, column in groups]
        runs = (run for addresses in parts for run in pictures_at(self.folders, addresses).runs)
        folders = {run.folder.address: run.folder for run in runs}
        choice = [(split.images, split.labels) for split in self._spec.splits.values()], parts
        decoded = decode_groups(self.source, choice, list(groups.values()), folders, form)
        for (split, column), rows in zip(groups, decoded.arrays, strict=True):
            if rows is None:
                path, why = next(iter(decoded.skipped.items()))
                raise FormatError(
                    f"no picture of the {split!r} split can be read, {self.location(path)} "
                    f"as {why}."
                )
            self._pixels[split, column] = rows
        self.notices += decoded.notices
        return set(decoded.skipped)

    def _without_unreadable(
        self,
        split: str,
        rows: Indices | None,
        groups: dict[tuple[str, str], list[str]],
        unreadable: set[str],
    ) -> Indices:
        """A row goes if its picture or any of its masks cannot be read."""
        every = np.arange(len(self.paths[split])) if rows is None else rows
        were_read = {
            key: np.array([path not in unreadable for path in paths])
            for key, paths in groups.items()
        }
        is_whole = np.logical_and.reduce(list(were_read.values()))
        for key, was_read in were_read.items():
            if not is_whole[was_read].all():
                self._pixels[key] = subset(self._pixels[key], np.flatnonzero(is_whole[was_read]))
        self.leave_out(split, every[~is_whole])
        return np.asarray(every[is_whole])


def _is_own(title_and_label: tuple[str, int]) -> bool:
    """Whether a folder's name holds its label, as `7` and `7-Sneaker` do."""
    title, label = title_and_label
    number = title.partition("-")[0]
    return number.isdecimal() and int(number) == label


def _as_texts(texts: list[str]) -> Rows:
    try:
        return ArrayRows(np.array(texts, TEXT))
    except UnicodeEncodeError:  # a file's name may hold any bytes
        spelled = [text.encode(errors="backslashreplace").decode() for text in texts]
        return ArrayRows(np.array(spelled, TEXT))
