"""The plain audit: equal images, blank ones, and classes that a split lacks."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from mnist_store._audit import duplicates
from mnist_store._audit.findings import Findings
from mnist_store._audit.labels import NO_CLASS, label_ids, missing_classes
from mnist_store._base.progress import Advance
from mnist_store._base.text import listed
from mnist_store._ops.views import Reshape
from mnist_store._rows.base import Array, Indices
from mnist_store._rows.joined import Joined
from mnist_store._rows.views import transformed
from mnist_store._table.classes import Classes
from mnist_store._table.images import unnormalized
from mnist_store._table.table import IMAGES, Splits, Table


def exact_findings(splits: Splits, advance: Advance) -> Findings:
    splits = _of_one_kind(splits)
    tables = list(splits.values())
    starts = np.cumsum([0, *map(len, tables)])
    rows, leaders, blank = _compare(splits, starts, advance)
    order, members, edges, leaks = in_groups(rows, leaders, starts)
    del leaders
    labels = label_ids(tables, starts, rows)[0][order]
    highest = np.maximum.reduceat(labels, edges[:-1])
    labels[labels == NO_CLASS] = np.iinfo(labels.dtype).max
    groups = {
        "duplicates": np.arange(len(edges) - 1),
        "leaks": leaks,
        "conflicts": np.flatnonzero(np.minimum.reduceat(labels, edges[:-1]) < highest),
    }
    missing, notes = missing_classes(splits), tuple(_incomparable(splits))
    unlabelled = {name: Classes(table).count_unlabelled() for name, table in splits.items()}
    return Findings(
        splits=list(splits),
        starts=starts,
        members=members,
        edges=edges,
        groups=groups,
        blank=blank,
        missing_classes=missing,
        unlabelled={name: count for name, count in unlabelled.items() if count},
        notes=notes,
    )


def in_groups(rows: Indices, leaders: Indices, starts: Indices) -> tuple[Indices, ...]:
    """The order that groups rows by leader, the `members` and `edges`, and the groups that leak."""
    order = np.argsort(leaders, kind="stable")
    members = rows[order]
    edges = np.append(np.flatnonzero(members == leaders[order]), len(members))
    first, last = (starts.searchsorted(members[at], "right") for at in (edges[:-1], edges[1:] - 1))
    return order, members, edges, np.flatnonzero(first != last)


def _of_one_kind(splits: Splits) -> Splits:
    """Beside bytes, floats are compared as the bytes that they were made from."""
    if not any(table.images.dtype == np.uint8 for table in splits.values()):
        return splits

    def as_bytes(table: Table) -> Table:
        rows = unnormalized(table.images)
        first = rows.span(0, min(len(rows), 16))
        if rows.dtype.kind == "f" and 0 <= first.min(initial=0) <= first.max(initial=0) <= 1:
            rows = transformed(rows, _times_255)
        return table if rows is table.images else table.with_columns({IMAGES: rows})

    return {name: as_bytes(table) for name, table in splits.items()}


def _times_255(batch: Array) -> Array:
    scaled = batch * np.float32(255)
    return np.where(abs(scaled - np.rint(scaled)) < 0.01, np.rint(scaled), scaled)


def _incomparable(splits: Splits) -> Iterator[str]:
    def form(table: Table) -> tuple[object, ...]:
        is_whole = not has_whole or bool((table.images.span(0, 1) % 1 == 0).all())
        return tuple(size for size in table.image_shape if size != 1), is_whole

    has_whole = any(table.images.dtype.kind != "f" for table in splits.values())
    forms = {form(table): name for name, table in splits.items() if table.images.nbytes}
    if len(forms) > 1:
        yield (
            f"The images of {listed(forms.values())} differ in shape or type, so a leak between "
            "them is found only if the values are the same, in the same order. Make them alike "
            "with views such as resize() or to_uint8()."
        )


def _compare(splits: Splits, starts: Indices, advance: Advance) -> list[Indices]:
    """The rows that equal another, the first that each equals, and the blank ones."""
    tables = list(splits.values())
    results = [[np.empty(0, np.int64)] * 3]
    for numbers in _comparable(splits):
        found, begins = _compare_alike([tables[n] for n in numbers], advance)
        if len(numbers) == len(tables):
            return found
        shifts = starts[numbers] - begins
        results.append([rows + shifts[begins.searchsorted(rows, "right") - 1] for rows in found])
    rows, leaders, blank = map(np.concatenate, zip(*results, strict=True))
    order = np.argsort(rows)
    return [rows[order], leaders[order], np.sort(blank)]


def _compare_alike(tables: list[Table], advance: Advance) -> tuple[list[Indices], Indices]:
    """The same for these tables alone, and the row at which each begins."""
    dtype = np.result_type(*(table.images.dtype for table in tables))
    cast = partial(np.asarray, dtype=dtype)
    parts = [t.images if t.images.dtype == dtype else transformed(t.images, cast) for t in tables]
    flat = Reshape((parts[0].row_bytes // dtype.itemsize,))
    whole = Joined([transformed(part, flat) for part in parts])
    hashes, starts = np.empty(len(whole), np.uint64), whole.starts[:-1]
    blank = [
        start + duplicates.scan(part, table.channel_axis, hashes[start:], advance)
        for table, part, start in zip(tables, parts, starts, strict=True)
    ]
    return [*duplicates.equals(whole, hashes), np.concatenate(blank)], starts


def _comparable(splits: Splits) -> list[list[int]]:
    """The splits, by their places, in sets whose images could be equal."""
    sets: dict[int, list[int]] = {}
    for number, images in enumerate(table.images for table in splits.values()):
        if images.nbytes:
            sets.setdefault(images.row_bytes // images.dtype.itemsize, []).append(number)
    return list(sets.values())
