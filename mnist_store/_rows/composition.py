"""Subsets and joins of views, kept in one shallow form however they are chained.

Functions stay outermost, then at most one subset, then one join. So a loader finds the closing
steps on top, and a dataset that is cut and grown a thousand times is no deeper than before.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mnist_store._rows.base import Indices, Rows
from mnist_store._rows.joined import Joined, joined_type
from mnist_store._rows.views import Picked, Sliced, Subset, Transformed


def subset(source: Rows, chosen: range | Indices, shared: dict[Any, Indices] | None = None) -> Rows:
    """The `chosen` rows. Columns that pass one `shared` dict share their new indices too."""
    if isinstance(chosen, range) and chosen == range(len(source)):
        return source
    if isinstance(source, Transformed):
        return source.over(subset(source.source, chosen, shared))
    if isinstance(source, Subset) and isinstance(chosen, range):
        return subset(source.source, source.chosen[chosen.start :: chosen.step][: len(chosen)])
    if isinstance(source, Subset) and not isinstance(chosen, range):
        shared = {} if shared is None else shared
        key = source.chosen if isinstance(source.chosen, range) else id(source.chosen)
        if key not in shared:
            shared[key] = source.resolve(chosen)
        return Picked(source.source, shared[key])
    if not isinstance(chosen, range):
        return Picked(source, chosen)
    if isinstance(source, Joined) and chosen and chosen.step == 1:
        return _stretch(source, chosen)
    return Sliced(source, chosen)


def _stretch(source: Joined, chosen: range) -> Rows:
    """Only the parts that a stretch of rows touches."""
    first, last = source.starts.searchsorted([chosen[0], chosen[-1]], "right") - 1
    parts = list(source.inputs[first : last + 1])
    parts[-1] = subset(parts[-1], range(chosen.stop - int(source.starts[last])))
    parts[0] = subset(parts[0], range(chosen.start - int(source.starts[first]), len(parts[0])))
    is_alone = len(parts) == 1 and parts[0].dtype == source.dtype
    return parts[0] if is_alone else Joined(parts, source.dtype)


def joined(sources: Sequence[Rows]) -> Rows:
    """The sources end to end. Their rows have one shape."""
    first = sources[0]
    if len(sources) == 1:
        return first
    functions = [rows for rows in sources if isinstance(rows, Transformed)]
    if len(functions) == len(sources) and all(_is_alike(rows, functions[0]) for rows in functions):
        return functions[0].over(joined([rows.source for rows in functions]))
    if not any(isinstance(rows, Subset) and isinstance(rows.source, Joined) for rows in sources):
        return Joined(sources)

    # Join the subsets' whole sources, each once, and pick the rows from that.
    wholes: dict[Rows, int] = {}  # where each begins
    chosen, length = [], 0
    for rows in sources:
        whole, numbers = rows, np.arange(len(rows))
        if isinstance(rows, Subset):
            whole, numbers = rows.source, rows.resolve(numbers)
        if whole not in wholes:
            wholes[whole] = length
            length += len(whole)
        chosen.append(numbers + wholes[whole])
    return Picked(Joined(list(wholes), joined_type(sources)), np.concatenate(chosen))


def _is_alike(rows: Transformed, other: Transformed) -> bool:
    given, other_given = rows.source, other.source
    same_input = (given.shape[1:], given.dtype) == (other_given.shape[1:], other_given.dtype)
    return same_input and rows.function == other.function
