"""One pass over the data: an order and a schedule joined to rows, with read-ahead."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mnist_store._base.threads import ahead
from mnist_store._loader.batch import batch_of
from mnist_store._loader.order import Order
from mnist_store._loader.schedule import Schedule
from mnist_store._ops.labels import widened
from mnist_store._ops.shuffling import derive
from mnist_store._rows.base import Array, Indices, Rows, owned, stored
from mnist_store._rows.composing import subset
from mnist_store._rows.memory import ArrayRows
from mnist_store._table.table import IMAGES, LABELS, Table

Augment: TypeAlias = Callable[[Array, "np.random.Generator"], Any]

_STAGE_BYTES = 4 * 2**20
# Two stages are held while reading ahead. Above this size that would cost too much memory.
_AHEAD_BYTES = 128 * 2**20
# Rows up to this size, as labels are, cost less to take once a stage than once a batch.
_SMALL_ROW_BYTES = 16


class _Stage(NamedTuple):
    """The rows for several steps, read together."""

    positions: Indices
    indices: Indices
    columns: dict[str, Rows]

    def copied(self, start: int, stop: int) -> "_Stage":
        columns: dict[str, Rows] = {
            key: ArrayRows(rows.span(start, stop).copy()) for key, rows in self.columns.items()
        }
        return _Stage(self.positions[start:stop].copy(), self.indices[start:stop].copy(), columns)


def _joined(parts: list[_Stage]) -> _Stage:
    columns: dict[str, Rows] = {
        key: ArrayRows(
            np.concatenate([part.columns[key].span(0, len(part.indices)) for part in parts])
        )
        for key in parts[0].columns
    }
    positions = np.concatenate([part.positions for part in parts])
    return _Stage(positions, np.concatenate([part.indices for part in parts]), columns)


@dataclass(frozen=True)
class Epoch:
    table: Table
    order: Order
    schedule: Schedule
    seed: int
    number: int
    augment: Augment | None
    with_indices: bool
    fields: tuple[str, ...] | None

    def batches(self, worker: int = 0, workers: int = 1) -> Iterator[Any]:
        """The batch of every step, or of every `workers`-th step."""
        steps = range(worker, self.schedule.steps, workers)
        waiting = iter(steps)
        step = next(waiting, None)
        parts: list[_Stage] = []
        for stage in self._stages(steps):
            start, count = 0, len(stage.indices)
            while step is not None and start < count:
                stop = start + self.schedule.size(step) - sum(len(part.indices) for part in parts)
                if parts or stop > count:  # the step lies across the edge of a stage
                    parts.append(stage.copied(start, min(stop, count)))
                    if stop > count:
                        break
                    whole, parts = _joined(parts), []
                    yield self._batch(step, whole, 0, len(whole.indices))
                else:
                    yield self._batch(step, stage, start, stop)
                start, step = stop, next(waiting, None)
            del stage  # or it would stay in memory while the one after next is read

    def _stages(self, steps: range) -> Iterator[_Stage]:
        row_bytes = max(32, *(rows.row_bytes for rows in stored(*self.table.columns.values())))
        steps_per_stage = max(1, _STAGE_BYTES // (row_bytes * self.schedule.batch_size))
        wanted = steps_per_stage * steps.step * self.schedule.stride
        plans = self._plans(steps, wanted)

        def while_far() -> Iterator[Indices]:
            """Once the images are at hand, as a small archive's soon are, a thread only slows."""
            while not self.table.images.is_at_hand() and (plan := next(plans, None)) is not None:
                yield plan

        if steps:
            longest = len(self.order.stretch(0, wanted)) // (self.schedule.world_size * steps.step)
            if longest * row_bytes <= _AHEAD_BYTES:
                yield from ahead(self._stage, while_far())
        yield from map(self._stage, plans)

    def _plans(self, steps: range, wanted: int) -> Iterator[Indices]:
        """The positions of each stage."""
        start = self.schedule.start
        while start < self.schedule.edge(self.schedule.steps):
            stretch = self.order.stretch(start, wanted)
            if len(positions := self.schedule.positions(steps, stretch)):
                yield positions
            start = stretch.stop

    def _stage(self, positions: Indices) -> _Stage:
        indices = self.order.rows(positions)
        columns = {}
        for name, rows in self.table.columns.items():
            is_near = rows.is_at_hand() or (self.order.is_scattered and rows.warm(indices))
            staged = subset(rows, indices) if is_near else rows.stage(indices)
            if name != IMAGES and rows.widest_row_bytes <= _SMALL_ROW_BYTES:
                staged = ArrayRows(staged.span(0, len(indices)))
            columns[name] = staged
        return _Stage(positions, indices, columns)

    def _batch(self, step: int, stage: _Stage, start: int, stop: int) -> Any:
        images, labels = owned(stage.columns[IMAGES].span(start, stop)), None
        if LABELS in stage.columns:
            labels = owned(widened(stage.columns[LABELS].span(start, stop)))
        if self.augment is not None:
            key = derive(self.seed, self.number, self.schedule.edge(step), self.schedule.rank)
            images = _checked(self.augment(images, np.random.default_rng(key)), images)
        indices = stage.indices[start:stop].copy() if self.with_indices else None
        fields = None
        if self.fields is not None:
            fields = {name: owned(stage.columns[name].span(start, stop)) for name in self.fields}
        return batch_of(images, labels, indices, fields)


def _checked(augmented: Any, given: Array) -> Array:
    images, count = np.asarray(augmented), len(given)
    if images.shape[:1] != (count,):
        found = "None" if augmented is None else f"shape {images.shape}"
        raise ValueError(f"augment must return the batch's {count} images, but returned {found}.")
    # Anything but the batch itself may be a buffer that the function fills again.
    return images if images is given else images.astype(images.dtype.newbyteorder("="), order="C")
