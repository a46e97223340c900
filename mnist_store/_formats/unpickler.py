"""A pickle reader that runs nothing.

It knows the few opcodes and callables that NumPy arrays in tuples, lists and dicts need, and only
records what they describe. Large values go straight to disk, so its memory is bounded.
"""

import codecs
import io
import math
import pickletools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from mnist_store._base.errors import CorruptDataError, FormatError, MnistStoreError
from mnist_store._base.limits import MAX_PICKLE_LINE_BYTES, MAX_PICKLE_STEPS, check_shape
from mnist_store._formats.spool import COPY_BYTES, Spool
from mnist_store._rows.base import Array

_IN_MEMORY_BYTES = 2**16
_IN_MEMORY_TOTAL = 2**26
_MOST_BLOBS = 100
_OBJECT = np.dtype(object)
_OPCODES = {opcode.code.encode("latin1"): opcode for opcode in pickletools.opcodes}
_LENGTH_BYTES = {
    **dict.fromkeys(("SHORT_BINSTRING", "SHORT_BINBYTES", "SHORT_BINUNICODE"), 1),
    **dict.fromkeys(("BINSTRING", "BINBYTES", "BINUNICODE"), 4),
    **dict.fromkeys(("BINBYTES8", "BINUNICODE8", "BYTEARRAY8"), 8),
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_NUMBERS = ("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "INT", "LONG", "FLOAT")
_ADMITTED = re.compile(
    r"numpy\.(ndarray|dtype|matrix|memmap)|numpy\._core\._internal\._convert_to_stringdtype_kwargs"
    r"|numpy\._?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer)"
    r"|_codecs\.encode|(__builtin__|builtins)\.(bytes|bytearray)"
)


@dataclass
class Blob:
    file: BinaryIO
    nbytes: int

    @cached_property
    def mapped(self) -> Array:
        """Once for all the arrays in it, as each mapping holds a file descriptor."""
        self.file.flush()
        return np.memmap(self.file, np.uint8, "r")


class Named(NamedTuple):
    """A function or a class, by the last part of its name."""

    name: str


@dataclass
class _Type:
    code: str
    byte_order: str = "|"

    def resolve(self) -> np.dtype[Any]:
        spelled = self.byte_order + self.code
        is_plain = re.fullmatch(r"[<>|=](b1|[iu][1248]|f(2|4|8|16)|[SU][1-9]\d{0,5})", spelled)
        return np.dtype(spelled) if is_plain else _OBJECT


@dataclass
class PickledArray:
    shape: tuple[int, ...] = ()
    dtype: np.dtype[Any] = _OBJECT
    values: bytes | Blob | list[Any] = b""
    """For an array of objects, a list of them."""
    fortran: bool = False
    strides: tuple[int, ...] | None = None
    """In bytes, with `offset`, unless it is just its values in C's or Fortran's order."""
    offset: int = 0

    @property
    def is_rows(self) -> bool:
        return bool(self.shape) and self.dtype.kind != "O"


class Unpickler:
    admitted = _ADMITTED
    most_steps = MAX_PICKLE_STEPS

    def __init__(self, stream: BinaryIO, name: str, spool: Spool) -> None:
        self._stream, self._name, self._spool = stream, name, spool
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}
        self._blobs = self._held = 0
        self._steps = iter(range(self.most_steps))

    def load(self) -> Any:
        """The next pickle of the stream. The limits are for all of them together."""
        self._memo = {}
        try:
            for _ in self._steps:
                opcode = _OPCODES[self._read(1)]
                if opcode.name == "STOP":
                    return self._stack.pop()
                self._step(opcode)
        except MnistStoreError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise CorruptDataError(
                f"{self._name} is not a whole, valid pickle ({error!r}). Fetch it again."
            ) from error
        raise self._refusal("holds too many separate objects")

    def _refusal(self, reason: str) -> FormatError:
        return FormatError(
            f"{self._name} {reason}. Only pickles of a few NumPy arrays are read, and nothing in "
            "them is run. If you trust the file, load it yourself and use Dataset.from_arrays()."
        )

    def _read(self, count: int, stream: BinaryIO | None = None) -> bytes:
        data = (stream or self._stream).read(count)
        if len(data) < count:
            raise CorruptDataError(
                f"{self._name} is truncated. The download probably stopped early; fetch it again."
            )
        return data

    def _step(self, opcode: pickletools.OpcodeInfo) -> None:  # noqa: C901 (a case an opcode)
        name, stack = opcode.name, self._stack
        match name:
            case _ if name in _LENGTH_BYTES:
                stack.append(self._string(name))
            case _ if name in _CONSTANTS:
                stack.append(_CONSTANTS[name])
            case _ if name in _NUMBERS:
                stack.append(self._argument(opcode))
            case "PROTO" | "FRAME" | "READONLY_BUFFER":
                self._argument(opcode)
            case "UNICODE" | "STRING":
                stack.append(self._line_string(opcode))
            case "BINPUT" | "LONG_BINPUT" | "PUT":
                self._memo[self._argument(opcode)] = stack[-1]
            case "MEMOIZE":
                self._memo[len(self._memo)] = stack[-1]
            case "BINGET" | "LONG_BINGET" | "GET":
                stack.append(self._memo[self._argument(opcode)])
            case "MARK":
                self._marks.append(len(stack))
            case "EMPTY_LIST" | "EMPTY_DICT":
                stack.append([] if name == "EMPTY_LIST" else {})
            case "LIST":
                stack.append(self._pop_to_mark())
            case "DICT":
                stack.append(dict(_items(self._pop_to_mark())))
            case "TUPLE":
                stack.append(tuple(self._pop_to_mark()))
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(self._pop(int(name[-1]))))
            case "APPEND" | "APPENDS":
                items = self._pop(1) if name == "APPEND" else self._pop_to_mark()
                list.extend(stack[-1], items)
            case "SETITEM" | "SETITEMS":
                items = self._pop(2) if name == "SETITEM" else self._pop_to_mark()
                dict.update(stack[-1], _items(items))
            case "GLOBAL":
                lines = [self._stream.readline(256).rstrip(b"\n") for _ in range(2)]
                stack.append(self._callable(*lines))
            case "STACK_GLOBAL":
                stack.append(self._callable(*self._pop(2)))
            case "REDUCE":
                stack.append(self._call(*self._pop(2)))
            case "BUILD":
                state = stack.pop()
                self._build(stack[-1], state)
            case _:
                raise self._refusal(f"uses the opcode {name}")

    def _argument(self, opcode: pickletools.OpcodeInfo) -> Any:
        if opcode.arg is None:
            return None
        if opcode.arg.n == pickletools.UP_TO_NEWLINE:
            return opcode.arg.reader(io.BytesIO(self._stream.readline(256)))
        return opcode.arg.reader(self._stream)

    def _line_string(self, opcode: pickletools.OpcodeInfo) -> str | bytes:
        """Protocol 0 escapes a string into one line, which is decoded whole."""
        line = self._stream.readline(max(1, MAX_PICKLE_LINE_BYTES - self._held))
        self._held += len(line)
        if self._held >= MAX_PICKLE_LINE_BYTES:
            raise self._refusal("is too large for the text protocol that it was saved with")
        if not line.endswith(b"\n"):
            self._read(1)  # raises, as the file has ended
        if opcode.name == "UNICODE":
            return line[:-1].decode("raw-unicode-escape")
        return codecs.escape_decode(line[1:-2])[0]  # type: ignore[return-value,unused-ignore]

    def _pop(self, count: int) -> list[Any]:
        if count > len(self._stack):
            raise IndexError("too few items")
        return self._pop_from(len(self._stack) - count)

    def _pop_to_mark(self) -> list[Any]:
        return self._pop_from(self._marks.pop())

    def _pop_from(self, start: int) -> list[Any]:
        items = self._stack[start:]
        del self._stack[start:]
        return items

    def _string(self, opcode: str) -> str | bytes | Blob:
        length = int.from_bytes(self._read(_LENGTH_BYTES[opcode]), "little")
        return self._keep(length, "UNICODE" in opcode)

    def _keep(self, length: int, is_text: bool) -> str | bytes | Blob:
        """The next bytes of the stream: a few in memory, and many in a file."""
        if length <= _IN_MEMORY_BYTES:
            self._held += length
            if self._held > _IN_MEMORY_TOTAL:
                raise self._refusal("holds too many separate objects")
            data = self._read(length)
            return data.decode() if is_text else data

        self._blobs += 1
        if self._blobs > _MOST_BLOBS:
            raise self._refusal(f"holds more than {_MOST_BLOBS} large arrays")
        self._spool.check_room(length)
        # Under protocol 2, Python 3 spells bytes as text with one character for each.
        file, decoder = self._spool.new_file(), codecs.getincrementaldecoder("utf-8")()
        for done in range(0, length, COPY_BYTES):
            data = self._read(min(COPY_BYTES, length - done))
            file.write(decoder.decode(data).encode("latin1") if is_text else data)
        return Blob(file, file.tell())

    def _callable(self, module: Any, attribute: Any) -> Named:
        name = f"{_text(module)}.{_text(attribute)}"
        if not self.admitted.fullmatch(name):
            raise self._refusal(f"names {name!r}")
        return Named(name.rpartition(".")[2])

    def _call(self, function: Any, arguments: Any) -> Any:
        match function, arguments:
            case Named("dtype"), (code, *_):
                return _Type(_text(code))
            case Named("_reconstruct"), _:
                return PickledArray()
            case Named("_frombuffer"), (values, kind, shape, "C" | "F" | "K" as order, *axes):
                array = PickledArray()
                self._build(array, (1, shape, kind, order == "F", values))
                return _transposed(array, *axes) if order == "K" else array
            case Named("_convert_to_stringdtype_kwargs"), _:
                return _Type("O")
            case Named("bytearray"), (bytes() | Blob() as values,):
                return values
            case Named("encode"), (str() | Blob() as text, "latin1"):
                return text.encode("latin1") if isinstance(text, str) else text
            case Named("bytes" | "bytearray"), ():
                return b""
            case Named("scalar"), (_Type() as kind, bytes(raw)) if kind.resolve().kind != "O":
                return np.frombuffer(raw, kind.resolve())[0]
            case Named("scalar"), _:
                return None
        raise self._refusal("makes a call that no NumPy array needs")

    def _build(self, target: Any, state: Any) -> None:
        match target, state:
            case _Type(), (_, byte_order, *_):
                target.byte_order = _text(byte_order)
            case PickledArray(), (_, tuple(shape), _Type() as kind, fortran, values):
                if not all(type(size) is int for size in shape[:64]):
                    raise TypeError("a shape must be integers")
                target.shape, target.dtype = shape, kind.resolve()
                target.values, target.fortran = values, bool(fortran)
                if target.dtype != _OBJECT:
                    check_shape(self._name, shape or (1,), target.dtype.itemsize)
                    nbytes = (values if isinstance(values, Blob) else memoryview(values)).nbytes
                    if nbytes != math.prod(shape) * target.dtype.itemsize:
                        raise ValueError(f"{nbytes} bytes do not fill the shape {shape}")
            case _:
                raise self._refusal("builds an object that is not a NumPy array")


def _transposed(array: PickledArray, axes: tuple[int, ...]) -> PickledArray:
    """Protocol 5 gives the shape as it lies in memory, and then how to transpose that."""
    if len(axes) > 64 or sorted(axes) != list(range(len(array.shape))):
        raise ValueError("its axes do not match its shape")
    array.strides = tuple(math.prod(array.shape[n + 1 :]) * array.dtype.itemsize for n in axes)
    array.shape = tuple(array.shape[n] for n in axes)
    return array


def _items(flat: list[Any]) -> Iterator[tuple[str, Any]]:
    return zip(map(_text, flat[::2]), flat[1::2], strict=True)


def _text(value: Any) -> str:
    """A name or a key. Other objects are not even hashed, which could take for ever."""
    if not isinstance(value, str | bytes | int | np.integer):
        raise TypeError(f"a {type(value).__name__} is not a name")
    return value[:256].decode("latin1") if isinstance(value, bytes) else str(value)[:256]
