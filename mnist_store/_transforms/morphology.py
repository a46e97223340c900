"""Grey morphology and connected components of one picture, in NumPy."""

import numpy as np

from mnist_store._rows.base import Array


def _running_maximum(values: Array, window: int) -> Array:
    """The maximum of each window down the first axis, which gets shorter by `window - 1`."""
    span = 1
    while span < window:
        step = min(span, window - span)
        values = np.maximum(values[:-step], values[step:])
        span += step
    return values


def _square_maximum(values: Array, radius: int) -> Array:
    return _running_maximum(_running_maximum(values, 2 * radius + 1).T, 2 * radius + 1).T


def dilated(values: Array, radius: int) -> Array:
    """The largest value in the square around each pixel."""
    return _square_maximum(np.pad(values, radius, "edge"), radius)


def dilated_round(values: Array, radius: int) -> Array:
    """The largest value in an octagon at each pixel. The picture grows by `radius` on each side."""
    square = round(0.41 * radius)
    values = dilated(np.pad(values, radius), square)
    for _ in range(radius - square):
        wide = np.pad(values, 1)
        values = np.maximum(_running_maximum(wide[:, 1:-1], 3), _running_maximum(wide[1:-1].T, 3).T)
    return values


def closed(values: Array, radius: int, *, mirror: bool) -> Array:
    """Morphological closing: fills in all dark features that are narrower than the square.

    What touches the border is taken to go on for ever, unless the picture is mirrored there.
    """
    if mirror:
        return -dilated(-dilated(values, radius), radius)
    return -_square_maximum(-_square_maximum(np.pad(values, 2 * radius, "edge"), radius), radius)


def components(mask: Array) -> tuple[Array, Array]:
    """Each pixel's component, from 1, and each component's top, left, bottom and right.

    Pixels that meet at a corner are connected. The bottom and the right are exclusive.
    """
    stride = mask.shape[1] + 2
    changes = np.flatnonzero(np.diff(np.pad(mask, ((0, 0), (1, 1))).ravel()))
    starts, stops = changes[::2], changes[1::2]
    # The runs of the row above that each run touches.
    firsts = np.searchsorted(stops, starts - stride).tolist()
    lasts = np.searchsorted(starts, stops - stride, "right").tolist()
    parents = list(range(len(starts)))

    def root(run: int) -> int:
        while parents[run] != run:
            parents[run] = parents[parents[run]]
            run = parents[run]
        return run

    for run, (first, last) in enumerate(zip(firsts, lasts, strict=True)):
        for above in range(first, last):
            parents[root(above)] = root(run)
    roots, numbers = np.unique([root(run) for run in range(len(starts))], return_inverse=True)
    labels = np.zeros(mask.shape, np.intp)
    labels[mask] = np.repeat(numbers + 1, stops - starts)
    rows = starts // stride
    corners = np.full((len(roots), 2), mask.size)
    ends = np.zeros_like(corners)
    np.minimum.at(corners, numbers, np.stack([rows, starts % stride], 1))
    np.maximum.at(ends, numbers, np.stack([rows + 1, stops % stride], 1))
    return labels, np.hstack([corners, ends])
