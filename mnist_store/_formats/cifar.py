"""CIFAR-10 and CIFAR-100: batches of rows that hold a red, a green and a blue plane.

A Python batch is a pickled dict. A binary one has no header: each record is a label byte (for
CIFAR-100 a coarse one, then a fine one) and 3,072 pixel bytes.
"""

import os
import re
from dataclasses import replace

import numpy as np

from mnist_store._base.advice import ChoiceError, advice
from mnist_store._base.checks import square_side
from mnist_store._base.errors import CorruptDataError
from mnist_store._formats import pickled
from mnist_store._formats.base import File, Format, Kind
from mnist_store._formats.contents import FIELD, Asked, Contents
from mnist_store._formats.imported import imported
from mnist_store._formats.spool import Spool
from mnist_store._rows.base import Array
from mnist_store._storage.entry import Entry
from mnist_store._table.table import IMAGES, LABELS

_META_FILES = ("batches.meta", "meta")
_BATCH = re.compile(r"(data_batch_\d+|test_batch)(\.bin)?(\.gz)?", re.IGNORECASE)
_WHOLE_SPLIT = re.compile(r"(train|test)(\.bin)?", re.IGNORECASE)
_KEYS = re.compile(rb"batch_label|(fine|coarse)_labels|filenames")
_ROLES = {"data": IMAGES, "labels": LABELS, "fine_labels": LABELS}
_PIXELS = 3072
_RECORDS_AT_ONCE = 1024


def _recognises(head: bytes, entry: Entry) -> bool:
    """Binary batches have no magic number, so the names count too."""
    is_binary = ".bin" in entry.name.lower() and bool(head)
    if not _WHOLE_SPLIT.fullmatch(entry.name):
        return is_binary and _is_batch(entry)
    if pickled.recognises(head):
        return _KEYS.search(head) is not None
    return is_binary and not entry.size() % (_PIXELS + 2)


def _is_batch(entry: Entry) -> bool:
    return _BATCH.fullmatch(entry.name) is not None


def _gather(files: list[File], source: str, asked: Asked) -> list[File]:
    """Pickles are CIFAR's if they lie together under its names."""
    sets: dict[str, list[File]] = {}
    for file in files:
        is_named = _is_batch(file.entry) or file.entry.name in (*_META_FILES, "train", "test")
        if is_named and file.format in (FORMAT, pickled.FORMAT) and asked.format != "pickle":
            sets.setdefault(os.path.dirname(str(file)), []).append(file)
    batches = {
        file
        for found in sets.values()
        if found[1:] and not all(_WHOLE_SPLIT.fullmatch(file.entry.name) for file in found)
        for file in found
    }
    return [
        replace(file, format=FORMAT, kind=Kind.TABLE) if file in batches else file for file in files
    ]


def _claim(file: File, asked: Asked) -> Contents:
    if file.entry.name in _META_FILES:
        return pickled.FORMAT.claim(file, asked)
    is_pickle = ".bin" not in file.entry.name.lower() and pickled.recognises(file.head)
    return imported(file.entry, _unpack_pickle if is_pickle else _unpack_records)


def _unpack_pickle(entry: Entry, spool: Spool) -> None:
    arrays = pickled.unpickled(entry, spool)
    shape = arrays["data"].shape if "data" in arrays else ()
    side = square_side(shape[1], 3) if len(shape) == 2 else 0
    if not side:
        raise ChoiceError(
            f"{entry} is not a CIFAR batch, whose 'data' has three square planes in each row.",
            advice("To read it as it is", format="pickle"),
        )
    for key, array in arrays.items():
        spool.contents.roles[key] = _ROLES.get(key, FIELD)
        if key != "data":
            pickled.keep(key, array, spool)
    for piece in pickled.pieces(arrays["data"]):
        spool.append("data", _interleaved(piece, side))


def _unpack_records(entry: Entry, spool: Spool) -> None:
    is_ten = _is_batch(entry) or entry.size() % (_PIXELS + 2)
    labels = ["labels"] if is_ten else ["coarse_labels", "fine_labels"]
    spool.contents.roles = {key: _ROLES.get(key, FIELD) for key in ("data", *labels)}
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


FORMAT = Format(
    "cifar",
    _claim,
    _recognises,
    also_reads=("pickle",),
    glance=lambda file: Kind.TABLE,
    gather=_gather,
)
