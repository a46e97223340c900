"""A dataset with an array for each class, as QuickDraw has."""

import os
import re
from typing import NamedTuple

from mnist_store._base.errors import FormatError
from mnist_store._formats import names
from mnist_store._formats.base import File, Format
from mnist_store._formats.contents import Contents, Layout, OpenOptions, usual_layout
from mnist_store._formats.pictures import folders
from mnist_store._rows.base import Rows
from mnist_store._rows.composition import joined
from mnist_store._rows.deferred import chosen_rows
from mnist_store._rows.memory import Repeated
from mnist_store._storage.entry import Entry
from mnist_store._table.table import IMAGES, LABELS
from mnist_store._transforms.labels import narrowest

_SUFFIXES = re.compile(r"(\.[a-z]\w{0,6})+$")
_SPLIT_WORD = re.compile(rf"(?i)[_. -]?(?<![a-z])({'|'.join(names.SPLITS)})(?![a-z])[_. -]?")


class _Part(NamedTuple):
    file: File
    title: str
    rows: Rows
    layout: Layout


def _gather(files: list[File], source: str, options: OpenOptions) -> list[File]:
    """Only the caller can know that the files' names are classes."""
    members = [f for f in files if f.kind.may_be_images and not f.members]
    if options.format != FORMAT.name or not members:
        return files
    whole = File(Entry(source), "", names.Name(), FORMAT, members=tuple(members))
    return [whole, *(file for file in files if file not in whole.members)]


def _claim(whole: File, options: OpenOptions) -> Contents:
    """Each array is one class, named by its file or its key."""
    parts = []
    for file in whole.members:
        found = file.format.claim(file, options)
        for key, rows in found.arrays.items():
            title = key if len(found.arrays) > 1 else _SUFFIXES.sub("", file.entry.name)
            layout = found.layouts.get(key) or usual_layout(rows.shape[1:])
            parts.append(_Part(file, title, chosen_rows(rows), layout))
    in_names, titles = _splits_in([part.title for part in parts])
    titles = _without_shared_words(titles)
    numbers, classes = folders.number_classes(sorted(set(titles)))
    dtype = narrowest(0, max(numbers.values()))
    splits: dict[str, list[tuple[int, Rows]]] = {}
    for part, title, split in zip(parts, titles, in_names, strict=True):
        _check_alike(part, parts[0])
        folder = os.path.dirname(part.file.address)
        split = split or names.parse(folder).split or "train"
        splits.setdefault(split, []).append((numbers[title], part.rows))
    contents = Contents()
    for split, members in splits.items():
        members.sort(key=lambda member: member[0])
        images = joined([rows for _, rows in members])
        labels = joined([Repeated(dtype.type(number), len(rows)) for number, rows in members])
        contents.add(f"{split}/{IMAGES}", images, split, IMAGES)
        contents.add(f"{split}/{LABELS}", labels, split, LABELS)
        contents.classes[f"{split}/{LABELS}"] = classes
        contents.layouts[f"{split}/{IMAGES}"] = parts[0].layout
    return contents


def _check_alike(part: _Part, first: _Part) -> None:
    rows, model = part.rows, first.rows
    if (rows.shape[1:], rows.dtype) != (model.shape[1:], model.dtype) or len(rows.shape) < 2:
        raise FormatError(
            f"{part.file} holds {rows.dtype} {rows.shape}, and each class needs images like "
            f"the {model.dtype} {model.shape} of {first.file}. Open a folder of only those."
        )


def _splits_in(titles: list[str]) -> tuple[list[str], list[str]]:
    """Split and class of `train0` and `test0`. All must have both, as "train" is a class too."""
    found = [_SPLIT_WORD.split(title, maxsplit=1) for title in titles]
    if not all(len(parts) == 3 and parts[0] + parts[2] for parts in found):
        return [""] * len(titles), titles
    splits = [names.SPLITS[split.lower()] for _, split, _ in found]
    return splits, [before + after for before, _, after in found]


def _without_shared_words(titles: list[str]) -> list[str]:
    """`full_numpy_bitmap_cat` and `full_numpy_bitmap_dog` are `cat` and `dog`."""
    if len(set(titles)) < 2:
        return titles
    start = re.sub(r"[^_. -]*$", "", os.path.commonprefix(titles))
    backwards = [title[len(start) :][::-1] for title in titles]
    end = re.sub(r"[^_. -]*$", "", os.path.commonprefix(backwards))
    return [title[len(start) : len(title) - len(end)] or title for title in titles]


FORMAT = Format("class-files", _claim, gather=_gather)
