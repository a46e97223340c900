"""Importing CSV, and the command line's start-up."""

import compileall
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.csv

import mnist_store
from benchmarks.data import Data
from benchmarks.race import US, Result, race, same_rows_as, scaled
from mnist_store import _kernel

_ARROW_BLOCK_BYTES = (2**20, 2**22, 2**24)


def results(data: Data) -> Iterator[Result]:
    yield from _csv(data)
    yield _parquet(data)
    yield _info(data)


def _csv(data: Data) -> Iterator[Result]:
    path, (images, labels) = data.root / "train.csv", data.arrays()
    table = np.c_[labels, images.reshape(-1, 784)]
    names = ["label", *(f"pixel{n}" for n in range(784))]
    np.savetxt(path, table, "%d", ",", header=",".join(names), comments="")
    yield _csv_parser(path, table, names)

    def by_us() -> Any:
        return mnist_store.open(path)["train"][:]

    def by_us_without_c() -> Any:
        with mock.patch.object(_kernel, "native", None):
            return by_us()

    def by_loadtxt() -> tuple[np.ndarray, np.ndarray]:
        found = np.loadtxt(path, np.uint8, comments=None, delimiter=",", skiprows=1)
        return found[:, 1:], found[:, 0]

    def by_pyarrow(block_bytes: int) -> tuple[np.ndarray, np.ndarray]:
        found = _read_with_pyarrow(path, names, block_bytes)
        return found[:, 1:], found[:, 0]

    contestants = {
        US: by_us,
        "without our C": by_us_without_c,
        "np.loadtxt": by_loadtxt,
        "pyarrow.csv": [partial(by_pyarrow, size) for size in _ARROW_BLOCK_BYTES],
    }
    same = same_rows_as(images, labels)
    seconds = race(
        contestants,
        lambda batch: same([batch]),
        before=partial(shutil.rmtree, data.root.parent / "cache", ignore_errors=True),
        clock=time.process_time,
    )
    yield Result("First open of a CSV, CPU time", "ms", scaled(seconds, 1e3), {})


def _csv_parser(path: Path, table: np.ndarray, names: list[str]) -> Result:
    """The parser in C is worth keeping only while it is twice as fast as the best library."""
    content = path.read_bytes()
    lines = tuple(content.decode().splitlines()[1:])

    def by_us() -> np.ndarray:
        found = np.empty(table.shape, np.uint8)
        _kernel.native.parse(lines, ",", found)
        return found

    def by_pyarrow(block_bytes: int) -> np.ndarray:
        return _read_with_pyarrow(pa.BufferReader(content), names, block_bytes)

    peers = {
        "np.loadtxt": partial(np.loadtxt, lines, np.uint8, comments=None, delimiter=","),
        "pyarrow.csv": [partial(by_pyarrow, size) for size in _ARROW_BLOCK_BYTES],
    }
    check = partial(np.testing.assert_array_equal, table)
    seconds = race({US: by_us, **peers}, check, clock=time.process_time)
    result = Result("Parsing a CSV, CPU time", "ms", scaled(seconds, 1e3), {})
    return result.against_best(peers, 2, None)


def _read_with_pyarrow(source: Any, names: list[str], block_bytes: int) -> np.ndarray:
    table = pyarrow.csv.read_csv(
        source,
        pyarrow.csv.ReadOptions(use_threads=False, block_size=block_bytes),
        pyarrow.csv.ParseOptions(quote_char=False),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.uint8()), null_values=[]),
    )
    return np.concatenate([np.asarray(batch.to_tensor()) for batch in table.to_batches()])


def _parquet(data: Data) -> Result:
    path, (images, labels) = data.root / "train.parquet", data.arrays()
    mnist_store.convert(mnist_store.open(data.folder)["train"], path)
    cache = data.root.parent / "cache"

    def decode(batch: dict[str, list[Any]]) -> dict[str, list[bytes]]:
        return {"raw": [picture.tobytes() for picture in batch["image"]]}

    def by_datasets(processes: int | None) -> tuple[np.ndarray, np.ndarray]:
        table = datasets.Dataset.from_parquet(str(path), cache_dir=str(cache))
        if processes:
            raw = table.map(decode, batched=True, num_proc=processes, remove_columns="image")
            pixels = np.frombuffer(b"".join(raw["raw"][:]), np.uint8)
            return pixels.reshape(-1, 784), raw["label"][:]
        return np.stack([np.asarray(picture) for picture in table["image"][:]]), table["label"][:]

    datasets.disable_progress_bars()
    same = same_rows_as(images, labels)
    contestants = {
        US: lambda: mnist_store.open(path)["train"][:],
        "Hugging Face datasets": [partial(by_datasets, processes) for processes in (None, 2)],
    }
    seconds = race(
        contestants,
        lambda batch: same([batch]),
        before=partial(shutil.rmtree, cache, ignore_errors=True),
    )
    return Result(
        "First open of a parquet of PNGs",
        "ms",
        scaled(seconds, 1e3),
        {"Hugging Face datasets": (1.5, 4)},
    )


def _info(data: Data) -> Result:
    def run(*command: object) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(list(map(str, command)), capture_output=True)

    compileall.compile_dir(Path(mnist_store.__file__).parent, quiet=1)  # as pip does on install
    contestants = {
        US: partial(run, Path(sys.executable).with_name("mnist-store"), "info", data.folder),
        "import numpy": partial(run, sys.executable, "-c", "import numpy"),
    }
    seconds = race(contestants, subprocess.CompletedProcess.check_returncode)
    return Result("The info command", "ms", scaled(seconds, 1e3), {"import numpy": (0.5, 0.77)})
