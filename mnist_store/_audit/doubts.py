"""From a judge's scores to the labels that are in doubt.

A label is taken to be the true class, which the scores tell of, or else a slip to any other class.
The rate of slips and the scores' temperature are fitted to the labels by expectation maximization.
So the less a judge knows, the fewer labels it doubts.
"""

import numpy as np

from mnist_store._audit.findings import WEAK_AGREEMENT, Ranked
from mnist_store._audit.judge import Opinions
from mnist_store._rows.base import Array

_ROUNDS, _MOST_FITTED = 20, 100_000
_LEAST_NOISE, _MOST_NOISE = 0.001, 0.4
_LEAST_PROBABILITY, _LEAST_IF_WEAK = 0.07, 0.15
"""Low, because people mostly confuse classes that look alike, which slips do not explain."""
_SHARE_TO_REVIEW = 0.01


def agreement(opinions: list[Opinions]) -> float:
    return float(np.concatenate([~_is_disputed(own) for own in opinions]).mean())


def _is_disputed(opinions: Opinions) -> Array:
    return np.asarray(opinions.scores[:, 1] > opinions.scores[:, 0])


def doubtful(opinions: Opinions) -> Ranked:
    """Those that are likely wrong. If they are few, a strong judge adds its other disputes."""
    odds, is_disputed = _odds_of_wrong(opinions), _is_disputed(opinions)
    labels = opinions.classes[:, 0]
    # A class that the judge never recognizes says something of the judge, not of its rows.
    is_learned = np.bincount(labels, ~is_disputed) > np.bincount(labels) / 10
    places = np.flatnonzero(is_disputed & is_learned[labels])
    places = places[np.argsort(-odds[places], kind="stable")]
    probabilities = odds[places] / (1 + odds[places])
    if 1 - is_disputed.mean() < WEAK_AGREEMENT:
        count = int((probabilities > _LEAST_IF_WEAK).sum())
    else:
        count = int((probabilities > _LEAST_PROBABILITY).sum())
        count = max(count, round(_SHARE_TO_REVIEW * len(labels)))
    places = places[:count]
    suggested = opinions.classes[places, 1].astype(np.int64)
    return Ranked(opinions.rows[places], probabilities[:count], suggested)


def _odds_of_wrong(opinions: Opinions) -> Array:
    scores = (opinions.scores - opinions.scores.max(1, keepdims=True)).astype(np.float64)
    scores /= -scores.mean() or 1
    sample = scores[:: 1 + len(scores) // _MOST_FITTED]

    def likelihoods(noise: float) -> Array:
        """Of the label, if the true class is that of each column."""
        slip = noise / (opinions.class_count - 1)
        return np.where(np.arange(scores.shape[1]) == 0, 1 - noise, slip)

    noise, sharpness = 0.05, 5.0
    for _ in range(_ROUNDS):
        beliefs = _normalized(np.exp(sharpness * sample))
        posterior = _normalized(beliefs * likelihoods(noise))
        noise = float(np.clip(1 - posterior[:, 0].mean(), _LEAST_NOISE, _MOST_NOISE))
        sharpness = _better_sharpness(sharpness, sample, beliefs, posterior)
    joint = np.exp(sharpness * scores) * likelihoods(noise)
    return np.asarray(joint[:, 1:].sum(1) / joint[:, 0].clip(1e-300))


def _better_sharpness(sharpness: float, scores: Array, beliefs: Array, posterior: Array) -> float:
    """One step of Newton's method on the inverse temperature, kept within a factor of two."""
    expected = np.einsum("ij,ij->i", beliefs, scores)
    slope = np.vdot(posterior, scores) - expected.sum()
    curvature = np.vdot(beliefs, scores**2) - np.vdot(expected, expected)
    step = slope / max(curvature, 1e-9)
    return float(np.clip(sharpness + step, sharpness / 2, min(2 * sharpness, 50)))


def _normalized(weights: Array) -> Array:
    return np.asarray(weights / weights.sum(1, keepdims=True))
