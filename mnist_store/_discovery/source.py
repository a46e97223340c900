"""From what the caller gave to a listing, and the files in it that the caller has named."""

import os
from dataclasses import dataclass, replace
from typing import Any

from mnist_store._base.advice import ChoiceError
from mnist_store._base.errors import DatasetNotFoundError, MnistStoreError
from mnist_store._discovery import files
from mnist_store._discovery.files import Listing
from mnist_store._discovery.offers import addresses, array_in
from mnist_store._formats import names, registry
from mnist_store._formats.base import File
from mnist_store._formats.contents import Asked
from mnist_store._storage import atomic
from mnist_store._storage.entry import Entry
from mnist_store._storage.paths import PathLike, absolute, is_url, redacted


@dataclass(frozen=True)
class Source:
    path: str
    listing: Listing
    file: File | None = None
    """If the source is one file, and the listing only what lies around it."""
    url: str | None = None
    """What `path` is a download of."""


def located(source: PathLike, asked: Asked, is_alone: bool = False) -> Source:
    """Unless a file `is_alone`, its neighbours are listed too."""
    if is_url(source):
        return _at_url(str(source), asked)
    path = absolute(source)
    path = path if os.path.exists(path) else atomic.survivor(path)
    name = os.path.basename(path)
    if (file := files.identified(Entry(path), name, names.parse(name), asked)) is None:
        return Source(path, files.listing_of(path, asked))
    if is_alone or not file.head:
        return _alone(file, asked)
    # A file may sit in a folder named like itself, and its partner in another such folder.
    folder = os.path.dirname(path)
    wrapper = names.parse(os.path.basename(folder))
    is_wrapped = wrapper.role is not None and wrapper.stem <= file.name.stem
    try:
        root = os.path.dirname(folder) if is_wrapped else folder
        around = files.listing_of(root, asked, int(is_wrapped), lambda n: _may_be_near(n, file))
    except (MnistStoreError, PermissionError):
        return _alone(file, asked)
    listed = [found for found in around.files if found.entry == file.entry and found.head]
    if not listed or listed[0].problem or asked.format not in (None, listed[0].format.name):
        return _alone(file, asked)

    def from_folder(found: File) -> File:
        return replace(found, address=os.path.relpath(str(found), folder).replace(os.sep, "/"))

    near = {f.entry: from_folder(f) if is_wrapped else f for f in around.files if not f.members}
    return Source(path, replace(around, root=folder, files=[*near.values()]), near[file.entry])


def _alone(file: File, asked: Asked) -> Source:
    listing = files.gathered(Listing(os.path.dirname(file.entry.path), [file]), asked)
    found = listing.files[0]
    if asked.format is not None and found.format is not registry.named(asked.format):
        raise ChoiceError(
            f"{file} is {file.format.name}, not {asked.format}. Leave out format= (--format)."
        )
    return Source(file.entry.path, listing, found)


def _may_be_near(file_name: str, file: File) -> bool:
    """A folder may hold thousands of unrelated files, which are not even opened."""
    name = names.parse(file_name)
    is_alike = os.path.splitext(file_name)[1] == os.path.splitext(file.entry.name)[1]
    is_described = file_name.endswith(".json") or name.is_metadata or name.part is not None
    return name.is_telling or is_described or (is_alike and name.stem >= file.name.stem)


def _at_url(url: str, asked: Asked) -> Source:
    from mnist_store._storage.remote import Remote

    remote = Remote(url, asked.storage_options)
    name = remote.location.rpartition("/")[2]
    for format in registry.FORMATS:
        if asked.format in (None, format.name) and (found := format.recognises_url(remote)):
            file = File(Entry(remote.location), name, names.parse(name), format, found=found)
            return Source(remote.location, Listing(remote.location, [file]), file)
    path = remote.downloaded()
    try:
        return replace(located(path, asked, is_alone=True), url=redacted(url))
    except MnistStoreError as error:
        raise type(error)(str(error).replace(path, remote.location)) from None


def named_files(source: Source, option: Any, asked: Asked) -> list[File]:
    """The files that `images=` or `labels=` names, whether or not the search met them."""
    found: list[File] = []
    for _, address in addresses(option):
        listed = [file for file in source.listing.files if array_in(file, address) is not None]
        exact = [file for file in listed if str(address).startswith(file.address)]
        found += exact or listed or _unlisted(source, str(address), asked)
    return list(dict.fromkeys(found))


def _unlisted(source: Source, address: str, asked: Asked) -> list[File]:
    root = source.listing.root
    for name in dict.fromkeys((address, address.rpartition(":")[0])):
        for folder in (root, os.path.dirname(root), ".") if "." in name or os.sep in name else ():
            if os.path.isfile(path := absolute(os.path.join(folder, name))):
                parsed = names.parse(os.path.basename(path))
                file = files.identified(Entry(path), name, parsed, asked._replace(format=None))
                return [file] if file else []
    if names.is_file_name(address.partition(":")[0]):
        raise DatasetNotFoundError(
            f"there is no file {address.partition(':')[0]!r} in {root} or beside it."
        )
    return []
