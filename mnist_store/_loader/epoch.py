"""One pass over the data: an order and a schedule joined to rows, with read-ahead."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from mnist_store._base.threads import ahead, each
from mnist_store._disk.paths import is_url
from mnist_store._loader.batch import Batch, batch_of
from mnist_store._loader.order import Order
from mnist_store._loader.recipe import Recipe
from mnist_store._loader.schedule import Schedule
from mnist_store._rows.base import Array, Indices, Rows, origins, owned, stored
from mnist_store._rows.chunked import expect_pass
from mnist_store._rows.composition import subset
from mnist_store._rows.memory import ArrayRows
from mnist_store._table.table import IMAGES, LABELS, Table
from mnist_store._transforms.labels import widened
from mnist_store._transforms.permutation import derive
from mnist_store._transforms.user import functions_in

_STAGE_BYTES = 4 * 2**20
_MOST_STAGE_BYTES = 48 * 2**20
_MOST_STAGE_ROWS = 2**16
_STEPS_AT_ONCE = 4096
# Two stages are held while reading ahead. Above this size that would cost too much memory.
_AHEAD_BYTES = 128 * 2**20
# Fields do not count towards the size of a window. What exceeds this is read for each batch.
_MOST_FIELD_BYTES = 96 * 2**20
# Rows up to this size, as labels are, cost less to take once a stage than once a batch.
_SMALL_ROW_BYTES = 16


class _Plan(NamedTuple):
    positions: Indices
    indices: Indices


class _Stage(NamedTuple):
    """The rows for several steps, read together."""

    positions: Indices
    indices: Indices
    columns: dict[str, Rows]

    @property
    def labels(self) -> Array | None:
        """The stage's labels, if they are already one array of the type that batches have."""
        labels = self.columns[LABELS].array if LABELS in self.columns else None
        return labels if labels is None or widened(labels[:0]).dtype == labels.dtype else None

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
    """With the recipe's pictures as its images."""
    recipes: list[Recipe]
    has_views: bool
    order: Order
    schedule: Schedule
    seed: int
    number: int
    with_indices: bool
    fields: tuple[str, ...] | None

    def batches(self, worker: int = 0, workers: int = 1) -> Iterator[Any]:
        """The batch of every step, or of every `workers`-th step."""
        steps = range(worker, self.schedule.steps, workers)
        parts: list[_Stage] = []  # of a step that lies across the edge of a stage
        for stage in self._stages(steps):
            start, count = 0, len(stage.indices)
            if parts:
                missing = self.schedule.size(steps[0]) - sum(len(part.indices) for part in parts)
                start = min(missing, count)
                parts.append(stage.copied(0, start))
                if missing > count:
                    continue
                size = self.schedule.size(steps[0])
                yield from self._batches(steps[:1], _joined(parts), [0, size])
                steps, parts = steps[1:], []
            while edges := self.schedule.edges(steps[:_STEPS_AT_ONCE], start, count):
                yield from self._batches(steps, stage, edges)
                steps, start = steps[len(edges) - 1 :], edges[-1]
            if start < count:
                parts.append(stage.copied(start, count))
            del stage  # or it would stay in memory while the one after next is read

    def _stages(self, steps: range) -> Iterator[_Stage]:
        if not steps:
            return
        expect_pass([*self.table.columns.values()], len(self.table), self.order.is_scattered)
        row_bytes = max(32, *(rows.row_bytes for rows in stored(*self.table.columns.values())))
        step_bytes = row_bytes * self.schedule.batch_size
        # Rows that are not copied cost nothing to stage. Otherwise the first batch should come
        # soon.
        first_bytes = _MOST_STAGE_BYTES if self.table.images.is_in_memory() else _STAGE_BYTES
        most_bytes = _MOST_STAGE_BYTES if self.order.is_scattered else first_bytes

        def positions_in(nbytes: int) -> int:
            """How much of the order a stage covers, with the rows of other workers and ranks."""
            count = min(nbytes // step_bytes, _MOST_STAGE_ROWS // self.schedule.batch_size)
            return max(1, count) * steps.step * self.schedule.stride

        first = positions_in(first_bytes)
        plans = self._plans(steps, first, positions_in(most_bytes))

        def while_waiting() -> Iterator[_Plan]:
            while self._must_wait() and (plan := next(plans, None)) is not None:
                yield plan

        longest = len(self.order.stretch(0, first)) // (self.schedule.world_size * steps.step)
        for plan in plans:
            if longest * row_bytes <= _AHEAD_BYTES and self._must_wait():
                yield from ahead(self._stage, chain([plan], while_waiting()))
            else:
                yield self._stage(plan)

    def _must_wait(self) -> bool:
        """Whether a stage will wait for its images. If not, reading ahead only slows."""
        images = self.table.images
        is_warm = self.order.is_scattered and all(rows.seems_warm() for rows in stored(images))
        return not (is_warm or images.is_in_memory())

    def _plans(self, steps: range, wanted: int, most: int) -> Iterator[_Plan]:
        """Each stage's rows, worked out while the disk is busy with the stage before."""
        start = self.schedule.start
        while start < self.schedule.edge(self.schedule.steps):
            stretch = self.order.stretch(start, wanted)
            positions = self.schedule.positions(steps, stretch)
            if len(positions):
                yield _Plan(positions, self.order.rows(positions))
            start, wanted = stretch.stop, min(2 * wanted, most)

    @cached_property
    def _is_remote(self) -> bool:
        return any(map(is_url, origins(self.table.images)))

    def _stage(self, plan: _Plan) -> _Stage:
        positions, indices = plan
        columns = dict(self.table.columns)
        too_wide = self._fields_too_wide(len(indices))

        def stage(name: str) -> None:
            rows = columns[name]
            is_ready = rows.is_in_memory() or (self.order.is_scattered and rows.warm(indices))
            is_read_later = is_ready or name in too_wide
            columns[name] = subset(rows, indices) if is_read_later else rows.stage(indices)

        each(stage, list(columns), len(columns) if self._is_remote else 1)  # to wait only once
        for name, rows in self.table.columns.items():
            is_small = name != IMAGES and rows.widest_row_bytes <= _SMALL_ROW_BYTES
            if is_small and not functions_in(rows):  # this may not be the user's thread
                values = columns[name].span(0, len(indices))
                columns[name] = ArrayRows(widened(values) if name == LABELS else values)
        return _Stage(positions, indices, columns)

    def _fields_too_wide(self, count: int) -> set[str]:
        """The fields that do not fit into a stage of `count` rows. The narrowest go in first."""
        widths = {name: rows.widest_row_bytes for name, rows in self.table.fields.items()}
        names = sorted(widths, key=widths.__getitem__)
        totals = accumulate(widths[name] * count for name in names)
        fitting = sum(total <= _MOST_FIELD_BYTES for total in totals)
        return set(names[fitting:])

    def _field(self, rows: Rows, start: int, stop: int) -> Array:
        if self.order.is_scattered or rows.is_in_memory():
            return owned(rows.span(start, stop))
        return owned(rows.gather(np.arange(start, stop)))  # which leaves no pages mapped

    def _batches(self, steps: range, stage: _Stage, edges: list[int]) -> Iterator[Any]:
        key, columns = derive(self.seed, self.number, "augment"), stage.columns
        keys = [derive(key, "view", n) if n else key for n in range(len(self.recipes))]
        views = list(zip(self.recipes, keys, strict=True))
        made = [recipe.images(columns[IMAGES], stage.positions, edges, k) for recipe, k in views]
        all_labels, first = stage.labels, self.recipes[0]
        is_plain = not (self.has_views or first.mixers or first.masks or first.function)
        if is_plain and all_labels is not None and not self.with_indices and self.fields is None:
            # The usual batch. A few microseconds of Python for each would be a tenth of its cost.
            labels_of = (all_labels[start:stop].copy() for start, stop in pairwise(edges))
            yield from map(Batch._make, zip(made[0], labels_of, strict=True))
            return
        for step, (start, stop), *pictures in zip(steps, pairwise(edges), *made, strict=False):
            images, labels, indices, fields = pictures[0], None, None, None
            if all_labels is not None:
                labels = all_labels[start:stop].copy()
            elif LABELS in columns:
                labels = owned(widened(columns[LABELS].span(start, stop)))
            if self.with_indices:
                indices = stage.indices[start:stop].copy()
            if self.fields is not None:
                fields = {name: self._field(columns[name], start, stop) for name in self.fields}
            if not is_plain:
                positions = stage.positions[start:stop]
                labels = self._moved(LABELS, labels, positions, views)
                if fields:
                    fields = {
                        name: self._moved(name, values, positions, views)
                        for name, values in fields.items()
                    }
                pictures[0], labels = first.mixed(images, labels, positions, key)
                images = self._finished(pictures, step)
            yield batch_of(images, labels, indices, fields)

    def _moved(self, name: str, values: Any, positions: Indices, views: list[Any]) -> Any:
        """A mask comes once for each view, as the images do."""
        moved = tuple(recipe.moved(name, values, positions, key) for recipe, key in views)
        is_mask = any(name in recipe.masks for recipe in self.recipes)
        return moved if self.has_views and is_mask else moved[0]

    def key_of(self, step: int) -> int:
        """For the draws of a user's function. A resumed epoch has the same for the same batch."""
        return derive(self.seed, self.number, self.schedule.edge(step), self.schedule.rank)

    def _finished(self, views: list[Array], step: int) -> Any:
        key = self.key_of(step)
        finished = tuple(
            recipe.finished(images, derive(key, n) if n else key)
            for n, (recipe, images) in enumerate(zip(self.recipes, views, strict=True))
        )
        return finished if self.has_views else finished[0]
