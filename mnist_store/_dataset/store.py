"""Store: the splits of one dataset."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Self

from mnist_store._base.text import listed
from mnist_store._dataset.dataset import Dataset

_USUAL_ORDER = {"train": 0, "validation": 1, "test": 2}


class Store(Mapping[str, Dataset]):
    """A read-only mapping from split name to `Dataset`, and a context manager."""

    def __init__(self, splits: Mapping[str, Dataset], notes: Iterable[str] = ()) -> None:
        all_labels = tuple(split._labels for split in splits.values() if split._labels is not None)
        self._splits = {
            name: Dataset(
                split._images, split._labels, replace(split._traits, all_labels=all_labels)
            )
            for name, split in sorted(splits.items(), key=lambda item: _USUAL_ORDER.get(item[0], 3))
        }
        self._notes = tuple(notes)
        self._closed = False

    def __getitem__(self, split: str) -> Dataset:
        if self._closed:
            raise ValueError("this store is closed. Open it again.")
        if split not in self._splits:
            reasons = "".join(f" {note}" for note in self._notes)
            raise KeyError(f"there is no split {split!r}, only {listed(self._splits)}.{reasons}")
        return self._splits[split]

    def __iter__(self) -> Iterator[str]:
        return iter(self._splits)

    def __len__(self) -> int:
        return len(self._splits)

    def close(self) -> None:
        """Let go of the files. Datasets and arrays already handed out stay valid."""
        self._splits, self._closed = {}, True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        splits = "; ".join(f"{name!r}: {split._summary()}" for name, split in self._splits.items())
        return f"<Store: {'closed' if self._closed else splits}>"

    def _repr_html_(self) -> str:
        from mnist_store._dataset.notebook import as_html

        return "".join(
            as_html(name, split._summary(), split._images, split._labels, split._traits)
            for name, split in self._splits.items()
        )
