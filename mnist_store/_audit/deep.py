"""The deep audit: near copies, similar pairs, doubtful labels and outliers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mnist_store._audit import doubts, judge, near
from mnist_store._audit.exact import in_groups
from mnist_store._audit.findings import Findings, Judge, Ranked
from mnist_store._audit.labels import NO_CLASS, label_ids
from mnist_store._audit.outliers import outliers
from mnist_store._audit.similar import similar_pairs
from mnist_store._audit.sketches import Thumbnails, evened, sketched
from mnist_store._base.progress import Advance
from mnist_store._base.text import counted
from mnist_store._rows.base import Array, Indices, Rows
from mnist_store._table.classes import PREDICTION, Classes
from mnist_store._table.table import LABELS, Splits, Table

_PASSES = 5
"""How often each row is counted as done."""
_NO_PICTURES = "These rows are too small, or no pictures, so near copies were not looked for."
_MOST_CLASSES, _LEAST_OF_A_CLASS = 5000, 10


def deep_findings(
    found: Findings, splits: Splits, embeddings: list[Rows] | None, on_bytes: Advance
) -> Findings:
    """Added to the exact ones. Progress adds up to about the bytes of all images."""
    if found.starts[-1] < 2:
        return _with_near_groups(found, np.empty((0, 2), np.int64))
    images = Thumbnails(splits)
    row_bytes = sum(table.images.nbytes for table in images.tables) // len(images) // _PASSES + 1

    def advance(rows: int) -> None:
        on_bytes(rows * row_bytes)

    tables = [
        table if _has_classes(table) else table.with_columns({LABELS: None})
        for table in images.tables
    ]
    labels, classes = label_ids(tables, images.starts, np.arange(len(images)))
    leaders = np.repeat(found.members[found.edges[:-1]], np.diff(found.edges))
    distinct = np.delete(np.arange(len(images)), found.members[found.members != leaders])
    searched = distinct[~np.isin(distinct, found.blank)]
    sketches = sketched(images, embeddings, advance)
    components = sketches.components

    links = near.pairs(images, searched, advance)
    if embeddings is not None:
        more = near.pairs_by_embeddings(images, searched, components, labels, advance)
        links = np.concatenate([links, more])
    exact_links = np.stack([found.members, leaders], 1)[np.isin(leaders, links)]
    found = replace(
        _with_near_groups(found, np.concatenate([links, exact_links])),
        outliers=outliers(sketches, distinct, advance),
        similar=similar_pairs(images, searched, components, embeddings is not None, advance),
        notes=found.notes if images.are_pictures else (*found.notes, _NO_PICTURES),
    )
    predictions = [table.field(PREDICTION) if _has_scores(table) else None for table in tables]
    given: Sequence[Rows | None] = embeddings or predictions
    is_unknown = np.concatenate([*map(_are_not_finite, tables, given)]) & (labels != NO_CLASS)
    if is_unknown.any():
        labels[is_unknown] = NO_CLASS
        note = (
            f"The labels of {counted(int(is_unknown.sum()), 'row')} were not judged, as their "
            f"{'embeddings' if embeddings else 'predictions'} hold NaN or infinity."
        )
        found = replace(found, notes=(*found.notes, note))
    if embeddings is not None:
        return _with_doubts(found, tables, labels, classes, components, "embeddings", advance)
    return _with_doubts(found, tables, labels, classes, evened(components), "pixels", advance)


def _with_doubts(
    found: Findings,
    tables: list[Table],
    labels: Indices,
    classes: list[Any],
    components: Array,
    basis: Judge,
    advance: Advance,
) -> Findings:
    """A split that has a user's scores is judged by those, unless embeddings were asked for."""
    labels, classes, notes = _among_judged_classes(labels, classes)
    found = replace(found, notes=(*found.notes, *notes))
    rows = np.flatnonzero(labels != NO_CLASS)
    if not len(rows):
        return found
    owners = found.starts.searchsorted(rows, "right") - 1
    present = np.unique(owners).tolist()
    scored = [n for n in present if basis == "pixels" and _has_scores(tables[n])]
    all_opinions = []
    for number in scored:
        own = rows[owners == number]
        all_opinions.append(opinions := judge.Opinions(own, labels[own], len(classes)))
        field, start = tables[number].field(PREDICTION), int(found.starts[number])
        judge.note_predictions(opinions, field, start, classes)
    if scored == present:
        basis = "predictions"
    else:
        opinions = judge.Opinions(rows, labels[rows], len(classes))
        settings = judge.FOR_PIXELS if basis == "pixels" else judge.FOR_EMBEDDINGS
        judge.note_left_out(opinions, components, settings, advance)
        opinions.keep(~np.isin(owners, scored))
        all_opinions.append(opinions)
    doubted = map(np.concatenate, zip(*map(doubts.doubtful, all_opinions), strict=True))
    ranked = Ranked(*doubted)
    order = np.argsort(-ranked.scores, kind="stable")
    return replace(
        found,
        doubtful=Ranked(*(column[order] for column in ranked)),
        labels=labels[ranked.rows[order]],
        classes=classes,
        agreement=doubts.agreement(all_opinions),
        judge=basis,
    )


def _among_judged_classes(
    labels: Indices, classes: list[Any]
) -> tuple[Indices, list[Any], list[str]]:
    """The labels numbered among the classes that can be learned, those classes, and any note."""
    sizes = np.bincount(labels[labels != NO_CLASS], minlength=len(classes))
    largest = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CLASSES])
    judged = largest[sizes[largest] >= _LEAST_OF_A_CLASS]
    if len(judged) < 2:
        judged = judged[:0]
    numbers = np.full(len(classes) + 1, NO_CLASS)  # the last one is for NO_CLASS itself
    numbers[judged] = np.arange(len(judged))
    notes = []
    if (left_out := int(sizes.sum() - sizes[judged].sum())) and len(classes) > 1:
        notes.append(
            f"The labels of {counted(left_out, 'row')} were not judged. That takes from 2 to "
            f"{_MOST_CLASSES:,} classes, each with at least {_LEAST_OF_A_CLASS} rows."
        )
    return numbers[labels], [classes[number] for number in judged], notes


def _are_not_finite(table: Table, field: Rows | None) -> Array:
    """Minus infinity is a fair logarithm of a probability, and passes."""
    if field is None or not len(table):
        return np.zeros(len(table), bool)
    highest = [piece.reshape(len(piece), -1).max(1) for piece in field.pieces()]
    return np.asarray(~np.isfinite(np.concatenate(highest)))


def _has_classes(table: Table) -> bool:
    classes = Classes(table)
    counts = classes.counts() if classes.has_one_a_row else {}
    return bool(counts) and all(value % 1 == 0 for value in counts)


def _has_scores(table: Table) -> bool:
    rows = table.fields.get(PREDICTION)
    if rows is None or rows.dtype.kind != "f" or table.labels is None:
        return False
    classes = Classes(table)
    values = classes.counts().keys() - {classes.no_label}
    width = max(2, int(np.prod(rows.shape[1:])))
    return bool(values and min(values) >= 0 and max(values) < width)


def _with_near_groups(found: Findings, links: Indices) -> Findings:
    _, members, edges, leaks = in_groups(*near.grouped(links), found.starts)
    numbers = len(found.edges) - 1 + np.arange(len(edges) - 1)
    return replace(
        found,
        is_deep=True,
        members=np.concatenate([found.members, members]),
        edges=np.concatenate([found.edges[:-1], len(found.members) + edges]),
        groups=found.groups | {"near_duplicates": numbers, "near_leaks": numbers[leaks]},
    )
