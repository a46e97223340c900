"""Reading the files of a chosen dataset."""

import os
from collections.abc import Mapping
from typing import Any

from mnist_store._discovery.pairing import Part, parts_of, unfamiliar_error
from mnist_store._discovery.scan import Found, zarr_prefix
from mnist_store._formats import idx, sidecar
from mnist_store._formats import registry as table
from mnist_store._formats.names import Name
from mnist_store._rows.base import Rows
from mnist_store._storage.entry import Entry, zip_members
from mnist_store._storage.paths import is_url


def is_twin(first: Found, second: Found) -> bool:
    """Whether two files stand for the same array, unlike QMNIST's plain and 2-D labels."""
    if (first.name.split, first.name.role) != (second.name.split, second.name.role):
        return False
    rank = first.format and first.format.rank
    return (
        not rank or bool(first.problem or second.problem) or rank(first.head) == rank(second.head)
    )


def without_twins(files: list[Found]) -> list[Found]:
    """Of a plain file and its compressed twin, the one that needs no unpacking."""

    def cost(found: Found) -> tuple[bool, ...]:
        return found.problem is not None, found.entry.member is not None, found.packed

    costs = [cost(found) for found in files]
    return [
        found
        for found, own in zip(files, costs, strict=True)
        if not any(
            less < own and is_twin(found, other) for other, less in zip(files, costs, strict=True)
        )
    ]


def read_arrays(found: Found, channels: int | None) -> dict[str, Rows]:
    if found.problem is not None:
        raise found.problem
    assert found.format is not None
    arrays = found.format.read(found.entry, found.packed)
    if found.format is table.IDX:
        idx.check_channels(arrays[""], str(found.entry), channels)
    return dict(arrays)


def read_parts(found: Found, channels: int | None) -> list[Part]:
    outer = found.name._replace(words=())
    if found.format is None:
        return foreign_parts(found.entry.path, outer, None)
    arrays = read_arrays(found, channels)
    if "" in arrays and outer.role:
        return [Part(str(found.entry), outer, arrays[""])]
    parts = parts_of(arrays, str(found.entry), outer, inner_sidecar(found).splits)
    if not parts:
        raise unfamiliar_error(str(found.entry), arrays)
    return parts


def inner_sidecar(found: Found) -> sidecar.Sidecar:
    if found.format is table.NPZ and sidecar.NAME in zip_members(found.entry.path):
        return sidecar.read(Entry(found.entry.path, sidecar.NAME))
    return sidecar.Sidecar()


def foreign_arrays(location: str, options: Mapping[str, Any] | None) -> dict[str, Rows]:
    from mnist_store._formats import foreign_zarr

    is_zip = not is_url(location) and os.path.isfile(location)
    prefix = zarr_prefix(zip_members(location)) if is_zip else None
    return foreign_zarr.read(foreign_zarr.Node(location, (prefix or "").rstrip("/"), options))


def foreign_parts(location: str, outer: Name, options: Mapping[str, Any] | None) -> list[Part]:
    arrays = foreign_arrays(location, options)
    parts = parts_of(arrays, location, outer, {})
    if "" not in arrays and all(part.name.role != "images" for part in parts):
        raise unfamiliar_error(location, arrays)
    return parts
