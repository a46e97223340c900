"""Finding equal images and blank ones. A quick hash proposes, and the pixels decide."""

import hashlib
from typing import Any

import numpy as np

from mnist_store._base.progress import Advance
from mnist_store._base.threads import each
from mnist_store._rows.base import PIECE_BYTES, Array, Indices, Rows, stored
from mnist_store._table.indexing import in_pieces
from mnist_store._transforms.permutation import hashed

_HASHES_AT_ONCE = 2**20
_BLANK_PROBES = 6


def scan(images: Rows, channel_axis: int | None, hashes: Array, advance: Advance) -> Indices:
    """Fill in each row's hash, and return the rows that are all one colour."""
    step, blank = images.rows_in(PIECE_BYTES), [np.empty(0, np.int64)]
    keys = hashed(np.arange(-(-images.row_bytes // 8), dtype=np.uint64), key=1) | np.uint64(1)
    is_mapped = images.array is not None and images.is_in_memory()

    def read(first: int) -> None:
        stop = min(first + step, len(images))
        piece = images.span(first, stop) if is_mapped else images.gather(np.arange(first, stop))
        np.einsum("ij,j->i", _words(piece), keys, out=hashes[first:stop])
        blank.append(first + _one_colour(piece, channel_axis))
        advance(piece.nbytes)

    # A user's function, or the array behind it, may not be safe among threads.
    is_ours = stored(images) == [images] and images.origin is not None
    each(read, range(0, len(images), step), None if is_ours or is_mapped else 1)
    return np.sort(np.concatenate(blank))


def digests(rows: Rows, chosen: Indices, dtype: Any) -> Array:
    """A hash of each chosen row that can be trusted without a second look."""
    if not rows.row_bytes:
        return np.zeros(len(chosen), np.uint64)
    step, found = rows.rows_in(PIECE_BYTES // 4), [np.empty(0, np.uint64)]
    for part in in_pieces(chosen, step):
        words = _words(rows.gather(part).astype(dtype, copy=False))
        keys = hashed(np.arange(words.shape[1], dtype=np.uint64), key=words.shape[1]) | np.uint64(1)
        mixed = words * keys  # which forgets high bits, so they are folded down for a second turn
        mixed ^= mixed >> np.uint64(32)
        found.append(np.einsum("ij,j->i", mixed, keys[::-1].copy()))
    return np.concatenate(found)


def _words(images: Array) -> Array:
    """Each image as 64-bit words, which are equal if and only if the pixels are."""
    flat = images.reshape(len(images), -1)
    if flat.dtype.kind == "f":  # zero and NaN each have several spellings
        flat = np.where(np.isnan(flat), np.nan, flat + flat.dtype.type(0))
    data = np.ascontiguousarray(flat).view(np.uint8)
    if data.shape[1] % 8:
        data = np.pad(data, ((0, 0), (0, -data.shape[1] % 8)))
    words = data.view(np.uint64)
    # A product forgets the high bits, which is where a round float keeps all it has.
    return words ^ (words >> 32) if flat.dtype.kind == "f" else words


def _one_colour(images: Array, channel_axis: int | None) -> Indices:
    if channel_axis == 0:
        pixels = images.reshape(*images.shape[:2], -1).swapaxes(1, 2)
    else:
        pixels = images.reshape(len(images), -1, 1 if channel_axis is None else images.shape[-1])
    rows, count = np.arange(len(images)), pixels.shape[1]
    for probe in range(_BLANK_PROBES):  # a few pixels near the middle rule out most images
        place = (count // 2 + int(count**0.5 * (0.5 + probe)) + probe) % count
        rows = rows[~differ(pixels[rows, place, 0], pixels[rows, 0, 0])]
    rest = pixels[rows]
    return rows[~differ(rest, rest[:, :1]).any(axis=(1, 2))]


def differ(first: Array, second: Array) -> Array:
    """As `!=`, but NaN equals NaN."""
    unequal: Array = first != second
    return unequal & ~(np.isnan(first) & np.isnan(second)) if first.dtype.kind == "f" else unequal


def equals(images: Rows, hashes: Array) -> tuple[Indices, Indices]:
    """Every row that equals another, in rising order, and the first row that it equals."""
    rows, leaders = _proposed(hashes)
    doubtful = _refuted(images, rows, leaders)
    while len(doubtful):  # two images had one hash, so these get a slow and better one
        suspects, salt = rows[doubtful], len(doubtful).to_bytes(8)
        digests = (
            hashlib.blake2b(words, digest_size=8, salt=salt).digest()
            for part in in_pieces(suspects, images.rows_in(PIECE_BYTES))
            for words in _words(images.gather(part))
        )
        places, firsts = _proposed(np.frombuffer(b"".join(digests), np.uint64))
        leaders[doubtful] = suspects
        leaders[doubtful[places]] = suspects[firsts]
        doubtful = doubtful[_refuted(images, suspects, leaders[doubtful])]
    is_shared = np.zeros(len(images), bool)
    is_shared[leaders[leaders != rows]] = True
    is_kept = is_shared[leaders]
    return (rows, leaders) if is_kept.all() else (rows[is_kept], leaders[is_kept])


def _proposed(hashes: Array) -> tuple[Indices, Indices]:
    ordered = np.sort(hashes)
    repeats = ordered[1:] == ordered[:-1]
    count = int(repeats.sum())
    repeats[1:] &= ~repeats[:-1]
    shared = ordered[1:][repeats]
    del ordered, repeats
    rows, leaders = np.empty((2, count + len(shared)), np.int64)
    firsts, done = np.full(len(shared), len(hashes)), 0
    for first in range(0, len(hashes) if count else 0, _HASHES_AT_ONCE):
        piece = hashes[first : first + _HASHES_AT_ONCE]
        groups = shared.searchsorted(piece).clip(max=len(shared) - 1)
        found = np.flatnonzero(shared[groups] == piece)
        np.minimum.at(firsts, groups[found], first + found)
        rows[done : done + len(found)] = first + found
        leaders[done : done + len(found)] = firsts[groups[found]]
        done += len(found)
    return rows, leaders


def _refuted(images: Rows, rows: Indices, leaders: Indices) -> Indices:
    """The places in `rows` of those that differ from their leaders after all."""
    step, found = images.rows_in(2 * PIECE_BYTES), [np.empty(0, np.int64)]
    for first in range(0, len(rows), step):
        places = first + np.flatnonzero(rows[first : first + step] != leaders[first : first + step])
        if len(places):
            ours, theirs = (_words(images.gather(at[places])) for at in (rows, leaders))
            found.append(places[(ours != theirs).any(axis=1)])
    return np.concatenate(found)
