"""What a source is: one of our archives, someone else's Zarr, pictures, or data files."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from mnist_store._base.errors import DatasetNotFoundError, FormatError, MnistStoreError
from mnist_store._base.text import listed
from mnist_store._discovery import choose, scan
from mnist_store._discovery.scan import Found, Listing
from mnist_store._formats import names
from mnist_store._formats import registry as table
from mnist_store._formats.names import ZARR_MARKERS
from mnist_store._storage import atomic
from mnist_store._storage.entry import Entry, zip_members
from mnist_store._storage.paths import PathLike, absolute, is_url

if TYPE_CHECKING:
    from mnist_store._archive.manifest import Manifest
    from mnist_store._storage.keyed import Storage

StorageOptions: TypeAlias = Mapping[str, Any] | None


class Archive(NamedTuple):
    storage: "Storage"
    manifest: "Manifest"
    inner: str
    """A split or an array, if the source named one inside the archive."""


class ForeignZarr(NamedTuple):
    location: str
    options: StorageOptions


class Pictures(NamedTuple):
    path: str
    listing: Listing


class Files(NamedTuple):
    path: str
    files: list[Found]
    classes: dict[int, str] | None


Located: TypeAlias = Archive | ForeignZarr | Pictures | Files


def locate(source: PathLike, name: str | None, options: StorageOptions) -> Located:
    if is_url(source):
        _check_unnamed(str(source), name)
        return locate_zarr(str(source), options)
    path = absolute(source)
    if not os.path.exists(path):
        path = atomic.survivor(path)
    if is_zarr(path):
        _check_unnamed(path, name)
        return locate_zarr(path, None)
    if not os.path.isdir(path):
        identity = table.identify(Entry(path))
        if identity.format is not table.NPZ or scan.is_npz(path, zip_members(path)):
            return _file_and_partner(path, identity)

    listing = scan.scan(path, everything=name is not None)
    groups = choose.group(listing, everything=name is not None)
    if choose.prefers_pictures(listing, groups) and not (name and groups):
        _check_unnamed(path, name)
        return Pictures(path, listing)
    if not groups:
        raise _nothing_found(path, listing)
    chosen = choose.choose(groups, path, name)
    zarrs = [locate_zarr(found.entry.path, None) for found in chosen.files if found.format is None]
    if len(zarrs) == len(chosen.files) == 1:
        return zarrs[0]
    if any(isinstance(located, Archive) for located in zarrs):
        held = listed(os.path.relpath(found.entry.path, path) for found in chosen.files)
        raise FormatError(f"{path} holds several archives: {held}. Open one of them.")
    return Files(path, chosen.files, choose.class_names(listing, chosen))


def _check_unnamed(path: str, name: str | None) -> None:
    if name is not None:
        raise DatasetNotFoundError(
            f"name= (--name) does not pick among Zarr groups or folders of pictures, as in {path}. "
            "Leave it out, and give the path of the one that you want."
        )


def is_zarr(path: str) -> bool:
    if os.path.isdir(path):
        # An archive that has lost its root still has these, and deserves to be told so.
        markers = (*ZARR_MARKERS, "train/images/c") if path.endswith(".zarr") else ZARR_MARKERS
        return any(os.path.exists(f"{path}/{marker}") for marker in markers)
    is_zip = table.identify(Entry(path)).format is table.NPZ
    return is_zip and scan.zarr_prefix(zip_members(path)) is not None


def locate_zarr(location: str, options: StorageOptions) -> Archive | ForeignZarr:
    from mnist_store._archive import finding

    is_zip = not is_url(location) and os.path.isfile(location)
    prefix = scan.zarr_prefix(zip_members(location)) if is_zip else None
    found = finding.find(location, prefix, options)
    return ForeignZarr(location, options) if found is None else Archive(*found)


def _file_and_partner(path: str, identity: table.Identity) -> Files:
    folder, file_name = os.path.split(path)
    name = names.parse(file_name)
    own = Found(Entry(path), identity.format, name, (), identity.head, identity.packed)
    if not (identity.format.rank or name.role):
        return Files(path, [own], None)

    # A file may sit in a folder named like itself, and its partner in another such folder.
    is_wrapped = names.parse(os.path.basename(folder)).role is not None
    try:
        listing = scan.scan(os.path.dirname(folder) if is_wrapped else folder, depth=1)
    except (MnistStoreError, PermissionError):
        listing = Listing()
    listing.files = [
        found._replace(is_doubtful=False) if found.entry == own.entry else found
        for found in listing.files
    ]
    for group in choose.group(listing):
        for found in group.files:
            if found.entry == own.entry:
                split, role = found.name.split, found.name.role
                partners = [f for f in group.files if f.name.split == split and f.name.role != role]
                return Files(path, [found, *partners], choose.class_names(listing, group))
    return Files(path, [own], None)


def _nothing_found(path: str, listing: Listing) -> Exception:
    telling = [error for error in listing.ignored if isinstance(error, MnistStoreError)]
    if telling:
        return telling[0]
    present = sorted(os.listdir(path) if os.path.isdir(path) else zip_members(path))
    return DatasetNotFoundError(
        f"{path} holds no IDX, npy, npz, pickle, CSV, Zarr or picture files: "
        f"{'it has ' + listed(present, 6) if present else 'it is empty'}. "
        "Check the path, or get a dataset with fetch()."
    )
