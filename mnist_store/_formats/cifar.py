"""CIFAR-10 and CIFAR-100: batches of rows that hold a red, a green and a blue plane.

A Python batch is a pickled dict. A binary one has no header: each record is a label byte (for
CIFAR-100 a coarse one, then a fine one) and 3,072 pixel bytes.
"""

import re

import numpy as np

from mnist_store._base.checks import square_side
from mnist_store._base.errors import CorruptDataError, FormatError
from mnist_store._formats import pickled
from mnist_store._formats.contents import FIELD, Asked, Contents
from mnist_store._formats.imported import imported
from mnist_store._formats.spool import Spool
from mnist_store._rows.base import Array
from mnist_store._storage.entry import Entry
from mnist_store._table.table import IMAGES, LABELS

META_FILES = ("batches.meta", "meta")
_BATCH = re.compile(r"(data_batch_\d+|test_batch)(\.bin)?(\.gz)?", re.IGNORECASE)
_WHOLE_SPLIT = re.compile(r"(train|test)(\.bin)?", re.IGNORECASE)
_KEYS = re.compile(rb"batch_label|(fine|coarse)_labels|filenames")
_PIXELS = 3072
_RECORDS_AT_ONCE = 1024


def recognises(head: bytes, entry: Entry) -> bool:
    """Binary batches have no magic number, so the names count too."""
    if not _WHOLE_SPLIT.fullmatch(entry.name):
        is_binary = ".bin" in entry.name.lower() and bool(head)
        return is_batch(entry) and (is_binary or pickled.recognises(head))
    if pickled.recognises(head):
        return _KEYS.search(head) is not None
    return entry.name.lower().endswith(".bin") and bool(head) and not entry.size() % (_PIXELS + 2)


def is_batch(entry: Entry) -> bool:
    return _BATCH.fullmatch(entry.name) is not None


def read(entry: Entry, packed: bool, asked: Asked) -> Contents:
    is_pickle = ".bin" not in entry.name.lower() and pickled.recognises(entry.head()[0])
    return imported(entry, _unpack_pickle if is_pickle else _unpack_records)


def _unpack_pickle(entry: Entry, spool: Spool) -> None:
    arrays = pickled.unpickled(entry, spool)
    shape = arrays["data"].shape if "data" in arrays else ()
    side = square_side(shape[1], 3) if len(shape) == 2 else 0
    if not side:
        raise FormatError(
            f"{entry} is not a CIFAR batch, whose 'data' has three square planes in each row. "
            "Open it with format='pickle' (--format pickle)."
        )
    for key, array in arrays.items():
        spool.contents.roles[key] = {"data": IMAGES, "labels": LABELS, "fine_labels": LABELS}.get(
            key, FIELD
        )
        if key != "data":
            pickled.keep(key, array, spool)
    for piece in pickled.pieces(arrays["data"]):
        spool.append("data", _interleaved(piece, side))


def _unpack_records(entry: Entry, spool: Spool) -> None:
    is_ten = is_batch(entry) or entry.size() % (_PIXELS + 2)
    labels = {"labels": LABELS} if is_ten else {"coarse_labels": FIELD, "fine_labels": LABELS}
    spool.contents.roles = {"data": IMAGES, **labels}
    record_bytes = len(labels) + _PIXELS
    with entry.unpacked(progress=True) as stream:
        while data := stream.read(_RECORDS_AT_ONCE * record_bytes):
            if len(data) % record_bytes:
                raise CorruptDataError(
                    f"{entry} is truncated, or is not CIFAR: it does not divide into records of "
                    f"{record_bytes:,} bytes. Fetch it again."
                )
            records = np.frombuffer(data, np.uint8).reshape(-1, record_bytes)
            spool.append("data", _interleaved(records[:, len(labels) :], 32))
            for place, key in enumerate(labels):
                spool.append(key, records[:, place])


def _interleaved(rows: Array, side: int) -> Array:
    planes = rows.reshape(len(rows), 3, side, side)
    return np.stack([planes[:, 0], planes[:, 1], planes[:, 2]], axis=-1)
