"""MNIST's preparation, for a drawing, scan or photograph of one character.

MNIST's digits were black and white, shrunk into 20 by 20 pixels with their proportions, and put
into 28 by 28 by their centre of mass. Most of this module gets from a page to such clean ink.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from mnist_store._rows.base import Array
from mnist_store._transforms.fits import Size, largest_within
from mnist_store._transforms.morphology import closed, components, dilated, dilated_round

Box: TypeAlias = tuple[slice, ...]

_BOX = 20 / 28
_STROKE = 2.2 / 20
"""Thinner strokes are widened to this share of the character's size. MNIST's are near it."""
_PAGE_PIXELS = 400
"""The longest side at which a page is searched."""
_FEWEST_PIXELS = 80
"""A character that is smaller there is looked at again, closer."""
_FAINTEST = 0.05
"""The least contrast of ink, as a share of white."""
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_STEEPEST_RULING = 0.25
_RULING_SAMPLES = 32


class Character(NamedTuple):
    pixels: Array
    """Larger where there is more ink."""
    is_alone: bool = True
    """False if the page seems to hold several characters."""


def prepared(pixels: Array, size: Size, white: float) -> Character:
    """Bytes, with white ink on black. All are zero if there is no ink.

    `pixels` are grey, or RGB along the last axis.
    """
    if pixels.ndim == 3 and pixels.shape[:2] == size and not np.ptp(pixels, axis=2).any():
        pixels = pixels[..., 0]
    if pixels.shape == size and _is_prepared(pixels, white):
        return Character(np.rint(pixels * (255 / white)).astype(np.uint8))
    ink = _ink(pixels, white)
    if ink is None:
        return Character(np.zeros(size, np.uint8))
    frame = _frame(size)
    strokes = _strokes(ink.pixels, max(120, 2 * max(frame)))
    small = _resized(strokes, largest_within(strokes.shape, frame))
    return ink._replace(pixels=_centred(np.rint(255 * small / small.max()).astype(np.uint8), size))


def _frame(size: Size) -> Size:
    return max(1, round(size[0] * _BOX)), max(1, round(size[1] * _BOX))


def _is_prepared(grey: Array, white: float) -> bool:
    """Whether it is already framed and centred as MNIST is. Resampling would only blur it."""
    if grey.min() != 0 or not 0.9 * white <= grey.max() <= white:
        return False
    size = grey.shape[0], grey.shape[1]
    filled = max(np.divide(grey[_bounds(grey > 0)].shape, _frame(size)))
    return bool(0.9 <= filled <= 1 and abs(_centre_of_mass(grey) - np.divide(size, 2)).max() <= 1)


def _ink(pixels: Array, white: float) -> Character | None:
    """How strong the character's ink is at each pixel of the page, or of a part of it."""
    factor = math.ceil(max(pixels.shape[:2]) / _PAGE_PIXELS)
    grey = _grey(_reduced(pixels, factor) / np.float32(white))
    if _is_noise(grey):
        return None
    if sheet := _sheet(grey):
        return _ink(pixels[_enlarged(sheet, 0, factor)], white)
    ink = _ink_of_page(grey if _has_dark_ink(grey) else -grey)
    if ink is None:
        return None
    box = _bounds(ink.pixels > 0)
    extent = max(ink.pixels[box].shape)
    if factor == 1:
        return ink if extent > max(grey.shape) / 20 else None
    if extent >= _FEWEST_PIXELS:
        return ink
    closer = _ink(pixels[_enlarged(box, extent // 2 + 2, factor)], white)
    if closer is None or (extent < max(grey.shape) / 20 and _is_dot(closer.pixels)):
        return None
    return ink._replace(pixels=closer.pixels)


def _is_dot(ink: Array) -> bool:
    is_ink = ink > ink.max() / 3
    return bool(is_ink.sum() > 0.4 * max(is_ink[_bounds(is_ink)].shape) ** 2)


def _enlarged(box: Box, margin: int, factor: int) -> Box:
    return tuple(slice(max(0, s.start - margin) * factor, (s.stop + margin) * factor) for s in box)


def _is_noise(grey: Array) -> bool:
    """Whether a picture that is too small to tell specks from strokes has no structure."""
    centred = grey - grey.mean()
    if max(grey.shape) > 2 * _FEWEST_PIXELS:
        return False
    steps = ((0, 1), (1, 0), (1, 1), (1, -1))
    likeness = max((centred * np.roll(centred, step, (0, 1))).sum() for step in steps)
    return bool(likeness <= 0.15 * np.square(centred).sum())


def _sheet(grey: Array) -> Box | None:
    """The inside of a sheet of paper that lies on a darker table, if there is one."""
    if min(grey.shape) < _FEWEST_PIXELS:
        return None
    table = np.quantile(np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]]), 0.8)
    is_bright = grey > 1.1 * table + _FAINTEST
    if is_bright.mean() < 0.15:
        return None
    filled = closed(is_bright.astype(np.int8), min(grey.shape) // 30, mirror=True)
    is_sheet = closed(-filled, min(grey.shape) // 6, mirror=True) < 0
    if is_sheet.sum() < 0.8 * filled.sum():  # light strokes
        return None
    outline = is_sheet & dilated(~is_sheet, 1)
    rise = dilated(grey, 2) + dilated(-grey, 2)
    if not outline.any() or np.median(rise[outline]) < 2 * _FAINTEST:  # a pool of light
        return None
    box = _bounds(is_sheet)
    # A sheet that lies askew has some table in the corners of its box.
    for margin in range(2, min(is_sheet[box].shape) // 5):
        inside = _enlarged(box, -margin, 1)
        if is_sheet[inside].mean() > 0.998:
            return inside
    return None


def _reduced(pixels: Array, factor: int) -> Array:
    from PIL import Image

    if factor == 1:
        return pixels.astype(np.float32)
    if pixels.dtype == np.uint8:
        return np.asarray(Image.fromarray(pixels).reduce(factor), np.float32)
    if pixels.ndim == 3:
        return np.dstack([_reduced(pixels[..., n], factor) for n in range(3)])
    return np.asarray(Image.fromarray(pixels.astype(np.float32)).reduce(factor))


def _grey(page: Array) -> Array:
    """The brightness, unless the pen is far clearer in one channel, as yellow is in blue."""
    if page.ndim == 2:
        return page
    choices: list[Array] = [page @ _LUMA, *(page[..., n] for n in range(3))]
    # The fourth power leaves it to the sharpest edges, and not to the noise.
    sharpness = [np.square(np.square(_steps(choice, 2))).sum() for choice in choices]
    sharpness[0] *= 2**4
    return np.ascontiguousarray(choices[int(np.argmax(sharpness))])


def _steps(values: Array, apart: int = 1) -> Array:
    down, across = values[apart:] - values[:-apart], values[:, apart:] - values[:, :-apart]
    return np.concatenate([down.ravel(), across.ravel()])


def _edge_energy(values: Array) -> float:
    """Large for a pen's sharp edges, and small for a shadow's soft ones."""
    return float(np.square(_steps(values)).sum())


def _ink_of_page(page: Array) -> Character | None:
    """From here on ink is darker than paper, so a page with light ink comes negated."""
    page = _without_ruling(page)
    if max(page.shape) >= _FEWEST_PIXELS:
        ink = _character(_ink_contrast(page, mirror=False))
        if ink is None or _sides_touched(ink.pixels) < 2:
            return ink
    # In a tight crop, a stroke along the border would pass for a shadow or the table.
    return _character(_ink_contrast(page, mirror=True))


def _widest_radius(page: Array) -> int:
    """The radius of a square that is too large to fit inside any stroke."""
    return max(1, max(page.shape) // 5)


def _sides_touched(ink: Array) -> int:
    return sum(bool(side.any()) for side in (ink[:2], ink[-2:], ink[:, :2], ink[:, -2:]))


def _has_dark_ink(grey: Array) -> bool:
    """Removing the ink leaves smooth paper, where removing the paper leaves a blot."""
    radius = _widest_radius(grey)
    light, dark = closed(grey, radius, mirror=True), -closed(-grey, radius, mirror=True)
    if max(np.ptp(light), np.ptp(dark)) < np.ptp(grey) / 2:
        # In a tight crop both are smooth. Paper is the commoner, above all in the corners.
        lightness = grey - (light + dark) / 2
        return bool(2 * lightness.mean() + lightness[np.ix_([0, -1], [0, -1])].mean() > 0)
    # On a log scale, a shadow has the same edge in both.
    return _edge_energy(np.log(light + 0.1)) < _edge_energy(np.log(dark + 0.1))


def _contrast(page: Array, paper: Array) -> Array:
    """The contrast under the page's best light, since a shadow dims ink and paper alike."""
    brightest = max(paper.max(), _FAINTEST)
    if paper.max() <= 0:
        return np.asarray(paper - page)
    return np.asarray((paper - page) * (brightest / np.maximum(paper, brightest / 3)))


def _ink_contrast(page: Array, *, mirror: bool) -> Array:
    """How far each pixel stands out from the paper around it, beyond the noise."""

    def within(radius: int) -> Array:
        contrast = _contrast(page, closed(page, radius, mirror=mirror))
        low, middle = np.quantile(contrast[::2, ::2], (0.1, 0.4))
        noise = middle + 3 * (middle - low)
        if mirror and noise > contrast.max() / 2 > 0.25:  # that is ink, which fills a tight crop
            noise = low
        return np.asarray(np.maximum(contrast - np.float32(noise), 0))

    widest = _widest_radius(page)
    wide = within(widest)
    energy = _edge_energy(wide)
    # The narrowest square that still holds the strokes lets the least shadow through.
    for radius in (widest // 8, widest // 4):
        if radius > 1 and _edge_energy(within(radius)) > 0.75 * energy:
            narrow = within(2 * radius)
            is_near_ink = dilated(narrow > narrow.max() / 2, 2 * radius)
            is_blot = is_near_ink & (wide > 0.8 * narrow.max())
            return np.where(is_blot, wide, narrow)
    return wide


def _without_ruling(page: Array) -> Array:
    """Paints paper over thin, straight lines that cross the page, but not over stronger ink."""
    if min(page.shape) < _FEWEST_PIXELS:
        return page
    paper = closed(page, max(page.shape) // 80 + 1, mirror=True)
    thin = _contrast(page, paper)
    broad = _contrast(paper, closed(paper, _widest_radius(page) // 3, mirror=True))
    is_hidden = broad > max(broad.max(), thin.max()) / 2  # a broad stroke may cover a line
    widened = np.where(is_hidden, np.inf, dilated(thin, 1))
    ruling = np.maximum(_level_ruling(widened), _level_ruling(widened.T).T)
    return np.where(thin < 1.5 * ruling, paper - np.median(paper - page), page)


def _level_ruling(thin: Array) -> Array:
    """At each pixel, the strength of the nearly horizontal ruled line that runs through it."""
    height, width = thin.shape
    reach = math.ceil(_STEEPEST_RULING * width / 2)
    across = np.linspace(-1, 1, width)
    columns = np.linspace(0, width - 1, _RULING_SAMPLES).astype(int)
    rows = np.arange(height + 2 * reach)[:, np.newaxis] + reach
    # A line may go on beyond the page, or where it is hidden, so those samples sort last.
    samples = np.pad(thin[:, columns], ((2 * reach, 2 * reach), (0, 0)), constant_values=np.inf)

    rises = np.arange(-reach, reach + 1)
    shifts = np.rint(rises[:, np.newaxis] * across[columns]).astype(int)
    best = _weakest_of_lines(samples, shifts + 2 * reach, height).sum(axis=1).argmax()
    rise = rises[best]
    lines = np.sort(samples[rows + shifts[best], np.arange(_RULING_SAMPLES)], axis=1)
    weakest = _weakest_of_lines(samples, shifts[[best]] + reach, len(rows))[0]
    middles = lines[np.arange(len(lines)), np.isfinite(lines).sum(axis=1) // 2]
    # Ink may lie along much of a line, so its weakest stretch bounds its strength.
    strength = dilated(np.minimum(middles, 2 * weakest)[:, np.newaxis], 1)[:, 0]
    noise = np.quantile(thin[:, columns], 0.15, method="lower")
    strength[strength < 2 * noise] = 0
    places = np.arange(height)[:, np.newaxis] + reach - np.rint(rise * across).astype(int)
    return np.asarray(strength[places])


def _weakest_of_lines(samples: Array, starts: Array, count: int) -> Array:
    """The third lowest sample along each line, or 0 if fewer than six are finite.

    Each row of `starts` is a line's row in each column of `samples`. It stands for `count` parallel
    lines, one below the other.
    """
    first, second, third = np.full((3, len(starts), count), np.inf, samples.dtype)
    finite = np.zeros(first.shape, np.uint8)
    windows = np.lib.stride_tricks.sliding_window_view(np.ascontiguousarray(samples.T), count, 1)
    for column, rows in zip(windows, starts.T, strict=True):
        values = column[rows]
        finite += np.isfinite(values)
        third = np.minimum(third, np.maximum(second, values))
        second = np.minimum(second, np.maximum(first, values))
        first = np.minimum(first, values)
    return np.where(finite >= 6, third, 0)


def _character(contrast: Array) -> Character | None:
    """Only the main stroke and the pieces that belong with it, or `None` for a blank page."""
    mask = contrast > max(_FAINTEST, 0.2 * contrast.max())
    if not mask.any():
        return None
    labels, boxes = components(mask)
    sides = boxes[:, 2:] - boxes[:, :2]
    lengths = sides.max(axis=1)
    areas = np.bincount(labels[mask])[1:]
    strengths = np.bincount(labels[mask], contrast[mask])[1:] / areas
    at_border = ((boxes[:, :2] == 0) | (boxes[:, 2:] == mask.shape)).any(axis=1)
    side = max(mask.shape)
    is_speck = (lengths <= side / 50) | ((lengths <= side / 20) & (areas > lengths**2 / 2))
    is_soft = _edge_widths(contrast, labels, strengths) > max(8, side / 35)
    is_shadow = (is_soft & (strengths < 0.4)) | (at_border & (strengths < 0.2))
    scores = np.sqrt(lengths * areas) * strengths * np.where(at_border, 0.25, 1)
    is_page_edge = at_border & (sides.min(axis=1) <= side // 80)
    scores[is_speck | is_shadow | is_page_edge] = 0
    main = int(scores.argmax())
    if not scores[main] or strengths[main] < 1.3 * _FAINTEST:
        return None

    shares = lengths / lengths[main]
    is_tiny = (shares < 0.1) | (is_speck & (areas < 0.1 * areas[main]))
    is_ink = (strengths > 0.55 * strengths[main]) & ~is_tiny & ~is_shadow
    is_stroke = is_ink & ~is_speck & (~at_border | at_border[main])
    # The longer a piece is, the farther off it may lie, as a share of the character's size.
    reaches = np.where(is_stroke, np.minimum(shares, 0.8), 0.08)
    is_kept = np.arange(len(boxes)) == main
    while True:
        corner, end = boxes[is_kept, :2].min(axis=0), boxes[is_kept, 2:].max(axis=0)
        gaps = np.maximum(boxes[:, :2] - end, corner - boxes[:, 2:]).max(axis=1)
        joins = is_ink & ~is_kept & (gaps <= reaches * (end - corner).max())
        if not joins.any():
            break
        is_kept |= joins
    is_large = is_stroke & (scores > 0.5 * scores[main])
    height, width = end - corner
    is_line_of_writing = is_large.sum() >= 3 and width > 2 * height
    is_alone = not (is_line_of_writing or (is_large & ~is_kept).any())
    return Character(contrast * dilated(np.append(False, is_kept)[labels], 1), is_alone)


def _edge_widths(contrast: Array, labels: Array, strengths: Array) -> Array:
    """Over how many pixels each component fades into the paper."""
    smooth = np.pad(contrast, 3, "edge")
    for _ in range(4):  # twice along each axis
        smooth = (smooth[:-2] + smooth[1:-1] + smooth[2:]).T / 3
    is_outline = (labels > 0) & dilated(labels == 0, 1)
    slopes = dilated(np.hypot(*np.gradient(smooth)), 1)[1:-1, 1:-1][is_outline]
    owners = labels[is_outline] - 1
    # A geometric mean, so that one soft side is enough to mark a shadow.
    totals = np.bincount(owners, np.log(slopes + 1e-4), len(strengths))
    counts = np.bincount(owners, minlength=len(strengths))
    return np.asarray(strengths / np.exp(totals / np.maximum(counts, 1)))


def _strokes(ink: Array, side: int) -> Array:
    """Cropped, about `side` pixels long, from 0 to 1, and no thinner than MNIST's."""
    ink = np.pad(ink[_bounds(ink > 0)], 1)
    ink = _resized(ink, largest_within(ink.shape, (side, side)))
    full = np.quantile(ink[ink > 0.2 * ink.max()], 0.8)
    strokes: Array = np.clip((ink / full - 0.25) / 0.35, 0, 1).astype(np.float32)
    strokes = strokes[_bounds(strokes > 0.5)]
    outline = np.hypot(*np.gradient(np.pad(strokes, 2))).sum()
    width = 2 * strokes.sum() / outline
    radius = round((_STROKE * max(strokes.shape) - width) / (2 * (1 - _STROKE)))
    return dilated_round(strokes, radius) if radius > 0 else strokes


def _resized(values: Array, size: Size) -> Array:
    from PIL import Image

    picture = Image.fromarray(values.astype(np.float32))
    return np.asarray(picture.resize(size[::-1], Image.Resampling.BICUBIC)).clip(0, values.max())


def _bounds(mask: Array) -> Box:
    used = (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))
    return tuple(slice(places[0], places[-1] + 1) for places in used)


def _centre_of_mass(grey: Array) -> Array:
    sums = (grey.sum(axis=axis, dtype=np.float64) for axis in (1, 0))
    return np.array([mass @ np.arange(len(mass)) / mass.sum() for mass in sums])


def _centred(small: Array, size: Size) -> Array:
    """By whole pixels, on row and column 14 of 28 as in MNIST, but never over the edge."""
    spare = np.subtract(size, small.shape)
    before = np.rint(np.divide(size, 2) - _centre_of_mass(small)).astype(int).clip(0, spare)
    return np.pad(small, np.stack([before, spare - before], axis=1))
