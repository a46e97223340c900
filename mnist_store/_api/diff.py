"""`diff`: what changed between two datasets."""

from mnist_store._api.open import Source, StorageOptions, as_splits
from mnist_store._verify.differences import Diff


def diff(a: Source, b: Source, *, storage_options: StorageOptions = None) -> Diff:
    """Compare two sources. Within each split, rows are matched by their pixels.

    Args:
        a: The older: what `open` takes, a dataset, or a mapping from split name to dataset.
        b: The newer.
        storage_options: Passed to fsspec for a URL.

    >>> train = mnist_store.fetch("sample")["train"]
    >>> print(mnist_store.diff(train, train.select(slice(2, None))))
    train: 2 removed
      removed     old rows 0, 1
    """
    return Diff(as_splits(a, storage_options), as_splits(b, storage_options))
