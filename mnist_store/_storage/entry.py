"""One input file: on disk or inside a zip or a tar, plain or compressed."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_METADATA_BYTES
from mnist_store._storage import containers, streams
from mnist_store._storage.paths import stamp

HEAD_BYTES = 4096


class Entry(NamedTuple):
    path: str
    member: str | None = None

    def __str__(self) -> str:
        return self.path if self.member is None else f"{self.path}/{self.member}"

    @property
    def name(self) -> str:
        return os.path.basename(str(self))

    def version(self) -> str:
        return stamp(os.stat(self.path))

    def size(self) -> int:
        """Before any decompression of its own."""
        if self.member is None:
            return os.path.getsize(self.path)
        with containers.open_zip(self.path) as archive:
            return archive.getinfo(self.member).file_size

    def head(self) -> tuple[bytes, bool]:
        """The first bytes of the content, and whether they had to be unpacked."""
        if self.member is None:
            with open(self.path, "rb", buffering=0) as file:
                head = file.read(HEAD_BYTES)
            if not head.startswith(streams.COMPRESSED):
                return head, False
        with self.unpacked() as stream:
            return stream.read(HEAD_BYTES), True

    @contextmanager
    def lines(self) -> Iterator[io.TextIOWrapper]:
        """The content as text. All text is decoded here."""
        with self.unpacked(progress=True) as stream, io.TextIOWrapper(stream, "utf-8-sig") as text:
            try:
                yield text
            except UnicodeDecodeError as error:
                near = error.object[max(0, error.start - 20) : error.end + 20]
                raise FormatError(f"{self} is not UTF-8, at {near!r}. Save it as UTF-8.") from None

    def text(self) -> str:
        """All of a small file."""
        with self.lines() as file:
            pieces = [file.read(HEAD_BYTES)]
            while pieces[-1] and len(pieces) * HEAD_BYTES <= MAX_METADATA_BYTES:
                pieces.append(file.read(HEAD_BYTES))
        if pieces[-1]:
            raise FormatError(f"{self} is too large for a description of data. Move it away.")
        return "".join(pieces)

    @contextmanager
    def stored(self) -> Iterator[io.BufferedReader]:
        """The file's own bytes, compressed or not."""
        if self.member is None:
            with open(self.path, "rb") as file:
                yield file
            return
        with containers.open_zip(self.path) as archive:
            try:
                stream = streams.guarded(archive.open(self.member), str(self))
            except containers.zip_errors() as error:
                raise FormatError(f"{self} cannot be read: {error}. Unzip it yourself.") from error
            with stream:
                yield stream

    @contextmanager
    def unpacked(self, progress: bool = False) -> Iterator[io.BufferedReader]:
        """The content as a stream. Reading it to the end checks the packing's own checksums."""
        with ExitStack() as stack:
            stream = stack.enter_context(self.stored())
            if progress:
                stream = streams.watched(stream, str(self), self.size(), stack)
            yield streams.decompressed(stream, str(self), stack)
