"""A dataset with an array for each class, as QuickDraw has."""

import os
import re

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


def combined(read: list[tuple[Found, Contents]], path: str) -> Contents:
    """Each array is one class, named by its file or its key. Only folders name splits here."""
    parts = [
        (
            found,
            key if len(own.arrays) > 1 else re.sub(r"(\.[a-z]\w{0,6})+$", "", found.entry.name),
            rows,
        )
        for found, own in read
        for key, rows in own.arrays.items()
    ]
    titles = _without_shared_words([title for _, title, _ in parts])
    numbers, classes = folders.number_classes(sorted(set(titles)))
    dtype = narrowest(0, max(numbers.values()))
    splits: dict[str, list[tuple[int, Rows]]] = {}
    for (found, _, rows), title in zip(parts, titles, strict=True):
        first = parts[0][2]
        if (rows.shape[1:], rows.dtype) != (first.shape[1:], first.dtype) or len(rows.shape) < 2:
            raise FormatError(
                f"{found.entry} holds {rows.dtype} {rows.shape}, and each class needs images like "
                f"the {first.dtype} {first.shape} of {parts[0][0].entry}. Open a folder of only "
                "those."
            )
        split = (
            names.parse(os.path.dirname(str(found.entry)).removeprefix(path)).split
            if str(found.entry) != path
            else None
        )
        splits.setdefault(split or "train", []).append((numbers[title], rows))
    contents = Contents()
    for split, own in splits.items():
        own.sort(key=lambda part: part[0])
        labels = [Repeated(dtype.type(number), len(rows)) for number, rows in own]
        images = joined([rows for _, rows in own])
        contents.add_split(split, {IMAGES: images, LABELS: joined(labels)}, classes)
    return contents


def _without_shared_words(titles: list[str]) -> list[str]:
    """`full_numpy_bitmap_cat` and `full_numpy_bitmap_dog` are `cat` and `dog`."""
    if len(set(titles)) < 2:
        return titles
    start = re.sub(r"[^_. -]*$", "", os.path.commonprefix(titles))
    end = re.sub(
        r"[^_. -]*$", "", os.path.commonprefix([title[len(start) :][::-1] for title in titles])
    )
    return [title[len(start) : len(title) - len(end)] or title for title in titles]
