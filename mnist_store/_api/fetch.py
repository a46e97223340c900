"""`fetch`: download a catalogue entry once, and open it."""

from mnist_store._api.store import Store
from mnist_store._catalog import catalog, downloads
from mnist_store._discovery import loading, shaping
from mnist_store._discovery.account import Account, Use
from mnist_store._discovery.loading import Opened
from mnist_store._formats import idx
from mnist_store._formats.contents import Asked
from mnist_store._storage.entry import Entry
from mnist_store._table import images
from mnist_store._table.labels import label_column, with_labels
from mnist_store._table.table import IMAGES, LABELS, Table

CATALOG = "catalog:"


def fetch(name: str, *, mirror: str | None = None, progress: bool = True) -> Store:
    """A well-known dataset, downloaded once and checked against its published hashes.

    Its classes are named, EMNIST is set upright, and QMNIST's labels are just the digit.

    Args:
        name: Such as `"mnist"`, `"fashion-mnist"` or `"cifar-10"`. `mnist-store fetch` lists all.
            `"sample"`, 1,200 digits of MNIST, ships in the package.
        mirror: A base URL to use in place of the catalogue's.
        progress: Show a bar while downloading.

    Raises:
        DatasetNotFoundError: The name is unknown, or no mirror has the files.

    >>> list(mnist_store.fetch("sample"))
    ['train', 'test']
    """
    return Store(*fetched(name, Asked(), mirror, progress))


def fetched(name: str, asked: Asked, mirror: str | None = None, progress: bool = True) -> Opened:
    item = catalog.item(name)
    if item.splits and any(
        own is not None for own in (asked.name, asked.format, asked.images, asked.labels)
    ):
        raise ValueError(
            f"name=, format=, images= and labels= do not apply to {CATALOG}{name}. Leave them out."
        )
    folder = downloads.obtain(item, mirror, progress)
    if not item.splits:
        return loading.open_source(folder / item.downloads[0].name, asked)

    splits, account = {}, Account()
    for split, files in item.splits.items():
        columns = {}
        for column, file in zip((IMAGES, LABELS), files, strict=True):
            is_member = "/" in file
            entry = (
                Entry(str(folder / item.downloads[0].name), file)
                if is_member
                else Entry(str(folder / file))
            )
            columns[column] = idx.mapped(entry, packed=bool(item.downloads))
            account.sources.append(str(entry))
            account.uses.append(Use(str(entry), "", "idx", split, column))
        classes = dict(enumerate(item.classes, item.first_label))
        table = with_labels(Table({IMAGES: columns[IMAGES]}), columns[LABELS], classes)
        table = images.transpose(table) if item.transposed else table
        table = table if item.label_column is None else label_column(table, item.label_column)
        splits[split] = shaping.shaped(table, asked, False, name)
    return Opened(splits, account)
