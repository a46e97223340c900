"""Reading a past of format 1, which the next write migrates.

    NAME.versions/ID/        a whole archive, whose `write_id` is ID
    NAME.versions/ID.tags    the tags of that version, which may be the present one

An archive's root lists the IDs of its own past.
"""

import json
import re
from typing import NamedTuple

from mnist_store._archive import manifest
from mnist_store._archive.manifest import METADATA, Manifest
from mnist_store._base.errors import FormatError, warn
from mnist_store._versions.layout import PastFolder


class Format1Version(NamedTuple):
    root: Manifest
    tags: list[str]


def names(past: PastFolder) -> list[str]:
    """The folders of every archive that has had this name."""
    return [name for name in past.names("") if re.fullmatch(r"[0-9a-f]{32}", name)]


def versions(past: PastFolder, last: Manifest) -> list[Format1Version]:
    """The versions that led to `last`, and `last` itself if it has a folder."""
    ids = list(dict.fromkeys((last.archive_id, *last.record.past, last.write_id)))
    if not past.storage.is_remote:
        ids = sorted(set(ids).intersection(names(past)))
    return with_tags(past, _roots(past, ids))


def with_tags(past: PastFolder, roots: list[Manifest]) -> list[Format1Version]:
    tags = past.files([f"{root.write_id}.tags" for root in roots])
    return [
        Format1Version(root, _tags(past, root, data))
        for root, data in zip(roots, tags, strict=True)
    ]


def all_roots(past: PastFolder) -> list[Manifest]:
    """The versions of every archive that has had this name, oldest first."""
    roots = _roots(past, names(past), is_quiet=True)
    return sorted(roots, key=lambda root: root.record.time or 0)


def _roots(past: PastFolder, ids: list[str], is_quiet: bool = False) -> list[Manifest]:
    keys, roots = [f"{name}/{METADATA}" for name in ids], []
    for name, key, data in zip(ids, keys, past.files(keys), strict=True):
        where = past.storage.where(key)
        if not data:
            continue
        try:
            root = manifest.parse(manifest.load_json(data, where), where)
        except FormatError as error:
            if not is_quiet:
                warn(f"A version is left out. {error}")
            continue
        if root and root.write_id == name:
            roots.append(root)
    return roots


def _tags(past: PastFolder, root: Manifest, data: bytes | None) -> list[str]:
    try:
        return [] if data is None else list(map(str, json.loads(data)))
    except (TypeError, ValueError):
        where = past.storage.where(f"{root.write_id}.tags")
        raise FormatError(f"{where} is damaged. Remove it.") from None
