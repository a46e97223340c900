"""Changing an archive of 600,000 images."""

import shutil
from collections.abc import Iterator
from itertools import count

import lance
import numpy as np
import pyarrow as arrow

import mnist_store
from benchmarks.data import Data
from benchmarks.race import US, Result, race, scaled

_AGAIN = "converting it all again"
_LANCE = "Lance"


def _as_arrow(images: np.ndarray, labels: np.ndarray, first: int) -> arrow.Table:
    pixels = arrow.FixedSizeListArray.from_arrays(images.reshape(-1), 784)
    return arrow.table({"id": first + np.arange(len(labels)), "image": pixels, "label": labels})


def results(data: Data) -> Iterator[Result]:
    """Each turn changes the same archives further."""
    images, labels = data.arrays()
    whole = mnist_store.concat([mnist_store.open(data.folder)["train"]] * 10)
    ours, again, theirs = (data.root / name for name in ("edited.zarr", "again.zarr", "a.lance"))
    mnist_store.convert(whole, ours)
    parts = [_as_arrow(images, labels, n * len(labels)) for n in range(10)]
    lance.write_dataset(arrow.concat_tables(parts), theirs)
    added = mnist_store.Dataset.from_arrays(images[:1000], labels[:1000])
    added_table = _as_arrow(images[:1000], labels[:1000], len(whole))

    def by_converting(dataset: mnist_store.Dataset) -> mnist_store.Dataset:
        return mnist_store.convert(dataset, again, overwrite=True)["train"]

    def append() -> mnist_store.Dataset:
        with mnist_store.edit(ours) as splits:
            splits["train"] = mnist_store.concat([splits["train"], added])
        return mnist_store.open(ours)["train"]

    def check_append(result: object) -> None:
        if isinstance(result, mnist_store.Dataset):
            length, last = len(result), result[-1][0].ravel()
        else:
            length = result.count_rows()
            last = result.take([length - 1])["image"][0].as_py()
        assert length == len(whole) + 1000 and (last == images[999].ravel()).all()

    contestants = {
        US: append,
        _AGAIN: lambda: by_converting(mnist_store.concat([whole, added])),
        _LANCE: lambda: lance.write_dataset(added_table, theirs, mode="append"),
    }
    seconds = race(contestants, check_append)
    yield Result("Append 1,000 rows to 600,000", "ms", scaled(seconds, 1e3), {_LANCE: (0.2, 1)})

    rows, values = np.arange(20) * 29_000, (10 + n % 100 for n in count())
    where = f"id IN ({', '.join(map(str, rows))})"

    def fixed(dataset: mnist_store.Dataset) -> mnist_store.Dataset:
        own = np.array(dataset.labels)
        own[rows] = next(values)
        return dataset.with_labels(own)

    def fix() -> mnist_store.Dataset:
        with mnist_store.edit(ours) as splits:
            splits["train"] = fixed(splits["train"])
        return mnist_store.open(ours)["train"]

    def fix_by_lance() -> object:
        lance.dataset(theirs).update({"label": str(next(values))}, where)
        return lance.dataset(theirs)

    def check_fix(result: object) -> None:
        is_ours = isinstance(result, mnist_store.Dataset)
        assert ((result.labels > 9).sum() if is_ours else result.count_rows("label > 9")) == 20

    contestants = {US: fix, _AGAIN: lambda: by_converting(fixed(whole)), _LANCE: fix_by_lance}
    seconds = race(contestants, check_fix)
    yield Result("Fix 20 labels of 600,000", "ms", scaled(seconds, 1e3), {_LANCE: (0.5, 1)})
    for path in (ours, again, theirs):
        shutil.rmtree(path)
