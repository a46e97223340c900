"""Writing IDX files."""

import os
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
from numpy.typing import DTypeLike

from mnist_store._base.checks import integer
from mnist_store._base.progress import Advance, ignore
from mnist_store._disk import atomic
from mnist_store._disk.destination import check_destination, create
from mnist_store._disk.paths import PathLike, absolute
from mnist_store._formats import sidecar
from mnist_store._formats.idx.reader import TYPES, Header
from mnist_store._rows.base import Array, Rows, origins
from mnist_store._table.table import Splits
from mnist_store._table.user_arrays import as_rows

_MOST_ROWS = 2**32 - 1
_TYPE_WORDS = {
    "u1": "ubyte",
    "i1": "byte",
    "i2": "short",
    "i4": "int",
    "f4": "float",
    "f8": "double",
}


def write_idx(
    path: PathLike | BinaryIO,
    array: Any,
    *,
    dtype: DTypeLike | None = None,
    overwrite: bool = False,
) -> None:
    """Write an array, lazy or not, as one IDX file.

    Args:
        path: A path, or a file that is open for writing bytes. A `.gz` name compresses a path.
        array: Numbers of any shape.
        dtype: One of IDX's six types. By default the array's own, or else the narrowest that
            holds its values.
        overwrite: Replace an existing file.

    Raises:
        ValueError: A value does not fit the type.
        FileExistsError: The path is taken, and `overwrite` is not set.

    >>> mnist_store.write_idx("labels.gz", [3, 1, 4])
    >>> mnist_store.open_idx("labels.gz").tolist()
    [3, 1, 4]
    """
    rows = as_rows("array", array)
    chosen = None if dtype is None else _idx_type(dtype)
    if not isinstance(path, str | os.PathLike):
        write_rows(path, "the file", rows, chosen or stored_type(rows, "the file"))
        return
    target = Path(absolute(path))
    with (
        atomic.staged(target, lambda: check_destination(target, overwrite, origins(rows))) as new,
        create(new, target.name) as file,
    ):
        write_rows(file, target.name, rows, chosen or stored_type(rows, str(target)))


def write_folder(splits: Splits, folder: Path, advance: Advance, suffix: str = "") -> None:
    """Under the classic names."""
    folder.mkdir()
    files: dict[str, dict[str, str]] = {split: {} for split in splits}
    for split, table in splits.items():
        for column, rows in table.only(()).columns.items():
            stem = f"{'t10k' if split == 'test' else split}-{column}"
            dtype = stored_type(rows, stem)
            name = f"{stem}-idx{len(rows.shape)}-{_TYPE_WORDS[dtype.str[1:]]}{suffix}"
            if (folder / name).exists():
                raise ValueError(
                    "the splits 'test' and 't10k' would share their files. Rename one."
                )
            with create(folder / name, name) as file:
                write_rows(file, name, rows, dtype, advance)
            files[split][column] = name
    if sidecar.is_needed(spec := sidecar.describe(splits, files)):
        sidecar.write(spec, folder)


def write_rows(
    file: BinaryIO, name: str, rows: Rows, dtype: np.dtype[Any], advance: Advance = ignore
) -> None:
    file.write(_header(dtype, rows.shape, name))
    for piece in rows.pieces():
        file.write(_exactly(piece, dtype, name).view(np.uint8).data)
        advance(piece.nbytes)


def stored_type(rows: Rows, name: str) -> np.dtype[Any]:
    """The IDX type of these rows: their own if IDX has it, else the narrowest that will do."""
    if (big_endian := rows.dtype.newbyteorder(">")) in TYPES.values():
        return big_endian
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
    """Writes an IDX file row by row. It appears, whole, when the `with` block ends well.

    Args:
        path: Where to write. A `.gz` name compresses the file.
        row_shape: The shape of one row: `(28, 28)` for images, `()` for labels.
        dtype: One of IDX's six types.
        overwrite: Replace an existing file.

    >>> with mnist_store.IdxWriter("images", row_shape=(2, 2)) as writer:
    ...     writer.append(np.ones((5, 2, 2)))
    >>> mnist_store.open_idx("images").shape
    (5, 2, 2)
    """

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

    def __exit__(self, *raised: Any) -> None:
        self._stack.__exit__(*raised)

    def append(self, rows: Any) -> None:
        """Add one row or many. If any of them is refused, none is added.

        Args:
            rows: An array of `row_shape`, or of several such rows.

        >>> with mnist_store.IdxWriter("labels", row_shape=()) as writer:
        ...     writer.append(7)
        ...     writer.append([1, 2])
        """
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
                self._file.seek(end)
                self._file.truncate()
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
    """Runs after the last row, because the header holds the count of rows."""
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
        is_float = values.dtype.kind == "f"
        hint = " Floats from 0 to 1 become bytes with to_uint8()." if is_float else ""
        raise ValueError(
            f"cannot write {name}: the value {values[changed][0]} does not fit {dtype.name}. "
            f"Choose a wider dtype.{hint}"
        )
    return stored
