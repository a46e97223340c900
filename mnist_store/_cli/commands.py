"""The commands. Each docstring is its line of help, and each imports only what it needs."""

import json
import random
import sys
import time
import warnings
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mnist_store import _cache as cache
from mnist_store._api import fetch as _fetch
from mnist_store._api import open as _open
from mnist_store._api.dataset import table_of
from mnist_store._api.fetch import CATALOG
from mnist_store._api.store import report_of
from mnist_store._base.errors import DataWarning, MnistStoreError
from mnist_store._base.text import byte_size, counted, printable
from mnist_store._cache import eviction
from mnist_store._catalog import catalog, downloads
from mnist_store._cli import info_text, selection
from mnist_store._discovery.report import LabelsOnlyError, OpenReport
from mnist_store._disk import atomic
from mnist_store._disk.paths import is_url, redacted
from mnist_store._table.table import LABELS, Splits, Table
from mnist_store._transforms.permutation import Permutation, derive

_MOST_COPIES = 20
_USUALLY_PRINTED = 4


def info(arguments: Namespace) -> None:
    """Describe a dataset: its splits, shapes and labels, and what was read as what."""
    attributes: dict[str, Any] = {}
    try:
        store = selection.pick_store(arguments)
        attributes = store.attributes
        tables = {key: table_of(split) for key, split in store.items()}
        open_report, notes = report_of(store), report_of(store).warnings()
    except LabelsOnlyError as error:
        tables = {key: Table({LABELS: labels}) for key, labels in error.labels.items()}
        open_report, notes = OpenReport(), ["There are no images beside these labels."]
    except MnistStoreError as error:  # the list of arrays helps most when opening fails
        if arrays := getattr(error, "arrays", None):
            found = info_text.report_facts(OpenReport(arrays))
            print(as_json(found) if arguments.json else "\n".join(info_text.array_lines(found)))
        raise
    splits = {key: info_text.describe(table, arguments.stats) for key, table in tables.items()}
    is_corrected = arguments.transpose or arguments.source.startswith(CATALOG)
    report = {
        "source": _shown(arguments.source),
        "attributes": attributes,
        "splits": splits,
        "hints": list(info_text.hints(splits, is_corrected)),
        "notes": notes,
        **info_text.report_facts(open_report),
    }
    saved = _save_spec(arguments, open_report) if arguments.save_spec else None
    print(as_json(report) if arguments.json else "\n".join(info_text.as_text(report)))
    if saved and not arguments.json:
        say("", f"Wrote {saved}")


def _save_spec(arguments: Namespace, report: OpenReport) -> Path:
    from mnist_store._discovery import save

    if arguments.transpose:
        raise ValueError("a spec cannot hold --transpose. Give --order columns in its place.")
    return save.save_spec(report.spec, arguments.source)


def show(arguments: Namespace) -> None:
    """Draw images in the terminal, or as a labelled PNG sheet."""
    from mnist_store._cli import pictures
    from mnist_store._render import display, sheet

    store = selection.pick_store(arguments)
    table = table_of(store[selection.pick_split(store, arguments.split or next(iter(store)))])
    if arguments.random:
        usual = slice(None)
    elif arguments.output:
        usual = slice(sheet.USUALLY_SHOWN)
    else:
        usual = slice(_USUALLY_PRINTED)
    numbers = selection.pick_rows(table, arguments.rows or usual, arguments.label)
    if arguments.random:
        count = min(arguments.random, len(numbers))
        sheet.check_count(count, len(table))
        numbers = [numbers[n] for n in sorted(random.sample(range(len(numbers)), count))]
    sheet.check_count(len(numbers), len(table))
    rows = np.asarray(numbers, np.int64)
    if arguments.output is None:
        pictures.print_images(display.Pictures(table), rows, sheet.captions(table, rows))
        return
    with atomic.staged(arguments.output, lambda: None) as new:
        sheet.sheet(table, rows).save(new, "PNG")
    say(f"Wrote {counted(len(rows), 'image')} to {arguments.output}")


def browse(arguments: Namespace) -> None:
    """Look through a dataset in a web browser."""
    from mnist_store._api import browse as _browse

    has_options = any(value is not None for value in selection.given_options(arguments).values())
    if arguments.edit and (has_options or arguments.transpose):
        raise ValueError("--edit saves into the archive as it is, so leave out the other options.")

    def load() -> Splits:
        return _open.as_splits(selection.pick_store(arguments))

    options = selection.given_options(arguments) | {"transpose": arguments.transpose}
    with _browse.serve(
        load, arguments.source, arguments.port, arguments.edit, arguments.model, options=options
    ) as viewer:
        say(f"Browse {_shown(arguments.source)} at {viewer.url}", "Press Ctrl-C to stop.")
        sys.stdout.flush()
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(1)


def audit(arguments: Namespace) -> int:
    """Find duplicates, leaks, conflicting labels and blanks. Exits 1 on leaks or conflicts."""
    from mnist_store._api import audit as _audit
    from mnist_store._cli import findings

    store = selection.pick_store(arguments)
    options = {name: getattr(arguments, name) for name in ("deep", "features", "model")}
    found = _audit.audit(store, progress=True, **options)
    if arguments.json:
        print(as_json(findings.as_json(found)))
    else:
        say(*findings.as_text(found))
    return 0 if found.ok else 1


def convert(arguments: Namespace) -> None:
    """Write a dataset in another format."""
    from mnist_store._api import convert as _convert

    store = selection.pick_store(arguments)
    keys = [selection.pick_split(store, arguments.split)] if arguments.split else list(store)
    splits = {}
    for key in keys:
        dataset = store[key]
        if arguments.shuffle is not None:
            permutation = Permutation(len(dataset), derive(arguments.shuffle, 0))
            dataset = dataset.select(permutation.table())
        splits[key] = dataset.select(arguments.rows) if arguments.rows else dataset
    location, tables = _convert.as_location(arguments.destination), _open.as_splits(splits)
    attributes = dict(arguments.attribute)
    _convert.write(tables, location, arguments.to, arguments.overwrite, True, attributes=attributes)
    counts = ", ".join(f"{key} {len(dataset):,}" for key, dataset in splits.items())
    say(f"Wrote {_shown(arguments.destination)} ({counts})")


def verify(arguments: Namespace) -> int:
    """Read everything and check it. Exits 1 on any problem."""
    from mnist_store._api import verify as _verify

    against: Any = arguments.against and _open.open(arguments.against)
    if against and arguments.transpose:  # the same comparison, and the files are still checked
        against = {name: split.transpose() for name, split in against.items()}
    with warnings.catch_warnings(record=True) as warned:  # the notes say the same
        warnings.simplefilter("always", DataWarning)
        report = _verify.verify(
            arguments.source,
            against=against,
            past=arguments.past,
            progress=True,
            **selection.given_options(arguments),
        )
    if arguments.json:
        problems = [
            {"path": path, "rows": rows and [rows.start, rows.stop], "message": message}
            for path, rows, message in report.problems
        ]
        print(as_json({"ok": report.ok, "problems": problems, "notes": report.notes}))
    else:
        say(*report.notes, *(f"Problem: {problem.message}" for problem in report.problems))
        passed = f"OK, and every value equals {_shown(arguments.against)}" if against else "OK"
        if warned:
            passed += f", with {counted(len(warned), 'warning')} above"
        say(passed if report.ok else f"FAILED: {counted(len(report.problems), 'problem')}")
    return 0 if report.ok else 1


def fetch(arguments: Namespace) -> None:
    """List the catalogue, or download one of its datasets."""
    if arguments.name is None:
        for item in catalog.items().values():
            is_here = all((downloads.folder_of(item) / d.name).exists() for d in item.downloads)
            print(f"{item.name:<16}{'here' if is_here else '':<6}{item.about}")
        return
    item = catalog.item(arguments.name.removeprefix(CATALOG))
    store = _fetch.fetch(item.name, mirror=arguments.mirror)
    say(
        *(f"{key}: {table_of(split).summary()}" for key, split in store.items()),
        f"Files: {downloads.folder_of(item)}",
        f"Licence: {item.licence}",
        f"Use it as {CATALOG}{item.name}, or with mnist_store.fetch({item.name!r}).",
    )


def show_cache(arguments: Namespace) -> None:
    """Show or empty the cache of downloads and unpacked copies."""
    say(cache.root())
    kinds = {"downloads": list(downloads.cached_downloads()), "unpacked copies": cache.all_copies()}
    for title, paths in kinds.items():
        files = [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]
        nbytes = sum(file.stat().st_size for file in files)
        if arguments.clear:
            for path in paths:
                atomic.discard(path)
        print(f"  {title}: {byte_size(nbytes)}{' removed' if arguments.clear else ''}")
    if not arguments.clear and cache.root().exists():
        used = cache.usage()
        for source, nbytes in used.most_common(_MOST_COPIES):
            say(f"    {byte_size(nbytes):>9}  {source}")
        if rest := used.most_common()[_MOST_COPIES:]:
            print(f"    {byte_size(sum(n for _, n in rest)):>9}  {len(rest):,} more")
        print(
            f"  limit for copies: {byte_size(eviction.limit(cache.root()))} ({eviction.VARIABLE})"
        )


def _shown(source: str) -> str:
    return redacted(source) if is_url(source) else source


def say(*lines: object) -> None:
    for line in lines:
        print(printable(line))


def as_json(report: dict[str, Any]) -> str:
    # JSON has no NaN or infinity, so they become null.
    return json.dumps(json.loads(json.dumps(report), parse_constant=lambda _: None), indent=2)
