"""`open`, `open_pair` and `open_idx`.

Discovery and the formats are imported late, as MNIST's own folder needs neither.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO, Literal, TypeAlias, overload

import numpy as np

from mnist_store._api.dataset import Dataset, table_of
from mnist_store._api.fetch import CATALOG, fetched
from mnist_store._api.store import Store
from mnist_store._base.checks import height_and_width, integer
from mnist_store._base.errors import DatasetNotFoundError, FormatError
from mnist_store._catalog import catalog
from mnist_store._discovery import addresses
from mnist_store._discovery.report import Opened, WholeFiles
from mnist_store._disk.paths import PathLike, absolute, check_split_name, is_url
from mnist_store._formats import idx, sidecar
from mnist_store._formats import spec as specs
from mnist_store._formats.contents import ORDERS, Address, OpenOptions
from mnist_store._formats.idx import classic, reader
from mnist_store._formats.spec import Spec
from mnist_store._rows.base import Array
from mnist_store._storage import streams
from mnist_store._table.labels import as_one_store
from mnist_store._table.table import Splits
from mnist_store._transforms.fits import Fit, checked_fit

StorageOptions: TypeAlias = Mapping[str, Any] | None
Source: TypeAlias = PathLike | Mapping[str, Dataset] | Dataset
SpecSource: TypeAlias = Mapping[str, Any] | PathLike | None

_NO_OPTIONS = OpenOptions()


def open(
    source: PathLike,
    *,
    name: str | None = None,
    format: str | None = None,
    images: Address = None,
    labels: Address | Literal[False] = None,
    shape: Sequence[int] | None = None,
    order: Literal["rows", "columns", "planes"] | None = None,
    channels: int | None = None,
    size: tuple[int, int] | None = None,
    fit: Fit | None = None,
    spec: SpecSource = None,
    skip_bad: bool = False,
    storage_options: StorageOptions = None,
) -> Store:
    """Open a dataset as a mapping from split name to `Dataset`. Nothing is written beside it.

    Data that is passed over, and a guess that has a likely rival, give a `DataWarning`.

    Args:
        source: A folder, a file, a zip or a tar; a URL of Zarr or of one file; or `catalog:NAME`.
        name: Picks one of several datasets in a folder.
        format: What the source is: idx, npy, npz, pickle, csv, pictures, zarr, parquet, hdf5,
            mat, cifar, libsvm, arff, pt, arrow, webdataset, or class-files for an array file for
            each class.
        images: The address of the images: `FILE`, `ARRAY` or `FILE:ARRAY`, as `mnist-store info`
            lists them, or a folder or glob of pictures. Or a dict of addresses by split.
        labels: The same for the labels. A table's column may be given by its number, pictures' own
            folders as `"folder"`, and a part of their names as `"name:REGEX"`. `False` means none.
        shape: One image's shape, for flat rows.
        order: How a flat row holds a picture: `"rows"` as in NumPy, `"columns"` as in MATLAB, or
            `"planes"` as in CIFAR. By default the pixels decide where they can, and else by rows.
        channels: For pictures, 1 or 3. For IDX, confirms colour under a 3-D header.
        size: `(height, width)` to resize to.
        fit: How `size` is reached: `"stretch"`; `"crop"` to the middle; `"pad"` with zeros; or
            `"mnist"`, which finds the one character in a drawing, scan or photograph and prepares
            it as MNIST's were. The default stretches, and warns if that changes the proportions
            by more than a quarter.
        spec: A dict like `Store.spec`, or the path of such a JSON file. It is obeyed, and nothing
            is guessed. By default, a `mnist-store.json` beside the data is.
        skip_bad: Leave out picture files that cannot be read or have no label. `Store.ignored`
            names them.
        storage_options: Passed to fsspec for a URL, such as S3's `key` and `secret`.

    Raises:
        DatasetNotFoundError: There is no dataset there.
        FormatError: A file is damaged, or an option is needed to say what it holds.

    >>> mnist_store.open("catalog:sample", size=(14, 14))["test"]
    <Dataset: 200 images, 14x14 uint8, uint8 labels>
    >>> mnist_store.open("catalog:sample", size=(32, 48), fit="pad")["test"]
    <Dataset: 200 images, 32x48 uint8, uint8 labels>
    """
    options = open_options(
        name,
        format,
        images,
        labels,
        shape,
        order,
        channels,
        size,
        fit,
        spec,
        skip_bad,
        storage_options,
    )
    return Store(*announced(source, options))


def open_options(
    name: str | None = None,
    format: str | None = None,
    images: Any = None,
    labels: Any = None,
    shape: Any = None,
    order: str | None = None,
    channels: int | None = None,
    size: Any = None,
    fit: Any = None,
    spec: SpecSource = None,
    skip_bad: bool | None = False,
    storage_options: StorageOptions = None,
) -> OpenOptions:
    if order not in (None, *ORDERS):
        raise ValueError(f"order is one of {', '.join(map(repr, ORDERS))}, not {order!r}.")
    if shape is not None and np.ndim(shape) != 1:
        raise TypeError(f"shape is one image's, such as (28, 28), not {shape!r}.")
    if spec is not None and any(option is not None for option in (name, format, images)):
        raise ValueError(
            "a spec says which images to read, so leave out name=, format= and images=."
        )
    if checked_fit(fit) is not None and size is None:
        raise ValueError(
            "fit= (--fit) says how a size is reached, so give one too, such as size=(28, 28) "
            "(--size 28x28)."
        )
    for _, address in addresses.given(labels):
        if str(address).startswith(specs.NAME_PREFIX):
            specs.name_pattern(str(address))
    return OpenOptions(
        name,
        format and _format_name(format),
        _address("images", images),
        labels if labels is False else _address("labels", labels),
        None if shape is None else tuple(integer("a size in shape", n, 1) for n in shape),
        order,
        None if channels is None else integer("channels", channels, 1),
        None if size is None else height_and_width("size", size),
        fit,
        storage_options,
        None if spec is None else _as_spec(spec),
        bool(skip_bad),
    )


def _format_name(given: str) -> str:
    from mnist_store._formats import registry

    return registry.named(given).name


def _as_spec(given: Mapping[str, Any] | PathLike) -> Spec:
    from mnist_store._discovery.source import entry_at

    if isinstance(given, Mapping):
        return specs.parse(given, "the spec")
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"spec is a dict or the path of a JSON file, not {given!r}.")
    entry = entry_at(given)
    entry.check_exists()
    if not entry.is_file():
        raise FormatError(f"{entry} is a folder. spec= takes the path of a JSON file.")
    spec = sidecar.read(entry)
    if not isinstance(spec, Spec):
        raise FormatError(f"{entry} has format 1, which is no spec. Put it beside its data.")
    return spec


def _address(option: str, value: Any) -> Any:
    if value is None or isinstance(value, str | os.PathLike):
        return value and os.fspath(value)
    if isinstance(value, Mapping):
        return {check_split_name(split): _address(option, one) for split, one in value.items()}
    return integer(option, value)


def announced(source: PathLike, options: OpenOptions) -> Opened:
    """Any source, opened, with its warnings given."""
    opened = unannounced(source, options)
    opened.report.announce()
    return opened


def unannounced(source: PathLike, options: OpenOptions) -> Opened:
    if isinstance(source, str) and source.startswith(CATALOG):
        splits, report = fetched(source.removeprefix(CATALOG), options)
    else:
        splits, report = _found(source, options)
        splits = catalog.with_official_classes(splits)
    return Opened(splits, report)


def _found(source: PathLike, options: OpenOptions) -> Opened:
    path = None if is_url(source) else absolute(source)
    if path and options == _NO_OPTIONS and (splits := classic.open_folder(path)):
        return Opened(splits, WholeFiles(splits, idx.FORMAT.name))
    if path and not os.path.lexists(path) and catalog.find(str(source)):
        raise DatasetNotFoundError(
            f"{path} does not exist. For the dataset of that name, open '{CATALOG}{source}'."
        )
    from mnist_store._discovery.open import open_source

    return open_source(source, options)


def as_splits(source: Source, storage_options: StorageOptions = None) -> Splits:
    """What the functions that take any source work on."""
    if isinstance(source, Dataset):
        return {"train": table_of(source)}
    if isinstance(source, str | os.PathLike):
        source = open(source, storage_options=storage_options)
    if not isinstance(source, Mapping) or not all(isinstance(v, Dataset) for v in source.values()):
        raise TypeError(
            "a source is a path, a Dataset, or a mapping from split name to Dataset. "
            "Wrap arrays with Dataset.from_arrays()."
        )
    return as_one_store({name: table_of(dataset) for name, dataset in source.items()})


def open_pair(
    images: PathLike,
    labels: PathLike | None = None,
    *,
    channels: int | None = None,
    storage_options: StorageOptions = None,
) -> Dataset:
    """A dataset from two arrays, whatever their names.

    Args:
        images: The path or URL of an IDX file, a `.npy` file or a Zarr array.
        labels: The same for the labels, if there are any.
        channels: Confirms colour under a 3-D IDX header.
        storage_options: Passed to fsspec for a URL.

    Raises:
        FormatError: A file is damaged, or the two do not belong together.

    >>> np.save("a.npy", np.zeros((2, 8, 8), "uint8"))
    >>> np.save("b.npy", [3, 1])
    >>> mnist_store.open_pair("a.npy", "b.npy")[0][1]
    3
    """
    from mnist_store._discovery import pair

    return Dataset(
        pair.pair(images, labels, open_options(channels=channels, storage_options=storage_options))
    )


@overload
def open_idx(path: PathLike) -> "np.memmap[Any, Any]": ...
@overload
def open_idx(path: BinaryIO) -> Array: ...
def open_idx(path: PathLike | BinaryIO) -> Array:
    """One IDX file of any type and rank, plain or compressed.

    Args:
        path: A path, or a URL to download, which gives a read-only `np.memmap`; or a file that
            is open for reading bytes, which is read from where it stands into an array.

    Raises:
        FormatError: It is not a whole IDX file.

    >>> mnist_store.write_idx("labels", [3, 1, 4])
    >>> mnist_store.open_idx("labels")
    memmap([3, 1, 4], dtype=uint8)
    """
    from mnist_store._discovery.source import entry_at
    from mnist_store._formats import registry

    if not isinstance(path, str | os.PathLike):
        name = str(getattr(path, "name", "the file"))
        with streams.borrowed(path, name) as stream:
            return reader.read_stream(stream, name)
    entry = entry_at(path)
    entry.check_exists()
    if not entry.is_file():
        raise FormatError(f"{entry} is a folder, not an IDX file. Open it with open().")
    head, packed = entry.head()
    if (format := registry.by_head(entry, head, packed)) is not idx.FORMAT:
        kind = format.name if format else "a zip or a tar"
        raise FormatError(f"{entry} is not an IDX file but {kind}. Open it with open().")
    rows = reader.mapped(entry, packed)
    return np.memmap(rows.path, rows.stored_dtype, "r", rows.offset, rows.shape)
