"""The codecs that others' arrays may use. Any other could run code, as numcodecs' `pickle` does."""

from collections.abc import Iterator
from typing import Any

_OF_ZARR_3 = (
    *("blosc", "bytes", "cast_value", "crc32c", "endian", "gzip", "scale_offset"),
    *("sharding_indexed", "transpose", "vlen-bytes", "vlen-utf8", "zstd"),
)
_OF_NUMCODECS = (
    *("blosc", "bz2", "gzip", "lz4", "lzma", "pcodec", "zfpy", "zlib", "zstd"),
    *("astype", "base64", "bitround", "categorize", "delta", "fixedscaleoffset"),
    *("packbits", "quantize", "shuffle"),
    *("adler32", "crc32", "crc32c", "fletcher32", "jenkins_lookup3"),
    *("json2", "msgpack2", "vlen-bytes", "vlen-utf8"),
)
_OF_IMAGECODECS = ("jpeg", "jpeg2k", "jpegxl", "png", "webp")
_ALLOWED = {
    *_OF_ZARR_3,
    *_OF_NUMCODECS,
    *(f"numcodecs.{name}" for name in _OF_NUMCODECS),
    *(f"imagecodecs_{name}" for name in _OF_IMAGECODECS),
}


def forbidden(metadata: dict[str, Any]) -> list[str]:
    """The codecs in an array's metadata, of either version, that are not known to run no code."""
    used = [metadata.get(key) for key in ("codecs", "compressor", "filters")]
    return [name for name in _names(used) if name not in _ALLOWED]


def _names(codec: Any) -> Iterator[str]:
    """Every name that zarr-python could look up for a codec, or for a list of them."""
    if isinstance(codec, list):
        for item in codec:
            yield from _names(item)
    elif isinstance(codec, dict):
        yield from (str(codec[key]) for key in ("name", "id") if key in codec)
        if isinstance(settings := codec.get("configuration"), dict):
            yield from _names([settings.get(key) for key in ("id", "codecs", "index_codecs")])
    elif codec is not None:
        yield str(codec)
