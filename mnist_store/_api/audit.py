"""`audit`: copies, leaks, wrong labels and odd images."""

from mnist_store._api.open import Source, StorageOptions, as_splits
from mnist_store._audit.auditing import Audit, examine
from mnist_store._base.errors import warn
from mnist_store._base.progress import progress_bar


def audit(
    source: Source,
    *,
    progress: bool = False,
    storage_options: StorageOptions = None,
    deep: bool = False,
    features: str | None = None,
) -> Audit:
    """Find images that are equal or blank, and classes that a split lacks, in one pass.

    Equal means equal in every pixel. Rows with the same hash are read again and compared.

    Args:
        source: What `open` takes, a dataset, or a mapping from split name to dataset.
        progress: Show a bar.
        storage_options: Passed to fsspec for a URL.
        deep: Also find near copies, doubtful labels and outliers. It needs no model.
        features: A field of embeddings from a model of your own, by which a deep audit then judges
            labels and outliers. It implies `deep`.

    Raises:
        CorruptDataError: Some rows cannot be read. `verify` says which.

    >>> mnist_store.audit("catalog:sample")
    <Audit: duplicates 0, leaks 0, conflicts 0, blank 0>
    """
    splits = as_splits(source, storage_options)
    total = sum(table.images.nbytes for table in splits.values())
    with progress_bar("Auditing", total, progress) as advance:
        found = examine(splits, advance)
    if deep or features is not None:
        from mnist_store._audit.deep import deepened

        with progress_bar("Looking deeper", total, progress) as advance:
            found = deepened(found, splits, features, advance)
    for note in found.notes:
        warn(note)
    return Audit(found, splits)
