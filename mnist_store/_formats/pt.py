"""Tensors that `torch.save` wrote, read without PyTorch and with nothing in the file run.

The pickle describes each tensor as a view of a storage, which it names by a key. Since PyTorch 1.6
the file is a zip of `data.pkl` and `data/KEY`. Before, it was five pickles (a magic number, a
version, the machine, the data, the keys) and then each storage, behind its int64 length.
"""

import copy
import math
import pickletools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import numpy as np

from mnist_store import _cache as cache
from mnist_store._base.errors import CorruptDataError, FormatError, explained
from mnist_store._base.limits import MAX_PICKLE_STEPS, check_shape
from mnist_store._formats import names, pickled
from mnist_store._formats.base import File, Format, Kind
from mnist_store._formats.imported import imported
from mnist_store._formats.spool import COPY_BYTES, Spool
from mnist_store._formats.unpickler import Blob, Named, PickledArray, Unpickler
from mnist_store._storage import containers, streams
from mnist_store._storage.containers import ZIP_MAGIC
from mnist_store._storage.entry import HEAD_BYTES, Entry
from mnist_store._storage.nested import seekable_zip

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
    "BFloat16": "f4",
    "Untyped": "u1",
}
"""By storage. NumPy has no bfloat16, which is the upper half of a float32."""
_UNTYPED = {"uint16": "<u2", "uint32": "<u4", "uint64": "<u8"}
"""The newer types, which a tensor names itself."""
_ADMITTED = (
    Unpickler.admitted.pattern,
    rf"torch\.(storage\.)?({'|'.join(_TYPES)})Storage",
    r"torch\._utils\._rebuild_(tensor(_v[23])?|parameter(_with_state)?)",
    r"torch\._tensor\._rebuild_from_type_v2",
    r"torch\.(Tensor|Size|device|bool|u?int(8|16|32|64)|b?float(16|32|64))",
    r"torch\.utils\.data\.dataset\.TensorDataset",
    r"collections\.OrderedDict",
)
_MOST_OWN_FILES = 32
_PICKLE = re.compile(r"[^/]*/data\.pkl")
_MAY_BE_MODEL = re.compile(rb"state_dict|optimizer|torch\.nn\.|[.\0](weight|bias)(_\w+)?[q\x94]")
_LAYERS = re.compile(rb"torch\.nn\.|state_dict|\w\.(weight|bias)(_\w+)?[q\x94]")
_PARAMETER = re.compile(r"state_dict|optimizer|(^|[./])(weight|bias)(_\w+)?$")
_MOST_DEPTH = 5


@dataclass
class _Storage:
    dtype: np.dtype[Any]
    count: int
    is_bfloat16: bool
    views: list[PickledArray] = field(default_factory=list)


class _TorchUnpickler(Unpickler):
    admitted = re.compile("|".join(_ADMITTED))
    most_steps = 8 * MAX_PICKLE_STEPS  # a list of (image, label) takes up to 70 for each

    def __init__(self, stream: BinaryIO, name: str, spool: Spool) -> None:
        super().__init__(stream, name, spool)
        self.storages: dict[str, _Storage] = {}
        self._own_files = 0
        self._shared: Blob | None = None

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
                return self.storages.setdefault(
                    key, _Storage(dtype, count, kind == "BFloat16Storage")
                )
        raise ValueError("a storage is not described as PyTorch does")

    def _call(self, function: Any, arguments: Any) -> Any:
        match function, arguments:
            case Named("OrderedDict" | "TensorDataset"), () | ([],):
                return {}
            case Named("Size" | "device"), _:
                return None
            case Named("_rebuild_parameter" | "_rebuild_parameter_with_state"), (tensor, *_):
                return tensor
            case Named("_rebuild_from_type_v2"), (rebuild, Named("Tensor"), inner, _):
                if rebuild != function:
                    return self._call(rebuild, inner)
            case Named(name), (_Storage() as storage, int(first), tuple(shape), tuple(steps), *_):
                if name.startswith("_rebuild_tensor"):
                    dtype = self._dtype(storage, *arguments[6:])
                    return self._tensor(storage, dtype, first, shape, steps)
        return super()._call(function, arguments)

    def _build(self, target: Any, state: Any) -> None:
        match target, state:
            case dict(), {"tensors": tuple(tensors)}:
                target.update(zip(("images", "labels", *range(2, 64)), tensors, strict=False))
            case _:
                super()._build(target, state)

    def _dtype(self, storage: _Storage, *details: Any) -> np.dtype[Any]:
        """`details` may be a type, and flags that change what the values mean."""
        match details:
            case ():
                return storage.dtype
            case (Named(name),) if name in _UNTYPED:
                return np.dtype(_UNTYPED[name])
        raise self._refusal("holds a tensor that is negated lazily, or of an unusual type")

    def _tensor(
        self, storage: _Storage, dtype: np.dtype[Any], first: int, shape: Any, steps: Any
    ) -> PickledArray:
        if not all(type(n) is int and n >= 0 for n in (first, *shape, *steps)):
            raise ValueError("a tensor's sizes and strides must be counts")
        size = dtype.itemsize
        count = storage.count * storage.dtype.itemsize // size
        check_shape(self._name, shape or (1,), size)
        last = first + sum((n - 1) * step for n, step in zip(shape, steps, strict=True))
        if all(shape) and last >= count:
            raise ValueError("a tensor reaches beyond its storage")
        if (nbytes := math.prod(shape) * size) > COPY_BYTES:
            self._spool.check_room(nbytes)
        strides = tuple(step * size for step in steps)
        tensor = PickledArray(shape, dtype, strides=strides, offset=first * size)
        storage.views.append(tensor)
        return tensor

    def fill(self, storage: _Storage, stream: BinaryIO) -> None:
        """A few large storages get a file each, where a whole tensor stays. Others share one."""
        nbytes = storage.count * storage.dtype.itemsize
        if not nbytes:
            return
        if nbytes > COPY_BYTES:
            self._spool.check_room(nbytes)
        if nbytes > COPY_BYTES and self._own_files < _MOST_OWN_FILES:
            self._own_files += 1
            blob = Blob(self._spool.new_file(), 0)
        else:
            blob = self._shared = self._shared or Blob(self._spool.new_file(), 0)
        stored = nbytes // 2 if storage.is_bfloat16 else nbytes
        for done in range(0, stored, COPY_BYTES):
            data = self._read(min(COPY_BYTES, stored - done), stream)
            if storage.is_bfloat16:
                data = (np.frombuffer(data, "<u2").astype(np.uint32) << 16).astype("<u4").tobytes()
            blob.file.write(data)
        for tensor in storage.views:
            tensor.values = blob
            tensor.offset += blob.nbytes
            if blob is not self._shared and _is_whole(tensor, nbytes):
                tensor.strides = None
        blob.nbytes += nbytes
        cache.check_size(self._name, blob.nbytes)


class _OutlineUnpickler(_TorchUnpickler):
    """For the shapes and types alone. It also gets through a model's `state_dict`."""

    def _build(self, target: Any, state: Any) -> None:
        if not (isinstance(target, dict) and isinstance(state, dict) and "_metadata" in state):
            super()._build(target, state)


def _is_whole(tensor: PickledArray, nbytes: int) -> bool:
    """Whether it is all of its storage, in C's order."""
    shape, size = tensor.shape, tensor.dtype.itemsize
    strides = tuple(math.prod(shape[n + 1 :]) * size for n in range(len(shape)))
    return math.prod(shape) * size == nbytes and not tensor.offset and tensor.strides == strides


@contextmanager
def _records(inner: Entry) -> Iterator[Callable[[str], BinaryIO]]:
    """Opens the files beside `data.pkl`. PyTorch can be told to leave all checksums at 0."""
    folder = str(inner.member).removesuffix("data.pkl")
    with containers.open_zip(inner.path) as archive:
        has_checksums = archive.getinfo(f"{folder}data.pkl").CRC != 0

        def open_record(name: str) -> BinaryIO:
            with containers.explained_zip(inner.location):
                info = copy.copy(archive.getinfo(folder + name))
                if not has_checksums:
                    del info.CRC  # without which `zipfile` checks none
                return streams.guarded(archive.open(info), f"{inner.location}/{info.filename}")

        yield open_record


def _pickle_in(entry: Entry, head: bytes) -> Entry | None:
    if not head.startswith(ZIP_MAGIC):
        return None
    archive = seekable_zip(entry)
    return next(
        (archive.inside(name) for name in archive.members() if _PICKLE.fullmatch(name)), None
    )


def _recognises(head: bytes, entry: Entry) -> bool:
    if head.startswith(b"\x80"):
        return _OLD_MAGIC in head[:32]
    return not entry.name.lower().endswith(".zip") and _pickle_in(entry, head) is not None


def _glance(file: File) -> Kind:
    head = file.head
    if inner := _pickle_in(file.entry, head):
        if any(info.CRC for info in inner.zip_index()):
            head, _ = inner.head()  # which of a remote file fetches only that much
        else:
            with _records(inner) as open_record, open_record("data.pkl") as stream:
                head = stream.read(HEAD_BYTES)
    if not _MAY_BE_MODEL.search(head):
        return Kind.BUNDLE
    try:
        is_model = _is_model(_outline(file.entry, inner))
    except (FormatError, CorruptDataError):  # it holds objects, as a model that is saved whole does
        is_model = _LAYERS.search(head) is not None
    return Kind.NOTHING if is_model else Kind.BUNDLE


def _outline(entry: Entry, inner: Entry | None) -> Any:
    """What the file holds, without reading any tensor's values."""
    name = str(entry)
    with TemporaryDirectory() as folder, Spool(name, Path(folder)) as spool:
        if inner is None:
            with entry.unpacked() as stream:
                unpickler = _OutlineUnpickler(stream, name, spool)
                return [unpickler.load() for _ in range(4)][-1]
        if any(info.CRC for info in inner.zip_index()):
            with inner.unpacked() as stream:
                return _OutlineUnpickler(stream, name, spool).load()
        with _records(inner) as open_record, open_record("data.pkl") as stream:
            return _OutlineUnpickler(stream, name, spool).load()


def _is_model(content: Any) -> bool:
    """Whether it has the matrices of layers, and nothing like images or labelled rows."""
    tensors = dict(_tensors_in(content, "", 0, set()))
    matrices = {key: tensor for key, tensor in tensors.items() if len(tensor.shape) > 1}
    parameters = {key for key in matrices if _PARAMETER.search(key)}
    vectors = (tensor for tensor in tensors.values() if len(tensor.shape) == 1)
    label_counts = {vector.shape[0] for vector in vectors if vector.dtype.kind in "iu"}
    for key in matrices.keys() - parameters:
        name = names.parse(key)
        if name.role == "images" or not name.words or matrices[key].shape[0] in label_counts:
            return False
    return bool(parameters)


def _tensors_in(
    value: Any, path: str, depth: int, seen: set[int]
) -> Iterator[tuple[str, PickledArray]]:
    if isinstance(value, PickledArray):
        yield path, value
    elif isinstance(value, dict | list | tuple) and depth < _MOST_DEPTH and id(value) not in seen:
        seen.add(id(value))
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _tensors_in(item, f"{path}/{key}".lstrip("/"), depth + 1, seen)


def _unpack(entry: Entry, spool: Spool) -> None:
    with explained(str(entry), "PyTorch's tensors"):
        inner = _pickle_in(entry, entry.head()[0])
        content = _load_zip(inner, spool) if inner else _load_old(entry, spool)
        for key, array in pickled.named_arrays(content, entry, spool).items():
            pickled.keep(key, array, spool)


def _load_zip(inner: Entry, spool: Spool) -> Any:
    with _records(inner) as open_record:
        if str(inner.member).replace("/data.pkl", "/byteorder") in inner.members():
            with open_record("byteorder") as stream:
                if stream.read(16) != b"little":
                    raise _big_endian_error(inner.path)
        with open_record("data.pkl") as stream:
            unpickler = _TorchUnpickler(stream, inner.path, spool)
            content = unpickler.load()
        for key, storage in unpickler.storages.items():
            with open_record(f"data/{key}") as stream:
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
    lambda file, options: imported(file.entry, _unpack),
    _recognises,
    suffixes=(".pt",),
    glance=_glance,
)
