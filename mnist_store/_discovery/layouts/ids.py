"""Whether another file's rows are matched to the images by id, and by which, or by position."""

from typing import Any, NamedTuple

from mnist_store._base.advice import Notice, notice
from mnist_store._base.errors import FormatError
from mnist_store._base.text import listed
from mnist_store._discovery import join
from mnist_store._discovery.arrays import FoundArray
from mnist_store._discovery.candidates import narrowed
from mnist_store._formats.contents import ROW_NUMBER
from mnist_store._rows.base import Indices


class Match(NamedTuple):
    ids: FoundArray
    key: FoundArray
    is_by_id: bool
    places: Indices | None = None
    notice: Notice | None = None


class DifferentIdsError(FormatError):
    """A table has a row for each image, but under other ids."""


def match(own_ids: list[FoundArray], table: list[FoundArray]) -> Match | None:
    """`None` if there are no ids to go by, so that only the counts can match."""
    pairs = narrowed(
        ((ids, key) for ids in own_ids for key in table if key.is_id),
        lambda pair: all(array.name.role != ROW_NUMBER for array in pair),
        lambda pair: pair[0].title == pair[1].title,
    )
    if not pairs:
        return None
    ids, key = pairs[0]
    places = join.by_value(ids, key, table)
    if places is None:
        return Match(ids, key, True)
    unnamed = [array for array in (ids, key) if array.name.role == ROW_NUMBER]
    if (places >= 0).all():
        by_index = notice(
            f"The rows of {key.file} are matched to those of {ids.file} by their unnamed index, "
            "not by position."
        )
        return Match(ids, key, True, places, by_index if unnamed else None)
    ours, theirs = join.comparable(ids, key)
    is_as_long = len(ours) == len(theirs)
    is_shifted = is_as_long and _fill_a_range(ours) and _fill_a_range(theirs)
    if (places >= 0).any() and not (unnamed or is_shifted):
        return Match(ids, key, True, places)
    if not is_as_long or any(join.counts_up(array.rows) for array in unnamed):
        return Match(ids, key, False)
    are_row_numbers = is_shifted and all(
        values[0] in (0, 1) and values == sorted(values) for values in (ours, theirs)
    )
    # An unnamed index beside a real id says nothing against the order.
    if are_row_numbers or len(unnamed) == 1:
        by_position = notice(
            f"{ids.where} and {key.where} number their rows differently, so those are paired by "
            "position. Check that they are in the same order."
        )
        return Match(ids, key, False, None, by_position)
    firsts = [listed(join.values_of(array.rows)[:3]) for array in (ids, key)]
    raise DifferentIdsError(
        f"{ids.where} and {key.where} hold different ids: {firsts[0]} and {firsts[1]} come first. "
        "Give both the same ids, or if their rows are in the same order, remove one of those "
        "columns."
    )


def _fill_a_range(ids: list[Any]) -> bool:
    """Whether they are consecutive numbers, in any order."""
    if not ids or not isinstance(ids[0], int):
        return False
    return bool(max(ids) - min(ids) + 1 == len(set(ids)) == len(ids))
