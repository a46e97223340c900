"""torchvision's dataset classes, with our loading and with batches on the compiled path."""

import os
import shutil
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision import datasets

from mnist_store._api.open import open as open_store
from mnist_store._api.open import open_idx, open_pair
from mnist_store._base.errors import DatasetNotFoundError
from mnist_store._catalog import catalog, downloads
from mnist_store._ops.matching import flattened, name_of
from mnist_store._rows.base import Array, Indices
from mnist_store._rows.memory import ArrayRows
from mnist_store._rows.views import Picked
from mnist_store._storage import atomic, containers
from mnist_store._storage.entry import Entry
from mnist_store._torch import stand_ins
from mnist_store._torch.batching import WholeBatches, plain_rows
from mnist_store._torch.matching import Matcher
from mnist_store._torch.samples import Samples


class _NotDownloadedError(DatasetNotFoundError, RuntimeError):
    """Scripts catch the `RuntimeError` that torchvision raises."""


class _Batched:
    """Whole batches for one of torchvision's datasets, whose attributes scripts may change."""

    data: Any
    targets: Any
    transform: Any
    target_transform: Any
    _has_use_for_stand_ins = True

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher()

    @property
    def _theirs(self) -> Any:
        return next(k for k in type(self).__mro__ if k.__module__.startswith("torchvision."))

    @property
    def _is_as_torchvision(self) -> bool:
        kind: Any = type(self)
        return bool(kind.__getitem__.__module__.startswith("torchvision."))

    def _pixels(self) -> Array | None:
        is_tensor = type(self.data) is torch.Tensor and self.data.dtype == torch.uint8
        pixels = self.data.numpy() if is_tensor and self.data.is_cpu else self.data
        is_bytes = isinstance(pixels, np.ndarray) and pixels.dtype == np.uint8 and pixels.ndim > 2
        return pixels if is_bytes and pixels.shape[3:] in ((), (3,)) else None

    @WholeBatches
    def __getitems__(self: Any, indices: Sequence[int]) -> Sequence[Any]:
        pixels: Any = self._pixels() if hasattr(self, "data") else None
        is_whole = pixels is not None and len(self) == len(pixels)
        if not is_whole or (rows := plain_rows(indices, len(pixels))) is None:
            return [self[index] for index in indices]
        axis = 2 if pixels.ndim == 4 else None
        pictures = Picked(ArrayRows(pixels), rows)
        if found := self._inner_transforms(pixels):
            batch = stand_ins.Batch(self._matcher, pictures, axis)
            items = stand_ins.items(found, batch, lambda number: self[indices[number]])
            self._has_use_for_stand_ins = not batch.is_touched and batch.unused <= 2 * len(rows)
            return items
        if not self._is_as_torchvision:
            return [self[index] for index in indices]
        images = self._matcher.run(self.transform, "picture", pictures, axis)
        labels = self._labels(rows)
        if self.target_transform is not None:
            plain = labels.tolist() if isinstance(labels, torch.Tensor) else labels
            labels = list(map(self.target_transform, plain))
        if isinstance(images, torch.Tensor):
            return Samples.of(images, labels, has_plain_labels=True)
        return list(
            zip(images, labels if isinstance(labels, list) else labels.tolist(), strict=True)
        )

    def _inner_transforms(self, pixels: Array) -> list[tuple[Any, Any]]:
        """Those that the user's own code calls."""
        steps = flattened(self.transform)
        holder = steps[0] if self._is_as_torchvision and steps else self
        if name_of(holder) or not steps or not self._has_use_for_stand_ins:
            return []
        form = pixels.shape[1:], 2 if pixels.ndim == 4 else None
        return stand_ins.places(holder, lambda t: self._matcher.matched(flattened(t), *form) > 0)

    def _labels(self, rows: Indices) -> Any:
        """A tensor that stands for plain integers, or else a list."""
        targets = self.targets
        if type(targets) is torch.Tensor and targets.dtype == torch.int64 and targets.is_cpu:
            return torch.from_numpy(targets.numpy()[rows].reshape(len(rows)))
        return [int(targets[row]) for row in rows.tolist()]

    def __repr__(self) -> str:
        text, pixels = super().__repr__(), self._pixels()
        if self.transform is None or pixels is None:
            return text
        axis = 2 if pixels.ndim == 4 else None
        runs = self._matcher.describe(self.transform, "picture", pixels.shape[1:], axis)
        if self._inner_transforms(pixels):
            runs = "your own code one by one, and the transforms that it holds compiled"
        elif not self._is_as_torchvision:
            runs = "all one by one, through your own __getitem__"
        return f"{text}\n    Under a DataLoader: {runs}"


def _unpack(
    name: str, mirrors: Sequence[str], paths: list[Path], entry: Callable[..., Entry]
) -> None:
    """Fetch files through the catalogue, and put them where torchvision would."""
    item = catalog.item(name)
    folder = downloads.obtain(item._replace(mirrors=list(mirrors or item.mirrors)))
    with containers.kept_open():
        for path in (path for path in paths if not _either(path).is_file()):
            with (
                entry(path, folder, item).unpacked() as stream,
                atomic.staged(path, lambda: None) as new,
                new.open("wb") as file,
            ):
                shutil.copyfileobj(stream, file, 2**20)


def _either(path: Path) -> Path:
    """A file, or else its `.gz`."""
    return path if path.exists() else path.with_name(f"{path.name}.gz")


class _Idx(_Batched):
    """A subclass with `resources` of its own is downloaded and found as torchvision does it."""

    _catalog_name: str

    @property
    def _is_stock(self: Any) -> bool:
        return self.resources is self._theirs.resources

    @property
    def raw_folder(self: Any) -> str:
        """Where the files are. A subclass has a folder of its own name, if there is one."""
        named = os.path.join(self.root, type(self).__name__, "raw")
        is_own = os.path.isdir(named) or not self._is_stock
        return named if is_own else os.path.join(self.root, self._theirs.__name__, "raw")

    def _files(self: Any, train: bool) -> list[Path]:
        names = "images-idx3-ubyte", "labels-idx1-ubyte"
        return [Path(self.raw_folder, f"{'train' if train else 't10k'}-{name}") for name in names]

    def _downloaded(self, path: Path, folder: Path, item: catalog.Item) -> Entry:
        return Entry(str(folder / f"{path.name}.gz"))

    def _check_exists(self: Any) -> bool:
        if not self._is_stock:
            return bool(self._theirs._check_exists(self))
        return all(_either(path).is_file() for path in self._files(self.train))

    def _check_legacy_exist(self: Any) -> bool:
        """Tensors that an old torchvision left are read only for want of the files."""
        return not self._check_exists() and bool(self._theirs._check_legacy_exist(self))

    def download(self: Any) -> None:
        """Fetch the files through the catalogue, and unpack them where torchvision would.

        >>> from mnist_store.torch import MNIST
        >>> _ = mnist_store.convert("catalog:sample", "data/MNIST/raw", to="idx")
        >>> MNIST("data").download()  # the files are there, so this fetches nothing
        """
        if not self._is_stock:
            self._theirs.download(self)
        elif not self._check_exists():
            mirrors = () if self.mirrors is self._theirs.mirrors else self.mirrors
            paths = [*self._files(True), *self._files(False)]
            _unpack(self._catalog_name, mirrors, paths, self._downloaded)

    def _load_data(self: Any) -> tuple[torch.Tensor, torch.Tensor]:
        images, labels = map(_either, self._files(self.train))
        checked, mapped = open_pair(images, labels), open_idx(images)
        private = np.memmap(str(mapped.filename), mapped.dtype, "c", mapped.offset, mapped.shape)
        return torch.from_numpy(private), torch.from_numpy(np.array(checked.labels, np.int64))


class MNIST(_Idx, datasets.MNIST):
    """torchvision's `MNIST`, with its arguments, attributes and hooks.

    `data` is mapped, and you may assign or change it, which never touches the files. `repr` says
    which steps of the transform run on whole batches.

    >>> from mnist_store.torch import MNIST
    >>> _ = mnist_store.convert("catalog:sample", "data/MNIST/raw", to="idx")
    >>> MNIST("data", train=False).targets[:3]
    tensor([7, 2, 1])
    """

    _catalog_name = "mnist"


class FashionMNIST(_Idx, datasets.FashionMNIST):
    """torchvision's `FashionMNIST`. See `MNIST`.

    >>> mnist_store.torch.FashionMNIST.classes[9]
    'Ankle boot'
    """

    _catalog_name = "fashion-mnist"


class KMNIST(_Idx, datasets.KMNIST):
    """torchvision's `KMNIST`. See `MNIST`.

    >>> mnist_store.torch.KMNIST.classes[:3]
    ['o', 'ki', 'su']
    """

    _catalog_name = "kmnist"


class EMNIST(_Idx, datasets.EMNIST):
    """torchvision's `EMNIST`. As there, the pictures lie on their sides. See `MNIST`.

    >>> mnist_store.torch.EMNIST.splits
    ('byclass', 'bymerge', 'balanced', 'letters', 'digits', 'mnist')
    """

    @property
    def _catalog_name(self) -> str:  # type: ignore[override]
        return f"emnist-{self.split}"

    def _files(self, train: bool) -> list[Path]:
        named = (f"emnist-{self.split}-{path.name}" for path in super()._files(train))
        return [Path(self.raw_folder, name.replace("t10k", "test")) for name in named]

    def _downloaded(self, path: Path, folder: Path, item: catalog.Item) -> Entry:
        return Entry(str(folder / item.downloads[0].name), f"gzip/{path.name}.gz")


class QMNIST(_Batched, datasets.QMNIST):
    """torchvision's `QMNIST`, loaded by torchvision, with batches as for `MNIST`.

    >>> sorted(mnist_store.torch.QMNIST.subsets)
    ['nist', 'test', 'test10k', 'test50k', 'train']
    """

    def _labels(self, rows: Indices) -> Any:
        chosen = self.targets[torch.from_numpy(rows)]
        return chosen[:, 0].long().contiguous() if self.compat else list(chosen)


class USPS(_Batched, datasets.USPS):
    """torchvision's `USPS`, loaded by torchvision, with batches as for `MNIST`.

    >>> sorted(mnist_store.torch.USPS.split_list)
    ['test', 'train']
    """


class SVHN(_Batched, datasets.SVHN):
    """torchvision's `SVHN`, loaded by torchvision, with batches as for `MNIST`.

    >>> sorted(mnist_store.torch.SVHN.split_list)
    ['extra', 'test', 'train']
    """

    def _pixels(self) -> Array | None:
        is_bytes = isinstance(self.data, np.ndarray) and self.data.dtype == np.uint8
        is_colour = is_bytes and self.data.ndim == 4 and self.data.shape[1] == 3
        return np.moveaxis(self.data, 1, 3) if is_colour else None

    def _labels(self, rows: Indices) -> Any:
        return [int(self.labels[row]) for row in rows.tolist()]


class _Cifar(_Batched):
    """Our reader runs nothing in the pickles, so it needs no hash of them first."""

    mirrors: Sequence[str] = ()
    """Base URLs to try in place of the catalogue's."""
    _catalog_name: str

    def __init__(
        self: Any,
        root: Any,
        train: bool = True,
        transform: Any = None,
        target_transform: Any = None,
        download: bool = False,
    ) -> None:
        if not self._is_stock:
            super().__init__(root, train, transform, target_transform, download)  # type: ignore[call-arg]
            return
        datasets.VisionDataset.__init__(self, root, None, transform, target_transform)
        self.train = train
        if download:
            self.download()
        if missing := self._missing():
            raise _NotDownloadedError(f"Dataset not found: {missing[0]}. Pass download=True.")
        store = open_store(Path(self.root, self.base_folder), format="cifar")
        dataset = store["train" if train else "test"]
        self.data, self.targets = np.array(dataset.images), np.asarray(dataset.labels).tolist()
        self.classes = list((dataset.classes or {}).values())
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}

    @property
    def _is_stock(self) -> bool:
        hooks = "url", "train_list", "test_list", "meta", "_load_meta", "_check_integrity"
        return all(getattr(type(self), name) is getattr(self._theirs, name) for name in hooks)

    def _missing(self: Any) -> list[Path]:
        names = [name for name, _ in (*self.train_list, *self.test_list)] + [self.meta["filename"]]
        paths = (Path(self.root, self.base_folder, name) for name in names)
        return [path for path in paths if not _either(path).is_file()]

    def _labels(self, rows: Indices) -> Any:
        labels = [self.targets[row] for row in rows.tolist()]
        are_plain = {*map(type, labels)} == {int}
        return torch.from_numpy(np.array(labels, np.int64)) if are_plain else labels

    def download(self: Any) -> None:
        """Fetch the files through the catalogue, and unpack them where torchvision would.

        >>> mnist_store.torch.CIFAR10("data", download=True)  # doctest: +SKIP
        """

        def member(path: Path, folder: Path, item: catalog.Item) -> Entry:
            return Entry(str(folder / item.downloads[0].name), f"{path.parent.name}/{path.name}")

        if not self._is_stock:
            super().download()  # type: ignore[misc]
        elif missing := self._missing():
            _unpack(self._catalog_name, self.mirrors, missing, member)


class CIFAR10(_Cifar, datasets.CIFAR10):
    """torchvision's `CIFAR10`. See `MNIST`.

    >>> mnist_store.torch.CIFAR10.base_folder
    'cifar-10-batches-py'
    """

    _catalog_name = "cifar-10"


class CIFAR100(_Cifar, datasets.CIFAR100):
    """torchvision's `CIFAR100`, with the fine labels. See `MNIST`.

    >>> mnist_store.torch.CIFAR100.base_folder
    'cifar-100-python'
    """

    _catalog_name = "cifar-100"
