"""The formats that can be read, and how to know them. First bytes decide, not the name.

To add a format, write a module with `recognises` and `read`, and give it a row in `FORMATS`.
"""

import os
from collections.abc import Callable
from typing import NamedTuple

from mnist_store._base.errors import DatasetNotFoundError, FormatError
from mnist_store._formats import cifar, hdf5, idx, impostors, libsvm, matlab, npy, pickled
from mnist_store._formats.contents import Asked, Contents
from mnist_store._formats.csv import arff
from mnist_store._formats.csv import reader as csv
from mnist_store._formats.parquet import reader as parquet
from mnist_store._storage.containers import ZIP_MAGIC, is_tar
from mnist_store._storage.entry import Entry


class Format(NamedTuple):
    name: str
    """As `format=` takes it."""
    suffixes: tuple[str, ...] = ()
    """To guess what a file is without reading it: if it is damaged, or behind a URL."""
    recognises: Callable[[bytes, Entry], bool] = lambda head, entry: False
    read: Callable[[Entry, bool, Asked], Contents] | None = None
    """Told whether the file is packed. Formats that are whole trees of files have none."""
    rank: Callable[[bytes], int] | None = None
    """For a format that holds one array: its number of dimensions, from the first bytes."""
    is_table: bool = False
    """Whether a file has one row for each image, and so is one split."""
    is_tidied: bool = False
    """Whether flat rows become squares, channels go last, and a column of labels a vector."""


def _by_head(recognises: Callable[[bytes], bool]) -> Callable[[bytes, Entry], bool]:
    return lambda head, entry: recognises(head)


IDX = Format("idx", ("ubyte", "idx"), _by_head(idx.recognises), idx.read, idx.rank)
NPY = Format("npy", (".npy",), _by_head(npy.recognises), npy.read, npy.rank)
NPZ = Format("npz", (".npz",), lambda head, entry: head.startswith(ZIP_MAGIC), npy.read_npz)
CIFAR = Format("cifar", (), cifar.recognises, cifar.read, is_table=True)
PICKLE = Format("pickle", (".pkl", ".pickle"), _by_head(pickled.recognises), pickled.read)
ZARR = Format("zarr")
CSV = Format("csv", (".csv", ".tsv"), csv.recognises, csv.read, is_table=True)
PARQUET = Format(
    "parquet",
    (".parquet",),
    _by_head(parquet.recognises),
    parquet.read,
    is_table=True,
    is_tidied=True,
)
MAT = Format("mat", (".mat",), _by_head(matlab.recognises), matlab.read, is_tidied=True)
HDF5 = Format("hdf5", (".h5", ".hdf5"), _by_head(hdf5.recognises), hdf5.read, is_tidied=True)
ARFF = Format("arff", (".arff",), arff.recognises, arff.read, is_table=True)
LIBSVM = Format(
    "libsvm", (".libsvm",), _by_head(libsvm.recognises), libsvm.read, is_table=True, is_tidied=True
)
PICTURES = Format("pictures")
CLASS_FILES = Format("class-files", is_tidied=True)

FORMATS = (
    IDX,
    NPY,
    NPZ,
    CIFAR,
    PICKLE,
    ZARR,
    CSV,
    PARQUET,
    HDF5,
    MAT,
    ARFF,
    LIBSVM,
    PICTURES,
    CLASS_FILES,
)
"""Where one dataset is there in several formats, the earlier is opened."""
CONTAINER = Format("zip or tar")
# A CIFAR record can start like anything, MATLAB 7.3 is also HDF5, and CSV has no magic number.
_BY_CERTAINTY = tuple(
    {format.name: format for format in (CIFAR, MAT, *FORMATS) if format is not CSV}.values()
)


class Identity(NamedTuple):
    format: Format
    head: bytes
    packed: bool


def named(name: str) -> Format:
    for format in FORMATS:
        if format.name == str(name).lower():
            return format
    raise ValueError(
        f"there is no format {name!r}. Choose one of {', '.join(f.name for f in FORMATS)}."
    )


def identify(entry: Entry) -> Identity:
    """What a file is. If it is nothing that can be read, the error says what it is instead."""
    if not os.path.isfile(entry.path):
        raise missing_error(entry.path)
    head, packed = entry.head()
    if (packed and head.startswith(ZIP_MAGIC)) or (entry.member and is_tar(head)):
        raise FormatError(f"{entry} is an archive nested inside another. Unpack the outer one.")
    if is_tar(head):
        return Identity(CONTAINER, head, packed)
    for format in _BY_CERTAINTY:
        if format.recognises(head, entry):
            return Identity(format, head, packed)
    impostors.refuse_if_known(head, entry)
    if CSV.recognises(head, entry):
        return Identity(CSV, head, packed)
    raise impostors.UnknownFileError(
        f"{entry} is not an IDX file, nor of another format that is read: it starts with "
        f"{head[:12]!r}. If it is a table or CIFAR records, say so with format= (--format). Raw "
        "values with no header go through np.memmap and Dataset.from_arrays()."
    )


def missing_error(path: str) -> DatasetNotFoundError:
    if os.path.exists(path):
        return DatasetNotFoundError(f"{path} is not a regular file. Give the path of a data file.")
    if os.path.islink(path):
        return DatasetNotFoundError(
            f"{path} is a dangling link: {os.readlink(path)} does not exist. Restore that file "
            "(in a git-annex repository, with `git annex get`)."
        )
    return DatasetNotFoundError(
        f"{path} does not exist. Check the path, or get a dataset with fetch()."
    )
