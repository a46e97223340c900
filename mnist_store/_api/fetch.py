"""`fetch`: download a catalogue entry once, and open it."""

from mnist_store._api.store import Store
from mnist_store._catalog import catalog, downloads
from mnist_store._discovery import image_shape
from mnist_store._discovery.report import Opened, WholeFiles
from mnist_store._formats.contents import Layout, OpenOptions
from mnist_store._formats.idx import reader as idx
from mnist_store._storage.entry import Entry
from mnist_store._table import images
from mnist_store._table.labels import label_column, with_labels
from mnist_store._table.table import IMAGES, Table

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
    return Store(*fetched(name, OpenOptions(), mirror, progress))


def fetched(
    name: str, options: OpenOptions, mirror: str | None = None, progress: bool = True
) -> Opened:
    from mnist_store._discovery.open import open_source

    item = catalog.item(name)
    choices = options.name, options.format, options.images, options.labels, options.spec
    if item.splits and any(choice is not None for choice in choices):
        raise ValueError(
            f"name=, format=, images=, labels= and spec= do not apply to {CATALOG}{name}. Leave "
            "them out."
        )
    folder = downloads.obtain(item, mirror, progress)
    if not item.splits:
        return open_source(folder / item.downloads[0].name, options)

    def entry(file: str) -> Entry:
        if "/" in file:
            return Entry(str(folder / item.downloads[0].name), file)
        return Entry(str(folder / file))

    splits = {}
    for split, files in item.splits.items():
        pictures, labels = (idx.mapped(entry(file), bool(item.downloads)) for file in files)
        table = with_labels(Table({IMAGES: pictures}), labels, item.class_names)
        if item.transposed:
            table = images.transpose(table)
        if item.label_column is not None:
            table = label_column(table, item.label_column)
        order = options.order
        if order is None:
            order, _ = image_shape.guess_order(table.images, Layout(), options.shape, name)
        table = image_shape.arranged(table, Layout(), options.shape, order, name)
        splits[split] = image_shape.resized(table, options.size, options.fit, options.channels)
    return Opened(splits, WholeFiles(splits, "idx"))
