"""The catalogue: where well-known datasets are, their hashes, and what is known about them."""

import hashlib
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mnist_store._base.errors import DatasetNotFoundError
from mnist_store._formats.idx.reader import header_if_any
from mnist_store._formats.names import squashed
from mnist_store._formats.sidecar import are_telling
from mnist_store._rows.base import Rows

DATA = Path(__file__).parent.parent / "_data"
_OFFICIAL_LENGTHS = (10_000, 60_000)


class Download(NamedTuple):
    name: str
    sha256: str
    size: int | None = None


class Item(NamedTuple):
    name: str
    about: str
    licence: str
    folder: str
    """Its folder in the cache. The EMNIST sets share one, as they share their download."""
    mirrors: list[str]
    downloads: list[Download]
    splits: dict[str, list[str]]
    """Each split's images and labels: a download's name, or a path inside the only download.

    Without any, the only download is opened as a user's would be.
    """
    classes: list[str]
    first_label: int = 0
    transposed: bool = False
    label_column: int | None = None


@cache
def items() -> dict[str, Item]:
    listed = json.loads((DATA / "catalog.json").read_bytes())["datasets"]
    return {
        fields["name"]: Item(**fields | {"downloads": [Download(**d) for d in fields["downloads"]]})
        for fields in listed
    }


def item(name: str) -> Item:
    for candidate in items().values():
        if squashed([candidate.name]) == squashed([name]):
            return candidate
    raise DatasetNotFoundError(f"the catalogue has no {name!r}. It has {', '.join(items())}.")


@cache
def official_files() -> dict[str, str]:
    """What each official file is, by the SHA-256 of its unpacked bytes or else its packed ones."""
    known: dict[str, str] = json.loads((DATA / "catalog.json").read_bytes())["official_files"]
    return known


def has(name: str) -> bool:
    return any(squashed([known]) == squashed([name]) for known in items())


def official_classes(labels: Iterable[Rows]) -> dict[int, str] | None:
    """The class names, if every file of labels is official. The shortest mostly settles it."""
    classes = None
    for rows in sorted(labels, key=len):
        if rows.nbytes not in _OFFICIAL_LENGTHS:
            return None
        if rows.array is None or not (header := header_if_any(rows)):
            return None
        digest = hashlib.sha256(bytes(header) + rows.array.tobytes()).hexdigest()
        found = items().get(official_files().get(digest, "").partition(" ")[0].lower())
        classes = None if found is None else dict(enumerate(found.classes, found.first_label))
        if not are_telling(classes):
            return None
    return classes
