"""What `info` says about a source, as JSON values and as text."""

import json
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from mnist_store._base.checks import square_side
from mnist_store._base.progress import progress_bar
from mnist_store._base.text import counted, dimensions, printable
from mnist_store._discovery.report import TWIN, USED, OpenReport
from mnist_store._formats.idx.reader import header_if_any
from mnist_store._rows.base import Rows, stored
from mnist_store._table import statistics
from mnist_store._table.classes import Classes, title_of
from mnist_store._table.table import IMAGES, ONE_LABEL, Table

_FIRST_LABELS = 10
_BAR_WIDTH = 30
# These limit only the text. The JSON has everything.
_MOST_CLASS_NAMES = 64
_MOST_CLASSES = 1000
_MOST_ARRAYS = 200
_LONGEST_ATTRIBUTE = 300


def describe(table: Table, stats: bool) -> dict[str, Any]:
    """For a lone file of labels, the table has no images."""
    images, labels = table.columns.get(IMAGES), table.labels
    first = None if labels is None else labels.span(0, min(_FIRST_LABELS, len(labels))).tolist()
    facts: dict[str, Any] = {
        "rows": max(map(len, table.columns.values())),
        "images": None if images is None else _array_facts(images),
        "labels": None if labels is None else _array_facts(labels),
        "first_labels": first,
        "classes": table.classes,
        "fields": {name: _array_facts(rows) for name, rows in table.fields.items()},
    }
    if stats:
        facts["stats"] = _pixel_stats(table) if images and images.nbytes else {}
        facts["stats"] |= _label_stats(Classes(table)) if labels else {}
    return facts


def report_facts(open_report: OpenReport) -> dict[str, Any]:
    return {
        "spec": open_report.spec.as_json(),
        "sources": open_report.sources(),
        "ignored": open_report.ignored,
        "twins": {
            line.where: line.reason.text for line in open_report.lines if line.verdict == TWIN
        },
        "arrays": [line._asdict() | {"reason": line.reason.text} for line in open_report.lines],
        "read": [use._asdict() for use in open_report.uses],
    }


def _array_facts(rows: Rows) -> dict[str, Any]:
    source = stored(rows)[0]
    facts: dict[str, Any] = {
        "shape": rows.shape,
        "dtype": "text" if rows.is_text else rows.dtype.name,
        "path": source.origin,
    }
    if header := header_if_any(source):
        facts["idx"] = {"magic": header.magic, "sizes": header.shape, "offset": header.offset}
    if sharding := getattr(source, "sharding", None):
        keys = ("codec", "chunk_rows", "shard_rows")
        facts["zarr"] = {key: getattr(sharding, key) for key in keys}
    return facts


def _pixel_stats(table: Table) -> dict[str, Any]:
    """On the scale of `normalize`, so that the figures can be passed to it."""
    with progress_bar("Reading", table.images.nbytes, wanted=True) as advance:
        means, stds = statistics.moments(table, advance)
    with np.errstate(all="ignore"):
        std = np.sqrt(np.mean(np.square(stds)) + np.var(means))
    return {
        "mean": float(np.mean(means)),
        "std": float(std),
        "scale": statistics.scale_of(table),
        "channel_mean": means,
        "channel_std": stds,
    }


def _label_stats(classes: Classes) -> dict[str, Any]:
    counts = classes.counts()
    if not counts:
        return {}
    order = _order(classes, sum(map(bool, counts.values()))) if classes.has_one_a_row else "mixed"
    return {"class_counts": counts, "label_order": order, "label_kind": classes.kind}


def _order(classes: Classes, count: int) -> str:
    successors: set[tuple[Any, Any]] = set()
    last, is_sorted = None, True
    for values in map(classes.of, classes.labels.pieces(2**16)):
        values = values if last is None else np.append(last, values)
        is_sorted = is_sorted and bool((values[:-1] <= values[1:]).all())
        if len(successors) <= count:
            successors.update(zip(values[:-1].tolist(), values[1:].tolist(), strict=True))
        last = values[-1]
    has_one_successor = len(successors) == count == len(dict(successors))
    is_cyclic = has_one_successor and all(a != b for a, b in successors)
    if is_sorted:
        return "sorted"
    return "cyclic" if is_cyclic else "mixed"


def hints(splits: dict[str, dict[str, Any]], is_corrected: bool) -> Iterator[str]:
    images = [facts["images"] for facts in splits.values() if facts["images"]]
    labels = [facts["labels"] for facts in splits.values() if facts["labels"]]
    paths = [array["path"] or "" for array in images + labels if "zarr" not in array]
    files = [os.path.basename(path).lower() for path in paths]
    is_emnist = any(file.startswith("emnist") or file == "gzip.zip" for file in files)
    if is_emnist and not is_corrected:
        yield "EMNIST is stored transposed. Set it upright with --transpose, or transpose()."
    if any(array["shape"][1:] > (1,) for array in labels):
        yield f"The labels have several columns. {ONE_LABEL}"
    if any(array["shape"][1:] == (1,) for array in labels):
        yield "The labels are a column. For a vector, use label_column(0)."
    for width in {array["shape"][1] for array in images if len(array["shape"]) == 2}:
        grey, colour = square_side(width), square_side(width, 3)
        if (grey or colour) and width > 3:
            shape = (grey, grey) if grey else (colour, colour, 3)
            options = f"--shape {dimensions(shape)}, or shape={shape}"
            yield f"The rows are flat. For pictures, try {options}."
    for name, facts in splits.items():
        order = facts.get("stats", {}).get("label_order", "mixed")
        if order != "mixed" and sum(map(bool, facts["stats"]["class_counts"].values())) > 1:
            yield f"The {name} labels are {order}. Shuffle before you split or train."


def array_lines(report: dict[str, Any]) -> Iterator[str]:
    """Each array by the address that `--images` and `--labels` take."""
    cells = [
        (
            printable(line["address"]),
            line["format"] or "",
            _form(line["shape"], line["dtype"]),
            printable(_verdict(line["verdict"], line["reason"])),
        )
        for line in report["arrays"][:_MOST_ARRAYS]
    ]
    widths = [min(50, max(len(row[column]) for row in cells)) for column in range(3)]
    yield "arrays:"
    for *columns, verdict in cells:
        yield f"  {'  '.join(map(str.ljust, columns, widths))}  {verdict}".rstrip()
    if rest := report["arrays"][_MOST_ARRAYS:]:
        yield f"  and {len(rest):,} more, which --json lists"


def _form(shape: tuple[int, ...] | None, dtype: str | None) -> str:
    if shape is None:
        return ""
    return counted(shape[0], "picture") if dtype == "pictures" else f"{dimensions(shape)} {dtype}"


def _verdict(verdict: str, reason: str) -> str:
    if verdict == USED or not reason:
        return reason
    return f"twin of {reason}" if verdict == TWIN else f"{verdict}. {reason}"


def as_text(report: dict[str, Any]) -> Iterator[str]:
    yield printable(report["source"])
    if report["attributes"]:
        yield ""
        yield "attributes:"
        yield from (_attribute_line(*item) for item in report["attributes"].items())
    for name, facts in report["splits"].items():
        yield ""
        yield f"{printable(name)}: {counted(facts['rows'], 'row')}"
        yield from (f"  {title:<8}{printable(text)}" for title, text in _split_lines(facts))
    if report["arrays"]:
        yield ""
        yield from array_lines(report)
    if report["hints"]:
        yield ""
        yield from (f"Hint: {printable(hint)}" for hint in report["hints"])


def _attribute_line(name: str, value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(text) > _LONGEST_ATTRIBUTE:
        text = f"{text[:_LONGEST_ATTRIBUTE]}... (--json has it all)"
    return printable(f"  {name}: {text}")


def _split_lines(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for role in ("images", "labels"):
        array = facts[role]
        yield role, f"{dimensions(array['shape'])} {array['dtype']}" if array else "none"
        if array and (header := array.get("idx")):
            name = os.path.basename(array["path"])
            yield "", f"{name}: IDX magic {header['magic']}, data at offset {header['offset']}"
        if array and (zarr := array.get("zarr")):
            sizes = f"{zarr['chunk_rows']:,} rows a chunk, {zarr['shard_rows']:,} a shard"
            yield "", f"Zarr, {zarr['codec']}, {sizes}"
    for number, (name, array) in enumerate(facts["fields"].items()):
        title = "fields" if number == 0 else ""
        yield title, f"{name}: {dimensions(array['shape'])} {array['dtype']}"
    if first := facts["first_labels"]:
        yield "first", " ".join(map(str, first[:2] if isinstance(first[0], list) else first))
    classes = facts["classes"] or {}
    named = {label: name for label, name in classes.items() if name != str(label)}
    if classes:
        shown = [title_of(label, classes) for label in classes]
        if len(shown) > _MOST_CLASS_NAMES:
            shown = [*shown[:_MOST_CLASS_NAMES], "..."]
        yield "classes", ", ".join(shown)
    yield from _stats_lines(facts.get("stats", {}), named)


def _stats_lines(stats: dict[str, Any], named: dict[int, str]) -> Iterator[tuple[str, str]]:
    if "mean" in stats:
        scale = " (of pixels / 255)" if stats["scale"] != 1 else ""
        yield "pixels", f"mean {stats['mean']:.6f}, std {stats['std']:.6f}{scale}"
    if len(stats.get("channel_mean", ())) > 1:
        for name in ("mean", "std"):
            values = ", ".join(f"{value:.6f}" for value in stats[f"channel_{name}"])
            yield "", f"{name} of each channel: {values}"
    counts = stats.get("class_counts", {})
    if 0 < len(counts) <= _MOST_CLASSES:
        if stats["label_kind"] == "multi-label":
            yield "kind", "multi-label: each count is of the rows with a 1 in that column"
        else:
            yield "order", stats["label_order"]
        most = max(1, *counts.values())
        digits = len(f"{most:,}")
        for number, (label, count) in enumerate(counts.items()):
            shortest = 1 if count else 0
            bar = "#" * max(shortest, round(_BAR_WIDTH * count / most))
            line = f"{label:>3} {count:>{digits},} {bar:<{_BAR_WIDTH}} {named.get(label, '')}"
            yield "counts" if number == 0 else "", line.rstrip()
