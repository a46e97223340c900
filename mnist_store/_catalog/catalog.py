"""The catalogue: where well-known datasets are, their hashes, and what is known about them."""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mnist_store._base.errors import DatasetNotFoundError
from mnist_store._formats.names import squashed

DATA = Path(__file__).parent.parent / "_data"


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


def official_classes(label_file: bytes) -> dict[int, str] | None:
    """The class names of the dataset whose official file of labels this is."""
    title = official_files().get(hashlib.sha256(label_file).hexdigest(), "")
    found = items().get(title.partition(" ")[0].lower())
    return None if found is None else dict(enumerate(found.classes, found.first_label))
