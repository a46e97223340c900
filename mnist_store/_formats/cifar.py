"""CIFAR-10 and CIFAR-100: batches of rows that hold a red, a green and a blue plane.

A Python batch is a pickled dict. A binary one has no header: each record is a label byte (for
CIFAR-100 a coarse one, then a fine one) and 3,072 pixel bytes.
"""

import os
import re
from dataclasses import replace

import numpy as np

from mnist_store._base.advice import Advice, ChoiceError, advice
from mnist_store._base.checks import square_side
from mnist_store._base.errors import CorruptDataError
from mnist_store._formats import pickled
from mnist_store._formats.base import File, Format, Kind
from mnist_store._formats.contents import FIELD, Contents, OpenOptions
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
_TRAINING_BATCH = re.compile(r"data_batch_\d+(\.bin|\.mat)?(\.gz)?", re.IGNORECASE)
_ONE_OF = re.compile(rb"training batch \d+ of (\d{1,4})")
_TEN_BATCHES = 5
_TEN_BATCH_BYTES = range(30_730_000, 31_100_000)
"""10,000 records, and in a pickle their file names."""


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


def _gather(files: list[File], source: str, options: OpenOptions) -> list[File]:
    """Pickles are CIFAR's if they lie together under its names."""
    sets: dict[str, list[File]] = {}
    for file in files:
        is_named = _is_batch(file.entry) or file.entry.name in (*_META_FILES, "train", "test")
        if is_named and file.format in (FORMAT, pickled.FORMAT) and options.format != "pickle":
            sets.setdefault(os.path.dirname(str(file)), []).append(file)
    batches = {
        file
        for found in sets.values()
        if len(found) > 1 and not all(_WHOLE_SPLIT.fullmatch(file.entry.name) for file in found)
        for file in found
    }
    files = [
        replace(file, format=FORMAT, kind=Kind.TABLE) if file in batches else file for file in files
    ]
    return _with_batch_counts(files)


def _with_batch_counts(files: list[File]) -> list[File]:
    """Notes how many training batches are due, since a missing last one leaves no gap."""
    series: dict[str, list[File]] = {}
    for file in files:
        if _TRAINING_BATCH.fullmatch(file.entry.name):
            series.setdefault(os.path.dirname(str(file)), []).append(file)
    counts: dict[File, int] = {}
    for folder, batches in series.items():
        count = _batch_count(folder, batches[0])
        if all(1 <= (batch.name.part or 0) <= count for batch in batches):
            counts |= dict.fromkeys(batches, count)
    return [
        replace(file, name=file.name._replace(parts=counts[file])) if file in counts else file
        for file in files
    ]


def _batch_count(folder: str, batch: File) -> int:
    """0 if unknown: other datasets borrow this format, with any number of batches."""
    if said := _ONE_OF.search(batch.head):
        return int(said[1])
    is_named = os.path.basename(folder).lower().startswith("cifar-10-batches")
    return _TEN_BATCHES if is_named or batch.entry.size() in _TEN_BATCH_BYTES else 0


def advice_for(entry: Entry, packed: bool) -> list[Advice]:
    """For a file of unknown bytes: to read it as records, if it divides into them."""
    divides = not packed and any(entry.size() % (_PIXELS + labels) == 0 for labels in (1, 2))
    return [advice("If it is CIFAR's records", format=FORMAT.name)] if divides else []


def _claim(file: File, options: OpenOptions) -> Contents:
    if file.entry.name in _META_FILES:
        return pickled.FORMAT.claim(file, options)
    is_pickle = ".bin" not in file.entry.name.lower() and pickled.recognises(file.head)
    return imported(file.entry, _unpack_pickle if is_pickle else _unpack_records)


def _unpack_pickle(entry: Entry, spool: Spool) -> None:
    arrays = pickled.unpickled(entry, spool)
    shape = arrays["data"].shape if "data" in arrays else ()
    side = square_side(shape[1], 3) if len(shape) == 2 else 0
    if not side:
        has_stack = any(len(array.shape) > 1 for array in arrays.values())
        raise ChoiceError(
            f"{entry} is not a CIFAR batch, whose 'data' has three square planes in each row.",
            *([advice("To read it as it is", format="pickle")] if has_stack else []),
        )
    for key, array in arrays.items():
        spool.contents.roles[key] = _ROLES.get(key, FIELD)
        if key != "data":
            pickled.keep(key, array, spool)
    for piece in pickled.pieces(arrays["data"]):
        spool.append("data", _interleaved(piece, side))


def _unpack_records(entry: Entry, spool: Spool) -> None:
    is_cifar_10 = _is_batch(entry) or entry.size() % (_PIXELS + 2) != 0
    labels = ["labels"] if is_cifar_10 else ["coarse_labels", "fine_labels"]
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
