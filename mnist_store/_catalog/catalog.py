"""The catalogue: where well-known datasets are, their hashes, and what is known about them."""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mnist_store._base.errors import DatasetNotFoundError
from mnist_store._formats.idx.reader import header_if_any
from mnist_store._formats.names import squashed
from mnist_store._formats.sidecar import are_telling
from mnist_store._rows.base import Rows
from mnist_store._table.table import Table

DATA = Path(__file__).parent.parent / "_data"
_OFFICIAL_LENGTHS = (10_000, 60_000)
_MNIST_START = [5, 0, 4, 1, 9, 2, 1, 3]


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

    @property
    def class_names(self) -> dict[int, str]:
        return dict(enumerate(self.classes, self.first_label))


@cache
def items() -> dict[str, Item]:
    found = {}
    for fields in json.loads((DATA / "catalog.json").read_bytes())["datasets"]:
        fields["downloads"] = [Download(**download) for download in fields["downloads"]]
        found[fields["name"]] = Item(**fields)
    return found


def find(name: str) -> Item | None:
    return next((item for key, item in items().items() if squashed(key) == squashed(name)), None)


def item(name: str) -> Item:
    if (found := find(name)) is None:
        raise DatasetNotFoundError(f"the catalogue has no {name!r}. It has {', '.join(items())}.")
    return found


@cache
def official_files() -> dict[str, str]:
    """What each official file is, by the SHA-256 of its unpacked bytes or else its packed ones."""
    known: dict[str, str] = json.loads((DATA / "catalog.json").read_bytes())["official_files"]
    return known


def with_official_classes(splits: dict[str, Table]) -> dict[str, Table]:
    """With class names, if there are none yet and all labels are those of one official dataset."""
    if _starts_as_mnist(splits):
        return splits
    labelled = (table.labels for table in splits.values() if table.labels is not None)
    found = map(_official_classes, labelled)
    classes = next(found, None)
    if not classes or any(others != classes for others in found):
        return splits
    if any(table.classes for table in splits.values()):
        return splits
    return {name: table.with_columns({}, classes=classes) for name, table in splits.items()}


def _starts_as_mnist(splits: dict[str, Table]) -> bool:
    """MNIST's digits need no class names, so the commonest source is not hashed."""
    labels = splits["train"].labels if "train" in splits else None
    array = None if labels is None else labels.array
    return array is not None and array[: len(_MNIST_START)].tolist() == _MNIST_START


def _official_classes(labels: Rows) -> dict[int, str] | None:
    array = labels.array
    if array is None or array.nbytes not in _OFFICIAL_LENGTHS:
        return None
    if not (header := header_if_any(labels)):
        return None
    digest = hashlib.sha256(bytes(header) + array.tobytes()).hexdigest()
    description = official_files().get(digest, "")
    dataset_name = description.partition(" ")[0].lower()
    found = items().get(dataset_name)
    classes = found.class_names if found else None
    return classes if are_telling(classes) else None
