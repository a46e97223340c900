"""Writing and reading Zarr, on disk and over a slow network."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tensorstore
import zarr

import mnist_store
from benchmarks.data import IMAGES, LABELS, Data, by_take, memmaps
from benchmarks.race import BATCH, US, Result, exhaust, race, same_rows_as, scaled
from mnist_store._cache import write_behind

ROLES = ("images", "labels")
_PIPELINES = {
    "zarr-python": [
        f"zarr.core.codec_pipeline.{name}"
        for name in ("BatchedCodecPipeline", "FusedCodecPipeline")
        if hasattr(zarr.core.codec_pipeline, name)
    ],
    "zarr-python with zarrs": ["zarrs.ZarrsCodecPipeline"],
}


def results(data: Data) -> Iterator[Result]:
    import zarrs  # noqa: F401 (registers its pipeline)

    archive = data.root / "train.zarr"
    mnist_store.convert(mnist_store.open(data.folder)["train"], archive)
    for job in (_convert, _size, _lookup, _epoch, _remote):
        yield job(data, archive)


def _by_zarr_python(run: Callable[[str], Any]) -> dict[str, list[Callable[[], Any]]]:
    return {name: [partial(run, path) for path in paths] for name, paths in _PIPELINES.items()}


def _zarr_arrays(archive: object, pipeline: str, mode: str = "r") -> list[Any]:
    with zarr.config.set({"codec_pipeline.path": pipeline, "async.concurrency": 64}):
        return [zarr.open_array(f"{archive}/train/{role}", mode=mode) for role in ROLES]


def tensorstores(archive: object, context: dict[str, Any] | None = None) -> list[Any]:
    shared = tensorstore.Context(context or {})
    spec = {"driver": "zarr3", "recheck_cached_data": False, "recheck_cached_metadata": False}
    url = archive.as_uri() if isinstance(archive, Path) else archive
    opening = [
        tensorstore.open(spec | {"kvstore": f"{url}/train/{role}/"}, context=shared)
        for role in ROLES
    ]
    return [store.result() for store in opening]


def _convert(data: Data, archive: Path) -> Result:
    out, source = data.root / "out.zarr", mnist_store.open(data.folder)["train"]
    arrays = [np.asarray(array) for array in memmaps(data.folder)]
    layouts = {role: (archive / f"train/{role}/zarr.json").read_text() for role in ROLES}

    def lay_out() -> None:
        for role, text in layouts.items():
            (out / "train" / role).mkdir(parents=True)
            (out / "train" / role / "zarr.json").write_text(text)

    def by_tensorstore(is_flushed: bool) -> None:
        lay_out()
        targets = zip(tensorstores(out, {"file_io_sync": is_flushed}), arrays, strict=True)
        options = {"can_reference_source_data_indefinitely": True}
        for write in [target.write(array, **options) for target, array in targets]:
            write.result()

    def by_zarr(pipeline: str) -> None:
        lay_out()
        for target, array in zip(_zarr_arrays(out, pipeline, "r+"), arrays, strict=True):
            target[:] = array

    def clear() -> None:
        shutil.rmtree(out, ignore_errors=True)
        os.sync()

    contestants = {
        US: lambda: mnist_store.convert(source, out),
        "TensorStore": partial(by_tensorstore, True),
        "TensorStore, not flushed": partial(by_tensorstore, False),
        **{f"{name}, not flushed": runs for name, runs in _by_zarr_python(by_zarr).items()},
    }
    same = same_rows_as(*arrays)
    seconds = race(
        contestants, lambda _: same([[a.read().result() for a in tensorstores(out)]]), before=clear
    )
    return Result("Convert to Zarr", "ms", scaled(seconds, 1e3), {"TensorStore": (1.1, 2)})


def _size(data: Data, archive: Path) -> Result:
    sizes = {
        US: sum(path.stat().st_size for path in archive.rglob("*") if path.is_file()),
        "the .gz files": sum((data.downloads / f"{n}.gz").stat().st_size for n in (IMAGES, LABELS)),
    }
    return Result("Archive size", "MB", scaled(sizes, 1e-6), {})


def _lookup(data: Data, archive: Path) -> Result:
    """Of the image alone, so that each contestant decodes one chunk."""
    images, _ = data.arrays()
    rows = np.random.default_rng(0).integers(len(images), size=300).tolist()
    with mock.patch.dict(os.environ, MNIST_STORE_CHUNK_CACHE_MB="0"):
        ours = mnist_store.open(archive)["train"].images
    theirs = tensorstores(archive)[0]
    opened = {
        path: _zarr_arrays(archive, path)[0] for paths in _PIPELINES.values() for path in paths
    }
    contestants = {
        US: lambda: [ours[row] for row in rows],
        "TensorStore": lambda: [theirs[row].read().result() for row in rows],
        **_by_zarr_python(lambda pipeline: [opened[pipeline][row] for row in rows]),
    }
    seconds = race(contestants, partial(np.testing.assert_array_equal, images[rows]))
    targets = {"TensorStore": (2, 5)}
    return Result("Zarr lookup, no cache", "µs", scaled(seconds, 1e6 / len(rows)), targets)


def _read(archive: object, context: dict[str, Any] | None = None) -> list[np.ndarray]:
    reads = [store.read() for store in tensorstores(archive, context)]
    return [read.result() for read in reads]


def _whole(archive: object, context: dict[str, Any] | None = None) -> Iterator[Any]:
    return by_take(*_read(archive, context))


def _whole_and_kept(archive: object, context: dict[str, Any], path: Path) -> Iterator[Any]:
    """With a copy on the disk for later runs."""
    arrays = _read(archive, context)
    with path.open("wb", buffering=0) as file:
        file.writelines(array.data for array in arrays)
        os.fsync(file.fileno())
    return by_take(*arrays)


def _epoch(data: Data, archive: Path) -> Result:
    contestants = {
        US: lambda: mnist_store.open(archive)["train"].batches(BATCH, shuffle=True),
        "TensorStore, read whole": partial(_whole, archive),
        **_by_zarr_python(
            lambda pipeline: by_take(*(a[:] for a in _zarr_arrays(archive, pipeline)))
        ),
    }
    seconds = race(contestants, same_rows_as(*data.arrays()), finish=exhaust)
    targets = {"TensorStore, read whole": (1.1, 2)}
    return Result("First shuffled epoch from Zarr", "ms", scaled(seconds, 1e3), targets)


_SERVER = """
import pathlib, sys
from tests.support.http import serving
with serving(pathlib.Path(sys.argv[1])) as server:
    server.delay = 0.02
    print(server.url, flush=True)
    sys.stdin.read()
"""


def _remote(data: Data, archive: Path) -> Result:
    """One window holds all of MNIST, so reading the same windows is reading it whole."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", _SERVER, data.root], **pipes) as server:
        url = f"{server.stdout.readline().strip()}/{archive.name}"
        context, cache = {"http_request_concurrency": {"limit": 64}}, data.root.parent / "cache"
        contestants = {
            US: lambda: mnist_store.open(url)["train"].batches(BATCH, shuffle="block"),
            "TensorStore": partial(_whole, url, context),
            "TensorStore, keeping a copy": partial(_whole_and_kept, url, context, cache / "copy"),
        }

        def clear() -> None:
            write_behind.wait()
            shutil.rmtree(cache, ignore_errors=True)
            cache.mkdir(0o700)

        seconds = race(contestants, same_rows_as(*data.arrays()), finish=exhaust, before=clear)
        write_behind.wait()
    return Result(
        "First block epoch over HTTP, 20 ms a request",
        "ms",
        scaled(seconds, 1e3),
        {"TensorStore": (1, 2)},
    )
