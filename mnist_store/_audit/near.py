"""Near copies: the same picture recompressed, rescaled, brightened, or shifted a pixel or two.

The strengths of a picture's slow waves do not change under a shift, so they propose pairs. Their
phases then give the shift. A pair counts if a small filter turns one picture into the other almost
exactly, which no filter does for two similar strokes of a pen. Embeddings, where there are any,
propose more pairs, and those may be mirrored.
"""

from typing import Any

import numpy as np

from mnist_store._audit import neighbours
from mnist_store._audit.labels import NO_CLASS
from mnist_store._audit.sketches import AT_ONCE, IN_CACHE, Thumbnails, grey_of
from mnist_store._base.progress import Advance
from mnist_store._rows.base import Array, Indices
from mnist_store._table.indexing import in_pieces

sliding_window_view: Any = np.lib.stride_tricks.sliding_window_view  # its types take one axis only

_TREES, _LEAF_ROWS = 4, 600
_FASTEST_WAVE, _REACH = 5, 2
_LEAST_LIKENESS, _MOST_UNEXPLAINED = 0.97, 0.003
_MOST_UNEXPLAINED_IF_NOISE, _MOST_SMOOTH_SHARE, _MOST_SMOOTH_PEAK = 0.02, 0.09, 0.1
_LEAST_SPREAD = 0.1
"""Roughly, the share of the pixels that differ."""
_MOST_RECOLOURED = 0.02
_MOST_EMBEDDING_DISTANCE = 0.1
"""Squared, where two rows lie about 1 apart."""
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
    likely, tints = [], _tints(images, rows)
    for window in _WINDOWS:
        waves = _waves(images, rows, window, advance)
        vectors = np.hstack([np.sqrt(abs(waves)), tints])
        nearest, _ = neighbours.nearest(vectors, _TREES, _LEAF_ROWS, advance)
        likely.append(_likely(images, _unique_pairs(nearest), waves, waves))
    return _confirmed(images, rows, likely, advance)


def pairs_by_embeddings(
    images: Thumbnails, rows: Indices, components: Array, labels: Indices, advance: Advance
) -> Indices:
    """Rows whose embeddings are all but equal, and whose pixels agree, perhaps when mirrored."""
    if len(rows) < 2 or min(images.size) < 4 * _REACH:
        return np.empty((0, 2), np.int64)
    nearest, distances = neighbours.nearest(components[rows], _TREES, _LEAF_ROWS, advance)
    close = _unique_pairs(nearest, distances < _MOST_EMBEDDING_DISTANCE)
    involved, places = np.unique(close, return_inverse=True)
    rows, close = rows[involved], places.reshape(-1, 2)
    first, second = labels[rows[close]].T
    # The mirror image of a b is a d, and no copy.
    are_alike = (first == second) | (first == NO_CLASS) | (second == NO_CLASS)
    likely, likely_mirrored = [], []
    for window in _WINDOWS:
        waves = _waves(images, rows, window, advance)
        mirrored = _waves(images, rows, window, advance, is_mirrored=True)
        likely.append(_likely(images, close, waves, waves))
        likely_mirrored.append(_likely(images, close[are_alike], waves, mirrored))
    copies = _confirmed(images, rows, likely, advance)
    mirror_images = _confirmed(images, rows, likely_mirrored, advance, is_mirrored=True)
    return np.concatenate([copies, mirror_images])


def _unique_pairs(nearest: Indices, is_wanted: Array | None = None) -> Indices:
    count = nearest.shape[1]
    each = np.arange(count)
    codes = np.minimum(each, nearest) * count + np.maximum(each, nearest)
    codes = np.sort(codes if is_wanted is None else codes[is_wanted], axis=None)
    distinct = codes[np.diff(codes, prepend=-1) > 0]  # `np.unique` hashes, ten times as slowly
    return np.stack(np.divmod(distinct, count), 1)


def _likely(images: Thumbnails, proposed: Indices, waves: Array, second_waves: Array) -> Indices:
    """The pairs whose waves agree under some shift, whose number is a third column."""
    turns = np.exp(2j * np.pi * (_WAVES / images.size) @ _SHIFTS.T).astype(np.complex64)
    kept = [np.empty((0, 3), np.int64)]
    for part in in_pieces(proposed, AT_ONCE):
        likeness = ((waves[part[:, 0]].conj() * second_waves[part[:, 1]]) @ turns).real
        is_likely = likeness.max(1) > _LEAST_LIKENESS
        kept.append(np.column_stack([part[is_likely], likeness[is_likely].argmax(1)]))
    return np.concatenate(kept)


def _confirmed(
    images: Thumbnails,
    rows: Indices,
    likely: list[Indices],
    advance: Advance,
    is_mirrored: bool = False,
) -> Indices:
    """`likely` holds each window's pairs, as places in `rows`. Each second one may be mirrored."""
    kept = [np.empty((0, 2), np.int64)]
    for part in in_pieces(np.unique(np.concatenate(likely), axis=0), IN_CACHE):
        pairs, shifts = rows[part[:, :2]], _SHIFTS[part[:, 2]]
        first, second = images.read(pairs[:, 0]), images.read(pairs[:, 1])
        if is_mirrored:
            second = second[..., ::-1]
        kept.append(pairs[_are_copies(_cut(first, -shifts), _cut(second, shifts))])
        advance(0)
    return np.concatenate(kept)


def _waves(
    images: Thumbnails,
    rows: Indices,
    rising: tuple[float, ...],
    advance: Advance,
    is_mirrored: bool = False,
) -> Array:
    """Each row's, of unit length."""
    places = np.indices(images.size).reshape(2, -1).T
    rim = np.minimum(places, np.array(images.size) - 1 - places).clip(max=4)
    window = np.array(rising)[rim].prod(1, keepdims=True)
    basis = np.exp(-2j * np.pi * places @ (_WAVES / images.size).T) * window
    basis -= window * basis.sum(0) / window.sum()  # so that brightness counts for nothing
    real_basis = np.ascontiguousarray(basis, np.complex64).view(np.float32)
    waves = np.empty((len(rows), len(_WAVES)), np.complex64)
    for part in in_pieces(np.arange(len(rows)), AT_ONCE):
        grey = images.read_grey(rows[part])
        found = (grey[..., ::-1] if is_mirrored else grey).reshape(len(part), -1) @ real_basis
        found /= np.linalg.norm(found, axis=1, keepdims=True).clip(1e-2)
        waves[part] = found.view(np.complex64)
        advance(len(part))
    return waves


def _tints(images: Thumbnails, rows: Indices) -> Array:
    """Each row's mean colour, so that the same shape in another colour cannot hide its copy."""
    if images.is_grey:
        return np.empty((len(rows), 0), np.float32)
    means = np.concatenate([images.read(part).mean((2, 3)) for part in in_pieces(rows, AT_ONCE)])
    return np.asarray(means / (means.sum(1, keepdims=True) + 1e-3))


def _cut(pictures: Array, starts: Indices) -> Array:
    """The part of each that its shifted partner shows too."""
    windows = sliding_window_view(pictures, np.subtract(pictures.shape[2:], _REACH), (2, 3))
    down, across = starts.clip(0).T
    return np.asarray(windows[np.arange(len(pictures)), :, down, across])


def _blurred(pictures: Array) -> Array:
    for _ in range(2):
        pictures = pictures[..., :-2, :] + 2 * pictures[..., 1:-1, :] + pictures[..., 2:, :]
        pictures = pictures.swapaxes(-1, -2)
    return pictures / 16


def _are_copies(first: Array, second: Array) -> Array:
    greys = grey_of(first), grey_of(second)
    unexplained = _unexplained(*greys)
    are_copies = unexplained < _MOST_UNEXPLAINED
    unsure = np.flatnonzero(~are_copies & (unexplained < _MOST_UNEXPLAINED_IF_NOISE))
    are_copies[unsure] = _is_noise(greys[0][unsure] - greys[1][unsure])
    if first.shape[1] > 1:
        are_copies[are_copies] = _have_same_colours(first[are_copies], second[are_copies])
    return np.asarray(are_copies)


def _is_noise(differences: Array) -> Array:
    """Heavy compression leaves fine ripples far and wide, unlike a changed stroke or a dot."""
    smooth = _blurred(_blurred(np.pad(differences, ((0, 0), (2, 2), (2, 2)), "symmetric")))
    is_fine = smooth.var((1, 2)) < _MOST_SMOOTH_SHARE * differences.var((1, 2))
    is_spread = abs(differences).mean((1, 2)) ** 2 > _LEAST_SPREAD * (differences**2).mean((1, 2))
    return np.asarray(is_fine & is_spread & (abs(smooth).max((1, 2)) < _MOST_SMOOTH_PEAK))


def _have_same_colours(first: Array, second: Array) -> Array:
    """Each picture's colours are measured against its contrast, so brightening changes nothing."""
    colours = []
    for pictures in map(_blurred, map(_blurred, (first, second))):
        grey = pictures.mean(1, keepdims=True)
        colours.append((pictures - grey) / (grey.std((2, 3), keepdims=True) + 1e-3))
    change = ((colours[0] - colours[1]) ** 2).mean((1, 2, 3))
    strength = (colours[0] ** 2 + colours[1] ** 2).mean((1, 2, 3)) / 2
    return np.asarray(change < _MOST_RECOLOURED * (1 + strength))


def _unexplained(first: Array, second: Array) -> Array:
    """The share of one's variance that the best 3x3 filter of the other leaves, either way."""

    def neighbourhoods(pictures: Array) -> Array:
        # A slight blur takes off the noise of compression.
        windows = sliding_window_view(16 * _blurred(pictures), (3, 3), (1, 2))
        return np.asarray(np.moveaxis(windows, (3, 4), (1, 2)).reshape(len(pictures), 9, -1))

    both = np.concatenate([neighbourhoods(first), neighbourhoods(second)], 1)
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
