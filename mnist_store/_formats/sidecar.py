"""Our own `mnist-store.json`, which says of the files beside it what their format cannot."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from mnist_store._base.errors import FormatError
from mnist_store._disk.destination import Ours
from mnist_store._formats import names
from mnist_store._formats.base import File, Format, Kind
from mnist_store._formats.contents import Asked, ChannelSide, Contents
from mnist_store._storage.entry import Entry
from mnist_store._table.labels import shared_classes
from mnist_store._table.table import Splits

NAME = "mnist-store.json"
_FORMAT = 1
_SIDES: dict[str, ChannelSide] = {"first": "first", "last": "last"}


@dataclass(frozen=True)
class Sidecar:
    """What IDX, npz, CSV and PNG have no place for."""

    classes: dict[int, str] | None = None
    splits: dict[str, str] = field(default_factory=dict)
    """The split of each file, folder or array, by its name."""
    fields: dict[str, str] = field(default_factory=dict)
    """The field that an array is, by the array's name."""
    channels: dict[str, ChannelSide] = field(default_factory=dict)
    """By split, where its images have their channels, if their shape would mislead."""

    @property
    def is_needed(self) -> bool:
        """Whether it says more than the files' own names do."""
        is_usual = {"train", "validation", "test"}.issuperset(self.splits.values())
        return are_telling(self.classes) or bool(self.fields or self.channels) or not is_usual

    def __bytes__(self) -> bytes:
        content = {"format": _FORMAT, "classes": self.classes, "splits": self.splits}
        optional = {"fields": self.fields, "channels": self.channels}
        given = {key: value for key, value in optional.items() if value}
        return json.dumps(content | given, indent=1).encode()


def read(entry: Entry) -> Sidecar:
    return parse(entry.text(), str(entry))


def parse(text: str | bytes, where: str) -> Sidecar:
    try:
        content = json.loads(text)
        is_newer = content["format"] > _FORMAT
        if not is_newer:
            classes = {int(label): str(name) for label, name in (content["classes"] or {}).items()}
            splits, fields = content["splits"], content.get("fields", {})
            channels = {split: _SIDES[side] for split, side in content.get("channels", {}).items()}
            return Sidecar(classes or None, _as_texts(splits), _as_texts(fields), channels)
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise FormatError(
            f"{where} is damaged ({error!r}). Remove it to open the data without its names."
        ) from error
    raise FormatError(f"{where} is from a newer version. Upgrade mnist-store.")


def _as_texts(mapping: dict[str, object]) -> dict[str, str]:
    return {key: str(value) for key, value in mapping.items()}


def describe(
    splits: Splits, files: dict[str, str], fields: dict[str, str] | None = None
) -> Sidecar:
    channels = {
        split: table.channels
        for split, table in splits.items()
        if table.channels and table.channel_axis != replace(table, channels=None).channel_axis
    }
    return Sidecar(shared_classes(splits), files, fields or {}, channels)


def are_telling(classes: dict[int, str] | None) -> bool:
    """Whether class names say more than their numbers do."""
    return any(name != str(label) for label, name in (classes or {}).items())


def ownership(usual_files: str) -> Callable[[Splits], Ours]:
    """A file in a folder is ours if it has one of the usual names, or the sidecar lists it."""

    def is_ours(folder: Path, name: str) -> bool:
        return name == NAME or bool(re.fullmatch(usual_files, name)) or name in listed_in(folder)

    return lambda splits: is_ours


def listed_in(folder: Path) -> dict[str, str]:
    return read(Entry(str(folder / NAME))).splits if (folder / NAME).is_file() else {}


def _gather(files: list[File], source: str, asked: Asked) -> list[File]:
    sidecars = {os.path.dirname(str(f)): read(f.entry) for f in files if f.format is FORMAT}

    def described(file: File) -> File:
        folder, file_name = os.path.split(str(file))
        if (sidecar := sidecars.get(folder)) is None:
            return file
        name = file.name
        if split := sidecar.splits.get(file_name):
            role = names.parse(file_name.removeprefix(split)).role
            name = names.Name((), split, role, place=name.place)
        channels = sidecar.channels.get(split) if split else None
        return replace(file, name=name, classes=sidecar.classes, channels=channels)

    return [described(file) for file in files if file.format is not FORMAT] if sidecars else files


FORMAT = Format(
    NAME,
    lambda file, asked: Contents(),
    recognises_name=NAME.__eq__,
    glance=lambda file: Kind.NOTHING,
    gather=_gather,
)
