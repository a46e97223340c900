"""`audit`: duplicates, leaks, conflicting labels and blank images."""

from mnist_store._api.open import Source, StorageOptions, as_splits
from mnist_store._base.progress import progress_bar
from mnist_store._inspect.auditing import Audit, examine


def audit(
    source: Source, *, progress: bool = False, storage_options: StorageOptions = None
) -> Audit:
    """Find images that are equal or blank, and classes that a split lacks, in one pass.

    Equal means equal in every pixel. Rows with the same hash are read again and compared.

    Args:
        source: What `open` takes, a dataset, or a mapping from split name to dataset.
        progress: Show a bar.
        storage_options: Passed to fsspec for a URL.

    Raises:
        CorruptDataError: Some rows cannot be read. `verify` says which.

    >>> mnist_store.audit("catalog:sample")
    <Audit: duplicates 0, leaks 0, conflicts 0, blank 0>
    """
    splits = as_splits(source, storage_options)
    total = sum(table.images.nbytes for table in splits.values())
    with progress_bar("Auditing", total, progress) as advance:
        return Audit(examine(splits, advance))
