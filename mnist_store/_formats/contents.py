"""The options that a format's reader gets, and the contents that it finds in a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from mnist_store._base.advice import Notice, restored
from mnist_store._base.checks import square_side
from mnist_store._rows.base import Rows
from mnist_store._table.table import IMAGES, LABELS
from mnist_store._transforms.fits import Fit

# What a file can say that an array is, besides the images and the labels.
FIELD = "field"
SPLIT = "split"
"""It names each row's split."""
ROW_NUMBER = "row number"
CLASSES = "classes"
"""A name for each label."""

BY_ROWS, BY_COLUMNS, BY_PLANES = ORDERS = ("rows", "columns", "planes")

ChannelSide: TypeAlias = Literal["first", "last"]
Address: TypeAlias = str | int | Mapping[str, str | int] | None


class OpenOptions(NamedTuple):
    """The options of `open`. A format sees only the arrays that are named in its own file."""

    name: str | None = None
    format: str | None = None
    images: Any = None
    labels: Any = None
    """`False` for none."""
    shape: tuple[int, ...] | None = None
    order: str | None = None
    channels: int | None = None
    size: tuple[int, int] | None = None
    fit: Fit | None = None
    storage_options: Mapping[str, Any] | None = None
    spec: Any = None
    """A `Spec` to obey."""
    skip_bad: bool = False
    is_side_table: bool = False
    """Whether the file that is being read describes images that are elsewhere."""

    @property
    def picks_a_dataset(self) -> bool:
        return self.name is not None or self.format is not None

    def of_tables(self) -> "OpenOptions":
        """Only what changes the reading of a table, so that other options reuse its cached copy."""
        kept = ("images", "labels", "shape", "is_side_table")
        return OpenOptions(**{name: getattr(self, name) for name in kept})


class Layout(NamedTuple):
    """How an array's rows hold pictures, should it be the images."""

    shape: tuple[int, ...] | None = None
    order: str | None = None
    may_be_by_columns: bool = False


def usual_layout(row_shape: tuple[int, ...]) -> Layout:
    """For formats whose shapes say little: a square count is a square, and channels go last."""
    match row_shape:
        case (count,) if side := square_side(count):
            return Layout((side, side))
        case (1, height, width) | (height, width, 1) if min(height, width) > 1:
            return Layout((height, width), BY_ROWS)
        case (3 | 4 as channels, height, width) if width > 4:
            return Layout((height, width, channels), BY_PLANES)
    return Layout()


@dataclass
class Contents:
    """A file's arrays, and what the file itself says of them, by key. A file's only key is ""."""

    arrays: dict[str, Rows] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    splits: dict[str, str] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)
    classes: dict[str, dict[int, str]] = field(default_factory=dict)
    """What an array's numbers are called. Those of images stand for their split."""
    layouts: dict[str, Layout] = field(default_factory=dict)
    whites: dict[str, int] = field(default_factory=dict)
    """For arrays of decoded pictures: the value of white, such as 255."""
    channels: dict[str, ChannelSide] = field(default_factory=dict)
    """Where the file says that an array of images has its channels."""
    headed: list[str] = field(default_factory=list)
    """The arrays whose first row could as well be a header."""
    unread: dict[str, str] = field(default_factory=dict)
    """What could be data but was not read, with the reason."""
    notices: dict[str, list[Notice]] = field(default_factory=dict)
    """Warnings to give if that array is used. Those under "" are the whole file's."""
    pixel_columns: list[str] = field(default_factory=list)
    """The names of a table's columns of pixels, in the order in which they were read."""
    answers: list[str] = field(default_factory=list)
    """Which of the options `images` and `labels` the format has applied itself."""
    attributes: dict[str, Any] = field(default_factory=dict)
    """What the file says of the dataset, such as its licence."""
    is_as_written: bool = False
    """Whether we wrote the file, so that nothing in it needs checking."""

    def add(self, key: str, rows: Rows, split: str | None, column: str) -> None:
        """An array whose place in the dataset is known."""
        self.arrays[key], self.titles[key] = rows, column
        self.roles[key] = column if column in (IMAGES, LABELS) else FIELD
        if split is not None:
            self.splits[key] = split

    def add_notice(self, notice: Notice, key: str = "") -> None:
        self.notices.setdefault(key, []).append(notice)

    def facts(self) -> dict[str, Any]:
        """All but the arrays, as JSON values."""
        classes = {key: list(names.items()) for key, names in self.classes.items()}
        return vars(self) | {"arrays": {}, "classes": classes}

    @classmethod
    def of(cls, arrays: dict[str, Rows], facts: dict[str, Any]) -> "Contents":
        """The inverse of `facts`."""
        found = cls(**facts)
        layouts = {
            key: Layout(None if shape is None else tuple(shape), order, may_be_by_columns)
            for key, (shape, order, may_be_by_columns) in found.layouts.items()
        }
        return replace(
            found,
            arrays=arrays,
            classes={key: dict(pairs) for key, pairs in found.classes.items()},
            layouts=layouts,
            notices={
                key: [restored(*d) for d in notices] for key, notices in found.notices.items()
            },
        )
