"""Grouping candidates, and narrowing them down to the best."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
K = TypeVar("K")


def least(items: Iterable[T], measure: Callable[[T], int]) -> list[T]:
    """All that share the lowest measure."""
    groups = grouped(items, measure)
    return groups[min(groups)] if groups else []


def narrowed(items: Iterable[T], *conditions: Callable[[T], object]) -> list[T]:
    """Each condition in turn keeps the items that meet it, unless none does."""
    kept = list(items)
    for condition in conditions:
        kept = [item for item in kept if condition(item)] or kept
    return kept


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Groups and their items keep their order."""
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
