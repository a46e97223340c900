"""A user's script, which pyright must pass without casts. It is checked, and not run."""

import io
from typing import Any, assert_type

import numpy as np
import torch
from numpy.typing import NDArray

import mnist_store
from mnist_store import Batch, Dataset, FieldBatch, IndexedBatch, IndexedFieldBatch, augment, compat
from mnist_store.torch import DataLoader, TorchDataset, TorchLoader, datasets, transforms
from mnist_store.torch.transforms import v2


def look_up(train: Dataset) -> None:
    image, label = train[0]
    assert_type(image, NDArray[Any])
    assert_type(train[2:5], Batch)
    assert_type(train[[1, 2]].images, NDArray[Any])
    assert_type(train.indices, NDArray[np.int64])
    print(image.shape, label + 1, train.labels[:3], train.labels.max(), train.fields["path"][0])
    images: mnist_store.LazyArray = train.images
    print(images.nbytes, np.mean(images, axis=0).shape, images.take([1], axis=0), images.std())
    print(images.sum(), images.var(), images.min(), np.asarray(images).shape, images.tolist())
    for image, label in train.select(train.labels == 3):
        print(image.mean(), label)


def views(train: Dataset) -> Dataset:
    first, _ = train.split(0.9, shuffle=True)
    (first, _), *_ = first.folds(5, stratify=True)
    first = first.select_classes(["cat", 3]).partition(10, alpha=0.3)[0].select(np.arange(5))
    first = first.resize((14, 14)).pad(2).to_rgb().transpose().channels_first().flatten()
    first = first.with_labels([1, 2], classes=["a", "b"]).with_fields(age=np.ones(2)).one_hot()
    first = first.label_column(0).map(lambda images: images / 2).to_uint8()
    stats: mnist_store.Stats = first.stats()
    print(first.fingerprint().upper(), first.classes, first.show().size, first.to_dask())
    return mnist_store.concat([first.normalize(stats.mean, stats.std), train])


def batches(train: Dataset) -> None:
    steps = [augment.RandomCrop(28, padding=2), augment.RandomAffine(10)]
    loader: mnist_store.Loader[Batch] = train.batches(64, shuffle=True, augment=steps)
    for images, labels in loader:
        assert_type(images, NDArray[Any])
        print(labels.shape)
    assert_type(next(iter(train.batches(8, with_indices=True, seed=0))), IndexedBatch)
    assert_type(next(iter(train.batches(8, fields=["path"]))), FieldBatch)
    assert_type(next(iter(train.batches(8, with_indices=True, fields=[]))), IndexedFieldBatch)
    for (first, second), _ in train.batches(8, augment=augment.Views(steps, steps)):
        print(first.shape, second.shape)
    loader.load_state_dict(loader.state_dict())
    loader.set_epoch(len(loader) + loader.seed)


def files() -> None:
    with mnist_store.open("data", labels={"train": "a.npy"}, shape=(8, 8), skip_bad=True) as store:
        assert_type(store, mnist_store.Store)
        print(store.sources[0].upper(), store.ignored, store.spec["splits"]["train"])
        mnist_store.convert(mnist_store.open("data", spec=store.spec), "out.zarr")["train"]
    pair = mnist_store.open_pair("images", "labels")
    made = Dataset.from_arrays(mnist_store.open_idx("images")), Dataset.from_iterable([])
    mnist_store.write_idx(io.BytesIO(), pair.images)
    with mnist_store.IdxWriter("images", row_shape=(2, 2)) as writer:
        writer.append(np.ones((2, 2)))
    with mnist_store.edit("out.zarr", message="more") as splits:
        splits["train"] = mnist_store.concat([splits["train"], *made])
    history: mnist_store.History = mnist_store.history("out.zarr")
    latest: mnist_store.Version = history[-1]
    print(latest.number + 1, history.tag(1, "paper"), compat.load_data("data")[0][0].shape)


def checks() -> None:
    try:
        report: mnist_store.Report = mnist_store.verify("data", against="out.zarr")
    except (
        mnist_store.FormatError,
        mnist_store.CorruptDataError,
        mnist_store.DatasetNotFoundError,
    ):
        raise mnist_store.MnistStoreError from None
    problems: list[mnist_store.Problem] = report.problems
    found: mnist_store.Audit = mnist_store.audit(mnist_store.fetch("sample"), deep=True)
    changes: mnist_store.Diff = mnist_store.diff("out.zarr@1", "out.zarr")
    print(report.ok, problems[0].message, found.distinct["train"][0], len(found.leaks), changes)
    viewer: mnist_store.Viewer = mnist_store.browse("data")
    print(viewer.url.upper(), mnist_store.DataWarning)


def with_pytorch(train: Dataset) -> None:
    steps = transforms.Compose([transforms.RandomCrop(28), transforms.ToTensor(), v2.ToImage()])
    digits = datasets.MNIST("data", train=True, transform=steps)
    for images, labels in DataLoader(digits, batch_size=64, shuffle=True):
        print(images.shape, labels.shape)
    stock = torch.utils.data.DataLoader(TorchDataset(train), batch_size=8)
    print(len(stock), digits[0], digits.classes, next(iter(TorchLoader(train.batches(8)))))
