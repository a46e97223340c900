"""Memory that is used again once nobody holds any view of it.

The allocator would hand large blocks back to the kernel, and then fault their pages in anew.
"""

import math
import weakref
from collections import OrderedDict
from contextlib import suppress
from typing import Any

import numpy as np

from mnist_store._rows.base import Array

_ALIGNMENT = 64
_LEAST_BYTES = 2**15
"""The allocator reuses smaller blocks by itself."""
_MOST_BYTES = 2**27


class Recycler:
    def __init__(self) -> None:
        self._returned: list[weakref.ref[Array]] = []
        self._lent = OrderedDict[int, tuple[weakref.ref[Array], memoryview]]()

    def array(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        return self.arrays(1, shape, dtype)[0]

    def arrays(self, count: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> list[Array]:
        """Blocks keep their order from call to call, so a core can write where it wrote before."""
        size = math.prod(shape)
        nbytes = size * dtype.itemsize
        if not _LEAST_BYTES <= nbytes <= _MOST_BYTES:
            return [np.empty(shape, dtype) for _ in range(count)]
        blocks = [self._returned_block(nbytes) or self._new_block(nbytes) for _ in range(count)]
        return [self._lend(block, dtype, size).reshape(shape) for block in sorted(blocks, key=id)]

    def _lend(self, block: memoryview, dtype: np.dtype[Any], size: int) -> Array:
        # NumPy makes every later view refer to this one, as the memory is not its own.
        whole = np.frombuffer(block, dtype, size)
        # The callback must not be Python code, in which a Ctrl-C would be raised and then ignored.
        watch = weakref.ref(whole, self._returned.append)
        self._lent[id(watch)] = watch, block
        return whole

    def _returned_block(self, nbytes: int) -> memoryview | None:
        """One that does not fit is freed. A far larger one would be wasted on a kept batch."""
        try:
            _, block = self._lent.pop(id(self._returned.pop()))
        except LookupError:
            return None
        return block if nbytes <= len(block) <= 2 * nbytes + _ALIGNMENT else None

    def _new_block(self, nbytes: int) -> memoryview:
        # Forget the oldest blocks. They are freed now, or when their holders let go.
        with suppress(KeyError):
            while len(self._lent) * nbytes > _MOST_BYTES:
                self._lent.popitem(last=False)
        spacious = np.empty(nbytes + _ALIGNMENT, np.uint8)
        return spacious[-spacious.ctypes.data % _ALIGNMENT :].data
