"""Mapping files read-only, any number of them."""

import ctypes
import mmap
import os
import weakref
from functools import cache, partial
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

# A file gets the lowest free descriptor, so its number tells how many are in use.
_SPARE_DESCRIPTORS = 64


def map_file(file: BinaryIO, *, scattered: bool = False) -> NDArray[np.uint8]:
    """All bytes of a file that is not empty. `scattered` turns the kernel's read-ahead off.

    An `np.memmap` keeps a descriptor open, and a process may have as few as 256 of those. So once
    many are in use, the C library maps the file, which needs none.
    """
    next_descriptor = os.dup(file.fileno())
    os.close(next_descriptor)
    if os.name != "posix" or (next_descriptor < _SPARE_DESCRIPTORS and not scattered):
        return np.memmap(file, np.uint8, "r").view(np.ndarray)
    size, libc = os.fstat(file.fileno()).st_size, _libc()
    address = libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
    if address == ctypes.c_void_p(-1).value:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), file.name)
    if scattered and hasattr(mmap, "MADV_RANDOM"):
        libc.madvise(address, size, mmap.MADV_RANDOM)
    pages = (ctypes.c_char * size).from_address(address)
    # Not `weakref.finalize`: that runs Python code, in which a Ctrl-C would be lost.
    vars(pages)["unmapper"] = weakref.ref(pages, partial(libc.munmap, address, size))
    return np.frombuffer(memoryview(pages).toreadonly(), np.uint8)


@cache
def _libc() -> Any:
    libc = ctypes.CDLL(None, use_errno=True)
    span: list[Any] = [ctypes.c_void_p, ctypes.c_size_t]
    libc.mmap.argtypes = [*span, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
    libc.mmap.restype = ctypes.c_void_p
    libc.munmap.argtypes = [*span, ctypes.py_object]  # it ignores the reference that it is passed
    libc.madvise.argtypes = [*span, ctypes.c_int]
    return libc
