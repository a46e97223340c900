"""Scores of each row's classes: from a model that is fitted to the other rows, or a user's own."""

from typing import Any

import numpy as np

from mnist_store._audit.sketches import AT_ONCE
from mnist_store._base.progress import Advance
from mnist_store._rows.base import Array, Indices, Rows
from mnist_store._table.indexing import in_pieces

_SHARPNESS, _RIDGE, _AT_ONCE, _STRIP = 1.3, 0.2, 2048, 256
_ROUNDING = 5e-7
"""Above the share that float32 sums lose, so that their products stay positive definite."""
_MOST_RIVALS = 7


class Opinions:
    """The scores of some rows. Column 0 is for the row's label, and then come its best rivals."""

    def __init__(self, rows: Indices, labels: Indices, class_count: int) -> None:
        self.rows, self.class_count = rows, class_count
        self.classes = np.empty((len(rows), 1 + min(_MOST_RIVALS, class_count - 1)), np.int32)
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


def note_left_out(opinions: Opinions, components: Array, landmarks: int, advance: Advance) -> None:
    """Kernel ridge regression on random landmark rows (Nystroem's method).

    It has a closed form for leaving each row out.
    """
    rows, labels = opinions.rows, opinions.classes[:, 0]
    chosen = np.random.default_rng(0).choice(rows, min(landmarks, len(rows)), replace=False)
    centres, count = components[chosen], len(chosen)
    among_centres = _kernel(centres, centres)
    usual = among_centres.mean(0)  # taking it off keeps the sums accurate

    def expanded(places: Indices) -> tuple[Array, Array]:
        features = np.ones((len(places), count + 1), np.float32)  # the last one is the bias
        np.subtract(_kernel(components[rows[places]], centres), usual, out=features[:, :count])
        advance(len(places))
        one_hot = labels[places, np.newaxis] == np.arange(opinions.class_count)
        return features, one_hot.astype(np.float32)

    pieces = list(in_pieces(np.arange(len(rows)), _AT_ONCE))
    products = np.zeros((count + 1, count + 1))
    targets = np.zeros((count + 1, opinions.class_count))
    for features, one_hot in map(expanded, pieces):
        products += features.T @ features
        targets += features.T @ one_hot
    products[np.diag_indices(count + 1)] += _ROUNDING * (products.trace() + count**2 * _RIDGE)
    products[:count, :count] += _RIDGE * among_centres
    inverse = np.linalg.inv(products)
    weights = (inverse @ targets).astype(np.float32)
    root = np.linalg.cholesky(inverse).astype(np.float32)
    for places in pieces:
        features, one_hot = expanded(places)
        leverage = _squared_lengths(features, root).clip(0, 0.99)[:, np.newaxis]
        opinions.note(places, (features @ weights - leverage * one_hot) / (1 - leverage))


def _kernel(vectors: Array, centres: Array) -> Array:
    exponents: Array = vectors @ (2 * _SHARPNESS * centres.T)
    exponents -= _SHARPNESS * np.einsum("ij,ij->i", vectors, vectors)[:, np.newaxis]
    exponents -= _SHARPNESS * np.einsum("ij,ij->i", centres, centres)
    return np.asarray(np.exp(exponents, out=exponents))


def _squared_lengths(vectors: Array, lower: Array) -> Array:
    """Of `vectors @ lower`. Strips skip most of the zeros above the diagonal."""
    strips = (vectors[:, n:] @ lower[n:, n : n + _STRIP] for n in range(0, len(lower), _STRIP))
    return np.asarray(sum(np.einsum("ij,ij->i", strip, strip) for strip in strips))


def note_predictions(opinions: Opinions, field: Rows, start: int, classes: list[Any]) -> None:
    """A user's probabilities, or else logits, for the rows from `start` on, as log-probabilities.

    One score a row is that of class 1.
    """
    are_probabilities = all(0 <= piece.min() <= piece.max() <= 1 for piece in field.pieces())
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
        opinions.note(places, np.log(known.clip(1e-30)))
