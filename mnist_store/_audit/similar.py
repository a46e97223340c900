"""Pairs across splits that may show the same thing: another crop, exposure or edit of one shot.

Embeddings and pixels both propose partners for each row. A pair ranks high if it is alike by both,
once aligned, and more alike than the row's other partners are. Plain pictures resemble many others,
and that last test keeps them down.
"""

from functools import cache
from itertools import combinations

import numpy as np

from mnist_store._audit.findings import Ranked
from mnist_store._audit.neighbours import most_alike, unit
from mnist_store._audit.sketches import AT_ONCE, IN_CACHE, Thumbnails, sketched
from mnist_store._base.progress import Advance, ignore
from mnist_store._rows.base import Array, Indices
from mnist_store._table.indexing import in_pieces

_PARTNERS, _USUAL_RANK = 12, 5
_WAVES, _SLOW_WAVES = 12, 7
_ZOOMS, _SHIFTS = (0.8, 0.9, 1, 1.11, 1.25), (-0.09, -0.045, 0, 0.045, 0.09)
_SHARE_LISTED, _LEAST_LISTED = 0.1, 10
# A logistic model, fitted to cropped, recoloured and recompressed copies among other photographs:
# the bias, and the weights of a likeness and its lead, by aligned pixels, edges and embeddings.
_WEIGHTS_FOR_PIXELS = (-5.8, 0.2, 4.7, -0.7, 3.6)
_WEIGHTS_FOR_EMBEDDINGS = (-3.9, 0.5, 3.9, -0.6, 2.4, -1.3, 3.1)


def similar_pairs(
    images: Thumbnails, rows: Indices, components: Array, are_embeddings: bool, advance: Advance
) -> Ranked:
    """For each two splits: rows of the smaller one, each with its best partner in the other."""
    parts = [part for part in np.split(rows, rows.searchsorted(images.starts[1:-1])) if len(part)]
    if len(parts) < 2 or not images.are_pictures:
        return Ranked()
    bias, *weights = _WEIGHTS_FOR_EMBEDDINGS if are_embeddings else _WEIGHTS_FOR_PIXELS
    spectra, sketches = _spectra(images, advance), [unit(components)]
    if are_embeddings:
        sketches.insert(0, unit(sketched(images, None, ignore).components))
    found = []
    for earlier, later in combinations(parts, 2):
        queries, others = (later, earlier) if len(later) <= len(earlier) else (earlier, later)
        partners, evidence = _evidence(images, queries, others, spectra, sketches, advance)
        logits = bias + evidence @ np.array(weights, np.float32)
        best, logits = partners[np.arange(len(queries)), logits.argmax(1)], logits.max(1)
        count = max(_LEAST_LISTED, round(_SHARE_LISTED * len(queries)), int((logits > 0).sum()))
        top = np.argsort(-logits, kind="stable")[:count]
        found.append((queries[top], logits[top], best[top]))
    ours, logits, theirs = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(-logits, kind="stable")
    scores = 1 / (1 + np.exp(-logits[order].astype(np.float64)))
    return Ranked(np.minimum(ours, theirs)[order], scores, np.maximum(ours, theirs)[order])


def _evidence(
    images: Thumbnails,
    queries: Indices,
    others: Indices,
    spectra: Array,
    sketches: list[Array],
    advance: Advance,
) -> tuple[Indices, Array]:
    """Each query's partners, and two measures of each such pair by each kind of likeness."""
    slow = unit(spectra[:, :_SLOW_WAVES, :_SLOW_WAVES].reshape(len(spectra), -1))
    found = [most_alike(own[queries], own[others], _PARTNERS, advance) for own in (*sketches, slow)]
    partners = others[np.hstack(found)]
    partners.sort(1)
    is_repeat = np.diff(partners, axis=1, prepend=-1) == 0
    evidence = np.empty((*partners.shape, 2 + 2 * len(sketches)), np.float32)
    for places in in_pieces(np.arange(len(queries)), IN_CACHE):
        rows, theirs = queries[places], partners[places]
        kinds = [_aligned_likeness(images.read_grey(rows), spectra[theirs])]
        kinds += [np.einsum("ik,ijk->ij", own[rows], own[theirs]) for own in sketches]
        for kind, cosines in enumerate(kinds):
            column = 2 * kind
            likeness = -np.log(1.01 - cosines)
            usual = np.sort(np.where(is_repeat[places], 0, likeness), 1)[:, [-_USUAL_RANK]]
            evidence[places, :, column], evidence[places, :, column + 1] = (
                likeness,
                likeness - usual,
            )
        advance(0)
    return partners, evidence


def _spectra(images: Thumbnails, advance: Advance) -> Array:
    """Each row's slow cosine waves, of unit length."""
    down, across = (_basis(side, 1, 0) for side in images.size)
    spectra = np.empty((len(images), _WAVES, _WAVES), np.float32)
    for rows in in_pieces(np.arange(len(images)), AT_ONCE):
        waves = down @ images.read_grey(rows) @ across.T * _emphasis()
        spectra[rows] = unit(waves.reshape(len(rows), -1)).reshape(waves.shape)
        advance(0)
    return spectra


def _aligned_likeness(pictures: Array, spectra: Array) -> Array:
    """Each picture's best correlation with each of its spectra: zoomed, shifted or mirrored."""
    count, partners = spectra.shape[:2]
    mirrored = spectra * np.resize(np.array([1, -1], np.float32), _WAVES)
    both = np.concatenate([spectra, mirrored], 1).reshape(count, 2 * partners, -1)
    best = np.full((count, 2 * partners), -1, np.float32)
    for zoom in _ZOOMS:
        down, across = (
            np.vstack([_basis(side, zoom, shift) for shift in _SHIFTS])
            for side in pictures.shape[1:]
        )
        waves = (down @ pictures @ across.T).reshape(count, len(_SHIFTS), _WAVES, -1, _WAVES)
        views = waves.swapaxes(2, 3).reshape(count, len(_SHIFTS) ** 2, -1) * _emphasis().ravel()
        np.maximum(best, (unit(views) @ both.swapaxes(1, 2)).max(1), out=best)
    return np.asarray(best.reshape(count, 2, partners).max(1))


@cache
def _basis(side: int, zoom: float, shift: float) -> Array:
    """Cosine waves along one axis of a zoomed and shifted picture, whose edge is repeated."""
    places = (np.arange(4 * side) + 0.5) / (4 * side)
    waves = np.cos(np.pi * np.arange(_WAVES)[:, np.newaxis] * places)
    sources = (((places - 0.5) / zoom + 0.5 + shift) * side - 0.5).clip(0, side - 1)
    interpolation = (1 - abs(sources[:, np.newaxis] - np.arange(side))).clip(0)
    return np.asarray(waves @ interpolation / len(places), np.float32)


@cache
def _emphasis() -> Array:
    """Slow waves are strong in every photograph, so they count for less. Brightness is lost."""
    return np.asarray(np.hypot(*np.indices((_WAVES, _WAVES))) ** 0.8, np.float32)
