"""The plan: which arrays are images, labels or fields of which split, and why others are not.

It is plain data, made from names and shapes alone.
"""

import os
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from mnist_store._base.errors import FormatError
from mnist_store._base.text import counted, listed, option
from mnist_store._discovery.account import Passed
from mnist_store._formats import columns, names
from mnist_store._formats.contents import FIELD, ROW_NUMBER, Asked
from mnist_store._formats.names import Name, squashed
from mnist_store._table.table import IMAGES, LABELS


class Offer(NamedTuple):
    """One array of a file."""

    file: str
    key: str
    name: Name
    title: str
    """What it is called as a field, and in an option."""
    shape: tuple[int, ...]
    is_text: bool = False

    @property
    def where(self) -> str:
        return f"{self.file}:{self.key}" if self.key else self.file

    @property
    def split(self) -> str:
        return self.name.split or "train"

    @property
    def is_id(self) -> bool:
        is_named = self.name.role == FIELD and columns.is_identifier(self.title)
        return len(self.shape) == 1 and (is_named or self.name.role == ROW_NUMBER)

    def renamed(self, role: str | None, split: str | None = None) -> "Offer":
        return self._replace(name=Name((), split or self.name.split, role))


class Rival(NamedTuple):
    """An array that could stand in the place of a chosen one, and so should equal it."""

    chosen: Offer
    other: Offer
    is_as_likely: bool


@dataclass
class Plan:
    splits: dict[str, dict[str, Offer]] = field(default_factory=dict)
    """Each split's columns."""
    joins: dict[str, list[tuple[Offer, Offer]]] = field(default_factory=dict)
    """By split: the ids of the images, and those of another file whose rows must be matched."""
    rivals: list[Rival] = field(default_factory=list)
    class_lists: list[Offer] = field(default_factory=list)
    orphans: list[Offer] = field(default_factory=list)
    """Labels of a split that has no images."""
    passed: list[Passed] = field(default_factory=list)
    has_other_labels: bool = False
    """Whether `labels=` displaced those that the source's class names are for."""


def make_plan(offers: list[Offer], asked: Asked, answered: Collection[str] = ()) -> Plan:
    plan = Plan()
    for role, wanted in ((IMAGES, asked.images), (LABELS, asked.labels)):
        if wanted is False:
            offers = [own.renamed(FIELD) if own.name.role == LABELS else own for own in offers]
        elif wanted is not None and role not in answered:
            before, offers = offers, _with_option(offers, role, wanted)
            is_displaced = any(
                a.name.role == LABELS != b.name.role for a, b in zip(before, offers, strict=True)
            )
            plan.has_other_labels |= is_displaced
        elif wanted is not None and role == LABELS:  # the reader has displaced any such column
            plan.has_other_labels = any(
                (own.title, own.name.role) == ("label", FIELD) for own in offers
            )
    counts = {own.shape[0] for own in offers if own.name.role != LABELS}
    # A `labels.txt` of words that has not one for each image lists the classes.
    plan.class_lists = [
        own
        for own in offers
        if own.file.endswith(".txt")
        and own.is_text
        and own.name.role == LABELS
        and counts
        and own.shape[0] not in counts
    ]
    offers = [own for own in offers if own not in plan.class_lists]
    files: dict[str, list[Offer]] = {}
    for offer in offers:
        files.setdefault(offer.file, []).append(offer)

    candidates: dict[tuple[str, str], list[Offer]] = {}
    rest: list[Offer] = []
    for own in files.values():
        claimed, unclaimed = _claims(_by_rank(own, asked.labels is False))
        rest += unclaimed
        for offer in claimed:
            candidates.setdefault((offer.split, str(offer.name.role)), []).append(offer)
    _settle(candidates, plan)
    for split, chosen in plan.splits.items():
        joins = _joins(chosen, rest)
        plan.joins[split] = list(joins.values())
        if LABELS in chosen and chosen[LABELS].file not in joins:
            check_counts(chosen[IMAGES], chosen[LABELS])
    for offer in rest if plan.splits else ():
        _place(offer, plan)
    return plan


def _with_option(offers: list[Offer], role: str, wanted: str | int) -> list[Offer]:
    """The array that an option names gets the role, in every split that has it."""
    spelled = squashed([names.without_split(str(wanted))])
    chosen = [
        own
        for own in offers
        if own.where.replace(os.sep, "/").endswith(f"/{wanted}")
        and ("." in str(wanted) or not own.key)
    ]
    chosen = chosen or [own for own in offers if "/" in own.key and own.key == wanted]
    chosen = chosen or [own for own in offers if squashed([own.title]) == spelled]
    if not chosen:
        raise FormatError(
            f"{offers[0].file} has no array or column {wanted!r} to be the {role}. It has "
            f"{listed(dict.fromkeys(own.title for own in offers), 30)}."
        )
    splits = {own.split for own in chosen}
    return [
        own.renamed(role)
        if own in chosen
        else own.renamed(FIELD)
        if own.name.role == role and own.split in splits
        else own
        for own in offers
    ]


def _by_rank(offers: list[Offer], wants_no_labels: bool) -> list[Offer]:
    """Names such as `data` or `arr_0` give no role, so where nothing else does, the rank must."""
    with_images = {own.split for own in offers if own.name.role == IMAGES}

    def guessed(own: Offer) -> Offer:
        if own.name.role or own.split in with_images or (own.name.words and len(offers) > 1):
            return own
        return own.renamed(IMAGES if len(own.shape) > 1 else FIELD if wants_no_labels else LABELS)

    offers = [guessed(own) for own in offers]
    unnamed = [own for own in offers if not own.name.role and len(own.shape) > 1]
    roles = {own.name.role for own in offers}
    if IMAGES not in roles and (unnamed or roles == {None}):
        raise _unfamiliar_error(offers, unnamed)
    return offers


def _unfamiliar_error(offers: list[Offer], unnamed: list[Offer]) -> FormatError:
    images = max(unnamed or offers, key=lambda own: len(own.shape))
    labels = [own for own in offers if own.shape == images.shape[:1] and own is not images]
    options = [option(IMAGES, images.title), *(option(LABELS, own.title) for own in labels[:1])]
    return FormatError(
        f"{images.file} has arrays whose names do not say which are images and which labels: it "
        f"has {listed((own.key for own in offers), 30)}. Name them, as in {' and '.join(options)}."
        + f" If each is one class, pass {option('format', 'class-files')}."
        * (len(unnamed) > 2)
    )


def _claims(offers: list[Offer]) -> tuple[list[Offer], list[Offer]]:
    """Of one file's arrays: the images and labels, each with its split, and all the others."""
    claimed, used = [], set()
    labels = [own for own in offers if own.name.role == LABELS]
    with_splits = _as_splits([own for own in offers if own.name.role == IMAGES])
    for images, split in with_splits:
        for own in (images, *_labels_for(images, labels)):
            claimed.append(own.renamed(own.name.role, split))
            used.add(own)
    # Labels for images that are in another file, or nowhere.
    splits = {images.split for images, _ in with_splits}
    loose = [
        own for own in labels if own.split not in splits and not (splits and own.name.split is None)
    ]
    return claimed + loose, [own for own in offers if own not in used and own not in loose]


def _as_splits(images: list[Offer]) -> list[tuple[Offer, str | None]]:
    """Beside plain `images`, `extra_images` is another split, and `image_ids` is not."""
    shapes = {own.shape[1:] for own in images if not own.name.words}
    images = [own for own in images if not (own.name.words and shapes) or own.shape[1:] in shapes]
    named = []
    for own in images:
        words, split = own.name.words, own.name.split
        has_rival = any(other.name.split == split and other.name.words != words for other in images)
        if words and (
            has_rival or (not split and any(other.name.words != words for other in images))
        ):
            split = "-".join(filter(None, (split, *words)))
        named.append((own, split))
    return named


def _labels_for(images: Offer, labels: list[Offer]) -> list[Offer]:
    """Those named like the images, or else the only ones that fit."""
    near = [own for own in labels if own.split == images.split and not own.name.is_class_list]
    if alike := [own for own in near if own.name.words == images.name.words]:
        return alike
    fitting = [own for own in near if own.shape[0] == images.shape[0] and len(own.shape) <= 2]
    if len(fitting) > 1:
        raise FormatError(
            f"{images.file} has several arrays that could be the labels: "
            f"{listed(own.key for own in fitting)}. Pick one, as in "
            f"{option(LABELS, fitting[0].title)}."
        )
    return fitting


def _settle(candidates: dict[tuple[str, str], list[Offer]], plan: Plan) -> None:
    """Pick each split's images and labels from those that claim to be."""
    # QMNIST's test split has both plain and 2-D labels: take the kind that the other splits have.
    label_ranks = Counter(
        rank
        for (_, role), members in candidates.items()
        for rank in {len(own.shape) for own in members}
        if role == LABELS
    )

    def merit(own: Offer) -> tuple[int, ...]:
        rank = len(own.shape) if own.name.role == LABELS else 0
        return len(own.name.words), -label_ranks[rank], rank

    for (split, role), members in sorted(candidates.items(), key=lambda item: item[0][1]):
        first, *others = sorted(members, key=merit)
        plan.rivals += (Rival(first, own, merit(own) == merit(first)) for own in others)
        if role == IMAGES:
            plan.splits[split] = {IMAGES: first}
        elif split in plan.splits:
            plan.splits[split][LABELS] = first
        else:
            plan.orphans.append(first)


def _joins(chosen: dict[str, Offer], rest: list[Offer]) -> dict[str, tuple[Offer, Offer]]:
    """By file, the two columns of ids that tie it to the images. Those named alike come first."""
    ids = [own for own in rest if own.is_id and own.split == chosen[IMAGES].split]
    ours = [own for own in ids if own.file == chosen[IMAGES].file]
    pairs = [(own, other) for own in ours for other in ids if other.file != own.file]
    pairs.sort(
        key=lambda pair: (
            ROW_NUMBER not in (pair[0].name.role, pair[1].name.role),
            pair[0].title == pair[1].title,
        )
    )
    return {other.file: (own, other) for own, other in pairs}


def _place(offer: Offer, plan: Plan) -> None:
    """An array with a row for each image of its split is a field there."""
    homes = []
    for split, chosen in plan.splits.items():
        images, joined = chosen[IMAGES], [other for _, other in plan.joins[split]]
        if offer in joined:
            return
        is_near = offer.split == split or (offer.name.split is None and offer.file == images.file)
        if is_near and (
            offer.shape[0] == images.shape[0] or any(own.file == offer.file for own in joined)
        ):
            homes.append(split)
    home = offer.split if offer.split in homes else homes[0] if len(homes) == 1 else None
    is_class_list = offer.name.is_class_list and offer.name.role in (None, LABELS)
    if is_class_list and home is None:
        plan.class_lists.append(offer)
    elif home is not None:
        title = {IMAGES: "image", LABELS: "label", "": "field"}.get(offer.title, offer.title)
        while title in plan.splits[home]:
            title += "_"
        plan.splits[home][title] = offer
    elif not offer.name.is_byproduct and offer.shape not in ((1,), (1, 1)):
        reason = f"Its {counted(offer.shape[0], 'row')} match no split's images."
        remedy = f"To read it as images, pass {option(IMAGES, offer.title)}." * (
            len(offer.shape) > 1
        )
        plan.passed.append(Passed(offer.where, f"{reason} {remedy}".strip()))


def check_counts(images: Offer, labels: Offer) -> None:
    if images.shape[0] != labels.shape[0] and len(images.shape) > 1:
        raise FormatError(
            f"{images.where} has {counted(images.shape[0], 'image')} but {labels.where} has "
            f"{counted(labels.shape[0], 'label')}. They are not from the same split or dataset; "
            + (
                "name the labels with labels= (--labels)."
                if images.file == labels.file
                else "get the matching file."
            )
            + " If its first line names the column, name it 'label'."
            * (labels.key == LABELS and labels.shape[0] == images.shape[0] + 1)
        )


def check_shapes(images: Offer, labels: Offer | None) -> None:
    """Refuse images and labels that are not what their names say."""
    label_shape = labels.shape if labels else ()
    is_swapped = len(images.shape) < len(label_shape) or (
        len(images.shape) == len(label_shape) == 2
        and 49 <= label_shape[1] > 4 * images.shape[1] <= 64
    )
    if labels and is_swapped:
        raise FormatError(
            f"images and labels look swapped: {images.where} has shape {images.shape} and "
            f"{labels.where} has shape {label_shape}. Exchange them."
        )
    if len(images.shape) == 1:
        raise FormatError(
            f"{images.where} has one value a row, so it holds labels, not images. "
            "Check that images and labels are not swapped."
        )


def likely_labels(fields: Iterable[tuple[str, Offer]]) -> list[str]:
    """The fields of a split without labels that could be them."""
    return [
        title
        for title, own in fields
        if len(own.shape) <= 2 and title != IMAGES and not (own.is_id or own.name.is_byproduct)
    ]
