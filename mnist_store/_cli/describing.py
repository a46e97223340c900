"""What `info` says about a source, as JSON values and as text."""

import math
import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from mnist_store._base.progress import progress_bar
from mnist_store._base.text import counted, dimensions, printable
from mnist_store._dataset.drawing import classes_of
from mnist_store._formats import idx
from mnist_store._rows.base import Rows, stored
from mnist_store._rows.mapped import MappedRows

_FIRST_LABELS = 10
_MOST_CLASSES = 1000
_BAR_WIDTH = 30


def describe(
    images: Rows | None, labels: Rows | None, classes: dict[int, str] | None, stats: bool
) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "rows": next(len(rows) for rows in (images, labels) if rows is not None),
        "images": None if images is None else _array_facts(images),
        "labels": None if labels is None else _array_facts(labels),
        "first_labels": None
        if labels is None
        else labels.span(0, min(_FIRST_LABELS, len(labels))).tolist(),
        "classes": classes,
    }
    if stats:
        facts["stats"] = {
            **(_pixel_stats(images) if images else {}),
            **(_label_stats(labels) if labels else {}),
        }
    return facts


def _array_facts(rows: Rows) -> dict[str, Any]:
    source = stored(rows)[0]
    facts: dict[str, Any] = {"shape": rows.shape, "dtype": rows.dtype.name, "path": source.origin}
    if isinstance(source, MappedRows) and (header := idx.header_if_any(source)):
        facts["idx"] = {"magic": header.magic, "sizes": header.shape, "offset": header.offset}
    if layout := getattr(source, "layout", None):
        facts["zarr"] = {key: getattr(layout, key) for key in ("codec", "chunk_rows", "shard_rows")}
    return facts


def _pixel_stats(images: Rows) -> dict[str, Any]:
    """On the scale of `normalize`, so that the figures can be passed to it."""
    count, mean, squares = 0, 0.0, 0.0
    with progress_bar("Reading", images.nbytes, wanted=True) as advance:
        for piece in images.pieces(images.rows_in(2**20)):
            if not piece.size:
                return {}
            with np.errstate(all="ignore"):
                values = piece.astype(np.float64).ravel()
                own_mean = float(values.mean())
                values -= own_mean
                # Merging centred sums keeps its precision over billions of values.
                shift, total = own_mean - mean, count + len(values)
                squares += float(values @ values) + shift * shift * count * len(values) / total
            mean, count = mean + shift * len(values) / total, total
            advance(piece.nbytes)
    scale = 1 if images.dtype.kind == "f" else 255
    return {"mean": mean / scale, "std": math.sqrt(squares / count) / scale, "scale": scale}


def _label_stats(labels: Rows) -> dict[str, Any]:
    if not labels.row_bytes:
        return {}
    counts: Counter[Any] = Counter()
    successors: set[tuple[Any, Any]] = set()
    last, is_sorted = None, True
    for piece in labels.pieces():
        values = classes_of(piece)
        kinds, sizes = np.unique(values, return_counts=True)
        counts.update(dict(zip(kinds.tolist(), sizes.tolist(), strict=True)))
        if len(counts) > _MOST_CLASSES:
            return {}
        values = values if last is None else np.append(last, values)
        is_sorted = is_sorted and bool((values[:-1] <= values[1:]).all())
        if len(successors) <= _MOST_CLASSES:
            successors.update(zip(values[:-1].tolist(), values[1:].tolist(), strict=True))
        last = values[-1]
    is_cyclic = len(successors) == len(counts) == len(dict(successors)) and all(
        a != b for a, b in successors
    )
    order = "sorted" if is_sorted else "cyclic" if is_cyclic else "mixed"
    return {"class_counts": dict(sorted(counts.items())), "label_order": order}


def hints(splits: dict[str, dict[str, Any]], is_corrected: bool) -> list[str]:
    found = []
    arrays = [
        facts[role] for facts in splits.values() for role in ("images", "labels") if facts[role]
    ]
    files = [
        os.path.basename(array["path"] or "").lower() for array in arrays if "zarr" not in array
    ]
    is_emnist = any(file.startswith("emnist") or file == "gzip.zip" for file in files)
    if is_emnist and not is_corrected:
        found.append(
            "EMNIST is stored transposed. Set it upright with --transpose, or transpose()."
        )
    if any(facts["labels"] and facts["labels"]["shape"][1:] > (1,) for facts in splits.values()):
        found.append("The labels have several columns. Pick one with label_column().")
    for name, facts in splits.items():
        order = facts.get("stats", {}).get("label_order", "mixed")
        if order != "mixed" and len(facts["stats"]["class_counts"]) > 1:
            found.append(f"The {name} labels are {order}. Shuffle before you split or train.")
    return found


def as_text(report: dict[str, Any]) -> Iterator[str]:
    yield printable(report["source"])
    for name, facts in report["splits"].items():
        yield ""
        yield f"{printable(name)}: {counted(facts['rows'], 'row')}"
        yield from (f"  {title:<8}{printable(text)}" for title, text in _split_lines(facts))
    if report["hints"]:
        yield ""
        yield from (f"Hint: {printable(hint)}" for hint in report["hints"])


def _split_lines(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for role in ("images", "labels"):
        array = facts[role]
        yield role, f"{dimensions(array['shape'])} {array['dtype']}" if array else "none"
        if array and (header := array.get("idx")):
            name = os.path.basename(array["path"])
            yield "", f"{name}: IDX magic {header['magic']}, data at offset {header['offset']}"
        if array and (zarr := array.get("zarr")):
            yield (
                "",
                "Zarr, {codec}, {chunk_rows:,} rows a chunk, {shard_rows:,} a shard".format(**zarr),
            )
    if first := facts["first_labels"]:
        yield "first", " ".join(map(str, first[:2] if isinstance(first[0], list) else first))
    classes = facts["classes"] or {}
    named = {label: name for label, name in classes.items() if name != str(label)}
    if classes:
        shown = [f"{label} {named[label]}" if label in named else str(label) for label in classes]
        yield "classes", ", ".join(shown[:64]) + ", ..." * (len(shown) > 64)

    stats = facts.get("stats", {})
    if "mean" in stats:
        scale = " (of pixels / 255)" * (stats["scale"] != 1)
        yield "pixels", f"mean {stats['mean']:.6f}, std {stats['std']:.6f}{scale}"
    if counts := stats.get("class_counts"):
        yield "order", stats["label_order"]
        most = max(counts.values())
        digits = len(f"{most:,}")
        for number, (label, count) in enumerate(counts.items()):
            bar = "#" * max(1, round(_BAR_WIDTH * count / most))
            line = f"{label:>3} {count:>{digits},} {bar:<{_BAR_WIDTH}} {named.get(label, '')}"
            yield "counts" * (number == 0), line.rstrip()
