"""What became of each file and array of a source."""

import os
from dataclasses import dataclass, field
from typing import NamedTuple

from mnist_store._base.advice import Doubt, as_doubt, doubt
from mnist_store._base.errors import warn
from mnist_store._discovery.offers import Offer
from mnist_store._formats.base import File
from mnist_store._rows.base import stored
from mnist_store._table.table import Table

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
        reasons: dict[str, list[Line]] = {}
        for line in (line for line in lines if line.verdict == IGNORED):
            self.ignored.append(line.where)
            reasons.setdefault(line.reason.text, []).append(line)
        for text, same in () if is_by_choice else reasons.items():
            if text not in self.faults:
                places = some_of([line.where for line in same])
                self.doubts.append(Doubt(f"Passed over {places}. {text}", same[0].reason.advice))


def as_reason(where: object, error: Exception) -> Doubt:
    """An error, for after a sentence that has named the file."""
    text, calls = as_doubt(error)
    if text.startswith(str(where)):
        text = text.replace(f"{where}, line", "At line", 1).replace(str(where), "It", 1)
    return Doubt(text, calls)


def line_of(offer: Offer, verdict: str, reason: Doubt) -> Line:
    shape, dtype = offer.rows.shape, "text" if offer.rows.is_text else offer.rows.dtype.name
    if offer.key in offer.contents.members:  # their size is not known before they are decoded
        shape, dtype = shape[:1], "pictures"
    return Line(offer.where, offer.address, offer.file.format.name, verdict, reason, shape, dtype)


def file_line(file: File, verdict: str, reason: Doubt) -> Line:
    return Line(str(file), file.address, file.format.name, verdict, reason)


def some_of(places: list[str], most: int = _MOST_NAMED) -> str:
    """Paths, with the folder that they share said once."""
    if len(places) == 1:
        return places[0]
    shared = os.path.commonprefix(places)
    folder = shared[: max(shared.rfind("/"), shared.rfind(os.sep), shared.rfind(":")) + 1]
    shown = ", ".join(place.removeprefix(folder) for place in places[:most])
    if len(places) > most:
        shown += f" and {len(places) - most:,} more"
    return f"{len(places):,} items in {folder.rstrip(':')} ({shown})" if folder else shown


def of_whole_files(splits: dict[str, Table], format: str) -> Account:
    """For tables in which each column is a file, and nothing was passed over."""
    account = Account()
    for split, table in splits.items():
        for column, rows in table.columns.items():
            file = str(stored(rows)[0].origin)
            account.sources.append(file)
            account.uses.append(Use(file, "", format, split, column))
            verdict = USED, Doubt(f"{split} {column}")
            account.lines.append(
                Line(file, os.path.basename(file), format, *verdict, rows.shape, rows.dtype.name)
            )
    return account
