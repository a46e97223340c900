"""Keeps small decoded pictures on disk, for every worker and every later run.

`pixels` holds the pictures end to end, and is only appended to. `index` has a record for each of
the folder's files. Nothing is locked or flushed: a record's checksum covers the file's path, its
stamp and the stored bytes, so whatever is stale, torn or damaged is simply decoded again.
"""

import marshal
import os
import struct
import threading
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

import google_crc32c
import PIL
from PIL import Image, ImageFile

from mnist_store._base.errors import warn
from mnist_store._storage import cache, room

MOST_AREA = 128 * 128
_RECORD = struct.Struct("<QHHII")
"""Offset, width, height, the length of the picture's `info`, and the checksum."""
_STAMP = struct.Struct("<QQqq?HH")
_MOST_INFO_BYTES = 2**16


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


class _Files(NamedTuple):
    process: int
    index: BinaryIO
    pixels: BinaryIO
    most_bytes: int
    lock: threading.Lock


class PictureCache:
    def __init__(self, root: str, paths: Sequence[str], usual_bytes: int) -> None:
        self._root, self._wanted_bytes = os.path.abspath(root), len(paths) * usual_bytes
        self._numbers = {path: number for number, path in enumerate(paths)}
        names = cache.digest("\0".join(os.path.relpath(path, root) for path in paths[::97]))
        self._identity = f"{self._root} {len(paths)} {names} Pillow {PIL.__version__}"
        self._files: _Files | None = None
        self._is_usable = True

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_files": None}

    def __del__(self) -> None:
        self._close()

    def get(self, path: str) -> Decoded | None:
        number, files = self._numbers.get(path), self._opened()
        if number is None or files is None:
            return None
        with files.lock:
            files.index.seek(number * _RECORD.size)
            record = files.index.read(_RECORD.size).ljust(_RECORD.size, b"\0")
            offset, width, height, info_bytes, checksum = _RECORD.unpack(record)
            is_plausible = offset < 2**48 and info_bytes <= _MOST_INFO_BYTES
            if not (0 < width * height <= MOST_AREA and is_plausible):
                return None
            files.pixels.seek(offset)
            pixels, info = files.pixels.read(3 * width * height), files.pixels.read(info_bytes)
        found = Decoded(pixels, width, height, info)
        try:
            return found if _checksum(path, os.stat(path), found) == checksum else None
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
        decoded = Decoded(picture.tobytes(), *picture.size, info)
        stored = decoded.pixels + info
        try:
            with files.lock:
                has_room = files.pixels.seek(0, os.SEEK_END) + len(stored) <= files.most_bytes
                if has_room and len(info) <= _MOST_INFO_BYTES:
                    files.pixels.write(stored)
                    offset = max(0, files.pixels.tell() - len(stored))
                    checksum = _checksum(path, status, decoded)
                    files.index.seek(number * _RECORD.size)
                    files.index.write(_RECORD.pack(offset, *picture.size, len(info), checksum))
        except OSError as error:
            self._give_up(error)
        return decoded

    def _opened(self) -> _Files | None:
        """A forked worker opens its own, as it would otherwise share its parent's positions."""
        if self._is_usable and (self._files is None or self._files.process != os.getpid()):
            self._close()
            try:
                self._files = self._open()
            except OSError as error:
                self._give_up(error)
        return self._files if self._is_usable else None

    def _open(self) -> _Files:
        folder = cache.growing_copy(self._root, self._identity)

        def stored_bytes() -> int:
            return (folder / "pixels").stat().st_size if (folder / "pixels").exists() else 0

        def wanted_bytes() -> int:
            return max(0, self._wanted_bytes - stored_bytes())

        with cache.room_in(folder, self._root, wanted_bytes) as free_bytes:
            (folder / "index").touch()
            index = (folder / "index").open("r+b", buffering=0)
            pixels = (folder / "pixels").open("a+b", buffering=0)
            room.hold(pixels)
            room.note_use(folder)
            return _Files(os.getpid(), index, pixels, stored_bytes() + free_bytes, threading.Lock())

    def _close(self) -> None:
        files, self._files = self._files, None
        if files is not None:
            files.index.close()
            files.pixels.close()

    def _give_up(self, error: OSError) -> None:
        self._is_usable = False
        warn(f"The pictures in {self._root} are decoded anew in every epoch: {error}")


def _checksum(path: str, status: os.stat_result, decoded: Decoded) -> int:
    """With Pillow's switch that lets a cut file through, a picture is kept only for that switch."""
    times = status.st_mtime_ns, status.st_ctime_ns
    is_lenient, size = ImageFile.LOAD_TRUNCATED_IMAGES, (decoded.width, decoded.height)
    stamp = _STAMP.pack(status.st_ino % 2**64, status.st_size, *times, is_lenient, *size)
    name = os.fsencode(path.rpartition(os.sep)[2])
    checksum: int = google_crc32c.extend(
        google_crc32c.value(name + stamp + decoded.info), decoded.pixels
    )
    return checksum
