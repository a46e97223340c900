"""Tensors that `torch.save` wrote, read without PyTorch and with nothing in the file run.

The pickle describes each tensor as a view of a storage, which it names by a key. Since PyTorch 1.6
the file is a zip of `data.pkl` and `data/KEY`. Before, it was five pickles (a magic number, a
version, the machine, the data, the keys) and then each storage, behind its int64 length.
"""

import math
import pickletools
import re
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np

from mnist_store._base.errors import CorruptDataError, FormatError, explained
from mnist_store._base.limits import check_shape
from mnist_store._formats import pickled
from mnist_store._formats.base import File, Format, Kind
from mnist_store._formats.imported import imported
from mnist_store._formats.spool import Spool
from mnist_store._formats.unpickler import Named, PickledArray, Unpickler
from mnist_store._storage.containers import ZIP_MAGIC
from mnist_store._storage.entry import Entry

_OLD_MAGIC = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_TYPES = {
    "Byte": "u1",
    "Char": "i1",
    "Short": "i2",
    "Int": "i4",
    "Long": "i8",
    "Bool": "?",
    "Half": "f2",
    "Float": "f4",
    "Double": "f8",
}
_PICKLE = re.compile(r"[^/]*/data\.pkl")
_MODEL = re.compile(rb"state_dict|optimizer|torch\.nn\.|[.\0](weight|bias)(_\w+)?[q\x94]")


@dataclass
class _Storage:
    dtype: np.dtype[Any]
    count: int
    views: list[PickledArray] = field(default_factory=list)


class _TorchUnpickler(Unpickler):
    admitted = re.compile(
        rf"{Unpickler.admitted.pattern}|torch\.({'|'.join(_TYPES)})Storage|collections\.OrderedDict"
        r"|torch\._utils\._rebuild_tensor(_v2)?|torch\.utils\.data\.dataset\.TensorDataset"
    )

    def __init__(self, stream: BinaryIO, name: str, spool: Spool) -> None:
        super().__init__(stream, name, spool)
        self.storages: dict[str, _Storage] = {}

    def _step(self, opcode: pickletools.OpcodeInfo) -> None:
        if opcode.name == "BINPERSID":
            self._stack.append(self._storage(self._stack.pop()))
        elif opcode.name == "NEWOBJ":
            self._stack.append(self._call(*self._pop(2)))
        else:
            super()._step(opcode)

    def _storage(self, reference: Any) -> _Storage:
        match reference:
            case (_, Named(kind), str(key), _, int(count), *rest) if count >= 0 and not any(rest):
                dtype = np.dtype(_TYPES[kind.removesuffix("Storage")]).newbyteorder("<")
                return self.storages.setdefault(key, _Storage(dtype, count))
        raise ValueError("a storage is not described as PyTorch does")

    def _call(self, function: Any, arguments: Any) -> Any:
        match function, arguments:
            case Named("OrderedDict" | "TensorDataset"), () | ([],):
                return {}
            case Named(name), (_Storage() as storage, int(first), tuple(shape), tuple(steps), *_):
                if name.startswith("_rebuild_tensor"):
                    return self._tensor(storage, first, shape, steps)
        return super()._call(function, arguments)

    def _build(self, target: Any, state: Any) -> None:
        match target, state:
            case dict(), {"tensors": tuple(tensors)}:
                target.update(zip(("images", "labels", *range(2, 64)), tensors, strict=False))
            case _:
                super()._build(target, state)

    def _tensor(self, storage: _Storage, first: int, shape: Any, steps: Any) -> PickledArray:
        if not all(type(n) is int and n >= 0 for n in (first, *shape, *steps)):
            raise ValueError("a tensor's sizes and strides must be counts")
        size = storage.dtype.itemsize
        check_shape(self._name, shape or (1,), size)
        last = first + sum((n - 1) * step for n, step in zip(shape, steps, strict=True))
        if all(shape) and last >= storage.count:
            raise ValueError("a tensor reaches beyond its storage")
        self._spool.check_room(math.prod(shape) * size)
        tensor = PickledArray(shape, storage.dtype)
        is_whole = math.prod(shape) == storage.count and not first
        if not (is_whole and steps == tuple(math.prod(shape[n + 1 :]) for n in range(len(shape)))):
            tensor.offset, tensor.strides = first * size, tuple(step * size for step in steps)
        storage.views.append(tensor)
        return tensor

    def fill(self, storage: _Storage, stream: BinaryIO) -> None:
        values: Any = self.keep(stream, storage.count * storage.dtype.itemsize)
        for tensor in storage.views:
            tensor.values = values


def _pickle_in(entry: Entry, head: bytes) -> Entry | None:
    members = entry.members() if head.startswith(ZIP_MAGIC) else ()
    return next((entry.inside(name) for name in members if _PICKLE.fullmatch(name)), None)


def _recognises(head: bytes, entry: Entry) -> bool:
    if head.startswith(b"\x80"):
        return _OLD_MAGIC in head[:32]
    return not entry.name.lower().endswith(".zip") and _pickle_in(entry, head) is not None


def _glance(file: File) -> Kind:
    inner = _pickle_in(file.entry, file.head)
    return Kind.NOTHING if _MODEL.search(inner.head()[0] if inner else file.head) else Kind.BUNDLE


def _unpack(entry: Entry, spool: Spool) -> None:
    with explained(str(entry), "PyTorch's tensors"):
        inner = _pickle_in(entry, entry.head()[0])
        content = _load_zip(inner, spool) if inner else _load_old(entry, spool)
        for key, array in pickled.named_arrays(content, entry, spool).items():
            pickled.keep(key, array, spool)


def _load_zip(inner: Entry, spool: Spool) -> Any:
    folder = str(inner.member).removesuffix("data.pkl")
    order = inner.inside(f"{folder}byteorder")
    if order.member in inner.members() and order.text() != "little":
        raise _big_endian_error(inner.path)
    with inner.stored() as stream:
        unpickler = _TorchUnpickler(stream, inner.path, spool)
        content = unpickler.load()
    for key, storage in unpickler.storages.items():
        with inner.inside(f"{folder}data/{key}").stored() as stream:
            unpickler.fill(storage, stream)
            stream.read(1)  # at the end, the zip's checksum is checked
    return content


def _load_old(entry: Entry, spool: Spool) -> Any:
    with entry.unpacked(progress=True) as stream:
        unpickler = _TorchUnpickler(stream, str(entry), spool)
        _, _, machine, content, keys = (unpickler.load() for _ in range(5))
        if not machine["little_endian"]:
            raise _big_endian_error(str(entry))
        if sorted(keys) != sorted(unpickler.storages):
            raise CorruptDataError(f"{entry} lacks some of its tensors' values. Fetch it again.")
        for storage in map(unpickler.storages.__getitem__, keys):
            if int.from_bytes(stream.read(8), "little") != storage.count:
                raise CorruptDataError(f"{entry} is truncated or damaged. Fetch it again.")
            unpickler.fill(storage, stream)
    return content


def _big_endian_error(where: str) -> FormatError:
    return FormatError(f"{where} is from a big-endian machine. Load it with torch.load.")


FORMAT = Format(
    "pt",
    lambda file, asked: imported(file.entry, _unpack),
    _recognises,
    suffixes=(".pt",),
    glance=_glance,
)
