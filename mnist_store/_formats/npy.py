"""NumPy's `.npy` files, mapped in place, and `.npz` files, which are zips of them."""

import io
import math
import os
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from mnist_store._base.errors import CorruptDataError, FormatError, MnistStoreError
from mnist_store._base.limits import check_shape
from mnist_store._formats import names
from mnist_store._formats.imported import Arrays, Spool, imported
from mnist_store._rows.mapped import MappedRows
from mnist_store._storage.entry import Entry, zip_members


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype[Any]

    @property
    def is_table(self) -> bool:
        """Whether it can be images or labels, unlike a scalar, text or Python objects."""
        return bool(self.shape) and self.dtype.kind in "biuf"

    @property
    def payload(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def recognises(head: bytes) -> bool:
    return head.startswith(b"\x93NUMPY")


def rank(head: bytes) -> int:
    return len(_read_header(io.BytesIO(head), "a .npy file").shape)


def read(entry: Entry, packed: bool) -> Arrays:
    return imported(entry, _unpack) if packed else {"": _map(entry.path)}


def read_npz(entry: Entry, packed: bool) -> Arrays:
    return imported(entry, _unpack_npz)


def _read_header(stream: BinaryIO, name: str) -> _Header:
    from numpy.lib.format import read_array_header_1_0, read_array_header_2_0, read_magic

    try:
        reader = read_array_header_1_0 if read_magic(stream) == (1, 0) else read_array_header_2_0
        return _Header(*reader(stream))
    except MnistStoreError:
        raise
    except Exception as error:
        raise CorruptDataError(f"{name} has a damaged header ({error}). Save it again.") from error


def _check_table(header: _Header, name: str) -> None:
    if not header.is_table:
        raise FormatError(
            f"{name} holds {header.dtype} with shape {header.shape}, not rows of numbers. "
            "Save images and labels as numeric arrays."
        )
    check_shape(name, header.shape, header.dtype.itemsize)


def _check_payload(header: _Header, payload: int, name: str) -> None:
    if payload != header.payload:
        problem = "is truncated" if payload < header.payload else "has trailing bytes"
        raise CorruptDataError(
            f"{name} {problem}: its header promises {header.payload:,} bytes of values, shape "
            f"{header.shape}. Fetch or save it again."
        )


def _map(path: str) -> MappedRows:
    with open(path, "rb") as file:
        header = _read_header(file, path)
        _check_table(header, path)
        _check_payload(header, os.fstat(file.fileno()).st_size - file.tell(), path)
        rows = MappedRows(file, file.tell(), header.shape, header.dtype, fortran=header.fortran)
    rows.origin, rows.reopen = path, partial(_map, path)
    return rows


def _spool(key: str, header: _Header, stream: BinaryIO, name: str, spool: Spool) -> None:
    _check_table(header, name)
    spool.check_room(header.payload)
    file = spool.new_file()
    _check_payload(header, spool.copy(stream, file, header.payload + 1), name)
    spool.declare(key, file, header.shape, header.dtype, fortran=header.fortran)


def _unpack(entry: Entry, spool: Spool) -> None:
    with entry.unpacked() as stream:
        _spool("", _read_header(stream, str(entry)), stream, str(entry), spool)


def _unpack_npz(entry: Entry, spool: Spool) -> None:
    for member in zip_members(entry.path):
        if member.endswith(".npy"):
            inner, key = Entry(entry.path, member), member.removesuffix(".npy")
            with inner.unpacked() as stream:
                header = _read_header(stream, str(inner))
                # Class names and settings may ride along, but images or labels must not be dropped.
                if header.is_table or (header.shape and names.is_plain_role(key)):
                    _spool(key, header, stream, str(inner), spool)
