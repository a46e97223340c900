"""Images that are unlike any other."""

import numpy as np

from mnist_store._audit import neighbours
from mnist_store._audit.findings import Ranked
from mnist_store._audit.sketches import Sketches
from mnist_store._base.progress import Advance
from mnist_store._rows.base import Indices

_LEAST_ROWS, _LEAST_STRANGENESS = 20, 2.0
_TREES, _LEAF_ROWS = 3, 1200


def outliers(sketches: Sketches, rows: Indices, advance: Advance) -> Ranked:
    """The score is the distance to the nearest of these rows, as a multiple of the usual one."""
    if len(rows) < _LEAST_ROWS:
        return Ranked()
    is_all = len(rows) == len(sketches.components)
    found, distances = neighbours.nearest(
        sketches.components if is_all else sketches.components[rows], _TREES, _LEAF_ROWS, advance
    )
    scores = np.sqrt(distances.min(0) + 2 * sketches.residues[rows])
    scores /= np.median(scores) or 1
    places = np.flatnonzero(scores > _LEAST_STRANGENESS)
    places = places[np.argsort(-scores[places], kind="stable")]
    return Ranked(rows[places], scores[places], rows[found[distances[:, places].argmin(0), places]])
