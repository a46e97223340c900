"""Opening a source from end to end, with each piece of advice tried before it is given."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from mnist_store._base.advice import Advice, ChoiceError, Doubt, doubt
from mnist_store._base.errors import FormatError, MnistStoreError, changed_error
from mnist_store._base.text import dimensions
from mnist_store._discovery import leftovers, verdicts
from mnist_store._discovery.account import IGNORED, Account, Line, at_most, file_line, line_of
from mnist_store._discovery.attempt import Attempt, is_affordable
from mnist_store._discovery.build import build
from mnist_store._discovery.failures import without_frames
from mnist_store._discovery.search import Search
from mnist_store._discovery.source import Source, located
from mnist_store._disk.paths import PathLike
from mnist_store._formats.base import File, Kind
from mnist_store._formats.contents import Asked
from mnist_store._rows.deferred import Deferred
from mnist_store._storage import containers
from mnist_store._table.table import Table

_MOST_TRIED = 12
_MOST_LISTED = 12


class Opened(NamedTuple):
    splits: dict[str, Table]
    account: Account


def open_source(source: PathLike, asked: Asked) -> Opened:
    with containers.kept_open():
        return Opening(source, asked).run()


class Opening:
    def __init__(self, given: PathLike, asked: Asked) -> None:
        self._adviser = _Adviser(given, asked)
        try:
            self.source = self._adviser.source = located(given, asked)
        except ChoiceError as error:
            raise FormatError(str(self._adviser.checked(error.doubt, []))) from None
        self._search, self._asked = Search(self.source, asked), asked

    def run(self) -> Opened:
        with self._refusing():
            return self._opened(_planned(self._search))

    def files(self) -> list[File]:
        """Those of the dataset that would be opened, with their spare copies."""
        with self._refusing():
            candidate = self._search.chosen()
        return [*candidate.anchors, *(f for f in candidate.sides if f.kind is not Kind.NOTES)]

    def _opened(self, attempt: Attempt) -> Opened:
        account, stock = Account(), attempt.stock
        try:
            splits = build(attempt.plan, self._asked, account.doubts)
        finally:  # a source that was replaced halfway would give old images with new labels
            if any(file.entry.version() != was for file, was in stock.versions.items()):
                raise changed_error(self.source.path)
        verdicts.enter(stock, attempt.plan, self._asked, account)
        leftovers.enter(self._search, attempt, account)
        account.doubts = [self._adviser.checked(found, stock.claims) for found in account.doubts]
        return Opened(splits, account)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        """An error carries all that is there, for `info`, and tells of it if there is a choice."""
        try:
            yield
        except MnistStoreError as error:
            refusal, arrays = error, list(self._arrays())
            if isinstance(error, ChoiceError):
                failed = (a for a in self._search.attempts.values() if a.error is error)
                files = [file for attempt in failed for file in attempt.candidate.anchors]
                refusal = FormatError(f"{self._adviser.checked(error.doubt, files)}{_told(arrays)}")
            vars(refusal)["arrays"] = arrays
            self._let_go(error)
            raise refusal from error.__cause__

    def _let_go(self, error: Exception) -> None:
        """A refusal's handler may replace the files, which Windows bars if they are mapped."""
        from traceback import clear_frames

        self._search.attempts.clear()
        clear_frames(error.__traceback__)

    def _arrays(self) -> Iterator[Line]:
        """As far as they can be listed at little cost."""
        search = self._search
        for candidate in search.candidates or list(search.attempts):
            is_known = candidate in search.attempts or is_affordable(candidate.files)
            offered = search.attempt(candidate).stock.offered if is_known else []
            for file in candidate.files:
                found = [line_of(o, IGNORED, doubt("")) for o in offered if o.file is file]
                yield from found or [file_line(file, IGNORED, doubt(""))]


def _planned(search: Search) -> Attempt:
    if (attempt := search.attempt(search.chosen())).error is not None:
        raise attempt.error
    return attempt


def _told(lines: list[Line]) -> str:
    arrays = [f"{a.address!r} ({dimensions(a.shape)} {a.dtype})" for a in lines if a.shape]
    shown = at_most(arrays, _MOST_LISTED)
    return f" It has {shown}, which images= and labels= can name." if arrays else ""


class _Adviser:
    def __init__(self, given: PathLike, asked: Asked) -> None:
        self._given, self._asked, self._tried = given, asked, 0
        self.source: Source | None = None

    def checked(self, found: Doubt, files: Iterable[File]) -> Doubt:
        """Files too large to read twice leave the advice of their format as it is."""
        if not found.advice or not is_affordable(files):
            return found
        return found._replace(advice=tuple(filter(self._works, found.advice)))

    def _works(self, call: Advice) -> bool:
        self._tried += 1
        try:
            return self._tried <= _MOST_TRIED and self._opens(call)
        except (MnistStoreError, ValueError, ImportError) as error:
            without_frames(error)  # an attempt may hold it
            return False

    def _opens(self, call: Advice) -> bool:
        asked = self._asked._replace(**call.options)
        listed = self.source if asked.format == self._asked.format else None
        search = Search(listed or located(self._given, asked), asked)
        if not is_affordable(search.chosen().anchors):
            return call.options.keys().isdisjoint(("images", "labels"))
        plan = _planned(search).plan
        if not any(isinstance(s.images.offer.rows, Deferred) for s in plan.splits.values()):
            build(plan, asked, [])
        return True
