"""CSV files with one image a row, parsed a block at a time."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np

from mnist_store._base.advice import Advice, ChoiceError, advice, notice
from mnist_store._base.errors import FormatError
from mnist_store._formats import columns, names
from mnist_store._formats.base import File, Kind
from mnist_store._formats.contents import Contents, OpenOptions
from mnist_store._formats.csv import lines, parser
from mnist_store._formats.csv.header import detect
from mnist_store._formats.csv.layout import LABEL_FIRST, LABEL_LAST, NO_LABEL, Layout
from mnist_store._formats.csv.lines import Line
from mnist_store._formats.csv.values import ValueColumn, unescaped
from mnist_store._formats.imported import imported
from mnist_store._formats.spool import Spool
from mnist_store._formats.unsupported import UnknownFileError
from mnist_store._rows.base import Array
from mnist_store._storage.entry import Entry
from mnist_store._table.table import IMAGES, LABELS

SAMPLE_LINES = 100
_LEAST_ROWS = 10
_TABLE = re.compile(
    rb'\d"? *[,;|\t ] *"?[-+.\d]'  # two numbers in a row
    rb'|(\d *"? *[,;|\t ] *"? *[A-Za-z_.]{1,30} ?\d*){16}'  # a header too long to see past
    rb"|(\d\r?\n){2}|\n[-+]?\d[-+.\deE]*\r?\n"  # a single column
    rb"|(?i:\.(png|jpe?g)\"?[,;|\t ][^\n]{1,99}\n[^\n]{1,199}\.(png|jpe?g))"  # a list of pictures
)
_NUMBERS = re.compile(rb"(?:(?<![A-Za-z])\d[^,;|\t \r\n]*[,;|\t ]+[\"\[ ]*[-+.]?){15}\d")
_TABLE_NAME = re.compile(r"(?i)\.[ct]sv(\.\w+)?$")
_SOURCE_CODE = re.compile(rb"[{}<>]|\w ?= ?\S")


def recognises(head: bytes, entry: Entry) -> bool:
    if b"\0" in head or not head.strip():
        return False
    name = names.parse(entry.name)
    is_text = entry.name.lower().endswith(".txt")
    is_named_as_data = is_text and name.is_telling and not name.words
    if is_named_as_data or _TABLE_NAME.search(entry.name):
        return True
    return _TABLE.search(head) is not None and (is_text or not _SOURCE_CODE.search(head))


def glance(file: File) -> Kind:
    if _is_wide(file.head):
        return Kind.TABLE
    first_line = file.head.partition(b"\n")[0].decode("latin1")
    header = re.findall(r"[^,;|\t\"\r]+", first_line)
    return Kind.SIDE if any(map(columns.is_label, header)) else Kind.NOTES


def _is_wide(head: bytes) -> bool:
    """Whether it has enough numbers in a row to be images, unlike a log or a submission."""
    longest = max(head.splitlines(), key=len)
    forms = Counter(re.findall(rb"([A-Za-z_]{1,30}) ?\d", longest))
    return max(forms.values(), default=0) >= columns.WIDE or _NUMBERS.search(longest) is not None


def refuse_nul_byte(head: bytes, entry: Entry) -> None:
    """For a file that is named as a table, and is not recognised only because of that byte."""
    if b"\0" in head and _TABLE_NAME.search(entry.name):
        line = head.partition(b"\0")[0].count(b"\n") + 1
        raise UnknownFileError(
            f"{entry}, line {line} has a NUL byte. {lines.NUL_REMEDY}",
            advice("If the byte belongs to a cell of text", format="csv"),
        )


def advice_for(head: bytes) -> list[Advice]:
    """For a file of unknown bytes: to read it as a table, if its last whole line is a row."""
    last_lines = head.splitlines()[-2:]
    is_row = b"\0" not in head and not any(map(_SOURCE_CODE.search, last_lines))
    has_pixels = is_row and any(map(_NUMBERS.search, last_lines))
    return [advice("If it is a table", format="csv")] if has_pixels else []


def claim(file: File, options: OpenOptions) -> Contents:
    return imported(file.entry, _unpack, options.of_tables())


def _unpack(entry: Entry, spool: Spool, options: OpenOptions) -> None:
    with lines.read(entry) as found:
        blocks = lines.blocks(found)
        top = next(blocks, [])
        layout = detect(top[:SAMPLE_LINES], options, str(entry))
        top = [line for line in top if line.number >= layout.first_line]
        spool_blocks(chain([top], blocks), layout, spool)


def spool_blocks(blocks: Iterable[list[Line]], layout: Layout, spool: Spool) -> None:
    values = {place: ValueColumn(place, layout, spool) for place in layout.others}
    labels = layout.columns.labels
    places = [place for place in values if place not in labels]
    header = [unescaped(name) for name in layout.header]
    fields = columns.field_roles(header, places, spool.source, layout.texts)
    evidence = _LabelEvidence(layout)
    dtype = None
    for block in blocks:
        parsed = parser.parse_fast(block, layout) or parser.parse_plain(block, layout)
        for column, cells in zip(values.values(), zip(*parsed.others, strict=True), strict=True):
            column.add(cells, block)
        if not layout.columns.pixels:
            continue
        if dtype is None:
            dtype = parser.pixel_type(parsed.pixels, block[0].text)
            _check_first_row(parsed.pixels, layout, spool)
        if layout.label_is_guessed:
            evidence.add(
                [row[layout.others.index(labels[0])] for row in parsed.others], parsed.pixels
            )
            evidence.check_last_column(parsed.pixels, dtype)
        spool.append(IMAGES, parser.as_stored(parsed.pixels, dtype, block, layout))
    if layout.label_is_guessed and dtype is not None:
        evidence.check(dtype, spool)
    marks = {mark for column in values.values() for mark in column.decimal_marks}
    label_columns = [values[place].pieces(LABELS, marks) for place in labels]
    for pieces in zip(*label_columns, strict=True):
        spool.append(LABELS, pieces[0] if len(labels) == 1 else _side_by_side(pieces, spool.source))
    spool.narrow(LABELS)
    for key, place in zip(fields, places, strict=True):
        for piece in values[place].pieces(key, marks):
            spool.append(key, piece)
    spool.contents.roles = {IMAGES: IMAGES, LABELS: LABELS, **fields}
    spool.contents.answers = layout.columns.answers
    spool.contents.pixel_columns = [layout.header[n] for n in layout.columns.pixels]
    spool.contents.headed = [LABELS] if layout.may_be_headed else []
    if len(labels) == 1:
        spool.contents.titles[LABELS] = layout.header[labels[0]]


def _check_first_row(pixels: Array, layout: Layout, spool: Spool) -> None:
    """A header of numbers, such as wavelengths, would pass for an image."""
    if layout.has_header or pixels.shape[1] < columns.WIDE or len(pixels) < _LEAST_ROWS:
        return
    rises = np.asarray((pixels[:, 1:] > pixels[:, :-1]).all(axis=1))
    is_outside = (pixels[0] < pixels[1:].min()) | (pixels[0] > pixels[1:].max())
    if (rises[0] and not rises[1:].any()) or is_outside.mean() > 0.5:
        unlike = (
            f"{layout.source}: line {layout.first_line} is read as an image, but is unlike all the "
            "others. If it is a header, remove it, or name the columns label,pixel0,pixel1,..."
        )
        spool.contents.add_notice(notice(unlike))


def _side_by_side(pieces: tuple[Array, ...], where: str) -> Array:
    are_texts = [piece.dtype.kind == "T" for piece in pieces]
    if all(are_texts) and all(set(piece.tolist()) <= {"True", "False"} for piece in pieces):
        return np.array(np.stack(pieces, axis=1) == "True", np.uint8)  # as pandas writes one-hot
    if any(are_texts):
        raise FormatError(
            f"{where} has several label columns with text. Pick one with labels= (--labels)."
        )
    return np.stack(pieces, axis=1)


class _LabelEvidence:
    """The evidence on whether a table without a header has its label first or last."""

    def __init__(self, layout: Layout) -> None:
        lacks = "has no name for its labels" if layout.has_header else "has no header"
        self._unnamed = f"{layout.source} {lacks}"
        self._layout = layout
        self._firsts: Counter[float] = Counter()
        self._lasts: Counter[float] = Counter()
        self._brightest = -np.inf

    def add(self, firsts: list[str], pixels: Array) -> None:
        if len(self._firsts) + len(self._lasts) < 2**12:
            self._firsts.update(float(c.replace(",", ".")) for c in firsts if lines.is_number(c))
            self._lasts.update(pixels[:, -1].tolist())
            self._brightest = max(self._brightest, pixels[:, :-1].max(initial=0))

    def check_last_column(self, pixels: Array, dtype: np.dtype[Any]) -> None:
        """Asks if only the last column has values that are no pixels: -1 may be a label."""
        if _fit(pixels[:, -1], dtype) or not _fit(pixels[:, :-1], dtype):
            return
        if _looks_like_labels(self._lasts) and self._firsts_fit(dtype):
            raise ChoiceError(
                f"{self._unnamed}, and its last column has values that no pixel has.",
                self._last_advice(),
            )

    def _firsts_fit(self, dtype: np.dtype[Any]) -> bool:
        return _fit(np.array([*self._firsts]), dtype)

    def _last_advice(self) -> Advice:
        place = self._layout.columns.pixels[-1]
        is_last = place == self._layout.width - 1
        return LABEL_LAST if is_last else advice(LABEL_LAST.when, labels=place)

    def check(self, dtype: np.dtype[Any], spool: Spool) -> None:
        """Labels take a few values, none nearly always. A corner pixel takes one or many."""
        firsts, lasts = self._firsts, self._lasts
        if not firsts or max(firsts) > self._brightest >= max(lasts):
            return  # no pixel is that bright
        first_advice = advice(LABEL_FIRST.when, labels=self._layout.columns.labels[0])
        if len(firsts) == firsts.total() > 10 and max(firsts) - min(firsts) < len(firsts):
            raise ChoiceError(
                f"{self._unnamed}, and its first column could number the rows.",
                first_advice,
                *([] if self._layout.has_header else [NO_LABEL]),
            )
        if not self._firsts_fit(dtype):
            return
        blank = ({0}, {255})
        last_may_be = _looks_like_labels(lasts) and lasts.total() > 2 * len(lasts)
        only_first_is_blank = set(firsts) in blank and set(lasts) not in blank
        last_is_likelier = not _looks_like_labels(firsts) or max(lasts) > self._brightest
        if only_first_is_blank or (last_may_be and last_is_likelier):
            raise ChoiceError(
                f"{self._unnamed}, and its last column looks more like labels than its first.",
                self._last_advice(),
                first_advice,
            )
        if last_may_be:
            guess = (
                f"{self._unnamed}. Its first column is read as the labels, but the last could be."
            )
            spool.contents.add_notice(notice(guess, first_advice, self._last_advice()))


def _fit(values: Array, dtype: np.dtype[Any]) -> bool:
    with np.errstate(all="ignore"):
        return dtype.kind == "f" or np.array_equal(values.astype(dtype), values)


def _looks_like_labels(counts: Counter[float]) -> bool:
    return len(counts) <= 64 and max(counts.values()) <= 0.9 * counts.total()
