"""HDF5, and so MATLAB 7.3, through h5py. An array that lies in one piece is mapped in place."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np

from mnist_store._base.advice import notice
from mnist_store._base.errors import FormatError, explained
from mnist_store._base.extras import need
from mnist_store._base.limits import MAX_CHUNK_BYTES, MAX_FIELDS, MAX_FOLDER_DEPTH, check_shape
from mnist_store._base.text import listed
from mnist_store._formats import matlab_variables
from mnist_store._formats.base import Format
from mnist_store._formats.contents import SPLIT
from mnist_store._formats.imported import imported
from mnist_store._formats.orientation import Shape, Variable, is_vector, spool_rows
from mnist_store._formats.spool import Spool
from mnist_store._rows.base import TEXT, Array
from mnist_store._storage.entry import Entry

_MAGIC = b"\x89HDF\r\n\x1a\n"
_ELSEWHERE = "its values are in another file, and no other file is ever read. Open that one"


def recognises(head: bytes) -> bool:
    return any(head.startswith(_MAGIC, offset) for offset in (0, 512, 1024, 2048))


def unpack(
    entry: Entry, spool: Spool, packed: bool, shape: tuple[int, ...] | None, is_matlab: bool
) -> None:
    h5py = need("h5py", "formats", f"reading {entry}")
    path = spool.plain_file(entry, packed)
    with suppress(ImportError):
        import_module("hdf5plugin")  # which registers more kinds of compression
    # Through a file of our own, which neither takes a lock nor meets that of a writer.
    with open(path, "rb") as file, explained(str(entry), "HDF5"), h5py.File(file, "r") as root:
        variables, cells = {}, {}
        for count, (key, found) in enumerate(_walk(h5py, root, "", 0)):
            if count == MAX_FIELDS:
                raise FormatError(
                    f"{entry} holds more than {MAX_FIELDS:,} arrays. Stack them into one."
                )
            if isinstance(found, h5py.Group):
                continue
            reason = found if isinstance(found, str) else _fault(h5py, found)
            if reason:
                spool.contents.unread[key] = reason
                cells[key] = _shapes_in(h5py, found)
            elif (texts := _matlab_texts(root, found)) is not None:
                variables[key] = Variable(texts.shape, TEXT, texts.__getitem__)
            elif found.shape and not found.attrs.get("MATLAB_empty"):
                check_shape(f"{entry}:{key}", found.shape, found.dtype.itemsize)
                offset = None if packed or root.userblock_size else _offset(h5py, found, path)
                variables[key] = _variable(found, offset, is_matlab)
        if is_matlab:
            matlab_variables.refuse_pictures_in_cells(cells, variables, str(entry))
            variables = matlab_variables.with_texts_as_rows(variables, spool)
        spool_rows(variables, shape, is_matlab, spool)
        _spool_fuel_splits(root, spool)


def _spool_fuel_splits(root: Any, spool: Spool) -> None:
    """Fuel keeps all splits in one array, and says in an attribute which rows are whose."""
    table = np.asarray(root.attrs.get("split"))
    known = set(table.dtype.names or ())
    if not {"split", "source", "start", "stop"} <= known:
        return
    source = table["source"][0]
    splits = np.full(len(root[source]), "", TEXT)
    for row in table[table["source"] == source]:
        indices = row["indices"] if "indices" in known else None
        rows = root[indices][:] if indices else slice(row["start"], row["stop"])
        name = row["split"].decode()
        splits[rows] = np.where(splits[rows] == "", name, splits[rows] + f"-{name}")
    splits[splits == ""] = "unassigned"
    if made_up := set(splits.tolist()) - {name.decode() for name in table["split"]}:
        overlap = (
            f"{spool.source} names splits that overlap or leave gaps. Those rows are set apart as "
            f"{listed(sorted(made_up))}; join them to the others with concat()."
        )
        spool.contents.add_notice(notice(overlap))
    spool.append("split", splits)
    spool.contents.roles["split"] = SPLIT


def _matlab_class(dataset: Any) -> str:
    """MATLAB writes it as bytes, and other programs also as text."""
    kind = dataset.attrs.get("MATLAB_class", "")
    return kind.decode() if isinstance(kind, bytes) else str(kind)


def _shapes_in(h5py: Any, found: Any) -> list[Shape]:
    """The shapes of the first cells of a MATLAB cell array."""
    if not isinstance(found, h5py.Dataset) or found.external or found.is_virtual:
        return []
    if h5py.check_ref_dtype(found.dtype) is not h5py.Reference:
        return []
    references = np.ravel(found[()])[: matlab_variables.MOST_CELLS_SEEN]
    cells = (found.file[reference] for reference in references if reference)
    return [cell.shape[::-1] for cell in cells if isinstance(cell, h5py.Dataset) and cell.shape]


def _matlab_texts(root: Any, dataset: Any) -> Array | None:
    """MATLAB keeps texts as UTF-16 code units: in a padded matrix, or one to each cell."""
    kind = _matlab_class(dataset)
    rows: Iterable[Array]
    if kind == "char":
        rows = [] if dataset.attrs.get("MATLAB_empty") else np.atleast_2d(dataset[()].T)
    elif kind == "cell":
        rows = [root[reference][()].ravel() for reference in dataset[()].T.ravel()]
    else:
        return None
    texts = [row.astype("<u2").tobytes().decode("utf-16-le").rstrip() for row in rows]
    return np.array(texts, TEXT)


def _walk(h5py: Any, group: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Each dataset and group, or the reason why something is not followed."""
    for name in group:
        key, link = f"{path}{name}", group.get(name, getlink=True)
        if key.startswith("#"):  # MATLAB's own
            continue
        if isinstance(link, h5py.ExternalLink):
            yield key, _ELSEWHERE
        elif isinstance(link, h5py.SoftLink):
            yield key, f"it is a link to {link.path!r}, and links are not followed"
        elif isinstance(member := group[name], h5py.Dataset):
            yield key, member
        elif depth == MAX_FOLDER_DEPTH or "MATLAB_sparse" in member.attrs:
            yield key, "it is sparse, or nested too deep"
        elif isinstance(member, h5py.Group):
            yield key, member
            yield from _walk(h5py, member, f"{key}/", depth + 1)


def _fault(h5py: Any, dataset: Any) -> str | None:
    if dataset.external or dataset.is_virtual:
        return _ELSEWHERE
    if (kind := _matlab_class(dataset)) == "cell":
        cells = (dataset.file[reference] for reference in np.ravel(dataset[()]))
        are_texts = dataset.dtype.kind == "O" and all(map(_is_one_matlab_text, cells))
        return None if are_texts else "it is a MATLAB cell array, not numbers or texts"
    if "MATLAB_object_decode" in dataset.attrs:
        return f"it is a MATLAB object of the class {kind}, not numbers or texts"
    settings = dataset.id.get_create_plist()
    for number, *_ in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(number):
            return f"it is compressed by the filter {number}. Run `pip install hdf5plugin`"
    is_text = h5py.check_string_dtype(dataset.dtype) and (dataset.shape or ())[1:] in ((), (1,))
    if dataset.shape and not is_text and dataset.dtype.kind not in "biuf":
        return f"it holds {dataset.dtype}, not numbers or a text a row"
    if dataset.chunks and math.prod(dataset.chunks) * dataset.dtype.itemsize > MAX_CHUNK_BYTES:
        return "its chunks are larger than the limit. Rewrite it with smaller ones"
    return None


def _is_one_matlab_text(cell: Any) -> bool:
    is_text = _matlab_class(cell) == "char" and not cell.attrs.get("MATLAB_empty")
    return bool(is_text and is_vector(cell.shape))


def _offset(h5py: Any, dataset: Any, path: str) -> int | None:
    """Where its values lie in the file, if they are in one piece and as NumPy stores them."""
    dtype = dataset.dtype
    if dtype.kind not in "iuf" or dataset.id.get_type() != h5py.h5t.py_create(dtype):
        return None
    offset: int | None = dataset.id.get_offset()
    return offset if offset and offset + dataset.nbytes <= os.path.getsize(path) else None


def _variable(dataset: Any, offset: int | None, is_matlab: bool) -> Variable:
    source = dataset.asstr("utf-8", "backslashreplace") if dataset.dtype.kind in "OS" else dataset
    if not is_matlab:
        return Variable(dataset.shape, dataset.dtype, source.__getitem__, dataset.chunks, offset)
    # MATLAB stores its axes in the opposite order.
    shape = dataset.shape[::-1]
    chunks = dataset.chunks[::-1] if dataset.chunks else None
    return Variable(shape, dataset.dtype, lambda key: dataset[(..., *key[::-1])].T, chunks)


FORMAT = Format(
    "hdf5",
    lambda file, options: imported(file.entry, unpack, file.packed, options.shape, False),
    lambda head, entry: recognises(head),
    suffixes=(".h5", ".hdf5"),
)
