"""The CIFAR recipe in FFCV and DALI. Both are hard to install, so each is raced only if it is."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data import MEAN, STD, by_take, normalized
from benchmarks.race import BATCH

Epochs = list[Callable[[], Iterator[Any]]]
"""One for each setting."""


def contestants(images: np.ndarray, labels: np.ndarray, scratch: Path) -> dict[str, Epochs]:
    found = {}
    if find_spec("ffcv"):
        found["FFCV"] = _ffcv(images, labels, scratch / "cifar.beton")
    if find_spec("nvidia") and find_spec("nvidia.dali"):
        found["DALI on the CPU"] = [_dali(images, labels, threads) for threads in (1, 2)]
    return found


def _ffcv(images: np.ndarray, labels: np.ndarray, path: Path) -> Epochs:
    from ffcv import DatasetWriter, Loader, fields, transforms
    from ffcv.fields import decoders
    from ffcv.loader import OrderOption

    columns = {"x": fields.RGBImageField("raw"), "y": fields.IntField()}
    DatasetWriter(str(path), columns, num_workers=1).from_indexed_dataset(
        list(zip(images, labels.tolist(), strict=True))
    )

    def epochs(threads: int) -> Callable[[], Iterator[Any]]:
        steps = [
            decoders.SimpleRGBImageDecoder(),
            transforms.RandomTranslate(4),
            transforms.RandomHorizontalFlip(),
            transforms.Cutout(8),
        ]
        pipelines = {"x": steps, "y": [decoders.IntDecoder()]}
        loader = Loader(
            str(path),
            BATCH,
            threads,
            order=OrderOption.RANDOM,
            pipelines=pipelines,
            drop_last=False,
        )
        # Its own `NormalizeImage` is no faster than this, and leaves the channels last.
        return lambda: ((normalized(x.transpose(0, 3, 1, 2)), y) for x, y in loader)

    return [epochs(1), epochs(2)]


def _dali(images: np.ndarray, labels: np.ndarray, threads: int) -> Callable[[], Iterator[Any]]:
    from nvidia.dali import fn, pipeline_def, types

    def draw(choices: range) -> Any:
        return fn.random.uniform(values=list(map(float, choices)), shape=2)

    @pipeline_def(batch_size=BATCH, num_threads=threads, device_id=None)
    def recipe() -> Any:
        endless = chain.from_iterable(by_take(images, labels) for _ in count())
        x, y = fn.external_source(endless, 2, layout=["HWC", ""])
        corner = fn.cast(draw(range(-4, 5)), dtype=types.INT32)
        x = fn.slice(x, start=corner, shape=[32, 32], axis_names="HW", out_of_bounds_policy="pad")
        x = fn.erase(x, anchor=draw(range(25)), shape=[8, 8], axis_names="HW")
        scaling = {"mean": (255 * MEAN).tolist(), "std": (255 * STD).tolist()}
        return fn.crop_mirror_normalize(x, mirror=fn.random.coin_flip(), **scaling), y

    pipeline = recipe()
    return lambda: ([own.as_array() for own in pipeline.run()] for _ in labels[::BATCH])
