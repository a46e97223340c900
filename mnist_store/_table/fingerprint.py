"""A digest of a dataset that may be cited. docs/editing.md defines it, and it must never change."""

import hashlib
import json

import numpy as np

from mnist_store._table.table import IMAGES, LABELS, Table


def fingerprint(table: Table) -> str:
    def line(value: object) -> bytes:
        return json.dumps(value, separators=(",", ":")).encode() + b"\n"

    digest = hashlib.sha256(line(sorted(table.names.items())))
    for name in filter(table.columns.__contains__, (IMAGES, LABELS, *sorted(table.fields))):
        rows = table.columns[name]
        digest.update(line([name, "string" if rows.is_text else rows.dtype.name, rows.shape]))
        for piece in rows.pieces():
            if rows.is_text:
                digest.update(b"".join(map(line, piece.tolist())))
            else:
                stored = np.ascontiguousarray(piece, rows.dtype.newbyteorder("<"))
                digest.update(stored.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
