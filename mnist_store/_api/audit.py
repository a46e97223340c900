"""`audit`: copies, leaks, wrong labels and odd images."""

import os
from functools import partial

from mnist_store._api.open import Source, StorageOptions, as_splits
from mnist_store._audit.checks import run_checks
from mnist_store._audit.result import Audit, description_of
from mnist_store._base.errors import warn
from mnist_store._base.progress import progress_bar


def audit(
    source: Source,
    *,
    progress: bool = False,
    storage_options: StorageOptions = None,
    deep: bool = False,
    features: str | None = None,
    model: str | os.PathLike[str] | None = None,
) -> Audit:
    """Find images that are equal or blank, and classes that a split lacks, in one pass.

    Equal means equal in every pixel. Rows with the same hash are read again and compared.

    Args:
        source: What `open` takes, a dataset, or a mapping from split name to dataset.
        progress: Show a bar.
        storage_options: Passed to fsspec for a URL.
        deep: Also find near copies, doubtful labels and outliers. It needs no model.
        features: A field of embeddings from a model of your own, by which a deep audit then judges
            labels, copies and outliers. It implies `deep`.
        model: A pretrained vision model that makes those embeddings, as in `Dataset.embed`: a
            name on Hugging Face, or a folder. It implies `deep`, and needs the extra `models`.

    Raises:
        CorruptDataError: No row can be read. If only some cannot, they are left out and named.

    >>> mnist_store.audit("catalog:sample")
    <Audit: duplicates 0, leaks 0, conflicts 0, blank 0>
    """
    splits = as_splits(source, storage_options)
    stage = partial(progress_bar, wanted=progress)
    found = Audit(run_checks(splits, stage, deep=deep, features=features, model=model), splits)
    for note in description_of(found).notes:
        warn(note)
    return found
