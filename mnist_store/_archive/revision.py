"""Writing the next version of an archive from the files of the last.

A shard whose rows did not change is hard-linked, and such a chunk is copied as it is stored. The
layout is the one that a conversion of all rows would choose, so editing leaves no fragments.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mnist_store._archive import attributes, consolidated, extra_files, shard
from mnist_store._archive.manifest import METADATA, Manifest, Record
from mnist_store._archive.reader import ArchiveRows
from mnist_store._archive.shard import ShardInfo
from mnist_store._archive.sharding import MOST_CHUNKS_PER_SHARD, Sharding, plan
from mnist_store._archive.writer import Conversion, Draft, Task, compressed
from mnist_store._base.progress import Advance
from mnist_store._base.threads import cores
from mnist_store._disk import atomic
from mnist_store._rows.base import PIECE_BYTES, Rows, stored
from mnist_store._rows.composition import subset
from mnist_store._rows.joined import Joined
from mnist_store._rows.views import Subset
from mnist_store._storage.documents import Documents
from mnist_store._storage.keyed import Folder, Request, Target
from mnist_store._table.table import Splits

_COPIED_AT_ONCE = 2**22


class _SourceRange(NamedTuple):
    """Neighbouring rows of an array in an archive."""

    source: ArchiveRows
    rows: range


class Revision(Conversion):
    def __init__(
        self,
        folder: Folder,
        root: Manifest,
        splits: Splits,
        added_fields: list[str],
        documents: Documents,
    ) -> None:
        """`added_fields` are the keys of arrays that others added, and that were opened as fields.

        Of the `documents`, those that the archive lacks are added to it.
        """
        self._folder, self._root = folder, root
        sources = {
            self._sharding(split, column, rows): rows
            for split, table in splits.items()
            for column, rows in table.columns.items()
        }
        # Equal digests mean equal bytes, wherever the rows were opened from.
        self._stored_here = {
            rows
            for rows in stored(*sources.values())
            if isinstance(rows, ArchiveRows) and root.arrays.get(rows.sharding) == rows.shard_infos
        }
        self._nodes = ["", *splits, *(sharding.key for sharding in sources)]
        others = extra_files.list_keys(folder, root)
        self._added_fields = added_fields
        self._kept = [
            key
            for key in others
            if not (extra_files.is_part_of(key, added_fields) or self._is_spare_shard(key))
        ]
        self._check_places()
        unrelated = extra_files.with_matching_length(self._unrelated_arrays(splits), splits)
        super().__init__(splits, sources, unrelated=unrelated, documents=documents)

    def write_at(self, new: Path, record: Record, advance: Advance) -> Manifest:
        self.record = record
        existing = attributes.read(self._folder, self._nodes)
        added = attributes.inherited(self._sources) | {k: v for k, v in existing.items() if v}
        new.mkdir()
        shard_infos = {}
        for task in self._tasks:
            if info := self._link(task, new):
                shard_infos[task] = info
        # With only one large shard to write, more threads would just compete for the GIL.
        sizes = sorted(self._nbytes(task) for task in self._tasks if task not in shard_infos)
        threads = cores() + 1 if sum(sizes[:-1]) > PIECE_BYTES else 1
        draft = Draft(str(new))
        self._write_arrays(draft, shard_infos, added, advance, threads)
        written = self._write_root(draft, shard_infos, added)
        for key in self._kept:
            self._keep(key, new / key)
        for name, data in self.documents.items():
            if not os.path.lexists(new / name):
                draft.write(name, data)
        return written

    def _extra_metadata(self, target: Target) -> dict[str, bytes]:
        keys = list(self._kept)
        for key in self._kept:
            if self._folder.size(f"{key}/{METADATA}"):  # a symbolic link to an array or a group
                keys += [f"{key}/{inner}" for inner in self._folder.below(key).sizes()]
        return consolidated.metadata_files(self._folder, keys)

    def _is_spare_shard(self, key: str) -> bool:
        """Whether a file is a shard of ours that the manifest does not list.

        Copying an older archive over a newer one leaves such shards. They stay with the version
        that is being replaced.
        """
        if not extra_files.is_part_of(key, [sharding.key for sharding in self._root.arrays]):
            return False
        size, longest = self._folder.size(key) or 0, shard.tail_bytes(MOST_CHUNKS_PER_SHARD)
        end = self._folder.read(Request(key, max(0, size - longest), size)) if size else None
        lengths = map(shard.tail_bytes, range(1, MOST_CHUNKS_PER_SHARD + 1))
        return any(end and len(end) >= n and shard.is_tail(end[-n:]) for n in lengths)

    def _keep(self, key: str, path: Path) -> None:
        group = f"{key.rpartition('/')[0]}/"
        has_lost_members = any(array.startswith(group) for array in self._added_fields)
        try:
            if key.endswith("/"):
                path.mkdir(parents=True, exist_ok=True)
                return
            if has_lost_members:  # so the group's consolidated metadata is out of date
                if key.endswith("/.zmetadata"):
                    return
                if fresh := extra_files.without_stale_summary(self._folder, key):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(fresh)
                    return
            atomic.link(self._folder.where(key), path)
        except (FileExistsError, NotADirectoryError):
            raise self._in_the_way(key) from None

    def _in_the_way(self, key: str) -> ValueError:
        return ValueError(
            f"{self._folder.where(key)} was added by another program, and this edit would replace "
            "or remove it. Move it out of the archive first."
        )

    def _unrelated_arrays(self, splits: Splits) -> dict[str, int]:
        """The lengths of added arrays that describe no images. Raises if any other is outdated."""
        unrelated = {}
        for array, length in extra_files.array_lengths(self._folder, self._kept).items():
            described = extra_files.described_splits(array, length, self._root)
            if not described:
                unrelated[array] = length
            for split in described:
                if not self._stays_aligned(array, split, splits):
                    raise ValueError(
                        f"{self._folder.where(array)} was added by another program, and has a row "
                        f"for each image of {split!r}. It is no field, so it cannot follow this "
                        "edit's rows. Move it out of the archive, or store it as numbers or texts "
                        f"inside {split!r}."
                    )
        return unrelated

    def _stays_aligned(self, array: str, split: str, splits: Splits) -> bool:
        """Whether the rows of `split`, which an added array describes, survive in their order."""
        if not any(extra_files.keeps_rows(table, split, self._root) for table in splits.values()):
            return False
        is_inside_split = array.startswith(f"{split}/")
        return not is_inside_split or extra_files.keeps_rows(splits[split], split, self._root)

    def _sharding(self, split: str, column: str, rows: Rows) -> Sharding:
        """As a conversion would, with the settings that the old array was given."""
        read = [source.sharding for source in stored(rows) if isinstance(source, ArchiveRows)]
        same_column = [old for old in self._root.arrays if old.column == column]
        same_column.sort(key=lambda old: old.split != split)
        fresh = plan(split, column, rows, next(iter(self._root.arrays)).codec, None)
        read_here = [old for old in read if old in self._root.arrays]
        for old in (*read_here, *same_column):
            if (old.shape[1:], old.dtype) != (fresh.shape[1:], fresh.dtype):
                continue
            if old.shape == fresh.shape or (old.shard_count > 1 and old.shard_rows < len(rows)):
                return replace(old, split=split, column=column, shape=rows.shape)
            if old.chunk_rows < old.shape[0]:  # or it was cut down to the few rows there were
                return plan(split, column, rows, old.codec, old.chunk_rows)
        return fresh

    def _check_places(self) -> None:
        """Refuse an edit that takes an added array's or group's name, or removes its split."""
        nodes = {node.casefold() for node in self._nodes}
        for key in self._kept:
            *folders, name = key.casefold().split("/")
            if name not in (METADATA, ".zarray", ".zgroup"):
                continue
            split = key.partition("/")[0]
            is_name_taken = "/".join(folders) in nodes
            is_split_removed = split in self._root.splits and folders[0] not in nodes
            if is_name_taken or is_split_removed:
                raise self._in_the_way(key.rpartition("/")[0])

    def _link(self, task: Task, new: Path) -> ShardInfo | None:
        """Give the new archive an old shard, if there is one with just this task's rows."""
        sharding = task.sharding
        if not (found := self._unchanged(sharding, sharding.rows_of(task.shard))):
            return None
        old = found.source.sharding
        which = found.rows.start // old.shard_rows
        info, old_key = found.source.shard_infos[which], old.shard_key(which)
        is_same = (found.rows, sharding.shard_rows) == (old.rows_of(which), old.shard_rows)
        if not is_same or self._folder.size(old_key) != info.size:
            return None
        source = self._folder.where(old_key)
        # A symbolic link may be relative, and the new archive is first opened somewhere else.
        atomic.link(os.path.realpath(source) if os.path.islink(source) else source, new / task.key)
        return info

    def _write_shard(self, target: Target, task: Task, advance: Advance) -> ShardInfo:
        with target.create(task.key) as file:
            return shard.write(file, self._chunks(task, advance), task.sharding.chunks_per_shard)

    def _chunks(self, task: Task, advance: Advance) -> Iterator[Iterable[bytes]]:
        sharding, rows = task.sharding, self._sources[task.sharding]
        parts = self._parts(sharding, sharding.rows_of(task.shard))
        for has_changed, group in groupby(parts, lambda part: part[1] is None):
            spans, source_ranges = zip(*group, strict=True)
            if has_changed:
                changed = subset(rows, range(spans[0].start, spans[-1].stop))
                yield from compressed(sharding, changed, advance)
                continue
            for source, old_rows in source_ranges:
                firsts = old_rows[:: sharding.chunk_rows]
                yield source.stored_chunks([row // sharding.chunk_rows for row in firsts])
                advance(len(old_rows) * rows.row_bytes)

    def _parts(
        self, sharding: Sharding, span: range
    ) -> Iterator[tuple[range, _SourceRange | None]]:
        """Halve some chunks' rows until each part is unchanged, or is one chunk that changed."""
        firsts = span[:: sharding.chunk_rows]
        is_small = len(firsts) <= max(16, _COPIED_AT_ONCE // sharding.chunk_bytes[-1])
        found = self._unchanged(sharding, span) if is_small else None
        if found or len(firsts) == 1:
            yield span, found
            return
        middle = firsts[len(firsts) // 2]
        yield from self._parts(sharding, range(span.start, middle))
        yield from self._parts(sharding, range(middle, span.stop))

    def _unchanged(self, sharding: Sharding, span: range) -> _SourceRange | None:
        """Where these rows lie in the old archive, if they are whole chunks of the same kind."""
        found = _traced(self._sources[sharding], span)
        if found is None or found.source not in self._stored_here:
            return None
        old, start, stop = found.source.sharding, found.rows.start, found.rows.stop
        is_alike = (old.codec, old.chunk_rows) == (sharding.codec, sharding.chunk_rows)
        ends_a_chunk = stop == old.shape[0] or not stop % old.chunk_rows
        return found if is_alike and ends_a_chunk and not start % old.chunk_rows else None


def _traced(rows: Rows, span: range) -> _SourceRange | None:
    """The rows of an archive that this span shows unaltered, if there are such."""
    if isinstance(rows, ArchiveRows):
        return _SourceRange(rows, span)
    if isinstance(rows, Subset):
        chosen = rows.chosen[span.start : span.stop]
        is_run = chosen.step == 1 if isinstance(chosen, range) else (np.diff(chosen) == 1).all()
        if is_run:
            return _traced(rows.source, range(chosen[0], chosen[-1] + 1))
    if isinstance(rows, Joined):
        owner = int(rows.starts.searchsorted(span.start, "right")) - 1
        part, first = rows.inputs[owner], int(rows.starts[owner])
        if span.stop - first <= len(part) and part.dtype == rows.dtype:
            return _traced(part, range(span.start - first, span.stop - first))
    return None
