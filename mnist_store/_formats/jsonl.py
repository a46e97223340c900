"""JSON Lines as a table of labels, such as the `metadata.jsonl` beside Hugging Face's pictures."""

import json
from collections.abc import Iterator
from typing import Any

from mnist_store._base.errors import FormatError
from mnist_store._formats.base import Format, Kind
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.csv import lines
from mnist_store._formats.imported import imported
from mnist_store._formats.records import name_labels, spool_records
from mnist_store._formats.spool import Spool
from mnist_store._storage.entry import Entry


def _records(entry: Entry) -> Iterator[dict[str, Any]]:
    with lines.read(entry, has_long_cells=False) as found:
        for line in found:
            try:
                yield dict(json.loads(line.text).items())
            except (AttributeError, RecursionError, ValueError):
                raise FormatError(
                    f"{entry}, line {line.number}: one JSON object is due. Mend that line."
                ) from None


def _unpack(entry: Entry, spool: Spool, options: OpenOptions) -> None:
    spool_records(_records(entry), spool)
    name_labels(options, spool, is_side_table=True)


FORMAT = Format(
    "jsonl",
    lambda file, options: imported(file.entry, _unpack, OpenOptions(labels=options.labels)),
    recognises_name=lambda name: name.endswith((".jsonl", ".ndjson")),
    glance=lambda file: Kind.SIDE if file.name.is_metadata else Kind.NOTES,
)
