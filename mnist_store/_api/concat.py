"""Several datasets as one."""

from collections.abc import Iterable

from mnist_store._api.dataset import Dataset, table_of
from mnist_store._table import concat as tables


def concat(datasets: Iterable[Dataset], *, by_name: bool = False) -> Dataset:
    """The datasets end to end, as a lazy view, with the fields that all of them have.

    No label changes its meaning. Text labels are matched by name, or beside plain numbers by the
    number that they spell. Plain numbers take the class names of the other datasets.

    Args:
        datasets: Their images have one shape and type, and their labels one shape.
        by_name: Match classes by name. The first dataset keeps its numbers, and names that it
            lacks are numbered after them.

    Raises:
        ValueError: The datasets do not fit together, one class name has two numbers, one label
            has two names, or no type holds all values.

    >>> store = mnist_store.fetch("sample")
    >>> len(mnist_store.concat([store["train"], store["test"]]))
    1200
    """
    parts = list(datasets)
    if not parts:
        raise ValueError("concat needs at least one dataset.")
    for part in parts:
        if not isinstance(part, Dataset):
            raise TypeError(
                f"concat takes datasets, not a {type(part).__name__}. Of a store, pass values()."
            )
    return Dataset(tables.concat([table_of(part) for part in parts], by_name))
