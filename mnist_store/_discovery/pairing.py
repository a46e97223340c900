"""Pairing named arrays into splits."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mnist_store._base.errors import DatasetNotFoundError, FormatError
from mnist_store._base.text import counted, listed
from mnist_store._formats import names
from mnist_store._formats.names import Name
from mnist_store._rows.base import Rows


class Part(NamedTuple):
    """One array, and what its name says of it."""

    where: str
    name: Name
    rows: Rows


class LabelsOnlyError(DatasetNotFoundError):
    """There are labels but no images. `info` can still describe the labels."""

    parts: list[Part]


def parts_of(
    arrays: dict[str, Rows], where: str, outer: Name, described: dict[str, str]
) -> list[Part]:
    """The arrays of one file that are images or labels. Others that ride along are left out."""
    parts = []
    for key, rows in arrays.items():
        name = names.parse(key)
        if key in described:
            name = Name((), described[key], names.parse(key[0]).role)
        parts.append(Part(f"{where}:{key.strip('/')}" if key else where, name.inside(outer), rows))
    if len(parts) == 1 or not any(part.name.role == "images" for part in parts):
        parts = [part._replace(name=_by_rank(part, parts)) for part in parts]
    images = _as_splits([part for part in parts if part.name.role == "images"])
    if not images:
        return [_renamed(part, part.name.split) for part in parts if part.name.role]
    rest = [part for part in parts if part.name.role != "images"]
    paired = []
    for part, split in images:
        own = (part, *_labels_for(part, rest, where))
        paired += [_renamed(member, split) for member in own]
    splits = {part.name.split for part, _ in images}
    # Labels of a split that has no images stay, to be reported.
    return paired + [p for p in rest if p.name.role and p.name.split not in (None, *splits)]


def _renamed(part: Part, split: str | None) -> Part:
    return part._replace(name=Name((), split, part.name.role))


def _as_splits(images: list[Part]) -> list[tuple[Part, str | None]]:
    """Beside plain `images`, `extra_images` is another split, and `images_ids` is nothing."""
    shapes = {part.rows.shape[1:] for part in images if not part.name.words}
    images = [p for p in images if not (p.name.words and shapes) or p.rows.shape[1:] in shapes]
    named = []
    for part in images:
        words, split, _ = part.name
        has_rival = any(p.name.split == split and p.name.words != words for p in images)
        if words and (has_rival or (not split and any(p.name.words != words for p in images))):
            split = "-".join(filter(None, (split, *words)))
        named.append((part, split))
    return named


def _labels_for(images: Part, others: list[Part], where: str) -> list[Part]:
    """Those named like the images, or else the only labels that fit. None may be overlooked."""
    near = [p for p in others if (p.name.split or "train") == (images.name.split or "train")]
    if alike := [p for p in near if p.name.role and p.name.words == images.name.words]:
        return alike
    fitting = [p for p in near if len(p.rows) == len(images.rows) and len(p.rows.shape) <= 2]
    named = [part for part in fitting if part.name.role]
    if fitting and len(named) != 1:
        raise unfamiliar_error(where, [part.where[len(where) + 1 :] for part in (images, *fitting)])
    return named


def unfamiliar_error(where: str, keys: Iterable[str]) -> FormatError:
    return FormatError(
        f"{where} has arrays whose names do not say which are images and which labels: it has "
        f"{listed(keys, 30) or 'none'}. Name them like x_train and y_train, or pick them yourself: "
        "Zarr arrays with open_pair(), and others with Dataset.from_arrays()."
    )


def _by_rank(part: Part, parts: list[Part]) -> Name:
    """For names such as `data` or `arr_0`, which give no role."""
    if part.name.role or (part.name.words and len(parts) > 1):
        return part.name
    return Name((), part.name.split, "labels" if len(part.rows.shape) == 1 else "images")


def pair_up(parts: list[Part], where: str) -> tuple[dict[str, tuple[Rows, Rows | None]], list[str]]:
    """Each split's images and labels, and a note for each split that lacks its images."""
    rivals: dict[tuple[str, str | None], list[Part]] = {}
    for part in parts:
        rivals.setdefault((part.name.split or "train", part.name.role), []).append(part)
    # QMNIST's test split has both plain and 2-D labels: take the kind that the other splits have.
    label_ranks = Counter(
        rank
        for (_, role), members in rivals.items()
        for rank in {len(part.rows.shape) for part in members}
        if role == "labels"
    )
    chosen = {
        key: _choose(members, label_ranks if key[1] == "labels" else Counter())
        for key, members in rivals.items()
    }

    splits, orphans = {}, []
    for (split, role), part in chosen.items():
        if role == "images":
            labels = chosen.get((split, "labels"))
            check_pair(part, labels)
            splits[split] = (part.rows, labels and labels.rows)
        elif (split, "images") not in chosen:
            orphans.append(part._replace(name=part.name._replace(split=split)))
    if not splits:
        error = LabelsOnlyError(
            f"{where} has labels but no images: {listed(part.where for part in orphans)}. Put the "
            "images beside them, or read labels alone with open_idx() or `mnist-store info`."
        )
        error.parts = orphans
        raise error
    notes = [
        f"The {part.name.split!r} split is left out: {part.where} has no images beside it."
        for part in orphans
    ]
    return splits, notes


def _choose(members: list[Part], ranks: Counter[int]) -> Part:
    if len(members) == 1:
        return members[0]

    def merit(part: Part) -> tuple[int, ...]:
        rank = len(part.rows.shape)
        return len(part.name.words), -ranks[rank], rank if ranks else 0

    first, *others = sorted(members, key=merit)
    for other in others:
        if merit(other) == merit(first) and not same_values(first.rows, other.rows):
            raise FormatError(
                f"{first.where} and {other.where} could both be the {first.name.split or 'train'} "
                f"{first.name.role}, and they differ. Remove one, or name yours with open_pair()."
            )
    return first


def same_values(first: Rows, second: Rows) -> bool:
    step = min(first.rows_in(2**22), second.rows_in(2**22))
    pairs: Iterable[tuple[np.ndarray, np.ndarray]] = zip(
        first.pieces(step), second.pieces(step), strict=True
    )
    return first.shape == second.shape and all(
        np.array_equal(a, b, equal_nan=a.dtype.kind == "f") for a, b in pairs
    )


def check_pair(images: Part, labels: Part | None = None) -> None:
    image_shape = images.rows.shape
    label_shape = labels.rows.shape if labels else ()
    is_swapped = len(image_shape) < len(label_shape) or (
        len(image_shape) == len(label_shape) == 2
        and 49 <= label_shape[1] > 4 * image_shape[1] <= 64
    )
    if labels and is_swapped:
        raise FormatError(
            f"images and labels look swapped: {images.where} has shape {image_shape} and "
            f"{labels.where} has shape {label_shape}. Exchange them."
        )
    if len(image_shape) == 1:
        raise FormatError(
            f"{images.where} has one number a row, so it holds labels, not images. "
            "Check that images and labels are not swapped."
        )
    if labels and image_shape[0] != label_shape[0]:
        raise FormatError(
            f"{images.where} has {counted(image_shape[0], 'image')} but {labels.where} has "
            f"{counted(label_shape[0], 'label')}. They are not from the same split or dataset; "
            "get the matching file."
        )
    if (
        labels
        and len(label_shape) >= 3
        and label_shape == image_shape
        and math.prod(label_shape)
        and same_values(images.rows, labels.rows)
    ):
        raise FormatError(
            f"{labels.where} holds the same images as {images.where}, not labels. Get the labels."
        )
