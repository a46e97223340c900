"""A source's folders of pictures as a tree, and the appearance of a few pictures of each."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mnist_store._formats.pictures import picture
from mnist_store._formats.pictures.folders import PictureFolder

# Masks have a value for each kind of thing, and photographs or scans have many more.
_MOST_MASK_VALUES = 8
_SAMPLES = 3


class Appearance(NamedTuple):
    """What a folder's first pictures are like."""

    size: tuple[int, ...]
    is_colour: bool
    has_few_values: bool


@dataclass(eq=False)
class Node:
    address: str
    name: str = ""
    folder: PictureFolder | None = None
    """The pictures directly in it."""
    children: dict[str, "Node"] = field(default_factory=dict)

    @property
    def as_address(self) -> str:
        return self.address or "."

    @property
    def own_count(self) -> int:
        return len(self.folder.names) if self.folder else 0

    @property
    def count(self) -> int:
        return sum(node.own_count for node in self.walk())

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children.values():
            yield from child.walk()

    def remove(self, unwanted: "Node") -> None:
        """With the folders that are left empty."""
        for name, child in list(self.children.items()):
            if child is not unwanted and f"{unwanted.address}/".startswith(f"{child.address}/"):
                child.remove(unwanted)
            if child is unwanted or not (child.folder or child.children):
                del self.children[name]

    @cached_property
    def appearance(self) -> Appearance | None:
        """`None` if none of the first pictures can be read."""
        folder = next(node.folder for node in self.walk() if node.folder)
        return appearance_of(folder, folder.names)


def appearance_of(folder: PictureFolder, names: list[str]) -> Appearance | None:
    found = []
    for name in names[:_SAMPLES]:
        with suppress(Exception), folder.entry(name).unpacked() as stream:
            found.append(picture.decode(stream.read()).pixels)
    if not found:
        return None
    has_few_values = all(len(np.unique(pixels)) <= _MOST_MASK_VALUES for pixels in found)
    return Appearance(found[0].shape[:2], found[0].ndim == 3, has_few_values)


def tree_of(folders: Mapping[str, PictureFolder]) -> Node:
    root = Node("")
    for address, folder in sorted(folders.items()):
        node = root
        for name in filter(None, address.split("/")):
            below = f"{node.address}/{name}".removeprefix("/")
            node = node.children.setdefault(name, Node(below, name))
        node.folder = folder
    return root
