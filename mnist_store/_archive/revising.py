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

from mnist_store._archive import attributes, cargo, shard
from mnist_store._archive.manifest import METADATA, Manifest, Record, inner_metadata
from mnist_store._archive.reader import ArchiveRows
from mnist_store._archive.shard import Seal
from mnist_store._archive.sharding import Sharding, plan
from mnist_store._archive.writer import Conversion, compressed
from mnist_store._base.progress import Advance
from mnist_store._rows.base import Rows, stored
from mnist_store._rows.composing import subset
from mnist_store._rows.joined import Joined
from mnist_store._rows.views import Subset
from mnist_store._storage import atomic
from mnist_store._storage.keyed import Folder, Target
from mnist_store._table.table import Splits

_CHUNKS_AT_ONCE = 64


class _Stretch(NamedTuple):
    """Neighbouring rows of an array in an archive."""

    source: ArchiveRows
    rows: range


class Revision:
    def __init__(self, folder: Folder, root: Manifest, splits: Splits, absorbed: list[str]) -> None:
        """`absorbed` are the keys of arrays that others added, and that were opened as fields."""
        self._folder, self._root, self._are_here = folder, root, dict[ArchiveRows, bool]()
        self._sources = {
            self._plan(split, column, rows): rows
            for split, table in splits.items()
            for column, rows in table.columns.items()
        }
        self._nodes = ["", *splits, *(sharding.key for sharding in self._sources)]
        self._absorbed, self._kept = absorbed, self._others_files(absorbed)
        self._check_places()
        unrelated = cargo.lookalikes(self._unrelated_arrays(splits), splits)
        self._job = Conversion(splits, self._sources, unrelated=unrelated)

    def write(self, new: Path, record: Record, advance: Advance) -> None:
        self._job.record = record
        standing = attributes.read(self._folder, self._nodes)
        added = attributes.inherited(self._sources) | {k: v for k, v in standing.items() if v}
        new.mkdir()
        self._job.finish(Folder(str(new)), {}, self._write_shard, added, advance)
        for key in self._kept:
            self._keep(key, new / key)

    def _keep(self, key: str, path: Path) -> None:
        group = f"{key.rpartition('/')[0]}/"
        has_lost_members = any(array.startswith(group) for array in self._absorbed)
        try:
            if key.endswith("/"):
                path.mkdir(parents=True, exist_ok=True)
            elif has_lost_members and (fresh := cargo.without_stale_summary(self._folder, key)):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(fresh)
            elif not (has_lost_members and key.endswith("/.zmetadata")):
                atomic.link(self._folder.where(key), path)
        except (FileExistsError, NotADirectoryError):
            raise self._in_the_way(key) from None

    def _in_the_way(self, key: str) -> ValueError:
        return ValueError(
            f"{self._folder.where(key)} was added by another program, and this edit would replace "
            "or remove it. Move it out of the archive first."
        )

    def _unrelated_arrays(self, splits: Splits) -> dict[str, int]:
        """The lengths of those that describe no images. One that does must still be in step."""
        unrelated = {}
        for array, length in cargo.array_lengths(self._folder, self._kept).items():
            described = cargo.described_splits(array, length, self._root)
            if not described:
                unrelated[array] = length
            for split in described:
                if not any(cargo.keeps_rows(new, split, self._root) for new in splits.values()) or (
                    array.startswith(f"{split}/")
                    and not cargo.keeps_rows(splits[split], split, self._root)
                ):
                    raise ValueError(
                        f"{self._folder.where(array)} was added by another program, and has a row "
                        f"for each image of {split!r}. It is no field, so it cannot follow this "
                        "edit's rows. Move it out of the archive, or store it as numbers or texts "
                        f"inside {split!r}."
                    )
        return unrelated

    def _plan(self, split: str, column: str, rows: Rows) -> Sharding:
        """As a conversion would, with the settings that the old array was given."""
        read = [own.sharding for own in stored(rows) if isinstance(own, ArchiveRows)]
        namesakes = [own for own in self._root.arrays if own.column == column]
        namesakes.sort(key=lambda own: own.split != split)
        fresh = plan(split, column, rows, next(iter(self._root.arrays)).codec, None)
        for old in (*(own for own in read if own in self._root.arrays), *namesakes):
            if (old.shape[1:], old.dtype) != (fresh.shape[1:], fresh.dtype):
                continue
            if old.shape == fresh.shape or (old.shard_count > 1 and old.shard_rows < len(rows)):
                return replace(old, split=split, column=column, shape=rows.shape)
            if old.chunk_rows < old.shape[0]:  # or it was cut down to the few rows there were
                return plan(split, column, rows, old.codec, old.chunk_rows)
        return fresh

    def _others_files(self, absorbed: list[str]) -> list[str]:
        ours = {METADATA, *inner_metadata(self._root.arrays)}
        ours |= {own.shard_key(n) for own in self._root.arrays for n in range(own.shard_count)}
        keys = _entries(self._folder.location)
        return [key for key in keys if key not in ours and not cargo.is_part_of(key, absorbed)]

    def _check_places(self) -> None:
        """Others' arrays and groups need their names, and the split that they lie in."""
        nodes = {node.casefold() for node in self._nodes}
        for key in self._kept:
            *folders, name = key.casefold().split("/")
            if name not in (METADATA, ".zarray", ".zgroup"):
                continue
            split = key.partition("/")[0]
            if "/".join(folders) in nodes or (
                split in self._root.splits and folders[0] not in nodes
            ):
                raise self._in_the_way(key.rpartition("/")[0])

    def _write_shard(
        self, target: Target, sharding: Sharding, number: int, rows: Rows, advance: Advance
    ) -> Seal:
        key = sharding.shard_key(number)
        if found := self._unchanged(sharding, rows, range(len(rows))):
            old = found.source.sharding
            which = found.rows.start // old.shard_rows
            seal, old_key = found.source.seals[which], old.shard_key(which)
            is_same = (found.rows, sharding.shard_rows) == (old.rows_of(which), old.shard_rows)
            if is_same and self._folder.size(old_key) == seal.size:
                atomic.link(self._folder.where(old_key), Path(target.where(key)))
                advance(rows.nbytes)
                return seal
        with target.create(key) as file:
            chunks = self._chunks(sharding, rows, advance)
            return shard.write(file, chunks, sharding.chunks_per_shard)

    def _chunks(
        self, sharding: Sharding, rows: Rows, advance: Advance
    ) -> Iterator[Iterable[bytes]]:
        step = sharding.chunk_rows
        spans = [range(first, min(first + step, len(rows))) for first in range(0, len(rows), step)]
        pairs = [(span, self._unchanged(sharding, rows, span)) for span in spans]
        for _, group in groupby(pairs, lambda pair: id(pair[1].source) if pair[1] else None):
            run = list(group)
            part = subset(rows, range(run[0][0].start, run[-1][0].stop))
            if not (found := [own for _, own in run if own]):
                yield from compressed(sharding, part, advance)
                continue
            numbers = [own.rows.start // step for own in found]
            for first in range(0, len(numbers), _CHUNKS_AT_ONCE):
                yield found[0].source.stored_chunks(numbers[first : first + _CHUNKS_AT_ONCE])
            advance(part.nbytes)

    def _unchanged(self, sharding: Sharding, rows: Rows, span: range) -> _Stretch | None:
        """Where these rows lie in the old archive, if they are whole chunks of the same kind."""
        if (found := _traced(rows, span)) is None:
            return None
        old, (start, stop) = found.source.sharding, (found.rows.start, found.rows.stop)
        # Equal seals mean equal bytes, wherever the rows were opened from.
        if (is_here := self._are_here.get(found.source)) is None:
            is_here = self._are_here[found.source] = (
                self._root.arrays.get(old) == found.source.seals
            )
        is_alike = (old.codec, old.chunk_rows) == (sharding.codec, sharding.chunk_rows)
        is_whole = not start % old.chunk_rows and (
            stop == old.shape[0] or not stop % old.chunk_rows
        )
        return found if is_here and is_alike and is_whole else None


def _traced(rows: Rows, span: range) -> _Stretch | None:
    """The stretch of an archive that these rows show unaltered, if there is one."""
    if isinstance(rows, ArchiveRows):
        return _Stretch(rows, span)
    if isinstance(rows, Subset):
        own = rows.chosen[span.start : span.stop]
        if own.step == 1 if isinstance(own, range) else (np.diff(own) == 1).all():
            return _traced(rows.source, range(own[0], own[-1] + 1))
    if isinstance(rows, Joined):
        owner = int(rows.starts.searchsorted(span.start, "right")) - 1
        part, first = rows.inputs[owner], int(rows.starts[owner])
        if span.stop - first <= len(part) and part.dtype == rows.dtype:
            return _traced(part, range(span.start - first, span.stop - first))
    return None


def _entries(root: str) -> Iterator[str]:
    """The keys of all files and symbolic links, and with a closing slash, of empty folders."""

    def fail(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(root, onerror=fail):
        if not (folders or files):
            yield f"{Path(folder).relative_to(root).as_posix()}/"
        links = [name for name in folders if os.path.islink(os.path.join(folder, name))]
        for name in (*files, *links):
            yield Path(folder, name).relative_to(root).as_posix()
