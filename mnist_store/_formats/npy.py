"""NumPy's `.npy` files, mapped in place, and `.npz` files, which are zips of them."""

import io
import math
import os
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from mnist_store._base.errors import CorruptDataError, FormatError, MnistStoreError
from mnist_store._base.limits import check_shape
from mnist_store._base.progress import Advance
from mnist_store._formats import names, sidecar
from mnist_store._formats.contents import FIELD, Asked, Contents
from mnist_store._formats.imported import imported
from mnist_store._formats.spool import Spool
from mnist_store._rows.base import Rows
from mnist_store._rows.mapped import MappedRows
from mnist_store._storage.containers import members
from mnist_store._storage.entry import Entry
from mnist_store._storage.paths import safe_name
from mnist_store._table.table import IMAGES, LABELS, Splits

_LETTERS = {IMAGES: "x", LABELS: "y"}


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype[Any]

    @property
    def is_rows(self) -> bool:
        """Whether it is rows of numbers or a text a row, unlike a scalar or Python objects."""
        if self.dtype.kind in "SU":
            return len(self.shape) == 1 and self.dtype.itemsize > 0
        return bool(self.shape) and self.dtype.kind in "biuf"

    @property
    def payload(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def recognises(head: bytes) -> bool:
    return head.startswith(b"\x93NUMPY")


def rank(head: bytes) -> int:
    return len(_read_header(io.BytesIO(head), "a .npy file").shape)


def read(entry: Entry, packed: bool, asked: Asked) -> Contents:
    return imported(entry, _unpack) if packed else Contents({"": _map(entry.path)})


def read_npz(entry: Entry, packed: bool, asked: Asked) -> Contents:
    return imported(entry, _unpack_npz)


def _read_header(stream: BinaryIO, name: str) -> _Header:
    from numpy.lib.format import read_array_header_1_0, read_array_header_2_0, read_magic

    try:
        reader = read_array_header_1_0 if read_magic(stream) == (1, 0) else read_array_header_2_0
        shape, fortran, dtype = reader(stream)
        is_column_of_text = dtype.kind in "SU" and shape[1:] == (1,)
        return _Header(shape[:1] if is_column_of_text else shape, fortran, dtype)
    except MnistStoreError:
        raise
    except Exception as error:
        raise CorruptDataError(f"{name} has a damaged header ({error}). Save it again.") from error


def _check_table(header: _Header, name: str) -> None:
    if not header.is_rows:
        raise FormatError(
            f"{name} holds {header.dtype} with shape {header.shape}, not rows of numbers. "
            "Save numbers as a numeric array, and texts with astype(str)."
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
    with entry.unpacked(progress=True) as stream:
        _spool("", _read_header(stream, str(entry)), stream, str(entry), spool)


def _unpack_npz(entry: Entry, spool: Spool) -> None:
    for member in members(entry.path):
        inner, key = Entry(entry.path, member), member.removesuffix(".npy")
        if member == sidecar.NAME:
            _apply(sidecar.read(inner), spool.contents)
        elif member.endswith(".npy"):
            with inner.unpacked(progress=True) as stream:
                header = _read_header(stream, str(inner))
                if header.is_rows or (header.shape and names.is_plain_role(key)):
                    _spool(key, header, stream, str(inner), spool)
                elif header.shape or header.dtype.hasobject:
                    spool.contents.unread[key] = (
                        f"it holds {header.dtype}, not numbers or plain text"
                    )


def _apply(described: sidecar.Sidecar, contents: Contents) -> None:
    contents.splits, contents.names, contents.is_as_written = (
        described.splits,
        described.fields,
        True,
    )
    for key in described.splits:
        role = FIELD if key in described.fields else IMAGES if key.startswith("x") else LABELS
        contents.roles[key] = role
        if role == IMAGES and described.classes:
            contents.classes[key] = described.classes


def write_npz(splits: Splits, path: Path, advance: Advance) -> None:
    """Under Keras's keys, `x_train` and `y_train`, and with fields named likewise."""
    import zipfile

    keys: dict[str, str] = {}
    fields = {}
    reserved = {f"{letter}_{split}" for letter in "xy" for split in splits}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for split, table in splits.items():
            for column, rows in table.columns.items():
                key = f"{_LETTERS.get(column) or safe_name(column)}_{split}"
                if column not in _LETTERS:
                    while key in keys or key in reserved:
                        key = f"field_{key}"
                    fields[key] = column
                keys[key] = split
                with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                    _write_array(file, rows, advance)
        if (described := sidecar.describe(splits, keys, fields)).is_needed:
            archive.writestr(sidecar.NAME, bytes(described))


def _write_array(file: Any, rows: Rows, advance: Advance) -> None:
    from numpy.lib.format import write_array_header_1_0

    dtype = _text_type(rows) if rows.is_text else rows.dtype
    write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": rows.shape})
    for piece in rows.pieces(min(rows.rows_in(2**22), max(1, 2**22 // dtype.itemsize))):
        file.write(piece.astype(dtype, copy=False).tobytes())
        advance(len(piece) * rows.row_bytes)


def _text_type(rows: Rows) -> np.dtype[Any]:
    """Texts of a fixed width, the only kind that `np.load` reads without running a pickle."""
    longest = 1
    for texts in (piece.tolist() for piece in rows.pieces()):
        if any(text.endswith("\0") for text in texts):
            raise ValueError("npz cannot hold a text that ends in a NUL character. Write Zarr.")
        longest = max(longest, *map(len, texts))
    return np.dtype(f"<U{longest}")
