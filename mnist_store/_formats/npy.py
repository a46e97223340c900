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
from mnist_store._disk.paths import safe_name
from mnist_store._formats import names, pickled, sidecar
from mnist_store._formats.base import Export, File, Format, Kind
from mnist_store._formats.contents import FIELD, Contents, OpenOptions
from mnist_store._formats.imported import imported
from mnist_store._formats.spool import Spool
from mnist_store._formats.unpickler import PickledArray, Unpickler
from mnist_store._rows.base import Rows
from mnist_store._rows.deferred import Deferred
from mnist_store._rows.mapped import MappedRows
from mnist_store._rows.ranged import RangedRows
from mnist_store._storage.containers import ZIP_MAGIC
from mnist_store._storage.entry import Entry
from mnist_store._storage.nested import seekable_zip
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
    def is_one_object(self) -> bool:
        """Whether it is what `np.save` makes of a dict: a pickle behind the header."""
        return self.dtype.kind == "O" and not self.shape

    @property
    def payload(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def _glance(file: File) -> Kind:
    header = _read_header(io.BytesIO(file.head), str(file))
    if header.is_one_object:
        return Kind.BUNDLE
    return Kind.ARRAY if header.shape[1:] else Kind.SIDE


def _claim(file: File, options: OpenOptions) -> Contents:
    entry: Any = file.entry
    if file.head and _glance(file) is Kind.BUNDLE:
        return imported(entry, _unpack_object)
    if not (file.packed or entry.has_ranges):
        return Contents({"": _map(entry)})
    stream = io.BytesIO(file.head)
    header = _read_header(stream, str(file))
    if file.packed:
        return Contents({"": _deferred(entry, header)})
    if header.fortran or header.dtype.kind not in "biuf":
        return Contents({"": _map(entry)})
    _check_table(header, str(file))
    _check_payload(header, entry.size() - stream.tell(), str(file))
    return Contents({"": RangedRows(entry, stream.tell(), header.shape, header.dtype)})


def _deferred(entry: Entry, header: _Header) -> Deferred:
    _check_table(header, str(entry))
    return Deferred(header.shape, header.dtype, lambda: imported(entry, _unpack).arrays[""])


def _is_npz(head: bytes, entry: Entry) -> bool:
    """A zip of `.npy` files is searched as their folder would be, so only its suffix differs."""
    is_zip = head.startswith(ZIP_MAGIC) and not entry.name.lower().endswith(".zip")
    return is_zip and any(member.endswith(".npy") for member in seekable_zip(entry).members())


def _claim_npz(file: File, options: OpenOptions) -> Contents:
    contents = Contents()
    archive = seekable_zip(file.entry)
    for member in archive.members():
        entry, key = archive.inside(member), member.removesuffix(".npy")
        if member == sidecar.NAME:
            _apply(sidecar.as_description(sidecar.read(entry)), contents)
        elif member.endswith(".npy"):
            with entry.unpacked() as stream:
                header = _read_header(stream, str(entry))
            if header.is_rows or (header.shape and names.is_plain_role(key)):
                contents.arrays[key] = _deferred(entry, header)
            elif header.shape or header.dtype.hasobject:
                contents.unread[key] = f"it holds {header.dtype}, not numbers or plain text"
    return contents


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


def from_bytes(data: bytes, name: str) -> np.ndarray[Any, Any]:
    """As `np.load`, which allocates whatever a header claims and ignores bytes after the array."""
    stream = io.BytesIO(data)
    header = _read_header(stream, name)
    if not header.dtype.hasobject:
        _check_payload(header, len(data) - stream.tell(), name)
    return np.asarray(np.load(io.BytesIO(data), allow_pickle=False))


def _map(entry: Entry) -> MappedRows:
    path = entry.location
    with open(entry.path, "rb") as file:
        header = _read_header(file, path)
        _check_table(header, path)
        _check_payload(header, os.fstat(file.fileno()).st_size - file.tell(), path)
        rows = MappedRows(file, file.tell(), header.shape, header.dtype, fortran=header.fortran)
    rows.origin, rows.reopen = path, partial(_map, entry)
    if entry.is_remote:  # each machine has a download of its own
        rows.opened_version = entry.version()
    return rows


def _unpack(entry: Entry, spool: Spool) -> None:
    with entry.unpacked(progress=True) as stream:
        header = _read_header(stream, str(entry))
        _check_table(header, str(entry))
        spool.check_room(header.payload)
        file = spool.new_file()
        _check_payload(header, spool.copy(stream, file, header.payload + 1), str(entry))
    spool.declare("", file, header.shape, header.dtype, fortran=header.fortran)


def _unpack_object(entry: Entry, spool: Spool) -> None:
    with entry.unpacked(progress=True) as stream:
        _read_header(stream, str(entry))
        array = Unpickler(stream, str(entry), spool).load()
        stream.read(1)  # at the end, gzip checks its checksum
    match array:
        case PickledArray(values=[content]):
            pickled.spool_arrays(pickled.named_arrays(content, entry, spool), spool)
        case _:
            raise CorruptDataError(f"{entry} does not hold what its header says. Save it again.")


def _apply(described: sidecar.Description, contents: Contents) -> None:
    contents.splits, contents.titles = described.splits, described.fields
    contents.attributes, contents.is_as_written = described.attributes, True
    for key, split in described.splits.items():
        if key in described.fields:
            role = FIELD
        elif key.startswith("x"):
            role = IMAGES
        else:
            role = LABELS
        contents.roles[key] = role
        if role == IMAGES and (classes := described.classes_of(split)):
            contents.classes[key] = classes
        if role == IMAGES and split in described.channels:
            contents.channels[key] = described.channels[split]


def write_npz(splits: Splits, path: Path, advance: Advance) -> None:
    """Under Keras's keys, `x_train` and `y_train`, and with fields named likewise."""
    import zipfile

    keys: dict[str, dict[str, str]] = {split: {} for split in splits}
    taken = {f"{letter}_{split}" for letter in "xy" for split in splits}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for split, table in splits.items():
            for column, rows in table.columns.items():
                key = f"{_LETTERS.get(column) or safe_name(column)}_{split}"
                while column not in _LETTERS and key in taken:
                    key = f"field_{key}"
                taken.add(key)
                keys[split][column] = key
                with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                    _write_array(file, rows, advance)
        spec = sidecar.describe(splits, keys)
        if sidecar.is_needed(spec) or any(table.fields for table in splits.values()):
            archive.writestr(sidecar.NAME, sidecar.as_bytes(spec))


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


FORMAT = Format(
    "npy",
    _claim,
    lambda head, entry: head.startswith(b"\x93NUMPY"),
    suffixes=(".npy",),
    glance=_glance,
    is_lazy=True,
)
ZIPPED = Format(
    "npz",
    _claim_npz,
    _is_npz,
    suffixes=(".npz",),
    is_lazy=True,
    exports=(Export("npz", write_npz),),
    check=lambda file, progress: iter(()),  # reading it checks the zip's own checksums
)
