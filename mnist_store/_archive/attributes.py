"""The attributes that users add to Zarr, such as a licence, and where they go in a new archive."""

import json
from typing import Any, TypeAlias

from mnist_store._archive.manifest import METADATA, load_json
from mnist_store._archive.sharding import MARK, Sharding
from mnist_store._rows.base import Rows, stored
from mnist_store._storage.keyed import Storage
from mnist_store._table.cards import as_json_values
from mnist_store._table.table import IMAGES

Attributes: TypeAlias = dict[str, dict[str, Any]]
"""By the key of a group or an array. The root's key is empty."""

# These say how the old array was encoded, which is not true of the new one.
RESERVED = (
    *(MARK, "_ARRAY_DIMENSIONS", "_FillValue", "_Unsigned"),
    *("add_offset", "missing_value", "scale_factor"),
)


def read(storage: Storage, keys: list[str]) -> Attributes:
    files = [f"{key}/{name}".lstrip("/") for key in keys for name in (METADATA, ".zattrs")]
    documents = [
        load_json(data, storage.where(file)) if data else {}
        for file, data in zip(files, storage.read_metadata(files), strict=True)
    ]
    found = {}
    for key, newer, older in zip(keys, documents[::2], documents[1::2], strict=True):
        given = newer.get("attributes") or older
        found[key] = {name: value for name, value in given.items() if name not in RESERVED}
    return found


def inherited(sources: dict[Sharding, Rows]) -> Attributes:
    """Each new group or array takes the attributes of the node that its first rows come from."""
    old_keys: dict[Storage, dict[str, str]] = {}
    for sharding, rows in sources.items():
        if place := getattr(stored(rows)[0], "zarr_place", None):
            storage, key = place
            by_new_key = old_keys.setdefault(storage, {})
            by_new_key[sharding.key] = key
            if sharding.column == IMAGES:
                by_new_key[sharding.split] = key.rpartition("/")[0]
    found: Attributes = {}
    for storage, by_new_key in reversed(old_keys.items()):
        old = read(storage, sorted(set(by_new_key.values())))
        for new_key, old_key in by_new_key.items():
            if old_key and old[old_key]:  # the root's attributes are carried separately
                found[new_key] = old[old_key]
    return found


def encoded(key: str, document: dict[str, Any], added: Attributes) -> bytes:
    """The metadata file at `key`, with the users' attributes beside ours."""
    theirs = added.get(key.removesuffix(METADATA).rstrip("/"), {})
    attributes = as_json_values(theirs) | document["attributes"]
    return json.dumps(document | {"attributes": attributes}, separators=(",", ":")).encode()
