"""Reads the README, the LICENSE and the like that lie at the top of a dataset."""

from typing import TypeAlias

from mnist_store._base.errors import MnistStoreError, warn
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


def read(place: Entry | Storage) -> Documents:
    """Those of a folder, a zip or a tar. One that cannot be read is warned of."""
    try:
        found = _in_storage(place) if isinstance(place, Storage) else _in_entry(place)
    except (MnistStoreError, OSError) as error:
        warn(f"Any README or LICENSE of {place.location} is left out: {error}")
        return {}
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


def _in_entry(folder: Entry) -> Documents:
    if folder.is_file():
        members = folder.members()
        tops = {member.partition("/")[0] for member in members}
        prefix = f"{min(tops)}/" if len(tops) == 1 else ""  # a folder that was zipped
        files = {member.removeprefix(prefix): folder.inside(member) for member in members}
    else:
        children = folder.children(is_document, _USUAL_NAMES)
        files = {name: entry for name, entry, is_folder in children if not is_folder}
    found = {}
    for name in filter(is_document, files):
        with files[name].stored() as file:
            found[name] = file.read(MAX_METADATA_BYTES)
    return found
