"""The formats that can be read, and how to know them. Names lie here, so first bytes decide.

To add a format, write a module with `recognises` and `read`, and give it a row in `FORMATS`.
"""

import os
import re
from collections.abc import Callable
from typing import NamedTuple

from mnist_store._base.errors import DatasetNotFoundError, FormatError
from mnist_store._formats import csv_reader, idx, npy, pickled
from mnist_store._formats.imported import Arrays
from mnist_store._storage.entry import ZIP_MAGIC, Entry


class Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    """Used only to guess what a file that cannot be read was meant to be."""
    recognises: Callable[[bytes], bool]
    read: Callable[[Entry, bool], Arrays]
    """Gives the file's arrays by name, told whether the file is packed."""
    rank: Callable[[bytes], int] | None = None
    """For a format that holds one array: its number of dimensions, from the first bytes."""


IDX = Format("IDX", ("ubyte", "idx"), idx.recognises, idx.read, idx.rank)
NPY = Format("npy", (".npy",), npy.recognises, npy.read, npy.rank)
NPZ = Format("npz", (".npz",), lambda head: head.startswith(ZIP_MAGIC), npy.read_npz)
PICKLE = Format("pickle", (".pkl", ".pickle"), pickled.recognises, pickled.read)
CSV = Format("CSV", (".csv", ".tsv"), csv_reader.recognises, csv_reader.read)

# CSV is last because it has no magic number.
FORMATS = (IDX, NPY, NPZ, PICKLE, CSV)

_IMPOSTORS: tuple[tuple[Callable[[bytes], bool], str], ...] = (
    (lambda head: not head, "is empty. The download probably failed; fetch it again"),
    (
        lambda head: (
            head.lstrip(b"\xef\xbb\xbf \t\r\n")
            .lower()
            .startswith((b"<!doctype", b"<html", b"<head", b"<?xml", b"<!--"))
        ),
        "is an HTML or XML page, not data. The server sent an error or a login page; download "
        "the raw file again, or use fetch()",
    ),
    (
        lambda head: head.startswith(b"version https://git-lfs"),
        "is a Git LFS pointer, not the data. Run `git lfs pull` in that repository",
    ),
    (
        idx.is_little_endian,
        "has a little-endian header, and IDX is big-endian. Write it again with big-endian "
        "numbers, or with write_idx()",
    ),
    (
        lambda head: head.startswith((b"\xff\xfe", b"\xfe\xff")),
        "is UTF-16 text. Save it as CSV in UTF-8",
    ),
    (
        lambda head: re.search(rb"(?i)\n[^,\n]*\.(png|jpe?g)\"?,[^,\n]*\n", head) is not None,
        "lists pictures, but pictures get their labels from class folders. Sort them into those",
    ),
    (lambda head: head[257:262] == b"ustar", "is a tar archive. Extract it and open the folder"),
    (
        lambda head: head.startswith(b"\x89HDF"),
        "is an HDF5 file. Open it with h5py and pass its arrays to Dataset.from_arrays()",
    ),
    (
        lambda head: head.startswith((b"\x89PNG", b"\xff\xd8\xff")),
        "is a single picture. Open the folder that holds the class folders",
    ),
)


class Identity(NamedTuple):
    format: Format
    head: bytes
    packed: bool


def identify(entry: Entry) -> Identity:
    """What a file is. If it is nothing that can be read, the error says what it is instead."""
    if not os.path.isfile(entry.path):
        raise missing_error(entry.path)
    head, packed = entry.head()
    if packed and head.startswith(ZIP_MAGIC):
        raise FormatError(f"{entry} is a zip nested inside another archive. Unpack the outer one.")
    found = next((format for format in FORMATS if format.recognises(head)), None)
    if found is None or found is CSV:
        for matches, verdict in _IMPOSTORS:
            if matches(head):
                raise FormatError(f"{entry} {verdict}.")
    if found is None:
        raise FormatError(
            f"{entry} is not an IDX file, nor npy, npz, a pickle or a CSV of numbers: it starts "
            f"with {head[:12]!r}. Check that it is the file you meant, and that it came whole."
        )
    return Identity(found, head, packed)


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
