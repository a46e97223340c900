"""How a chunk's bytes are compressed, and how Zarr's metadata says so."""

import threading
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple


class Codec(NamedTuple):
    metadata: list[dict[str, Any]]
    compress: Callable[[list[Any], int], Iterable[bytes]]
    """Takes some chunks, and how many threads it may use."""
    decompress: Callable[[bytes], bytes]
    decoded_size: Callable[[bytes], int]
    """What the compressed bytes declare, checked before anything is allocated."""
    decompress_into: Callable[[list[bytes], Any], bool] | None = None
    """Fills a buffer from several chunks, and says whether they were sound and just fitted it."""


NAMES = ("zstd", "lz4", "none")
# On MNIST this is as small as gzip. Level 3 is slower and no smaller, and level -1 a tenth larger.
_ZSTD_LEVEL = 1
# Small grey pictures repeat little but their background. Looking for less is faster, and no larger.
_ZSTD_FOR_SMALL_PICTURES = {"hash_log": 10, "min_match": 7}


@cache
def codec(name: str, has_small_pictures: bool = False) -> Codec:
    if name == "none":
        return Codec([], lambda chunks, _: map(bytes, chunks), bytes, len)
    if name == "zstd":
        import zstandard

        contexts = threading.local()  # making one costs a fifth of what a chunk does
        tuning = None
        if has_small_pictures:
            tuning = zstandard.ZstdCompressionParameters.from_level(
                _ZSTD_LEVEL, **_ZSTD_FOR_SMALL_PICTURES
            )

        def compress(chunks: list[Any], threads: int) -> Iterable[bytes]:
            """In one call, or threads would queue for the interpreter's lock after each chunk."""
            compressor = zstandard.ZstdCompressor(_ZSTD_LEVEL, compression_params=tuning)
            frames = compressor.multi_compress_to_buffer(chunks, threads)
            return (frames[number].tobytes() for number in range(len(frames)))

        def decompressor() -> Any:
            if not hasattr(contexts, "decompressor"):
                contexts.decompressor = zstandard.ZstdDecompressor()
            return contexts.decompressor

        def decompress(frame: bytes) -> bytes:
            try:
                return bytes(decompressor().decompress(frame))
            except zstandard.ZstdError as error:
                raise ValueError(error) from error

        def decompress_into(frames: list[bytes], target: Any) -> bool:
            stream = b"".join(frames)
            reader = decompressor().stream_reader(stream, len(stream), read_across_frames=True)
            try:
                return reader.readinto(target) == len(target) and not reader.read(1)
            except zstandard.ZstdError:
                return False

        metadata = {"name": "zstd", "configuration": {"level": _ZSTD_LEVEL, "checksum": False}}
        return Codec([metadata], compress, decompress, _zstd_content_size, decompress_into)
    from numcodecs import blosc

    settings = {"cname": "lz4", "clevel": 5, "shuffle": "noshuffle", "typesize": 1, "blocksize": 0}
    return Codec(
        [{"name": "blosc", "configuration": settings}],
        lambda chunks, _: (blosc.compress(raw, b"lz4", 5, blosc.NOSHUFFLE) for raw in chunks),
        blosc.decompress,
        _blosc_content_size,
    )


def _zstd_content_size(frame: bytes) -> int:
    """Frame_Content_Size, as RFC 8878 section 3.1.1.1 lays it out."""
    if len(frame) < 6:
        return -1
    descriptor = frame[4]
    size_flag = descriptor >> 6
    is_single_segment = bool(descriptor & 0x20)
    start = 5 if is_single_segment else 6  # otherwise a window descriptor comes first
    width = (1 if is_single_segment else 0, 2, 4, 8)[size_flag]
    size = int.from_bytes(frame[start : start + width], "little")
    return size + 256 if width == 2 else size


def _blosc_content_size(frame: bytes) -> int:
    """Blosc trusts the compressed size in its header, so that must be right too."""
    is_whole = len(frame) >= 16 and int.from_bytes(frame[12:16], "little") == len(frame)
    return int.from_bytes(frame[4:8], "little") if is_whole else -1
