"""A dataset with an array for each class, as QuickDraw has."""

import os
import re
from typing import NamedTuple

from mnist_store._base.errors import FormatError
from mnist_store._discovery.scan import Found
from mnist_store._formats import names
from mnist_store._formats.contents import Contents
from mnist_store._formats.pictures import folders
from mnist_store._ops.labels import narrowest
from mnist_store._rows.base import Rows
from mnist_store._rows.composing import joined
from mnist_store._rows.memory import Repeated
from mnist_store._table.table import IMAGES, LABELS

_SUFFIXES = re.compile(r"(\.[a-z]\w{0,6})+$")
_SPLIT_WORD = re.compile(rf"(?i)[_. -]?(?<![a-z])({'|'.join(names.SPLITS)})(?![a-z])[_. -]?")


class _Part(NamedTuple):
    found: Found
    title: str
    rows: Rows


def combined(read: list[tuple[Found, Contents]], path: str) -> Contents:
    """Each array is one class, named by its file or its key."""
    parts = [
        _Part(found, key if len(own.arrays) > 1 else _SUFFIXES.sub("", found.entry.name), rows)
        for found, own in read
        for key, rows in own.arrays.items()
    ]
    in_names, titles = _splits_in([part.title for part in parts])
    titles = _without_shared_words(titles)
    numbers, classes = folders.number_classes(sorted(set(titles)))
    dtype = narrowest(0, max(numbers.values()))
    splits: dict[str, list[tuple[int, Rows]]] = {}
    for part, title, split in zip(parts, titles, in_names, strict=True):
        _check_alike(part, parts[0])
        folder = os.path.dirname(str(part.found.entry).removeprefix(path))
        split = split or names.parse(folder).split or "train"
        splits.setdefault(split, []).append((numbers[title], part.rows))
    contents = Contents()
    for split, own in splits.items():
        own.sort(key=lambda part: part[0])
        images = joined([rows for _, rows in own])
        labels = joined([Repeated(dtype.type(number), len(rows)) for number, rows in own])
        contents.add_split(split, {IMAGES: images, LABELS: labels}, classes)
    return contents


def _check_alike(part: _Part, first: _Part) -> None:
    rows, model = part.rows, first.rows
    if (rows.shape[1:], rows.dtype) != (model.shape[1:], model.dtype) or len(rows.shape) < 2:
        raise FormatError(
            f"{part.found.entry} holds {rows.dtype} {rows.shape}, and each class needs images like "
            f"the {model.dtype} {model.shape} of {first.found.entry}. Open a folder of only those."
        )


def _splits_in(titles: list[str]) -> tuple[list[str], list[str]]:
    """Split and class of `train0` and `test0`. All must have both, as "train" is a class too."""
    found = [_SPLIT_WORD.split(title, maxsplit=1) for title in titles]
    if not all(len(own) == 3 and own[0] + own[2] for own in found):
        return [""] * len(titles), titles
    return [names.SPLITS[own[1].lower()] for own in found], [own[0] + own[2] for own in found]


def _without_shared_words(titles: list[str]) -> list[str]:
    """`full_numpy_bitmap_cat` and `full_numpy_bitmap_dog` are `cat` and `dog`."""
    if len(set(titles)) < 2:
        return titles
    start = re.sub(r"[^_. -]*$", "", os.path.commonprefix(titles))
    end = re.sub(
        r"[^_. -]*$", "", os.path.commonprefix([title[len(start) :][::-1] for title in titles])
    )
    return [title[len(start) : len(title) - len(end)] or title for title in titles]
