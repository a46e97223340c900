"""Putting an archive in its place: a folder, a zip, or an object store."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from mnist_store._archive.manifest import METADATA
from mnist_store._archive.sharding import MARK
from mnist_store._archive.writer import PLAN_KEY, Conversion
from mnist_store._base.limits import MAX_METADATA_BYTES
from mnist_store._base.progress import Advance
from mnist_store._disk import atomic, destination
from mnist_store._storage.entry import Entry
from mnist_store._storage.keyed import Folder, Request, Storage, Zipped
from mnist_store._storage.lease import leased
from mnist_store._storage.remote import Remote

_OUR_KEYS = re.compile(rf"{re.escape(PLAN_KEY)}|([^/]+/){{0,2}}zarr\.json|[^/]+/[^/]+/c(/\d+)+")


def _is_ours(job: Conversion, key: str) -> bool:
    return key in job.carried or bool(_OUR_KEYS.fullmatch(key))


def _is_marked(job: Conversion, storage: Storage, keys: Iterable[str]) -> bool:
    """Whether we wrote these files. Someone else's Zarr can have the very same keys."""
    keys = [key for key in keys if key not in job.carried]
    files = [key for key in keys if key.endswith(METADATA)]
    if isinstance(storage, Zipped):  # without the zip's checksums, which damage would fail
        documents = storage.read_many([Request(key, 0, MAX_METADATA_BYTES) for key in files])
    else:
        documents = storage.read_metadata(files)
    nodes = [_describe(document) for document in documents if document]
    if any(node.is_array and not node.has_mark for node in nodes):
        return False
    return PLAN_KEY in keys or any(node.has_mark for node in nodes)


class _Node(NamedTuple):
    is_array: bool
    has_mark: bool


def _describe(document: bytes) -> _Node:
    try:
        metadata = json.loads(document)
        return _Node(metadata["node_type"] == "array", MARK in metadata.get("attributes", {}))
    except (KeyError, RecursionError, TypeError, ValueError):  # a damaged archive may be replaced
        return _Node(b'"fill_value"' in document, f'"{MARK}"'.encode() in document)


def check_folder(job: Conversion, path: Path, overwrite: bool, sources: list[str]) -> None:
    """Raise unless the job may put an archive there."""
    found = (*path.glob(f"*/{METADATA}"), *path.glob(f"*/*/{METADATA}"))
    documents = [file.relative_to(path).as_posix() for file in found]
    marked = _is_marked(job, Folder(str(path)), [METADATA, *documents])
    destination.check_destination(
        path, overwrite, sources, lambda _, key: marked and _is_ours(job, key), job.documents
    )


def to_zip(
    job: Conversion, path: Path, overwrite: bool, sources: list[str], advance: Advance
) -> None:
    import zipfile

    def check() -> None:
        destination.check_destination(path, overwrite, sources)
        if not zipfile.is_zipfile(path):
            return
        entry = Entry(str(path))
        keys = entry.members()
        marked = _is_marked(job, Zipped(entry, ""), keys)
        for key in keys:
            if not (marked and _is_ours(job, key)):
                raise destination.foreign_error(path, key)

    with atomic.staged(path, check) as new, atomic.beside(new) as loose:
        folder = job.folder_at(loose)
        job.write(folder, advance)
        with zipfile.ZipFile(new, "w", strict_timestamps=False) as archive:
            for key in sorted(folder.sizes()):
                archive.write(loose / key, key)
                (loose / key).unlink()


def to_remote(
    job: Conversion, remote: Remote, overwrite: bool, sources: list[str], advance: Advance
) -> None:
    """An object store cannot rename. An archive exists there from when its root is written."""
    destination.check_not_source(remote.location, sources)
    with leased(remote) as check_lease:
        job.check_may_publish = check_lease
        _write_remote(job, remote, overwrite, advance)


def _write_remote(job: Conversion, remote: Remote, overwrite: bool, advance: Advance) -> None:
    spare = remote.spare()
    present, spared = remote.sizes(), spare.sizes()
    was_interrupted = METADATA in spared and METADATA not in present
    if was_interrupted and _is_marked(job, spare, spared):
        _replace(job, remote, spare)
        present, spared = remote.sizes(), {}
    for place, keys in ((remote, present), (spare, spared)):
        marked = bool(keys) and _is_marked(job, place, keys)
        for key in keys:
            if not (marked and _is_ours(job, key)):
                raise destination.foreign_error(place.location, key)
    if METADATA not in present:
        job.write(remote, advance)
    elif overwrite:
        job.write(spare, advance)
        _replace(job, remote, spare)
    else:
        raise destination.exists_error(remote.location)


def _replace(job: Conversion, remote: Remote, spare: Remote) -> None:
    old, new = remote.sizes(), [key for key in spare.sizes() if key != METADATA]
    if foreign := [key for key in old if not _is_ours(job, key)]:
        raise destination.foreign_error(remote.location, foreign[0])
    job.check_may_publish()
    remote.delete([METADATA] if METADATA in old else [])
    remote.copy_from(spare, new)
    remote.delete(list(old.keys() - {METADATA, *new}))
    remote.copy_from(spare, [METADATA])
    spare.write(PLAN_KEY, b"")  # marks the leftovers as ours until the last is gone
    for keys in ([METADATA], new, [PLAN_KEY]):
        spare.delete(keys)
