"""The cells of a column that holds no pixels, which are numbers only if all of them are."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from mnist_store._base.advice import advice, doubt
from mnist_store._base.errors import FormatError
from mnist_store._formats.csv.layout import Layout
from mnist_store._formats.csv.lines import Line, is_number
from mnist_store._formats.csv.parsing import bad_cell
from mnist_store._formats.spool import Spool
from mnist_store._ops.labels import narrowest
from mnist_store._rows.base import TEXT, Array

FORMULA = re.compile(r"'*[=+\-@\t\r]")
"""What a spreadsheet would run. It is written after an apostrophe, which reading takes off."""
_INTEGER = re.compile(r"[-+]?\d{1,19}", re.ASCII)
_CODE = re.compile(r"0\d+|\d{19,}", re.ASCII)
_MISSING = re.compile(
    r"|\?|#?n/?a|<na>|null|[-+]?(nan|inf(inity)?)"
    r"|#\S+[!?]|#{3,}|err:\d+",  # a spreadsheet's failed formula, such as #DIV/0!
    re.IGNORECASE,
)
_MOST_WORDS = 4096


class ValueColumn:
    """Spools its cells as text, and gives them their type when all have been seen."""

    def __init__(self, place: int, layout: Layout, spool: Spool) -> None:
        self._place, self._layout, self._spool = place, layout, spool
        self._is_label, self._key = place in layout.columns.labels, f"\0{place}"
        self._numbers, self._are_integers, self._has_codes = 0, True, False
        self._words: Counter[str] = Counter()
        self._spellings: dict[float, str] = {}
        self._clash: tuple[str, ...] = ()
        self._word_error: FormatError | None = None

    def add(self, cells: tuple[str, ...], block: list[Line]) -> None:
        def error(cell: str, problem: str) -> FormatError:
            return bad_cell(block[cells.index(cell)], self._place, self._layout, problem)

        for cell, count in Counter(cells).items():
            if is_number(cell) and not (self._layout.separator == "," and "," in cell):
                self._numbers += count
                self._are_integers &= _INTEGER.fullmatch(cell) is not None
                self._note_spelling(cell)
                self._has_codes |= not self._is_label and _CODE.fullmatch(cell) is not None
            elif self._is_label and cell in ("", "?"):
                raise error(cell, "is no label")
            elif len(self._words) < _MOST_WORDS:
                self._words[cell] += count
                if self._is_label and not self._word_error:
                    self._word_error = error(cell, "is not a number, as the other labels are")
        self._spool.append(self._key, np.array(cells, TEXT))

    def _note_spelling(self, cell: str) -> None:
        """`1.1` beside `1.10` may be two codes, and `1,5` beside `1.500` two numbers."""
        if self._clash or len(self._spellings) == _MOST_WORDS:
            return
        value = _as_float(cell)
        if not value.is_integer() and self._spellings.setdefault(value, cell) != cell:
            self._clash = self._spellings[value], cell

    def pieces(self) -> Iterator[Array]:
        """The values, as texts or in the narrowest type that holds them."""
        are_gaps = all(map(_MISSING.fullmatch, self._words))
        if self._word_error and self._numbers:
            self._check_words_among_numbers(self._word_error, are_gaps)
        is_text = not (are_gaps and self._numbers) or self._has_codes
        if self._clash and not is_text:
            merged = (
                f"In the column {self._layout.header[self._place]!r} of {self._spool.source}, "
                f"{' and '.join(self._clash)} are read as one number. If they differ, read that "
                "column yourself, and give it to with_labels() or with_fields()."
            )
            self._spool.contents.doubt(doubt(merged))
        for texts in (piece.tolist() for piece in self._spool.take_back(self._key)):
            if is_text:
                yield np.array([unescaped(text) for text in texts], TEXT)
            elif self._are_integers and not self._words:
                yield self._narrowed([int(text) for text in texts])
            else:
                yield np.array([_as_float(text) for text in texts])

    def _check_words_among_numbers(self, error: FormatError, are_gaps: bool) -> None:
        """One word makes all labels names, which are numbered anew, so it must be meant."""
        is_chosen = "labels" in self._layout.columns.answers
        are_strays = max(self._words.values()) == 1 and self._numbers > 2 * len(self._words)
        if are_gaps or (are_strays and not is_chosen):
            raise error
        first, *others = self._words
        if not (others or first[0].isalpha() or is_chosen):  # such as - for a gap
            renumbered = f"{error} As it stands, all labels are read as names, and numbered anew."
            self._spool.contents.doubt(
                doubt(renumbered, advice("If it is a class", labels=self._place))
            )

    def _narrowed(self, integers: list[int]) -> Array:
        if max(map(abs, integers)) >= 2**63:
            raise FormatError(f"{self._spool.source} has labels beyond int64. Renumber them.")
        return np.array(integers, narrowest(min(integers), max(integers)))


def unescaped(text: str) -> str:
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


def _as_float(text: str) -> float:
    has_value = is_number(text) or text.lower().endswith(("inf", "infinity"))
    return float(text.replace(",", ".")) if has_value else np.nan
