"""Decoded chunks in the cache, a fixed run of them in each file.

A block's file is its rows, and then a checksum for each chunk. It gets its name when it is whole,
and never changes again. Until then it is `NAME.part`, so that a pass in order, or in windows, need
not wait for whole shards. There a chunk counts only for a process that has checked it itself.
"""

import errno
import os
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
from numpy.typing import NDArray

from mnist_store._cache import eviction, verification
from mnist_store._disk import atomic

T = TypeVar("T")
_CHECKSUM = np.dtype("<u8")


class Block:
    def __init__(self, path: Path, nbytes: int, chunk_bytes: int) -> None:
        self.path, self._nbytes, self._chunk_bytes = path, nbytes, chunk_bytes
        self.has = np.zeros(-(-nbytes // chunk_bytes), bool)
        """The chunks that this process has verified."""
        self.size = nbytes + len(self.has) * _CHECKSUM.itemsize
        self._part = path.with_suffix(".part")
        self._marker = path.with_suffix(".receipt")
        self._seed = int(path.name[:8], 16)  # so that no block passes for another

    def open(self, map_rows: Callable[[BinaryIO], T]) -> T | None:
        """Map the block's file. `None` if there is none, or if it is damaged."""
        for path in (self.path, self._part, self.path):  # it may be renamed meanwhile
            with suppress(FileNotFoundError), path.open("rb") as file:
                eviction.hold(file)
                self._status = os.fstat(file.fileno())
                is_valid = self._status.st_size == self.size
                if is_valid and path == self.path:
                    is_valid = verification.is_valid(
                        self._marker, [self._status], lambda: self._reread(file)
                    )
                    self.has[:] = is_valid
                if is_valid:
                    return map_rows(file)
        return None

    def create(self) -> None:
        """After `open` has found no valid file, and under the cache's lock."""
        for path in (self.path, self._part):
            path.unlink(missing_ok=True)
        with self._part.open("xb") as file:
            file.truncate(self.size)

    def fill(self, wanted: NDArray[np.int64], load: Callable[..., tuple[Any, Any]]) -> None:
        """`load(chunks)` gives all the block's bytes, and a mask of the chunks that it read."""
        with self._opened("rb") as file:
            self._check(file, wanted)
        if self.has[wanted].all():
            return
        with atomic.locked(self.path), self._opened("r+b") as file:
            self._check(file, wanted)
            missing = wanted[~self.has[wanted]]
            if len(missing):
                data, is_good = load(missing)
                self._write(file, data, is_good)
            if self._checksums(file).all() and self._reread(file, ~self.has):
                file.close()
                self._publish()

    def _opened(self, mode: str) -> BinaryIO:
        """After `cache --clear`, the name may be that of another process's file."""
        for path in (self._part, self.path):
            with suppress(FileNotFoundError):
                file: Any = path.open(mode, buffering=0)
                if os.path.samestat(os.fstat(file.fileno()), self._status):
                    return file  # type: ignore[no-any-return]
                file.close()
        raise FileNotFoundError(errno.ENOENT, "it was cleared")

    def _checksums(self, file: BinaryIO) -> NDArray[np.uint64]:
        file.seek(self._nbytes)
        table = file.read().ljust(self.size - self._nbytes)
        return np.frombuffer(table, _CHECKSUM, len(self.has))

    def _checksum(self, chunk: int, data: Any) -> int:
        from google_crc32c import extend

        return 1 + int(extend(self._seed ^ chunk, data))  # never 0, which a new file has

    def _span(self, chunk: int) -> slice:
        return slice(chunk * self._chunk_bytes, min(self._nbytes, (chunk + 1) * self._chunk_bytes))

    def _check(self, file: BinaryIO, chunks: NDArray[np.int64]) -> None:
        checksums = self._checksums(file)
        is_unverified = (checksums[chunks] != 0) & ~self.has[chunks]
        for chunk in chunks[is_unverified].tolist():
            span = self._span(chunk)
            file.seek(span.start)
            data = file.read(span.stop - span.start)
            if self._checksum(chunk, data) == checksums[chunk]:
                self.has[chunk] = True

    def _reread(self, file: BinaryIO, which: Any = slice(None)) -> bool:
        self._check(file, np.arange(len(self.has))[which])
        return bool(self.has.all())

    def _write(self, file: BinaryIO, data: NDArray[np.uint8], is_good: NDArray[np.bool_]) -> None:
        data.flags.writeable = False  # or the checksum's library would refuse it
        checksums = self._checksums(file).copy()
        first = 0
        for is_run_good, run in groupby(is_good.tolist()):
            stop = first + len(list(run))
            if is_run_good:
                for chunk in range(first, stop):
                    checksums[chunk] = self._checksum(chunk, data[self._span(chunk)])
                start, end = self._span(first).start, self._span(stop - 1).stop
                _write_at(file, start, data[start:end].data)
            first = stop
        _write_at(file, self._nbytes, checksums.view(np.uint8).data)
        self.has |= is_good

    def _publish(self) -> None:
        with suppress(OSError):  # Windows cannot rename what is mapped, so there it stays a part
            self._part.replace(self.path)
            verification.backdate(self.path)
            verification.record(self._marker, [self.path.stat()])


def _write_at(file: BinaryIO, start: int, data: memoryview) -> None:
    file.seek(start)
    while data:
        data = data[file.write(data) :]
