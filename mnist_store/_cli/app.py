"""The commands."""

import json
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import mnist_store
from mnist_store._base import atomic, cache
from mnist_store._base.errors import MnistStoreError
from mnist_store._base.text import byte_size, counted, printable
from mnist_store._cli import describing
from mnist_store._cli.options import (
    CATALOG,
    Channels,
    Json,
    Name,
    Opener,
    Size,
    SourceArgument,
    Split,
    Transpose,
    parse_rows,
    pick_rows,
    pick_split,
)
from mnist_store._dataset import drawing, order
from mnist_store._discovery.pairing import LabelsOnlyError
from mnist_store._verbs import catalog, converting, fetching, verifying

_MOST_SHOWN = 2500

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Example: mnist-store show catalog:sample 0:4",
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"mnist-store {mnist_store.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Inspect, draw, convert and verify MNIST-style datasets."""


@app.command(epilog="Example: mnist-store info catalog:sample --stats")
def info(
    source: SourceArgument,
    as_json: Json = False,
    stats: Annotated[bool, typer.Option("--stats", help="Read the data, and count.")] = False,
    name: Name = None,
    channels: Channels = None,
    size: Size = None,
    transpose: Transpose = False,
) -> None:
    """Describe a dataset's splits, shapes and labels."""
    try:
        store = Opener(name, channels, size, transpose).open(source)
        splits = {key: describing.describe_split(split, stats) for key, split in store.items()}
        notes = list(store._notes)
    except LabelsOnlyError as error:
        splits = {
            str(p.name.split): describing.describe(None, p.rows, None, stats) for p in error.parts
        }
        notes = ["There are no images beside these labels."]
    hints = describing.hints(splits, is_corrected=transpose or source.startswith(CATALOG))
    report = {"source": source, "splits": splits, "hints": hints, "notes": notes}
    print(_json(report) if as_json else "\n".join(describing.as_text(report)))


@app.command(epilog="Example: mnist-store show catalog:sample 0:40 --label 7 -o sevens.png")
def show(
    source: SourceArgument,
    rows: Annotated[str | None, typer.Argument(metavar="[ROWS]", help="7, 0:64 or 3,1,4.")] = None,
    split: Split = None,
    label: Annotated[
        str | None,
        typer.Option(metavar="L", help="Only this label or class; ROWS count within it."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE.png", help="Write a sheet.")
    ] = None,
    name: Name = None,
    channels: Channels = None,
    size: Size = None,
    transpose: Transpose = False,
) -> None:
    """Draw images in the terminal, or as a labelled PNG sheet."""
    from mnist_store._cli import pictures

    chosen = parse_rows(rows or ("0:40" if output else "0:4"), "ROWS")
    if output and output.suffix.lower() != ".png":
        raise typer.BadParameter("the sheet is a PNG; end its name with .png.", param_hint="-o")
    store = Opener(name, channels, size, transpose).open(source)
    dataset = store[pick_split(store, split or next(iter(store)))]
    numbers = pick_rows(dataset, chosen, label)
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
    if output is None:
        pictures.print_images(pixels, captions)
    else:
        pictures.save_sheet(pixels, captions, output.expanduser())
        print(f"Wrote {counted(len(pixels), 'image')} to {printable(output)}")


@app.command(epilog="Example: mnist-store convert catalog:sample sample.zarr")
def convert(
    source: SourceArgument,
    destination: Annotated[str, typer.Argument(metavar="DESTINATION", help="A path or a URL.")],
    to: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT", help=f"{', '.join(converting.FORMATS)}. A suffix implies it."
        ),
    ] = None,
    split: Split = None,
    rows: Annotated[
        str | None,
        typer.Option("--rows", metavar="ROWS", help="7, 0:64 or 3,1,4, after any shuffle."),
    ] = None,
    shuffle: Annotated[int | None, typer.Option(metavar="SEED", help="Shuffle the rows.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an earlier result.")
    ] = False,
    name: Name = None,
    channels: Channels = None,
    size: Size = None,
    transpose: Transpose = False,
) -> None:
    """Write a dataset in another format."""
    chosen = None if rows is None else parse_rows(rows, "--rows")
    if to is not None and to.lower() not in converting.FORMATS:
        raise typer.BadParameter(
            f"choose one of {', '.join(converting.FORMATS)}.", param_hint="--to"
        )
    store = Opener(name, channels, size, transpose).open(source)
    splits = {key: store[key] for key in ([pick_split(store, split)] if split else store)}
    for key, dataset in splits.items():
        if shuffle is not None:
            permutation = order.Permutation(len(dataset), order.derive(shuffle, 0))
            dataset = dataset.select(permutation.table())
        splits[key] = dataset if chosen is None else dataset.select(chosen)
    converting.write(splits, destination, to, overwrite, progress=True)
    counts = ", ".join(f"{key} {len(dataset):,}" for key, dataset in splits.items())
    print(printable(f"Wrote {destination} ({counts})"))


@app.command(epilog="Example: mnist-store verify sample.zarr --against catalog:sample")
def verify(
    source: SourceArgument,
    against: Annotated[
        str | None, typer.Option(metavar="OTHER", help="Compare every value with this source.")
    ] = None,
    as_json: Json = False,
    name: Name = None,
    channels: Channels = None,
    size: Size = None,
    transpose: Transpose = False,
) -> None:
    """Read everything and check it. Exits 1 on any problem."""
    opener = Opener(name, channels, size, transpose)
    report = verifying.verify(
        opener.open(source) if transpose or source.startswith(CATALOG) else source,
        against=None if against is None else Opener(None, None, None, False).open(against),
        name=name,
        channels=channels,
        size=opener.height_and_width,
        progress=True,
    )
    if as_json:
        problems = [
            {"path": path, "rows": rows and [rows.start, rows.stop], "message": message}
            for path, rows, message in report.problems
        ]
        print(_json({"ok": report.ok, "problems": problems, "notes": report.notes}))
    else:
        for line in (
            *report.notes,
            *(f"Problem: {problem.message}" for problem in report.problems),
        ):
            print(printable(line))
        compared = f", and every value equals {against}" if against else ""
        print(
            printable(
                f"OK{compared}"
                if report.ok
                else f"FAILED: {counted(len(report.problems), 'problem')}"
            )
        )
    raise typer.Exit(0 if report.ok else 1)


@app.command(epilog="Example: mnist-store fetch fashion-mnist")
def fetch(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Leave out to list.")] = None,
    mirror: Annotated[str | None, typer.Option(metavar="URL", help="Download from here.")] = None,
) -> None:
    """List the catalogue, or download one of its datasets."""
    if name is None:
        for item in catalog.items().values():
            is_here = all((fetching.folder_of(item) / d.name).exists() for d in item.downloads)
            print(f"{item.name:<16}{'here' if is_here else '':<6}{item.about}")
        return
    item = catalog.item(name.removeprefix(CATALOG))
    store = fetching.fetch(item.name, mirror=mirror)
    for key, split in store.items():
        print(f"{key}: {split._summary()}")
    print(f"Files: {printable(fetching.folder_of(item))}\nLicence: {item.licence}")
    print(f"Use it as {CATALOG}{item.name}, or with mnist_store.fetch({item.name!r}).")


@app.command("cache", epilog="Example: mnist-store cache --clear")
def cache_command(
    clear: Annotated[
        bool, typer.Option("--clear", help="Remove what mnist-store put there.")
    ] = False,
) -> None:
    """Show or empty the cache of downloads and unpacked copies."""
    print(printable(cache.root()))
    for title, paths in (
        ("downloads", list(fetching.cached_downloads())),
        ("unpacked copies", cache.copies()),
    ):
        files = [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]
        nbytes = sum(file.stat().st_size for file in files)
        for path in paths if clear else ():
            atomic.discard(path)
        print(f"  {title}: {byte_size(nbytes)}{' removed' if clear else ''}")


def _json(report: dict[str, Any]) -> str:
    # JSON has no NaN or infinity, so they become null.
    return json.dumps(json.loads(json.dumps(report), parse_constant=lambda _: None), indent=2)


def main() -> None:
    """A bad input is one message and exit 1, and a bad call is exit 2."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    warnings.showwarning = lambda message, *_, **__: print(
        f"Warning: {printable(message)}", file=sys.stderr
    )
    try:
        app(prog_name="mnist-store")
    except (MnistStoreError, OSError, ValueError, IndexError, ImportError, MemoryError) as error:
        is_ours = isinstance(error, OSError) and error.strerror and not error.filename
        message = getattr(error, "strerror", None) if is_ours else str(error) or "out of memory"
        print(f"Error: {printable(message)}", file=sys.stderr)
        sys.exit(1)
