"""Matching the rows of two tables by their ids."""

import numpy as np

from mnist_store._base.errors import FormatError
from mnist_store._base.text import counted, listed
from mnist_store._discovery.account import Account
from mnist_store._discovery.plan import Offer, check_counts
from mnist_store._formats.contents import ROW_NUMBER
from mnist_store._rows.base import TEXT, Array, Indices, Rows


def counts_up(ids: Rows) -> bool:
    """Whether these only number the rows."""
    if ids.is_text or len(ids.shape) > 1:
        return False
    following = None
    for piece in (piece.astype(np.float64) for piece in ids.pieces()):
        following = piece[0] if following is None else following
        if (piece != following + np.arange(len(piece))).any():
            return False
        following += len(piece)
    return True


def match(
    own: Offer, own_rows: Rows, other: Offer, other_rows: Rows, account: Account
) -> Indices | None:
    """For each of `own`'s ids, the row of `other` that has it, or -1. `None` means by position."""
    ours, theirs = own_rows.span(0, len(own_rows)), other_rows.span(0, len(other_rows))
    if own_rows.is_text != other_rows.is_text:
        ours, theirs = ours.astype(TEXT), theirs.astype(TEXT)
    if np.array_equal(ours, theirs):
        return None
    places = _places(ours, theirs, other.where)
    is_unnamed = ROW_NUMBER in (own.name.role, other.name.role)
    is_whole = (places >= 0).all()
    are_counters = counts_up(own_rows) and counts_up(other_rows) and len(ours) == len(theirs)
    if not is_whole and (is_unnamed or are_counters or (places < 0).all()):
        check_counts(own._replace(shape=(*own.shape, 1)), other)
        if not (is_unnamed and (counts_up(own_rows) or counts_up(other_rows))):
            account.doubts.append(
                f"{own.where} and {other.where} hold different ids, so their rows are paired by "
                "position. Check that they are in the same order."
            )
        return None
    if is_unnamed:
        account.doubts.append(
            f"The rows of {other.file} are matched to those of {own.file} by their unnamed index, "
            "not by position."
        )
    if not is_whole:
        account.doubts.append(
            f"Left out {counted(int((places < 0).sum()), 'image')} of {own.file} with no row in "
            f"{other.file}: {listed(ours[places < 0][:100].tolist())}."
        )
    if len(spare := np.delete(theirs, places[places >= 0])):
        account.doubts.append(
            f"{other.file} has {counted(len(spare), 'row')} with no image: "
            f"{listed(spare[:100].tolist())}."
        )
    return places


def _places(ours: Array, theirs: Array, where: str) -> Indices:
    if ours.dtype.kind == "T":  # NumPy's search is not reliable for its variable-length text
        numbers = {text: n for n, text in enumerate(dict.fromkeys(theirs.tolist()))}
        texts, ours = theirs, np.array([numbers.get(text, -1) for text in ours.tolist()])
        theirs = np.array([numbers[text] for text in texts.tolist()])
    else:
        texts = theirs
    order = np.argsort(theirs, kind="stable")
    ordered = theirs[order]
    if len(twice := order[1:][ordered[1:] == ordered[:-1]]):
        raise FormatError(
            f"{where} has the id {texts[twice[:1]].tolist()[0]!r} twice, so it is unclear which "
            "row is meant. Keep one."
        )
    found = ordered.searchsorted(ours).clip(max=len(ordered) - 1)
    return np.where(ordered[found] == ours, order[found], -1)
