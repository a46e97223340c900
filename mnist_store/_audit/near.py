"""Near copies: the same picture recompressed, rescaled, brightened, or shifted a pixel or two.

The strengths of a picture's slow waves do not change under a shift, so they propose pairs. Their
phases then give the shift. A pair counts if a small filter turns one picture into the other almost
exactly, which no filter does for two similar strokes of a pen.
"""

import numpy as np

from mnist_store._audit import neighbours
from mnist_store._audit.sketches import AT_ONCE, IN_CACHE, Thumbnails
from mnist_store._base.progress import Advance
from mnist_store._rows.base import Array, Indices
from mnist_store._table.indexing import in_pieces

_TREES, _FASTEST_WAVE, _REACH = 4, 5, 2
_LEAST_LIKENESS, _MOST_UNEXPLAINED = 0.97, 0.003
# What a pixel counts for, by its distance from the rim. A shift fills a photograph's rim with
# something new, but only moves an object that stands on a plain ground.
_WINDOWS = (1, 1, 1, 1, 1), (0, 0.1, 0.5, 0.9, 1)
_SHIFTS = np.array(list(np.ndindex(2 * _REACH + 1, 2 * _REACH + 1))) - _REACH
_WAVES = np.array(
    [
        (down, across)
        for down in range(_FASTEST_WAVE + 1)
        for across in range(-_FASTEST_WAVE, _FASTEST_WAVE + 1)
        if (down, across) > (0, 0) and down**2 + across**2 <= _FASTEST_WAVE**2 + 1
    ]
)


def pairs(images: Thumbnails, rows: Indices, advance: Advance) -> Indices:
    """Of shape `(pairs, 2)`, among these rows."""
    if len(rows) < 2 or min(images.size) < 4 * _REACH:
        return np.empty((0, 2), np.int64)
    both = [_pairs(images, rows, _waves(images, rows, w, advance), advance) for w in _WINDOWS]
    return np.concatenate(both)


def _pairs(images: Thumbnails, rows: Indices, waves: Array, advance: Advance) -> Indices:
    found, _ = neighbours.nearest(np.sqrt(abs(waves)), _TREES, advance)
    each = np.arange(len(rows))
    codes = np.unique(np.minimum(each, found) * len(rows) + np.maximum(each, found))
    proposed = np.stack(np.divmod(codes, len(rows)), 1)
    turns = np.exp(2j * np.pi * (_WAVES / images.size) @ _SHIFTS.T).astype(np.complex64)
    kept = [np.empty((0, 2), np.int64)]
    for part in in_pieces(proposed, 2**15):
        likeness = ((waves[part[:, 0]].conj() * waves[part[:, 1]]) @ turns).real
        likely = np.flatnonzero(likeness.max(1) > _LEAST_LIKENESS)
        for places in in_pieces(likely, IN_CACHE):
            first, second = (images.read(rows[part[places, side]]).mean(1) for side in (0, 1))
            unexplained = _unexplained(first, second, _SHIFTS[likeness[places].argmax(1)])
            kept.append(rows[part[places[unexplained < _MOST_UNEXPLAINED]]])
            advance(0)
    return np.concatenate(kept)


def _waves(images: Thumbnails, rows: Indices, rising: tuple[float, ...], advance: Advance) -> Array:
    """Each row's, of unit length."""
    places = np.indices(images.size).reshape(2, -1).T
    rim = np.minimum(places, np.array(images.size) - 1 - places).clip(max=4)
    window = np.array(rising)[rim].prod(1, keepdims=True)
    basis = np.exp(-2j * np.pi * places @ (_WAVES / images.size).T) * window
    basis -= window * basis.sum(0) / window.sum()  # so that brightness counts for nothing
    real_basis = np.ascontiguousarray(basis, np.complex64).view(np.float32)
    waves = np.empty((len(rows), len(_WAVES)), np.complex64)
    for part in in_pieces(np.arange(len(rows)), AT_ONCE):
        found = images.read(rows[part]).mean(1).reshape(len(part), -1) @ real_basis
        found /= np.linalg.norm(found, axis=1, keepdims=True).clip(1e-2)
        waves[part] = found.view(np.complex64)
        advance(len(part))
    return waves


def _unexplained(first: Array, second: Array, shifts: Indices) -> Array:
    """The share of one's variance that the best 3x3 filter of the other leaves, either way."""
    count, height, width = first.shape

    def overlap(pictures: Array, starts: Indices) -> Array:
        ys, xs = (
            starts[:, [n]].clip(0) + np.arange(side - _REACH)
            for n, side in enumerate((height, width))
        )
        cut = pictures[np.arange(count)[:, None, None], ys[:, :, None], xs[:, None]]
        for _ in range(2):  # a slight blur takes off the noise of compression
            cut = (cut[:, :-2] + 2 * cut[:, 1:-1] + cut[:, 2:]).swapaxes(1, 2)
        windows = np.lib.stride_tricks.sliding_window_view(cut, (3, 3), (1, 2))  # type: ignore[call-overload,unused-ignore]
        return np.asarray(np.moveaxis(windows, (3, 4), (1, 2)).reshape(count, 9, -1))

    both = np.concatenate([overlap(first, -shifts), overlap(second, shifts)], 1)
    both -= both.mean(2, keepdims=True)
    products = (both @ both.swapaxes(1, 2)).astype(np.float64)
    shares = []
    for source, target in ((slice(9), 13), (slice(9, 18), 4)):
        inner, outer = products[:, source, source], products[:, source, [target]]
        ridge = (1e-6 * inner[:, 4:5, 4:5] + 1e-9) * np.eye(9)
        explained = (np.linalg.solve(inner + ridge, outer) * outer).sum((1, 2))
        shares.append(1 - explained / (products[:, target, target] + 1e-9))
    return np.asarray(np.minimum(*shares))


def grouped(links: Indices) -> tuple[Indices, Indices]:
    """The rows that are linked, in rising order, and the lowest row that each is connected to."""
    rows, ends = np.unique(links, return_inverse=True)
    ends, leaders = ends.reshape(-1, 2), np.arange(len(rows))
    while (leaders[ends[:, 0]] != leaders[ends[:, 1]]).any():
        np.minimum.at(leaders, leaders[ends], leaders[ends].min(1, keepdims=True))
        while (leaders[leaders] != leaders).any():
            leaders = leaders[leaders]
    return rows, rows[leaders]
