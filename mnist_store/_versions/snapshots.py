"""Taking the snapshot of a folder, and making a folder from a snapshot."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mnist_store._archive import extra_files
from mnist_store._archive.manifest import Manifest
from mnist_store._base.errors import CorruptDataError
from mnist_store._disk import atomic
from mnist_store._disk.paths import file_hash, stamp
from mnist_store._storage.keyed import Folder
from mnist_store._versions.past import written_at
from mnist_store._versions.recorded import Recorded
from mnist_store._versions.records import Object, Snapshot
from mnist_store._versions.transaction import Transaction

# A smaller file is hashed at each edit, as it may change within one tick of the disk's clock.
_ALWAYS_HASHED_BYTES = 2**20
_EXECUTE = stat.S_IXUSR | stat.S_IXGRP | stat.S_IXOTH


def taken(
    archive: Path,
    root: Manifest,
    number: int,
    shards: Iterable[str],
    change: Transaction,
    previous: Snapshot | None = None,
) -> Snapshot:
    """Copy these shards into the past, with every file that other tools added."""
    folder, links, empty_folders = Folder(str(archive)), {}, []
    executables = {}
    objects = {key: change.add_object(archive, key) for key in shards if folder.size(key)}
    for key in extra_files.list_keys(folder, root):
        if key.endswith("/"):
            empty_folders.append(key)
            continue
        if (archive / key).is_symlink():
            links[key] = os.readlink(archive / key)
        for inner in _files_at(archive, key):
            status = (archive / inner).stat()
            known = previous.objects.get(inner) if previous else None
            if known and _is_unchanged(known, status) and change.has(known):
                found = known
            else:
                found = change.add_object(archive, inner)
            objects[inner] = found._replace(stamp=stamp(status))
            if status.st_mode & _EXECUTE:
                executables[inner] = status.st_mode & _EXECUTE
    keys = root.documents
    documents = {
        key: data.decode(errors="surrogateescape")
        for key, data in zip(keys, folder.read_metadata(keys), strict=True)
        if data is not None
    }
    record, time = root.record, written_at(folder, root)
    parent = record.parent or next(reversed(record.past), None)
    return Snapshot(
        archive_id=root.archive_id,
        number=number,
        write_id=root.write_id,
        parent=parent,
        time=time,
        message=record.message,
        documents=documents,
        objects=objects,
        links=links,
        empty_folders=empty_folders,
        executables=executables,
    )


def _files_at(archive: Path, key: str) -> list[str]:
    """A link to a folder is followed only to an array, which may be a field of this version."""
    if (archive / key).is_file():
        return [key]
    inside = Folder(str(archive / key))
    is_array = inside.size("zarr.json") or inside.size(".zarray")
    return [f"{key}/{name}" for name in inside.sizes()] if is_array else []


def _is_unchanged(known: Object, status: os.stat_result) -> bool:
    """Compares stamps without their last part, the change time, which our hard links alter."""
    is_same = known.stamp.rpartition(":")[0] == stamp(status).rpartition(":")[0]
    return is_same and status.st_size > _ALWAYS_HASHED_BYTES


def check_out(version: Recorded, archive: Path, new: Path) -> dict[str, int]:
    """Build a version at `new`. Returns the modes that its files are not to exceed."""
    snapshot, modes = version.snapshot, {}
    version.locate(snapshot.borrowed)
    links = {
        key: target
        for key, target in snapshot.links.items()
        if _still_gives(snapshot, archive, key, target)
    }
    for key in version.sizes():
        if key in links:
            continue
        source = Path(version.where(key))
        (new / key).parent.mkdir(parents=True, exist_ok=True)
        if key in snapshot.documents:
            (new / key).write_bytes(snapshot.document(key))
        elif not source.is_file():
            raise CorruptDataError(f"{source} is missing. {version.remedy}")
        elif source == archive / key:
            atomic.link(os.path.realpath(source), new / key)
        else:
            atomic.clone(source, new / key)
            if file_hash(new / key) != source.name:
                raise CorruptDataError(f"{source} fails its hash. {version.remedy}")
            modes[key] = stat.S_IMODE(source.stat().st_mode)
    for key in snapshot.empty_folders:
        (new / key).mkdir(parents=True, exist_ok=True)
    for key in links:  # last, so that nothing is written through one
        (new / key).parent.mkdir(parents=True, exist_ok=True)
    for key, target in links.items():
        os.symlink(target, new / key)
    # A shard that replaces another gets that one's permissions, as in any edit.
    replacing = {key for key in snapshot.root.shards if (archive / key).exists()}
    return {key: mode for key, mode in modes.items() if key not in replacing}


def restore_execute_bits(snapshot: Snapshot, new: Path) -> None:
    """Give added files the execute bits that they had, for those who may now read them."""
    for key in snapshot.objects.keys() - snapshot.root.shards.keys():
        path = new / key
        if path.is_symlink():
            continue
        mode = stat.S_IMODE(path.stat().st_mode)
        for_readers = (mode >> 2) & _EXECUTE
        wanted = (mode & ~_EXECUTE) | (snapshot.executables.get(key, 0) & for_readers)
        if wanted != mode:
            with suppress(PermissionError):  # some disks have no modes
                path.chmod(wanted)


def _still_gives(snapshot: Snapshot, archive: Path, key: str, target: str) -> bool:
    """Whether a symbolic link can be restored as one: its target has the content it had then."""
    if any(name.startswith(f"{key}/") for name in snapshot.objects):
        return False
    if key not in snapshot.objects:
        return True
    path = (archive / key).parent / target
    return path.is_file() and file_hash(path) == snapshot.objects[key].hash
