"""torchvision's dataset classes, over the same folders, with batches on the compiled path."""

import os
import shutil
import string
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch.utils import data

from mnist_store._api.open import open as open_store
from mnist_store._api.open import open_idx, open_pair
from mnist_store._base.errors import DatasetNotFoundError
from mnist_store._catalog import catalog, downloads
from mnist_store._rows.memory import ArrayRows
from mnist_store._rows.views import Picked
from mnist_store._storage import atomic, containers
from mnist_store._storage.entry import Entry
from mnist_store._storage.paths import PathLike
from mnist_store._table.indexing import row_numbers
from mnist_store._torch.batching import WholeBatches
from mnist_store._torch.dataset import as_picture
from mnist_store._torch.matching import Matcher
from mnist_store._torch.samples import Samples

_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


class _NotDownloadedError(DatasetNotFoundError, RuntimeError):
    """Scripts catch the `RuntimeError` that torchvision raises."""


class _Vision(data.Dataset[Any]):
    data: Any
    targets: Any
    classes: list[str]
    mirrors: ClassVar[Sequence[str]] = ()
    """Base URLs to try in place of the catalogue's."""
    _catalog_name: str

    def __init__(
        self,
        root: PathLike,
        train: bool = True,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        download: bool = False,
    ) -> None:
        self.root = os.path.expanduser(root) if isinstance(root, str) else root
        self.train, self.transform, self.target_transform = train, transform, target_transform
        self._matcher = Matcher()
        if download:
            self.download()
        if missing := self._missing():
            raise _NotDownloadedError(
                f"Dataset not found: {missing[0]} is missing. Pass download=True to fetch it."
            )
        self._load()

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        image, target = as_picture(np.asarray(self.data[index])), self._target(self.targets[index])
        if self.transform is not None:
            image = self.transform(image)
        return image, target if self.target_transform is None else self.target_transform(target)

    @WholeBatches
    def __getitems__(self, indices: Sequence[int]) -> Sequence[Any]:
        batch = self._whole_batch(indices)
        return [self[index] for index in indices] if batch is None else batch

    def __repr__(self) -> str:
        facts: dict[str, object] = {
            "Number of datapoints": len(self),
            "Root location": self.root,
            "Split": "Train" if self.train else "Test",
        }
        facts |= {"Transform": self.transform} if self.transform else {}
        return "\n    ".join(
            [f"Dataset {type(self).__name__}", *(f"{k}: {v}" for k, v in facts.items())]
        )

    @property
    def class_to_idx(self) -> dict[str, int]:
        """The label of each class name."""
        return vars(self).get("class_to_idx") or {
            name: label for label, name in enumerate(self.classes)
        }

    @class_to_idx.setter
    def class_to_idx(self, labels: dict[str, int]) -> None:
        vars(self)["class_to_idx"] = labels

    def download(self) -> None:
        """Fetch the files through the catalogue, and unpack them where torchvision would.

        >>> from mnist_store.torch import MNIST
        >>> _ = mnist_store.convert("catalog:sample", "data/MNIST/raw", to="idx")
        >>> MNIST("data").download()  # the files are there, so this fetches nothing
        """
        if not (missing := self._missing()):
            return
        item = catalog.item(self._catalog_name)
        folder = downloads.obtain(item._replace(mirrors=list(self.mirrors or item.mirrors)))
        with containers.kept_open():
            for path in missing:
                with (
                    self._downloaded(path, folder, item).unpacked() as stream,
                    atomic.staged(path, lambda: None) as new,
                    new.open("wb") as file,
                ):
                    shutil.copyfileobj(stream, file, 2**20)

    def _whole_batch(self, indices: Sequence[int]) -> Samples | None:
        """`data` and `targets` are read anew each time, as scripts assign and change them."""
        pixels = (
            self.data.numpy()
            if type(self.data) is torch.Tensor
            and self.data.is_cpu
            and self.data.dtype == torch.uint8
            else self.data
        )
        if not (
            isinstance(pixels, np.ndarray)
            and pixels.dtype == np.uint8
            and pixels.shape[3:] in ((), (3,))
            and pixels.ndim > 2
        ):
            return None
        rows = row_numbers(np.array(indices), len(pixels))
        axis = 2 if pixels.ndim == 4 else None
        images = self._matcher.run(self.transform, "picture", Picked(ArrayRows(pixels), rows), axis)
        if images is None:
            return None
        targets = self.targets
        is_plain = (
            type(targets) is torch.Tensor
            and targets.dtype == torch.int64
            and targets.ndim == 1
            and targets.is_cpu
        )
        if is_plain and self.target_transform is None:
            return Samples.of(
                images, torch.from_numpy(targets.numpy()[rows]), has_plain_labels=True
            )
        labels = [self._target(targets[row]) for row in rows.tolist()]
        return Samples.of(
            images,
            labels if self.target_transform is None else list(map(self.target_transform, labels)),
        )

    def _missing(self) -> list[Path]:
        return [path for path in self._files() if not _either(path).is_file()]

    def _target(self, value: Any) -> Any:
        return value

    def _files(self) -> list[Path]:
        raise NotImplementedError

    def _downloaded(self, path: Path, folder: Path, item: catalog.Item) -> Entry:
        """Where in the catalogue's downloads a file is."""
        raise NotImplementedError

    def _load(self) -> None:
        raise NotImplementedError


def _either(path: Path) -> Path:
    """A file, or else its `.gz`."""
    return path if path.exists() else path.with_name(f"{path.name}.gz")


class MNIST(_Vision):
    """torchvision's `MNIST`. An item is a Pillow image, or its transform, and an integer.

    `data` and `targets` are tensors that you may assign or change, which never touches the files.

    Args:
        root: The folder that holds `MNIST/raw`.
        train: The training split, or else the test split.
        transform: Applied to each image. A `Compose` of common steps runs on whole batches.
        target_transform: Applied to each label.
        download: Fetch the files if they are not there.

    Raises:
        RuntimeError: The files are not there.

    >>> from mnist_store.torch import MNIST
    >>> _ = mnist_store.convert("catalog:sample", "data/MNIST/raw", to="idx")
    >>> MNIST("data", train=False).targets[:3]
    tensor([7, 2, 1])
    """

    classes = [f"{digit} - {name}" for digit, name in enumerate(_DIGITS)]  # noqa: RUF012
    _catalog_name, _folder_name = "mnist", "MNIST"

    @property
    def raw_folder(self) -> str:
        """Where the files are. A subclass may have a folder of its own name, as in torchvision."""
        own = os.path.join(self.root, type(self).__name__, "raw")
        return own if os.path.isdir(own) else os.path.join(self.root, self._folder_name, "raw")

    def _target(self, value: Any) -> int:
        return int(value)

    def _prefixes(self) -> list[str]:
        """Of this split's files, and then of those that are downloaded with them."""
        return ["train", "t10k"] if self.train else ["t10k", "train"]

    def _files(self) -> list[Path]:
        kinds = ("images-idx3-ubyte", "labels-idx1-ubyte")
        files = [
            Path(self.raw_folder, f"{prefix}-{kind}")
            for prefix in self._prefixes()
            for kind in kinds
        ]
        return files[:2] if all(_either(path).is_file() for path in files[:2]) else files

    def _downloaded(self, path: Path, folder: Path, item: catalog.Item) -> Entry:
        return Entry(str(folder / f"{path.name}.gz"))

    def _load(self) -> None:
        images, labels = (_either(path) for path in self._files()[:2])
        checked = open_pair(images, labels)
        mapped = open_idx(images)
        private = np.memmap(str(mapped.filename), mapped.dtype, "c", mapped.offset, mapped.shape)
        self.data, self.targets = (
            torch.from_numpy(private),
            torch.from_numpy(np.array(checked.labels, np.int64)),
        )

    # The names that older scripts use.
    train_data = test_data = property(lambda self: self.data, doc="The same as `data`.")
    train_labels = test_labels = property(lambda self: self.targets, doc="The same as `targets`.")


class FashionMNIST(MNIST):
    """torchvision's `FashionMNIST`, in `root/FashionMNIST/raw`. Its arguments are `MNIST`'s.

    >>> mnist_store.torch.FashionMNIST.classes[9]
    'Ankle boot'
    """

    _catalog_name, _folder_name = "fashion-mnist", "FashionMNIST"
    classes = list(catalog.item(_catalog_name).classes)  # noqa: RUF012


class KMNIST(MNIST):
    """torchvision's `KMNIST`, in `root/KMNIST/raw`. Its arguments are `MNIST`'s.

    >>> mnist_store.torch.KMNIST.classes[:3]
    ['o', 'ki', 'su']
    """

    _catalog_name, _folder_name = "kmnist", "KMNIST"
    classes = list(catalog.item(_catalog_name).classes)  # noqa: RUF012


class EMNIST(MNIST):
    """torchvision's `EMNIST`, in `root/EMNIST/raw`. As there, the pictures lie on their sides.

    Args:
        root: The folder that holds `EMNIST/raw`.
        split: One of `EMNIST.splits`.
        **kwargs: `MNIST`'s other arguments.

    >>> mnist_store.torch.EMNIST.splits
    ('byclass', 'bymerge', 'balanced', 'letters', 'digits', 'mnist')
    """

    splits = ("byclass", "bymerge", "balanced", "letters", "digits", "mnist")
    _folder_name = "EMNIST"

    def __init__(self, root: PathLike, split: str, **kwargs: Any) -> None:
        if split not in self.splits:
            raise ValueError(f"split is one of {', '.join(self.splits)}, not {split!r}.")
        self.split, self._catalog_name = split, f"emnist-{split}"
        super().__init__(root, **kwargs)
        letters = ["N/A", *string.ascii_lowercase]  # their labels count from 1
        self.classes = (
            letters if split == "letters" else list(catalog.item(self._catalog_name).classes)
        )

    def _prefixes(self) -> list[str]:
        return [
            f"emnist-{self.split}-{name.replace('t10k', 'test')}" for name in super()._prefixes()
        ]

    def _downloaded(self, path: Path, folder: Path, item: catalog.Item) -> Entry:
        return Entry(str(folder / item.downloads[0].name), f"gzip/{path.name}.gz")


class CIFAR10(_Vision):
    """torchvision's `CIFAR10`, in `root/cifar-10-batches-py`. Its arguments are `MNIST`'s.

    `data` is a NumPy array of shape `(N, 32, 32, 3)`, and `targets` a list.

    >>> mnist_store.torch.CIFAR10.base_folder
    'cifar-10-batches-py'
    """

    base_folder, _catalog_name = "cifar-10-batches-py", "cifar-10"
    _names: tuple[str, ...] = (
        *(f"data_batch_{n}" for n in range(1, 6)),
        "test_batch",
        "batches.meta",
    )

    def _files(self) -> list[Path]:
        return [Path(self.root, self.base_folder, name) for name in self._names]

    def _downloaded(self, path: Path, folder: Path, item: catalog.Item) -> Entry:
        return Entry(str(folder / item.downloads[0].name), f"{self.base_folder}/{path.name}")

    def _load(self) -> None:
        store = open_store(Path(self.root, self.base_folder), format="cifar")
        dataset = store["train" if self.train else "test"]
        self.data, self.targets = np.array(dataset.images), np.asarray(dataset.labels).tolist()
        self.classes = list((dataset.classes or {}).values())


class CIFAR100(CIFAR10):
    """torchvision's `CIFAR100`, in `root/cifar-100-python`, with the fine labels. See `CIFAR10`.

    >>> mnist_store.torch.CIFAR100.base_folder
    'cifar-100-python'
    """

    base_folder, _catalog_name = "cifar-100-python", "cifar-100"
    _names = ("train", "test", "meta")
