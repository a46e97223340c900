"""Writing IDX files."""

import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import TracebackType
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import DTypeLike

from mnist_store._base.progress import Advance, ignore
from mnist_store._formats.idx import TYPES, Header
from mnist_store._rows.base import Array, Rows
from mnist_store._storage import atomic
from mnist_store._storage.destination import check_destination, create
from mnist_store._storage.paths import PathLike, absolute
from mnist_store._table.indexing import integer
from mnist_store._table.lazy import as_rows

_MOST_ROWS = 2**32 - 1


def write_idx(
    path: PathLike, array: Any, *, dtype: DTypeLike | None = None, overwrite: bool = False
) -> None:
    """Write an array, lazy or not, as one IDX file. A name that ends in `.gz` compresses it.

    A type that IDX lacks becomes the narrowest that holds the values. A value that `dtype` cannot
    hold is refused.
    """
    rows, target = as_rows("array", array), Path(absolute(path))
    with atomic.staged(target, lambda: check_destination(target, overwrite, [rows])) as new:
        stored = stored_type(rows, str(target)) if dtype is None else _idx_type(dtype)
        write_rows(new, target.name, rows, stored)


def write_rows(
    path: Path, name: str, rows: Rows, dtype: np.dtype[Any], advance: Advance = ignore
) -> None:
    with create(path, name) as file:
        file.write(_header(dtype, rows.shape, name))
        for piece in rows.pieces():
            file.write(_exactly(piece, dtype, name).data)
            advance(piece.nbytes)


def stored_type(rows: Rows, name: str) -> np.dtype[Any]:
    """The IDX type of these rows: their own if IDX has it, else the narrowest that will do."""
    if (own := rows.dtype.newbyteorder(">")) in TYPES.values():
        return own
    if rows.dtype.kind == "f":
        return np.dtype(">f4" if rows.dtype.itemsize < 4 else ">f8")
    low = high = 0
    for piece in rows.pieces():
        low, high = min(low, int(piece.min(initial=0))), max(high, int(piece.max(initial=0)))
    for dtype in TYPES.values():
        if dtype.kind != "f" and np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            return dtype
    raise ValueError(
        f"cannot write {name}: the values run from {low} to {high}, and IDX's widest integer is "
        "int32. Convert them to float64, or write Zarr or npz."
    )


class IdxWriter:
    """Writes an IDX file row by row. It appears, whole, when the `with` block ends well."""

    def __init__(
        self,
        path: PathLike,
        *,
        row_shape: Iterable[int],
        dtype: DTypeLike = "uint8",
        overwrite: bool = False,
    ) -> None:
        self._path, self._overwrite = Path(absolute(path)), overwrite
        self._row_shape = tuple(integer("a size in row_shape", size, 0) for size in row_shape)
        self._dtype = _idx_type(dtype)
        self._file: BinaryIO | None = None
        self._count = 0
        self._stack, self._lock = ExitStack(), threading.Lock()

    def __enter__(self) -> Self:
        self._stack.enter_context(self._writing())
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._stack.__exit__(kind, error, traceback)

    def append(self, rows: Any) -> None:
        """Add one row or many. If any of them is refused, none is added."""
        if self._file is None:
            raise ValueError("append() works only inside `with IdxWriter(...) as writer:`.")
        if np.shape(rows) == self._row_shape:
            rows = np.asarray(rows)[np.newaxis]
        source = as_rows("rows", rows)
        if source.shape[1:] != self._row_shape:
            raise ValueError(
                f"{self._path} takes rows of shape {self._row_shape}, one or many, "
                f"not an array of shape {source.shape}."
            )
        with self._lock:
            end = self._file.tell()
            try:
                for piece in source.pieces():
                    self._file.write(_exactly(piece, self._dtype, str(self._path)).data)
            except BaseException:
                self._file.truncate(self._file.seek(end))
                raise
            self._count += len(source)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        path, self._count = self._path, 0
        with atomic.staged(path, lambda: check_destination(path, self._overwrite, [])) as new:
            with new.open("w+b") as file:
                file.write(_header(self._dtype, (0, *self._row_shape), str(path)))
                self._file = file
                try:
                    yield
                finally:
                    self._file = None
                file.seek(0)
                file.write(_header(self._dtype, (self._count, *self._row_shape), str(path)))
            if path.suffix.lower() == ".gz":
                _compress(new, path.name)


def _compress(path: Path, name: str) -> None:
    """The count comes first in the file and last in time, so compression has to wait for it."""
    packed = path.with_name("packed")
    try:
        with path.open("rb") as plain, create(packed, name) as file:
            shutil.copyfileobj(plain, file)
        packed.replace(path)
    finally:
        packed.unlink(missing_ok=True)


def _idx_type(dtype: DTypeLike) -> np.dtype[Any]:
    stored = np.dtype(dtype).newbyteorder(">")
    if stored not in TYPES.values():
        names = ", ".join(known.name for known in TYPES.values())
        raise ValueError(f"IDX has no type {stored.name}. Choose one of {names}.")
    return stored


def _header(dtype: np.dtype[Any], shape: tuple[int, ...], name: str) -> bytes:
    if max(shape) > _MOST_ROWS:
        raise ValueError(f"cannot write {name}: IDX sizes stop at {_MOST_ROWS:,}. Write Zarr.")
    return bytes(Header(dtype, shape))


def _exactly(values: Array, dtype: np.dtype[Any], name: str) -> Array:
    """The values, flat, as `dtype`. Floats may round to narrower ones; nothing else changes."""
    values = values.reshape(-1)
    with np.errstate(all="ignore"):
        stored = np.ascontiguousarray(values, dtype)
        if values.dtype == dtype.newbyteorder("="):
            return stored
        if values.dtype.kind == dtype.kind == "f":
            changed = np.isfinite(stored) != np.isfinite(values)
        else:
            changed = (stored != values) | (stored.astype(values.dtype) != values)
    if changed.any():
        hint = " Floats from 0 to 1 become bytes with to_uint8()." * (values.dtype.kind == "f")
        raise ValueError(
            f"cannot write {name}: the value {values[changed][0]} does not fit {dtype.name}. "
            f"Choose a wider dtype.{hint}"
        )
    return stored
