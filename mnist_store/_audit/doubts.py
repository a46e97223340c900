"""From a judge's scores to the labels that are in doubt.

The numbers were chosen on planted errors, and on people's labels for pictures of known classes.
"""

import numpy as np

from mnist_store._audit.findings import WEAK_AGREEMENT, Ranked
from mnist_store._audit.judge import MOST_RIVALS, Opinions
from mnist_store._rows.base import Array

_SHARPNESS = 2.2
"""Of a softmax. A soft one ranks a label that fits not at all above one that has a strong rival."""
_AGREEMENTS, _MOST_SUPPORTS = (0.45, 0.65, 0.8), (0.02, 0.045, 0.118)
"""The less a judge agrees with the labels, the less support one must have to be doubted."""
_SHARE_TO_REVIEW = 0.01


def agreement(opinions: list[Opinions]) -> float:
    return float(np.concatenate([~_is_disputed(own) for own in opinions]).mean())


def doubtful(opinions: Opinions) -> Ranked:
    """Those that are likely wrong. If they are few, a strong judge adds its other disputes."""
    is_disputed, labels = _is_disputed(opinions), opinions.classes[:, 0]
    # A class that the judge never recognizes says something of the judge, not of its rows.
    is_learned = np.bincount(labels, ~is_disputed) > np.bincount(labels) / 10
    places = np.flatnonzero(is_disputed & is_learned[labels])
    if not len(places):
        return Ranked()
    usual = opinions.scores[~is_disputed, 0].mean()
    supports = _supports(opinions.scores[places] / max(usual, 1e-3))
    agreed = agreement([opinions])
    count = int((supports < np.interp(agreed, _AGREEMENTS, _MOST_SUPPORTS)).sum())
    if agreed >= WEAK_AGREEMENT:
        count = max(count, round(_SHARE_TO_REVIEW * len(labels)))
    first = np.argsort(supports, kind="stable")[:count]
    suggested = opinions.classes[places[first], 1].astype(np.int64)
    return Ranked(opinions.rows[places[first]], 1 - supports[first], suggested)


def _is_disputed(opinions: Opinions) -> Array:
    return np.asarray(opinions.scores[:, 1] > opinions.scores[:, 0])


def _supports(scores: Array) -> Array:
    """The label's share of a softmax. Absent rivals score 0, so few classes are like many."""
    weights = np.exp(_SHARPNESS * scores.astype(np.float64).clip(max=100))
    absent = 1 + MOST_RIVALS - scores.shape[1]
    return np.asarray(weights[:, 0] / (weights.sum(1) + absent))
