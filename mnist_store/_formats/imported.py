"""Streaming a source into the cache once, and mapping its arrays from there."""

import json
import math
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Protocol, TypeAlias, TypeVar

import numpy as np

from mnist_store._base.errors import changed_error
from mnist_store._rows.mapped import MappedRows
from mnist_store._storage import cache

COPY_BYTES = 2**20
# Raise this when an importer starts to read the same file differently.
_IMPORTERS_VERSION = 1
_INDEX = "arrays.json"
_TRIES = 3


class Source(Protocol):
    """Its `repr` names it in the cache, and its `str` in messages."""

    @property
    def path(self) -> str: ...

    def version(self) -> str: ...


class Spool:
    """Where an importer writes: files of raw values, each declared as an array."""

    def __init__(self, source: Source, folder: Path, files: ExitStack) -> None:
        self._source, self._folder, self._files = source, folder, files
        self._count = 0
        self.declared: dict[str, list[Any]] = {}

    def new_file(self) -> BinaryIO:
        self._count += 1
        return self._files.enter_context((self._folder / str(self._count)).open("w+b"))

    def check_room(self, nbytes: int) -> None:
        cache.check_room(str(self._source), nbytes, self._folder)

    def copy(self, stream: BinaryIO, file: BinaryIO, nbytes: int) -> int:
        """Copy `nbytes`, or as many as there are, and say how many that was."""
        left = nbytes
        while left and (data := stream.read(min(left, COPY_BYTES))):
            left -= file.write(data)
        return nbytes - left

    def declare(
        self,
        name: str,
        file: BinaryIO,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        *,
        offset: int = 0,
        fortran: bool = False,
    ) -> None:
        if not file.seek(0, 2):
            file.write(b"\0")  # an empty file cannot be mapped
        self.declared[name] = [Path(file.name).name, offset, shape, dtype.str, fortran]


S = TypeVar("S", bound=Source)
Arrays: TypeAlias = dict[str, MappedRows]


def imported(source: S, importer: Callable[[S, Spool], None]) -> Arrays:
    """The arrays that `importer` makes of `source`. It runs only if the source has changed."""
    version = source.version()

    def build(folder: Path) -> None:
        with ExitStack() as files:
            spool = Spool(source, folder, files)
            importer(source, spool)
        if source.version() != version:
            raise changed_error(str(source))
        used = {folder / file_name for file_name, *_ in spool.declared.values()}
        for scratch in set(folder.iterdir()) - used:
            scratch.unlink()
        (folder / _INDEX).write_text(json.dumps(spool.declared))

    for _ in range(_TRIES):
        folder = cache.copy_of(source, f"{_IMPORTERS_VERSION}:{version}", build)
        try:
            arrays = _map_all(folder)
        except (FileNotFoundError, ValueError):
            # Cleaners and other processes remove copies. The source is the truth: start again.
            shutil.rmtree(folder, ignore_errors=True)
            continue
        for name, rows in arrays.items():
            rows.origin, rows.version = source.path, version
            rows.reopen = partial(_reopen, source, importer, name)
        return arrays
    raise changed_error(f"the cached copy of {source}")


def _map_all(folder: Path) -> Arrays:
    arrays = {}
    for name, declared in json.loads((folder / _INDEX).read_bytes()).items():
        file_name, offset, shape, dtype, fortran = declared
        with (folder / file_name).open("rb") as file:
            if file.seek(0, 2) != max(1, offset + math.prod(shape) * np.dtype(dtype).itemsize):
                raise ValueError(f"{file.name} has the wrong size")
            arrays[name] = MappedRows(file, offset, tuple(shape), np.dtype(dtype), fortran=fortran)
    return arrays


def _reopen(source: S, importer: Callable[[S, Spool], None], name: str) -> MappedRows:
    arrays = imported(source, importer)
    if name not in arrays:
        raise changed_error(str(source))
    return arrays[name]
