"""Keeps small decoded pictures on disk, for every worker and every later run.

`pixels` holds the pictures end to end, and is only appended to. `index` has a record for each of
the folder's files. Nothing is locked or flushed: a record's checksum covers the file's inode, size
and times and the stored bytes, so whatever is stale, torn or damaged is decoded again.
"""

import marshal
import mmap
import os
import struct
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import google_crc32c
import PIL
from PIL import Image, ImageFile

from mnist_store import _cache as cache
from mnist_store._base.errors import warn
from mnist_store._cache import eviction

MOST_AREA = 128 * 128
_RECORD = struct.Struct("<QHHII")
"""Offset, width, height, the length of the picture's `info`, and the checksum."""
_STAMP = struct.Struct("<QQqq?HH")
_MOST_INFO_BYTES = 2**16
_READ = mmap.ACCESS_READ


class Decoded(NamedTuple):
    """An RGB picture."""

    pixels: bytes
    width: int
    height: int
    info: bytes

    def as_picture(self) -> Image.Image:
        picture = Image.frombytes("RGB", (self.width, self.height), self.pixels)
        picture.info = marshal.loads(self.info)
        return picture


class _Files:
    """The two files, opened by one process. They are read through mappings."""

    def __init__(self, held: cache.Held, records: int, free_bytes: int) -> None:
        self._held, folder = held, Path(held)
        self.process, self._lock = os.getpid(), threading.Lock()
        (folder / "index").touch()
        self._index = (folder / "index").open("r+b", buffering=0)
        self._pixels = (folder / "pixels").open("a+b", buffering=0)
        weakref.finalize(self, _close, self._index, self._pixels)
        self._index.write(bytes(max(0, records * _RECORD.size - self._index.seek(0, os.SEEK_END))))
        self.records = mmap.mmap(self._index.fileno(), records * _RECORD.size, access=_READ)
        self._mapped: mmap.mmap | bytes = b""
        self._most_bytes = self._pixels.seek(0, os.SEEK_END) + free_bytes

    def stored(self, stop: int) -> mmap.mmap | bytes:
        """`pixels`, mapped again if it has grown to hold so many bytes."""
        if len(self._mapped) < stop <= os.fstat(self._pixels.fileno()).st_size:
            self._mapped = mmap.mmap(self._pixels.fileno(), 0, access=_READ)
        return self._mapped

    def add(self, number: int, decoded: Decoded, checksum: int) -> None:
        stored = decoded.pixels + decoded.info
        with self._lock:
            if self._pixels.seek(0, os.SEEK_END) + len(stored) > self._most_bytes:
                return
            self._pixels.write(stored)
            offset = max(0, self._pixels.tell() - len(stored))
            size = decoded.width, decoded.height, len(decoded.info)
            self._index.seek(number * _RECORD.size)
            self._index.write(_RECORD.pack(offset, *size, checksum))


def _close(*files: BinaryIO) -> None:
    for file in files:
        file.close()


class PictureCache:
    def __init__(self, root: str, paths: Sequence[str], usual_bytes: int) -> None:
        self._root, self._wanted_bytes = os.path.abspath(root), len(paths) * usual_bytes
        self._numbers = {path: number for number, path in enumerate(dict.fromkeys(paths))}
        # Lists that differ only elsewhere share a cache, and then merely miss in it.
        names = cache.digest("\0".join(os.path.relpath(path, root) for path in paths[::97]))
        self._identity = f"{self._root} {len(paths)} {names} Pillow {PIL.__version__}"
        self._files: _Files | None = None
        self._is_usable = bool(paths)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_files": None}

    def get(self, path: str) -> Decoded | None:
        number, files = self._numbers.get(path), self._files or self._opened()
        if number is None or files is None:
            return None
        record = _RECORD.unpack_from(files.records, number * _RECORD.size)
        start, width, height, info_bytes, checksum = record
        if not 0 < width * height <= MOST_AREA:
            return None
        middle = start + 3 * width * height
        stop = middle + min(info_bytes, _MOST_INFO_BYTES)
        try:
            stored = files.stored(stop)
            found = Decoded(stored[start:middle], width, height, stored[middle:stop])
            return found if _checksum(os.stat(path), found) == checksum else None
        except OSError:
            return None

    def put(self, path: str, status: os.stat_result, picture: Image.Image) -> Decoded | None:
        """`status` was taken before the file was read. `None` if it is not a picture to keep."""
        number, files = self._numbers.get(path), self._opened()
        if number is None or files is None or picture.width * picture.height > MOST_AREA:
            return None
        try:
            info = marshal.dumps(picture.info)
        except ValueError:  # it holds objects of Pillow's
            return None
        if len(info) > _MOST_INFO_BYTES:
            return None
        decoded = Decoded(picture.tobytes(), *picture.size, info)
        try:
            files.add(number, decoded, _checksum(status, decoded))
        except OSError as error:
            self._give_up(error)
        return decoded

    def _opened(self) -> _Files | None:
        """A forked worker opens its own before it writes, or it would share file positions."""
        if self._is_usable and (self._files is None or self._files.process != os.getpid()):
            try:
                self._files = self._open()
            except OSError as error:
                self._give_up(error)
        return self._files

    def _open(self) -> _Files:
        held = cache.folder_of(self._root, self._identity)
        folder = Path(held)
        with cache.usage_lock(folder, self._root):
            stored = sum(path.stat().st_size for path in folder.glob("pixels"))
            free_bytes = eviction.reserve(max(0, self._wanted_bytes - stored), folder)
            return _Files(held, len(self._numbers), free_bytes)

    def _give_up(self, error: OSError) -> None:
        self._is_usable, self._files = False, None
        warn(f"The pictures in {self._root} are decoded anew in every epoch: {error}")


def _checksum(status: os.stat_result, decoded: Decoded) -> int:
    """It covers `LOAD_TRUNCATED_IMAGES`, which decides whether a cut file gives a picture."""
    pixels, width, height, info = decoded
    file = status.st_ino % 2**64, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    stamp = _STAMP.pack(*file, ImageFile.LOAD_TRUNCATED_IMAGES, width, height)
    checksum: int = google_crc32c.extend(google_crc32c.value(stamp + info), pixels)
    return checksum
