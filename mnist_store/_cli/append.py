"""`append`: opens a source as the archive needs it, and adds its rows."""

from argparse import Namespace
from collections.abc import Iterator

from mnist_store._api.dataset import Dataset, table_of
from mnist_store._api.open import open_options, unannounced
from mnist_store._api.store import Store
from mnist_store._base.errors import warn
from mnist_store._base.progress import LONG_JOB_BYTES, progress_bar
from mnist_store._base.text import counted, dimensions
from mnist_store._cli import selection
from mnist_store._cli.commands import say
from mnist_store._discovery.report import Opened
from mnist_store._formats.contents import OpenOptions
from mnist_store._formats.names import SPLITS
from mnist_store._formats.spec import FOLDER
from mnist_store._rows.base import stored
from mnist_store._table import replacement
from mnist_store._table.table import Splits, Table


def append(arguments: Namespace) -> None:
    """Add a dataset's rows to an archive, in place."""
    from mnist_store._api import edit as _edit

    with _edit.edit(arguments.archive, message=arguments.message) as splits:
        before = {name: table_of(split) for name, split in splits.items()}
        offered = _additions(arguments, before)
        added = _only_new(offered, before) if arguments.new else offered
        for name, table in added.items():
            if len(table) or not (arguments.new or name in splits):
                tables = {key: table_of(split) for key, split in splits.items()}
                splits[name] = Dataset(replacement.appended(name, table, tables))
        counts = [
            f"{len(table):,} to {name} (now {len(splits.get(name, ())):,})"
            for name, table in added.items()
        ]
    say(f"Added {', '.join(counts)} in {arguments.archive}")
    if skipped := sum(map(len, offered.values())) - sum(map(len, added.values())):
        say(f"Skipped {counted(skipped, 'image')} that the archive has, or the source repeats")
    say(*dict.fromkeys(_resizings(added)))


def _additions(arguments: Namespace, archive: Splits) -> dict[str, Table]:
    reference = _reference_split(archive, arguments.split)
    store = Store(*_opened(arguments, archive, reference))
    added = {}
    for name, dataset in selection.pick_additions(store, archive, arguments.split).items():
        table = table_of(dataset.transpose() if arguments.transpose else dataset)
        like = archive.get(name, reference)
        is_given = arguments.size is not None or arguments.channels is not None
        added[name] = table if like is None else replacement.shaped_like(table, like, is_given)
    return added


def _reference_split(archive: Splits, split: str | None) -> Table | None:
    """The split whose image shape the new rows must have, or `None` if the splits differ."""
    if split:
        for name in (split, SPLITS.get(split.lower(), split)):
            if name in archive:
                return archive[name]
    shapes = {table.image_shape for table in archive.values()}
    return next(iter(archive.values())) if len(shapes) == 1 else None


def _opened(arguments: Namespace, archive: Splits, reference: Table | None) -> Opened:
    given = selection.given_options(arguments)
    size, channels = (None, None) if reference is None else replacement.picture_form(reference)
    if size and given["size"] is None:
        given["size"] = size[::-1] if arguments.transpose else size
    options = open_options(**given)
    opened = None
    if channels in (1, 3) and options.channels is None:
        try:
            opened = unannounced(arguments.source, options._replace(channels=channels))
            options = options._replace(channels=channels)
        except ValueError:  # only pictures take that option. Any other fault shows again below.
            pass
    opened = opened or unannounced(arguments.source, options)
    opened = _as_known_class(arguments.source, options, opened, archive) or opened
    opened.report.announce()
    return opened


def _as_known_class(
    source: str, options: OpenOptions, opened: Opened, archive: Splits
) -> Opened | None:
    """Alone, one folder may be no class at all. The archive settles that if it has that class."""
    calls = (call for notice in opened.report.notices for call in notice.advice)
    if options.labels is not None or not any(call.options == {"labels": FOLDER} for call in calls):
        return None
    confirmed = unannounced(source, options._replace(labels=FOLDER))
    names = {name for table in confirmed.splits.values() for name in table.names.values()}
    known = {name for table in archive.values() for name in table.names.values()}
    are_known = names <= known if known else all(map(str.isdecimal, names))
    return confirmed if len(names) == 1 and are_known else None


def _only_new(offered: Splits, archive: Splits) -> dict[str, Table]:
    from mnist_store._audit import new_rows

    total = sum(table.images.nbytes for table in (*offered.values(), *archive.values()))
    with progress_bar("Comparing", total, total >= LONG_JOB_BYTES) as advance:
        found = new_rows.find(offered, archive, advance)
    if found.relabelled:
        warn(
            f"Skipped {counted(found.relabelled, 'image')} with another label than the same image "
            "has in the archive, or earlier in the source. To change a label, use edit()."
        )
    return {name: table.select(found.rows[name]) for name, table in offered.items()}


def _resizings(added: Splits) -> Iterator[str]:
    for table in filter(len, added.values()):
        shape = stored(table.images)[0].shape[1:]
        if len(shape) > 1 and sorted(shape) != sorted(table.image_shape):
            old, new = dimensions(shape), dimensions(table.image_shape)
            yield f"Converted the images from {old} to {new}"
