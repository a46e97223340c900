"""One input file: on disk or inside a zip, plain or compressed."""

import importlib
import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, cast

from mnist_store._base.errors import CorruptDataError, FormatError, MnistStoreError
from mnist_store._base.limits import MAX_COMPRESSION_LAYERS
from mnist_store._storage.paths import stamp

if TYPE_CHECKING:
    import zipfile

HEAD_BYTES = 4096
ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_DECOMPRESSORS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\x00": "lzma", b"BZh": "bz2"}
_COMPRESSED = tuple(_DECOMPRESSORS)


class Entry(NamedTuple):
    path: str
    member: str | None = None

    def __str__(self) -> str:
        return self.path if self.member is None else f"{self.path}/{self.member}"

    def version(self) -> str:
        status = os.stat(self.path)
        # The change time catches an edit in place that put the old modification time back.
        return f"{stamp(status)}:{status.st_ctime_ns}"

    def head(self) -> tuple[bytes, bool]:
        """The first bytes of the content, and whether they had to be unpacked."""
        if self.member is None:
            with open(self.path, "rb", buffering=0) as file:
                head = file.read(HEAD_BYTES)
            if not head.startswith(_COMPRESSED):
                return head, False
        with self.unpacked() as stream:
            return stream.read(HEAD_BYTES), True

    @contextmanager
    def unpacked(self, within: "zipfile.ZipFile | None" = None) -> Iterator[BinaryIO]:
        """The content as a stream. Reading it to the end checks the packing's own checksums."""
        with ExitStack() as stack:
            stream: io.BufferedReader
            try:
                if self.member is None:
                    stream = stack.enter_context(open(self.path, "rb"))
                else:
                    within = within or stack.enter_context(open_zip(self.path))
                    stream = stack.enter_context(_guarded(within.open(self.member), str(self)))
            except _zip_errors() as error:
                raise FormatError(f"{self} cannot be read: {error}. Unzip it yourself.") from error
            for layer in range(MAX_COMPRESSION_LAYERS + 1):
                head = stream.peek(8)
                module = next(
                    (m for magic, m in _DECOMPRESSORS.items() if head.startswith(magic)), None
                )
                if module is None:
                    break
                if layer == MAX_COMPRESSION_LAYERS:
                    raise FormatError(
                        f"{self} is compressed more than {layer} times over. Unpack it yourself."
                    )
                inner = importlib.import_module(module).open(stream)
                stream = stack.enter_context(_guarded(inner, str(self)))
            yield stream


class _Guard(io.RawIOBase):
    """Turns each decompressor's own errors into one that names the file."""

    def __init__(self, stream: BinaryIO, name: str) -> None:
        self._stream, self._name = stream, name

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        try:
            data = self._stream.read(len(buffer))
        except MnistStoreError:
            raise
        except EOFError as error:
            raise CorruptDataError(
                f"{self._name} is truncated: its compressed stream stops short. "
                "The download probably stopped early; fetch it again."
            ) from error
        except Exception as error:
            raise CorruptDataError(
                f"{self._name} is damaged: it cannot be decompressed ({error}). Fetch it again."
            ) from error
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._stream.close()
        super().close()


def _guarded(stream: object, name: str) -> io.BufferedReader:
    return io.BufferedReader(_Guard(cast(BinaryIO, stream), name))


def _zip_errors() -> tuple[type[Exception], ...]:
    import zipfile

    return zipfile.BadZipFile, KeyError, RuntimeError, UnicodeDecodeError


def open_zip(path: str) -> "zipfile.ZipFile":
    import zipfile

    try:
        return zipfile.ZipFile(path)
    except _zip_errors() as error:
        raise CorruptDataError(
            f"{path} is a truncated or damaged zip ({error}). "
            "The download probably stopped early; fetch it again."
        ) from error


def zip_members(path: str) -> list[str]:
    """The names of the files in a zip. A zip that reaches outside itself is refused whole."""
    with open_zip(path) as archive:
        names = list(dict.fromkeys(archive.namelist()))
    for name in names:
        parts = name.replace("\\", "/").split("/")
        if ".." in parts or not parts[0] or parts[0].endswith(":"):
            raise FormatError(
                f"{path} has the entry {name!r}, which points outside the zip. Do not trust this "
                "file; get the data from another source."
            )
    return [name for name in names if not name.endswith("/")]
