"""Where a reader puts what it unpacks: files of raw values, each declared as an array."""

import itertools
import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np

from mnist_store import _cache as cache
from mnist_store._formats.contents import Contents
from mnist_store._rows.base import PIECE_BYTES, TEXT, Array
from mnist_store._rows.mapped import FileRows, MappedRows, TextRows
from mnist_store._rows.promotion import common_type
from mnist_store._storage.entry import Entry
from mnist_store._transforms.labels import narrowest

COPY_BYTES = 2**20
_INDEX = "arrays.json"
_TEXT = "text"


class _Declared(NamedTuple):
    file: str | None
    """`None` stands for the source itself."""
    offset: int
    shape: tuple[int, ...]
    dtype: str
    fortran: bool = False


class Spool:
    """If its `with` block ends without an error, scratch files go and the index is written."""

    def __init__(self, source: str, folder: Path) -> None:
        self.source, self.folder = source, folder
        self.contents = Contents()
        """What the reader learns beyond the arrays."""
        self._declared: dict[str, _Declared] = {}
        self._files: list[BinaryIO] = []
        self._file_names = map(str, itertools.count(1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        for file in self._files:
            file.close()
        if kind is None:
            used = {declared.file for declared in self._declared.values()}
            for path in self.folder.iterdir():
                if path.stem not in used:
                    path.unlink()
                elif not path.stat().st_size:
                    path.write_bytes(b"\0")  # an empty file cannot be mapped
            index = {"arrays": self._declared, "facts": self.contents.facts()}
            (self.folder / _INDEX).write_text(json.dumps(index))

    def new_file(self) -> BinaryIO:
        self._files.append((self.folder / next(self._file_names)).open("w+b"))
        return self._files[-1]

    def check_room(self, nbytes: int) -> None:
        cache.check_room(self.source, nbytes, self.folder)

    def copy(self, stream: BinaryIO, file: BinaryIO, nbytes: int) -> int:
        """Copy `nbytes`, or as many as there are, and say how many that was."""
        left = nbytes
        while left and (data := stream.read(min(left, COPY_BYTES))):
            left -= file.write(data)
        return nbytes - left

    def plain_file(self, entry: Entry, packed: bool) -> str:
        """A path with the entry's unpacked bytes, for a library that must seek in them."""
        if not packed:
            return entry.path
        file = self.new_file()
        with entry.unpacked(progress=True) as stream:
            while self.copy(stream, file, 64 * COPY_BYTES):
                cache.check_size(self.source, file.tell())
        file.flush()
        return file.name

    def declare(
        self,
        name: str,
        file: BinaryIO | None,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        *,
        offset: int = 0,
        fortran: bool = False,
    ) -> None:
        """An array that lies in one of our files, or without a file in the source itself."""
        file_name = None if file is None else Path(file.name).name
        self._declared[name] = _Declared(file_name, offset, shape, dtype.str, fortran)

    def append(self, name: str, rows: Array) -> None:
        """Grow an array of numbers or texts. Numbers widen to the type that holds them all."""
        kind = _TEXT if rows.dtype.kind == "T" else rows.dtype.str
        if name not in self._declared:
            self._declared[name] = _Declared(next(self._file_names), 0, (0, *rows.shape[1:]), kind)
        elif kind != (old := self._declared[name].dtype):
            wide = common_type([(np.dtype(old), self.pieces(name)), (rows.dtype, [rows])])
            if wide != old:
                for piece in self.take_back(name):
                    self.append(name, piece.astype(wide))
            rows = rows.astype(wide)
        declared = self._declared[name]
        path = self.folder / str(declared.file)
        if kind == _TEXT:
            _append_texts(path, rows)
        else:
            with path.open("ab") as file:
                file.write(np.ascontiguousarray(rows).reshape(-1).view(np.uint8).data)
                cache.check_size(self.source, file.tell())
        count = declared.shape[0] + len(rows)
        self._declared[name] = declared._replace(shape=(count, *declared.shape[1:]))

    def narrow(self, name: str) -> None:
        """Store floats that are all whole, as many programs write labels, as integers."""
        if name not in self or "f" not in self._declared[name].dtype:
            return
        if all(((p == np.floor(p)) & (abs(p) < 2**53)).all() for p in self.pieces(name)):
            for piece in self.take_back(name):
                dtype = narrowest(piece.min(initial=0), piece.max(initial=0))
                self.append(name, piece.astype(dtype))

    def rename(self, name: str, new_name: str) -> None:
        self._declared[new_name] = self._declared.pop(name)

    def __contains__(self, name: str) -> bool:
        return name in self._declared

    def length(self, name: str) -> int:
        return self._declared[name].shape[0]

    def row_shape(self, name: str) -> tuple[int, ...]:
        return self._declared[name].shape[1:]

    def pieces(self, name: str) -> Iterator[Array]:
        """What was appended, read from the disk again. There is at least one piece."""
        return _pieces(self.folder, self._declared[name])

    def take_back(self, name: str) -> Iterator[Array]:
        """Removes an array from the spool, and gives its pieces."""
        return _pieces(self.folder, self._declared.pop(name))


def _append_texts(path: Path, texts: Array) -> None:
    encoded = [text.encode() for text in texts.tolist()]
    with path.open("ab") as data, path.with_suffix(".edges").open("ab") as edges:
        ends = np.cumsum([data.tell(), *map(len, encoded)], dtype="<i8")
        edges.write(ends[1:].data if edges.tell() else ends.data)
        data.write(b"".join(encoded))


def _pieces(folder: Path, declared: _Declared) -> Iterator[Array]:
    """Read, not mapped, because Windows cannot remove a file that is mapped."""
    path, (count, *row_shape) = folder / str(declared.file), declared.shape
    row_size = math.prod(row_shape)
    step = 2**14 if declared.dtype == _TEXT else max(1, PIECE_BYTES // 8 // max(1, row_size))
    with path.open("rb") as file:
        for first in range(0, max(1, count), step):
            size = min(step, count - first)
            if declared.dtype != _TEXT:
                yield np.fromfile(file, declared.dtype, size * row_size).reshape(size, *row_shape)
                continue
            edges = np.fromfile(path.with_suffix(".edges"), "<i8", size + 1, offset=8 * first)
            yield np.array([file.read(n).decode() for n in np.diff(edges).tolist()], TEXT)


def read_spool(folder: Path, source_path: str) -> tuple[dict[str, FileRows], Contents]:
    """Map what a spool left in `folder`. Raises `ValueError` if something has cut a file."""
    index = json.loads((folder / _INDEX).read_bytes())
    arrays: dict[str, FileRows] = {}
    for name, (file_name, offset, shape, dtype, fortran) in index["arrays"].items():
        with open(source_path if file_name is None else folder / file_name, "rb") as file:
            if dtype == _TEXT:
                with open(f"{file.name}.edges", "rb") as edges:
                    arrays[name] = TextRows(edges, file)
                continue
            size = max(1, offset + math.prod(shape) * np.dtype(dtype).itemsize)
            if file_name is not None and os.fstat(file.fileno()).st_size != size:
                raise ValueError(f"{file.name} has the wrong size")
            arrays[name] = MappedRows(file, offset, tuple(shape), np.dtype(dtype), fortran=fortran)
    return arrays, Contents.of(dict(arrays), index["facts"])
