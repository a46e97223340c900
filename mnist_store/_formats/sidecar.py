"""`mnist-store.json`: a spec that is stored beside the data, or inside an npz or parquet file.

Format 1 named only the splits of our own files. It is read as a `Description`, and not written.
"""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mnist_store._base.errors import FormatError
from mnist_store._disk.destination import Ours
from mnist_store._formats import names
from mnist_store._formats import spec as specs
from mnist_store._formats.base import File, Format, Kind
from mnist_store._formats.contents import ChannelSide, Contents, OpenOptions
from mnist_store._formats.spec import Spec, SplitSpec
from mnist_store._storage.entry import Entry
from mnist_store._table import cards
from mnist_store._table.table import IMAGES, LABELS, Splits

NAME = "mnist-store.json"
_WRITER = "mnist-store"
_SIDES: dict[str, ChannelSide] = {"first": "first", "last": "last"}


@dataclass(frozen=True)
class Description:
    """What our own files are, by their names."""

    classes: dict[int, str] | None = None
    splits: dict[str, str] = field(default_factory=dict)
    """The split of each file, folder or array."""
    fields: dict[str, str] = field(default_factory=dict)
    """The field that an array is."""
    channels: dict[str, ChannelSide] = field(default_factory=dict)
    """By split, where its images have their channels, if their shape would mislead."""
    attributes: dict[str, Any] = field(default_factory=dict)
    own_classes: dict[str, dict[int, str]] = field(default_factory=dict)
    """By split. Format 1 had only `classes`, for all."""

    def classes_of(self, split: str) -> dict[int, str] | None:
        return self.own_classes.get(split, self.classes)


def read(entry: Entry) -> Spec | Description:
    return parse(entry.text(), str(entry))


def parse(text: str | bytes, where: str) -> Spec | Description:
    try:
        content = json.loads(text)
    except (RecursionError, ValueError) as error:
        raise FormatError(
            f"{where} is damaged: it is not JSON ({error}). Mend it, or remove it to open the "
            "data without it."
        ) from None
    if isinstance(content, dict) and content.get("format") == 1:
        return _parse_format_1(content, where)
    return specs.parse(content, where)


def _parse_format_1(content: dict[str, Any], where: str) -> Description:
    try:
        classes = {int(label): str(name) for label, name in (content["classes"] or {}).items()}
        splits = {key: str(split) for key, split in content["splits"].items()}
        fields = {key: str(name) for key, name in content.get("fields", {}).items()}
        channels = {split: _SIDES[side] for split, side in content.get("channels", {}).items()}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise FormatError(
            f"{where} is damaged ({error!r}). Remove it to open the data without its names."
        ) from error
    return Description(classes or None, splits, fields, channels)


def as_description(stored: Spec | Description) -> Description:
    """For the spec inside a file, whose addresses are that file's own arrays."""
    if isinstance(stored, Description):
        return stored
    splits, fields, channels, classes = {}, {}, {}, {}
    for name, split in stored.splits.items():
        for column, (address, *_) in split.columns().items():
            splits[address] = name
            if column not in (IMAGES, LABELS):
                fields[address] = column
        if isinstance(split.classes, dict):
            classes[name] = split.classes
        if split.channel_axis:
            channels[name] = split.channel_axis
    return Description(None, splits, fields, channels, stored.attributes, classes)


def describe(splits: Splits, addresses: dict[str, dict[str, str]]) -> Spec:
    """The spec of an export, from the address of each column of each split."""
    attributes = cards.merged(card for table in splits.values() for card in table.cards)
    spec = Spec(attributes=attributes, written_by=_WRITER)
    for name, table in splits.items():
        columns: dict[str, specs.Parts] = {key: (at,) for key, at in addresses[name].items()}
        images, labels = columns.pop(IMAGES), columns.pop(LABELS, ())
        split = spec.splits[name] = SplitSpec(images, labels, columns, classes=table.classes)
        if table.channel_axis != replace(table, channels=None).channel_axis:
            split.channel_axis = table.channels
    return spec


def is_needed(spec: Spec) -> bool:
    """Whether an export's spec says more than the names of its files do."""
    if spec.attributes or not {"train", "validation", "test"}.issuperset(spec.splits):
        return True
    return any(split.channel_axis or split.classes for split in spec.splits.values())


def as_bytes(spec: Spec) -> bytes:
    return json.dumps(spec.as_json(), indent=1).encode() + b"\n"


def write(spec: Spec, folder: Path) -> None:
    (folder / NAME).write_bytes(as_bytes(spec))


def are_telling(classes: dict[int, str] | None) -> bool:
    """Whether class names say more than their numbers do."""
    return any(name != str(label) for label, name in (classes or {}).items())


def ownership(usual_files: str) -> Callable[[Splits], Ours]:
    """A file in a folder is ours if it has one of the usual names, or the sidecar lists it."""

    def is_ours(folder: Path, name: str) -> bool:
        return name == NAME or bool(re.fullmatch(usual_files, name)) or name in listed_in(folder)

    return lambda splits: is_ours


def listed_in(folder: Path) -> set[str]:
    """The files and folders that we wrote there. A user's own spec makes nothing ours."""
    if not (folder / NAME).is_file():
        return set()
    stored = read(Entry(str(folder / NAME)))
    if isinstance(stored, Description):
        return set(stored.splits)
    if stored.written_by != _WRITER:
        return set()
    return {address.partition(":")[0] for address in stored.addresses()}


def _gather(files: list[File], source: str, options: OpenOptions) -> list[File]:
    """Reads each sidecar. One of format 1 gives the files beside it their names."""
    if options.spec is not None:
        return files
    files = [replace(f, found=read(f.entry)) if f.format is FORMAT else f for f in files]
    described = {
        os.path.dirname(str(file)): file.found
        for file in files
        if isinstance(file.found, Description)
    }

    def named(file: File) -> File:
        folder, file_name = os.path.split(str(file))
        description = described.get(folder)
        if description is None or file.format is FORMAT:
            return file
        name = file.name
        if split := description.splits.get(file_name):
            role = names.parse(file_name.removeprefix(split)).role
            name = names.Name((), split, role, place=name.place)
        channels = description.channels.get(split) if split else None
        return replace(file, name=name, classes=description.classes, channels=channels)

    return [*map(named, files)]


FORMAT = Format(
    NAME,
    lambda file, options: Contents(),
    recognises_name=NAME.__eq__,
    glance=lambda file: Kind.NOTHING,
    gather=_gather,
)
