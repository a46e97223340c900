"""A memory-mapped, lazy store for MNIST-style datasets.

store = mnist_store.open("data/MNIST")
image, label = store["train"][31337]
for images, labels in store["train"].normalize().batches(256, shuffle=True): ...
mnist_store.convert(store, "mnist.zarr")
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from mnist_store._api.concat import concat
from mnist_store._api.dataset import Dataset
from mnist_store._api.fetch import fetch
from mnist_store._api.loader import Loader
from mnist_store._api.open import open, open_idx, open_pair
from mnist_store._api.store import Store
from mnist_store._base.errors import (
    CorruptDataError,
    DatasetNotFoundError,
    DataWarning,
    FormatError,
    MnistStoreError,
)
from mnist_store._formats.idx.writer import IdxWriter, write_idx
from mnist_store._loader.batch import Batch, FieldBatch, IndexedBatch, IndexedFieldBatch
from mnist_store._table.lazy import LazyArray
from mnist_store._table.statistics import Stats

__version__ = "0.3.0"

__all__ = [
    "Audit",
    "Batch",
    "CorruptDataError",
    "DataWarning",
    "Dataset",
    "DatasetNotFoundError",
    "Diff",
    "FieldBatch",
    "FormatError",
    "History",
    "IdxWriter",
    "IndexedBatch",
    "IndexedFieldBatch",
    "LazyArray",
    "Loader",
    "MnistStoreError",
    "Problem",
    "Report",
    "Stats",
    "Store",
    "Version",
    "Viewer",
    "audit",
    "browse",
    "concat",
    "convert",
    "diff",
    "edit",
    "fetch",
    "history",
    "open",
    "open_idx",
    "open_pair",
    "verify",
    "write_idx",
]

# Tracebacks and pickles name the public place, which stays while the modules behind it may move.
for _public in (
    MnistStoreError,
    FormatError,
    CorruptDataError,
    DatasetNotFoundError,
    DataWarning,
    Batch,
):
    _public.__module__ = __name__

# These take as long to import as NumPy does, and so wait until they are first used.
_SUBMODULES = ("augment", "compat", "torch")
_MODULE_OF = {
    "audit": "_api.audit",
    "Viewer": "_api.browse",
    "browse": "_api.browse",
    "convert": "_api.convert",
    "diff": "_api.diff",
    "edit": "_api.edit",
    "History": "_api.history",
    "Version": "_api.history",
    "history": "_api.history",
    "verify": "_api.verify",
    "Audit": "_audit.result",
    "Diff": "_verify.differences",
    "Problem": "_verify.report",
    "Report": "_verify.report",
}

if _TYPE_CHECKING:
    from mnist_store import augment as augment
    from mnist_store import compat as compat
    from mnist_store import torch as torch
    from mnist_store._api.audit import audit
    from mnist_store._api.browse import Viewer, browse
    from mnist_store._api.convert import convert
    from mnist_store._api.diff import diff
    from mnist_store._api.edit import edit
    from mnist_store._api.history import History, Version, history
    from mnist_store._api.verify import verify
    from mnist_store._audit.result import Audit
    from mnist_store._verify.differences import Diff
    from mnist_store._verify.report import Problem, Report
else:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return _import_module(f"{__name__}.{name}")
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(_import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULE_OF})
