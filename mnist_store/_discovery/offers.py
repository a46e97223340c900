"""Asking a dataset's files what they hold, and applying the addresses that the caller gave."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from mnist_store._base.advice import ChoiceError, Doubt, advice, doubt
from mnist_store._base.errors import FormatError, MnistStoreError
from mnist_store._base.text import listed
from mnist_store._discovery.belonging import grouped
from mnist_store._discovery.choose import Candidate
from mnist_store._discovery.failures import without_frames
from mnist_store._formats import columns, names
from mnist_store._formats.base import File, Kind
from mnist_store._formats.contents import FIELD, FILE_NAMES, ROW_NUMBER, Asked, Contents
from mnist_store._formats.names import Name, squashed
from mnist_store._rows.base import Rows
from mnist_store._rows.composing import joined
from mnist_store._rows.deferred import Deferred, chosen_rows
from mnist_store._table.table import IMAGES, LABELS

_MOST_PARTS = 10**6
_SPARK_PART = re.compile(r"[-.]c\d{3}\.")


@dataclass(frozen=True, eq=False)
class Offer:
    """One array of a file, or the same array of several numbered files."""

    file: File
    contents: Contents
    key: str
    rows: Rows
    name: Name
    """What its folders, its file and its key say together."""
    title: str
    """What it is called as a field, and in an option."""
    is_chosen: bool = False
    """Whether an option named it for its role."""
    given_split: str | None = None
    parts: tuple["Offer", ...] = ()

    @property
    def array(self) -> str:
        return self.title if self.key == LABELS else self.key

    @property
    def where(self) -> str:
        return f"{self.file}:{self.array}" if self.key else str(self.file)

    @property
    def address(self) -> str:
        return ":".join(filter(None, (self.file.address, self.array)))

    @property
    def is_said(self) -> bool:
        """Whether its file says what it is, so that its name need not."""
        return self.key in self.contents.roles

    @property
    def is_id(self) -> bool:
        is_named = self.name.role in (None, FIELD) and columns.is_identifier(self.title)
        is_given = self.name.role in (ROW_NUMBER, FILE_NAMES)
        return len(self.rows.shape) == 1 and (is_named or is_given)

    @property
    def classes(self) -> dict[int, str] | None:
        return self.contents.classes.get(self.key)

    def originals(self) -> list["Offer"]:
        """As the files offered it."""
        return [original for part in self.parts for original in part.originals()] or [self]

    def with_role(self, role: str, **changes: Any) -> "Offer":
        name = self.name._replace(role=role)
        return replace(self, name=name, parts=self.parts or (self,), **changes)


@dataclass
class Stock:
    """All that a dataset's files offer."""

    claims: dict[File, Contents] = field(default_factory=dict)
    offered: list[Offer] = field(default_factory=list)
    """As each file gave them."""
    offers: list[Offer] = field(default_factory=list)
    """With numbered files joined, and the options applied."""
    failures: dict[File, Exception] = field(default_factory=dict)
    doubts: list[Doubt] = field(default_factory=list)
    versions: dict[File, str] = field(default_factory=dict)
    """Of the files, from before any was read."""


def addresses(option: Any) -> Iterator[tuple[str | None, str | int]]:
    """The addresses in `images=` or `labels=`, each with its split if it has one."""
    if isinstance(option, Mapping):
        yield from option.items()
    elif option is not None and option is not False:
        yield None, option


def array_in(file: File, address: str | int) -> str | int | None:
    """What an address names within a file: an array, "" for the file itself, or else nothing."""
    text = str(address).replace(os.sep, "/")
    for spelling in (str(file).replace(os.sep, "/"), file.address, file.entry.name):
        if spelling and (text == spelling or text.startswith(f"{spelling}:")):
            return text[len(spelling) + 1 :]
    return None


def _option_for(file: File, option: Any, files: list[File]) -> Any:
    """A format that applies an option itself sees only what is meant for its file."""
    for split, address in addresses(option):
        if (array := array_in(file, address)) is not None:
            return array or None
        is_bare = all(array_in(other, address) is None for other in files)
        if is_bare and split in (None, file.name.split or "train"):
            return address
    return False if option is False else None


def collect(stock: Stock, candidate: Candidate, asked: Asked) -> None:
    """Fills `stock`, so that a refusal can list what was found before it."""
    files = candidate.files
    stock.versions = {file: file.entry.version() for file in files if file.head}
    for file in files:
        may_be_images = file.kind.may_be_images and file.name.role != LABELS
        is_side = file in candidate.sides and not may_be_images
        images, labels = (_option_for(file, one, files) for one in (asked.images, asked.labels))
        try:
            if file.problem:
                raise file.problem
            options = asked._replace(images=images, labels=labels, is_side_table=is_side)
            stock.claims[file] = contents = file.format.claim(file, options)
        except MnistStoreError as error:
            if _is_essential(file, candidate, asked):
                raise
            stock.failures[file] = without_frames(error)
            continue
        stock.offered += (_offer(file, contents, key, candidate) for key in contents.arrays)
    _check_pixel_order(stock.claims)
    stock.offers = _with_parts_joined(stock, candidate, asked)
    for role, option in ((IMAGES, asked.images), (LABELS, asked.labels)):
        for split, address in addresses(option):
            stock.offers = _with_option(stock.offers, role, split, address, files)
    if asked.labels is False:
        stock.offers = [o.with_role(FIELD) if o.name.role == LABELS else o for o in stock.offers]


def _is_essential(file: File, candidate: Candidate, asked: Asked) -> bool:
    """Whether the dataset would be wrong without it, and not only lack a field."""
    named = (*addresses(asked.images), *addresses(asked.labels))
    if any(array_in(file, address) is not None for _, address in named):
        return True
    if file in candidate.anchors:
        return file.name.stem == candidate.name.stem or file.name.role == IMAGES
    is_labels = file.name.role == LABELS and file.name.stem <= candidate.name.stem
    return is_labels and asked.labels is None


def _offer(file: File, contents: Contents, key: str, candidate: Candidate) -> Offer:
    role, title = contents.roles.get(key), contents.titles.get(key) or names.without_split(key)
    extra = [word for word in file.name.words if word.lower() not in candidate.name.stem]
    if not key or (file.kind is not Kind.BUNDLE and title.startswith((LABELS, "column")) and extra):
        title = "_".join([*extra, *filter(None, [file.name.role])]) or title or "data"
    is_hearsay = role == LABELS and not (file.kind.may_be_images or contents.answers)
    is_hearsay &= IMAGES not in contents.arrays
    if is_hearsay and not (file.name.role == LABELS or columns.is_label(title)):
        role = FIELD  # a table's only column need not be its labels
    name = names.parse(key)
    if role is not None:
        words = () if role != FIELD else names.parse(title).words
        name = Name(words, contents.splits.get(key), role)
    name = name.inside(file.name)._replace(part=file.name.part)
    is_chosen = role in (IMAGES, LABELS) and role in contents.answers
    return Offer(file, contents, key, contents.arrays[key], name, title, is_chosen)


def _with_option(
    offers: list[Offer], role: str, split: str | None, address: str | int, files: list[File]
) -> list[Offer]:
    """A bare name is meant in every split that has it, and a fuller address just once."""
    arrays = {file: array for file in files if (array := array_in(file, address)) is not None}
    scope = [offer for offer in offers if offer.file in arrays] if arrays else offers
    array = next(iter(arrays.values()), address)
    if split is not None and not arrays:
        scope = [o for o in scope if o.key == array or (o.name.split or "train") == split] or scope
    chosen = [o for o in scope if o.is_chosen and o.name.role == role and o.given_split is None]
    chosen += _named(scope, str(array), role, is_exact=bool(arrays or split))
    if not chosen:
        shared = os.path.commonprefix([str(file) for file in files])
        where = os.path.dirname(shared) if files[1:] else shared
        raise ChoiceError(f"{where} has no array or column {address!r} to be the {role}.")

    def applied(offer: Offer) -> Offer:
        is_key = role == IMAGES and len(offer.rows.shape) == 1 and not offer.file.kind.may_be_images
        return offer.with_role(FIELD if is_key else role, is_chosen=True, given_split=split)

    return [applied(offer) if offer in chosen else offer for offer in offers]


def _named(offers: list[Offer], array: str, role: str, is_exact: bool) -> list[Offer]:
    if not array:  # a whole file: whatever in it can have the role
        fitting = [o for o in offers if role == IMAGES or not o.is_id]
        fitting = [o for o in fitting if role == LABELS or len(o.rows.shape) > 1]
        return [o for o in fitting if o.name.role == role] or (fitting if len(fitting) == 1 else [])
    exact = [offer for offer in offers if array in (offer.key, offer.array)]
    spelled = squashed([names.without_split(array)])
    alike = [offer for offer in offers if squashed([offer.title]) == spelled]
    return exact if exact and (is_exact or "/" in array) else alike or exact


def _check_pixel_order(claims: dict[File, Contents]) -> None:
    """Names without numbers give no order, so each table's own would scramble another's images."""
    firsts: dict[frozenset[str], File] = {}
    for file, contents in claims.items():
        first = firsts.setdefault(frozenset(contents.pixel_columns), file)
        if contents.pixel_columns != claims[first].pixel_columns:
            raise FormatError(
                f"{file} has the same columns of pixels as {first}, in another order. Save both "
                "in one order, or number the columns."
            )


def _with_parts_joined(stock: Stock, candidate: Candidate, asked: Asked) -> list[Offer]:
    """Numbered files of one name are one file, in the order of their numbers."""

    def series_of(file: File) -> object:
        unnumbered = os.path.dirname(str(file)), file.name._replace(part=None), file.format
        return file if file.name.part is None else unnumbered

    by_file = grouped(stock.offered, lambda offer: offer.file)
    offers: list[Offer] = []
    for files in grouped(stock.claims, series_of).values():
        files.sort(key=lambda file: file.name.part or 0)
        if files[0].name.part is not None and (files[1:] or not candidate.is_named):
            is_needed = not candidate.is_named and _is_essential(files[0], candidate, asked)
            _check_parts(files, stock, is_needed)
        parts = [by_file[file] for file in files if file in by_file]  # a shard may be empty
        for part in parts[1:]:
            _check_follows(part, parts[0])
        offers += map(_joined, grouped(chain(*parts), lambda offer: offer.key).values())
    return offers


def _check_parts(files: list[File], stock: Stock, is_needed: bool) -> None:
    """Refuses a series that surely lacks a part, and warns of numbers that may only skip."""
    first, numbers = files[0], [file.name.part or 0 for file in files]
    if len(set(numbers)) < len(numbers):
        found = listed(file.entry.name for file in files)
        raise FormatError(f"{found} repeat a number. Open a folder with one set.")
    # Five of five parts may count from 0 or from 1. Hugging Face's count from 0.
    start = min(numbers[0], 1 if first.name.parts in (None, numbers[-1]) else 0)
    stop = start + first.name.parts if first.name.parts else numbers[-1] + 1
    missing = sorted(set(range(start, min(stop, _MOST_PARTS))) - set(numbers))
    if not missing or not (first.name.parts or files[1:]):
        return
    text = f"The numbered files beside {first} lack the parts {listed(missing[:100])}."
    # Years or steps leave wide gaps, and Spark writes no file for an empty partition.
    may_skip = len(missing) > len(numbers) or _SPARK_PART.search(first.entry.name)
    if is_needed and (first.name.parts or not may_skip):
        raise ChoiceError(
            f"{text} Fetch those too. To use only some, open each by its path, and join them with "
            "concat().",
            advice("For the first alone", images=first.address),
        )
    stock.doubts.append(doubt(f"{text} If there are any, fetch those too."))


def _check_follows(offers: list[Offer], firsts: list[Offer]) -> None:
    def form(offer: Offer) -> tuple[object, ...]:
        rows = offer.rows
        are_float_pixels = rows.dtype.kind == "f" and len(rows.shape) > 1
        return rows.shape[1:], rows.is_text, are_float_pixels, offer.classes

    if {o.key: form(o) for o in offers} != {o.key: form(o) for o in firsts}:
        raise FormatError(
            f"{offers[0].file} cannot follow {firsts[0].file}: their columns, shapes or class "
            "names differ. For pictures, give all one form with size= and channels=."
        )
    if offers[0].contents.whites != firsts[0].contents.whites:
        raise FormatError(
            f"{offers[0].file} cannot follow {firsts[0].file}: their pictures differ in bit depth. "
            "Save all with one depth, or open each file by its path."
        )


def _joined(parts: list[Offer]) -> Offer:
    first = parts[0]
    if len(parts) == 1:
        return first
    shape = (sum(len(part.rows) for part in parts), *first.rows.shape[1:])
    rows = Deferred(shape, first.rows.dtype, lambda: joined([chosen_rows(p.rows) for p in parts]))
    return replace(first, rows=rows, parts=tuple(parts))
