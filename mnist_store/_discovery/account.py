"""What became of each file and array of a source."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from os.path import basename
from typing import NamedTuple

from mnist_store._base.advice import Doubt, doubt
from mnist_store._base.errors import warn
from mnist_store._discovery.belonging import grouped
from mnist_store._discovery.offers import Offer
from mnist_store._formats.base import File
from mnist_store._rows.base import origins
from mnist_store._table.table import Splits

_MOST_NAMED = 40
USED, TWIN, IGNORED, UNRELATED = "used", "twin", "ignored", "unrelated"
"""What is unrelated is not data, or not of this dataset, so that nobody misses it."""


class Line(NamedTuple):
    """One array, or a file whose arrays were not looked at."""

    where: str
    address: str
    format: str | None
    verdict: str
    reason: Doubt = Doubt("")
    """For what is used, as what. For a twin, of what."""
    shape: tuple[int, ...] | None = None
    dtype: str | None = None


class Use(NamedTuple):
    file: str
    key: str
    """The array, if the file has several."""
    format: str
    split: str
    column: str


@dataclass
class Account:
    lines: list[Line] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    """All that is warned of, the faults included."""
    faults: list[str] = field(default_factory=list)
    """What shows that data is missing, such as labels without images. `verify` fails on these."""

    def warnings(self) -> list[str]:
        return list(dict.fromkeys(map(str, self.doubts)))

    def announce(self) -> None:
        for message in self.warnings():
            warn(message)

    def fault(self, text: str) -> None:
        self.faults.append(text)
        self.doubts.append(doubt(text))

    def pass_over(self, lines: list[Line], is_by_choice: bool = False) -> None:
        """One warning for each reason, unless the caller has asked for something else."""
        self.lines += lines
        ignored = [line for line in lines if line.verdict == IGNORED]
        self.ignored += (line.where for line in ignored)
        for text, same in grouped(ignored, lambda line: line.reason.text).items():
            if not is_by_choice and text not in self.faults:
                places = _some_of([line.where for line in same])
                self.doubts.append(Doubt(f"Passed over {places}. {text}", same[0].reason.advice))


def line_of(offer: Offer, verdict: str, reason: Doubt) -> Line:
    shape, dtype = offer.rows.shape, "text" if offer.rows.is_text else offer.rows.dtype.name
    if offer.key in offer.contents.members:  # their size is not known before they are decoded
        shape, dtype = shape[:1], "pictures"
    return Line(offer.where, offer.address, offer.file.format.name, verdict, reason, shape, dtype)


def file_line(file: File, verdict: str, reason: Doubt) -> Line:
    return Line(str(file), file.address, file.format.name, verdict, reason)


def at_most(texts: list[str], most: int) -> str:
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def _some_of(places: list[str]) -> str:
    """Paths, with the folder that they share said once."""
    if len(places) == 1:
        return places[0]
    shared = os.path.commonprefix(places)
    folder = shared[: max(shared.rfind("/"), shared.rfind(os.sep), shared.rfind(":")) + 1]
    shown = at_most([place.removeprefix(folder) for place in places], _MOST_NAMED)
    return f"{len(places):,} items in {folder.rstrip(':')} ({shown})" if folder else shown


class WholeFiles(Account):
    """For tables in which each column is a file, and nothing was passed over.

    It is written out only when asked for, as that takes a tenth of the time of opening MNIST.
    """

    def __init__(self, splits: Splits, format: str) -> None:
        self.ignored, self.doubts, self.faults, self._format = [], [], [], format
        self._columns = [  # not the rows themselves, which a closed store must let go of
            (rows.origin or origins(rows)[0], split, column, rows.shape, rows.dtype)
            for split, table in splits.items()
            for column, rows in table.columns.items()
        ]

    @cached_property
    def sources(self) -> list[str]:  # type: ignore[override]
        return [use.file for use in self.uses]

    @cached_property
    def uses(self) -> list[Use]:  # type: ignore[override]
        return [Use(file, "", self._format, *place) for file, *place, _, _ in self._columns]

    @cached_property
    def lines(self) -> list[Line]:  # type: ignore[override]
        return [
            Line(file, basename(file), self._format, USED, doubt(" ".join(use)), shape, dtype.name)
            for file, *use, shape, dtype in self._columns
        ]
