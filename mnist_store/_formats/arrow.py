"""Arrow's own files and streams, such as Hugging Face's `save_to_disk` writes."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mnist_store._base.errors import explained
from mnist_store._base.extras import need
from mnist_store._formats import arrow_tables
from mnist_store._formats.base import File, Format
from mnist_store._formats.contents import Asked
from mnist_store._formats.names import SPLITS
from mnist_store._formats.spool import Spool
from mnist_store._rows.base import PIECE_BYTES
from mnist_store._storage.entry import Entry

_FILE_MAGIC = b"ARROW1"
_STREAM_START = re.compile(rb"\xff{4}.{4}[\x04-\x18]\0\0\0", re.DOTALL)


def _gather(files: list[File], source: str, asked: Asked) -> list[File]:
    """In a saved `DatasetDict`, each folder is a split, whatever it is called."""

    def named(file: File) -> File:
        folder = os.path.dirname(str(file))
        if not os.path.exists(os.path.join(os.path.dirname(folder), "dataset_dict.json")):
            return file
        split = os.path.basename(folder)
        name = file.name._replace(words=(), split=SPLITS.get(split, split), place=())
        return replace(file, name=name) if file.address.count("/") == 1 else file

    return [named(file) if file.format is FORMAT else file for file in files]


def _unpack(entry: Entry, spool: Spool, packed: bool, asked: Asked) -> None:
    arrow = need("pyarrow", "formats", f"reading {entry}")
    with explained(str(entry), "Arrow"), arrow.OSFile(spool.plain_file(entry, packed)) as file:
        if file.read_at(len(_FILE_MAGIC), 0) == _FILE_MAGIC:
            table = arrow.ipc.open_file(file)
            batches = map(table.get_batch, range(table.num_record_batches))
        else:
            file.seek(0)
            batches = table = arrow.ipc.open_stream(file)
        arrow_tables.spool_table(table.schema, _in_pieces(batches), asked, spool)


def _in_pieces(batches: Iterator[Any]) -> Iterator[Any]:
    for batch in batches:
        batch.validate(full=True)  # the reader trusts a file's offsets
        step = len(batch) * PIECE_BYTES // max(1, batch.nbytes)
        step = max(1, min(arrow_tables.MOST_BATCH_ROWS, step))
        yield from (batch.slice(first, step) for first in range(0, len(batch), step))


FORMAT = Format(
    "arrow",
    lambda file, asked: arrow_tables.claim(file, asked, _unpack),
    lambda head, entry: head.startswith(_FILE_MAGIC) or _STREAM_START.match(head) is not None,
    suffixes=(".arrow", ".feather"),
    glance=arrow_tables.glance,
    gather=_gather,
)
