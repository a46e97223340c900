"""The arguments that several commands share, and what they mean."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer

from mnist_store._base.text import listed
from mnist_store._dataset.checks import row_numbers
from mnist_store._dataset.dataset import Dataset
from mnist_store._dataset.store import Store
from mnist_store._formats.names import SPLITS
from mnist_store._verbs import fetching, opening

CATALOG = "catalog:"

SourceArgument = Annotated[
    str, typer.Argument(metavar="SOURCE", help="A folder, a file, a Zarr URL, or catalog:NAME.")
]
Name = Annotated[str | None, typer.Option(help="Pick one of several datasets in a folder.")]
Channels = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Colour under a 3-D IDX header; for pictures, 1 or 3."),
]
Size = Annotated[str | None, typer.Option(metavar="HxW", help="Resize a folder's pictures.")]
Transpose = Annotated[
    bool, typer.Option("--transpose", help="Swap rows and columns, as EMNIST's files need.")
]
Split = Annotated[str | None, typer.Option(metavar="NAME", help="Use only this split.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]


class Opener(NamedTuple):
    name: str | None
    channels: int | None
    size: str | None
    transpose: bool

    @property
    def height_and_width(self) -> tuple[int, int] | None:
        if self.size is None:
            return None
        match = re.fullmatch(r"\s*0*([1-9]\d{0,3})(?:\s*[xX*, ]\s*0*([1-9]\d{0,3}))?\s*", self.size)
        if not match:
            raise typer.BadParameter(
                f"{self.size!r} is not a size such as 28x28.", param_hint="--size"
            )
        return int(match[1]), int(match[2] or match[1])

    def open(self, source: str) -> Store:
        if not source.startswith(CATALOG):
            store = opening.open(
                source, name=self.name, channels=self.channels, size=self.height_and_width
            )
        elif self.name or self.channels or self.size:
            raise typer.BadParameter("--name, --channels and --size do not apply to the catalogue.")
        else:
            store = fetching.fetch(source.removeprefix(CATALOG))
        if self.transpose:
            return Store({name: split.transpose() for name, split in store.items()}, store._notes)
        return store


def pick_split(store: Mapping[str, Dataset], split: str) -> str:
    name = split if split in store else SPLITS.get(split.lower(), split)
    if name not in store:
        raise ValueError(f"there is no split {split!r}. Choose one of {listed(store)}.")
    return name


def parse_rows(text: str, hint: str) -> slice | list[int]:
    """`7`, `0:64` or `3,1,4`."""
    try:
        if ":" not in text:
            return [int(part) for part in text.strip(", ").replace(",", " ").split() or [""]]
        chosen = slice(*(int(part) if part.strip() else None for part in text.split(":")))
        chosen.indices(0)
    except (TypeError, ValueError):
        message = f"{text!r} does not name rows. Write 7, 0:64 or 3,1,4."
        raise typer.BadParameter(message, param_hint=hint) from None
    return chosen


def pick_rows(dataset: Dataset, chosen: slice | list[int], label: str | None) -> Sequence[int]:
    """The row numbers that `chosen` names, counting within one label or class if that is given."""
    rows: Any = range(len(dataset))
    if label is not None:
        if dataset.labels is None:
            raise ValueError("this split has no labels. Leave out --label.")
        named = {name: value for value, name in (dataset.classes or {}).items()}
        named = {name.casefold(): value for name, value in named.items()} | named
        value = (
            int(label)
            if re.fullmatch(r"-?\d+", label)
            else named.get(label, named.get(label.casefold()))
        )
        rows = np.flatnonzero(np.asarray(dataset.labels).reshape(len(dataset), -1)[:, 0] == value)
        if not len(rows):
            raise ValueError(f"no row has the label {label!r}. `info --stats` lists the labels.")
    return (
        rows[chosen]
        if isinstance(chosen, slice)
        else [rows[n] for n in row_numbers(chosen, len(rows))]
    )
