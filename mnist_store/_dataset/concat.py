"""Several datasets as one."""

from collections.abc import Iterable

from mnist_store._dataset.dataset import Dataset
from mnist_store._rows.views import Joined
from mnist_store._table.traits import Traits


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """The datasets end to end, as a lazy view. Class names are kept unless they conflict."""
    parts = list(datasets)
    if not parts:
        raise ValueError("concat needs at least one dataset.")
    for part in parts:
        if not isinstance(part, Dataset):
            raise TypeError(
                f"concat takes datasets, not a {type(part).__name__}. Of a store, pass values()."
            )
        if _form(part) != _form(parts[0]):
            raise ValueError(
                f"cannot join {parts[0]!r} and {part!r}. Give their images one shape and type, "
                "and their labels one shape, with views such as normalize() or map()."
            )

    named = {pair for part in parts for pair in (part.classes or {}).items()}
    classes = dict(sorted(named))
    agreed = len(classes) == len(named) and all(part.classes for part in parts)
    all_labels = dict.fromkeys(rows for part in parts for rows in part._traits.all_labels)
    traits = Traits(classes if agreed else None, tuple(all_labels), parts[0]._traits.channels_first)
    labels = [part._labels for part in parts if part._labels is not None]
    return Dataset(
        Joined([part._images for part in parts]), Joined(labels) if labels else None, traits
    )


def _form(dataset: Dataset) -> tuple[object, ...]:
    images, labels = dataset._images, dataset._labels
    return images.shape[1:], images.dtype, None if labels is None else labels.shape[1:]
