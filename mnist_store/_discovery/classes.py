"""Where class names come from when the file of labels has none."""

import os
from collections.abc import Mapping, Sequence

from mnist_store._catalog import catalog
from mnist_store._discovery.plan import Offer
from mnist_store._discovery.selection import Selection
from mnist_store._formats import idx, names, pickled, sidecar
from mnist_store._formats.contents import Asked
from mnist_store._formats.registry import CIFAR, PICKLE
from mnist_store._rows.base import Rows
from mnist_store._rows.mapped import MappedRows

_OFFICIAL_LENGTHS = (10_000, 60_000)


def beside(selection: Selection, labels: str) -> dict[int, str] | None:
    """From our sidecar, or from a list of names in the same folder. `labels` is their title."""
    listing = selection.listing
    for found in selection.files if listing.sidecars else ():
        if entry := listing.sidecars.get(os.path.dirname(str(found.entry))):
            return sidecar.read(entry).classes
    chosen = selection.files[0]
    place = next((found.place for found in listing.files if found.entry == chosen.entry), ())
    lists = {}
    for found in sorted(listing.class_lists, key=lambda found: not found.name.words):
        if found.place != place or names.squashed(found.name.words) not in (
            "",
            names.squashed(chosen.name.words),
        ):
            continue
        if found.format is not PICKLE:
            lists[found.entry.name] = sidecar.read_class_list(found.entry)
        elif chosen.format is CIFAR:
            arrays = pickled.read(found.entry, True, Asked()).arrays
            lists |= {key: as_names(rows) for key, rows in arrays.items() if rows.is_text}
    return for_labels(lists, labels)


def as_names(rows: Rows) -> dict[int, str]:
    return dict(enumerate(rows.span(0, len(rows)).tolist()))


def for_labels(lists: Mapping[str, dict[int, str]], labels: str) -> dict[int, str] | None:
    """`fine_label_names` are for `fine_labels`, and a list without such a word is for any."""
    kinds = [word for word in ("fine", "coarse") if word in labels.lower()]
    fitting = [
        own
        for key, own in lists.items()
        if [w for w in ("fine", "coarse") if w in key.lower()] in (kinds, [])
    ]
    return fitting[0] or None if fitting else None


def inside(lists: Mapping[Offer, Rows], labels: Offer, rows: Rows) -> dict[int, str] | None:
    """From a list of names among the arrays, if it names every label."""
    texts = {offer.title: as_names(own) for offer, own in lists.items() if own.is_text}
    found = for_labels(texts, labels.title)
    if found is None or rows.is_text or rows.shape[1:] not in ((), (1,)):
        return None
    return (
        found
        if all(piece.min() >= 0 and piece.max() < len(found) for piece in rows.pieces())
        else None
    )


def official(labels: Sequence[Rows]) -> dict[int, str] | None:
    """If every file of labels is an official one. The shortest mostly settles it."""
    classes = None
    for rows in sorted(labels, key=len):
        if not (
            isinstance(rows, MappedRows)
            and rows.array is not None
            and rows.nbytes in _OFFICIAL_LENGTHS
        ):
            return None
        header = idx.header_if_any(rows)
        classes = header and catalog.official_classes(bytes(header) + rows.array.tobytes())
        if not sidecar.are_telling(classes):
            return None
    return classes
