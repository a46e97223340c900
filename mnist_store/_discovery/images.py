"""Which of a dataset's arrays are images, and of which split."""

from typing import NamedTuple

from mnist_store._base.advice import ChoiceError, advice
from mnist_store._base.checks import square_side
from mnist_store._discovery.offers import Offer
from mnist_store._formats.names import RARER_SPLITS
from mnist_store._table.table import IMAGES, LABELS


class Host(NamedTuple):
    split: str
    images: Offer
    rivals: list[Offer]
    """Arrays that could stand in their place, and so should equal them."""


def looks_like_pictures(shape: tuple[int, ...]) -> bool:
    if len(shape) != 2:
        return len(shape) > 2
    return shape[1] >= 16 and any(square_side(shape[1], channels) for channels in (1, 3))


def hosts(offers: list[Offer]) -> list[Host]:
    """The likeliest come first, and each later one is images only if it belongs to none of them."""
    possible = [
        offer
        for offer in offers
        if offer.name.role == IMAGES or (offer.name.role is None and len(offer.rows.shape) > 1)
    ]
    found: list[Offer] = []
    rivals: dict[Offer, list[Offer]] = {}
    for offer in sorted(possible, key=_merit, reverse=True):
        namesake = next((images for images in found if _are_namesakes(offer, images)), None)
        if namesake is None and _is_images(offer, found, offers):
            found.append(offer)
        elif namesake is not None and _merit(offer) == _merit(namesake):
            rivals.setdefault(namesake, []).append(offer)
    if found and found[0].name.role is None:
        _check_only_guess(found[0], possible, offers)
    found.sort(key=offers.index)
    return [Host(_split_of(images, found), images, rivals.get(images, [])) for images in found]


def _merit(offer: Offer) -> tuple[object, ...]:
    shape, name = offer.rows.shape, offer.name
    is_pictures = looks_like_pictures(shape) and not name.is_byproduct
    return offer.is_chosen, is_pictures, name.role == IMAGES, -len(name.stem), len(shape)


def _are_namesakes(first: Offer, second: Offer) -> bool:
    splits = {offer.given_split or offer.name.split or "train" for offer in (first, second)}
    is_overruled = second.is_chosen and not first.is_chosen
    return len(splits) == 1 and (first.name.stem == second.name.stem or is_overruled)


def _has_own_labels(offer: Offer, offers: list[Offer]) -> bool:
    return any(
        other.name.role == LABELS
        and (other.name.split, other.name.stem) == (offer.name.split, offer.name.stem)
        for other in offers
    )


def _is_images(offer: Offer, found: list[Offer], offers: list[Offer]) -> bool:
    name, shape = offer.name, offer.rows.shape
    if offer.is_chosen or not found:
        return True
    if found[0].given_split is not None or len(shape) == 1:
        return False
    if offer.is_said or _has_own_labels(offer, offers):
        return True
    if name.is_byproduct or (found[0].is_chosen and name.role is None):
        return False
    if any(name.stem == images.name.stem for images in found):
        return True  # the same array of another split
    is_alike = any(shape[1:] == images.rows.shape[1:] for images in found)
    is_named_so = name.role == IMAGES or name.has_rarer_split
    is_new_split = all(name.split not in (None, images.name.split) for images in found)
    if is_named_so:
        return is_alike or is_new_split
    return is_alike and is_new_split and not name.words


def _check_only_guess(guess: Offer, possible: list[Offer], offers: list[Offer]) -> None:
    """Images whose name does not say so must be the only likely ones."""
    others = [
        offer
        for offer in possible
        if offer.name.split == guess.name.split
        and offer is not guess
        and _merit(offer)[:4] == _merit(guess)[:4]
        and (offer.name.stem != guess.name.stem or offer.file is guess.file)
        and not _has_own_labels(offer, offers)
    ]
    if others:
        raise ChoiceError(
            f"{guess.file} has several arrays that could be the images.",
            *(advice("To choose", images=offer.address) for offer in (guess, *others[:2])),
            advice("If each is one class", format="class-files"),
        )


def _split_of(images: Offer, found: list[Offer]) -> str:
    """The words that not all images share name a split, where no usual word is enough."""
    name = images.name
    if images.given_split or images.key in images.contents.splits:
        return images.given_split or str(name.split)
    common = frozenset.intersection(*(offer.name.stem for offer in found))
    extra = [
        word for word in name.words if word.lower() not in common or word.lower() in RARER_SPLITS
    ]
    others = (offer.name for offer in found if offer.name.split == name.split)
    is_taken = any(not name.stem <= other.stem for other in others)
    if name.split and not is_taken:
        return name.split
    return "-".join(filter(None, (name.split, *extra))) or "train"
