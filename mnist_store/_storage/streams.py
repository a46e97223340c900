"""Reading through gzip, xz and bz2, with errors that name the file."""

import importlib
import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any

from mnist_store._base.errors import CorruptDataError, FormatError, MnistStoreError
from mnist_store._base.limits import MAX_COMPRESSION_LAYERS
from mnist_store._base.progress import LONG_JOB_BYTES, Advance, ignore, progress_bar

_DECOMPRESSORS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\x00": "lzma", b"BZh": "bz2"}
COMPRESSED = tuple(_DECOMPRESSORS)


def decompressed(stream: io.BufferedReader, name: str, stack: ExitStack) -> io.BufferedReader:
    """Reading it to the end checks the compression's own checksums."""
    for _ in range(MAX_COMPRESSION_LAYERS + 1):
        head = stream.peek(8)
        module = next((m for magic, m in _DECOMPRESSORS.items() if head.startswith(magic)), None)
        if module is None:
            return stream
        stream = stack.enter_context(guarded(importlib.import_module(module).open(stream), name))
    raise FormatError(
        f"{name} is compressed more than {MAX_COMPRESSION_LAYERS} times over. Unpack it yourself."
    )


@contextmanager
def borrowed(file: Any, name: str) -> Iterator[io.BufferedReader]:
    """A user's open file, decompressed if need be, and left open."""
    if isinstance(file, io.TextIOBase):
        raise TypeError(f"{name} is open for text. Open it with mode 'rb'.")
    with ExitStack() as stack:
        yield decompressed(
            guarded(SimpleNamespace(read=file.read, close=lambda: None), name), name, stack
        )


def guarded(stream: Any, name: str, advance: Advance = ignore) -> io.BufferedReader:
    return io.BufferedReader(
        _Guard(stream, name, advance), 2**16 if advance is not ignore else 8192
    )


def watched(stream: Any, name: str, nbytes: int, stack: ExitStack) -> io.BufferedReader:
    """With a progress bar, if there is much to read."""
    advance = stack.enter_context(progress_bar(f"Reading {name}", nbytes, nbytes >= LONG_JOB_BYTES))
    return stack.enter_context(guarded(stream, name, advance))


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
