"""Carrying out the plan: from offers to a table for each split."""

import os
from typing import NamedTuple

import numpy as np

from mnist_store._base.errors import DatasetNotFoundError, FormatError
from mnist_store._base.text import listed, option
from mnist_store._discovery import classes, classic, joining, reading, shaping
from mnist_store._discovery.account import Account, Passed, Use
from mnist_store._discovery.plan import Offer, Plan, Rival, likely_labels, make_plan
from mnist_store._discovery.reading import Read
from mnist_store._discovery.selection import Selection, select
from mnist_store._formats import names
from mnist_store._formats.contents import ROW_NUMBER, SPLIT, Asked
from mnist_store._formats.registry import PICTURES
from mnist_store._ops.labels import Column
from mnist_store._rows.base import TEXT, Rows, origins, same_values
from mnist_store._rows.composing import subset
from mnist_store._rows.memory import ArrayRows
from mnist_store._rows.views import transformed
from mnist_store._storage import containers
from mnist_store._storage.paths import PathLike, absolute, is_url
from mnist_store._table.labels import with_labels
from mnist_store._table.table import IMAGES, LABELS, Table

_UNUSED_NAMES = (
    "It has neither a label for each image, nor a name for each label from 0. Check its length, "
    "or give it to with_labels()."
)
_UNREAD_LABELS = (
    "Labels in this form are not read. Give them to with_labels() (for pictures, in the order of "
    f"fields['path']), or pass {option(LABELS, False)}."
)


class Opened(NamedTuple):
    splits: dict[str, Table]
    account: Account


class LabelsOnlyError(DatasetNotFoundError):
    """There are labels but no images. `info` can still describe the labels."""

    labels: dict[str, Rows]
    """By split."""


def open_source(source: PathLike, asked: Asked) -> Opened:
    if asked == Asked() and not is_url(source) and (found := classic.open_folder(absolute(source))):
        return Opened(*found)
    with containers.kept_open():
        return load(select(source, asked), asked)


def load(selection: Selection, asked: Asked) -> Opened:
    known = selection.account
    account = Account(twins=[*known.twins], passed=[*known.passed], doubts=[*known.doubts])
    account.faults += known.faults
    loader = _Loader(selection, asked, account)
    splits: dict[str, Table] = {}
    for split in loader.plan.splits:
        for name, table in loader.tables(split).items():
            if name in splits:
                raise FormatError(
                    f"{selection.path} has the split {name!r} twice. Open one of its files."
                )
            splits[name] = table
    splits = _with_one_kind_of_label(splits)
    loader.account_for_the_rest(splits)
    if selection.url is not None:
        account.rename(selection.path, selection.url)
    return Opened(splits, account)


def _with_one_kind_of_label(splits: dict[str, Table]) -> dict[str, Table]:
    """Where one split has the labels 1, 2 and x, another's 1 and 2 are such names too."""
    texts = (table.classes or {} for table in splits.values() if table.is_numbered_by_us)
    if not any(name.isdecimal() for classes in texts for name in classes.values()):
        return splits

    def as_text(table: Table) -> Table:
        rows = table.labels
        if rows is None or table.classes or rows.dtype.kind not in "iu" or len(rows.shape) > 1:
            return table
        return with_labels(table, ArrayRows(rows.span(0, len(rows)).astype(TEXT)))

    return {name: as_text(table) for name, table in splits.items()}


class _Loader:
    def __init__(self, selection: Selection, asked: Asked, account: Account) -> None:
        self._selection, self._asked, self._account = selection, asked, account
        files = reading.read_all(selection, asked, account)
        self._files: dict[str, Read] = {str(own.found.entry): own for own in files}
        offers = [offer for own in files for offer in reading.offers_of(*own)]
        self.plan: Plan = make_plan(
            offers, asked, {name for own in files for name in own.contents.answers}
        )
        if not self.plan.splits:
            raise self._labels_only_error(offers)
        for rival in self.plan.rivals:
            self._compare(rival)
        self._shared_classes = self._find_shared_classes()

    def _rows(self, offer: Offer) -> Rows:
        return self._files[offer.file].contents.arrays[offer.key]

    def _labels_only_error(self, offers: list[Offer]) -> Exception:
        orphans, path = self.plan.orphans, self._selection.path
        if not orphans:
            return FormatError(
                f"{path} has no images, only {listed(own.title for own in offers)}. If it "
                "describes pictures, open the folder that holds both."
            )
        error = LabelsOnlyError(
            f"{path} has labels but no images: {listed(own.where for own in orphans)}. Open the "
            "folder that holds the images too, or read labels alone with open_idx() or "
            "`mnist-store info`."
        )
        error.labels = {own.split: self._rows(own) for own in orphans}
        return error

    def _compare(self, rival: Rival) -> None:
        chosen, other = self._rows(rival.chosen), self._rows(rival.other)
        if len(chosen.shape) != len(other.shape):  # QMNIST's plain labels are its first column
            chosen, other = (
                transformed(r, Column(0)) if len(r.shape) == 2 else r for r in (chosen, other)
            )
        role = str(rival.chosen.name.role)
        choices = [option(role, self._spelled(own)) for own in (rival.chosen, rival.other)]
        if same_values(chosen, other):
            self._account.twins.append((rival.other.where, rival.chosen.where))
        elif rival.is_as_likely:
            raise FormatError(
                f"{rival.chosen.where} and {rival.other.where} could both be the "
                f"{rival.chosen.split} {role}, and they differ. Pick one, with "
                f"{' or '.join(choices)}."
                + " If they are of two datasets, give each dataset a folder of its own."
                * (not rival.other.key)
            )
        else:
            reason = f"It differs from the {role} that are read. To use it, pass {choices[1]}."
            self._account.passed.append(Passed(rival.other.where, reason))

    def _spelled(self, offer: Offer) -> str:
        """As an option names it."""
        if offer.file == self._selection.path and offer.key:
            return offer.key if "/" in offer.key else offer.title
        return offer.where.removeprefix(os.path.dirname(self._selection.path))[1:].replace(
            os.sep, "/"
        )

    def _find_shared_classes(self) -> dict[int, str] | None:
        labels = [own[LABELS] for own in self.plan.splits.values() if LABELS in own]
        if self._selection.whole is not None:
            return None
        title = labels[0].title if labels else LABELS
        if self.plan.has_other_labels and "coarse" not in title:
            return None
        lists = {offer: self._rows(offer) for offer in self.plan.class_lists}
        inside = [classes.inside(lists, own, self._rows(own)) for own in labels if lists]
        return (
            classes.beside(self._selection, title)
            or (inside[0] if inside and all(inside) else None)
            or classes.official([self._rows(own) for own in labels])
        )

    def tables(self, split: str) -> dict[str, Table]:
        """One table, or several if a column names each row's split."""
        offers = self.plan.splits[split]
        found, contents = self._files[offers[IMAGES].file]
        columns = self._columns(split)
        if not contents.is_as_written:
            shaping.check_pair(
                offers[IMAGES], columns[IMAGES], offers.get(LABELS), columns.get(LABELS)
            )
        labels = columns.pop(LABELS, None)
        table = Table(columns, channels="first" if offers[IMAGES].key in contents.planar else None)
        if found.format.is_tidied and not contents.is_as_written:
            table = shaping.tidied(table, self._asked.shape)
            labels = (
                transformed(labels, Column(0)) if labels and labels.shape[1:] == (1,) else labels
            )
        try:
            table = with_labels(table, labels, self._classes(offers, labels))
        except ValueError as error:
            raise FormatError(f"{offers[LABELS].where}: {error}") from None
        table = shaping.shaped(table, self._asked, found.format is PICTURES, offers[IMAGES].where)
        self._account.uses += (self._use(offers[name], split, name) for name in table.columns)
        by_column = [name for name in table.fields if offers[name].name.role == SPLIT]
        tables = (
            shaping.by_split_column(table, by_column[0])
            if by_column and not found.name.split
            else {}
        )
        return tables or {split: table}

    def _use(self, offer: Offer, split: str, column: str) -> Use:
        format = self._files[offer.file].found.format
        if format is PICTURES and (tables := set(origins(self._rows(offer))) - {offer.file}):
            return Use(min(tables), "", "table", split, column)
        return Use(offer.file, offer.key, format.name, split, column)

    def _columns(self, split: str) -> dict[str, Rows]:
        """With the rows of other files matched to the images by their ids."""
        offers = self.plan.splits[split]
        columns = {name: self._rows(offer) for name, offer in offers.items()}
        is_kept = None
        for own, other in self.plan.joins[split]:
            places = joining.match(own, self._rows(own), other, self._rows(other), self._account)
            if places is not None:
                is_kept = places >= 0 if is_kept is None else is_kept & (places >= 0)
                for name in (name for name in columns if offers[name].file == other.file):
                    columns[name] = subset(columns[name], places.clip(0))
        for name, offer in offers.items():
            if offer.name.role == ROW_NUMBER and joining.counts_up(columns[name]):
                del columns[name]
        if is_kept is None or is_kept.all():
            return columns
        return dict(Table(columns).select(np.flatnonzero(is_kept)).columns)

    def _classes(self, offers: dict[str, Offer], labels: Rows | None) -> dict[int, str] | None:
        own = [
            self._files[o.file].contents.classes.get(o.key)
            for o in (offers.get(LABELS), offers[IMAGES])
            if o
        ]
        found = (
            own[0] if self.plan.has_other_labels and len(own) > 1 else next(filter(None, own), None)
        )
        return found or (None if labels is not None and labels.is_text else self._shared_classes)

    def account_for_the_rest(self, splits: dict[str, Table]) -> None:
        account = self._account
        account.passed += self.plan.passed
        for own in self.plan.orphans:
            account.faults.append(
                f"The {own.split!r} split is left out: {own.where} has no images beside it."
            )
            account.passed.append(Passed(own.where, account.faults[-1]))
        if not (self.plan.has_other_labels or any(table.classes for table in splits.values())):
            lists = (own for own in self.plan.class_lists if own.is_text)
            account.passed += (Passed(own.where, _UNUSED_NAMES) for own in lists)
        labelled = [name for name, table in splits.items() if table.labels is not None]
        if self._asked.labels is None and labelled and "train" in splits.keys() - labelled:
            account.doubts.append(
                f"In {self._selection.path}, {listed(labelled)} has labels and 'train' has none. "
                "If they are missing, fetch them."
            )
        unused = {own.where for own in account.passed}
        account.sources = [where for where in account.sources if where not in unused]
        known = {*unused, *account.sources}
        if self._asked.labels is not None or any(
            table.labels is not None for table in splits.values()
        ):
            return
        listing = self._selection.listing
        stems = {os.path.splitext(own.entry.name)[0] for own in listing.pictures}
        for entry in (
            *listing.unread,
            *(own.entry for own in listing.files if own.is_narrow_table),
        ):
            name = names.parse(str(entry).removeprefix(self._selection.path))
            may_hold_labels = name.role == LABELS or "annotation" in "".join(name.words).lower()
            if (may_hold_labels or os.path.splitext(entry.name)[0] in stems) and str(
                entry
            ) not in known:
                account.passed.append(Passed(str(entry), _UNREAD_LABELS))
        for split, offers in self.plan.splits.items():
            is_ours = self._files[offers[IMAGES].file].contents.is_as_written
            if not is_ours and (likely := likely_labels(offers.items())):
                account.doubts.append(
                    f"{offers[IMAGES].file} gives the {split!r} split no labels, but it has "
                    f"{listed(likely)}. Pick one, as in {option(LABELS, likely[0])}, or pass "
                    f"{option(LABELS, False)}."
                )
