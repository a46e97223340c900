"""Says which columns of a text table are its pixels, its labels and its fields."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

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


@dataclass(frozen=True)
class _Sample:
    """The first rows of a table, by column."""

    source: str
    names: list[str]
    has_header: bool
    cells: list[tuple[str, ...]]
    texts: frozenset[int]
    """The columns whose cells are mostly not numbers."""


class _Assignment(NamedTuple):
    columns: Columns
    is_packed: bool = False
    """Whether one cell holds all of an image."""
    label_is_guessed: bool = False


def assign(
    separator: str | None,
    first_line: int,
    header: list[str],
    data: list[list[str]],
    options: OpenOptions,
    where: str,
) -> Layout:
    """Say what each column is. `data` are the cells of the first rows."""
    sample = _sample_of(header, data, where)
    assigned = _confirmed_guess(sample, options) or _find_columns(sample, options)
    found, names = assigned.columns, list(sample.names)
    if assigned.is_packed:
        first_image = sample.cells[found.pixels[0]][0]
        shape = columns.image_shape([], len(spaced(first_image).split()))
    else:
        is_first_spare = 0 not in (*found.pixels, *found.labels)
        if not header and is_first_spare and counts_up(sample.cells[0]):
            names[0] = ""  # as pandas calls its index
        shape = columns.image_shape([names[n] for n in found.pixels], len(found.pixels))
    return Layout(
        source=where,
        separator=separator,
        first_line=first_line,
        header=names,
        columns=found,
        image_shape=shape,
        label_is_guessed=assigned.label_is_guessed,
        texts=frozenset() if assigned.is_packed else sample.texts,
        may_lack_labels=options.labels is False and not found.pixels,
        has_header=sample.has_header,
    )


def _sample_of(header: list[str], data: list[list[str]], where: str) -> _Sample:
    width = len(header) or Counter(map(len, data)).most_common(1)[0][0]
    names = header or [f"column{n}" for n in range(width)]
    padded = [(row + [""] * width)[:width] for row in data]
    cells = list(zip(*padded, strict=True))
    texts = frozenset(
        n
        for n, column in enumerate(cells)
        if sum(map(is_number, column)) * 2 < len(data) and not columns.are_pixels([names[n]])
    )
    return _Sample(where, names, bool(header), cells, texts)


def _confirmed_guess(sample: _Sample, options: OpenOptions) -> _Assignment | None:
    """The columns as they are without `labels=`, if that only confirms them.

    A spec names the labels that were guessed, and must then get the same pixels and fields.
    """
    if not (options.labels is False or isinstance(options.labels, str)):
        return None
    try:
        guess = _find_columns(sample, options._replace(labels=None))
    except FormatError:
        return None
    labels = guess.columns.labels
    if not labels:
        return guess if options.labels is False else None
    title = sample.names[labels[0]] if len(labels) == 1 else LABELS
    if options.labels != title:
        return None
    answered = guess.columns._replace(answers=[*guess.columns.answers, LABELS])
    return guess._replace(columns=answered, label_is_guessed=False)


def _find_columns(sample: _Sample, options: OpenOptions) -> _Assignment:
    """By their names if those tell, and else by their positions."""
    found = columns.by_name(sample.names, options, sample.source, sample.texts)
    packed = [n for n in sorted(sample.texts) if is_packed(sample.cells[n][0])]
    if packed:
        return _Assignment(_with_packed(found, packed, sample, options), is_packed=True)
    is_guessed = False
    if _is_side_table(found, sample.names, options):
        found = _as_side_table(found, sample, options)
    elif not sample.has_header or not (_is_named(found, sample.names) or options.labels is False):
        places = {*found.pixels, *found.labels} if sample.has_header else range(len(sample.names))
        found = _by_position(sorted(places), sample, options)
        is_guessed = (
            bool(found.labels) and not found.answers and found.labels[0] not in sample.texts
        )
    if not found.labels and options.labels is None:
        _check_index_is_no_label(sample)
    return _Assignment(found, label_is_guessed=is_guessed)


def _check_index_is_no_label(sample: _Sample) -> None:
    if sample.names[:1] == [""] and len(set(sample.cells[0])) * 2 < len(sample.cells[0]):
        raise ChoiceError(
            f"{sample.source} has an unnamed first column whose values repeat, like labels.",
            LABEL_FIRST,
            NO_LABEL,
        )


def _with_packed(
    found: Columns, packed: list[int], sample: _Sample, options: OpenOptions
) -> Columns:
    chosen = columns.find(options.images, sample.names)
    if chosen not in packed and len(packed) > 1:
        raise ChoiceError(
            f"{sample.source} has several columns that hold an image in a cell.",
            *(advice("To choose", images=columns.address(n, sample.names)) for n in packed[:3]),
        )
    place = chosen if chosen in packed else packed[0]
    if place in found.labels:
        raise ChoiceError(
            f"{sample.source}: column {place + 1} holds an image in each cell, so it cannot "
            "be the label. Name another with labels= (--labels).",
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


def _as_side_table(found: Columns, sample: _Sample, options: OpenOptions) -> Columns:
    """Without a label by name, columns that are all alike are the labels, such as one-hot ones."""
    if found.labels or options.labels is False:
        return Columns([], found.labels, found.answers)
    rest = [n for n, name in enumerate(sample.names) if not columns.is_identifier(name)]
    forms = {re.sub(r"\d+", "", sample.names[n]) for n in rest}
    are_alike = len(rest) == 1 or (len(rest) > 2 and len(forms) == 1 and not sample.texts)
    return Columns([], rest if are_alike else [], found.answers)


def _by_position(places: list[int], sample: _Sample, options: OpenOptions) -> Columns:
    """A run of pixels, beside a label, a row counter, both or neither."""
    size = math.prod(options.shape) if options.shape else math.isqrt(len(places)) ** 2
    extra, firsts = len(places) - size, sample.cells[places[0]]
    ends_in_text = [n for n in (places[0], places[-1]) if n in sample.texts]
    if extra == 0 and not ends_in_text:
        _check_ends_are_pixels(places, sample, options)
        return Columns(places, [], [])
    if extra < 0:
        raise FormatError(
            f"{sample.source} has {len(places):,} columns, which shape={options.shape} "
            "does not fit."
        )
    chosen = columns.find(options.labels, sample.names)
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
            f"{sample.source} has no header, and its first column never repeats, so it may "
            "hold row numbers rather than labels.",
            LABEL_FIRST,
            NO_LABEL,
        )
    if extra == 1 or (extra == 2 and counts_up(firsts)):
        return Columns(places[extra:], [places[extra - 1]], [])
    raise _unclear_error(places, sample, options)


def _check_ends_are_pixels(places: list[int], sample: _Sample, options: OpenOptions) -> None:
    """If a whole last column is empty, the labels and the other pixels are a square number too."""
    if options.labels is False or len(places) <= WIDE:
        return
    for end, inward in ("first", places), ("last", places[::-1]):
        counts = Counter(sample.cells[inward[0]])
        varies = len(counts) > 2 and 2 * max(counts.values()) <= counts.total()
        if varies and all(len(set(sample.cells[n])) == 1 for n in inward[1:3]):
            raise ChoiceError(
                f"{sample.source}: the {end} column varies like labels, unlike the pixels beside "
                f"it, but the other {len(places) - 1:,} are one too few for an image. If a column "
                "is empty or missing, fill it in.",
                NO_LABEL,
            )


def _around_label(label: int, places: list[int], size: int, sample: _Sample) -> Columns:
    """The `size` pixels, where the caller has named the label's column."""
    extra = len(places) - size
    is_after = label >= places[0] + max(1, extra)
    has_row_counter = is_after and extra == 2 and counts_up(sample.cells[places[0]])
    start = 1 if has_row_counter else 0
    pixels = places[start : start + size] if is_after else places[extra:]
    beside = sorted(set(places[start:]) - set(pixels))
    labels = beside if extra > 2 and _are_one_hot(beside, sample) else [label]
    return Columns([n for n in pixels if n != label], labels, [LABELS])


def _unclear_error(places: list[int], sample: _Sample, options: OpenOptions) -> ChoiceError:
    image = f"an image of shape {options.shape}" if options.shape else "a square image"
    text = (
        f"{sample.source} has {len(places):,} unnamed columns, which is not {image} with or "
        "without a label, so it is unclear which are pixels."
    )
    shape = options.shape
    if not shape and (side := square_side(len(places) - 1, 3)):
        shape = (side, side, 3)
    if shape:
        return ChoiceError(text, *_label_advice(places, shape, sample.texts))
    return ChoiceError(
        f"{text} Give the pictures' shape=(height, width), and labels= if a column holds them.",
        *_shape_advice(places, sample),
    )


def _label_advice(places: list[int], shape: tuple[int, ...], texts: frozenset[int]) -> list[Advice]:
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
    if not all(is_number(cell) for n in places for cell in sample.cells[n]):
        return []
    side = math.isqrt(len(places))
    spare = len(places) - side * side
    if spare > 2 and any(_are_one_hot(end, sample) for end in (places[:spare], places[-spare:])):
        return [advice("If the other columns are one-hot labels", shape=(side, side))]
    rows = np.array([[float(cell.replace(",", ".")) for cell in sample.cells[n]] for n in places]).T
    return [advice("If all are pixels", shape=shape) for shape in likely_shapes(rows)]


def _are_one_hot(places: list[int], sample: _Sample) -> bool:
    due = [0] * (len(places) - 1) + [1]
    return all(
        all(map(is_number, row)) and sorted(float(cell.replace(",", ".")) for cell in row) == due
        for row in zip(*(sample.cells[n] for n in places), strict=True)
    )
