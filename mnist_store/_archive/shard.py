"""One shard file, in Zarr's `sharding_indexed` format with the index at the end.

    chunks   each is its compressed bytes, then their CRC32C
    table    each chunk's CRC32C again (uint32); to other readers, a gap
    index    each chunk's offset and length (two uint64), then the index's CRC32C

The root of the archive holds a digest of table and index. So the digest vouches for every chunk,
and a shard that was swapped or rewritten is caught on the first read, however little is read.
"""

import hashlib
from collections.abc import Iterable
from typing import BinaryIO, NamedTuple

import numpy as np
from google_crc32c import value as crc32c

from mnist_store._archive.codecs import Codec
from mnist_store._base.errors import CorruptDataError
from mnist_store._rows.base import TEXT, Array

_EMPTY_SLOT = 2**64 - 1


class ShardInfo(NamedTuple):
    """What the root records of a shard."""

    size: int
    digest: str


class Index(NamedTuple):
    edges: Array
    """Chunk `k` lies from `edges[k]` to `edges[k + 1]`."""
    checksums: Array


class Damage(CorruptDataError):
    """A fault in a shard, before the reader adds which file and rows it concerns."""


def tail_bytes(slots: int) -> int:
    """The size of the table and the index together."""
    return 20 * slots + 4


def digest(tail: bytes) -> str:
    return hashlib.sha256(tail).hexdigest()[:32]


def write(file: BinaryIO, pieces: Iterable[Iterable[bytes]], slots: int) -> ShardInfo:
    """Write a shard from its compressed chunks, which come several at a time."""
    lengths, checksums = [], []
    for piece in pieces:
        parts: list[bytes] = []
        for body in piece:
            checksum = crc32c(body).to_bytes(4, "little")
            parts += (body, checksum)
            lengths.append(len(body) + 4)
            checksums.append(checksum)
        file.write(b"".join(parts))

    index = np.full((slots, 2), _EMPTY_SLOT, "<u8")
    index[: len(lengths), 0] = np.cumsum(lengths) - lengths
    index[: len(lengths), 1] = lengths
    table = b"".join(checksums).ljust(4 * slots, b"\0")
    tail = table + index.tobytes() + crc32c(index.tobytes()).to_bytes(4, "little")
    file.write(tail)
    return ShardInfo(sum(lengths) + len(tail), digest(tail))


def is_tail(tail: bytes) -> bool:
    """Whether these bytes end in an index that passes its own checksum."""
    slots = (len(tail) - 4) // 20
    index = tail[4 * slots : -4]
    return int(crc32c(index)) == int.from_bytes(tail[-4:], "little")


def parse_tail(tail: bytes, slots: int, chunks: int, info: ShardInfo) -> Index:
    """The index of a shard that holds `chunks` chunks in its `slots`."""
    if len(tail) != tail_bytes(slots):
        raise Damage(f"it is shorter than the {info.size:,} bytes that were written")
    if digest(tail) != info.digest:
        raise Damage("its index is damaged, or it is not the shard that was written here")
    offsets, lengths = np.frombuffer(tail, "<u8", 2 * chunks, 4 * slots).reshape(chunks, 2).T
    edges = np.append(offsets, np.uint64(info.size - len(tail)))
    is_packed = offsets[0] == 0 and (np.diff(edges) == lengths).all()
    if not is_packed or not 4 < lengths.min() <= lengths.max() <= info.size:
        raise Damage("its index does not account for its bytes")
    return Index(edges.astype(np.int64), np.frombuffer(tail[: 4 * chunks], "<u4"))


def checked(stored: bytes, checksum: int) -> bytes:
    """A chunk's compressed bytes, without their checksum."""
    body = stored[:-4]
    if crc32c(body) != checksum or int.from_bytes(stored[-4:], "little") != checksum:
        raise Damage("a chunk fails its checksum")
    return body


def decode(stored: bytes, checksum: int, sizes: range, codec: Codec) -> bytes:
    body = checked(stored, checksum)
    try:
        size = codec.decoded_size(body)
        if size in sizes:
            raw = codec.decompress(body)
            if len(raw) == size:
                return raw
    except (RuntimeError, ValueError) as error:
        raise Damage(f"a chunk cannot be decompressed ({error})") from error
    raise Damage("a chunk has the wrong size")


def decode_into(bodies: list[bytes], target: Array, codec: Codec) -> bool:
    """Fill `target` from chunks of one size, if the codec can and nothing is wrong with them."""
    if codec.decompress_into is None:
        return False
    sizes = set(map(codec.decoded_size, bodies))
    return sizes == {len(target) // len(bodies)} and codec.decompress_into(bodies, target)


def pack_texts(texts: Array, count: int) -> bytes:
    """Zarr's `vlen-utf8`: a count, then each text's length and bytes. Padded to `count` texts."""
    from numcodecs import VLenUTF8

    padding = [""] * (count - len(texts))
    return bytes(VLenUTF8().encode(np.array(texts.tolist() + padding, object)))


def unpack_texts(raw: bytes, count: int) -> Array:
    from numcodecs import VLenUTF8

    try:
        if int.from_bytes(raw[:4], "little") == count:
            return np.array(VLenUTF8().decode(raw), TEXT)
    except ValueError as error:
        raise Damage(f"a chunk's texts cannot be decoded ({error})") from error
    raise Damage("a chunk has the wrong number of texts")
