"""From what the caller gave to a listing, and the files in it that the caller has named."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from urllib.parse import unquote

from mnist_store._base.advice import ChoiceError
from mnist_store._base.errors import DatasetNotFoundError, MnistStoreError
from mnist_store._discovery import scan
from mnist_store._discovery.addresses import array_in, given
from mnist_store._discovery.file_types import identified
from mnist_store._discovery.listing import Listing
from mnist_store._discovery.picture_sets import pictures_at
from mnist_store._disk import atomic
from mnist_store._disk.paths import PathLike, absolute, is_url
from mnist_store._formats import names, registry
from mnist_store._formats import spec as specs
from mnist_store._formats.base import File, Kind
from mnist_store._formats.contents import OpenOptions
from mnist_store._storage.entry import Entry

_MOST_NEIGHBOURS = 32


@dataclass(frozen=True)
class Source:
    entry: Entry
    listing: Listing
    file: File | None = None
    """If the source is one file, and the listing only what lies around it."""

    @property
    def path(self) -> str:
        return self.entry.location


def entry_at(source: PathLike, options: Any = None) -> Entry:
    if is_url(source):
        from mnist_store._storage.remote import Remote
        from mnist_store._storage.remote_entry import RemoteEntry

        entry: Entry = RemoteEntry(Remote(str(source), options), "")
    else:
        entry = Entry(atomic.current_path(absolute(source)))
    if "@" not in unquote(entry.name):
        return entry
    from mnist_store._versions.addresses import resolved

    return resolved(entry)


def located(source: PathLike, options: OpenOptions, is_alone: bool = False) -> Source:
    """Unless a file `is_alone`, its neighbours are listed too."""
    entry = entry_at(source, options.storage_options)
    name = unquote(entry.name) if entry.is_remote else entry.name
    if (file := identified(entry, name, names.parse(name), options)) is None:
        return Source(entry, scan.listing_of(entry, options))
    is_whole = not file.head or (entry.is_remote and file.kind in (Kind.TABLE, Kind.BUNDLE))
    if is_alone or is_whole or (folder := entry.parent()) is None:
        return _alone(file, options)
    # A file may sit in a folder named like itself, and its partner in another such folder.
    wrapper = names.parse(folder.name)
    outer = folder.parent() if wrapper.role and wrapper.stem <= file.name.stem else None
    root = outer if outer and outer.can_be_listed else folder
    try:
        is_near = partial(_may_be_near, file=file)
        depth = 1 if root is outer else 0
        around = scan.listing_of(root, options, depth, is_near, name)
    except (MnistStoreError, PermissionError):
        return _alone(file, options)
    listed = [f for f in around.files if f.head and unquote(str(f)) == unquote(str(file))]
    if not listed or listed[0].problem or options.format not in (None, listed[0].format.name):
        return _alone(file, options)
    if root is not outer:
        return Source(entry, around, listed[0])
    # As options, the files may also be named from the file's own folder.
    near = {f: replace(f, aliases=(_relative(f.entry, folder),)) for f in around.files}
    return Source(entry, replace(around, files=[*near.values()]), near[listed[0]])


def _relative(entry: Entry, folder: Entry) -> str:
    return os.path.relpath(str(entry), str(folder)).replace(os.sep, "/")


def _alone(file: File, options: OpenOptions) -> Source:
    is_guessed = file.entry.is_remote and file.kind is Kind.ARRAY
    root = file.entry.parent() or file.entry
    listing = scan.gathered(Listing(root, [file], is_guessed=is_guessed), options)
    found = listing.files[0]
    if options.format is not None and found.format is not registry.named(options.format):
        raise ChoiceError(
            f"{file} is {file.format.name}, not {options.format}. Leave out format= (--format)."
        )
    return Source(file.entry, listing, found)


def _may_be_near(file_name: str, file: File) -> bool:
    """A folder may hold thousands of unrelated files, which are not even opened."""
    name = names.parse(file_name)
    is_alike = os.path.splitext(file_name)[1] == os.path.splitext(file.entry.name)[1]
    is_described = file_name.endswith(".json") or name.is_metadata or name.part is not None
    return name.is_telling or is_described or (is_alike and name.stem >= file.name.stem)


def named_files(source: Source, option: Any, options: OpenOptions) -> list[File]:
    """The files that `images=` or `labels=` names, whether or not the search met them."""
    found: list[File] = []
    for _, address in given(option):
        text = str(address)
        if specs.is_of_pictures(text) or pictures_at(source.listing.pictures, (text,)):
            continue
        listed = [file for file in source.listing.files if array_in(file, text) is not None]
        exact = [file for file in listed if text.startswith(file.address)]
        found += exact or listed or _unlisted(source, text, options)
    return list(dict.fromkeys(found))


def _unlisted(source: Source, address: str, options: OpenOptions) -> list[File]:
    """A file is named from the source, from beside it, or from the working folder."""
    root, options = source.listing.root, options._replace(format=None)
    for name in dict.fromkeys((address, address.rpartition(":")[0])):
        if not (root.is_remote or "." in name or os.sep in name):
            continue
        folders: list[Entry | None] = []
        if not is_url(name):
            folders = [root] if root.is_remote else [root, root.parent()]
        nearby = (folder.child(name) for folder in folders if folder)
        for entry in (*nearby, entry_at(name, options.storage_options)):
            if entry.is_file():
                is_inside = str(entry).startswith((f"{root}/", f"{root}{os.sep}"))
                own = _relative(entry, root) if is_inside else str(entry)
                file = identified(entry, own, names.parse(entry.name), options)
                return [replace(file, aliases=(name,))] if file else []
    if names.is_file_name(address.partition(":")[0]):
        raise DatasetNotFoundError(
            f"there is no file {address.partition(':')[0]!r} in {root} or beside it."
        )
    version = address.rpartition(":")[0]
    if "@" in version:  # or the array of that name in the current version would be taken
        raise DatasetNotFoundError(
            f"{address!r} is in {version}, which is not the source. Open that version on its own, "
            "and pass its arrays to with_labels() or Dataset.from_arrays()."
        )
    return []


def neighbours(source: Source, options: OpenOptions) -> list[File]:
    """The files beside a single file. Those of its own suffix too, unless they are many."""
    file, root = source.file, source.listing.root
    if file is None or not file.head or root.is_remote or not os.path.isdir(root.location):
        return source.listing.files
    suffix = os.path.splitext(file.entry.name)[1]
    listed = {other.address for other in source.listing.files}
    with suppress(MnistStoreError, PermissionError):
        alike = {n for n in root.names() if os.path.splitext(n)[1] == suffix and n not in listed}
        if 0 < len(alike) <= _MOST_NEIGHBOURS:
            found = scan.listing_of(root, options._replace(format=None), 0, alike.__contains__)
            return [*source.listing.files, *found.files]
    return source.listing.files
