"""Augmented epochs. Every contestant gives each image its own draw, and normalized NCHW floats."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import cv2
import mlx.data
import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import nn
from torch.utils.data import DataLoader
from torchvision.transforms import v2

import mnist_store
from benchmarks import optional_peers
from benchmarks.data import MEAN, STD, Data, by_take, normalized
from benchmarks.race import BATCH, US, Result, exhaust, race, scaled
from mnist_store import augment

_RNG = np.random.default_rng(0)
# torchvision takes half a minute an epoch, so it gets this share of the rows.
_SLOW_SHARE = 10


def results(data: Data) -> Iterator[Result]:
    images, labels = data.arrays()
    grey = np.pad(images[:50_000], ((0, 0), (2, 2), (2, 2)))
    yield _cifar(np.stack([grey, grey // 2, ~grey], -1), labels[:50_000], data.root)
    yield _digits(images, labels)
    yield _beside_a_model(images[:20_480], labels[:20_480])


def _rates(job: str, contestants: dict[str, Any], count: int) -> Result:
    """Draws differ, so the check is of the batches' form, brightness and variety."""
    moments: list[np.ndarray] = []

    def check(epoch: Iterator[Any]) -> None:
        batches = np.concatenate(
            [np.asarray(x) for (x, _), _ in zip(epoch, range(16), strict=False)]
        )
        assert (batches.dtype, batches.ndim, batches.flags.c_contiguous) == (np.float32, 4, True)
        moments.append(np.array([batches.mean(), batches.std(), batches.std(axis=0).mean()]))
        np.testing.assert_allclose(moments[-1], moments[0], atol=0.04)

    seconds = race(contestants, check, finish=exhaust)
    counts = {name: count // (_SLOW_SHARE if name == "torchvision" else 1) for name in seconds}
    return Result(job, "images/s", {name: counts[name] / seconds[name] for name in seconds}, {})


class _Samples(torch.utils.data.Dataset):
    def __init__(self, images: np.ndarray, labels: np.ndarray, transform: Any) -> None:
        self.images, self.labels, self.transform = torch.from_numpy(images), labels, transform

    def __len__(self) -> int:
        return len(self.labels) // _SLOW_SHARE

    def __getitem__(self, row: int) -> tuple[Any, Any]:
        return self.transform(self.images[row]), self.labels[row]


def _by_torchvision(
    planes: np.ndarray, labels: np.ndarray, steps: list[Any]
) -> list[Callable[[], Any]]:
    channels = planes.shape[1]
    scaling = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN[:channels], STD[:channels])]
    samples = _Samples(planes, labels, v2.Compose(steps + scaling))
    return [DataLoader(samples, BATCH, shuffle=True, num_workers=n).__iter__ for n in (0, 2)]


def _cifar(images: np.ndarray, labels: np.ndarray, scratch: Path) -> Result:
    torch_threads = torch.get_num_threads()
    planes = np.ascontiguousarray(images.transpose(0, 3, 1, 2))
    crops = sliding_window_view(np.pad(planes, ((0, 0), (0, 0), (4, 4), (4, 4))), (32, 32), (2, 3))

    def by_numpy() -> Iterator[Any]:
        """It pads and transposes once, outside the race."""
        for rows, own_labels in by_take(np.arange(len(labels)), labels):
            top, left, flips, y, x = (
                _RNG.integers(0, most, len(rows)) for most in (9, 9, 2, 25, 25)
            )
            batch = crops[rows, :, top, left]
            batch[flips == 1] = batch[flips == 1, :, :, ::-1]
            holes = sliding_window_view(batch, (8, 8), (2, 3), writeable=True)
            holes[np.arange(len(rows)), :, y, x] = 0
            yield normalized(batch), own_labels

    buffer = mlx.data.buffer_from_vector(
        [{"x": x, "y": y} for x, y in zip(images, labels, strict=True)]
    )

    def by_mlx(threads: int) -> Iterator[Any]:
        stream = buffer.shuffle().to_stream().pad("x", 0, 4, 4, 0).pad("x", 1, 4, 4, 0)
        stream = stream.image_random_crop("x", 32, 32).image_random_h_flip("x", 0.5).batch(BATCH)
        for batch in stream.prefetch(4, threads) if threads else stream:
            pictures = batch["x"]
            holes = sliding_window_view(pictures, (8, 8), (1, 2), writeable=True)
            holes[np.arange(len(pictures)), *_RNG.integers(0, 25, (2, len(pictures)))] = 0
            yield normalized(pictures.transpose(0, 3, 1, 2)), batch["y"]

    recipe = [augment.RandomCrop(32, padding=4), augment.RandomHorizontalFlip(), augment.Cutout(8)]
    ours = mnist_store.Dataset.from_arrays(images, labels).normalize(MEAN, STD).channels_first()
    cutout = v2.RandomErasing(1, (1 / 16, 1 / 16), (1, 1))
    contestants = {
        US: ours.batches(BATCH, shuffle=True, augment=recipe).__iter__,
        "batched NumPy": by_numpy,
        "mlx-data": [partial(by_mlx, threads) for threads in (0, 1, 2)],
        "torchvision": _by_torchvision(
            planes, labels, [v2.RandomCrop(32, 4), v2.RandomHorizontalFlip(), cutout]
        ),
        **optional_peers.contestants(images, labels, scratch),
    }
    result = _rates("CIFAR recipe", contestants, len(labels))
    torch.set_num_threads(torch_threads)  # FFCV changes it
    loaders = contestants.keys() - {US, "batched NumPy"}
    return result.against_best(["batched NumPy"], 6, 10).against_best(loaders, 4, 10)


def _inverse_maps(count: int) -> np.ndarray:
    """About the centre, in pixels."""
    turn, zoom = np.radians(_RNG.uniform(-15, 15, count)), _RNG.uniform(0.9, 1.1, count)
    cos, sin, (x, y) = (
        np.cos(turn) / zoom,
        np.sin(turn) / zoom,
        _RNG.uniform(-2.8, 2.8, (2, count)).round(),
    )
    return np.stack([cos, sin, x, -sin, cos, y], 1).reshape(count, 2, 3).astype(np.float32)


def _digit_loaders(images: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    axis = (torch.arange(28) - 13.5) / 14
    points = torch.stack(
        [axis.repeat(28), axis.repeat_interleave(28), torch.full((784,), 1 / 14)], 1
    )

    def by_grid_sample() -> Iterator[Any]:
        for batch, own_labels in by_take(images, labels):
            grid = (points @ torch.from_numpy(_inverse_maps(len(batch))).mT).view(-1, 28, 28, 2)
            warped = nn.functional.grid_sample(
                torch.from_numpy(batch)[:, None].float(), grid, align_corners=False
            )
            yield warped.mul_(1 / (255 * STD[0])).sub_(MEAN[0] / STD[0]), own_labels

    def by_opencv() -> Iterator[Any]:
        for batch, own_labels in by_take(images, labels):
            maps, warped = _inverse_maps(len(batch)), np.empty_like(batch)
            maps[:, :, 2] += 13.5 - 13.5 * maps[:, :, :2].sum(2)
            for image, matrix, target in zip(batch, maps, warped, strict=True):
                cv2.warpAffine(
                    image, matrix, (28, 28), target, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
                )
            yield normalized(warped[:, None]), own_labels

    settings = (15, (0.1, 0.1), (0.9, 1.1))
    ours = (
        mnist_store.Dataset.from_arrays(images, labels).normalize(MEAN[0], STD[0]).channels_first()
    )
    recipe = augment.RandomAffine(*settings, interpolation="bilinear")
    theirs = v2.RandomAffine(*settings, interpolation=v2.InterpolationMode.BILINEAR, fill=None)
    return {
        US: ours.batches(BATCH, shuffle=True, augment=recipe).__iter__,
        "torch grid_sample": by_grid_sample,
        "OpenCV": by_opencv,
        "torchvision": _by_torchvision(images[:, None], labels, [theirs]),
    }


def _digits(images: np.ndarray, labels: np.ndarray) -> Result:
    result = _rates("Digit recipe", _digit_loaders(images, labels), len(labels))
    return result._replace(targets={"OpenCV": (6, 12), "torch grid_sample": (8, 12)})


def _beside_a_model(images: np.ndarray, labels: np.ndarray) -> Result:
    """Whether a loader's threads take from the model more than they give."""
    model = nn.Sequential(
        *(
            nn.Conv2d(1, 8, 5),
            nn.MaxPool2d(2),
            nn.ReLU(),
            nn.Conv2d(8, 16, 5),
            nn.MaxPool2d(2),
            nn.ReLU(),
        ),
        *(nn.Flatten(), nn.Linear(256, 10)),
    )
    optimizer = torch.optim.SGD(model.parameters(), 0.01)

    def train(epoch: Callable[[], Any]) -> int:
        count = 0
        for x, y in epoch():
            optimizer.zero_grad()
            nn.functional.cross_entropy(
                model(torch.as_tensor(x)), torch.as_tensor(y).long()
            ).backward()
            optimizer.step()
            count += len(y)
        return count

    loaders = _digit_loaders(images, labels)
    del loaders["torchvision"]
    ready = list(loaders[US]())
    loaders["mnist-store on one thread"] = partial(_on_one_thread, loaders[US])
    loaders["no loader: batches made beforehand"] = ready.__iter__
    contestants = {name: partial(train, epoch) for name, epoch in loaders.items()}
    # The differences are small beside the noise, so this race is longer.
    seconds = race(contestants, partial(np.testing.assert_equal, len(labels)), seconds_each=25)
    return Result("A small CNN trained on 20,480 augmented digits", "ms", scaled(seconds, 1e3), {})


def _on_one_thread(epoch: Callable[[], Any]) -> Iterator[Any]:
    with mock.patch.dict(os.environ, MNIST_STORE_THREADS="1"):
        yield from epoch()
