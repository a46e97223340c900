"""Rows that are made from one other source, lazily. `composition` builds them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mnist_store._rows.base import PIECE_BYTES, Array, Indices, Rows, as_indices


class Subset(Rows):
    """Some rows of `source`."""

    chosen: range | Indices

    def __init__(self, source: Rows, chosen: range | Indices) -> None:
        self.inputs = (source,)
        self.source, self.chosen = source, chosen
        self.shape, self.dtype = (len(chosen), *source.shape[1:]), source.dtype

    def resolve(self, indices: Indices) -> Indices:
        """The numbers of these rows in the source."""
        chosen = self.chosen
        return indices * chosen.step + chosen.start if type(chosen) is range else chosen[indices]

    def take(self, indices: Indices) -> Array:
        return self.source.take(self.resolve(indices))

    def row(self, index: int) -> Any:
        return self.source.row(int(self.chosen[index]))

    def stage(self, indices: Indices) -> Rows:
        return self.source.stage(self.resolve(indices))

    def warm(self, indices: Indices) -> bool:
        return self.source.warm(self.resolve(indices))


class Sliced(Subset):
    """Evenly spaced rows. It takes no memory, however many they are."""

    chosen: range

    def __init__(self, source: Rows, chosen: range) -> None:
        super().__init__(source, chosen)
        if source.array is not None and chosen:
            self.array = source.array[chosen.start :: chosen.step][: len(chosen)]

    def __reduce__(self) -> tuple[Any, ...]:
        return Sliced, (self.source, self.chosen)

    def span(self, start: int, stop: int) -> Array:
        return read_range(self.source, self.chosen[start:stop])


def read_range(source: Rows, chosen: range) -> Array:
    """The rows in a range, without a copy if the source allows."""
    if not chosen:
        return source.span(0, 0)
    if chosen.step == 1:
        return source.span(chosen.start, chosen.stop)
    if source.array is not None:
        return source.array[chosen.start :: chosen.step][: len(chosen)]
    return source.take(as_indices(chosen))


class Picked(Subset):
    """Any rows, in any order."""

    chosen: Indices

    def __reduce__(self) -> tuple[Any, ...]:
        # Workers get a copy each, so send a bit for each row or the narrowest integers.
        chosen, length = self.chosen, len(self.source)
        if len(chosen) * 16 > length and (np.diff(chosen) > 0).all():
            mask = np.zeros(length, bool)
            mask[chosen] = True
            return _unpack_mask, (self.source, np.packbits(mask))
        return _unpack_indices, (self.source, chosen.astype(np.min_scalar_type(length)))

    def span(self, start: int, stop: int) -> Array:
        return self.source.take(self.chosen[start:stop])


def _unpack_mask(source: Rows, bits: Array) -> Picked:
    return Picked(source, np.flatnonzero(np.unpackbits(bits)))


def _unpack_indices(source: Rows, narrow: Array) -> Picked:
    return Picked(source, narrow.astype(np.int64))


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
        self.source, self.function = source, function
        self.shape, self.dtype = (len(source), *row_shape), dtype
        # Many large rows may make a small result, and must then not be read at once.
        shrinks = self.widest_row_bytes > 4 * max(8, self.row_bytes)
        self._most_rows = self.rows_in(4 * PIECE_BYTES) if shrinks else len(source) + 2**40

    def __reduce__(self) -> tuple[Any, ...]:
        return Transformed, (self.source, self.function, self.shape[1:], self.dtype)

    def over(self, source: Rows) -> "Transformed":
        """The same function on other rows."""
        return Transformed(source, self.function, self.shape[1:], self.dtype)

    def take(self, indices: Indices) -> Array:
        if len(indices) > self._most_rows:
            return self.gather(indices)
        return self.function(self.source.take(indices))

    def span(self, start: int, stop: int) -> Array:
        if stop - start > self._most_rows:
            return self.gather(np.arange(start, stop))
        return self.function(self.source.span(start, stop))

    def stage(self, indices: Indices) -> Rows:
        return self.over(self.source.stage(indices))

    def warm(self, indices: Indices) -> bool:
        return self.source.warm(indices)


def transformed(source: Rows, function: Callable[[Array], Array]) -> Transformed:
    """Apply one of our own functions, learning its shape and type from an empty batch."""
    empty = function(np.empty((0, *source.shape[1:]), source.dtype))
    return Transformed(source, function, empty.shape[1:], empty.dtype)
