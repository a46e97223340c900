"""Folders of pictures: their files, the order of those, and the labels that their names give."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from urllib.parse import unquote

import numpy as np

from mnist_store import _kernel
from mnist_store._rows.base import Array
from mnist_store._storage.entry import Entry

_NUMBERED = re.compile(r"(-?[0-9]{1,9})(?:-(.*))?")
_DIGITS = re.compile(r"([0-9]+)")


@dataclass(eq=False)
class PictureFolder:
    """The pictures that lie directly in one folder. On disk, none has an object of its own."""

    address: str
    """Its path below the source, with `/`, and "" for the source itself."""
    location: str
    names: list[str] = field(default_factory=list)
    """Sorted."""
    entries: dict[str, Entry] = field(default_factory=dict)
    """By name, if they lie in a zip or a tar, or at a URL."""

    @property
    def prefix(self) -> str:
        return f"{self.address}/" if self.address else ""

    def paths(self) -> list[str]:
        prefix = self.prefix
        return [prefix + name for name in self.names]

    def entry(self, name: str) -> Entry:
        return self.entries.get(name) or Entry(os.path.join(self.location, name))

    def version(self) -> str:
        """It changes when any of the pictures does."""
        if self.entries:
            files = {entry.location: entry for entry in self.entries.values()}
            return repr([(entry, entry.version()) for entry in files.values()])
        return sha256(_stamps(self.location, self.names).data).hexdigest()


def _stamps(folder: str, names: list[str]) -> Array:
    """For each file, what `paths.stamp` takes. The compiled path makes no object for any."""
    stamps = np.empty((len(names), 4), np.uint64)
    if _kernel.native is not None:
        text = os.fsencode("\0".join([*names, ""]))
        if _kernel.native.stamps(os.fsencode(folder), text, stamps):
            return stamps
    for row, name in enumerate(names):
        status = os.stat(os.path.join(folder, name))
        values = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        stamps[row] = [value % 2**64 for value in values]
    return stamps


def class_folder(label: int, name: str | None) -> str:
    """A folder name that is safe everywhere, and from which the label and name come back."""
    if name is None or name == str(label):
        return str(label)
    safe = re.sub(r"[^\w-]", _percent_encoded, name)
    return f"{label}-{safe.encode()[:200].decode(errors='ignore')}"


def _percent_encoded(character: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in character[0].encode(errors="replace"))


def is_numbered(folder: str) -> bool:
    return _NUMBERED.fullmatch(folder) is not None


def number_classes(folders: list[str]) -> tuple[dict[str, int], dict[int, str]]:
    """Folders such as `7` or `7-Sneaker` give their own label. Others count in sorted order."""
    matches = [_NUMBERED.fullmatch(folder) for folder in folders]
    classes = {int(m[1]): m[0] if m[2] is None else unquote(m[2]) for m in matches if m}
    if len(classes) == len(folders) and min(classes, default=0) >= 0:
        return dict(zip(folders, classes, strict=True)), dict(sorted(classes.items()))
    return {folder: label for label, folder in enumerate(folders)}, dict(enumerate(folders))


def natural_keys(paths: Sequence[str]) -> list[str]:
    """Texts that sort as people sort these paths: in any letter case, and with 2 before 10."""
    if not paths:
        return []
    pieces = _DIGITS.split("\0".join(paths).casefold())
    width = max(map(len, pieces[1::2]), default=0)
    # The mark puts a number before any character, and the zeros give all numbers one length.
    pieces[1::2] = ["\1" + digits.zfill(width) for digits in pieces[1::2]]
    return "".join(pieces).split("\0")


def in_natural_order(paths: Sequence[str]) -> list[str]:
    keys = natural_keys(paths)
    return [paths[place] for place in sorted(range(len(paths)), key=keys.__getitem__)]
