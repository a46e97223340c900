"""What a reader is asked, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from mnist_store._rows.base import Rows
from mnist_store._table.table import IMAGES, LABELS

FIELD, SPLIT, ROW_NUMBER = "field", "split", "row number"
"""What an array can be, besides the images and the labels. A `SPLIT` names each row's split."""


class Asked(NamedTuple):
    """The options of `open`."""

    name: str | None = None
    format: str | None = None
    images: str | int | None = None
    labels: str | int | None = None
    """`False` for none."""
    shape: tuple[int, ...] | None = None
    channels: int | None = None
    size: tuple[int, int] | None = None
    storage_options: Mapping[str, Any] | None = None
    is_side_table: bool = False
    """Whether the file that is being read may describe images that are elsewhere."""

    def of_tables(self) -> "Asked":
        """Only what changes the reading of a table, so that other options reuse its cached copy."""
        return self._replace(name=None, format=None, channels=None, size=None, storage_options=None)


@dataclass
class Contents:
    """A file's arrays, and what the file itself says about them. The one array of a file is ""."""

    arrays: dict[str, Rows] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    """By array, where the format knows. Other arrays are judged by their names and shapes."""
    splits: dict[str, str] = field(default_factory=dict)
    """The same for each array's split."""
    names: dict[str, str] = field(default_factory=dict)
    """The same for a field's name."""
    classes: dict[str, dict[int, str]] = field(default_factory=dict)
    """What the numbers of an array are called. Those of images stand for their split."""
    planar: list[str] = field(default_factory=list)
    """The arrays of images that are known to have their channels first."""
    pixel_columns: list[str] = field(default_factory=list)
    """The names of a table's columns of pixels, in the order in which they were read."""
    unread: dict[str, str] = field(default_factory=dict)
    """What could be data but was not read, with the reason."""
    doubts: list[str] = field(default_factory=list)
    """Each guess that has a likely rival, with the option that settles it."""
    answers: list[str] = field(default_factory=list)
    """Which of the options `images` and `labels` the reader has already applied."""

    is_as_written: bool = False
    """Whether we wrote the file, so that nothing in it needs checking or tidying."""

    def add(self, key: str, rows: Rows, split: str, column: str) -> None:
        """An array whose place in the dataset is known."""
        self.arrays[key], self.splits[key], self.names[key] = rows, split, column
        self.roles[key] = column if column in (IMAGES, LABELS) else FIELD

    def add_split(
        self, split: str, columns: Mapping[str, Rows], classes: dict[int, str] | None
    ) -> None:
        for name, rows in columns.items():
            self.add(f"{split}/{name}", rows, split, name)
        if classes:
            self.classes |= {f"{split}/{name}": classes for name in (IMAGES, LABELS)}

    def facts(self) -> dict[str, Any]:
        """All but the arrays, as JSON values."""
        classes = {key: list(names.items()) for key, names in self.classes.items()}
        return vars(self) | {"arrays": {}, "classes": classes}

    @classmethod
    def of(cls, arrays: dict[str, Rows], facts: dict[str, Any]) -> "Contents":
        classes = {key: dict(pairs) for key, pairs in facts["classes"].items()}
        return replace(cls(**facts), arrays=arrays, classes=classes)
