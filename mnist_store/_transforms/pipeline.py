"""From stored rows to a batch in one pass: gather, augment, convert and lay out."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from mnist_store import _kernel
from mnist_store._base.quickest import Quickest
from mnist_store._base.threads import cores
from mnist_store._rows.base import Array, Indices, Rows, as_indices, owned
from mnist_store._rows.recycler import Recycler
from mnist_store._rows.views import Subset, Transformed
from mnist_store._transforms.primitives import Primitive
from mnist_store._transforms.steps import PictureForm, Step, Uniform, drawn
from mnist_store._transforms.views import ChannelsFirst, Closing, Normalize

_NOTHING = b""
# Starting a thread pays from this much of a result on. Much more would not stay in the CPU's cache.
_LEAST_BYTES_A_THREAD = 2**22
_LEAST_THREADED_BYTES = _LEAST_BYTES_A_THREAD // 8
_GROUP_BYTES_A_THREAD = 6 * 2**20
_LONE_GROUP_BYTES = 2**21
_PLAIN_VALUES = 2**18

# One pool for all pipelines, so that idle ones hold nothing.
_memory = Recycler()


def peeled(images: Rows, channel_axis: int | None) -> tuple[Rows, int | None, list[Any]]:
    """The pictures under the closing views, the axis of their channels, and those views."""
    closing: list[Any] = []
    while isinstance(images, Transformed) and isinstance(images.function, Closing):
        closing.insert(0, images.function)
        images, channel_axis = images.source, images.function.channel_axis
    return images, channel_axis, closing


class Pipeline:
    """Steps and then closing views, for pictures of one shape and type. Threads may share it."""

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        channel_axis: int | None,
        steps: Sequence[Step],
        closing: Sequence[Any],
    ) -> None:
        self.steps, self._closing, self._shape, self._axis = steps, closing, shape, channel_axis
        channels = 1 if channel_axis is None else shape[channel_axis]
        sides = tuple(size for axis, size in enumerate(shape) if axis != channel_axis)
        if steps and (len(sides) != 2 or not math.prod(shape)):
            remedy = " Open flat rows with shape=." if len(shape) == 1 else ""
            raise ValueError(
                f"{steps[0]} needs pictures with a height and a width, and these rows have shape "
                f"{shape}.{remedy}"
            )
        height, width = sides if steps else (1, math.prod(sides))
        self._given = PictureForm(height, width, channels, dtype)
        # A trial draw raises now if a step cannot work.
        primitives = self.draw(np.zeros(1, np.int64), [0] * len(steps))
        self.draws_each = sum(
            p.draws.shape[1] + getattr(p.table, "size", 0) // 64 for p in primitives
        )
        self.moves_pixels = any(primitive.moves_pixels for primitive in primitives)
        self._made = self._given.after(primitives[-1]) if primitives else self._given
        self.channel_axis = 2 if channel_axis is None and self._made.channels > 1 else channel_axis
        if self.channel_axis != channel_axis:
            self._closing = closing = _with_channels_last(closing)
        self.picture_shape = self._shaped(self._made.size) if steps else shape
        empty = self._closed(np.empty((0, *self.picture_shape), dtype))
        self.row_shape, self.dtype = empty.shape[1:], empty.dtype
        self.row_bytes = math.prod(self.row_shape) * self.dtype.itemsize

        scalings = [view for view in closing if isinstance(view, Normalize)]
        sizes = [self._given.size, *(made.size for made in primitives)] if steps else [(1, 1)]
        self.is_compiled = bool(
            _kernel.native is not None
            and dtype == np.uint8
            and len(scalings) <= 1
            and 0 < channels <= _kernel.MOST_CHANNELS
            and len(primitives) <= _kernel.MOST_STEPS
            and max(map(max, sizes)) <= _kernel.MOST_SIDE
            and math.prod(shape)
        )
        is_moved = any(isinstance(view, ChannelsFirst) for view in closing)
        self._planes = (channel_axis == 0, channel_axis == 0 or is_moved)
        self._scaling: list[Any] = [_NOTHING] * 2
        for view in scalings:
            self._scaling = [
                np.resize(np.array(values, np.float32), self._made.channels)
                for values in (view.mean, view.std)
            ]
        # Without steps the work waits for memory. On some CPUs a second core only adds traffic.
        self._threading = Quickest([True] if steps else [True, False])

    def without_closing(self) -> "Pipeline":
        return Pipeline(self._shape, self._given.dtype, self._axis, self.steps, [])

    def draw(self, positions: Indices, keys: Sequence[int]) -> list[Primitive]:
        """Each step's draws for the images at these positions."""
        draws = [Uniform(positions, key) for key in keys]
        return drawn(zip(self.steps, draws, strict=True), self._given) if draws else []

    def moved(self, masks: Array, primitives: Sequence[Primitive]) -> Array:
        """Arrays whose rows begin with the pictures' height and width, moved as those were."""
        planes = np.moveaxis(masks.reshape(*masks.shape[:3], -1), 3, 1)
        for primitive in primitives:
            if primitive.moves_pixels:
                planes = primitive.moved(planes)
        shape = (len(masks), *planes.shape[2:], *masks.shape[3:])
        return owned(np.moveaxis(planes, 1, 3).reshape(shape))

    def batches(
        self, rows: Rows, edges: Sequence[int], primitives: Sequence[Primitive]
    ) -> Iterator[Array]:
        """A batch between each edge and the next. The draws are for all of their rows."""
        if not self.is_compiled:
            for start, stop in pairwise(edges):
                yield self.run_plain(rows.span(start, stop), primitives, start - edges[0])
            return
        nbytes = (edges[-1] - edges[0]) * self.row_bytes
        is_threaded = nbytes > _LEAST_THREADED_BYTES and self._threading.choose()
        threads = cores() if is_threaded else 1
        group_bytes = threads * _GROUP_BYTES_A_THREAD if threads > 1 else _LONE_GROUP_BYTES
        in_place, seconds = _in_place(rows, edges[0], edges[-1]), 0.0
        for group in runs(edges, group_bytes // self.row_bytes):
            first, stop = group[0] - edges[0], group[-1] - edges[0]
            if in_place is None:
                sources, indices = _copied(rows, group[0], group[-1])
            else:
                sources, indices = in_place[0], in_place[1][first:stop]
            began = time.perf_counter()
            made = self._compiled(sources, indices, group, primitives, first, threads)
            seconds += time.perf_counter() - began
            if group[-1] == edges[-1] and nbytes > _LEAST_BYTES_A_THREAD:
                self._threading.note(is_threaded, seconds / nbytes)
            del sources  # a copy is not held while its batches are in use
            made.reverse()
            while made:
                yield made.pop()

    def _compiled(
        self,
        sources: Any,
        indices: Indices,
        edges: Sequence[int],
        primitives: Sequence[Primitive],
        first: int,
        threads: int,
    ) -> list[Array]:
        """Threads end before any batch is handed out, so none competes with a model."""
        made: list[Array] = []
        for size, alike in groupby([stop - start for start, stop in pairwise(edges)]):
            made += _memory.arrays(len(list(alike)), (size, *self.row_shape), self.dtype)
        steps = tuple([primitive.cut(first, len(indices)).compiled() for primitive in primitives])
        threads = min(
            threads, 1 + len(indices) * self.row_bytes * (1 + len(steps)) // _LEAST_BYTES_A_THREAD
        )
        _kernel.native.run(
            sources,
            indices,
            tuple(made),
            self._given[:3],
            self._planes,
            steps,
            *self._scaling,
            threads,
        )
        return made

    def run_plain(self, batch: Array, primitives: Sequence[Primitive], first: int = 0) -> Array:
        """In NumPy, and in pieces, because a step's temporaries are many times its pictures."""
        step = max(1, _PLAIN_VALUES // max(1, math.prod(self._shape), math.prod(self.row_shape)))
        if not primitives or len(batch) <= step:
            return self._plain_piece(batch, primitives, first)
        result = np.empty((len(batch), *self.row_shape), self.dtype)
        for start in range(0, len(batch), step):
            piece = batch[start : start + step]
            result[start : start + step] = self._plain_piece(piece, primitives, first + start)
        return result

    def _plain_piece(self, batch: Array, primitives: Sequence[Primitive], first: int) -> Array:
        if primitives and len(batch):
            planes = ChannelsFirst(self._axis)(batch)
            for primitive in primitives:
                planes = primitive.cut(first, len(batch))(planes)
            axis = self.channel_axis
            batch = planes[:, 0] if axis is None else np.moveaxis(planes, 1, axis + 1)
        elif primitives:
            batch = np.empty((0, *self.picture_shape), batch.dtype)
        return owned(self._closed(batch))

    def run(self, rows: Rows, primitives: Sequence[Primitive]) -> Array:
        """All the rows as one batch."""
        if not self.is_compiled:
            return self.run_plain(rows.span(0, len(rows)), primitives)
        edges = 0, len(rows)
        in_place = _in_place(rows, *edges)
        if in_place and not rows.is_in_memory():
            rows.warm(np.arange(len(rows)))  # or each row would wait for the disk in turn
        threads = (
            cores() if primitives and len(rows) * self.row_bytes > _LEAST_THREADED_BYTES else 1
        )
        sources, indices = in_place or _copied(rows, *edges)
        (batch,) = self._compiled(sources, indices, edges, primitives, 0, threads)
        return batch

    def _shaped(self, size: tuple[int, int]) -> tuple[int, ...]:
        axis, channels = self.channel_axis, self._made.channels
        return size if axis is None else (*size[:axis], channels, *size[axis:])

    def _closed(self, batch: Array) -> Array:
        for view in self._closing:
            batch = view(batch)
        return batch


def _with_channels_last(closing: Sequence[Any]) -> list[Any]:
    """Views that were made for pictures with no axis for channels, after a step has added one."""
    return [
        replace(view, channel_axis=2) if view.channel_axis is None else view for view in closing
    ]


def runs(edges: Sequence[int], most_rows: int) -> Iterator[Sequence[int]]:
    """The edges in runs of whole batches: at least one, and else up to about so many rows."""
    count = max(1, most_rows // max(1, edges[1] - edges[0]))
    return (edges[first : first + count + 1] for first in range(0, len(edges) - 1, count))


def _in_place(rows: Rows, start: int, stop: int) -> tuple[Any, Indices] | None:
    """Where the compiled path finds these rows, if it can without a copy."""
    whole, chosen = (rows.source, rows.chosen) if isinstance(rows, Subset) else (rows, range(stop))
    if (sources := whole.sources()) is None:
        return None
    return sources, as_indices(chosen[start:stop])


def _copied(rows: Rows, start: int, stop: int) -> tuple[Any, Indices]:
    copy = np.ascontiguousarray(rows.span(start, stop))
    return _kernel.native.sources((copy,), rows.row_bytes), np.arange(stop - start)
