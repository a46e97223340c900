"""What a format is. To add one, write a module with a `FORMAT`, and list it in `registry`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from mnist_store._base.progress import Advance
from mnist_store._disk.destination import Ours
from mnist_store._formats.contents import ChannelSide, Contents, OpenOptions
from mnist_store._formats.names import Name
from mnist_store._storage.entry import Entry
from mnist_store._table.table import Splits


class Kind(Enum):
    """What a file holds, as far as its first bytes tell."""

    ARRAY = auto()
    """One array, with several values a row."""
    TABLE = auto()
    """One split, with its columns."""
    BUNDLE = auto()
    """Any arrays."""
    SIDE = auto()
    """No images, but labels or the like for images elsewhere."""
    NOTES = auto()
    """A table with no images and no labels, which nobody misses if it belongs to none."""
    NOTHING = auto()
    """No data, although the format is one of ours: a model, say."""

    @property
    def may_be_images(self) -> bool:
        return self in (Kind.ARRAY, Kind.TABLE, Kind.BUNDLE)


@dataclass(frozen=True, eq=False)
class File:
    """A file of a source, or several that make sense only together."""

    entry: Entry
    address: str
    """Its path below the source, with `/`."""
    name: Name
    format: "Format"
    head: bytes = b""
    packed: bool = False
    kind: Kind = Kind.BUNDLE
    problem: Exception | None = None
    """Why it is not of the format that its name promises."""
    members: tuple["File", ...] = ()
    classes: dict[int, str] | None = None
    """What a description beside it calls its labels."""
    channels: ChannelSide | None = None
    """Where that description says its images have their channels."""
    aliases: tuple[str, ...] = ()
    """How the caller has spelled it, if otherwise."""
    found: Any = None
    """What its format learned while recognising it, and need not learn again."""

    def __str__(self) -> str:
        return str(self.entry)


class Export(NamedTuple):
    name: str
    """As `to=` takes it, or for a single file its suffix."""
    write: Callable[[Splits, Path, Advance], None]
    ownership: Callable[[Splits], Ours | None] = lambda splits: None
    """For a folder: a test of whether a file in it is one that we would write."""
    holds_one_split: bool = False
    is_untyped: bool = False
    """Whether the type that a value reopens with depends on all the others."""


class Finding(NamedTuple):
    """What `verify` learns of a file: a note, or with a path, a fault there."""

    message: str
    path: str | None = None
    rows: range | None = None


def no_checksum(file: File, progress: bool) -> Iterator[Finding]:
    if not file.packed and not file.members:
        yield Finding(f"{file} reads whole, but has no checksum of its own.")


@dataclass(frozen=True, eq=False)
class Format:
    name: str
    """As `format=` takes it."""
    claim: Callable[[File, OpenOptions], Contents]
    recognises: Callable[[bytes, Entry], bool] = lambda head, entry: False
    """By a file's first bytes."""
    recognises_name: Callable[[str], bool] = lambda name: False
    """By its name in lower case, for files that are too many to open or have no signature."""
    recognises_tree: Callable[[Entry, bool], Any] = lambda entry, is_file: False
    """For a folder, zip or tar that is one thing. What it returns becomes the file's `found`."""
    suffixes: tuple[str, ...] = ()
    """By which a damaged file shows what it should have been."""
    also_reads: tuple[str, ...] = ()
    """The formats whose files `format=` may declare to be of this one."""
    glance: Callable[[File], Kind] = lambda file: Kind.BUNDLE
    gather: Callable[[list[File], str, OpenOptions], list[File]] = lambda files, source, options: (
        files
    )
    """Sees all files of a source, to merge or rename those that bear on each other."""
    is_lazy: bool = False
    """Whether `claim` costs little, however large the file."""
    exports: tuple[Export, ...] = ()
    check: Callable[[File, bool], Iterator[Finding]] = no_checksum
    """What `verify` does beyond reading it all. It is told whether to show progress."""
