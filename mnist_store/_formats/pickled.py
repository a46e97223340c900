"""Pickles of NumPy arrays, such as the tutorials' `mnist.pkl.gz`."""

import math
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_DATA_FILES
from mnist_store._formats import names
from mnist_store._formats.imported import COPY_BYTES, Arrays, Spool, imported
from mnist_store._formats.unpickler import Blob, PickledArray, Unpickler
from mnist_store._storage.entry import Entry

_SPLITS_BY_COUNT = {1: ["train"], 2: ["train", "test"], 3: ["train", "validation", "test"]}


def recognises(head: bytes) -> bool:
    return len(head) > 2 and head[0] == 0x80 and 2 <= head[1] <= 5


def read(entry: Entry, packed: bool) -> Arrays:
    return imported(entry, _unpack)


def _unpack(entry: Entry, spool: Spool) -> None:
    with entry.unpacked() as stream:
        content = Unpickler(stream, str(entry), spool).load()
        stream.read(COPY_BYTES)  # reaches the end, where gzip checks its checksum
    arrays = dict(_named(content, "", str(entry)))
    if not arrays:
        raise FormatError(
            f"{entry} holds no NumPy arrays in a layout that is known. Pickle (images, labels), "
            "up to three such pairs, or a dict of arrays; or save them with np.savez."
        )
    files = {name: _as_file(array, spool) for name, array in arrays.items()}
    floats = [name for name, a in arrays.items() if a.dtype.kind == "f" and len(a.shape) > 1]
    pixels = [name for name in floats if names.parse(name).role != "labels"]
    recovered = {name: _bytes_over_256(files[name], arrays[name].dtype, spool) for name in pixels}
    for name, array in arrays.items():
        shape, file = array.shape, recovered.get(name)
        if file is None or not all(recovered.values()):
            spool.declare(name, files[name], shape, array.dtype, fortran=array.fortran)
            continue
        if len(shape) == 2 and math.isqrt(shape[1]) ** 2 == shape[1] and not array.fortran:
            shape = (shape[0], math.isqrt(shape[1]), math.isqrt(shape[1]))
        spool.declare(name, file, shape, np.dtype(np.uint8), fortran=array.fortran)


def _named(value: Any, name: str, where: str, depth: int = 0) -> Iterator[tuple[str, PickledArray]]:
    """The arrays in dicts, in an (images, labels) pair, or in up to three such pairs."""
    if isinstance(value, list | tuple) and value and all(type(item) is int for item in value):
        value = PickledArray.of_integers(value, where)
    if isinstance(value, PickledArray) and value.is_table:
        yield name, value
    elif isinstance(value, PickledArray | list) and names.is_plain_role(name):
        raise FormatError(
            f"{where}: {name.strip('/')!r} is not an array of numbers. Save it as one."
        )
    elif depth < 2 and isinstance(value, dict) and len(value) ** 2 <= MAX_DATA_FILES:
        for key, item in value.items():
            yield from _named(item, f"{name}/{key}", where, depth + 1)
    elif depth < 2 and isinstance(value, tuple | list) and len(value) in _SPLITS_BY_COUNT:
        is_pair = len(value) == 2 and isinstance(value[0], PickledArray)
        if is_pair or all(isinstance(item, tuple | list) for item in value):
            keys = ["images", "labels"] if is_pair else _SPLITS_BY_COUNT[len(value)]
            for key, item in zip(keys, value, strict=True):
                yield from _named(item, f"{name}/{key}", where, depth + 1)


def _as_file(array: PickledArray, spool: Spool) -> BinaryIO:
    if isinstance(array.values, Blob):
        return array.values.file
    file = spool.new_file()
    file.write(array.values)
    return file


def _bytes_over_256(file: BinaryIO, dtype: np.dtype[Any], spool: Spool) -> BinaryIO | None:
    """The original bytes, if every value is exactly a byte divided by 256."""
    recovered = spool.new_file()
    file.seek(0)
    while data := file.read(COPY_BYTES):
        with np.errstate(all="ignore"):
            scaled = np.frombuffer(data, dtype) * np.float32(256)
            pixels = scaled.astype(np.uint8)
        if not np.array_equal(pixels, scaled):
            return None
        recovered.write(pixels.data)
    return recovered
