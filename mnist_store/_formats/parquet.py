"""Parquet, read and written as Hugging Face's `datasets` ships images and class labels."""

import glob
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mnist_store._base.errors import explained, warn
from mnist_store._base.extras import need
from mnist_store._base.progress import LONG_JOB_BYTES, Advance, progress_bar
from mnist_store._formats import arrow_tables, names, sidecar
from mnist_store._formats.base import Export, File, Format
from mnist_store._formats.contents import Contents, OpenOptions
from mnist_store._formats.spool import Spool
from mnist_store._rows.base import PIECE_BYTES, Array
from mnist_store._storage.entry import Entry
from mnist_store._table.labels import shared_classes
from mnist_store._table.table import IMAGES, LABELS, Splits, Table

_GROUP_BYTES = 16 * 2**20
CARD, _CARD_START = "README.md", "---\n# Written by mnist-store, to name the splits.\nconfigs: "


def _claim(file: File, options: OpenOptions) -> Contents:
    contents = arrow_tables.claim(file, options, _unpack)
    # Other tools keep our record of the split when they cut a table, so a name outranks it.
    for split in set(contents.splits.values()):
        if file.name.split not in (None, split, names.parse(split).split):
            contents.splits = {}
    return contents


def _unpack(entry: Entry, spool: Spool, packed: bool, options: OpenOptions) -> None:
    parquet = need("pyarrow.parquet", "formats", f"reading {entry}")
    path = spool.plain_file(entry, packed)
    settings = {"buffer_size": 2**20, "pre_buffer": False, "page_checksum_verification": True}
    with explained(str(entry), "parquet"), parquet.ParquetFile(path, **settings) as file:
        arrow_tables.spool_table(file.schema_arrow, _batches(file, str(entry)), options, spool)


def _batches(file: Any, where: str) -> Iterator[Any]:
    count = max(1, file.metadata.num_rows)
    nbytes = sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups))
    step = PIECE_BYTES // max(1, len(file.schema_arrow), nbytes // count)
    with progress_bar(f"Reading {where}", nbytes, nbytes >= LONG_JOB_BYTES) as advance:
        for batch in file.iter_batches(max(1, min(arrow_tables.MOST_BATCH_ROWS, step))):
            yield batch
            advance(nbytes * len(batch) // count)


def _is_ours(folder: Path, name: str) -> bool:
    if name == CARD:
        return not without_card((folder / name).read_bytes())
    return name in (sidecar.NAME, *sidecar.listed_in(folder))


def _card(files: dict[str, str]) -> bytes:
    """Without it, Hugging Face guesses the splits from a few usual words in the files' names."""
    entries = [
        {"split": re.sub(r"\W", "_", split), "path": glob.escape(name)}
        for name, split in files.items()
    ]
    configs = json.dumps([{"config_name": "default", "data_files": entries}])  # JSON is YAML
    return f"{_CARD_START}{configs}\n---\n".encode()


def without_card(readme: bytes) -> bytes:
    """What a user wrote in a README that may start with our list of the splits."""
    return readme.partition(b"\n---\n")[2] if readme.startswith(_CARD_START.encode()) else readme


def with_card(readme: bytes, card: bytes) -> bytes:
    """A README has room for only one YAML header, and a user's own comes first."""
    if not readme.startswith(b"---"):
        return card + readme
    if b"\nconfigs:" not in readme:
        warn(f"{CARD} has a header of its own. For Hugging Face to find the splits, add `configs`.")
    return readme


def write_folder(splits: Splits, folder: Path, advance: Advance) -> None:
    folder.mkdir()
    files = {f"{split}-00000-of-00001.parquet": split for split in splits}
    shared = shared_classes(splits)  # Hugging Face takes the first file's for all
    for name, split in files.items():
        table = splits[split]
        classes = table.classes and (shared or table.classes)
        write_file({split: table.with_columns({}, classes=classes)}, folder / name, advance)
    addresses = {split: _addresses(name, splits[split]) for name, split in files.items()}
    sidecar.write(sidecar.describe(splits, addresses), folder)
    if splits.keys() - {"train", "validation", "test"}:
        (folder / CARD).write_bytes(_card(files))


def _addresses(file: str, table: Table) -> dict[str, str]:
    arrays = _column_names(table) | {IMAGES: IMAGES}
    return {column: f"{file}:{arrays[column]}" for column in table.columns}


def write_file(splits: Splits, path: Path, advance: Advance) -> None:
    parquet = need("pyarrow.parquet", "formats", "writing parquet")
    import pyarrow as arrow

    ((split, table),) = splits.items()
    if not len(table) or not all(rows.row_bytes for rows in table.columns.values()):
        raise ValueError("parquet cannot describe a split without rows, or rows without values.")
    headers = _column_names(table)
    shape = table.image_shape
    is_pictures = table.images.dtype == np.uint8 and len(shape) > 1 and shape[2:] in ((), (3,))
    has_classes = _has_class_labels(table)

    def batch(pieces: dict[str, Array]) -> Any:
        if has_classes:
            pieces[LABELS] = pieces[LABELS].astype(np.int64)  # the only type that `ClassLabel` has
        images = (_as_pictures if is_pictures else _as_arrow)(pieces.pop(IMAGES))
        others = {headers[column]: _as_arrow(piece) for column, piece in pieces.items()}
        return arrow.table({"image": images, **others})

    features: dict[str, Any] = {"image": {"_type": "Image"}} if is_pictures else {}
    if has_classes:
        features["label"] = {"names": list((table.classes or {}).values()), "_type": "ClassLabel"}
    own_columns = {column: headers[column] for column in table.columns}
    metadata = {
        "huggingface": json.dumps({"info": {"features": features}}),
        sidecar.NAME: sidecar.as_bytes(sidecar.describe(splits, {split: own_columns})),
    }
    if has_classes:
        metadata[arrow_tables.LABEL_TYPE] = table.columns[LABELS].dtype.name
    first_row = {name: rows.span(0, 1) for name, rows in table.columns.items()}
    schema = batch(first_row).schema.with_metadata(metadata)
    step = min(rows.rows_in(_GROUP_BYTES) for rows in table.columns.values())
    with parquet.ParquetWriter(path, schema, write_page_checksum=True) as file:
        for pieces in zip(*(rows.pieces(step) for rows in table.columns.values()), strict=True):
            file.write_table(batch(dict(zip(table.columns, pieces, strict=True))))
            advance(sum(piece.nbytes for piece in pieces))


def _column_names(table: Table) -> dict[str, str]:
    headers = {IMAGES: "image", LABELS: "label"}
    for field in table.fields:
        name = field
        while name in headers.values() or (name != field and name in table.fields):
            name += "_"
        headers[field] = name
    return headers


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


FORMAT = Format(
    "parquet",
    _claim,
    lambda head, entry: head.startswith(b"PAR1"),
    suffixes=(".parquet",),
    glance=arrow_tables.glance,
    exports=(
        Export("parquet", write_folder, lambda splits: _is_ours),
        Export(".parquet", write_file, holds_one_split=True),
    ),
)
