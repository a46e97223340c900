"""`open`, `open_pair` and `open_idx`."""

import os
import warnings
from typing import Any

import numpy as np

from mnist_store._base.errors import FormatError, changed_error
from mnist_store._base.text import listed, printable
from mnist_store._dataset.dataset import Dataset
from mnist_store._dataset.store import Store
from mnist_store._discovery import loading, locating, pairing
from mnist_store._discovery.locating import (
    Archive,
    Files,
    ForeignZarr,
    Located,
    Pictures,
    StorageOptions,
)
from mnist_store._discovery.pairing import Part
from mnist_store._discovery.scan import Found
from mnist_store._formats import idx, names, sidecar
from mnist_store._formats import registry as table
from mnist_store._formats.names import Name
from mnist_store._rows.base import Rows
from mnist_store._storage.entry import Entry
from mnist_store._storage.paths import PathLike, absolute, is_url
from mnist_store._table.indexing import integer
from mnist_store._table.traits import Traits


def open(
    source: PathLike,
    *,
    name: str | None = None,
    channels: int | None = None,
    size: tuple[int, int] | None = None,
    storage_options: StorageOptions = None,
) -> Store:
    """Open a folder, a file, or a Zarr path or URL. Nothing is ever written beside the source.

    `name` picks one of several datasets in a folder. `channels=3` reads colour that is stored
    under a 3-D IDX header. For folders of pictures, `channels` (1 or 3) and `size=(height, width)`
    convert and resize.
    """
    store = read(locating.locate(source, name, storage_options), channels, size)
    for note in store._notes:
        warnings.warn(printable(note), stacklevel=2)
    return store


def read(located: Located, channels: int | None, size: tuple[int, int] | None) -> Store:
    channels = None if channels is None else integer("channels", channels, 1)
    if size is not None:
        if np.shape(size) != (2,):
            raise TypeError(f"size is (height, width), not {size!r}.")
        size = integer("height", size[0], 1), integer("width", size[1], 1)
    match located:
        case Pictures():
            return _read_pictures(located, channels, size)
        case Archive():
            store = _read_archive(located)
        case ForeignZarr(location, options):
            outer = names.parse(os.path.basename(location))._replace(words=())
            store = _paired(loading.foreign_parts(location, outer, options), location, None)
        case Files():
            store = _read_files(located, channels)
    for split in store.values() if channels or size else ():
        _check_as_asked(split, channels, size)
    return store


def _check_as_asked(split: Dataset, channels: int | None, size: tuple[int, int] | None) -> None:
    """Arrays are shown as they are stored, so an option that cannot apply must not pass quietly."""
    shape = split._images.shape[1:]
    axis = split._traits.channel_axis(shape)
    has_channels = channels in (None, 1 if axis is None else shape[axis])
    if not has_channels or size not in (None, shape[1:3] if axis == 0 else shape[:2]):
        raise ValueError(
            f"the images have shape {shape}, and channels= and size= convert only folders of "
            "pictures. Leave them out, and reshape or resize with map()."
        )


def _paired(parts: list[Part], where: str, classes: dict[int, str] | None) -> Store:
    splits, notes = pairing.pair_up(parts, where)
    traits = Traits(classes)
    return Store({name: Dataset(*pair, traits) for name, pair in splits.items()}, notes)


def _read_files(located: Files, channels: int | None) -> Store:
    files = loading.without_twins(located.files)
    before = _versions(files)
    parts = [part for found in files for part in loading.read_parts(found, channels)]
    # Had the folder been replaced halfway, these would be old images with new labels.
    if _versions(files) != before:
        raise changed_error(located.path)
    return _paired(parts, located.path, located.classes or loading.inner_sidecar(files[0]).classes)


def _versions(files: list[Found]) -> list[str]:
    return [found.entry.version() for found in files if found.problem is None]


def _read_archive(located: Archive) -> Store:
    from mnist_store._archive.reader import read_splits

    splits = read_splits(located.storage, located.manifest)
    split = located.inner.partition("/")[0]
    return Store({split: splits[split]} if split else splits)


def _read_pictures(located: Pictures, channels: int | None, size: tuple[int, int] | None) -> Store:
    from mnist_store._formats import picture_folders, pictures

    described = located.listing.sidecars.get(located.path)
    own = sidecar.read(described) if described else sidecar.Sidecar()
    found = [picture_folders.Picture(*picture) for picture in located.listing.pictures]
    return Store(pictures.read(located.path, found, own, channels, size))


def open_pair(
    images: PathLike,
    labels: PathLike | None = None,
    *,
    channels: int | None = None,
    storage_options: StorageOptions = None,
) -> Dataset:
    """A dataset from two IDX files, `.npy` files or Zarr arrays, whatever their names."""
    image_part = Part(str(images), Name(), _one_array(images, channels, storage_options))
    label_part = (
        None
        if labels is None
        else Part(str(labels), Name(), _one_array(labels, None, storage_options))
    )
    pairing.check_pair(image_part, label_part)
    label_rows = label_part.rows if label_part else None
    dataset = Dataset(
        image_part.rows, label_rows, Traits(None, () if label_rows is None else (label_rows,))
    )
    _check_as_asked(dataset, channels, None)
    return dataset


def _one_array(source: PathLike, channels: int | None, options: StorageOptions) -> Rows:
    location = str(source) if is_url(source) else absolute(source)
    outer, is_in_zip, inner = location.partition(".zip/")
    if is_in_zip and os.path.isfile(f"{outer}.zip"):
        location = f"{outer}.zip"
    else:
        inner = ""
    if not (is_url(location) or os.path.isdir(location) or inner):
        format, head, packed = table.identify(Entry(location))
        arrays = loading.read_arrays(
            Found(Entry(location), format, Name(), (), head, packed), channels
        )
    elif not is_url(location) and not locating.is_zarr(location):
        raise FormatError(f"{location} is a folder, not one array. Open it with open().")
    elif isinstance(located := locating.locate_zarr(location, options), Archive):
        from mnist_store._archive.reader import read_arrays

        arrays, inner = dict(read_arrays(located.storage, located.manifest)), inner or located.inner
    else:
        arrays = loading.foreign_arrays(location, options)
    if inner in arrays or (len(arrays) == 1 and not inner):
        return arrays[inner] if inner in arrays else next(iter(arrays.values()))
    raise FormatError(
        f"{source} is not one array: it holds {listed(arrays)}. Name one, or use open()."
    )


def open_idx(path: PathLike) -> "np.memmap[Any, Any]":
    """One IDX file of any type and rank, plain or compressed, mapped read-only."""
    entry = Entry(absolute(path))
    if os.path.isdir(entry.path):
        raise FormatError(f"{entry} is a folder, not an IDX file. Open it with open().")
    format, _, packed = table.identify(entry)
    if format is not table.IDX:
        raise FormatError(f"{entry} is not an IDX file but {format.name}. Open it with open().")
    rows = idx.read(entry, packed)[""]
    idx.check_channels(rows, str(entry), None)
    return rows.memmap
