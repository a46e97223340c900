"""Removing versions, and then every file that no other version needs."""

from collections.abc import Iterable
from pathlib import Path

from mnist_store._archive.manifest import METADATA
from mnist_store._disk import atomic
from mnist_store._versions import format1, layout
from mnist_store._versions.layout import PastFolder
from mnist_store._versions.past import Past
from mnist_store._versions.records import Snapshot


def prune(past: Past, archive_id: str, keep: int) -> None:
    """Nothing is removed if any record is damaged, since the files that it needs are unknown."""
    folder, top = past.folder, Path(past.folder.storage.location)
    tags = [tag.snapshot for key in folder.tag_keys() if (tag := folder.tag_at(key))]
    tagged = {snapshot.version_id: snapshot for snapshot in tags if snapshot}
    recorded = [
        snapshot
        for name in folder.archive_ids()
        for number in folder.numbers(name)
        if (snapshot := folder.snapshot(name, number))
    ]
    untagged = [
        s.version_id for s in recorded if s.archive_id == archive_id and s.version_id not in tagged
    ]
    earlier = [version_id for version_id in untagged if version_id.number != past.number]
    # The present needs no record of its own, which a deleted tag or a killed edit may have left.
    newest = earlier[max(0, len(earlier) - keep) :]
    going = set(untagged) - set(newest)
    staying = [*filter(None, tags), *(s for s in recorded if s.version_id not in going)]
    needed = _needed(folder, staying)

    for name in {snapshot.write_id for snapshot in recorded}.intersection(format1.names(folder)):
        if not (top / name / METADATA).exists():  # what a killed migration left of it
            atomic.remove(top / name)
    for version_id in sorted(going):
        (top / layout.version_key(archive_id, version_id.number)).unlink()
    if going:
        atomic.flush(top / layout.VERSIONS / archive_id)
    for parent in (layout.moves_folder(archive_id), layout.OBJECTS):
        for name in folder.names(parent):
            if f"{parent}/{name}" not in needed:
                atomic.remove(top / parent / name)


def _needed(folder: PastFolder, snapshots: Iterable[Snapshot]) -> set[str]:
    needed = set()
    for snapshot in snapshots:
        moved_shards = folder.moved_shards(snapshot, snapshot.borrowed)
        for key in moved_shards:
            needed.add(layout.moves_key(snapshot.archive_id, key, snapshot.root.shards[key]))
        for found in (*snapshot.objects.values(), *moved_shards.values()):
            needed.add(layout.object_key(found.hash))
    return needed
