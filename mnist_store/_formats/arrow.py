"""Arrow's own files and streams, such as Hugging Face's `save_to_disk` writes."""

import re
from collections.abc import Iterator
from typing import Any

from mnist_store._base.errors import CorruptDataError, explained
from mnist_store._base.extras import need
from mnist_store._formats import arrow_tables, saved_datasets
from mnist_store._formats.base import File, Format
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.spool import Spool
from mnist_store._rows.base import PIECE_BYTES
from mnist_store._storage.entry import Entry

_FILE_MAGIC = b"ARROW1"
_STREAM_START = re.compile(rb"\xff{4}.{4}[\x04-\x18]\0\0\0", re.DOTALL)
_CONTINUATION = b"\xff" * 4


def _gather(files: list[File], source: str, options: OpenOptions) -> list[File]:
    described = saved_datasets.described([file for file in files if file.format is FORMAT])
    return [described.get(file, file) for file in files]


def _unpack(entry: Entry, spool: Spool, packed: bool, options: OpenOptions) -> None:
    arrow = need("pyarrow", "formats", f"reading {entry}")
    with explained(str(entry), "Arrow"), arrow.OSFile(spool.plain_file(entry, packed)) as file:
        if file.read_at(len(_FILE_MAGIC), 0) == _FILE_MAGIC:
            table = arrow.ipc.open_file(file)
            batches: Iterator[Any] = map(table.get_batch, range(table.num_record_batches))
        else:
            file.seek(0)
            table = arrow.ipc.open_stream(file)
            batches = _whole_stream(table, file, entry)
        arrow_tables.spool_table(table.schema, _in_pieces(batches), options, spool)


def _whole_stream(reader: Any, file: Any, entry: Entry) -> Iterator[Any]:
    """pyarrow stops quietly at the file's end, at zeros, and at the first of several streams."""
    end = file.tell()
    for batch in reader:
        end = file.tell()
        yield batch
    # Before Arrow 0.15, neither messages nor the end mark began with the continuation bytes.
    mark = _CONTINUATION + bytes(4) if file.read_at(4, 0) == _CONTINUATION else bytes(4)
    rest = file.read_at(min(PIECE_BYTES, file.size() - end), end)
    if not rest.startswith(mark):
        raise CorruptDataError(
            f"{entry} lacks the mark that ends an Arrow stream, so rows are probably missing. "
            "Fetch it again, or write it again and close the writer."
        )
    if rest[len(mark) :].strip(b"\0"):
        raise CorruptDataError(
            f"{entry} goes on after the end of its Arrow stream. If it holds several streams, "
            "save each in a file of its own."
        )


def _in_pieces(batches: Iterator[Any]) -> Iterator[Any]:
    for batch in batches:
        batch.validate(full=True)  # the reader trusts a file's offsets
        step = len(batch) * PIECE_BYTES // max(1, batch.nbytes)
        step = max(1, min(arrow_tables.MOST_BATCH_ROWS, step))
        yield from (batch.slice(first, step) for first in range(0, len(batch), step))


FORMAT = Format(
    "arrow",
    lambda file, options: arrow_tables.claim(file, options, _unpack),
    lambda head, entry: head.startswith(_FILE_MAGIC) or _STREAM_START.match(head) is not None,
    suffixes=(".arrow", ".feather"),
    glance=arrow_tables.glance,
    gather=_gather,
)
