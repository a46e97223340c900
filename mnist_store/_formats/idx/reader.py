"""Reading IDX, the format of the MNIST files.

    offset   bytes  content
    0        2      zero
    2        1      the type of the values (`TYPES`)
    3        1      n, the number of dimensions
    4        4n     the size of each, as big-endian uint32
    4 + 4n   rest   the values in C order, big-endian

So images start at offset 16 and labels at 8. There is no checksum: that the header accounts for
the file's size exactly is the only check there can be.
"""

import io
import math
import os
import struct
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from mnist_store._base.advice import ChoiceError, advice
from mnist_store._base.errors import CorruptDataError, FormatError
from mnist_store._base.limits import MAX_RANK, MAX_UNPACKED_BYTES, check_shape
from mnist_store._base.text import counted, dimensions
from mnist_store._formats.base import File
from mnist_store._formats.contents import Contents, OpenOptions
from mnist_store._formats.imported import imported
from mnist_store._formats.spool import COPY_BYTES, Spool
from mnist_store._rows.base import Array, Rows
from mnist_store._rows.deferred import Deferred
from mnist_store._rows.mapped import MappedRows
from mnist_store._rows.ranged import RangedRows
from mnist_store._storage.entry import Entry

TYPES: dict[int, np.dtype[Any]] = {
    0x08: np.dtype("u1"),
    0x09: np.dtype("i1"),
    0x0B: np.dtype(">i2"),
    0x0C: np.dtype(">i4"),
    0x0D: np.dtype(">f4"),
    0x0E: np.dtype(">f8"),
}
_CODES = {dtype: code for code, dtype in TYPES.items()}
_COLOUR_CHANNELS = (3, 4)


class Header(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @property
    def magic(self) -> int:
        return _CODES[self.dtype] << 8 | len(self.shape)

    @property
    def offset(self) -> int:
        return 4 + 4 * len(self.shape)

    @property
    def payload(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def with_swapped_sizes(self) -> "Header":
        """The header that was meant, if its sizes were written little-endian."""
        return Header(self.dtype, struct.unpack(f"<{len(self.shape)}I", bytes(self)[4:]))

    def __bytes__(self) -> bytes:
        return struct.pack(f">{1 + len(self.shape)}I", self.magic, *self.shape)


def recognises(head: bytes) -> bool:
    return len(head) >= 4 and head[:2] == b"\0\0" and head[2] in TYPES


def is_little_endian(head: bytes) -> bool:
    return recognises(head[3::-1]) and 1 <= head[0] <= MAX_RANK


def read_header(stream: BinaryIO, name: str) -> Header:
    magic = stream.read(4)
    if not recognises(magic):
        raise FormatError(f"{name} is not an IDX file: it starts with {magic!r}. Get it again.")
    rank = magic[3]
    sizes = stream.read(4 * rank)
    if len(sizes) < 4 * rank:
        raise CorruptDataError(
            f"{name} is truncated: it ends inside its header. "
            "The download probably stopped early; fetch it again."
        )
    header = Header(TYPES[magic[2]], struct.unpack(f">{rank}I", sizes))
    check_shape(name, header.shape, header.dtype.itemsize)
    return header


def stored_shape(header: Header, payload: int, name: str) -> tuple[int, ...]:
    """The shape of `payload` bytes under `header`: its own, or that with a colour axis."""
    if payload == header.payload:
        return header.shape
    if len(header.shape) == 3:
        for channels in _COLOUR_CHANNELS:
            if payload == channels * header.payload:
                return (*header.shape, channels)

    swapped = header.with_swapped_sizes()
    if payload == swapped.payload:
        raise FormatError(
            f"{name} has little-endian sizes in its header ({dimensions(swapped.shape)}), and IDX "
            "is big-endian. Write it again with big-endian sizes, or with write_idx()."
        )
    rows = counted(header.shape[0], "image" if len(header.shape) >= 3 else "row")
    facts = (
        f"its header promises {rows} ({header.offset + header.payload:,} bytes) "
        f"but the file has {header.offset + payload:,}"
    )
    if payload < header.payload:
        raise CorruptDataError(
            f"{name} is truncated: {facts}. The download probably stopped early; fetch it again."
        )
    raise FormatError(
        f"{name} has {counted(payload - header.payload, 'trailing byte')}: {facts}. The header's "
        "count or type is wrong, or something was appended; get the file again, or rewrite it."
    )


def claim(file: File, options: OpenOptions) -> Contents:
    load = partial(mapped, file.entry, file.packed, options.channels)
    entry: Any = file.entry
    if not (file.packed or entry.has_ranges):
        return Contents({"": load()})
    header = read_header(io.BytesIO(file.head), str(file))
    if not file.packed:
        shape = stored_shape(header, entry.size() - header.offset, str(file))
        rows = RangedRows(entry, header.offset, shape, header.dtype)
        _check_channels(rows, str(file), options.channels)
        return Contents({"": rows})
    return Contents({"": Deferred(header.shape, header.dtype, load)})


def mapped(entry: Entry, packed: bool, channels: int | None = None) -> MappedRows:
    rows = imported(entry, _unpack).arrays[""] if packed else _map(entry)
    assert isinstance(rows, MappedRows)
    _check_channels(rows, str(entry), channels)
    return rows


def header_if_any(rows: Rows) -> Header | None:
    """The header in front of rows that are IDX. Those of other formats start later, or at 0."""
    if isinstance(rows, MappedRows | RangedRows) and 0 < rows.offset <= 4 + 4 * len(rows.shape):
        return Header(rows.stored_dtype, rows.shape[: rows.offset // 4 - 1])
    return None


def _check_channels(rows: Rows, name: str, channels: int | None) -> None:
    """Colour under a 3-D header looks just like a wrong count, so the user must vouch for it."""
    header, found = header_if_any(rows), rows.shape[-1]
    if header and header.shape != rows.shape and channels != found:
        raise ChoiceError(
            f"{name} holds exactly {found} times the bytes that its header "
            f"({dimensions(header.shape)}) promises, which suggests colour pixels.",
            advice("If so", channels=found),
        )


def read_stream(stream: BinaryIO, name: str) -> Array:
    """The values in an open file, read into memory."""
    header = read_header(stream, name)
    payload = bytearray()
    while len(payload) <= header.payload and (data := stream.read(COPY_BYTES)):
        payload += data
    if stored_shape(header, len(payload), name) != header.shape:
        raise FormatError(
            f"{name} holds more than its header says. Open its path with open_pair()."
        )
    return np.frombuffer(payload, header.dtype).reshape(header.shape)


def _map(entry: Entry) -> MappedRows:
    path = entry.location
    with open(entry.path, "rb", buffering=0) as file:
        header = read_header(file, path)
        shape = stored_shape(header, os.fstat(file.fileno()).st_size - header.offset, path)
        rows = MappedRows(file, header.offset, shape, header.dtype)
    rows.origin, rows.reopen = path, partial(_map, entry)
    if entry.is_remote:  # each machine has a download of its own
        rows.opened_version = entry.version()
    return rows


def _unpack(entry: Entry, spool: Spool) -> None:
    with entry.unpacked(progress=True) as stream:
        header = read_header(stream, str(entry))
        swapped = header.with_swapped_sizes()
        if header.payload > MAX_UNPACKED_BYTES and swapped.payload < 2**32:
            stored_shape(header, swapped.payload, str(entry))  # raises, naming the byte order
        spool.check_room(header.payload)
        most = header.payload * max(_COLOUR_CHANNELS) + 2**16
        file = spool.new_file()
        file.write(bytes(header))
        payload = spool.copy(stream, file, most)
    if payload == most:
        raise FormatError(
            f"{entry} unpacks to far more than the {header.offset + header.payload:,} bytes that "
            "its header promises. It is damaged or a trap; get the data from another source."
        )
    shape = stored_shape(header, payload, str(entry))
    spool.declare("", file, shape, header.dtype, offset=header.offset)
