"""Carrying out the plan: a table for each split."""

from mnist_store._base.advice import Doubt
from mnist_store._base.errors import FormatError
from mnist_store._discovery import shaping
from mnist_store._discovery.plan import Plan, Split
from mnist_store._formats.contents import Asked, Layout
from mnist_store._rows.base import TEXT, Rows
from mnist_store._rows.deferred import Deferred, chosen_rows
from mnist_store._rows.memory import ArrayRows
from mnist_store._table.labels import distinct, with_labels
from mnist_store._table.table import IMAGES, Table


def build(plan: Plan, asked: Asked, doubts: list[Doubt]) -> dict[str, Table]:
    pictures, tables = _images(plan), {}
    for name, split in plan.splits.items():
        offer = split.images.offer
        channels = offer.contents.channels.get(offer.key, offer.file.channels)
        table = Table({IMAGES: pictures[name]}, channels=channels)
        try:
            fields = {key: chosen_rows(o.rows, places) for key, (o, places) in split.fields.items()}
            table = _labelled(table.with_columns(fields), split)
        except FormatError:
            raise
        except ValueError as error:
            raise FormatError(f"{offer.where}: {error}") from None
        layout = offer.contents.layouts.get(offer.key, Layout())
        table, guesses = shaping.arranged(table, layout, asked, offer.where)
        tables[name] = shaping.resized(table, asked)
        doubts += (*guesses, *getattr(offer.rows, "doubts", ()))
    return _with_one_kind_of_label(tables)


def _images(plan: Plan) -> dict[str, Rows]:
    """Those of one kind are loaded together, so that all splits can be given one form."""
    loaded, waiting = {}, dict[type[Deferred], list[str]]()
    for name, split in plan.splits.items():
        offer, places = split.images
        if isinstance(offer.rows, Deferred):
            waiting.setdefault(type(offer.rows), []).append(name)
        else:
            loaded[name] = chosen_rows(offer.rows, places)
    for kind, names in waiting.items():
        wanted = [(plan.splits[n].images.offer.rows, plan.splits[n].images.places) for n in names]
        loaded |= zip(names, kind.load_together(wanted), strict=True)  # type: ignore[arg-type]
    return loaded


def _labelled(table: Table, split: Split) -> Table:
    labels = split.labels and chosen_rows(split.labels.offer.rows, split.labels.places)
    classes = split.classes
    if labels is not None and labels.is_text and distinct(labels) - {*(classes or {}).values()}:
        classes = None
    return with_labels(table, labels, classes)


def _with_one_kind_of_label(tables: dict[str, Table]) -> dict[str, Table]:
    """Where one split has the labels 1, 2 and x, another's 1 and 2 are such names too."""
    texts = (table.classes or {} for table in tables.values() if table.is_numbered_by_us)
    if not any(name.isdecimal() for classes in texts for name in classes.values()):
        return tables

    def as_text(table: Table) -> Table:
        rows = table.labels
        if rows is None or table.classes or rows.dtype.kind not in "iu" or len(rows.shape) > 1:
            return table
        return with_labels(table, ArrayRows(rows.span(0, len(rows)).astype(TEXT)))

    return {name: as_text(table) for name, table in tables.items()}
