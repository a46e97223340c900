"""The cells of a column that holds no pixels, which are numbers only if all of them are."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mnist_store._base.advice import ChoiceError, MissingLabelError, advice, notice
from mnist_store._base.errors import FormatError
from mnist_store._formats.csv.layout import Layout
from mnist_store._formats.csv.lines import Line, is_number
from mnist_store._formats.csv.parser import MEND, cell_fault
from mnist_store._formats.spool import Spool
from mnist_store._rows.base import TEXT, Array
from mnist_store._table.table import LABELS
from mnist_store._transforms.labels import narrowest

FORMULA = re.compile(r"'*[=+\-@\t\r]")
"""What a spreadsheet would run. It is written after an apostrophe, which reading takes off."""
_INTEGER = re.compile(r"[-+]?\d{1,19}", re.ASCII)
_CODE = re.compile(r"0\d+|\d{19,}", re.ASCII)
_MISSING = re.compile(
    r"|\?|#?n/?a|<na>|null|[-+]?(nan|inf(inity)?)"
    r"|#\S+[!?]|#{3,}|err:\d+",  # a spreadsheet's failed formula, such as #DIV/0!
    re.IGNORECASE,
)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,'\s]\d{3})+([.,]\d+)?")
_DECIMAL = re.compile(r"[-+]?\d+([.,]\d+)?")  # in the digits of any script
_MOST_WORDS = 4096


@dataclass
class _Cells:
    """A column's cells of one kind."""

    count: int = 0
    first: str = ""
    """Where the first one is, and what is odd about it, as a sentence."""


class ValueColumn:
    """Spools its cells as text, and gives them their type when all have been seen."""

    def __init__(self, place: int, layout: Layout, spool: Spool) -> None:
        self._place, self._layout, self._spool = place, layout, spool
        self._is_label = place in layout.columns.labels
        self._key = f"\0{place}"  # in the spool, where it must not clash with a column's name
        self._numbers = 0
        self._has_fractions = False
        self._widths: set[int] = set()
        self._words: Counter[str] = Counter()
        self._spellings: dict[float, str] = {}
        self._clash: tuple[str, ...] = ()
        self._gaps, self._texts, self._codes = _Cells(), _Cells(), _Cells()
        self._group_marks: set[str] = set()
        self._grouped = _Cells()
        """The numbers such as `1.234`, whose mark may as well set off thousands."""
        self._longest_integer = 0
        self.decimal_marks = {"."} if layout.separator == "," else set[str]()
        """The marks that were seen where they cannot set off thousands, as in `1,5`."""

    def add(self, cells: tuple[str, ...], block: list[Line]) -> None:
        def note(kind: _Cells, cell: str, count: int, problem: str) -> None:
            kind.count += count
            kind.first = kind.first or located(cell, problem)

        def located(cell: str, problem: str) -> str:
            return cell_fault(block[cells.index(cell)], self._place, self._layout, problem)

        allowed = self._layout.declared.get(self._place)
        no_number = (
            "is not a number, as the other labels are" if self._is_label else "is no plain number"
        )
        for cell, count in Counter(cells).items():
            if is_number(cell) and not (self._layout.separator == "," and "," in cell):
                self._numbers += count
                if _INTEGER.fullmatch(cell):
                    self._longest_integer = max(self._longest_integer, len(cell.lstrip("-+")))
                elif _THOUSANDS.fullmatch(cell):
                    self._group_marks.add(cell[-4])
                    note(self._grouped, cell, count, "could be a fraction, or over a thousand")
                else:
                    self._has_fractions = True
                    self.decimal_marks |= set(cell) & set(".,")
                self._widths.add(len(cell))
                self._note_spelling(cell)
                if not self._is_label and _CODE.fullmatch(cell):
                    note(self._codes, cell, count, "has a leading zero or too many digits")
                continue
            if self._is_label and cell in ("", "?"):
                raise self._gap_error(located(cell, "is no label"))
            is_gap = _MISSING.fullmatch(cell) is not None
            if not is_gap and allowed is not None and cell not in allowed:
                raise FormatError(f"{located(cell, 'is not what the header declares')} {MEND}")
            note(self._gaps if is_gap else self._texts, cell, count, no_number)
            if len(self._words) < _MOST_WORDS:
                self._words[cell] += count
        self._spool.append(self._key, np.array(cells, TEXT))

    def _gap_error(self, fault: str) -> FormatError:
        error = FormatError if self._layout.columns.pixels else MissingLabelError
        return error(f"{fault} {MEND}")

    def _note_spelling(self, cell: str) -> None:
        """`1.1` beside `1.10` may be two codes, and `1,5` beside `1.500` two numbers."""
        if self._clash or len(self._spellings) == _MOST_WORDS:
            return
        value = _as_float(cell)
        if not value.is_integer() and self._spellings.setdefault(value, cell) != cell:
            self._clash = self._spellings[value], cell

    def pieces(self, key: str, decimal_marks: set[str]) -> Iterator[Array]:
        """The values of the array `key`, as texts or in the narrowest type that holds them.

        `decimal_marks` are those of all the table's columns.
        """
        is_text = bool(self._texts.count or self._codes.count or not self._numbers)
        if self._is_label and self._words and self._numbers:
            self._check_labels()
        elif is_text and self._place not in self._layout.declared:
            self._check_field(key)
        group_mark = "" if is_text else self._group_mark(key, decimal_marks)
        are_integers = not self._has_fractions and bool(group_mark or not self._grouped.count)
        if self._clash and not is_text:
            self._check_spellings(key)
        for texts in (piece.tolist() for piece in self._spool.take_back(self._key)):
            if is_text and self._layout.may_lack_labels:
                yield np.array(["" if text == "?" else unescaped(text) for text in texts], TEXT)
            elif is_text:
                yield np.array([unescaped(text) for text in texts], TEXT)
            elif are_integers and not self._words:
                yield self._narrowed([int(text.replace(group_mark, "")) for text in texts])
            else:
                yield np.array([_as_float(text.replace(group_mark, "")) for text in texts])

    def _group_mark(self, key: str, decimal_marks: set[str]) -> str:
        """The mark that sets off thousands in this column, if the table shows that one does."""
        may_be_grouped = len(self._group_marks) == 1 and self._longest_integer <= 3
        if not may_be_grouped or self._has_fractions or self._group_marks & decimal_marks:
            return ""
        if decimal_marks:
            return next(iter(self._group_marks))
        # Three fixed decimals would be written after the whole numbers too.
        if self._longest_integer and self._grouped.count > 1:
            unclear = f"{self._grouped.first} Save that column without marks for thousands"
            if self._is_label:
                raise FormatError(f"{unclear}, or with decimals in every cell.")
            self._spool.contents.add_notice(notice(f"{unclear}, unless fractions are meant."), key)
        return ""

    def _check_labels(self) -> None:
        """One word among numbers makes all labels names, numbered anew, so it must be meant."""
        if not self._texts.count:
            if any(np.isinf(_as_float(word)) for word in self._words):
                raise FormatError(f"{self._gaps.first} {MEND}")
            raise self._gap_error(self._gaps.first)
        first, *others = self._words
        is_lone_sign = not others and not first[0].isalpha()  # such as - for a gap
        are_strays = max(self._words.values()) == 1 and self._numbers > 2 * len(self._words)
        are_grouped = all(map(_THOUSANDS.fullmatch, self._words))
        if self._place in self._layout.declared or not (is_lone_sign or are_strays or are_grouped):
            return
        if LABELS not in self._layout.columns.answers:
            as_class = advice("If it is a class", labels=self._place)
            raise ChoiceError(f"{self._texts.first} {MEND}", as_class)
        renumbered = f"{self._texts.first} So all labels are read as names, and numbered anew."
        self._spool.contents.add_notice(notice(renumbered))

    def _check_field(self, key: str) -> None:
        """A field stays as it is written, but must not become text for a few cells unnoticed."""
        are_padded_alike = len(self._widths) == 1  # as ids and postcodes are
        odd = self._texts if self._texts.count or are_padded_alike else self._codes
        are_few = odd.count < self._numbers - self._codes.count
        are_numerals = odd is self._texts and all(
            _THOUSANDS.fullmatch(word) or _DECIMAL.fullmatch(word) or _MISSING.fullmatch(word)
            for word in self._words
        )
        if odd.count and (are_few or are_numerals):
            as_text = (
                f"{odd.first} So the whole column is read as text. For numbers, mend or empty "
                f"such cells ({odd.count:,} in all)."
            )
            self._spool.contents.add_notice(notice(as_text), key)

    def _check_spellings(self, key: str) -> None:
        merged = (
            f"In the column {self._layout.header[self._place]!r} of {self._spool.source}, "
            f"{' and '.join(self._clash)} are read as one number. If they are one, spell them "
            "alike. If they differ, read that column yourself, and give it to with_labels() or "
            "with_fields()."
        )
        if self._is_label:
            raise ChoiceError(merged, advice("To go without labels", labels=False))
        self._spool.contents.add_notice(notice(merged), key)

    def _narrowed(self, integers: list[int]) -> Array:
        if max(map(abs, integers)) >= 2**63:
            raise FormatError(f"{self._spool.source} has labels beyond int64. Renumber them.")
        return np.array(integers, narrowest(min(integers), max(integers)))


def unescaped(text: str) -> str:
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


def _as_float(text: str) -> float:
    has_value = is_number(text) or text.lower().endswith(("inf", "infinity"))
    return float(text.replace(",", ".")) if has_value else np.nan
