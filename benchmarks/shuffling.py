"""Full shuffles of archives that are far larger than the chunk cache, on disk and on S3."""

import os
import shutil
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import mnist_store
from benchmarks.archives import tensorstores
from benchmarks.data import Data, repeated
from benchmarks.race import BATCH, US, Result, race
from tests.support import s3

_AT_ONCE = 4096
_TENSORSTORE, _IDX = "TensorStore, 4,096 rows a read", "the same rows as IDX"


def results(data: Data) -> Iterator[Result]:
    for times in map(int, os.environ.get("SHUFFLED_TIMES", "20 213").split()):
        with repeated(data, times) as folder:
            archive = data.root / "large.zarr"
            mnist_store.convert(folder, archive)
            yield from _on_disk(data, folder, archive, f"{times * 0.047:.2g} GB")
            if times == 20:
                yield from _on_s3(data, folder)
            shutil.rmtree(archive)
            _clear()


def _clear() -> None:
    shutil.rmtree(os.environ["MNIST_STORE_CACHE"], ignore_errors=True)


def _ours(source: Any, options: Any = None, **order: Any) -> Iterator[Any]:
    train = mnist_store.open(source, storage_options=options)["train"]
    return iter(train.batches(BATCH, shuffle=True, **order))


def _scattered(archive: Path, count: int) -> Iterator[Any]:
    """Only a part of an epoch, as its speed does not change."""
    stores = tensorstores(archive)
    for rows in np.random.default_rng().choice(count, (8, _AT_ONCE), replace=False):
        yield [read.result() for read in [store[np.sort(rows)].read() for store in stores]]


def _rates(data: Data, contestants: dict[str, Any], **options: Any) -> dict[str, float]:
    images, labels = data.arrays()
    known = {image.tobytes(): label for image, label in zip(images, labels, strict=True)}
    counts: dict[str, int] = {}

    def check(started: tuple[str, Iterator[Any]]) -> None:
        for x, y in islice(started[1], 3):
            assert [known[np.asarray(image).tobytes()] for image in x] == list(y)

    def finish(started: tuple[str, Iterator[Any]]) -> None:
        counts[started[0]] = sum(len(labels) for _, labels in started[1])

    named = {name: lambda name=name, run=run: (name, run()) for name, run in contestants.items()}
    seconds = race(named, check, finish=finish, **options)
    return {name: counts[name] / seconds[name] / 1e3 for name in seconds}


def _on_disk(data: Data, folder: Path, archive: Path, size: str) -> Iterator[Result]:
    count = len(mnist_store.open(folder)["train"])
    first = {US: partial(_ours, archive), _TENSORSTORE: partial(_scattered, archive, count)}
    rates = _rates(data, first, before=_clear)
    yield Result(f"First shuffled epoch, {size}", "k rows/s", rates, {_TENSORSTORE: (15, 30)})
    for title, order in {"shuffled": {}, "weighted": {"weights": np.ones(count)}}.items():
        later = {US: partial(_ours, archive, **order), _IDX: partial(_ours, folder, **order)}
        rates = _rates(data, later)
        yield Result(f"Later {title} epoch, {size}", "k rows/s", rates, {_IDX: (0.8, 1)})


def _on_s3(data: Data, folder: Path) -> Iterator[Result]:
    """litdata shuffles chunks and the rows within them, which is less than a full shuffle."""
    import litdata
    import s3fs
    from litdata.streaming.cache import Cache

    os.environ["AWS_ALLOW_HTTP"] = "true"  # for litdata's client, as the server is on loopback
    (scratch := data.root / "s3").mkdir()
    with s3.serving(scratch) as options:
        url, theirs = f"s3://{s3.BUCKET}/a.zarr", data.root / "litdata"
        train = mnist_store.convert(folder, url, storage_options=options)["train"]
        writer = Cache(str(theirs), chunk_bytes="64MB")
        rows = (row for x, y in train.batches(_AT_ONCE) for row in zip(x, y.tolist(), strict=True))
        for number, row in enumerate(islice(rows, 120_000)):  # its speed a row does not change
            writer[number] = row
        writer.done(), writer.merge()
        s3fs.S3FileSystem(**options).put(str(theirs), f"{s3.BUCKET}/", recursive=True)
        keys = {"aws_access_key_id": options["key"], "aws_secret_access_key": options["secret"]}
        keys |= {"endpoint_url": options["endpoint_url"], "region_name": "us-east-1"}

        def by_litdata() -> Iterator[Any]:
            cache = f"{os.environ['MNIST_STORE_CACHE']}/litdata"
            os.makedirs(cache, exist_ok=True)
            rows = litdata.StreamingDataset(
                f"s3://{s3.BUCKET}/litdata", cache_dir=cache, shuffle=True, storage_options=keys
            )
            return iter(litdata.StreamingDataLoader(rows, batch_size=BATCH, num_workers=2))

        both = {US: partial(_ours, url, options), "litdata, two workers": by_litdata}
        for title, before in {"First": _clear, "Later": lambda: None}.items():
            rates = _rates(data, both, before=before)
            yield Result(f"{title} shuffled epoch from S3, 0.94 GB", "k rows/s", rates, {})
