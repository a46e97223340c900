"""Memory that is used again once nobody holds any view of it.

The allocator would hand large blocks back to the kernel, and then fault their pages in anew.
"""

import math
import weakref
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
        self._lent: dict[int, tuple[weakref.ref[Array], memoryview]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Recycler, ()

    def array(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        count = math.prod(shape)
        nbytes = count * dtype.itemsize
        held = len(self._lent) - len(self._returned)
        if nbytes < _LEAST_BYTES or held * nbytes > _MOST_BYTES:
            return np.empty(shape, dtype)
        try:
            _, block = self._lent.pop(id(self._returned.pop()))
        except IndexError:
            block = memoryview(b"")
        if len(block) < nbytes:
            spacious = np.empty(nbytes + _ALIGNMENT, np.uint8)
            block = spacious[-spacious.ctypes.data % _ALIGNMENT :].data
        # NumPy makes every later view refer to this one, as the memory is not its own.
        whole = np.frombuffer(block, dtype, count)
        # The callback must not be Python code, in which a Ctrl-C would be raised and then ignored.
        watch = weakref.ref(whole, self._returned.append)
        self._lent[id(watch)] = watch, block
        return whole.reshape(shape)
