"""What a scan finds in a source, and the folders, zips and tars that it searches."""

from dataclasses import dataclass, field
from typing import NamedTuple

from mnist_store._formats import names
from mnist_store._formats.base import File
from mnist_store._formats.names import Name
from mnist_store._formats.pictures.folders import PictureFolder
from mnist_store._storage.entry import Entry


class Unread(NamedTuple):
    """Something in the source that no format reads."""

    where: str
    address: str
    name: Name
    error: Exception | None
    """`None` for text that matters only if it may hold the labels."""
    may_be_data: bool = True
    """Whether anything speaks for that. Otherwise only lying among pictures would."""


@dataclass
class Listing:
    root: Entry
    """What the files' addresses are relative to."""
    files: list[File] = field(default_factory=list)
    pictures: dict[str, PictureFolder] = field(default_factory=dict)
    """By address, each folder that holds any."""
    unread: list[Unread] = field(default_factory=list)
    twins: list[tuple[str, str]] = field(default_factory=list)
    """Each spare copy, and what is read in its place."""
    members: dict[str, Entry] = field(default_factory=dict)
    """By address, the files in zips and tars that are no pictures, as no path leads to those."""
    faults: list[str] = field(default_factory=list)
    is_guessed: bool = False
    """Whether the folder cannot be listed, so that only the usual names were tried."""

    def picture_folder(self, address: str, location: str) -> PictureFolder:
        """The one at this address, which is added if it is new."""
        if address not in self.pictures:
            self.pictures[address] = PictureFolder(address, location)
        return self.pictures[address]

    def pass_over(self, entry: Entry, address: str, error: Exception) -> None:
        """Notes a folder, a zip or a tar that is not searched."""
        self.unread.append(Unread(str(entry), address, Name(), error))


class Directory(NamedTuple):
    """A folder, a zip or a tar that waits to be searched."""

    entry: Entry
    is_folder: bool
    parts: tuple[str, ...] = ()
    name: Name = Name()
    is_tar: bool = False

    @property
    def is_root(self) -> bool:
        return not self.parts

    @property
    def address(self) -> str:
        return "/".join(self.parts)

    def enter(self, entry: Entry, folder: str, is_folder: bool = True) -> "Directory":
        return Directory(entry, is_folder, (*self.parts, folder), _inside_folder(self.name, folder))

    def address_and_name(self, file_name: str) -> tuple[str, Name]:
        return "/".join((*self.parts, file_name)), names.parse(file_name).inside(self.name)


def _inside_folder(outer: Name, folder: str) -> Name:
    """What a folder adds to the names of the files in it."""
    name = names.parse(folder)
    if name.role or name.has_rarer_split:
        return name._replace(part=None).inside(outer)
    place = (*outer.place, "-".join(name.words)) if name.words else outer.place
    return outer._replace(split=name.split or outer.split, place=place)
