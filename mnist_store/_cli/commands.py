"""The commands. Each docstring is its line of help."""

import json
import sys
from argparse import Namespace
from typing import Any

import numpy as np

from mnist_store import _convert as converting
from mnist_store import _fetch as fetching
from mnist_store import _verify as verifying
from mnist_store._base.text import byte_size, counted, printable
from mnist_store._cli import choosing, describing
from mnist_store._cli.choosing import CATALOG
from mnist_store._dataset import drawing
from mnist_store._discovery import catalog
from mnist_store._discovery.pairing import LabelsOnlyError
from mnist_store._loader import order
from mnist_store._storage import atomic, cache

_MOST_SHOWN = 2500


def info(arguments: Namespace) -> None:
    """Describe a dataset's splits, shapes and labels."""
    try:
        store = choosing.pick_store(arguments)
        arrays = {
            key: (split._images, split._labels, split.classes) for key, split in store.items()
        }
        splits = {key: describing.describe(*own, arguments.stats) for key, own in arrays.items()}
        notes = list(store._notes)
    except LabelsOnlyError as error:
        splits = {
            str(part.name.split): describing.describe(None, part.rows, None, arguments.stats)
            for part in error.parts
        }
        notes = ["There are no images beside these labels."]
    is_corrected = arguments.transpose or arguments.source.startswith(CATALOG)
    hints = describing.hints(splits, is_corrected)
    report = {"source": arguments.source, "splits": splits, "hints": hints, "notes": notes}
    print(_json(report) if arguments.json else "\n".join(describing.as_text(report)))


def show(arguments: Namespace) -> None:
    """Draw images in the terminal, or as a labelled PNG sheet."""
    from mnist_store._cli import pictures

    store = choosing.pick_store(arguments)
    dataset = store[choosing.pick_split(store, arguments.split or next(iter(store)))]
    chosen = arguments.rows or slice(40 if arguments.output else 4)
    numbers = choosing.pick_rows(dataset, chosen, arguments.label)
    if not 0 < len(numbers) <= _MOST_SHOWN:
        raise ValueError(
            f"that names {counted(len(numbers), 'row')} of {len(dataset):,}, and show draws from 1 "
            f"to {_MOST_SHOWN:,}. Choose other rows."
        )
    images, labels = dataset[np.asarray(numbers)]
    pixels = [drawing.as_pixels(np.asarray(image), dataset._traits) for image in images]
    captions = [
        f"#{row}" if labels is None else f"#{row}: {drawing.caption(labels[n], dataset._traits)}"
        for n, row in enumerate(numbers)
    ]
    if arguments.output is None:
        pictures.print_images(pixels, captions)
    else:
        pictures.save_sheet(pixels, captions, arguments.output)
        _say(f"Wrote {counted(len(pixels), 'image')} to {arguments.output}")


def convert(arguments: Namespace) -> None:
    """Write a dataset in another format."""
    store, splits = choosing.pick_store(arguments), {}
    for key in [choosing.pick_split(store, arguments.split)] if arguments.split else store:
        dataset = store[key]
        if arguments.shuffle is not None:
            permutation = order.Permutation(len(dataset), order.derive(arguments.shuffle, 0))
            dataset = dataset.select(permutation.table())
        splits[key] = dataset.select(arguments.rows) if arguments.rows else dataset
    converting.write(
        splits, arguments.destination, arguments.to, arguments.overwrite, progress=True
    )
    counts = ", ".join(f"{key} {len(dataset):,}" for key, dataset in splits.items())
    _say(f"Wrote {arguments.destination} ({counts})")


def verify(arguments: Namespace) -> None:
    """Read everything and check it. Exits 1 on any problem."""
    is_view = arguments.transpose or arguments.source.startswith(CATALOG)
    report = verifying.verify(
        choosing.pick_store(arguments) if is_view else arguments.source,
        against=arguments.against and choosing.open_source(arguments.against),
        progress=True,
        **choosing.open_options(arguments),
    )
    if arguments.json:
        problems = [
            {"path": path, "rows": rows and [rows.start, rows.stop], "message": message}
            for path, rows, message in report.problems
        ]
        print(_json({"ok": report.ok, "problems": problems, "notes": report.notes}))
    else:
        _say(*report.notes, *(f"Problem: {problem.message}" for problem in report.problems))
        passed = f"OK, and every value equals {arguments.against}" if arguments.against else "OK"
        _say(passed if report.ok else f"FAILED: {counted(len(report.problems), 'problem')}")
    if not report.ok:
        sys.exit(1)


def fetch(arguments: Namespace) -> None:
    """List the catalogue, or download one of its datasets."""
    if arguments.name is None:
        for item in catalog.items().values():
            is_here = all((fetching.folder_of(item) / d.name).exists() for d in item.downloads)
            print(f"{item.name:<16}{'here' if is_here else '':<6}{item.about}")
        return
    item = catalog.item(arguments.name.removeprefix(CATALOG))
    store = fetching.fetch(item.name, mirror=arguments.mirror)
    _say(
        *(f"{key}: {split._summary()}" for key, split in store.items()),
        f"Files: {fetching.folder_of(item)}",
        f"Licence: {item.licence}",
        f"Use it as {CATALOG}{item.name}, or with mnist_store.fetch({item.name!r}).",
    )


def show_cache(arguments: Namespace) -> None:
    """Show or empty the cache of downloads and unpacked copies."""
    _say(cache.root())
    kinds = {"downloads": list(fetching.cached_downloads()), "unpacked copies": cache.copies()}
    for title, paths in kinds.items():
        files = [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]
        nbytes = sum(file.stat().st_size for file in files)
        for path in paths if arguments.clear else ():
            atomic.discard(path)
        print(f"  {title}: {byte_size(nbytes)}{' removed' if arguments.clear else ''}")


def _say(*lines: object) -> None:
    for line in lines:
        print(printable(line))


def _json(report: dict[str, Any]) -> str:
    # JSON has no NaN or infinity, so they become null.
    return json.dumps(json.loads(json.dumps(report), parse_constant=lambda _: None), indent=2)
