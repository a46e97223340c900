"""What a source's pictures offer, by split: pixels, paths, and their folders as labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self

import numpy as np

from mnist_store import _cache as cache
from mnist_store._base.advice import ChoiceError, Doubt, advice, doubt
from mnist_store._base.progress import LONG_JOB_BYTES, Advance, progress_bar
from mnist_store._base.text import listed
from mnist_store._formats import names, sidecar
from mnist_store._formats.base import File
from mnist_store._formats.contents import FALLBACK, FILE_NAMES, Asked, Contents
from mnist_store._formats.imported import imported
from mnist_store._formats.pictures import folders
from mnist_store._formats.pictures.decoding import Decoder, Encoded
from mnist_store._formats.pictures.folders import Picture, Placed
from mnist_store._formats.spool import Spool
from mnist_store._ops.labels import narrowest
from mnist_store._rows.base import TEXT, Indices, Rows
from mnist_store._rows.deferred import Deferred
from mnist_store._rows.memory import ArrayRows
from mnist_store._storage import containers
from mnist_store._table.table import IMAGES, LABELS, PATH

_BY_FOLDER = "folder"


def claim(whole: File, asked: Asked) -> Contents:
    described = whole.found or sidecar.Sidecar()
    pictures = [Picture(file.address, file.entry) for file in whole.members]
    placed = folders.by_split(str(whole), pictures, set(described.splits))
    lone = folders.drop_false_classes(placed, asked.labels == _BY_FOLDER)
    depth = None if asked.labels == _BY_FOLDER else 1
    titles = {
        picture: "/".join(inner[:depth])
        for inside in placed.values()
        for picture, inner in inside.items()
        if inner and asked.labels is not False
    }
    numbers, classes = folders.number_classes(sorted(set(titles.values())))
    contents = Contents(is_as_written=True, answers=[LABELS] if depth is None and titles else [])
    for split, inside in placed.items():
        found = {titles.get(picture) for picture in inside}
        are_classes = None not in found and (len(numbers) > 1 or depth is None)
        labels = {p: numbers[titles[p]] if are_classes else 0 for p in inside}
        order = sorted(labels, key=lambda p: (labels[p], folders.natural(p.path), p.path))
        prefix = f"{split}/" if split else ""
        paths = [picture.path.encode(errors="backslashreplace").decode() for picture in order]
        contents.add(prefix + IMAGES, _Undecoded(str(whole), asked, order), split, IMAGES)
        contents.add(prefix + PATH, ArrayRows(np.array(paths, TEXT)), split, PATH)
        contents.roles[prefix + PATH] = FILE_NAMES
        contents.members[prefix + IMAGES] = [str(picture.entry) for picture in order]
        if found != {None}:
            rows = _labels(order, titles, numbers, is_confirmed=asked.labels == _BY_FOLDER)
            contents.add(prefix + _BY_FOLDER, rows, split, _BY_FOLDER)
            contents.roles[prefix + _BY_FOLDER] = LABELS if are_classes else FALLBACK
            contents.classes[prefix + _BY_FOLDER] = described.classes or classes
        if asked.labels is None:
            contents.doubts[prefix + _BY_FOLDER] = list(_doubts(numbers, inside))
        if len(numbers) > 1 or described.classes:
            contents.classes[prefix + IMAGES] = described.classes or classes
    if lone and asked.labels is None:
        text = f"The pictures in {listed(lone)} get no labels, as no other split has such a folder."
        contents.doubt(doubt(text, advice("If it is a class", labels=_BY_FOLDER)))
    return contents


def _labels(
    pictures: list[Picture], titles: dict[Picture, str], numbers: dict[str, int], is_confirmed: bool
) -> Rows:
    dtype = narrowest(0, max(numbers.values()))

    def load() -> Rows:
        roles = [name for name in numbers if names.is_plain_role(name) and len(name) > 2]
        if roles and not is_confirmed:
            raise ChoiceError(
                f"The folders {listed(numbers)} around {pictures[0].entry} would be the classes, "
                f"but {roles[0]!r} does not sound like one. If it holds the data, open it by its "
                "path.",
                advice("If they are classes", labels=_BY_FOLDER),
            )
        for loose in (picture for picture in pictures if picture not in titles):
            raise ChoiceError(
                f"{loose.entry} lies beside the class folders, so it has no class. Move it into "
                "one, or out of the dataset.",
                advice("To read all without labels", labels=False),
            )
        return ArrayRows(np.array([numbers[titles[picture]] for picture in pictures], dtype))

    return Deferred((len(pictures),), dtype, load)


def _doubts(numbers: dict[str, int], placed: Placed) -> Iterator[Doubt]:
    """About reading the folders as classes."""
    confirm = advice("To confirm that", labels=_BY_FOLDER)
    words = [name for name in numbers if not name.isdecimal()]
    moved = [name for name in numbers if name.isdecimal() and name != str(numbers[name])]
    if moved and 0 < 2 * len(words) < len(numbers):
        yield doubt(
            f"The folders {listed(words)} are not numbers like the others, so all are counted in "
            f"sorted order, and the folder {moved[-1]!r} gets the label {numbers[moved[-1]]}.",
            confirm,
        )
    inner = sorted(set(filter(None, placed.values())))
    if deep := [pair for pair in pairwise(inner) if pair[0][0] == pair[1][0]]:
        yield doubt(
            "The top folders are read as the classes, but they hold folders of their own, such "
            f"as {listed(map('/'.join, deep[0]))}. If the top ones are splits or datasets, open "
            "each by its path.",
            advice("If the inner ones are the classes", labels=_BY_FOLDER),
        )


@dataclass(frozen=True)
class _Source:
    """Groups of pictures, as one source for the cache. It pickles as their names."""

    path: str
    choice: object
    """The options that decided which pictures these are."""
    groups: Sequence[list[Picture]] = field(repr=False)

    def __str__(self) -> str:
        return self.path

    @property
    def location(self) -> str:
        return self.path

    def version(self) -> str:
        files = {p.entry.location: p.entry for group in self.groups for p in group}
        return cache.digest(repr((self.groups, [entry.version() for entry in files.values()])))


class _Undecoded(Deferred):
    """Only the pictures that a dataset keeps are decoded, and all of them to one form."""

    def __init__(self, path: str, asked: Asked, pictures: list[Picture]) -> None:
        self._path, self._asked, self._pictures = path, asked, pictures
        shape = (len(pictures), *(asked.size or (0, 0)))
        super().__init__(shape, np.uint8, lambda: self.load_together([(self, None)])[0])

    @classmethod
    def load_together(cls, wanted: Sequence[tuple[Self, Indices | None]]) -> list[Rows]:
        groups = [
            rows._pictures if chosen is None else [rows._pictures[n] for n in chosen]
            for rows, chosen in wanted
        ]
        first, _ = wanted[0]
        asked = first._asked
        source = _Source(first._path, (asked.name, asked.labels), groups)
        decoded = imported(source, _decode, asked.channels, asked.size)
        first.doubts = decoded.doubts.get("", ())
        return [decoded.arrays[str(number)] for number in range(len(groups))]


def _decode(
    source: _Source, spool: Spool, channels: int | None, size: tuple[int, int] | None
) -> None:
    decoder = Decoder(spool, channels, size)
    with containers.kept_open():
        total = sum(picture.entry.size() for group in source.groups for picture in group)
        with progress_bar(f"Decoding {source}", total, total >= LONG_JOB_BYTES // 8) as advance:
            for number, group in enumerate(source.groups):
                decoder.add(str(number), _encoded(group, advance))
    decoder.finish()


def _encoded(pictures: list[Picture], advance: Advance) -> Iterator[Encoded]:
    entries = [picture.entry for picture in pictures]
    for entry, data in zip(entries, entries[0].read_each(entries) if entries else (), strict=True):
        yield Encoded(str(entry), data)
        advance(len(data))
