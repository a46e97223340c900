"""Scores of each row's classes: from a model that is fitted to the other rows, or a user's own."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from mnist_store._audit.sketches import AT_ONCE
from mnist_store._base.progress import Advance
from mnist_store._rows.base import Array, Indices, Rows
from mnist_store._rows.joined import groups
from mnist_store._table.indexing import in_pieces

_SHARPNESS, _AT_ONCE, _STRIP = 1.3, 2048, 256
_LEAST_JITTER = 1e-9
_PROJECTIONS, _SAFETY_FACTOR = 48, 4
"""An estimate from so many projections is too low by that factor for one row in 10**7 or fewer."""
MOST_RIVALS = 7


class Settings(NamedTuple):
    landmarks: int
    ridge: float


FOR_PIXELS = Settings(1500, 0.2)
FOR_EMBEDDINGS = Settings(3000, 1.0)
"""They took so much longer to make that a larger judge costs little."""


class Opinions:
    """The scores of some rows. Column 0 is for the row's label, and then come its best rivals."""

    def __init__(self, rows: Indices, labels: Indices, class_count: int) -> None:
        self.rows, self.class_count = rows, class_count
        self.classes = np.empty((len(rows), 1 + min(MOST_RIVALS, class_count - 1)), np.int32)
        self.classes[:, 0] = labels
        self.scores = np.empty(self.classes.shape, np.float32)

    def note(self, places: Indices, scores: Array) -> None:
        """From a score for each class, which it overwrites."""
        each, labels = np.arange(len(places)), self.classes[places, 0]
        for column in range(self.classes.shape[1]):
            best = scores.argmax(1) if column else labels
            self.classes[places, column], self.scores[places, column] = best, scores[each, best]
            scores[each, best] = -np.inf

    def keep(self, mask: Array) -> None:
        self.rows, self.classes, self.scores = (
            self.rows[mask],
            self.classes[mask],
            self.scores[mask],
        )


def note_left_out(
    opinions: Opinions, components: Array, settings: Settings, advance: Advance
) -> None:
    """Kernel ridge regression on random landmark rows (Nystroem's method).

    It has a closed form for leaving each row out.
    """
    rows, labels = opinions.rows, opinions.classes[:, 0]
    chosen = np.random.default_rng(0).choice(
        rows, min(settings.landmarks, len(rows)), replace=False
    )
    centres, count = components[chosen], len(chosen)
    among_centres = _kernel(centres, centres, np.empty((count, count), np.float32))
    usual = np.append(among_centres.mean(0), np.float32(0))  # taking it off keeps the sums accurate
    buffer = np.ones((min(_AT_ONCE, len(rows)), count + 1), np.float32)  # the last one is the bias

    def expanded(places: Indices) -> Array:
        features = buffer[: len(places)]
        _kernel(components[rows[places]], centres, features[:, :count])
        features -= usual
        advance(len(places))
        return features

    pieces = list(in_pieces(np.arange(len(rows)), _AT_ONCE))
    products = np.zeros((count + 1, count + 1))
    targets = np.zeros((opinions.class_count, count + 1))
    for places in pieces:
        features = expanded(places)
        products += features.T @ features
        for label, own in groups(labels[places]):
            targets[label] += features[own].sum(0)
    products[:count, :count] += settings.ridge * among_centres
    root = np.linalg.inv(_cholesky(products)).T  # times its transpose, the inverse of `products`
    weights, root = (root @ (root.T @ targets.T)).astype(np.float32), root.astype(np.float32)
    directions = np.random.default_rng(0).standard_normal((count + 1, _PROJECTIONS), np.float32)
    projection = root @ directions / np.float32(_PROJECTIONS**0.5)
    for places in pieces:
        features, given = expanded(places), (np.arange(len(places)), labels[places])
        scores = features @ weights
        of_labels, scores[given] = scores[given], -np.inf
        leads = of_labels - scores.max(1)
        leverages = _leverages(features, leads, root, projection).clip(0, 0.99)
        scores[given] = of_labels - leverages
        scores /= 1 - leverages[:, np.newaxis]
        opinions.note(places, scores)


def _leverages(features: Array, leads: Array, root: Array, projection: Array) -> Array:
    """Leaving a row out takes its leverage off its label's lead over the best rival.

    A random projection estimates it at a small part of the cost. That is enough for a row whose
    label stays well ahead, and the others get the exact value.
    """
    projected = features @ projection
    leverages: Array = np.vecdot(projected, projected)
    is_close = leads < _SAFETY_FACTOR * leverages
    leverages[is_close] = _squared_lengths(features[is_close], root)
    return leverages


def _cholesky(products: Array) -> Array:
    """Rounding can leave sums short of positive definite. A little on the diagonal mends that."""
    jitter, identity = _LEAST_JITTER * products.trace(), np.eye(len(products))
    for factor in (1, 10, 100, 1000):
        with suppress(np.linalg.LinAlgError):
            return np.linalg.cholesky(products + factor * jitter * identity)
    return np.linalg.cholesky(products + 10**5 * jitter * identity)


def _kernel(vectors: Array, centres: Array, out: Array) -> Array:
    """Two more columns bring both squared lengths into the one product."""
    left = np.column_stack([vectors, np.vecdot(vectors, vectors), np.ones_like(vectors[:, 0])])
    right = np.column_stack(
        [-2 * centres, np.ones_like(centres[:, 0]), np.vecdot(centres, centres)]
    )
    np.matmul(left, -_SHARPNESS * right.T, out=out)
    return np.asarray(np.exp(out, out=out))


def _squared_lengths(vectors: Array, upper: Array) -> Array:
    """Of `vectors @ upper`. Strips skip most of the zeros below the diagonal."""
    ends = range(_STRIP, len(upper) + _STRIP, _STRIP)
    strips = (vectors[:, :end] @ upper[:end, end - _STRIP : end] for end in ends)
    return np.asarray(sum(np.einsum("ij,ij->i", strip, strip) for strip in strips))


def note_predictions(opinions: Opinions, field: Rows, start: int, classes: list[Any]) -> None:
    """A user's probabilities, or else logits, for the rows from `start` on.

    One score a row is that of class 1.
    """
    are_probabilities = not any(((piece < 0) | (piece > 1)).any() for piece in field.pieces())
    columns = np.array(classes, np.int64)
    for places in in_pieces(np.arange(len(opinions.rows)), AT_ONCE):
        scores = field.gather(opinions.rows[places] - start).reshape(len(places), -1)
        scores = scores.astype(np.float32)
        if scores.shape[1] == 1:
            scores = np.hstack([1 - scores if are_probabilities else 0 * scores, scores])
        if not are_probabilities:
            scores = np.exp(scores - scores.max(1, keepdims=True))
            scores /= scores.sum(1, keepdims=True)
        is_scored = (columns >= 0) & (columns < scores.shape[1])
        known = scores.take(columns, 1, mode="clip") * is_scored
        opinions.note(places, known)
