"""One pass over the data: an order and a schedule joined to rows, with read-ahead."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mnist_store._base.threads import ahead
from mnist_store._loader.batch import Batch, IndexedBatch, widened
from mnist_store._loader.order import BlockOrder, Order, derive
from mnist_store._loader.schedule import Schedule
from mnist_store._rows.base import Array, Indices, Rows, owned, stored
from mnist_store._rows.views import Picked

Augment: TypeAlias = Callable[[Array, "np.random.Generator"], Any]

_STAGE_BYTES = 4 * 2**20
# Two windows are held while reading ahead. Above this size that would cost too much memory.
_AHEAD_BYTES = 128 * 2**20


class _Piece(NamedTuple):
    """A step's positions, or the part of them that lies in one window."""

    step: int
    positions: range
    ends_step: bool


class _Stage(NamedTuple):
    """The rows for several steps, read together."""

    pieces: list[_Piece]
    indices: Indices
    images: Rows
    labels: Rows | None


@dataclass(frozen=True)
class Epoch:
    images: Rows
    labels: Rows | None
    order: Order
    schedule: Schedule
    seed: int
    number: int
    augment: Augment | None
    with_indices: bool

    def batches(self, worker: int = 0, workers: int = 1) -> Iterator[Any]:
        """The batch of every step, or of every `workers`-th step."""
        row_bytes = max(32, *(rows.row_bytes for rows in stored(self.images, self.labels)))
        run = ahead
        if isinstance(self.order, BlockOrder) and self.schedule.length:
            window_rows = len(self.order.window(0)) // (self.schedule.world_size * workers)
            run = ahead if window_rows * row_bytes <= _AHEAD_BYTES else map  # type: ignore[assignment]

        steps_per_stage = max(1, _STAGE_BYTES // (row_bytes * self.schedule.batch_size))
        plans = self._plans(range(worker, self.schedule.steps, workers), steps_per_stage)
        parts: list[tuple[Any, ...]] = []
        # Once the images are at hand, as a small archive's soon are, a thread only slows things.
        slow_plans = iter(lambda: None if self.images.is_at_hand() else next(plans, None), None)
        for stage in chain(run(self._stage, slow_plans), map(self._stage, plans)):
            stop = 0
            for step, positions, ends_step in stage.pieces:
                start, stop = stop, stop + len(positions)
                parts.append(self._cut(stage, start, stop))
                if ends_step:
                    yield self._finish(step, parts)
                    parts = []
            del stage  # or it would stay in memory while the one after next is read

    def _plans(self, steps: range, steps_per_stage: int) -> Iterator[list[_Piece]]:
        if not isinstance(self.order, BlockOrder):
            for first in range(0, len(steps), steps_per_stage):
                chosen = steps[first : first + steps_per_stage]
                yield [_Piece(step, self.schedule.share(step), True) for step in chosen]
            return

        plan: list[_Piece] = []
        window = range(0)
        for step in steps:
            rest = self.schedule.share(step)
            while rest:
                if rest.start not in window:
                    if plan:
                        yield plan
                    plan, window = [], self.order.window(rest.start)
                inside = range(rest.start, min(rest.stop, window.stop), rest.step)
                rest = rest[len(inside) :]
                plan.append(_Piece(step, inside, not rest))
        if plan:
            yield plan

    def _stage(self, pieces: list[_Piece]) -> _Stage:
        ranges = [piece.positions for piece in pieces]
        positions = np.concatenate([np.arange(r.start, r.stop, r.step) for r in ranges])
        indices = self.order.rows(positions)
        labels = None if self.labels is None else self.labels.stage(indices)
        images = self.images
        staged = Picked(images, indices) if images.is_at_hand() else images.stage(indices)
        return _Stage(pieces, indices, staged, labels)

    def _cut(self, stage: _Stage, start: int, stop: int) -> tuple[Any, ...]:
        images = owned(stage.images.span(start, stop))
        labels = None if stage.labels is None else owned(widened(stage.labels.span(start, stop)))
        return images, labels, stage.indices[start:stop].copy() if self.with_indices else None

    def _finish(self, step: int, parts: list[tuple[Any, ...]]) -> Batch | IndexedBatch:
        images, labels, indices = parts[0] if len(parts) == 1 else map(_join, *parts)
        if self.augment is not None:
            key = derive(self.seed, self.number, self.schedule.edge(step), self.schedule.rank)
            images = _checked(self.augment(images, np.random.default_rng(key)), images)
        return IndexedBatch(images, labels, indices) if self.with_indices else Batch(images, labels)


def _join(*parts: Any) -> Any:
    return None if parts[0] is None else np.concatenate(parts)


def _checked(augmented: Any, given: Array) -> Array:
    images, count = np.asarray(augmented), len(given)
    if images.shape[:1] != (count,):
        found = "None" if augmented is None else f"shape {images.shape}"
        raise ValueError(f"augment must return the batch's {count} images, but returned {found}.")
    # Anything but the batch itself may be a buffer that the function fills again.
    return images if images is given else images.astype(images.dtype.newbyteorder("="), order="C")
