"""Labels that a model disputes, and images that are unlike any other."""

import numpy as np

from mnist_store._audit import neighbours
from mnist_store._audit.findings import Ranked
from mnist_store._audit.sketches import Sketches
from mnist_store._base.progress import Advance
from mnist_store._rows.base import Array, Indices
from mnist_store._table.indexing import in_pieces

_COSINES, _FREQUENCY, _RIDGE, _AT_ONCE = 1500, 1.6, 0.02, 4096
_STRIP = 256
_LEAST_RIDGE_A_ROW = 5e-4
"""Above what float32 sums of equal rows lose, so that their products stay positive definite."""
_MOST_CLASSES, _LEAST_OF_A_CLASS = 5000, 10
_LEAST_MARGIN, _LEAST_STRANGENESS = 0.2, 2.0


class Opinions:
    """For each row: a model's score of its label, and its best other class with that one's."""

    def __init__(self, count: int) -> None:
        self.score = np.ones(count, np.float32)
        self.rival, self.rival_score = np.zeros(count, np.int64), np.zeros(count, np.float32)

    def note(self, rows: Indices, scores: Array, labels: Indices) -> None:
        at = np.arange(len(rows))
        self.score[rows], scores[at, labels] = scores[at, labels], -np.inf
        self.rival[rows] = rivals = scores.argmax(1)
        self.rival_score[rows] = scores[at, rivals]


def left_out(components: Array, labels: Indices, opinions: Opinions, advance: Advance) -> None:
    """Ridge regression on random cosines, which has a closed form for leaving each row out."""
    rows, classes = np.flatnonzero(labels >= 0), int(labels.max(initial=0)) + 1
    if not 2 <= classes <= _MOST_CLASSES:
        return
    rng = np.random.default_rng(0)
    directions = rng.standard_normal((components.shape[1], _COSINES), np.float32) * _FREQUENCY
    phases = rng.uniform(0, 2 * np.pi, _COSINES).astype(np.float32)

    def expanded(part: Indices) -> tuple[Array, Array]:
        cosines = components[part] @ directions
        cosines += phases
        advance(len(part))
        ones = (labels[part, np.newaxis] == np.arange(classes)).astype(np.float32)
        return np.cos(cosines, out=cosines), ones

    ridge = max(_RIDGE * _COSINES, _LEAST_RIDGE_A_ROW * len(rows))
    products, targets = np.eye(_COSINES) * ridge, np.zeros((_COSINES, classes))
    for cosines, ones in map(expanded, in_pieces(rows, _AT_ONCE)):
        products += cosines.T @ cosines
        targets += cosines.T @ ones
    inverse = np.linalg.inv(products)
    weights = (inverse @ targets).astype(np.float32)
    root = np.linalg.cholesky(inverse).astype(np.float32)
    for part in in_pieces(rows, _AT_ONCE):
        cosines, ones = expanded(part)
        leverage = _squared_lengths(cosines, root).clip(0, 0.99)[:, np.newaxis]
        opinions.note(part, (cosines @ weights - leverage * ones) / (1 - leverage), labels[part])


def _squared_lengths(vectors: Array, lower: Array) -> Array:
    """Of `vectors @ lower`. Strips skip most of the zeros above the diagonal."""
    strips = (vectors[:, n:] @ lower[n:, n : n + _STRIP] for n in range(0, len(lower), _STRIP))
    return np.asarray(sum(np.einsum("ij,ij->i", strip, strip) for strip in strips))


def doubtful(labels: Indices, opinions: Opinions) -> Ranked:
    """No row is doubted whose class the model cannot learn, for being rare or shapeless."""
    rows = np.flatnonzero(labels >= 0)
    classes, scores = labels[rows], opinions.score[rows]
    counts = np.bincount(classes)[classes]
    usual = np.bincount(classes, scores)[classes] / counts
    margins = opinions.rival_score[rows] - scores
    is_learned = (counts >= _LEAST_OF_A_CLASS) & (usual > _LEAST_MARGIN / 2)
    places = np.flatnonzero(is_learned & (margins > _LEAST_MARGIN * usual) & (scores < usual / 2))
    places = places[np.argsort(-margins[places], kind="stable")]
    return Ranked(rows[places], margins[places], opinions.rival[rows[places]])


def outliers(sketches: Sketches, rows: Indices, advance: Advance) -> Ranked:
    """The score is the distance to the nearest of these rows, as a multiple of the usual one."""
    if len(rows) < 2 * _LEAST_OF_A_CLASS:
        return Ranked()
    is_all = len(rows) == len(sketches.components)
    found, distances = neighbours.nearest(
        sketches.components if is_all else sketches.components[rows], 3, advance
    )
    scores = np.sqrt(distances.min(0) + 2 * sketches.residues[rows])
    scores /= np.median(scores) or 1
    places = np.flatnonzero(scores > _LEAST_STRANGENESS)
    places = places[np.argsort(-scores[places], kind="stable")]
    return Ranked(rows[places], scores[places], rows[found[distances[:, places].argmin(0), places]])
