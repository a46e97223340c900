"""Writing CSV in Kaggle's layout: the label, the pixels, and then any fields of one value."""

import math
import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mnist_store._base.progress import Advance
from mnist_store._disk.destination import create
from mnist_store._formats import columns, sidecar
from mnist_store._formats.csv.lines import quoted
from mnist_store._formats.csv.values import FORMULA
from mnist_store._rows.base import Array, Rows
from mnist_store._storage.entry import Entry
from mnist_store._table.table import IMAGES, LABELS, Splits, Table

_OUR_HEADER = re.compile(rb"label0,|(label,)?(pixel0|1x1)")
_BYTE_CELLS = np.array([b"%d," % value for value in range(256)], "S5")


def is_ours(folder: Path, name: str) -> bool:
    """Any table can be called train.csv, so its header must be ours too."""
    if name == sidecar.NAME:
        return True
    is_named = name in ("train.csv", "validation.csv", "test.csv", *sidecar.listed_in(folder))
    return is_named and _OUR_HEADER.match(Entry(str(folder / name)).head()[0]) is not None


def write_file(splits: Splits, path: Path, advance: Advance, suffix: str = "") -> None:
    (table,) = splits.values()
    with create(path, suffix) as file:
        _write(table, file, advance)


def write_folder(splits: Splits, folder: Path, advance: Advance) -> None:
    folder.mkdir()
    for split, table in splits.items():
        write_file({split: table}, folder / f"{split}.csv", advance)
    addresses = {split: _addresses(f"{split}.csv", table) for split, table in splits.items()}
    if sidecar.is_needed(spec := sidecar.describe(splits, addresses)):
        sidecar.write(spec, folder)


def _addresses(file: str, table: Table) -> dict[str, str]:
    arrays = {IMAGES: IMAGES}
    if table.labels is not None:
        arrays[LABELS] = "label" if math.prod(table.labels.shape[1:]) == 1 else LABELS
    fields = list(_fields(table))
    keys = columns.field_roles(fields, list(range(len(fields))), file)
    arrays |= zip(fields, keys, strict=True)
    return {column: f"{file}:{array}" for column, array in arrays.items()}


def _fields(table: Table) -> dict[str, Rows]:
    """The fields whose rows fit into one cell."""
    return {name: rows for name, rows in table.fields.items() if rows.shape[1:] in ((), (1,))}


def _write(table: Table, file: BinaryIO, advance: Advance) -> None:
    if not len(table):
        raise ValueError("a CSV file cannot describe a split without rows. Leave that split out.")
    if table.labels is not None and len(table.labels.shape) > 2:
        raise ValueError("CSV cannot hold labels that are images. Write Zarr or npz instead.")
    fields = _fields(table)
    header = [*_header(table), *map(_quoted, fields)]
    file.write(",".join(header).encode() + b"\n")
    numbers = [rows for rows in (table.labels, table.images) if rows is not None]
    step = max(1, 2**18 // len(header))
    for pieces in zip(*(rows.pieces(step) for rows in (*numbers, *fields.values())), strict=True):
        *labels, images = pieces[: len(numbers)]
        text = _lines([*map(_in_full, labels), images])
        if fields:
            values = (_in_full(piece).ravel().tolist() for piece in pieces[len(numbers) :])
            rows = zip(text.splitlines(), *(map(_as_text, field) for field in values), strict=True)
            text = b"".join(b",".join(row) + b"\n" for row in rows)
        file.write(text)
        advance(sum(piece.nbytes for piece in pieces))


def _header(table: Table) -> list[str]:
    shape = table.image_shape
    if len(shape) < 2 or shape == (shape[0], shape[0]):
        pixels = [f"pixel{n}" for n in range(math.prod(shape))]
    else:
        pixels = columns.pixel_names(shape)
    width = 0 if table.labels is None else math.prod(table.labels.shape[1:])
    return (["label"] if width == 1 else [f"label{n}" for n in range(width)]) + pixels


def _in_full(values: Array) -> Array:
    """Floats other than pixels are read as float64, so they need all of its digits."""
    return values.astype(np.float64) if values.dtype.kind == "f" else values


def _lines(pieces: list[Array]) -> bytes:
    cells = np.hstack([_as_cells(piece.reshape(len(piece), -1)).view(np.uint8) for piece in pieces])
    cells[:, -1] = ord("\n")
    return bytes(cells[cells != 0].data).replace(b",\n", b"\n")


def _as_cells(values: Array) -> Array:
    """Each value as text and a comma, padded with at least one zero byte."""
    if values.dtype.kind == "b" or values.dtype == np.uint8:
        return _BYTE_CELLS.take(values)
    if not (np.abs(values.astype(np.float64)) < 2**31).all():
        raise ValueError("CSV is not written with NaN or values beyond int32. Write Zarr or npz.")
    return np.strings.add(values.astype("S32", order="C"), b",")


def _as_text(value: str | float) -> bytes:
    if isinstance(value, str):
        return _quoted(value).encode()
    return str(value + 0).encode()  # the sum turns True into 1


def _quoted(text: str) -> str:
    return quoted(f"'{text}" if FORMULA.match(text) else text)
