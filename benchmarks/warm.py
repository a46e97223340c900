"""Opening, lookups and epochs on IDX files that are in the page cache."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import datasets
import grain
import idx2numpy
import numpy as np
import torch
import torchvision
from tensordict import TensorDict
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset

import mnist_store
import mnist_store.torch
from benchmarks.data import (
    IMAGES,
    LABELS,
    Data,
    by_take,
    memmaps,
    plain_maps,
    repeated,
    shuffled_indices,
)
from benchmarks.race import BATCH, US, Result, exhaust, one_torch_thread, race, same_rows_as, scaled
from mnist_store.torch import TorchDataset

HUGGING_FACE = "Hugging Face datasets"


def results(data: Data) -> Iterator[Result]:
    images, labels = data.arrays()
    tensors = {"x": torch.from_numpy(images), "y": torch.from_numpy(labels).long()}
    TensorDict(tensors, [len(labels)]).memmap(str(data.root / "tensordict"))
    # Raw bytes are its fastest column, well ahead of Array2D and Image.
    datasets.disable_progress_bars()
    columns = {"x": [image.tobytes() for image in images], "y": labels}
    datasets.Dataset.from_dict(columns).save_to_disk(data.root / "arrow")
    for job in (
        partial(_open, 10),
        partial(_open, 1),
        _lookup,
        _view_lookup,
        _scaled_lookup,
        _epoch,
        _large_epoch,
    ):
        yield job(data, images, labels)


def _from_arrow(row: dict[str, Any]) -> tuple[np.ndarray, int]:
    return np.frombuffer(row["x"], np.uint8).reshape(28, 28), row["y"]


def _pair(row: Any) -> tuple[Any, Any]:
    return row["x"], row["y"]


def _open(calls: int, data: Data, images: np.ndarray, labels: np.ndarray) -> Result:
    row, paths = 31337, (str(data.folder / IMAGES), str(data.folder / LABELS))

    def from_file() -> tuple[Any, Any]:
        x, y = np.fromfile(paths[0], np.uint8, offset=16), np.fromfile(paths[1], np.uint8, offset=8)
        return x.reshape(-1, 28, 28)[row], y[row]

    contestants = {
        US: lambda: mnist_store.open(data.folder)["train"][row],
        "np.fromfile": from_file,
        "np.memmap, unchecked": lambda: [array[row] for array in memmaps(data.folder)],
        "idx2numpy": lambda: [idx2numpy.convert_from_file(path)[row] for path in paths],
        "torchvision": lambda: torchvision.datasets.MNIST(data.root)[row],
        "tensordict": lambda: _pair(TensorDict.load_memmap(data.root / "tensordict")[row]),
        HUGGING_FACE: lambda: _from_arrow(datasets.load_from_disk(data.root / "arrow")[row]),
    }
    same = same_rows_as(images[[row]], labels[[row]])
    seconds = race(
        contestants, lambda pair: same([([np.asarray(pair[0])], [int(pair[1])])]), calls=calls
    )
    if calls == 1:
        return Result("Open, with the CPU's caches cold", "ms", scaled(seconds, 1e3), {})
    targets = {"np.memmap, unchecked": (0.5, 1)}
    return Result("Open, read one image", "ms", scaled(seconds, 1e3), targets)


def _lookup(data: Data, images: np.ndarray, labels: np.ndarray) -> Result:
    rows = np.random.default_rng(0).integers(len(labels), size=10_000).tolist()
    ours, (x, y) = mnist_store.open(data.folder)["train"], memmaps(data.folder)
    vision, (plain_x, plain_y) = torchvision.datasets.MNIST(data.root), plain_maps(data.folder)
    mapped_x, mapped_y = _pair(TensorDict.load_memmap(data.root / "tensordict"))
    arrow = datasets.load_from_disk(data.root / "arrow")
    source = grain.MapDataset.source(_GrainSource(images, labels))
    contestants = {
        US: lambda: (ours[row] for row in rows),
        "two np.memmaps": lambda: ((x[row], y[row]) for row in rows),
        "np.asarray(memmap)": lambda: ((plain_x[row], plain_y[row]) for row in rows),
        "torchvision": lambda: (vision[row] for row in rows),
        "tensordict": lambda: ((mapped_x[row], mapped_y[row]) for row in rows),
        HUGGING_FACE: lambda: (_from_arrow(arrow[row]) for row in rows),
        "Grain": lambda: (source[row] for row in rows),
    }
    same = same_rows_as(images[rows], labels[rows])
    seconds = race(
        contestants,
        lambda pairs: same(([np.asarray(image)], [int(label)]) for image, label in pairs),
        finish=exhaust,
        calls=10,  # or whoever follows a slow peer refills the CPU's caches for the next
    )
    return Result(
        "Lookup", "µs", scaled(seconds, 1e6 / len(rows)), {"np.asarray(memmap)": (1.4, 2)}
    )


def _lookups(job: str, ours: Any, by_hand: Any, rows: list[int]) -> Result:
    same = same_rows_as(*map(np.array, zip(*by_hand(), strict=True)))
    seconds = race(
        {US: lambda: (ours[row] for row in rows), "by hand": by_hand},
        lambda pairs: same(([image], [int(label)]) for image, label in pairs),
        finish=exhaust,
    )
    return Result(job, "µs", scaled(seconds, 1e6 / len(rows)), {"by hand": (0.6, 1)})


def _view_lookup(data: Data, images: np.ndarray, labels: np.ndarray) -> Result:
    numbered = mnist_store.open(data.folder)["train"].with_fields(row=np.arange(len(labels)))
    ours, (x, y) = numbered.split(0.9, shuffle=True)[0], plain_maps(data.folder)
    chosen, rows = (
        ours.fields["row"][:],
        np.random.default_rng(0).integers(len(ours), size=10_000).tolist(),
    )
    return _lookups(
        "Lookup after a shuffled split",
        ours,
        lambda: ((x[n := chosen[row]], y[n]) for row in rows),
        rows,
    )


def _scaled_lookup(data: Data, images: np.ndarray, labels: np.ndarray) -> Result:
    ours, (x, y) = mnist_store.open(data.folder)["train"].normalize(), plain_maps(data.folder)
    rows, top = np.random.default_rng(0).integers(len(ours), size=10_000).tolist(), np.float32(255)
    return _lookups(
        "Lookup after normalize", ours, lambda: ((x[row] / top, y[row]) for row in rows), rows
    )


class _GrainSource:
    def __init__(self, images: np.ndarray, labels: np.ndarray) -> None:
        self.images, self.labels = images, labels

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> tuple[np.ndarray, Any]:
        return self.images[row], self.labels[row]


def _to_float(images: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    floats = images.astype(np.float32)
    floats /= 255
    return floats, labels.astype(np.int64)


def _epoch(data: Data, images: np.ndarray, labels: np.ndarray) -> Result:
    count, (x, y) = len(labels), plain_maps(data.folder)
    vision = torchvision.datasets.MNIST(data.root, transform=torchvision.transforms.ToTensor())
    mapped = TensorDict.load_memmap(data.root / "tensordict")
    arrow = datasets.load_from_disk(data.root / "arrow").with_format("arrow")

    def gather(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _to_float(x.take(rows, 0), y.take(rows))

    def by_tensordict() -> Iterator[Any]:
        for rows in torch.randperm(count).split(BATCH):
            batch = mapped[rows]
            yield batch["x"].float().div_(255), batch["y"]

    def by_arrow() -> Iterator[Any]:
        for table in map(arrow.__getitem__, shuffled_indices(count)):
            pixels = np.frombuffer(table["x"].combine_chunks().buffers()[2], np.uint8)
            yield _to_float(pixels[: len(table) * 784], table["y"].to_numpy())

    def by_grain(source: Any, convert: Any) -> Iterator[Any]:
        batches = source.shuffle(0).batch(BATCH).map(convert)
        return iter(batches.to_iter_dataset(grain.ReadOptions(0, 0)))

    contestants = {
        US: mnist_store.open(data.folder)["train"]
        .normalize()
        .batches(BATCH, shuffle=True)
        .__iter__,
        "NumPy take loop": lambda: map(gather, shuffled_indices(count)),
        "torchvision": [
            DataLoader(vision, BATCH, shuffle=True, num_workers=workers).__iter__
            for workers in (0, 2)
        ],
        "tensordict": by_tensordict,
        HUGGING_FACE: by_arrow,
        "Grain": [
            partial(by_grain, grain.MapDataset.range(count), gather),
            partial(by_grain, grain.MapDataset.source(_GrainSource(x, y)), lambda b: _to_float(*b)),
        ],
    }
    same = same_rows_as(*_to_float(images, labels))
    seconds = race(
        contestants, lambda epoch: same((a.reshape(-1, 784), b) for a, b in epoch), finish=exhaust
    )
    targets = {"NumPy take loop": (1.8, 3)}
    return Result("Shuffled float32 epoch", "ms", scaled(seconds, 1e3), targets)


def _large_epoch(data: Data, images: np.ndarray, labels: np.ndarray) -> Result:
    with repeated(data, 10) as folder:
        ours, (x, y) = mnist_store.open(folder)["train"], plain_maps(folder)
        contestants = {
            US: ours.batches(BATCH, shuffle=True).__iter__,
            "NumPy take loop": partial(by_take, x, y),
        }
        seconds = race(contestants, same_rows_as(x, y), finish=exhaust)
    return Result(
        "Shuffled epoch of bytes, warm 470 MB",
        "ms",
        scaled(seconds, 1e3),
        {"NumPy take loop": (1.2, 2)},
    )


def data_loader(data: Data) -> Iterator[Result]:
    """`TorchDataset` under our `DataLoader`, and under PyTorch's."""
    images, labels = data.arrays()
    x, y = torch.from_numpy(images), torch.from_numpy(labels).long()
    mapped = TensorDict({"x": x, "y": y}, [len(y)]).memmap(str(data.root / "loader-tensordict"))

    def epoch(dataset: Any, kind: Any = DataLoader, **options: Any) -> Any:
        return kind(dataset, BATCH, shuffle=True, **options).__iter__

    dataset, in_memory = TorchDataset(mnist_store.open(data.folder)["train"]), TensorDataset(x, y)
    sampler = BatchSampler(RandomSampler(in_memory), BATCH, drop_last=False)
    ours = {
        "Epoch of a TorchDataset": epoch(dataset, mnist_store.torch.DataLoader),
        "Epoch of a TorchDataset (PyTorch's DataLoader)": epoch(dataset),
    }
    peers = {
        "TensorDataset, BatchSampler": DataLoader(in_memory, None, sampler=sampler).__iter__,
        "TensorDataset": epoch(in_memory),
        "tensordict": epoch(mapped, collate_fn=_pair),
    }
    with one_torch_thread():
        same = same_rows_as(images, labels)
        seconds = race(ours | peers, same, finish=exhaust, clock=time.process_time)
    for job in ours:
        figures = {US: seconds[job]} | {peer: seconds[peer] for peer in peers}
        yield Result(job, "ms", scaled(figures, 1e3), {"TensorDataset, BatchSampler": (2, 3)})
