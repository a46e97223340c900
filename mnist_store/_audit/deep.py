"""The deep audit: near copies, doubtful labels and outliers, added to the exact findings."""

from dataclasses import replace
from typing import Any

import numpy as np

from mnist_store._audit import doubts, near
from mnist_store._audit.exact import in_groups
from mnist_store._audit.findings import Findings
from mnist_store._audit.labels import label_ids
from mnist_store._audit.sketches import AT_ONCE, Thumbnails, sketched
from mnist_store._base.progress import Advance
from mnist_store._rows.base import Array, Indices
from mnist_store._table.classes import PREDICTION, Classes
from mnist_store._table.indexing import in_pieces
from mnist_store._table.table import LABELS, Splits, Table

_PASSES = 5
"""How often each row is counted as done."""
_NO_PICTURES = "These rows are too small, or no pictures, so near copies were not looked for."


def deepened(found: Findings, splits: Splits, features: str | None, on_bytes: Advance) -> Findings:
    """Progress adds up to about the bytes of all images, as for the exact findings."""
    images = Thumbnails(splits)
    if len(images) < 2:
        return _with_near_groups(found, np.empty((0, 2), np.int64))
    row_bytes = sum(table.images.nbytes for table in images.tables) // len(images) // _PASSES + 1

    def advance(rows: int) -> None:
        on_bytes(rows * row_bytes)

    leaders = np.repeat(found.members[found.edges[:-1]], np.diff(found.edges))
    is_searched = np.ones(len(images), bool)
    is_searched[found.members[found.members != leaders]] = False
    distinct = np.flatnonzero(is_searched)
    sketches = sketched(images, features, advance)
    links = near.pairs(images, np.setdiff1d(distinct, found.blank), advance)
    is_linked = np.isin(leaders, links)
    links = np.concatenate([links, np.stack([found.members, leaders], 1)[is_linked]])
    tables = [
        table if _has_classes(table) else table.with_columns({LABELS: None})
        for table in images.tables
    ]
    labels, classes = label_ids(tables, images.starts, np.arange(len(images)))
    opinions = doubts.Opinions(len(images))
    scores = {n: t for n, t in enumerate(tables) if t.labels is not None and _has_scores(t)}
    if any(table.labels is not None and n not in scores for n, table in enumerate(tables)):
        doubts.left_out(sketches.components, labels, opinions, advance)
    for number, table in scores.items():
        _note_scores(table, int(images.starts[number]), labels, classes, opinions)
    ranked = doubts.doubtful(labels, opinions)
    return replace(
        _with_near_groups(found, links),
        doubtful=ranked,
        classes=classes,
        labels=labels[ranked.rows],
        outliers=doubts.outliers(sketches, distinct, advance),
        notes=found.notes if images.are_pictures else (*found.notes, _NO_PICTURES),
    )


def _has_classes(table: Table) -> bool:
    classes = Classes(table)
    counts = classes.counts() if classes.has_one_a_row else {}
    return bool(counts) and all(value % 1 == 0 for value in counts)


def _has_scores(table: Table) -> bool:
    rows = table.fields.get(PREDICTION)
    if rows is None or rows.dtype.kind != "f":
        return False
    counts = Classes(table).counts()
    width = max(2, int(np.prod(rows.shape[1:])))
    return bool(min(counts) >= 0 and max(counts) < width)


def _note_scores(
    table: Table, start: int, labels: Indices, classes: list[Any], opinions: doubts.Opinions
) -> None:
    """From the user's own model: chances, or else logits. One score a row is that of class 1."""
    field = table.field(PREDICTION)
    are_chances = all(0 <= piece.min() <= piece.max() <= 1 for piece in field.pieces())
    columns = np.array(classes, np.int64)
    for rows in in_pieces(np.arange(len(table)), AT_ONCE):
        scores: Array = field.gather(rows).reshape(len(rows), -1).astype(np.float32)
        if scores.shape[1] == 1:
            scores = np.hstack([1 - scores if are_chances else 0 * scores, scores])
        if not are_chances:
            scores = np.exp(scores - scores.max(1, keepdims=True))
            scores /= scores.sum(1, keepdims=True)
        known = scores.take(columns, 1, mode="clip") * (columns < scores.shape[1])
        opinions.note(start + rows, known, labels[start + rows])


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
