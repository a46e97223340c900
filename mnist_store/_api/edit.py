"""`edit`: change an archive at the cost of what changed."""

import os
from collections.abc import Iterator, MutableMapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from mnist_store._api import metadata
from mnist_store._api.convert import check_split_names, read_once
from mnist_store._api.dataset import Dataset, table_of
from mnist_store._api.store import Store
from mnist_store._base.errors import DatasetNotFoundError, FormatError, changed_error
from mnist_store._base.progress import LONG_JOB_BYTES, progress_bar
from mnist_store._base.text import listed
from mnist_store._discovery.open import open_source
from mnist_store._disk import atomic
from mnist_store._disk.destination import is_swappable
from mnist_store._disk.paths import PathLike, absolute, check_split_name, is_url, redacted
from mnist_store._formats.contents import OpenOptions
from mnist_store._table import replacement
from mnist_store._table.table import Splits, all_columns

if TYPE_CHECKING:
    from mnist_store._archive.manifest import Manifest
    from mnist_store._versions.past import Past
    from mnist_store._versions.writer import Writer


@contextmanager
def edit(path: PathLike, *, message: str = "") -> Iterator[MutableMapping[str, Dataset]]:
    """Change an archive's splits. All changes appear at once, when the block ends without error.

    Assign any dataset to a split, or delete a split. Shards whose rows did not change are neither
    read nor written. A second editor waits for the first. An edit that changes something makes a
    version: see `history`.

    Args:
        path: A Zarr folder on disk that `convert` wrote.
        message: What the version is to say of itself.

    Raises:
        DatasetNotFoundError: There is nothing at the path.
        FormatError: It is a zip, a URL, or not an archive of ours.
        ValueError: Added rows do not fit those that are there. Nothing has been written.

    >>> store = mnist_store.convert("catalog:sample", "digits.zarr")
    >>> with mnist_store.edit("digits.zarr") as splits:
    ...     splits["train"] = mnist_store.concat([splits["train"], splits.pop("test")])
    >>> mnist_store.open("digits.zarr")
    <Store: 'train': 1,200 images, 28x28 uint8, uint8 labels>
    """
    if not isinstance(message, str):
        raise TypeError(f"message is a text, not {message!r}.")
    with locked(path) as writer:
        folder = writer.archive
        root = _manifest(folder)
        splits = _Splits(Store(*open_source(folder, OpenOptions())))
        try:
            yield splits
        finally:
            splits.is_over = True
        if splits.tables != splits.before:
            with atomic.remedies(folder):
                _publish(splits.tables, splits.before, root, writer, message)


def past_of(path: PathLike) -> "Past":
    """The past of an archive on disk, even one that is damaged or gone but has left versions."""
    from mnist_store._storage.keyed import Folder
    from mnist_store._versions.past import Past

    if is_url(path):
        raise _not_editable(redacted(str(path)), "a URL")
    folder = os.path.realpath(absolute(path))
    past = Past(Folder(folder))
    past.folder.check_is_attached()
    if past.present is None and not past.exists:
        _manifest(Path(folder))  # which says what is there instead
    return past


@contextmanager
def locked(path: PathLike) -> Iterator["Writer"]:
    """Wait to be an archive's only writer."""
    from mnist_store._versions.writer import Writer

    folder = Path(past_of(path).archive.location)
    if folder.parent.name.endswith(".versions"):
        raise FormatError(f"{folder} is a past version. Restore it, and edit the archive.")
    if not is_swappable(folder):
        raise FormatError(
            f"{folder} is the current folder or a mount point, and cannot be swapped for a new "
            "one. Leave it, or move the archive into a folder of its own."
        )
    with ExitStack() as stack:
        with atomic.remedies(folder):
            new = stack.enter_context(atomic.locked(folder))
        atomic.clear(new)
        stack.callback(atomic.clear, new)
        yield Writer(folder, new)


class _Splits(MutableMapping[str, Dataset]):
    def __init__(self, store: Store) -> None:
        self.before = {name: table_of(dataset) for name, dataset in store.items()}
        self.tables, self.is_over = dict(self.before), False

    def __getitem__(self, name: str) -> Dataset:
        if name not in self.tables:
            raise KeyError(f"there is no split {name!r}, only {listed(self.tables)}.")
        return Dataset(self.tables[name])

    def __setitem__(self, name: str, dataset: Dataset) -> None:
        self._check_open()
        if not isinstance(dataset, Dataset):
            raise TypeError("a split is a Dataset. Wrap arrays with Dataset.from_arrays().")
        self.tables[check_split_name(name)] = replacement.fitted(
            name, table_of(dataset), self.before
        )

    def __delitem__(self, name: str) -> None:
        self._check_open()
        del self.tables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self.tables))

    def __len__(self) -> int:
        return len(self.tables)

    def __repr__(self) -> str:
        return repr(dict(self))

    def _check_open(self) -> None:
        if self.is_over:
            raise ValueError("this edit has ended. Make changes inside its `with` block.")


def _manifest(folder: Path) -> "Manifest":
    from mnist_store._archive import zarr_tree
    from mnist_store._storage.keyed import Folder

    if not folder.exists() and "@" in folder.name:
        raise DatasetNotFoundError(
            f"{folder} is no archive. A version can be read, but has no past of its own and cannot "
            f"change. Name the archive itself, {folder.name.rpartition('@')[0]}. To edit from a "
            "version, restore it first."
        )
    if not folder.exists():
        raise DatasetNotFoundError(f"{folder} does not exist. Write an archive with convert().")
    if folder.suffix == ".versions" and not (folder / "zarr.json").exists():
        raise FormatError(f"{folder} is an archive's past. Name the archive itself, {folder.stem}.")
    tree = zarr_tree.find(Folder(str(folder))) if folder.is_dir() else None
    if tree is None or tree.manifest is None:
        kind = "Zarr that another program wrote" if tree else "not a Zarr folder"
        raise _not_editable(str(folder), kind)
    if tree.inner:
        raise FormatError(f"{folder} is a part of {tree.storage.location}. Edit that.")
    return tree.manifest


def _not_editable(where: str, kind: str) -> FormatError:
    return FormatError(
        f"{where} is {kind}, so it cannot be edited, and no versions can be listed. Make an "
        f"archive with convert({where!r}, 'copy.zarr') or `mnist-store convert`, edit that, and "
        "convert it back if you need to."
    )


def _publish(
    splits: Splits, before: Splits, root: "Manifest", writer: "Writer", message: str
) -> None:
    from mnist_store._archive.revision import Revision
    from mnist_store._storage.keyed import Folder

    folder, new = writer.archive, writer.new
    check_split_names(splits)
    replacement.check_classes_agree(splits, before)
    ours = {(sharding.split, sharding.column) for sharding in root.arrays}
    added_fields = [
        f"{split}/{name}"
        for split, table in before.items()
        for name in table.fields
        if (split, name) not in ours
    ]
    sources = [*before.values(), *splits.values()]  # the archive's own first, so that they stay
    documents = metadata.documents_of(sources, {}, splits)
    splits = metadata.with_attributes(splits, sources, {})
    revision = Revision(Folder(str(folder)), root, read_once(splits), added_fields, documents)
    total = sum(rows.nbytes for rows in all_columns(splits))
    with progress_bar(f"Writing {folder.name}", total, total > 256 * LONG_JOB_BYTES) as advance:
        written = revision.write_at(new, writer.next_record(message), advance)
    open_source(new, OpenOptions())  # what would not open is never published
    if _manifest(folder).write_id != root.write_id:  # by someone who took no lock
        raise changed_error(str(folder))
    if added_fields or not written.has_same_data_as(root) or writer.leaving(written):
        writer.publish(written)
