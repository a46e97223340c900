"""Reading through gzip, xz and bz2, with errors that name the file."""

import io
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from mnist_store._base.errors import CorruptDataError, FormatError, MnistStoreError
from mnist_store._base.limits import MAX_COMPRESSION_LAYERS
from mnist_store._base.progress import LONG_JOB_BYTES, Advance, ignore, progress_bar

_DECOMPRESSORS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\x00": "lzma", b"BZh": "bz2"}
COMPRESSED = tuple(_DECOMPRESSORS)


@contextmanager
def decompressed(
    stream: io.BufferedReader, name: str, nbytes: int = 0
) -> Iterator[io.BufferedReader]:
    """Reading it to the end checks the checksums. A stream of many `nbytes` shows its progress."""
    with ExitStack() as stack:
        if nbytes >= LONG_JOB_BYTES:
            advance = stack.enter_context(progress_bar(f"Reading {name}", nbytes, True))
            stream = stack.enter_context(guarded(stream, name, advance))
        for _ in range(MAX_COMPRESSION_LAYERS + 1):
            head = stream.peek(8)
            modules = [module for magic, module in _DECOMPRESSORS.items() if head.startswith(magic)]
            if not modules:
                yield stream
                return
            unpacked = import_module(modules[0]).open(stream)
            stream = stack.enter_context(guarded(unpacked, name))
    raise FormatError(
        f"{name} is compressed more than {MAX_COMPRESSION_LAYERS} times over. Unpack it yourself."
    )


def borrowed(file: Any, name: str) -> AbstractContextManager[io.BufferedReader]:
    """A user's open file, decompressed if need be, and left open."""
    if isinstance(file, io.TextIOBase):
        raise TypeError(f"{name} is open for text. Open it with mode 'rb'.")
    unclosable = SimpleNamespace(read=file.read, close=lambda: None)
    return decompressed(guarded(unclosable, name), name)


def guarded(stream: Any, name: str, advance: Advance = ignore) -> io.BufferedReader:
    buffer_bytes = 8192 if advance is ignore else 2**16
    return io.BufferedReader(_Guard(stream, name, advance), buffer_bytes)


class _Guard(io.RawIOBase):
    """Turns each decompressor's own errors into one that names the file."""

    def __init__(self, stream: Any, name: str, advance: Advance) -> None:
        self._stream, self._name, self._advance = stream, name, advance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        try:
            data = self._stream.read(len(buffer))
        except EOFError as error:
            raise CorruptDataError(
                f"{self._name} is truncated: its compressed stream stops short. "
                "The download probably stopped early; fetch it again."
            ) from error
        except Exception as error:
            if isinstance(error, MnistStoreError) or getattr(error, "errno", None):
                raise
            raise CorruptDataError(
                f"{self._name} is damaged: it cannot be decompressed ({error}). Fetch it again."
            ) from error
        buffer[: len(data)] = data
        self._advance(len(data))
        return len(data)

    def close(self) -> None:
        self._stream.close()
        super().close()
