"""What the columns of a table are, by their names: pixels, labels, ids or other fields."""

import math
import re
from collections import Counter
from collections.abc import Collection
from itertools import product
from typing import NamedTuple

from mnist_store._base.advice import ChoiceError, advice
from mnist_store._base.checks import square_side
from mnist_store._base.limits import MAX_FIELDS
from mnist_store._base.text import listed
from mnist_store._formats.contents import FIELD, ROW_NUMBER, SPLIT, OpenOptions
from mnist_store._formats.names import squashed
from mnist_store._table.table import IMAGES, LABELS

WIDE = 16
"""A table with this many columns may hold a pixel in each."""
_LABEL = re.compile(r"(class|fine)?labels?(\d+)?|class(es|id)?|targets?|y|digit|category|emotion")
_IDENTIFIER = re.compile(r"(image|img|row|sample)?(id|idx|index)|row|no|file(name)?|path")
_UNNAMED = re.compile(r"|unnamed\d+")
_SPLIT = re.compile(r"usage|split|set|subset|partition")
_PIXEL = re.compile(r".*pix.*\d.*|\d+(x\d+)+")


class Columns(NamedTuple):
    """By their places in the table. All the others are fields."""

    pixels: list[int]
    labels: list[int]
    answers: list[str]
    """Which of the options `images` and `labels` named a column."""


def is_identifier(name: str) -> bool:
    return _IDENTIFIER.fullmatch(squashed([name])) is not None or is_unnamed(name)


def is_unnamed(name: str) -> bool:
    return _UNNAMED.fullmatch(squashed([name])) is not None


def is_label(name: str) -> bool:
    return _LABEL.fullmatch(squashed([name])) is not None


def are_pixels(names: list[str]) -> bool:
    return bool(names) and all(_PIXEL.fullmatch(name.lower()) for name in names)


def find(wanted: str | int | None, header: list[str]) -> int | None:
    """The column that an option names, by its name or by its number."""
    if wanted is None or wanted is False:
        return None
    if isinstance(wanted, int):
        return wanted % len(header) if -len(header) <= wanted < len(header) else None
    if wanted in header:
        return header.index(wanted)
    alike = [n for n, name in enumerate(header) if squashed([name]) == squashed([wanted])]
    if not alike and re.fullmatch(r"-?\d{1,9}", wanted):
        return find(int(wanted), header)
    return alike[0] if len(alike) == 1 else None


def address(place: int, header: list[str]) -> str | int:
    """How an option names a column: by name, or by number if an earlier column has that name."""
    return header[place] if header.index(header[place]) == place else place


def by_name(
    header: list[str], options: OpenOptions, where: str, unfit: Collection[int] = ()
) -> Columns:
    """`unfit` are the columns that cannot be one pixel, such as those of text."""
    answers = []
    labels = [n for n, name in enumerate(header) if is_label(name)]
    rest = [n for n, name in enumerate(header) if not (is_label(name) or is_identifier(name))]
    rest = [n for n in rest if n not in unfit]
    chosen = find(options.labels, header)
    # `labels=-1` is meant for the files that have labels, not for a test set that ends in a pixel.
    if chosen is not None and isinstance(options.labels, int) and are_pixels([header[chosen]]):
        chosen = None
    if chosen is not None:
        labels, rest = [chosen], [n for n in rest if n != chosen]
        answers.append(LABELS)
    elif options.labels is False:
        labels = []
    elif len(labels) > 1 and not all(header[n].strip()[-1].isdecimal() for n in labels):
        raise ChoiceError(
            f"{where} has several columns that could be the label: "
            f"{listed(header[n] for n in labels)}.",
            *(advice("To choose", labels=address(n, header)) for n in labels[:3]),
        )
    elif len(labels) > 1 and options.labels == LABELS:  # the title of one-hot columns
        answers.append(LABELS)

    forms = {n: re.sub(r"\d+", "", squashed([header[n]])) for n in rest}
    counts = Counter(forms.values())
    asked_form = squashed([options.images]) if isinstance(options.images, str) else None
    named = [n for n in rest if forms[n] == asked_form]
    if named:
        answers.append(IMAGES)
    usual = [n for n in rest if counts[forms[n]] * WIDE >= len(rest)]
    if named:
        pixels = named
    elif named_as_pixels := [n for n in usual if are_pixels([header[n]])]:
        pixels = named_as_pixels
    elif len(usual) * 2 > len(rest):
        pixels = usual
    else:
        pixels = rest
    return Columns(_in_natural_order(pixels, header), labels, answers)


def field_roles(
    header: list[str], places: list[int], where: str, unfit: Collection[int] = ()
) -> dict[str, str]:
    """A distinct name for each of these columns, and what it is. `unfit` is as for `by_name`."""
    if len(places) > MAX_FIELDS:
        forms = Counter(re.sub(r"\d+", "", header[n]) for n in places if n not in unfit)
        raise ChoiceError(
            f"{where} has {len(places):,} columns that are not pixels, and the limit is "
            f"{MAX_FIELDS:,}.",
            *(
                advice("If they are the pixels", images=form)
                for form, count in forms.most_common(1)
                if form and len(header) - count <= MAX_FIELDS
            ),
        )
    roles: dict[str, str] = {}
    for name in (header[place] for place in places):
        if is_unnamed(name):
            key, role = "index", ROW_NUMBER
        elif _SPLIT.fullmatch(name.lower()):
            key, role = name, SPLIT
        else:
            key, role = name, FIELD
        while key in roles or key in (IMAGES, LABELS):
            key += "_"
        roles[key] = role
    return roles


def image_shape(names: list[str], count: int) -> tuple[int, ...]:
    """What names such as `1x1` spell out, or else a square if the pixels make one."""
    if spelled := spelled_shape(names):
        return spelled
    side = square_side(count)
    return (side, side) if side else (count,)


def pixel_names(shape: tuple[int, ...]) -> list[str]:
    """`1x1`, `1x2`, ...: names from which the shape can be read back."""
    return ["x".join(map(str, place)) for place in product(*(range(1, n + 1) for n in shape))]


def spelled_shape(names: list[str]) -> tuple[int, ...]:
    if not names or not all(re.fullmatch(r"\d{1,9}([xX]\d{1,9}){1,7}", n, re.ASCII) for n in names):
        return ()
    shape = max(tuple(map(int, n.lower().split("x"))) for n in names)
    fits = math.prod(shape) == len(names) and set(pixel_names(shape)) == {n.lower() for n in names}
    return shape if fits else ()


def _in_natural_order(places: list[int], header: list[str]) -> list[int]:
    """If the names differ in their numbers only, those give the order, whatever the file's is."""
    names = [header[place] for place in places]
    patterns = {re.sub(r"\d+", "#", name.lower()) for name in names}
    if len(patterns) != 1 or len(set(names)) < len(names):
        return places
    return sorted(places, key=lambda n: list(map(int, re.findall(r"\d{1,9}", header[n]))))
