"""Moving a past from format 1 to format 2. A kill at any point loses nothing.

Every version is first recorded with copies of all its shards. Only then do its folders go.
"""

import time
from pathlib import Path

from mnist_store._archive.manifest import METADATA
from mnist_store._disk import atomic
from mnist_store._versions import layout, snapshots
from mnist_store._versions.format1 import Format1Version
from mnist_store._versions.past import Past
from mnist_store._versions.records import Latest, Snapshot, Tag
from mnist_store._versions.transaction import INCOMING, Transaction


def migrate(past: Past, model: Path) -> None:
    folder = Path(past.folder.storage.location)
    olds = [old for old in past.of_format_1 if not _clashes(past, old)]
    if not olds:
        return
    with atomic.remedies(folder), Transaction(folder, model) as change:
        taken = [_snapshot(folder, old, change) for old in olds]
        for old, snapshot in zip(olds, taken, strict=True):
            key = layout.version_key(snapshot.archive_id, snapshot.number)
            change.add_record(key, snapshot.as_json())
            for place, name in enumerate(old.tags):
                tag = Tag(name, time.time() + place / 1000, snapshot)
                change.add_record(layout.tag_key(name), tag.as_json())
        archive_id, present = olds[0].root.archive_id, past.present
        latest = Latest(past.number, present.write_id) if present else past.last_given(archive_id)
        if latest:
            change.add_record(layout.latest_key(archive_id), latest._asdict())
    for old in olds:
        name = old.root.write_id
        (folder / f"{name}.tags").unlink(missing_ok=True)
        atomic.discard_whole(folder / name, folder / INCOMING / name, METADATA)
    atomic.remove(folder / ".spent")


def _snapshot(folder: Path, old: Format1Version, change: Transaction) -> Snapshot:
    root = old.root
    return snapshots.taken(folder / root.write_id, root, root.record.number, root.shards, change)


def _clashes(past: Past, old: Format1Version) -> bool:
    """In format 1 two archives of one name could give the same tag. Such a version stays put."""
    owners = [tag.snapshot for name in old.tags if (tag := past.folder.tag(name))]
    if numbered := past.folder.snapshot(old.root.archive_id, old.root.record.number):
        owners.append(numbered)
    return any(owner is None or owner.write_id != old.root.write_id for owner in owners)
