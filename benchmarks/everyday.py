"""Federated clients, and the mean image of a large file."""

from collections.abc import Iterator

import numpy as np

import mnist_store
from benchmarks.data import Data
from benchmarks.race import US, Result, race, scaled

_FLOWER = "flwr-datasets"
_BY_HAND = "NumPy, by hand"
_MEMMAP = "np.memmap"
_CLIENT_BATCH = 32
_COPIES = 100


def results(data: Data) -> Iterator[Result]:
    yield _clients(data, 100, 0.3, {_FLOWER: (50, 200)})
    yield _clients(data, 10_000, 0.3, {})
    yield _mean_image(data)


def _clients(data: Data, n: int, alpha: float, targets: dict) -> Result:
    """Each makes the partition, and reads one shuffled epoch of every client as arrays."""
    import datasets
    from flwr_datasets.partitioner import DirichletPartitioner

    images, labels = data.arrays()
    train = mnist_store.open(data.folder)["train"]
    features = datasets.Features(
        image=datasets.Array2D((28, 28), "uint8"), label=datasets.Value("uint8")
    )
    theirs = datasets.Dataset.from_dict({"image": images, "label": labels}, features)

    def ours() -> int:
        clients = train.partition(n, alpha=alpha)
        loaders = (client.batches(_CLIENT_BATCH, shuffle=True) for client in clients)
        return sum(len(batch.images) for loader in loaders for batch in loader)

    def flower() -> int:
        partitioner = DirichletPartitioner(n, "label", alpha, min_partition_size=0)
        partitioner.dataset, count = theirs, 0
        for client in range(n):
            if len(rows := partitioner.load_partition(client)):
                # Reading a client whole is its quickest way, and uint8 spares a conversion.
                whole = rows.with_format("numpy", dtype=np.uint8)[:]
                count += _epoch(whole["image"], whole["label"], np.arange(len(rows)))
        return count

    def by_hand() -> int:
        rng, owners = np.random.default_rng(0), np.empty(len(labels), int)
        for label in range(10):
            rows = np.flatnonzero(labels == label)
            owners[rows] = rng.choice(n, len(rows), p=rng.dirichlet([alpha] * n))
        ends = np.cumsum(np.bincount(owners, minlength=n))
        return sum(_epoch(images, labels, rows) for rows in np.split(owners.argsort(), ends[:-1]))

    def check(count: int) -> None:
        assert count == len(labels)

    seconds = race({US: ours, _FLOWER: flower, _BY_HAND: by_hand}, check)
    job = f"{n:,} Dirichlet clients, and an epoch of each"
    return Result(job, "ms", scaled(seconds, 1e3), targets)


def _epoch(images: np.ndarray, labels: np.ndarray, rows: np.ndarray) -> int:
    order = np.random.permutation(rows)
    starts = range(0, len(order), _CLIENT_BATCH)
    batches = (order[start : start + _CLIENT_BATCH] for start in starts)
    return sum(len((images.take(at, 0), labels.take(at))[0]) for at in batches)


def _mean_image(data: Data) -> Result:
    images, _ = data.arrays()
    path = data.folder.with_name("many-images")
    with mnist_store.IdxWriter(path, row_shape=(28, 28)) as writer:
        for _ in range(_COPIES):
            writer.append(images)
    shape, due = (_COPIES * len(images), 28, 28), images.mean(axis=0)
    contestants = {
        US: lambda: np.mean(mnist_store.open_pair(path).images, axis=0),
        _MEMMAP: lambda: np.mean(np.memmap(path, np.uint8, "r", 16, shape), axis=0),
    }
    seconds = race(contestants, lambda mean: np.testing.assert_allclose(mean, due))
    path.unlink()
    return Result("The mean image of 4.7 GB", "ms", scaled(seconds, 1e3), {_MEMMAP: (1, 4)})
