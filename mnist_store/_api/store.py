"""Store: the splits of one dataset."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

from mnist_store._api import metadata
from mnist_store._api.dataset import Dataset, table_of
from mnist_store._base.text import listed
from mnist_store._discovery.report import OpenReport
from mnist_store._table import cards
from mnist_store._table.labels import as_one_store
from mnist_store._table.table import Splits, Table

_USUAL_ORDER = {"train": 0, "validation": 1, "test": 2}


class Store(Mapping[str, Dataset]):
    """A read-only mapping from split name to `Dataset`, and a context manager.

    >>> with mnist_store.fetch("sample") as store:
    ...     {name: len(split) for name, split in store.items()}
    {'train': 1000, 'test': 200}
    """

    def __init__(
        self, splits: Mapping[str, Dataset] | Splits, report: OpenReport | None = None
    ) -> None:
        names = sorted(splits, key=lambda name: _USUAL_ORDER.get(name, len(_USUAL_ORDER)))
        self._tables = as_one_store({name: _as_table(splits[name]) for name in names})
        self._datasets: dict[str, Dataset] = {}
        self._report = report or OpenReport()
        self._closed = False

    def __getitem__(self, split: str) -> Dataset:
        self._check_open()
        if split not in self._tables:
            reasons = "".join(f" {note}" for note in self._report.faults)
            raise KeyError(f"there is no split {split!r}, only {listed(self._tables)}.{reasons}")
        if split not in self._datasets:
            self._datasets[split] = Dataset(self._tables[split])
        return self._datasets[split]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def _check_open(self) -> None:
        if self._closed:
            raise ValueError("this store is closed. Open it again.")

    @property
    def attributes(self) -> dict[str, Any]:
        """A copy of what the dataset says of itself: its licence, its citation and the like.

        They are Zarr's root attributes, or those in `mnist-store.json`. `convert` sets them.

        >>> store = mnist_store.convert("catalog:sample", "digits.zarr", attributes={"by": "Ada"})
        >>> store.attributes
        {'by': 'Ada'}
        """
        self._check_open()
        return cards.as_json_values(cards.merged(metadata.cards_of([*self._tables.values()])))

    @property
    def spec(self) -> dict[str, Any]:
        """What was read as what, as a dict that `json` can write and `open(spec=)` obeys.

        >>> np.savez("digits.npz", x=np.zeros((2, 8, 8), "uint8"), y=[3, 1])
        >>> mnist_store.open("digits.npz").spec["splits"]
        {'train': {'images': 'digits.npz:x', 'labels': 'digits.npz:y', 'fields': {}}}
        """
        return self._report.spec.as_json()

    @property
    def sources(self) -> list[str]:
        """The paths or URLs that were read."""
        return self._report.sources()

    @property
    def ignored(self) -> list[str]:
        """The data files that were passed over, and arrays as `FILE:ARRAY`."""
        return list(self._report.ignored)

    def close(self) -> None:
        """Let go of the files. Datasets and arrays already handed out stay valid.

        >>> store = mnist_store.fetch("sample")
        >>> store.close()
        >>> store
        <Store: closed>
        """
        self._tables, self._datasets, self._closed = {}, {}, True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        splits = "; ".join(f"{name!r}: {table.summary()}" for name, table in self._tables.items())
        return f"<Store: {'closed' if self._closed else splits}>"

    def _repr_html_(self) -> str:
        from mnist_store._render.notebook import as_html

        return "".join(as_html(name, table) for name, table in self._tables.items())


def _as_table(split: Dataset | Table) -> Table:
    return split if isinstance(split, Table) else table_of(split)


def report_of(store: Store) -> OpenReport:
    return store._report
