"""MATLAB's `.mat` files. SciPy reads versions 5 to 7, and does so whole. Version 7.3 is HDF5."""

import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from mnist_store._base.errors import FormatError, explained
from mnist_store._base.extras import need
from mnist_store._base.limits import MAX_FOLDER_DEPTH, MAX_WHOLE_VALUES
from mnist_store._formats import hdf5, matlab_variables
from mnist_store._formats.base import File, Format
from mnist_store._formats.contents import Contents, OpenOptions
from mnist_store._formats.imported import imported
from mnist_store._formats.orientation import Shape, Variable, spool_rows
from mnist_store._formats.spool import Spool
from mnist_store._rows.base import TEXT
from mnist_store._storage.entry import Entry

_NO_ARRAY = "it is a MATLAB object or cell array, not numbers or texts"


def _claim(file: File, options: OpenOptions) -> Contents:
    if hdf5.recognises(file.head):
        return imported(file.entry, hdf5.unpack, file.packed, options.shape, True)
    return imported(file.entry, _unpack, file.packed, options.shape)


def _unpack(entry: Entry, spool: Spool, packed: bool, shape: tuple[int, ...] | None) -> None:
    io = need("scipy.io", "formats", f"reading {entry}")
    path = spool.plain_file(entry, packed)
    with explained(str(entry), "MATLAB data"), warnings.catch_warnings(action="ignore"):
        try:
            declared = sum(math.prod(size) for _, size, _ in io.whosmat(path, appendmat=False))
        except TypeError:  # SciPy cannot size an object
            declared = 0
        if declared > MAX_WHOLE_VALUES:
            raise FormatError(
                f"{entry} declares {declared:,} values. This version of the format is read whole, "
                f"so the limit is {MAX_WHOLE_VALUES:,}. Save it with -v7.3."
            )
        loaded = io.loadmat(path, appendmat=False)
        content = {name: value for name, value in loaded.items() if not name.startswith("__")}
        variables, cells = {}, {}
        for key, array in _arrays(content, "", 0):
            if type(array) is not np.ndarray or array.dtype.kind not in "biufT":
                spool.contents.unread[key] = _NO_ARRAY
                cells[key] = _shapes_in(array)
            elif array.size:
                variables[key] = Variable(array.shape, array.dtype, array.__getitem__)
    matlab_variables.refuse_pictures_in_cells(cells, variables, str(entry))
    spool_rows(matlab_variables.with_texts_as_rows(variables, spool), shape, True, spool)


def _arrays(content: dict[str, Any], path: str, depth: int) -> Iterator[tuple[str, Any]]:
    """The variables and the members of their structs. Texts come as an array with one a row."""
    for name, value in content.items():
        key = path + name
        array = value.toarray() if hasattr(value, "toarray") else value  # a sparse matrix
        if type(array) is not np.ndarray:
            yield key, array
        elif array.dtype.names and array.size == 1 and depth < MAX_FOLDER_DEPTH:
            members = dict(zip(array.dtype.names, array.item(), strict=True))
            yield from _arrays(members, f"{key}/", depth + 1)
        elif array.dtype.kind == "U":  # a matrix of characters, padded with spaces
            yield key, np.strings.rstrip(array.ravel()).astype(TEXT)
        elif array.dtype.kind == "O" and all(_is_text(cell) for cell in array.flat):
            yield key, np.array(["".join(cell) for cell in array.flat], TEXT)
        else:
            yield key, array


def _shapes_in(array: Any) -> list[Shape]:
    """The shapes of the first cells of a cell array, or of their members in a struct array."""
    cells = np.ravel(array)[: matlab_variables.MOST_CELLS_SEEN].tolist()
    members = (member for cell in cells for member in (cell if isinstance(cell, tuple) else [cell]))
    return [member.shape for member in members if isinstance(member, np.ndarray)]


def _is_text(cell: Any) -> bool:
    return isinstance(cell, np.ndarray) and cell.dtype.kind == "U" and cell.size <= 1


FORMAT = Format(
    "mat",
    _claim,
    lambda head, entry: head.startswith((b"MATLAB 5.0 MAT-file", b"MATLAB 7.3 MAT-file")),
    suffixes=(".mat",),
)
