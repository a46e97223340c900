"""Resolves names of the form `ARCHIVE@VERSION`, on disk or at a URL."""

import os
from typing import Any

from mnist_store._archive import zarr_tree
from mnist_store._archive.zarr_tree import Tree
from mnist_store._base.errors import DatasetNotFoundError, warn
from mnist_store._storage.connection import HiddenError
from mnist_store._storage.entry import Entry
from mnist_store._storage.keyed import Folder, Storage, storage_of
from mnist_store._versions.past import Past


class VersionEntry(Entry):
    """A version as an entry. It acts as a folder, though no such folder exists."""

    tree: Tree

    def __new__(cls, location: str, tree: Tree) -> "VersionEntry":
        entry = tuple.__new__(cls, (location, None))
        entry.tree = tree
        return entry

    def __reduce__(self) -> tuple[Any, ...]:
        return VersionEntry, (self.location, self.tree)

    def parent(self) -> None:
        return None

    def is_file(self) -> bool:
        return False

    def check_exists(self) -> None:
        pass

    def version(self) -> str:
        return self.location


def resolved(entry: Entry) -> Entry:
    """The version that an entry's name stands for, or else the entry itself."""
    if (named := _named(storage_of(entry))) is None:
        return entry
    past, version = named
    try:
        kept = past.find(version)
    except DatasetNotFoundError:
        if _has_versions(past) and not _is_there(entry):
            raise
        if not entry.is_remote and os.path.isfile(past.archive.location) and not _is_there(entry):
            raise DatasetNotFoundError(
                f"{past.archive.location} is a file, and only an archive that is a folder has "
                f"versions. Leave out @{version}, or unpack it and name the archive in it."
            ) from None
        return entry
    if not entry.is_remote and _is_there(entry):
        warn(
            f"{entry} names a version of {past.archive.location}, which is opened. To open the "
            "file or folder of that name, rename it."
        )
    return VersionEntry(entry.location, Tree(kept.storage, kept.root))


def check_names_no_version(destination: Storage) -> None:
    if (named := _named(destination)) and _has_versions(named[0]):
        raise FileExistsError(
            f"{destination.location} would name a version of {named[0].archive.location}, and a "
            "version never changes. Choose a name without '@'."
        )


def _named(place: Storage) -> tuple[Past, str] | None:
    if (outer := place.outer(1)) is None:
        return None
    folder, name = outer
    archive_name, _, version = name.rpartition("@")
    if not archive_name:
        return None
    archive = folder.below(archive_name)
    if not archive.is_remote:
        archive = Folder(os.path.realpath(archive.location))
    return Past(archive), version


def _has_versions(past: Past) -> bool:
    return bool(past.present or past.fault or past.folder.names(""))


def _is_there(entry: Entry) -> bool:
    if not entry.is_remote:
        return os.path.lexists(entry.location)
    try:
        return entry.is_file() or zarr_tree.find(storage_of(entry)) is not None
    except HiddenError:
        return False
