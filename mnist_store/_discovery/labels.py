"""Of all that belongs to a split's images: which are its labels, their names, and its fields."""

from collections import Counter
from dataclasses import replace

import numpy as np

from mnist_store._base.advice import ChoiceError, advice, doubt
from mnist_store._base.errors import FormatError
from mnist_store._base.text import counted, listed
from mnist_store._discovery import joining
from mnist_store._discovery.belonging import best
from mnist_store._discovery.images import Host
from mnist_store._discovery.offers import Offer
from mnist_store._discovery.plan import Column, Plan, Split
from mnist_store._formats import columns, names
from mnist_store._formats.contents import CLASSES, FALLBACK, FIELD, ROW_NUMBER, Asked
from mnist_store._rows.base import same_values
from mnist_store._rows.composing import joined
from mnist_store._rows.deferred import chosen_rows
from mnist_store._table.table import IMAGES, LABELS

# Labels this wide beside images this narrow are more likely the other way round.
_PICTURE_WIDTH, _LABEL_WIDTH = 49, 16


def complete(plan: Plan, hosts: list[Host], offers: list[Offer], asked: Asked) -> None:
    for host in hosts:
        for rival in host.rivals:
            if not same_values(host.images.rows, rival.rows):
                raise _rivals_error(IMAGES, host.split, [host.images, rival])
            plan.twins.append((rival, host.images))
    # QMNIST's test split has both plain and 2-D labels: take the kind that the other splits have.
    ranks = Counter(
        rank
        for split in plan.splits.values()
        for rank in {len(c.offer.rows.shape) for c in split.guests if c.offer.name.role == LABELS}
    )
    for name, split in plan.splits.items():
        split.guests = _with_tables_stacked(split.guests)
        _pick_labels(name, split, ranks, asked, plan)
        _check_pair(split)
        _leave_out_unlabelled(split, plan)
        _name_classes(split, offers, plan)
        _pick_fields(split, plan)
    used = {split.labels.offer.parts for split in plan.splits.values() if split.labels}
    for offer in offers if plan.splits else ():
        if offer.is_chosen and offer.name.role == LABELS and offer.parts not in used:
            raise count_error(next(iter(plan.splits.values())).images.offer, offer)


def _with_tables_stacked(guests: list[Column]) -> list[Column]:
    """Tables with the same columns, each for some of the images, are one table."""
    stacked: list[Column] = []
    for column in guests:
        offer, places = column
        if places is not None and (places < 0).all():
            continue
        for number, (first, taken) in enumerate(stacked):
            is_alike = (first.title, first.rows.is_text) == (offer.title, offer.rows.is_text)
            if not is_alike or places is None or taken is None:
                continue
            if not ((taken >= 0) & (places >= 0)).any():
                rows = joined([chosen_rows(first.rows), chosen_rows(offer.rows)])
                both = replace(first, rows=rows, parts=(*first.originals(), *offer.originals()))
                rows_of_both = np.where(places >= 0, places + len(first.rows), taken)
                stacked[number] = Column(both, rows_of_both)
                break
        else:
            stacked.append(column)
    return stacked


def _pick_labels(name: str, split: Split, ranks: Counter[int], asked: Asked, plan: Plan) -> None:
    pictures = split.images.offer

    def merit(offer: Offer) -> tuple[object, ...]:
        rank = len(offer.rows.shape)
        is_beside = offer.file is pictures.file
        # The images' own address is best, then a shorter one, then one that extends it.
        kinship = offer.name.stem <= pictures.name.stem, offer.name.stem >= pictures.name.stem
        return offer.is_chosen, is_beside, kinship, ranks[rank], -rank

    named = [
        c for c in split.guests if c.offer.name.role == LABELS and not _is_blank_sheet(c, plan)
    ]
    rivals = best(named, lambda column: merit(column.offer))
    first = rivals.pop(0) if rivals else None
    for misfit in split.misfits:
        is_due = misfit.is_chosen or misfit.name.stem == pictures.name.stem
        is_better = first is None or merit(misfit)[:3] > merit(first.offer)[:3]
        if misfit.name.role == LABELS and is_due and is_better and not _is_list(misfit):
            raise count_error(pictures, misfit)
    if first is None:
        split.labels = None if asked.labels is False else _guessed_labels(split)
        return
    split.labels = first
    for other in (column for column in named if column is not first):
        if other.offer.name.stem == first.offer.name.stem and _agree(first, other):
            plan.twins.append((other.offer, first.offer))
        elif any(other is rival for rival in rivals):
            raise _rivals_error(LABELS, name, [first.offer, other.offer])
        elif not first.offer.is_chosen:
            _weigh(other, first, plan)


def _agree(first: Column, second: Column) -> bool:
    """QMNIST's plain labels are the first column of its others."""
    ours, theirs = first.values(), second.values()
    if ours.ndim != theirs.ndim:
        ours, theirs = (values.reshape(len(values), -1)[:, 0] for values in (ours, theirs))
    return (ours.dtype.kind == "T") == (theirs.dtype.kind == "T") and np.array_equal(ours, theirs)


def _weigh(other: Column, labels: Column, plan: Plan) -> None:
    """Other labels stay as a field. If they have no name of their own, they must not contradict."""
    if other.offer.name.stem != labels.offer.name.stem:
        return
    is_known = slice(None) if other.places is None else other.places >= 0
    ours, theirs = (map(str, column.values()[is_known].tolist()) for column in (labels, other))
    pairs = set(zip(ours, theirs, strict=True))
    if not len(pairs) == len(dict(pairs)) == len({label for _, label in pairs}):
        chosen = labels.offer.address if labels.offer.file.address else labels.offer.title
        text = f"The labels are {labels.offer.where}, but {other.offer.where} differs from them."
        confirm = advice("To confirm that", labels=chosen)
        plan.doubts.append(doubt(text, confirm, advice("For those", labels=other.offer.address)))


def _is_blank_sheet(column: Column, plan: Plan) -> bool:
    offer = column.offer
    is_trusted = offer.is_chosen or offer.name.split == "train" or column.places is None
    if is_trusted or len(offer.rows) < 3:
        return False
    if len(np.unique(offer.rows.span(0, len(offer.rows)))) > 1:
        return False
    plan.reasons[offer] = doubt(
        "It gives every image the same label, as a blank answer sheet does.",
        advice("To use it", labels=offer.file.address),
    )
    return True


def may_be_labels(column: Column) -> bool:
    offer = column.offer
    is_plain = offer.name.role in (None, FIELD) and len(offer.rows.shape) <= 2
    return is_plain and not (
        offer.is_id or names.parse(offer.title).is_byproduct or offer.name.is_byproduct
    )


def _guessed_labels(split: Split) -> Column | None:
    """The only vector of whole numbers or texts, where nothing has a name that says what it is."""
    pictures, vectors = split.images.offer, list(filter(may_be_labels, split.guests))
    if len(vectors) == 1:
        offer, places = vectors[0]
        is_nameless = not offer.is_said and offer.name.stem == pictures.name.stem
        is_whole = offer.rows.dtype.kind != "f" and offer.rows.shape[1:] in ((), (1,))
        is_for_files = places is not None and bool(pictures.contents.members)
        is_likely = is_nameless or (is_whole and (pictures.name.role is None or is_for_files))
        # One odd cell makes numbers text, which as labels would be numbered anew.
        has_odd_cells = offer.rows.is_text and offer.key in offer.contents.doubts
        if is_likely and not has_odd_cells:
            return vectors[0]
    return next((column for column in split.guests if column.offer.name.role == FALLBACK), None)


def _check_pair(split: Split) -> None:
    pictures = split.images.offer
    if not pictures.contents.is_as_written:
        check_pair(pictures, split.labels.offer if split.labels else None)
    if split.labels and split.labels.places is None:
        lengths = [
            [(part.name.part, len(part.rows)) for part in offer.parts]
            for offer in (pictures, split.labels.offer)
        ]
        if all(len(found) > 1 for found in lengths) and lengths[0] != lengths[1]:
            raise FormatError(  # equal totals could hide a part that meets another part's labels
                f"the numbered files like {pictures.file} do not pair up with those like "
                f"{split.labels.offer.file}: their numbers and rows are {listed(lengths[0])} and "
                f"{listed(lengths[1])}. Get the matching files."
            )


def check_pair(pictures: Offer, labels: Offer | None) -> None:
    """Refuse images and labels that are not what their names say."""
    shape, label_shape = pictures.rows.shape, labels.rows.shape if labels else ()
    are_flat = len(shape) == len(label_shape) == 2
    are_narrow = are_flat and shape[1] <= _LABEL_WIDTH
    is_wider = are_narrow and label_shape[1] >= max(_PICTURE_WIDTH, 4 * shape[1] + 1)
    if labels and (len(shape) < len(label_shape) or is_wider):
        raise FormatError(
            f"images and labels look swapped: {pictures.where} has shape {shape} and "
            f"{labels.where} has shape {label_shape}. Exchange them."
        )
    if len(shape) == 1:
        raise FormatError(
            f"{pictures.where} has one value a row, so it holds labels, not images. "
            "Check that images and labels are not swapped."
        )
    could_be_pictures = len(label_shape) > 2 and all(label_shape)
    if labels and could_be_pictures and same_values(pictures.rows, labels.rows):
        raise FormatError(
            f"{labels.where} holds the same images as {pictures.where}, not labels. Get the labels."
        )


def count_error(pictures: Offer, labels: Offer) -> ChoiceError:
    return ChoiceError(
        f"{pictures.where} has {counted(len(pictures.rows), 'image')} but {labels.where} has "
        f"{counted(len(labels.rows), 'label')}. They are not from the same split or dataset; get "
        "the matching ones.",
        advice("To go without", labels=False),
    )


def _rivals_error(role: str, split: str, offers: list[Offer]) -> ChoiceError:
    return ChoiceError(
        f"{offers[0].where} and {offers[1].where} could both be the {split} {role}, yet differ.",
        *(advice("To choose", **{role: offer.address}) for offer in offers),
    )


def _leave_out_unlabelled(split: Split, plan: Plan) -> None:
    """Where a table gives the labels, an image without a row there cannot stay."""
    labels, pictures = split.labels, split.images.offer
    if labels is None or labels.places is None or (labels.places >= 0).all():
        return
    ids = next(c for c in split.guests if c.offer.file is pictures.file and c.offer.is_id)
    lost = ids.values()[labels.places < 0]
    plan.doubts.append(
        doubt(
            f"Left out {counted(len(lost), 'image')} of {pictures.file} with no row in "
            f"{labels.offer.file}: {listed(lost[:100].tolist())}.",
            advice("To keep all", labels=False),
        )
    )
    kept = np.flatnonzero(labels.places >= 0)
    split.images, split.labels = split.images.at(kept), labels.at(kept)
    split.guests = [column.at(kept) for column in split.guests]


def _is_list(offer: Offer) -> bool:
    """Whether it is named as a list of classes is. `labels.txt` may be that, or the labels."""
    is_named = names.parse(offer.title).is_class_list or offer.file.entry.name.endswith(".txt")
    return offer.name.role == CLASSES or (is_named and offer.rows.is_text)


def _name_classes(split: Split, offers: list[Offer], plan: Plan) -> None:
    """`fine_label_names` are for `fine_labels`. Other names are for those that the source means."""
    pictures, labels = split.images.offer, split.labels.offer if split.labels else None
    others = (column.offer for column in split.guests if column.offer is not labels)
    has_usual = any(o.name.role == LABELS or columns.is_label(o.title) for o in others)
    is_displaced = has_usual and labels and labels.is_chosen and not columns.is_label(labels.title)
    words = names.parse(labels.title).stem if labels else frozenset()
    everyone = (offer for offer in offers if not offer.name.split and offer.file is pictures.file)
    lists = [o for o in dict.fromkeys([*split.misfits, *everyone]) if _is_list(o)]
    plan.served += (offer for offer in lists if _qualifiers(offer))
    fitting = [o for o in lists if _qualifiers(o) <= words and (_qualifiers(o) or not is_displaced)]
    fitting.sort(key=lambda offer: (len(_qualifiers(offer)), len(offer.name.stem)), reverse=True)
    sources = [(offer, offer.classes or _as_names(offer, labels)) for offer in fitting]
    plan.served += (offer for offer, classes in sources if classes)
    said = None if is_displaced else pictures.classes or pictures.file.classes
    split.classes = (labels and labels.classes) or said or next((c for _, c in sources if c), None)


def _qualifiers(names_list: Offer) -> frozenset[str]:
    return names.parse(names_list.title).stem & {"fine", "coarse"}


def _as_names(names_list: Offer, labels: Offer | None) -> dict[int, str] | None:
    """Only if it names every label."""
    classes = dict(enumerate(names_list.rows.span(0, len(names_list.rows)).tolist()))
    if labels is None:
        return classes if names.parse(names_list.title).is_class_list else None
    if labels.rows.is_text or labels.rows.shape[1:] not in ((), (1,)):
        return None
    are_named = all(
        0 <= piece.min() <= piece.max() < len(classes) for piece in labels.rows.pieces()
    )
    return classes if are_named else None


def _pick_fields(split: Split, plan: Plan) -> None:
    spare = {offer for offer, _ in plan.twins} | set(plan.reasons)
    for column in split.guests:
        offer, places = column
        is_derived = offer.name.role in (LABELS, FALLBACK) and bool(offer.contents.members)
        if (split.labels and offer is split.labels.offer) or offer in spare:
            continue
        is_index, is_beside = offer.name.role == ROW_NUMBER, offer.file is split.images.offer.file
        if is_derived or (is_index and (not is_beside or joining.counts_up(offer.rows))):
            plan.served.append(offer)
        elif places is not None and (places < 0).any():
            plan.reasons[offer] = doubt(
                f"It has no row for {int((places < 0).sum()):,} of the images."
            )
        else:
            title = {IMAGES: "image", LABELS: "label"}.get(offer.title, offer.title)
            while title in split.fields:
                title += "_"
            split.fields[title] = column
