"""Reads the README, the LICENSE and the like that lie at the top of a dataset."""

import os
from typing import TypeAlias

from mnist_store._base.errors import warn
from mnist_store._base.limits import MAX_METADATA_BYTES
from mnist_store._base.text import byte_size
from mnist_store._disk.destination import is_document
from mnist_store._storage.entry import Entry
from mnist_store._storage.keyed import Storage

Documents: TypeAlias = dict[str, bytes]
"""By file name."""

# What a web server that lists nothing is asked for.
_USUAL_NAMES = [
    *(f"{stem}{suffix}" for stem in ("README", "LICENSE") for suffix in ("", ".md", ".txt")),
    *("LICENCE", "CITATION.cff"),
]


def read(place: Entry | Storage, below: str = "") -> Documents:
    """Those of a folder, a zip or a tar, or of the folder `below` in an entry."""
    found = _in_storage(place) if isinstance(place, Storage) else _in_entry(place, below)
    for name in [name for name, data in found.items() if len(data) >= MAX_METADATA_BYTES]:
        warn(
            f"{place.location}/{name} is left out, as it has over "
            f"{byte_size(MAX_METADATA_BYTES)}. Copy it yourself."
        )
        del found[name]
    return found


def _in_storage(storage: Storage) -> Documents:
    listed = None if storage.is_http else storage.children("")
    names = _USUAL_NAMES if listed is None else [*filter(is_document, listed)]
    contents = storage.read_metadata(names) if names else []
    return {name: data for name, data in zip(names, contents, strict=True) if data is not None}


def _in_entry(root: Entry, below: str) -> Documents:
    files = {}
    if root.is_file():
        prefix = f"{below}/".lstrip("/")
        members = (member for member in root.members() if member.startswith(prefix))
        files = {member.removeprefix(prefix): root.inside(member) for member in members}
    elif root.is_remote or os.path.isdir(root.child(below).location):
        children = (root.child(below) if below else root).children(is_document, _USUAL_NAMES)
        files = {name: entry for name, entry, is_folder in children if not is_folder}
    found = {}
    for name in filter(is_document, files):
        with files[name].stored() as file:
            found[name] = file.read(MAX_METADATA_BYTES)
    return found
