"""The plan: which arrays are the images, labels and fields of which split. It is plain data."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mnist_store._base.advice import ChoiceError, Doubt, advice, doubt
from mnist_store._base.errors import FormatError
from mnist_store._discovery import images, joining
from mnist_store._discovery.belonging import best, closeness, grouped
from mnist_store._discovery.images import Host
from mnist_store._discovery.joining import Link
from mnist_store._discovery.offers import Offer
from mnist_store._formats import names
from mnist_store._formats.base import File
from mnist_store._formats.contents import CLASSES, SPLIT
from mnist_store._rows.base import TEXT, Array, Indices
from mnist_store._table.labels import distinct
from mnist_store._table.table import LABELS

_MOST_SPLITS = 16


class Column(NamedTuple):
    """An array that belongs to some images."""

    offer: Offer
    places: Indices | None = None
    """For each of the images its row, or -1. `None` if they are in the same order."""

    def at(self, rows: Indices) -> "Column":
        return Column(self.offer, rows if self.places is None else self.places[rows])

    def values(self) -> Array:
        rows = self.offer.rows
        return rows.span(0, len(rows)) if self.places is None else rows.take(self.places.clip(0))


@dataclass
class Split:
    images: Column
    guests: list[Column]
    """All that belongs to them by name and by rows."""
    misfits: list[Offer]
    """What belongs to them by name only."""
    links: list[Link] = field(default_factory=list)
    labels: Column | None = None
    fields: dict[str, Column] = field(default_factory=dict)
    classes: dict[int, str] | None = None


@dataclass
class Plan:
    splits: dict[str, Split] = field(default_factory=dict)
    served: list[Offer] = field(default_factory=list)
    """What was used otherwise than as a column: ids, names of splits, names of classes."""
    twins: list[tuple[Offer, Offer]] = field(default_factory=list)
    reasons: dict[Offer | File, Doubt] = field(default_factory=dict)
    """Why something is unused, where there is more to say than that it belongs to no images."""
    doubts: list[Doubt] = field(default_factory=list)

    @property
    def is_unlabelled(self) -> bool:
        return all(split.labels is None for split in self.splits.values())

    def describers(self) -> set[File]:
        """The files that say something of the images."""
        guests = (column.offer for split in self.splits.values() for column in split.guests)
        return {part.file for offer in (*guests, *self.served) for part in offer.originals()}


def gather_splits(offers: list[Offer], plan: Plan) -> list[Host]:
    """Find each split's images and all that belongs to them."""
    hosts = images.hosts(offers)
    taken = {offer for host in hosts for offer in (host.images, *host.rivals)}
    guests: dict[Offer, list[Offer]] = {host.images: [] for host in hosts}
    for offer in (offer for offer in offers if offer not in taken):
        for host in _homes(offer, hosts):
            guests[host.images].append(offer)
    links: list[Link] = []
    for host in hosts:
        whole = _matched(host.images, guests[host.images], plan)
        links += whole.links
        for name, split in _divided(host, whole, plan):
            if plan.splits.setdefault(name, split) is not split:
                raise FormatError(
                    f"{plan.splits[name].images.offer.where} and {host.images.where} are both the "
                    f"{name!r} split. Open one of them by its path."
                )
    for file, found in grouped(links, lambda link: link.key.file).items():
        plan.reasons.pop(file, None)
        if all(link.places is not None for link in found):
            plan.doubts += joining.spare_rows(found)
    return hosts


def _homes(guest: Offer, hosts: list[Host]) -> list[Host]:
    """The closest images of its split. Of a split's variants, all share its labels."""
    split = guest.given_split or guest.name.split

    def may_host(host: Host) -> bool:
        if guest.given_split:
            return host.split == split
        is_divisible = host.images.name.split is None and bool(host.images.contents.members)
        return split in (None, host.split, host.images.name.split) or is_divisible

    def merit(host: Host) -> tuple[object, ...]:
        is_beside = host.images.file is guest.file
        is_own_split = split is not None and split == host.images.name.split
        kinship = closeness(guest.name, host.images.name)
        return is_beside and guest.is_said, is_own_split, kinship, is_beside

    near = list(filter(may_host, hosts))
    if guest.is_said and guest.file.kind.may_be_images and not guest.is_chosen:
        near = [host for host in near if host.images.file is guest.file] or near
        near = best(near, lambda host: host.images.name.split == split)
    homes = best(near or hosts[:1] * (guest.is_chosen and len(hosts) == 1), merit)
    if split is not None:
        variants = (host for host in near if host.images.name.stem > guest.name.stem)
        return homes + [h for h in variants if h not in homes and guest.name.role == LABELS]
    is_table = guest.is_said and not guest.file.kind.may_be_images
    if guest.name.role == CLASSES or is_table or guest.name.is_metadata:
        return homes
    return best(homes, lambda h: (len(h.images.rows) == len(guest.rows), h.split == "train"))


def _matched(pictures: Offer, guests: list[Offer], plan: Plan) -> Split:
    """Each guest's rows matched to the images: another table's by id, and all others by count."""
    split = Split(Column(pictures), [], [])
    ids = [offer for offer in guests if offer.file is pictures.file and offer.is_id]
    for file, table in grouped(guests, lambda offer: offer.file).items():
        is_foreign = file is not pictures.file and table[0].name.role != CLASSES
        try:
            link = joining.link(ids, table) if is_foreign else None
        except joining.UnmatchedError as error:
            labelling = {offer.file for offer in guests if offer.name.role == LABELS}
            if isinstance(error, joining.DifferentIdsError) and labelling == {file}:
                raise ChoiceError(str(error), advice("To go without", labels=False)) from None
            plan.reasons[file] = doubt(str(error))
            continue
        if link is not None:
            split.links.append(link)
            plan.served.append(link.key)
            plan.doubts += link.doubts
        for offer in (offer for offer in table if link is None or offer is not link.key):
            if column := _column(offer, link, len(pictures.rows)):
                split.guests.append(column)
            else:
                split.misfits.append(offer)
    return split


def _column(offer: Offer, link: Link | None, count: int) -> Column | None:
    if link is not None and link.places is not None:
        return Column(offer, link.places)
    if offer.key in offer.contents.headed and len(offer.rows) == count + 1:
        return Column(offer, np.arange(1, count + 1))
    if len(offer.rows) != count or offer.name.role == CLASSES:
        return None
    # As many classes as images is a coincidence, unless a name repeats.
    is_list = offer.name.role == LABELS and names.parse(offer.title).is_class_list
    return None if is_list and len(distinct(offer.rows)) == count else Column(offer)


def _divided(host: Host, whole: Split, plan: Plan) -> Iterator[tuple[str, Split]]:
    """Images whose own address names no split take it from a column, or from their tables."""
    pictures = host.images
    is_divisible = not (pictures.name.split or pictures.given_split) and host.split == "train"
    named = _row_splits(whole, plan) if is_divisible else None
    if named is None:
        yield host.split, whole
        return
    for name in dict.fromkeys(named.tolist()):
        rows = np.flatnonzero(named == name)
        guests = [
            column.at(rows)
            for column in whole.guests
            if column.offer.name.split in (None, name) and column.offer not in plan.served
        ]
        yield name, Split(whole.images.at(rows), guests, whole.misfits)


def _row_splits(whole: Split, plan: Plan) -> Array | None:
    for column in whole.guests:
        if column.offer.name.role == SPLIT and column.offer.rows.is_text:
            values = column.values().tolist()
            splits = names.as_splits(set(values))
            if 0 < len(splits) <= _MOST_SPLITS:
                plan.served.append(column.offer)
                return np.array([splits[value] for value in values], TEXT)
    if not whole.links:
        return None
    named = np.full(len(whole.images.offer.rows), "train", TEXT)
    for link in whole.links:
        if link.places is not None and link.key.name.split:
            named[link.places >= 0] = link.key.name.split
    return named if (named != "train").any() else None
