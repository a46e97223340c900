"""The formats, and what a file is. First bytes decide, not the name."""

from mnist_store._base.errors import FormatError
from mnist_store._formats import (
    arff,
    arrow,
    cifar,
    class_files,
    class_lists,
    csv,
    hdf5,
    idx,
    jsonl,
    libsvm,
    matlab,
    npy,
    parquet,
    pickled,
    pictures,
    pt,
    sidecar,
    unsupported,
    webdataset,
    zarr,
)
from mnist_store._formats.base import File, Format
from mnist_store._formats.names import Name
from mnist_store._storage.containers import ZIP_MAGIC, is_tar
from mnist_store._storage.entry import Entry

FORMATS = (
    idx.FORMAT,
    npy.FORMAT,
    npy.ZIPPED,
    cifar.FORMAT,
    pickled.FORMAT,
    zarr.FORMAT,
    csv.FORMAT,
    parquet.FORMAT,
    hdf5.FORMAT,
    matlab.FORMAT,
    arff.FORMAT,
    libsvm.FORMAT,
    pt.FORMAT,
    arrow.FORMAT,
    webdataset.FORMAT,
    pictures.FORMAT,
    class_files.FORMAT,
)
"""Where one dataset is there in several formats, the earlier is opened."""
ALL = (*FORMATS, class_lists.FORMAT, jsonl.FORMAT, sidecar.FORMAT)
"""With those that only describe other files."""
EXPORTS = {export.name: export for format in FORMATS for export in format.exports}
CLASSIC, GUESS = idx.FORMAT, csv.FORMAT
"""That of a file such as `train-images`, and the one that has no magic number."""

# A CIFAR record can start like anything, PyTorch's old files are pickles, and MATLAB 7.3 is HDF5.
_BY_CERTAINTY = [*dict.fromkeys((cifar.FORMAT, pt.FORMAT, matlab.FORMAT, *ALL))]
_BY_CERTAINTY.remove(GUESS)
_ZIP_FORMATS = (pt.FORMAT, npy.ZIPPED)


def named(name: str) -> Format:
    for format in FORMATS:
        if format.name == str(name).lower():
            return format
    choices = ", ".join(format.name for format in FORMATS)
    raise ValueError(f"there is no format {name!r}. Choose one of {choices}.")


def by_name(file_name: str) -> Format | None:
    lower = file_name.lower()
    return next((format for format in reversed(ALL) if format.recognises_name(lower)), None)


def as_tree(entry: Entry, is_file: bool, address: str, name: Name) -> File | None:
    for format in FORMATS:
        if found := format.recognises_tree(entry, is_file):
            return File(entry, address, name, format, found=found)
    return None


def by_head(entry: Entry, head: bytes, packed: bool) -> Format | None:
    """`None` for a zip or a tar of other files. If none can read it, the error says why."""
    is_container = is_tar(head) or head.startswith(ZIP_MAGIC)
    if (packed and head.startswith(ZIP_MAGIC)) or (entry.member and is_container):
        return _nested_format(entry, head)
    for format in _BY_CERTAINTY:
        if format.recognises(head, entry):
            return format
    unsupported.refuse_if_known(head, entry)
    if is_container:
        return None
    if GUESS.recognises(head, entry):
        return GUESS
    csv.reader.refuse_nul_byte(head, entry)
    raise unsupported.UnknownFileError(
        f"{entry} is not an IDX file, nor of another format that is read: it starts with "
        f"{head[:12]!r}. Raw values with no header go through np.memmap and Dataset.from_arrays().",
        *csv.reader.advice_for(head),
        *cifar.advice_for(entry, packed),
    )


def _nested_format(entry: Entry, head: bytes) -> Format:
    """A zip or a tar inside another is not searched, but it may be one file of data."""
    for format in _ZIP_FORMATS:
        if format.recognises(head, entry):
            return format
    raise FormatError(f"{entry} is an archive nested inside another. Unpack the outer one.")
