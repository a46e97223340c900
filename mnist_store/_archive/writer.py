"""Writing an archive's files: one task for each shard, and the root last."""

import json
import os
import pickle
from collections import deque
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mnist_store._archive import codecs, shard
from mnist_store._archive.layout import Layout, plan
from mnist_store._archive.manifest import FORMAT, METADATA, Manifest
from mnist_store._archive.shard import Seal
from mnist_store._base.progress import Advance, ignore
from mnist_store._base.threads import CORES, each
from mnist_store._dataset.dataset import Dataset
from mnist_store._ops.views import UserFunction
from mnist_store._rows.base import PIECE_BYTES, Array, Rows
from mnist_store._rows.memory import ArrayRows
from mnist_store._rows.sliceable import SliceableRows
from mnist_store._rows.views import Sliced
from mnist_store._storage.keyed import UNFINISHED, Request, Target

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

PLAN_KEY = f"plan{UNFINISHED}"
# A smaller job is redone faster than its leftovers are worth keeping.
_RESUMABLE_SHARDS = 8
_TASKS_IN_FLIGHT = 1024


class _Task(NamedTuple):
    layout: Layout
    shard: int


class Conversion:
    def __init__(
        self,
        splits: Mapping[str, Dataset],
        codec: str,
        chunk_rows: int | None,
        executor: "Executor | None",
    ) -> None:
        self._splits, self._executor = splits, executor
        if codec not in codecs.NAMES:
            raise ValueError(
                f"there is no codec {codec!r}. Choose one of {', '.join(codecs.NAMES)}."
            )
        self._sources = {
            plan(name, role, rows, codec, chunk_rows if role == "images" else None): rows
            for name, split in splits.items()
            for role, rows in split._arrays().items()
        }
        self._tasks = [
            _Task(layout, n) for layout in self._sources for n in range(layout.shard_count)
        ]
        self._plan = self._fingerprint()

    @property
    def is_resumable(self) -> bool:
        return self._plan is not None

    def _fingerprint(self) -> bytes | None:
        """Equal for two runs only if they write the same bytes. A user's function may change."""
        nodes = [rows for source in self._sources.values() for rows in source.walk()]
        if len(self._tasks) < _RESUMABLE_SHARDS or not all(map(_is_repeatable, nodes)):
            return None
        # Stored rows pickle as a path and a version, and views as their settings.
        return shard.digest(pickle.dumps((FORMAT, self._sources))).encode()

    def write(self, target: Target, advance: Advance) -> None:
        seals = self._resume(target)
        advance(sum(self._nbytes(task) for task in seals))
        tasks = [task for task in self._tasks if task not in seals]
        if self._executor is None:

            def run(task: _Task) -> None:
                seals[task] = write_shard(target, *task, self._rows(task), advance)

            # One more thread than cores keeps them busy while a shard is flushed to disk.
            each(run, sorted(tasks, key=self._nbytes, reverse=True), CORES + 1)
        else:
            for task, seal in self._distribute(self._executor, target, tasks):
                seals[task] = seal
                advance(self._nbytes(task))

        root = Manifest(
            os.urandom(16).hex(),
            {name: split._traits for name, split in self._splits.items()},
            {
                layout: [seals[_Task(layout, n)] for n in range(layout.shard_count)]
                for layout in self._sources
            },
        )
        inner = root.inner_metadata()
        each(lambda key: target.write(key, _as_json(inner[key])), list(inner), 8)
        self._check_and_sweep(target, seals)
        target.write(METADATA, _as_json(root.root()))

    def _resume(self, target: Target) -> dict[_Task, Seal]:
        """The shards that an interrupted run of this same job finished. All else is removed."""
        sizes = target.sizes()
        if (
            self._plan is None
            or PLAN_KEY not in sizes
            or target.read_metadata([PLAN_KEY]) != [self._plan]
        ):
            target.delete([key for key in sizes if key != PLAN_KEY])
            target.write(PLAN_KEY, self._plan or b"")
            return {}
        seals = {}
        for task in self._tasks:
            key, length = (
                task.layout.shard_key(task.shard),
                shard.tail_bytes(task.layout.chunks_per_shard),
            )
            if sizes.get(key, 0) > length:
                tail = target.read(Request(key, sizes[key] - length, sizes[key]))
                if tail and shard.is_tail(tail):
                    seals[task] = Seal(sizes[key], shard.digest(tail))
        return seals

    def _check_and_sweep(self, target: Target, seals: dict[_Task, Seal]) -> None:
        sizes = target.sizes()
        for task, seal in seals.items():
            key = task.layout.shard_key(task.shard)
            if sizes.get(key) != seal.size:
                raise OSError(
                    f"{target.where(key)} did not arrive as it was written. Check that all "
                    "workers see the same destination and nothing else writes there; run again."
                )
        target.delete([key for key in sizes if key.endswith(UNFINISHED)])

    def _rows(self, task: _Task) -> Rows:
        return Sliced(self._sources[task.layout], task.layout.rows_of(task.shard))

    def _nbytes(self, task: _Task) -> int:
        return len(task.layout.rows_of(task.shard)) * self._sources[task.layout].row_bytes

    def _distribute(
        self, executor: "Executor", target: Target, tasks: list[_Task]
    ) -> Iterator[tuple[_Task, Seal]]:
        pending: deque[tuple[_Task, Future[Seal]]] = deque()
        # Dask would answer a call that it has seen before from memory, without writing anything.
        run_id = os.urandom(8).hex()
        try:
            for task in tasks:
                rows, most = self._rows(task), _TASKS_IN_FLIGHT
                if any(type(node) in (ArrayRows, SliceableRows) for node in rows.walk()):
                    # Workers cannot reach a user's arrays, so each gets its own rows and no more.
                    rows, most = rows.stage(np.arange(len(rows))), 4 * CORES
                while len(pending) >= most:
                    yield _finish(pending)
                pending.append(
                    (task, executor.submit(_work, run_id, target, task.layout, task.shard, rows))
                )
            while pending:
                yield _finish(pending)
        finally:
            for future in [future for _, future in pending if not future.cancel()]:
                future.exception()


def _finish(pending: "deque[tuple[_Task, Future[Seal]]]") -> tuple[_Task, Seal]:
    seal = Seal(*pending[0][1].result())
    return pending.popleft()[0], seal


def _work(run_id: str, target: Target, layout: Layout, number: int, rows: Rows) -> Seal:
    return write_shard(target, layout, number, rows, ignore)


def _is_repeatable(rows: Rows) -> bool:
    return not isinstance(getattr(rows, "function", None), UserFunction) and bool(
        rows.inputs or rows.has_version
    )


def write_shard(target: Target, layout: Layout, number: int, rows: Rows, advance: Advance) -> Seal:
    def pieces() -> Iterator[Array]:
        step = layout.chunk_rows * max(1, rows.rows_in(PIECE_BYTES) // layout.chunk_rows)
        for piece in rows.pieces(step):
            stored = np.ascontiguousarray(piece, layout.stored_dtype).reshape(-1).view(np.uint8)
            whole = len(stored) - len(stored) % layout.chunk_bytes
            yield stored[:whole].reshape(-1, layout.chunk_bytes)
            if whole < len(stored):  # Zarr stores the last chunk at full size
                yield np.pad(stored[whole:], (0, -len(stored) % layout.chunk_bytes))[np.newaxis]
            advance(piece.nbytes)

    with target.create(layout.shard_key(number)) as file:
        return shard.write(file, pieces(), layout.chunks_per_shard, codecs.codec(layout.codec))


def _as_json(document: dict[str, Any]) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()
