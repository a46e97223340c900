"""`fit=`: how a picture reaches a size of other proportions."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from mnist_store._base.advice import Notice, advice, notice
from mnist_store._base.text import dimensions
from mnist_store._rows.base import Array

Fit: TypeAlias = Literal["stretch", "crop", "pad", "mnist"]
Size: TypeAlias = tuple[int, int]

FITS: tuple[Fit, ...] = ("stretch", "crop", "pad", "mnist")
_MOST_UNASKED_STRETCH = 1.25


def checked_fit(fit: Any) -> Fit | None:
    if fit is None:
        return None
    if not isinstance(fit, str) or fit not in FITS:
        raise ValueError(f"fit is one of {', '.join(map(repr, FITS))}, not {fit!r}.")
    return fit


def fitted(
    pixels: Array, size: Size, fit: Fit | None, axis: int, resize: Callable[[Array, Size], Array]
) -> Array:
    """Cropped to the middle or padded with zeros. `axis` runs down, and the next one across."""
    old = pixels.shape[axis], pixels.shape[axis + 1]
    if fit == "crop":
        window = [slice(None)] * pixels.ndim
        for n, kept in enumerate(largest_within(size, old)):
            start = (old[n] - kept) // 2
            window[axis + n] = slice(start, start + kept)
        return resize(pixels[tuple(window)], size)
    if fit == "pad":
        inner = largest_within(old, size)
        margins = [(0, 0)] * pixels.ndim
        for n, length in enumerate(inner):
            spare = size[n] - length
            margins[axis + n] = (spare // 2, spare - spare // 2)
        return np.pad(resize(pixels, inner), margins)
    return resize(pixels, size)


def largest_within(proportions: tuple[int, ...], frame: Size) -> Size:
    height, width = proportions
    scale = min(frame[0] / height, frame[1] / width)
    return max(1, round(height * scale)), max(1, round(width * scale))


def fitted_masks(masks: Array, size: Size, fit: Fit | None, axis: int) -> Array:
    """By the nearest pixel, as labels must not be blended."""

    def nearest(masks: Array, size: Size) -> Array:
        for along, length in enumerate(size, axis):
            places = (2 * np.arange(length) + 1) * masks.shape[along] // (2 * length)
            masks = masks.take(places, along)
        return masks

    return fitted(masks, size, fit, axis, nearest)


def is_distorted(old: tuple[int, ...], size: Size) -> bool:
    """Whether stretching changes the proportions by more than a quarter."""
    shorter, longer = sorted((old[0] * size[1], old[1] * size[0]))
    return longer > _MOST_UNASKED_STRETCH * shorter


def distortion_notice(what: str, old: tuple[int, ...], size: Size) -> Notice:
    return notice(
        f"Resizing to {dimensions(size)} changes the proportions of {what} ({dimensions(old)}) by "
        "more than a quarter.",
        advice("To keep them", fit="crop"),
        advice("To keep them", fit="pad"),
        advice("For handwritten characters", fit="mnist"),
        advice("If that is meant", fit="stretch"),
    )
