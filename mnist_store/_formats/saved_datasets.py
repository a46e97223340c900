"""The folders of Hugging Face's `save_to_disk`, which leaves an earlier save's files in place.

`dataset_dict.json` lists the splits' folders, and the `state.json` in each lists its Arrow files.
"""

import json
import posixpath
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from mnist_store._base.errors import FormatError, MnistStoreError, explained
from mnist_store._formats.base import File, Kind
from mnist_store._formats.names import SPLITS
from mnist_store._storage.entry import Entry

_SHARD = re.compile(r"(data-\d+-of-\d+|dataset)\.arrow")
_STATE, _DICT = "state.json", "dataset_dict.json"


def described(files: list[File]) -> dict[File, File]:
    """The shards among these Arrow files, as the descriptions beside them have it."""
    read = cache(_read)
    found = {}
    for file in files:
        if _SHARD.fullmatch(file.entry.name):
            try:
                found[file] = _described(file, read)
            except MnistStoreError as error:
                found[file] = replace(file, problem=error)
    return found


def _described(file: File, read: Callable[[Entry | None], dict[str, Any]]) -> File:
    state = read(_near(file.entry, _STATE))
    # A split's folder that is opened by its own path need not be listed anywhere.
    *folders, _ = file.address.split("/")
    splits = read(_near(file.entry, _DICT, above=True)).get("splits") if folders else None
    with explained(f"the description of {file}", "what save_to_disk writes"):
        shards = [shard["filename"] for shard in state.get("_data_files", ())]
        is_old_split = splits is not None and folders[-1] not in splits
    if is_old_split or (shards and file.entry.name not in shards):
        return replace(file, kind=Kind.NOTHING)
    if splits is None:
        return file
    if read(_near(file.entry, _STATE, above=True)):
        raise FormatError(
            f"{file} is of a DatasetDict that shares its folder with a Dataset, and nothing says "
            "which was saved last. Save the right one in an empty folder."
        )
    if len(folders) > 1:
        return file
    split = SPLITS.get(folders[0], folders[0])  # whatever it is called
    return replace(file, name=file.name._replace(words=(), split=split, place=()))


def _near(entry: Entry, name: str, above: bool = False) -> Entry | None:
    """The file of this name in the entry's folder, or in the one above that."""
    if entry.member is not None:
        folder = posixpath.dirname(entry.member)
        return entry.inside(posixpath.join(posixpath.dirname(folder) if above else folder, name))
    parent = entry.parent()
    if parent is not None and above:
        parent = parent.parent()
    return None if parent is None else parent.child(name)


def _read(entry: Entry | None) -> dict[str, Any]:
    if entry is None or not (entry.member in entry.members() if entry.member else entry.is_file()):
        return {}
    with explained(str(entry), "JSON"):
        return dict(json.loads(entry.text()))
