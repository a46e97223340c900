"""Rows that are made from other rows, lazily."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mnist_store._rows.base import Array, Indices, Rows


class Sliced(Rows):
    """Evenly spaced rows. It takes no memory, however many they are."""

    def __init__(self, source: Rows, chosen: range) -> None:
        self.inputs = (source,)
        self._source, self._chosen = source, chosen
        self.shape, self.dtype = (len(chosen), *source.shape[1:]), source.dtype
        if source.array is not None and chosen:
            self.array = source.array[chosen.start :: chosen.step][: len(chosen)]

    def __reduce__(self) -> tuple[Any, ...]:
        return Sliced, (self._source, self._chosen)

    def _resolve(self, indices: Indices) -> Indices:
        return indices * self._chosen.step + self._chosen.start

    def take(self, indices: Indices) -> Array:
        return self._source.take(self._resolve(indices))

    def span(self, start: int, stop: int) -> Array:
        return read_range(self._source, self._chosen[start:stop])

    def stage(self, indices: Indices) -> Rows:
        return self._source.stage(self._resolve(indices))


def read_range(source: Rows, chosen: range) -> Array:
    """The rows in a range, without a copy if the source allows."""
    if not chosen:
        return source.span(0, 0)
    if chosen.step == 1:
        return source.span(chosen.start, chosen.stop)
    if source.array is not None:
        return source.array[chosen.start :: chosen.step][: len(chosen)]
    return source.take(np.arange(chosen.start, chosen.stop, chosen.step))


class Picked(Rows):
    """Any rows, in any order."""

    def __init__(self, source: Rows, chosen: Indices) -> None:
        self.inputs = (source,)
        self._source, self._chosen = source, chosen
        self.shape, self.dtype = (len(chosen), *source.shape[1:]), source.dtype

    def __reduce__(self) -> tuple[Any, ...]:
        # Workers get a copy each, so send a bit for each row or the narrowest integers.
        chosen, length = self._chosen, len(self._source)
        if len(chosen) * 16 > length and (np.diff(chosen) > 0).all():
            mask = np.zeros(length, bool)
            mask[chosen] = True
            return _unpack_mask, (self._source, np.packbits(mask))
        return _unpack_indices, (self._source, chosen.astype(np.min_scalar_type(length)))

    def take(self, indices: Indices) -> Array:
        return self._source.take(self._chosen[indices])

    def span(self, start: int, stop: int) -> Array:
        return self._source.take(self._chosen[start:stop])

    def row(self, index: int) -> Any:
        return self._source.row(int(self._chosen[index]))

    def stage(self, indices: Indices) -> Rows:
        return self._source.stage(self._chosen[indices])


def subset(source: Rows, chosen: range | Indices) -> Rows:
    """A subset of a subset refers to the first source, so that chains stay shallow."""
    if not isinstance(source, Sliced | Picked):
        return Sliced(source, chosen) if isinstance(chosen, range) else Picked(source, chosen)
    if isinstance(chosen, range):
        return subset(source._source, source._chosen[chosen.start :: chosen.step][: len(chosen)])
    inner = source._resolve(chosen) if isinstance(source, Sliced) else source._chosen[chosen]
    return Picked(source._source, inner)


def _unpack_mask(source: Rows, bits: Array) -> Picked:
    return Picked(source, np.flatnonzero(np.unpackbits(bits)))


def _unpack_indices(source: Rows, narrow: Array) -> Picked:
    return Picked(source, narrow.astype(np.int64))


class Joined(Rows):
    """Several sources, end to end."""

    def __init__(self, sources: Sequence[Rows]) -> None:
        self.inputs = tuple(sources)
        self._starts = np.cumsum([0, *map(len, sources)])
        self.shape = (int(self._starts[-1]), *sources[0].shape[1:])
        self.dtype = np.result_type(*(source.dtype for source in sources))

    def _shares(self, indices: Indices) -> list[tuple[Rows, Indices, Indices]]:
        """For each source in use: its own indices, and their places in the request."""
        owners = np.searchsorted(self._starts, indices, "right") - 1
        return [
            (self.inputs[owner], indices[places] - self._starts[owner], places)
            for owner, places in groups(owners)
        ]

    def take(self, indices: Indices) -> Array:
        rows = np.empty((len(indices), *self.shape[1:]), self.dtype)
        for source, own, places in self._shares(indices):
            rows[places] = source.take(own)
        return rows

    def stage(self, indices: Indices) -> Rows:
        shares = self._shares(indices)
        staged = Joined([source.stage(own) for source, own, _ in shares])
        staged.dtype = self.dtype
        return Picked(staged, np.argsort(np.concatenate([places for _, _, places in shares])))


def groups(keys: Indices) -> list[tuple[int, Indices]]:
    """Each distinct key, in rising order, with the places where it occurs."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    firsts = np.flatnonzero(np.diff(ordered, prepend=-1))
    edges = [*firsts.tolist(), len(keys)]
    return [(key, order[edges[n] : edges[n + 1]]) for n, key in enumerate(ordered[firsts].tolist())]


class Transformed(Rows):
    """A function applied to every batch that is read. It must leave its input unchanged."""

    def __init__(
        self,
        source: Rows,
        function: Callable[[Array], Array],
        row_shape: tuple[int, ...],
        dtype: np.dtype[Any],
    ) -> None:
        self.inputs = (source,)
        self._source, self.function = source, function
        self.shape, self.dtype = (len(source), *row_shape), dtype

    def take(self, indices: Indices) -> Array:
        return self.function(self._source.take(indices))

    def span(self, start: int, stop: int) -> Array:
        return self.function(self._source.span(start, stop))

    def stage(self, indices: Indices) -> Rows:
        return Transformed(self._source.stage(indices), self.function, self.shape[1:], self.dtype)


def transformed(source: Rows, function: Callable[[Array], Array]) -> Transformed:
    """Apply one of our own functions, learning its shape and type from an empty batch."""
    empty = function(np.empty((0, *source.shape[1:]), source.dtype))
    return Transformed(source, function, empty.shape[1:], empty.dtype)
