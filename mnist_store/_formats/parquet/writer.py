"""Writing parquet that Hugging Face's `datasets` opens as images and class labels."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np

from mnist_store._base.extras import need
from mnist_store._base.progress import Advance
from mnist_store._formats import sidecar
from mnist_store._rows.base import Array
from mnist_store._table.labels import shared_classes
from mnist_store._table.table import IMAGES, LABELS, Splits, Table

_GROUP_BYTES = 16 * 2**20
_COLUMNS = {IMAGES: "image", LABELS: "label"}


def write_folder(splits: Splits, folder: Path, advance: Advance) -> None:
    folder.mkdir()
    files = {f"{split}-00000-of-00001.parquet": split for split in splits}
    shared = shared_classes(splits)  # Hugging Face takes the first file's for all
    for name, split in files.items():
        table = splits[split]
        classes = table.classes and (shared or table.classes)
        write_file({split: table.with_columns({}, classes=classes)}, folder / name, advance)
    (folder / sidecar.NAME).write_bytes(bytes(sidecar.describe(splits, files)))


def write_file(splits: Splits, path: Path, advance: Advance) -> None:
    parquet = need("pyarrow.parquet", "formats", "writing parquet")
    import pyarrow as arrow

    ((split, table),) = splits.items()
    if not len(table) or not all(rows.row_bytes for rows in table.columns.values()):
        raise ValueError("parquet cannot describe a split without rows, or rows without values.")
    names = _column_names(table)
    is_pictures = (
        table.images.dtype == np.uint8
        and len(table.image_shape) > 1
        and table.image_shape[2:] in ((), (3,))
    )

    def batch(pieces: dict[str, Array]) -> Any:
        if has_classes:
            pieces[LABELS] = pieces[LABELS].astype(np.int64)  # the only type that `ClassLabel` has
        arrays = {
            names[column]: _as_arrow(piece) for column, piece in pieces.items() if column != IMAGES
        }
        return arrow.table(
            {"image": (_as_pictures if is_pictures else _as_arrow)(pieces[IMAGES]), **arrays}
        )

    features: dict[str, Any] = {"image": {"_type": "Image"}} if is_pictures else {}
    if has_classes := _has_class_labels(table):
        features["label"] = {"names": list((table.classes or {}).values()), "_type": "ClassLabel"}
    fields = {names[column]: column for column in table.fields}
    metadata = {
        "huggingface": json.dumps({"info": {"features": features}}),
        sidecar.NAME: bytes(sidecar.describe(splits, {"": split}, fields)),
    }
    schema = batch({name: rows.span(0, 1) for name, rows in table.columns.items()}).schema
    step = min(rows.rows_in(_GROUP_BYTES) for rows in table.columns.values())
    with parquet.ParquetWriter(
        path, schema.with_metadata(metadata), write_page_checksum=True
    ) as file:
        for pieces in zip(*(rows.pieces(step) for rows in table.columns.values()), strict=True):
            file.write_table(batch(dict(zip(table.columns, pieces, strict=True))))
            advance(sum(piece.nbytes for piece in pieces))


def _column_names(table: Table) -> dict[str, str]:
    names = dict(_COLUMNS)
    for field in table.fields:
        name = field
        while name in names.values() or (name != field and name in table.fields):
            name += "_"
        names[field] = name
    return names


def _has_class_labels(table: Table) -> bool:
    """`ClassLabel` takes distinct names for the numbers from 0."""
    classes, labels = table.classes or {}, table.labels
    is_plain = labels is not None and labels.dtype.kind in "iu" and len(labels.shape) == 1
    return is_plain and bool(classes) and list(classes) == list(range(len(set(classes.values()))))


def _as_arrow(values: Array) -> Any:
    import pyarrow as arrow

    if values.dtype.kind == "T":
        return arrow.array(values.tolist(), arrow.string())
    array = arrow.array(values.reshape(-1))
    for size in reversed(values.shape[1:]):
        array = arrow.FixedSizeListArray.from_arrays(array, size)
    return array


def _as_pictures(images: Array) -> Any:
    import pyarrow as arrow
    from PIL import Image

    pictures = []
    for image in images:
        Image.fromarray(image).save(encoded := io.BytesIO(), "PNG")
        pictures.append({"bytes": encoded.getvalue(), "path": None})
    return arrow.array(pictures, arrow.struct({"bytes": arrow.binary(), "path": arrow.string()}))
