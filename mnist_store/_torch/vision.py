"""torchvision's dataset classes, with our downloads, mapped IDX files and steps in C."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision import datasets

from mnist_store._api.open import open_idx, open_pair
from mnist_store._catalog import catalog, downloads
from mnist_store._disk import atomic
from mnist_store._rows.base import Array
from mnist_store._storage import containers
from mnist_store._storage.entry import Entry
from mnist_store._torch.aliases import DropIn
from mnist_store._torch.in_memory import InMemory


def _torchvision_class(dataset: object) -> Any:
    """The class of torchvision's that a dataset is closest to."""
    return next(
        kind for kind in type(dataset).__mro__ if kind.__module__.startswith("torchvision.")
    )


def _unpack(
    name: str, mirrors: Sequence[str], paths: list[Path], entry: Callable[..., Entry]
) -> None:
    """Fetch files through the catalogue, and put them where torchvision would."""
    item = catalog.item(name)
    folder = downloads.obtain(item._replace(mirrors=list(mirrors or item.mirrors)))
    with containers.kept_open():
        for path in paths:
            with (
                entry(path, folder, item).unpacked() as stream,
                atomic.staged(path, lambda: None) as new,
                new.open("wb") as file,
            ):
                shutil.copyfileobj(stream, file, 2**20)


def _plain_or_gz(path: Path) -> Path:
    """A file, or else its `.gz`."""
    return path if path.exists() else path.with_name(f"{path.name}.gz")


class _Idx(InMemory):
    """A subclass with `resources` of its own is downloaded and found as torchvision does it."""

    _catalog_name: str

    @property
    def _is_stock(self: Any) -> bool:
        return self.resources is _torchvision_class(self).resources

    def _files(self: Any, train: bool) -> list[Path]:
        names = "images-idx3-ubyte", "labels-idx1-ubyte"
        return [Path(self.raw_folder, f"{'train' if train else 't10k'}-{name}") for name in names]

    def _downloaded(self, path: Path, folder: Path, item: catalog.Item) -> Entry:
        return Entry(str(folder / f"{path.name}.gz"))

    def _check_exists(self: Any) -> bool:
        if not self._is_stock:
            return bool(_torchvision_class(self)._check_exists(self))
        return all(_plain_or_gz(path).is_file() for path in self._files(self.train))

    def _check_legacy_exist(self: Any) -> bool:
        """Tensors that an old torchvision left are read only for want of the files."""
        return not self._check_exists() and bool(_torchvision_class(self)._check_legacy_exist(self))

    def download(self: Any) -> None:
        """Fetch the files through the catalogue, and unpack them where torchvision would.

        >>> from mnist_store.torch import MNIST
        >>> _ = mnist_store.convert("catalog:sample", "data/MNIST/raw", to="idx")
        >>> MNIST("data").download()  # the files are there, so this fetches nothing
        """
        if not self._is_stock:
            _torchvision_class(self).download(self)
        elif not self._check_exists():
            mirrors = () if self.mirrors is _torchvision_class(self).mirrors else self.mirrors
            paths = [*self._files(True), *self._files(False)]
            missing = [path for path in paths if not _plain_or_gz(path).is_file()]
            _unpack(self._catalog_name, mirrors, missing, self._downloaded)

    def _load_data(self: Any) -> tuple[torch.Tensor, torch.Tensor]:
        images, labels = map(_plain_or_gz, self._files(self.train))
        checked, mapped = open_pair(images, labels), open_idx(images)
        private = np.memmap(str(mapped.filename), mapped.dtype, "c", mapped.offset, mapped.shape)
        return torch.from_numpy(private), torch.from_numpy(np.array(checked.labels, np.int64))


class MNIST(_Idx, DropIn, datasets.MNIST):
    """torchvision's `MNIST`, with its arguments, attributes and hooks.

    `data` is mapped, and you may assign or change it, which never touches the files. `repr` says
    which steps of the transform run in C.

    >>> from mnist_store.torch import MNIST
    >>> _ = mnist_store.convert("catalog:sample", "data/MNIST/raw", to="idx")
    >>> MNIST("data", train=False).targets[:3]
    tensor([7, 2, 1])
    """

    _catalog_name = "mnist"


class FashionMNIST(_Idx, DropIn, datasets.FashionMNIST):
    """torchvision's `FashionMNIST`. See `MNIST`.

    >>> mnist_store.torch.FashionMNIST.classes[9]
    'Ankle boot'
    """

    _catalog_name = "fashion-mnist"


class KMNIST(_Idx, DropIn, datasets.KMNIST):
    """torchvision's `KMNIST`. See `MNIST`.

    >>> mnist_store.torch.KMNIST.classes[:3]
    ['o', 'ki', 'su']
    """

    _catalog_name = "kmnist"


class EMNIST(_Idx, DropIn, datasets.EMNIST):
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


class QMNIST(InMemory, DropIn, datasets.QMNIST):
    """torchvision's `QMNIST`, loaded by torchvision, with batches as for `MNIST`.

    >>> sorted(mnist_store.torch.QMNIST.subsets)
    ['nist', 'test', 'test10k', 'test50k', 'train']
    """

    def _label(self, row: int) -> Any:
        return int(self.targets[row][0]) if self.compat else self.targets[row]


class USPS(InMemory, DropIn, datasets.USPS):
    """torchvision's `USPS`, loaded by torchvision, with batches as for `MNIST`.

    >>> sorted(mnist_store.torch.USPS.split_list)
    ['test', 'train']
    """


class SVHN(InMemory, DropIn, datasets.SVHN):
    """torchvision's `SVHN`, loaded by torchvision, with batches as for `MNIST`.

    >>> sorted(mnist_store.torch.SVHN.split_list)
    ['extra', 'test', 'train']
    """

    _targets_name = "labels"

    def _as_images(self, data: Array | None) -> Array | None:
        return np.moveaxis(data, 1, 3) if data is not None and data.ndim == 4 else None


class _Cifar(InMemory):
    """torchvision loads the files, after it has checked their hashes."""

    mirrors: Sequence[str] = ()
    """Base URLs to try in place of the catalogue's."""
    _catalog_name: str
    _has_int_labels = False

    def _as_images(self, data: Array | None) -> Array | None:
        return data

    def _label(self, row: int) -> Any:
        return self.targets[row]

    def _labels(self, rows: list[int]) -> list[Any]:
        targets = self.targets
        return [targets[row] for row in rows]

    def download(self: Any) -> None:
        """Fetch the files through the catalogue, and unpack them where torchvision would.

        >>> mnist_store.torch.CIFAR10("data", download=True)  # doctest: +SKIP
        """

        def member(path: Path, folder: Path, item: catalog.Item) -> Entry:
            return Entry(str(folder / item.downloads[0].name), f"{path.parent.name}/{path.name}")

        theirs = _torchvision_class(self)
        hooks = "url", "base_folder", "train_list", "test_list", "meta"
        if any(getattr(self, name) is not getattr(theirs, name) for name in hooks):
            theirs.download(self)
        elif not self._check_integrity():
            names = [*(name for name, _ in self.train_list + self.test_list), self.meta["filename"]]
            paths = [Path(self.root, self.base_folder, name) for name in names]
            _unpack(self._catalog_name, self.mirrors, paths, member)


class CIFAR10(_Cifar, DropIn, datasets.CIFAR10):
    """torchvision's `CIFAR10`. See `MNIST`.

    >>> mnist_store.torch.CIFAR10.base_folder
    'cifar-10-batches-py'
    """

    _catalog_name = "cifar-10"


class CIFAR100(_Cifar, DropIn, datasets.CIFAR100):
    """torchvision's `CIFAR100`, with the fine labels. See `MNIST`.

    >>> mnist_store.torch.CIFAR100.base_folder
    'cifar-100-python'
    """

    _catalog_name = "cifar-100"
