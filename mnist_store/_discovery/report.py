"""What became of each file and array of a source."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from os.path import basename
from typing import TYPE_CHECKING, NamedTuple

from mnist_store._base.advice import Notice, notice
from mnist_store._base.errors import DatasetNotFoundError, warn
from mnist_store._discovery.arrays import FoundArray
from mnist_store._discovery.candidates import grouped
from mnist_store._formats.base import File
from mnist_store._formats.spec import Spec, SplitSpec
from mnist_store._rows.base import Rows, origins
from mnist_store._table.table import IMAGES, LABELS, Splits, Table

if TYPE_CHECKING:
    from mnist_store._formats.pictures.folders import PictureFolder

_MOST_NAMED = 40
_MOST_CALLS = 8
USED, TWIN, IGNORED, UNRELATED = "used", "twin", "ignored", "unrelated"
"""What is unrelated is not data, or not of this dataset, so that nobody misses it."""


class Line(NamedTuple):
    """One array, or a file whose arrays were not looked at."""

    where: str
    address: str
    format: str | None
    verdict: str
    reason: Notice = Notice("")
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
class OpenReport:
    lines: list[Line] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    spec: Spec = field(default_factory=Spec)
    files: list[str] = field(default_factory=list)
    """Those that were read, but for pictures."""
    pictures: list[list[str]] = field(default_factory=list)
    """The paths of those that were read, below the source."""
    folders: Mapping[str, "PictureFolder"] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    """All that is warned of, the faults included."""
    faults: list[str] = field(default_factory=list)
    """What shows that data is missing, such as labels without images. `verify` fails on these."""

    def sources(self) -> list[str]:
        places = (path.rpartition("/") for paths in self.pictures for path in paths)
        return [*(str(self.folders[folder].entry(name)) for folder, _, name in places), *self.files]

    def warnings(self) -> list[str]:
        return list(dict.fromkeys(map(str, self.notices)))

    def announce(self) -> None:
        for message in self.warnings():
            warn(message)

    def fault(self, text: str) -> None:
        self.faults.append(text)
        self.notices.append(notice(text))

    def pass_over(self, lines: list[Line], is_quiet: bool = False) -> None:
        """With one warning for each reason."""
        self.lines += lines
        ignored = [line for line in lines if line.verdict == IGNORED]
        self.ignored += (line.where for line in ignored)
        for text, same in grouped(ignored, lambda line: line.reason.text).items():
            if not is_quiet and text not in self.faults:
                places = _some_of([line.where for line in same])
                calls = {str(call): call for line in same for call in line.reason.advice}
                some_calls = tuple(calls.values())[:_MOST_CALLS]
                self.notices.append(Notice(f"Passed over {places}. {text}", some_calls))


class Opened(NamedTuple):
    splits: dict[str, Table]
    report: OpenReport


class LabelsOnlyError(DatasetNotFoundError):
    """There are labels but no images. `info` can still describe the labels."""

    labels: dict[str, Rows]
    """By split."""


def line_of(array: FoundArray, verdict: str, reason: Notice) -> Line:
    shape, dtype = array.rows.shape, "text" if array.rows.is_text else array.rows.dtype.name
    return Line(array.where, array.address, array.file.format.name, verdict, reason, shape, dtype)


def file_line(file: File, verdict: str, reason: Notice) -> Line:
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


class WholeFiles(OpenReport):
    """For tables in which each column is a file, and nothing was passed over.

    It is written out only when asked for, as that takes a tenth of the time of opening MNIST.
    """

    def __init__(self, splits: Splits, format: str) -> None:
        self.ignored, self.notices, self.faults, self._format = [], [], [], format
        self._columns = [  # not the rows themselves, which a closed store must let go of
            (rows.origin or origins(rows)[0], split, column, rows.shape, rows.dtype)
            for split, table in splits.items()
            for column, rows in table.columns.items()
        ]

    def sources(self) -> list[str]:
        return [use.file for use in self.uses]

    @cached_property
    def spec(self) -> Spec:  # type: ignore[override]
        files = {(use.split, use.column): (basename(use.file),) for use in self.uses}
        splits = dict.fromkeys(use.split for use in self.uses)
        return Spec({name: SplitSpec(files[name, IMAGES], files[name, LABELS]) for name in splits})

    @cached_property
    def uses(self) -> list[Use]:  # type: ignore[override]
        return [
            Use(file, "", self._format, split, column) for file, split, column, *_ in self._columns
        ]

    @cached_property
    def lines(self) -> list[Line]:  # type: ignore[override]
        return [
            Line(file, basename(file), self._format, USED, notice(" ".join(use)), shape, dtype.name)
            for file, *use, shape, dtype in self._columns
        ]
