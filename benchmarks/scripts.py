"""The data side of whole training scripts, on torchvision and with only the imports changed."""

import os
import random
import shutil
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torchvision
from PIL import Image
from torch.utils.data import DataLoader, Dataset, default_collate, random_split
from torchvision.transforms import v2 as torchvision_v2

import mnist_store.torch
from benchmarks.data import MEAN, STD, Data
from benchmarks.race import US, Result, one_torch_thread, rates
from mnist_store.torch.transforms import v2 as our_v2

_CHECKED_BATCHES = 8
_COLOURS = MEAN.tolist(), STD.tolist()
_THEIRS, _UNDER_PYTORCH = "torchvision", "mnist-store under PyTorch's DataLoader"


class Imports(NamedTuple):
    """All that differs between the three forms of a script."""

    DataLoader: Any
    datasets: Any
    transforms: Any
    v2: Any


_OURS = Imports(
    mnist_store.torch.DataLoader, mnist_store.torch.datasets, mnist_store.torch.transforms, our_v2
)
IMPORTS = {
    _THEIRS: Imports(DataLoader, torchvision.datasets, torchvision.transforms, torchvision_v2),
    _UNDER_PYTORCH: _OURS._replace(DataLoader=DataLoader),
    US: _OURS,
}


class Inputs:
    """Pictures made of digits and noise. Each set is over 45 MB when decoded."""

    def __init__(self, data: Data) -> None:
        digits, labels = data.arrays()
        generator = np.random.default_rng(0)
        self.root, self.labels = data.root, labels[:50_000].tolist()
        planes = np.pad(digits, ((0, 0), (2, 2), (2, 2)))[np.arange(50_000)[:, None] + [0, 1, 2]]
        planes = planes // 2 + generator.integers(128, size=planes.shape, dtype=np.uint8)
        self.colour = planes.transpose(0, 2, 3, 1)  # strided, as torchvision holds CIFAR
        self.small = self._folder("small", [(64, 64)] * 8000)
        self.mixed = self._folder("mixed", generator.integers(40, 121, (4000, 2)).tolist())
        self.large = self._folder("large", generator.integers(375, 501, (400, 2)).tolist())

    def _folder(self, name: str, sizes: list[Any]) -> Path:
        for row, size in enumerate(sizes):
            path = self.root / name / str(self.labels[row]) / f"{row}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(self.colour[row]).resize(size).save(path, quality=90)
        return self.root / name

    def cifar(self, use: Imports, transform: Any) -> Any:
        """Without `__init__`, which takes only the files with CIFAR's own hashes."""
        dataset = use.datasets.CIFAR10.__new__(use.datasets.CIFAR10)
        dataset.data, dataset.targets = self.colour, self.labels
        dataset.transform, dataset.target_transform = transform, None
        return dataset


def _floats(steps: Any) -> list[Any]:
    return [steps.ToTensor(), steps.Normalize(*_COLOURS)]


def _crop_and_flip(steps: Any, size: int = 32) -> list[Any]:
    return [steps.RandomCrop(size, padding=4), steps.RandomHorizontalFlip(), *_floats(steps)]


def _distortions(steps: Any) -> list[Any]:
    return [
        steps.RandomResizedCrop(32, scale=(0.2, 1)),
        steps.RandomHorizontalFlip(),
        steps.RandomApply([steps.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8),
        steps.RandomGrayscale(0.2),
    ]


class _Views:
    def __init__(self, *transforms: Any) -> None:
        self.transforms = transforms

    def __call__(self, image: Any) -> list[Any]:
        return [transform(image) for transform in self.transforms]


class _Transformed(Dataset):
    """Any sequence of pairs, with a transform of its own."""

    def __init__(self, pairs: Any, transform: Any) -> None:
        self.pairs, self.transform = pairs, transform

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        image, label = self.pairs[index]
        return self.transform(image), label


def introductory(use: Imports, inputs: Inputs) -> Any:
    steps = use.transforms
    transform = steps.Compose([steps.ToTensor(), steps.Normalize((0.1307,), (0.3081,))])
    return use.DataLoader(use.datasets.MNIST(inputs.root, transform=transform), 64, shuffle=True)


def crop_and_flip(use: Imports, inputs: Inputs, workers: int = 0) -> Any:
    dataset = inputs.cifar(use, use.transforms.Compose(_crop_and_flip(use.transforms)))
    return use.DataLoader(dataset, 128, shuffle=True, num_workers=workers)


def wrapped_split(use: Imports, inputs: Inputs) -> Any:
    training, _ = random_split(inputs.cifar(use, None), [0.9, 0.1])
    transform = use.transforms.Compose(_crop_and_flip(use.transforms))
    return use.DataLoader(_Transformed(training, transform), 128, shuffle=True)


def simclr(use: Imports, inputs: Inputs) -> Any:
    view = use.transforms.Compose([*_distortions(use.transforms), *_floats(use.transforms)])
    return use.DataLoader(inputs.cifar(use, _Views(view, view)), 128, shuffle=True)


def byol(use: Imports, inputs: Inputs) -> Any:
    steps = use.transforms

    def view(blurred: float, solarized: float) -> Any:
        blur = steps.RandomApply([steps.GaussianBlur(3)], blurred)
        solarize = steps.RandomSolarize(128, solarized)
        return steps.Compose([*_distortions(steps), blur, solarize, *_floats(steps)])

    dataset = inputs.cifar(use, _Views(view(1, 0), view(0.1, 0.2)))
    return use.DataLoader(dataset, 128, shuffle=True)


def v2_on_tensors(use: Imports, inputs: Inputs) -> Any:
    v2 = use.v2
    changes = [v2.ToImage(), v2.RandomHorizontalFlip(), v2.TrivialAugmentWide()]
    floats = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(*_COLOURS)]
    transform = v2.Compose([*changes, *floats, v2.RandomErasing(0.25), v2.ToPureTensor()])
    return use.DataLoader(inputs.cifar(use, transform), 128, shuffle=True)


def numpy_arrays(use: Imports, inputs: Inputs) -> Any:
    steps = use.transforms
    pairs = list(zip(np.ascontiguousarray(inputs.colour), inputs.labels, strict=True))
    transform = steps.Compose([steps.ToPILImage(), steps.RandomRotation(15), *_floats(steps)])
    return use.DataLoader(_Transformed(pairs, transform), 128, shuffle=True)


def compose_for_each_sample(use: Imports, inputs: Inputs) -> Any:
    def transform(image: Any) -> Any:
        return use.transforms.Compose(_crop_and_flip(use.transforms))(image)

    return use.DataLoader(_Transformed(inputs.cifar(use, None), transform), 128, shuffle=True)


def mixup(use: Imports, inputs: Inputs) -> Any:
    mix = use.v2.MixUp(num_classes=10)
    dataset = inputs.cifar(use, use.transforms.Compose(_crop_and_flip(use.transforms)))
    return use.DataLoader(
        dataset, 128, shuffle=True, collate_fn=lambda samples: mix(*default_collate(samples))
    )


def small_pictures(use: Imports, inputs: Inputs) -> Any:
    transform = use.transforms.Compose(_crop_and_flip(use.transforms, 64))
    return use.DataLoader(use.datasets.ImageFolder(inputs.small, transform), 128, shuffle=True)


def _resized(use: Imports, folder: Path, size: int) -> Any:
    steps = use.transforms
    changes = [steps.RandomResizedCrop(size), steps.RandomHorizontalFlip()]
    dataset = use.datasets.ImageFolder(folder, steps.Compose([*changes, *_floats(steps)]))
    return use.DataLoader(dataset, 32, shuffle=True)


def mixed_sizes(use: Imports, inputs: Inputs) -> Any:
    return _resized(use, inputs.mixed, 64)


def photographs(use: Imports, inputs: Inputs) -> Any:
    return _resized(use, inputs.large, 224)


def _check(builds: dict[str, Callable[[], Any]]) -> None:
    """From one seed, all give the same batches, and leave the generators in the same states."""
    outcomes = []
    for build in builds.values():
        torch.manual_seed(0)
        random.seed(0)
        batches = list(islice(build(), _CHECKED_BATCHES))
        outcomes.append([batches, torch.get_rng_state(), random.getstate()[1]])
    for outcome in outcomes[1:]:
        torch.testing.assert_close(outcome, outcomes[0], rtol=0, atol=0)


def _count(batches: Iterable[Any]) -> int:
    return sum(len(labels) for _, labels in batches)


def _for_a_while(batches: Iterator[Any]) -> int:
    """How many images come in a fifth of a second, or in the batch that ends after it."""
    count, end = 0, time.perf_counter() + 0.2
    while time.perf_counter() < end:
        count += len(next(batches)[1])
    return count


def _running(builds: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """Each turn goes on where the last one stopped, epoch after epoch."""
    _check(builds)
    streams = {name: chain.from_iterable(repeat(build())) for name, build in builds.items()}
    turns = {name: partial(_for_a_while, stream) for name, stream in streams.items()}
    return rates(turns, time.process_time, turns=7)


def _cached(builds: dict[str, Callable[[], Any]]) -> dict[str, float]:
    _count(builds[US]())
    return _running(builds)


def _first_epoch(builds: dict[str, Callable[[], Any]]) -> dict[str, float]:
    def empty_cache() -> None:
        shutil.rmtree(os.environ["MNIST_STORE_CACHE"], ignore_errors=True)

    def afresh(build: Callable[[], Any]) -> Any:
        empty_cache()
        return build()

    _check({name: partial(afresh, build) for name, build in builds.items()})
    return rates(_epochs(builds), time.process_time, turns=3, before=empty_cache)


def _by_wall_clock(builds: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """Whole epochs, or workers would get ahead during the others' turns."""
    _check(builds)
    return rates(_epochs(builds), time.perf_counter, turns=3)


def _epochs(builds: dict[str, Callable[[], Any]]) -> dict[str, Callable[[], int]]:
    return {name: lambda build=build: _count(build()) for name, build in builds.items()}


class Script(NamedTuple):
    name: str
    build: Callable[[Imports, Inputs], Any]
    measure: Callable[[dict[str, Callable[[], Any]]], dict[str, float]] = _running
    target: tuple[float, float] | None = None
    """The floor and the aim under our DataLoader."""
    pytorch_target: tuple[float, float] | None = None


SCRIPTS = [
    Script("introductory MNIST", introductory, target=(80, 150), pytorch_target=(25, 50)),
    Script("CIFAR crop and flip", crop_and_flip, target=(50, 100), pytorch_target=(20, 40)),
    Script("CIFAR with two workers", partial(crop_and_flip, workers=2), _by_wall_clock),
    Script("a wrapper around a split", wrapped_split, target=(8, 20)),
    Script("SimCLR's two views", simclr, target=(9, 25)),
    Script("BYOL, with blur and solarize", byol),
    Script("v2 on tensors, TrivialAugment and erasing", v2_on_tensors),
    Script("NumPy arrays through ToPILImage", numpy_arrays),
    Script("a new Compose for each sample", compose_for_each_sample),
    Script("MixUp in a collate_fn", mixup),
    Script("ImageFolder of 64x64, first epoch", small_pictures, _first_epoch, (0.9, 1.5)),
    Script("ImageFolder of 64x64, cached", small_pictures, _cached, (20, 50)),
    Script("ImageFolder of many small sizes, cached", mixed_sizes, _cached),
    Script("ImageFolder of photographs", photographs),
]


def results(data: Data) -> Iterator[Result]:
    inputs, all_figures = Inputs(data), []
    with one_torch_thread():
        for script in SCRIPTS:
            builds = {name: partial(script.build, use, inputs) for name, use in IMPORTS.items()}
            all_figures.append(figures := script.measure(builds))
            yield from _pair(
                f"Script: {script.name}", figures, script.target, script.pytorch_target
            )
    means = {name: statistics.geometric_mean(own[name] for own in all_figures) for name in IMPORTS}
    yield from _pair(f"All {len(SCRIPTS)} scripts, geometric mean", means)


def _pair(
    job: str, figures: dict[str, float], target: Any = None, pytorch_target: Any = None
) -> Iterator[Result]:
    """Against torchvision: under our DataLoader, and then under PyTorch's."""
    rows = (job, US, target), (f"{job} (PyTorch's DataLoader)", _UNDER_PYTORCH, pytorch_target)
    for title, ours, goals in rows:
        pair = {US: figures[ours], _THEIRS: figures[_THEIRS]}
        yield Result(title, "images/s", pair, {_THEIRS: goals} if goals else {})
