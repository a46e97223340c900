"""The way into the audit: runs the checks that are asked for, on the rows that can be read."""

import math
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeAlias

import numpy as np

from mnist_store._audit import damage
from mnist_store._audit.exact import exact_findings
from mnist_store._audit.findings import Findings
from mnist_store._base.errors import CorruptDataError
from mnist_store._base.progress import Advance
from mnist_store._base.text import listed, nearest
from mnist_store._table.classes import PREDICTION
from mnist_store._table.table import Splits, all_columns

Stage: TypeAlias = Callable[[str, int], AbstractContextManager[Advance]]
"""Called with each stage's title and total bytes, as `progress_bar` is. To stop, raise."""


def run_checks(
    splits: Splits,
    stage: Stage,
    *,
    deep: bool = False,
    features: str | None = None,
    model: str | os.PathLike[str] | None = None,
) -> Findings:
    """`features` and `model` imply `deep`. Pass the tables as they are: damage is handled here."""
    if features is not None:
        if model is not None:
            raise ValueError("features and model both give embeddings. Pass only one of them.")
        _check_features(splits, features)
    deep = deep or features is not None or model is not None
    fields = [features or PREDICTION] if deep and model is None else []
    splits = {name: table.only(fields) for name, table in splits.items()}

    embedder = None
    if model is not None:
        from mnist_store._audit.embeddings import Embedder

        embedder = Embedder(model, list(splits.values()), None)

    def check(splits: Splits) -> Findings:
        total = sum(table.images.nbytes for table in splits.values())
        with stage("Auditing", total) as advance:
            found = exact_findings(splits, advance)
        if not deep:
            return found
        from mnist_store._audit.deep import deep_findings

        embeddings = None
        if embedder is not None:
            with stage("Embedding", total) as advance:
                embeddings = [embedder.embed(table, advance) for table in splits.values()]
        elif features is not None:
            embeddings = [table.field(features) for table in splits.values()]
        with stage("Looking deeper", total) as advance:
            return deep_findings(found, splits, embeddings, advance)

    try:
        return check(splits)
    except CorruptDataError:
        total = sum(rows.nbytes for rows in all_columns(splits))
        with stage("Finding the damage", total) as advance:
            masks = [damage.readable_rows(table, advance) for table in splits.values()]
        if all(mask.all() for mask in masks) or not any(mask.any() for mask in masks):
            raise
    readable = {
        name: table if mask.all() else table.select(np.flatnonzero(mask))
        for (name, table), mask in zip(splits.items(), masks, strict=True)
    }
    return damage.renumbered(check(readable), masks)


def _check_features(splits: Splits, field: str) -> None:
    for name, table in splits.items():
        if field not in table.fields:
            raise ValueError(
                f"{name} has no field {field!r} to take embeddings from. It has "
                f"{listed(table.fields) or 'none'}. {nearest(field, table.fields)}".strip()
            )
    columns = [table.field(field) for table in splits.values()]
    widths = {math.prod(rows.shape[1:]) for rows in columns}
    if any(rows.is_text for rows in columns) or len(widths) > 1 or 0 in widths:
        raise ValueError(f"the field {field!r} must hold numbers, as many in each split's rows.")
