"""Importing CSV, and the command line's start-up."""

import compileall
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import numpy as np

import mnist_store
from benchmarks.data import Data
from benchmarks.race import US, Result, race, same_rows_as, scaled


def results(data: Data) -> Iterator[Result]:
    yield _csv(data)
    yield _parquet(data)
    yield _info(data)


def _csv(data: Data) -> Result:
    path, (images, labels) = data.root / "train.csv", data.arrays()
    header = ",".join(["label", *(f"pixel{n}" for n in range(784))])
    np.savetxt(path, np.c_[labels, images.reshape(-1, 784)], "%d", ",", header=header, comments="")

    def by_loadtxt() -> tuple[np.ndarray, np.ndarray]:
        table = np.loadtxt(path, np.uint8, delimiter=",", skiprows=1)
        return table[:, 1:], table[:, 0]

    same = same_rows_as(images, labels)
    seconds = race(
        {US: lambda: mnist_store.open(path)["train"][:], "np.loadtxt": by_loadtxt},
        lambda batch: same([batch]),
        before=partial(shutil.rmtree, data.root.parent / "cache", ignore_errors=True),
    )
    return Result("First open of a CSV", "ms", scaled(seconds, 1e3), {})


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
    return Result("The info command", "ms", scaled(seconds, 1e3), {})
