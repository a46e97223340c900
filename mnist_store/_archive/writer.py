"""Writing an archive's files: one task for each shard, and the root last."""

import os
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, TypeAlias

import numpy as np

from mnist_store._archive import attributes, codecs, consolidated, manifest, shard
from mnist_store._archive.attributes import Attributes
from mnist_store._archive.manifest import FORMAT, METADATA, Manifest, Traits, inner_metadata
from mnist_store._archive.shard import ShardInfo
from mnist_store._archive.sharding import Sharding, plan
from mnist_store._base.errors import changed_error
from mnist_store._base.limits import MAX_CHUNK_BYTES, MAX_METADATA_BYTES
from mnist_store._base.progress import Advance, ignore
from mnist_store._base.text import byte_size
from mnist_store._base.threads import cores, each
from mnist_store._disk import atomic
from mnist_store._rows.base import PIECE_BYTES, Array, Rows, stored
from mnist_store._rows.composition import subset
from mnist_store._rows.mapped import SMALL_FILE_BYTES
from mnist_store._rows.memory import ArrayRows
from mnist_store._rows.sliceable import SliceableRows
from mnist_store._rows.user_memmap import MemmapRows
from mnist_store._storage.credentials import WithCredentials
from mnist_store._storage.documents import Documents
from mnist_store._storage.keyed import UNFINISHED, Folder, Request, StoredFile, Target
from mnist_store._table import cards
from mnist_store._table.table import IMAGES, Splits
from mnist_store._transforms.user import functions_in

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

PLAN_KEY = f"plan{UNFINISHED}"
# A smaller job is redone faster than its leftovers are worth keeping.
_RESUMABLE_SHARDS = 8
_TASKS_IN_FLIGHT = 1024
_FILES_AT_ONCE = 8
_LONGEST_NAME = 200
_USERS_ARRAYS = ArrayRows, MemmapRows, SliceableRows


class Task(NamedTuple):
    sharding: Sharding
    shard: int

    @property
    def key(self) -> str:
        return self.sharding.shard_key(self.shard)


ShardInfos: TypeAlias = dict[Task, ShardInfo]


class Draft(Folder):
    """A folder whose files are written in place. Publishing it flushes them all at once."""

    @contextmanager
    def create(self, key: str) -> Iterator[BinaryIO]:
        path = Path(self.location, key)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            yield file
            is_large = file.tell() > PIECE_BYTES
        if is_large:  # now, while other threads have work
            atomic.flush(path)


def planned(splits: Splits, codec: str, chunk_rows: int | None) -> dict[Sharding, Rows]:
    if codec not in codecs.NAMES:
        raise ValueError(f"there is no codec {codec!r}. Choose one of {', '.join(codecs.NAMES)}.")
    return {
        plan(split, column, rows, codec, chunk_rows if column == IMAGES else None): rows
        for split, table in splits.items()
        for column, rows in table.columns.items()
    }


class Conversion:
    def __init__(
        self,
        splits: Splits,
        sources: dict[Sharding, Rows],
        executor: "Executor | None" = None,
        carried: dict[str, StoredFile | bytes] | None = None,
        unrelated: Iterable[str] = (),
        documents: Documents | None = None,
    ) -> None:
        """`carried` are added files, by their new keys. `unrelated` goes into the manifest."""
        self.documents = documents or {}
        self.carried, self._unrelated = {**(carried or {}), **self.documents}, tuple(unrelated)
        self.record = manifest.Record()
        self.check_may_publish: Callable[[], None] = lambda: None
        self._splits, self._sources, self._executor = splits, sources, executor
        _check_keys([sharding.key for sharding in self._sources])
        self._tasks = [
            Task(sharding, n) for sharding in self._sources for n in range(sharding.shard_count)
        ]
        self._versions = self._source_versions()

    @property
    def is_resumable(self) -> bool:
        return self._plan is not None

    def folder_at(self, path: Path) -> Folder:
        """A later run, or another machine, must find each shard either whole or missing."""
        if self.is_resumable or self._executor:
            return Folder(str(path))
        return Draft(str(path))

    def _source_versions(self) -> dict[Rows, str | None]:
        return {rows: rows.version() for rows in dict.fromkeys(stored(*self._sources.values()))}

    @cached_property
    def _plan(self) -> bytes | None:
        """Equal for two runs only if they write the same bytes. A user's function may change."""
        if (
            len(self._tasks) < _RESUMABLE_SHARDS
            or functions_in(*self._sources.values())
            or not all(version or _is_small(rows) for rows, version in self._versions.items())
        ):
            return None
        # Stored rows pickle as a path, small arrays as their values, and views as their settings.
        return shard.digest(
            pickle.dumps((FORMAT, self._sources, [*self._versions.values()]))
        ).encode()

    def write(self, target: Target, advance: Advance) -> Manifest:
        shard_infos = self._resume(target)
        each(lambda key: target.copy_in(key, self.carried[key]), [*self.carried], _FILES_AT_ONCE)
        added = attributes.inherited(self._sources)
        # One more thread than cores keeps them busy while a file is flushed to disk.
        self._write_arrays(target, shard_infos, added, advance, cores() + 1)
        self._check_and_sweep(target, shard_infos)
        return self._write_root(target, shard_infos, added)

    def _write_arrays(
        self,
        target: Target,
        shard_infos: ShardInfos,
        added: Attributes,
        advance: Advance,
        threads: int,
    ) -> None:
        """Write the shards that `shard_infos` lacks, add them to it, and write the metadata."""
        advance(sum(map(self._nbytes, shard_infos)))
        tasks = [task for task in self._tasks if task not in shard_infos]

        def run(task: Task) -> None:
            shard_infos[task] = self._write_shard(target, task, advance)

        if self._executor is not None:
            for task, info in self._distribute(self._executor, target, tasks):
                shard_infos[task] = info
                advance(self._nbytes(task))
        waiting = sorted((t for t in tasks if t not in shard_infos), key=self._nbytes, reverse=True)
        # A user's function is called in the user's own thread.
        each(run, waiting, 1 if functions_in(*self._sources.values()) else threads)
        # Only now: an object store is written in plain view, and a missing shard reads as zeros.
        files = self._inner_files(added)
        threads = _FILES_AT_ONCE if target.is_remote else 1
        each(lambda key: target.write(key, files[key]), list(files), threads)

    def _inner_files(self, added: Attributes) -> dict[str, bytes]:
        metadata = inner_metadata(self._sources)
        return {key: attributes.encoded(key, metadata[key], added) for key in metadata}

    def _extra_metadata(self, target: Target) -> dict[str, bytes]:
        """The metadata files of the arrays and groups that others added."""
        return consolidated.metadata_files(target, self.carried)

    def _write_root(self, target: Target, shard_infos: ShardInfos, added: Attributes) -> Manifest:
        for rows, version in self._source_versions().items():
            if version != self._versions[rows]:
                raise changed_error(str(rows.origin))
        written = Manifest(
            os.urandom(16).hex(),
            {name: Traits(t.classes, t.channels) for name, t in self._splits.items()},
            {
                sharding: [shard_infos[Task(sharding, n)] for n in range(sharding.shard_count)]
                for sharding in self._sources
            },
            self._unrelated,
            self.record,
        )
        own = cards.merged(card for table in self._splits.values() for card in table.cards)
        root = attributes.encoded(METADATA, written.root(), {"": own})
        files = self._extra_metadata(target) | self._inner_files(added)
        root = consolidated.with_summary(root, files)
        _check_readable(root, target.where(METADATA))
        self.check_may_publish()
        target.write(METADATA, root)
        return written

    def _write_shard(self, target: Target, task: Task, advance: Advance) -> ShardInfo:
        return write_shard(target, *task, self._rows(task), advance)

    def _resume(self, target: Target) -> ShardInfos:
        """The shards that an interrupted run of this same job finished. All else is removed."""
        sizes = target.sizes()
        has_plans = PLAN_KEY in sizes and self._plan is not None
        is_same_job = has_plans and target.read_metadata([PLAN_KEY]) == [self._plan]
        if not is_same_job:
            target.delete([key for key in sizes if key != PLAN_KEY])
            # In an object store, the plan also marks an unfinished job's files as ours.
            if self._plan or target.is_remote:
                target.write(PLAN_KEY, self._plan or b"")
            return {}
        shard_infos = {}
        for task in self._tasks:
            key, length = task.key, shard.tail_bytes(task.sharding.chunks_per_shard)
            if sizes.get(key, 0) > length:
                tail = target.read(Request(key, sizes[key] - length, sizes[key]))
                if tail and shard.is_tail(tail):
                    shard_infos[task] = ShardInfo(sizes[key], shard.digest(tail))
        return shard_infos

    def _check_and_sweep(self, target: Target, shard_infos: ShardInfos) -> None:
        sizes = target.sizes()
        for task, info in shard_infos.items():
            if sizes.get(task.key) != info.size:
                raise OSError(
                    f"{target.where(task.key)} did not arrive as it was written. Check that all "
                    "workers see the same destination and nothing else writes there; run again."
                )
        if unfinished := [key for key in sizes if key.endswith(UNFINISHED)]:
            target.delete(unfinished)

    def _rows(self, task: Task) -> Rows:
        return subset(self._sources[task.sharding], task.sharding.rows_of(task.shard))

    def _nbytes(self, task: Task) -> int:
        return len(task.sharding.rows_of(task.shard)) * self._sources[task.sharding].row_bytes

    def _distribute(
        self, executor: "Executor", target: Target, tasks: list[Task]
    ) -> Iterator[tuple[Task, ShardInfo]]:
        pending: deque[tuple[Task, Rows, Future[ShardInfo]]] = deque()

        def submit(task: Task, rows: Rows) -> "Future[ShardInfo]":
            # Dask would answer a call that it has seen before from memory, and write nothing.
            job = WithCredentials((target, rows))
            return executor.submit(_work, os.urandom(8).hex(), job, *task)

        def oldest() -> tuple[Task, ShardInfo]:
            task, rows, future = pending[0]
            # Dask raises this for a finished task whose worker dies as the result is fetched.
            if isinstance(future.exception(), ValueError):
                pending[0] = (task, rows, submit(task, rows))
            info = ShardInfo(*pending[0][2].result())
            pending.popleft()
            return task, info

        try:
            for task in tasks:
                rows, most = self._rows(task), _TASKS_IN_FLIGHT
                if any(type(node) in _USERS_ARRAYS for node in rows.walk()):
                    # Workers cannot reach a user's arrays, so each gets its own rows and no more.
                    rows, most = _detached(rows), 4 * cores()
                while len(pending) >= most:
                    yield oldest()
                pending.append((task, rows, submit(task, rows)))
            while pending:
                yield oldest()
        finally:
            running = [future for _, _, future in pending if not future.cancel()]
            for future in running:
                future.exception()  # waits for it


def _check_readable(root: bytes, where: str) -> None:
    """Never publish a root that our own reader would refuse."""
    if len(root) > MAX_METADATA_BYTES:
        raise ValueError(
            f"the class names and attributes would take {byte_size(len(root))}, and the limit is "
            f"{byte_size(MAX_METADATA_BYTES)}. Keep long texts in a field."
        )
    manifest.parse(manifest.load_json(root, where), where)


def _work(
    call_id: str, job: WithCredentials[tuple[Target, Rows]], sharding: Sharding, number: int
) -> ShardInfo:
    target, rows = job.value
    return write_shard(target, sharding, number, rows, ignore)


def _is_small(rows: Rows) -> bool:
    """Whether these are labels or the like in memory, whose values are cheap to hash."""
    return type(rows) is ArrayRows and (rows.is_text or rows.row_bytes <= 32)


def _detached(rows: Rows) -> Rows:
    """The rows in memory: as they are stored, unless that is far larger than what they become."""
    indices = np.arange(len(rows))
    shrinks = rows.widest_row_bytes > 4 * rows.row_bytes
    return ArrayRows(rows.gather(indices)) if shrinks else rows.stage(indices)


def _check_keys(keys: list[str]) -> None:
    seen: set[str] = set()
    for key in keys:
        if key.casefold() in seen or len(key.partition("/")[2]) > _LONGEST_NAME:
            raise ValueError(
                f"the field {key!r} cannot have a folder: its name is too long, or differs from "
                "another only in case. Rename it with with_fields()."
            )
        seen.add(key.casefold())


def write_shard(
    target: Target, sharding: Sharding, number: int, rows: Rows, advance: Advance
) -> ShardInfo:
    with target.create(sharding.shard_key(number)) as file:
        return shard.write(file, compressed(sharding, rows, advance), sharding.chunks_per_shard)


def compressed(sharding: Sharding, rows: Rows, advance: Advance) -> Iterator[Iterable[bytes]]:
    """The chunks of these rows, a few megabytes at a time."""
    is_small = sharding.dtype == "uint8" and rows.row_bytes <= 32 * 32
    compress, chunk_rows = codecs.codec(sharding.codec, is_small).compress, sharding.chunk_rows
    # Few shards would leave cores idle, at the latest when the shorter ones are done.
    threads = max(1, min(cores(), 2 * cores() // sharding.shard_count))
    if functions_in(rows):  # then no other shard is being written
        threads = cores()
    step = chunk_rows * max(1, rows.rows_in(PIECE_BYTES) // chunk_rows)
    pieces = rows.pieces(step)
    if rows.array is not None and sharding.shape[0] * rows.row_bytes <= SMALL_FILE_BYTES:
        pieces = (rows.span(first, first + step) for first in range(0, len(rows), step))  # no copy
    for piece in pieces:
        chunks = _text_chunks(sharding, piece) if rows.is_text else _chunks(sharding, piece)
        yield compress(list(chunks), threads)
        advance(len(piece) * rows.row_bytes)


def _chunks(sharding: Sharding, piece: Array) -> Iterator[Array]:
    values = np.ascontiguousarray(piece, sharding.stored_dtype).reshape(-1).view(np.uint8)
    size = sharding.chunk_bytes.start
    whole = len(values) - len(values) % size
    yield from values[:whole].reshape(-1, size)
    if whole < len(values):  # Zarr stores the last chunk at full size
        yield np.pad(values[whole:], (0, -len(values) % size))


def _text_chunks(sharding: Sharding, piece: Array) -> Iterator[bytes]:
    for first in range(0, len(piece), sharding.chunk_rows):
        chunk = shard.pack_texts(piece[first : first + sharding.chunk_rows], sharding.chunk_rows)
        if len(chunk) not in sharding.chunk_bytes:
            raise ValueError(
                f"{sharding.chunk_rows:,} texts of {sharding.key} hold more than "
                f"{byte_size(MAX_CHUNK_BYTES)}. Shorten them, or remove the field."
            )
        yield chunk
