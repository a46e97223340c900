"""Says which columns of a text table are its pixels, its labels and its fields."""

import math
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mnist_store._base.advice import Advice, ChoiceError, advice
from mnist_store._base.checks import square_side
from mnist_store._base.errors import FormatError
from mnist_store._base.limits import MAX_FIELDS
from mnist_store._formats import columns
from mnist_store._formats.columns import WIDE, Columns
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.csv.lines import counts_up, is_number, is_packed, spaced
from mnist_store._formats.csv.shapes import likely_shapes
from mnist_store._table.table import IMAGES, LABELS

_WIDEST_SIDE_TABLE = 48
LABEL_FIRST = advice("If the first column is the label", labels=0)
LABEL_LAST = advice("If the last column is the label", labels=-1)
NO_LABEL = advice("If there is no label", labels=False)
_Sample = list[tuple[str, ...]]
"""The first cells of each column."""


@dataclass(frozen=True)
class Layout:
    source: str
    separator: str | None
    """`None` stands for any run of spaces."""
    first_line: int
    header: list[str]
    """A name for every column. Those that the file does not name are `column0` and so on."""
    columns: Columns
    image_shape: tuple[int, ...]
    label_is_guessed: bool = False
    may_be_headed: bool = False
    """Whether the first row could be pandas's header, which numbers the columns."""
    declared: dict[int, frozenset[str] | None] = field(default_factory=dict)
    """For the columns whose type the file declares: the words that each may hold, or `None` for
    any."""
    texts: frozenset[int] = frozenset()
    """The columns whose first cells are mostly not numbers."""
    may_lack_labels: bool = False
    """Whether it is a side table whose labels are read as a field, gaps and all."""
    has_header: bool = True

    @property
    def width(self) -> int:
        return len(self.header)

    @cached_property
    def is_packed(self) -> bool:
        """Whether one cell holds all of an image."""
        return len(self.columns.pixels) == 1 < math.prod(self.image_shape)

    @cached_property
    def others(self) -> list[int]:
        """The columns that are not pixels, in the file's order."""
        return sorted(set(range(self.width)) - set(self.columns.pixels))


def assign(
    separator: str | None,
    first_line: int,
    header: list[str],
    data: list[list[str]],
    options: OpenOptions,
    where: str,
) -> Layout:
    """Say what each column is. `data` are the cells of the first rows."""
    layout = None
    if options.labels is False or isinstance(options.labels, str):
        # To ask for the labels that would be found anyway changes nothing, but ends the guessing.
        with suppress(FormatError):
            unasked = options._replace(labels=None)
            layout = _confirmed(
                _assign(separator, first_line, header, data, unasked, where), options
            )
    if layout is None:
        layout = _assign(separator, first_line, header, data, options, where)
    may_lack_labels = options.labels is False and not layout.columns.pixels
    return replace(layout, may_lack_labels=may_lack_labels, has_header=bool(header))


def _confirmed(layout: Layout, options: OpenOptions) -> Layout | None:
    """The same layout, if it has the labels that are asked for."""
    labels = layout.columns.labels
    if not labels:
        return layout if options.labels is False else None
    if options.labels != (layout.header[labels[0]] if len(labels) == 1 else LABELS):
        return None
    answered = layout.columns._replace(answers=[*layout.columns.answers, LABELS])
    return replace(layout, columns=answered, label_is_guessed=False)


def _assign(
    separator: str | None,
    first_line: int,
    header: list[str],
    data: list[list[str]],
    options: OpenOptions,
    where: str,
) -> Layout:
    width = len(header) or Counter(map(len, data)).most_common(1)[0][0]
    names = header or [f"column{n}" for n in range(width)]
    sample = list(zip(*((row + [""] * width)[:width] for row in data), strict=True))
    texts = {n for n, column in enumerate(sample) if sum(map(is_number, column)) * 2 < len(data)}
    texts -= {n for n in texts if columns.are_pixels([names[n]])}
    found = columns.by_name(names, options, where, texts)
    packed = [n for n in sorted(texts) if is_packed(sample[n][0])]
    guessed = False
    if packed:
        found = _with_packed(found, packed, names, options, where)
        count = len(spaced(sample[found.pixels[0]][0]).split())
        return Layout(where, separator, first_line, names, found, columns.image_shape([], count))
    if _is_side_table(found, names, options):
        found = _as_side_table(found, names, texts, options)
    elif not header or not (_is_named(found, names) or options.labels is False):
        candidates = sorted({*found.pixels, *found.labels}) if header else list(range(width))
        found = _by_position(candidates, sample, texts, names, options, where)
        guessed = bool(found.labels) and not found.answers and found.labels[0] not in texts
    lacks_labels = not found.labels and options.labels is None
    if lacks_labels and header[:1] == [""] and len(set(sample[0])) * 2 < len(data):
        raise ChoiceError(
            f"{where} has an unnamed first column whose values repeat, like labels.",
            LABEL_FIRST,
            NO_LABEL,
        )
    if not header and 0 not in (*found.pixels, *found.labels) and counts_up(sample[0]):
        names[0] = ""  # as pandas calls its index
    shape = columns.image_shape([names[n] for n in found.pixels], len(found.pixels))
    return Layout(
        where, separator, first_line, names, found, shape, guessed, texts=frozenset(texts)
    )


def _with_packed(
    found: Columns, packed: list[int], names: list[str], options: OpenOptions, where: str
) -> Columns:
    chosen = columns.find(options.images, names)
    if chosen not in packed and len(packed) > 1:
        raise ChoiceError(
            f"{where} has several columns that hold an image in a cell.",
            *(advice("To choose", images=columns.address(n, names)) for n in packed[:3]),
        )
    place = chosen if chosen in packed else packed[0]
    if place in found.labels:
        raise ChoiceError(
            f"{where}: column {place + 1} holds an image in each cell, so it cannot be the label. "
            "Name another with labels= (--labels).",
            NO_LABEL,
        )
    answers = [*found.answers, IMAGES] if place == chosen else found.answers
    return Columns([place], found.labels, answers)


def _is_named(found: Columns, names: list[str]) -> bool:
    pixel_names = [names[n] for n in found.pixels]
    is_numbered = all(name.isdecimal() for name in pixel_names)
    has_label = bool(found.labels) and not (is_numbered and names[found.labels[0]].isdecimal())
    return has_label or IMAGES in found.answers or columns.are_pixels(pixel_names)


def _is_side_table(found: Columns, names: list[str], options: OpenOptions) -> bool:
    """Whether it has no pixels of its own, but labels or other facts for images elsewhere."""
    if columns.are_pixels([names[n] for n in found.pixels]):
        return False
    is_small = len(found.pixels) + len(found.labels) <= 1 or not found.pixels
    return is_small or (options.is_side_table and len(names) <= _WIDEST_SIDE_TABLE)


def _as_side_table(
    found: Columns, names: list[str], texts: set[int], options: OpenOptions
) -> Columns:
    """Without a label by name, columns that are all alike are the labels, such as one-hot ones."""
    rest = [n for n, name in enumerate(names) if not columns.is_identifier(name)]
    forms = {re.sub(r"\d+", "", names[n]) for n in rest}
    are_alike = len(rest) == 1 or (len(rest) > 2 and len(forms) == 1 and not texts)
    labels = found.labels or (rest if are_alike and options.labels is not False else [])
    return Columns([], labels, found.answers)


def _by_position(
    places: list[int],
    sample: _Sample,
    texts: set[int],
    names: list[str],
    options: OpenOptions,
    where: str,
) -> Columns:
    """A run of pixels, beside a label, a row counter, both or neither."""
    size = math.prod(options.shape) if options.shape else math.isqrt(len(places)) ** 2
    extra, firsts = len(places) - size, sample[places[0]]
    ends_in_text = [n for n in (places[0], places[-1]) if n in texts]
    if extra == 0 and not ends_in_text:
        _check_ends_are_pixels(places, sample, options, where)
        return Columns(places, [], [])
    if extra < 0:
        raise FormatError(
            f"{where} has {len(places):,} columns, which shape={options.shape} does not fit."
        )
    chosen = columns.find(options.labels, names)
    if chosen in places:
        if extra > 2 and not options.shape:  # flat rows
            return Columns([n for n in places if n != chosen], [chosen], [LABELS])
        return _around_label(chosen, places, size, sample)
    if extra > 2 and options.shape:  # so only the values can show where the other columns are
        for pixels, beside in (places[:size], places[size:]), (places[extra:], places[:extra]):
            if _are_one_hot(beside, sample):
                return Columns(pixels, [] if options.labels is False else beside, [])
    elif options.labels is False:
        return Columns(places if extra > 2 else places[extra:], [], [])
    if extra == 1 and ends_in_text:
        return Columns([n for n in places if n != ends_in_text[0]], ends_in_text[:1], [])
    if extra == 1 and len(set(firsts)) == len(firsts) > 64:
        raise ChoiceError(
            f"{where} has no header, and its first column never repeats, so it may hold row "
            "numbers rather than labels.",
            LABEL_FIRST,
            NO_LABEL,
        )
    if extra == 1 or (extra == 2 and counts_up(firsts)):
        return Columns(places[extra:], [places[extra - 1]], [])
    raise _unclear_error(places, sample, texts, options, where)


def _check_ends_are_pixels(
    places: list[int], sample: _Sample, options: OpenOptions, where: str
) -> None:
    """If a whole last column is empty, the labels and the other pixels are a square number too."""
    if options.labels is False or len(places) <= WIDE:
        return
    for end, inward in ("first", places), ("last", places[::-1]):
        counts = Counter(sample[inward[0]])
        varies = len(counts) > 2 and 2 * max(counts.values()) <= counts.total()
        if varies and all(len(set(sample[n])) == 1 for n in inward[1:3]):
            raise ChoiceError(
                f"{where}: the {end} column varies like labels, unlike the pixels beside it, but "
                f"the other {len(places) - 1:,} are one too few for an image. If a column is empty "
                "or missing, fill it in.",
                NO_LABEL,
            )


def _around_label(label: int, places: list[int], size: int, sample: _Sample) -> Columns:
    """The `size` pixels, where the caller has named the label's column."""
    extra = len(places) - size
    is_after = label >= places[0] + max(1, extra)
    has_row_counter = is_after and extra == 2 and counts_up(sample[places[0]])
    start = 1 if has_row_counter else 0
    pixels = places[start : start + size] if is_after else places[extra:]
    beside = sorted(set(places[start:]) - set(pixels))
    labels = beside if extra > 2 and _are_one_hot(beside, sample) else [label]
    return Columns([n for n in pixels if n != label], labels, [LABELS])


def _unclear_error(
    places: list[int], sample: _Sample, texts: set[int], options: OpenOptions, where: str
) -> ChoiceError:
    image = f"an image of shape {options.shape}" if options.shape else "a square image"
    text = (
        f"{where} has {len(places):,} unnamed columns, which is not {image} with or without a "
        "label, so it is unclear which are pixels."
    )
    shape = options.shape
    if not shape and (side := square_side(len(places) - 1, 3)):
        shape = (side, side, 3)
    if shape:
        return ChoiceError(text, *_label_advice(places, shape, texts))
    return ChoiceError(
        f"{text} Give the pictures' shape=(height, width), and labels= if a column holds them.",
        *_shape_advice(places, sample),
    )


def _label_advice(places: list[int], shape: tuple[int, ...], texts: set[int]) -> list[Advice]:
    """For each end that leaves a picture's worth of numbers at the other."""
    size = math.prod(shape)
    ends = (LABEL_FIRST, places[0], places[-size:]), (LABEL_LAST, -1, places[:size])
    return [
        advice(remedy.when, labels=label, shape=shape)
        for remedy, label, pixels in ends
        if texts.isdisjoint(pixels) and len(places) - size <= MAX_FIELDS
    ]


def _shape_advice(places: list[int], sample: _Sample) -> list[Advice]:
    """Advice on the shapes that account for every column."""
    if not all(is_number(cell) for n in places for cell in sample[n]):
        return []
    side = math.isqrt(len(places))
    spare = len(places) - side * side
    if spare > 2 and any(_are_one_hot(end, sample) for end in (places[:spare], places[-spare:])):
        return [advice("If the other columns are one-hot labels", shape=(side, side))]
    rows = np.array([[float(cell.replace(",", ".")) for cell in sample[n]] for n in places]).T
    return [advice("If all are pixels", shape=shape) for shape in likely_shapes(rows)]


def _are_one_hot(places: list[int], sample: _Sample) -> bool:
    due = [0] * (len(places) - 1) + [1]
    return all(
        all(map(is_number, row)) and sorted(float(cell.replace(",", ".")) for cell in row) == due
        for row in zip(*(sample[n] for n in places), strict=True)
    )
