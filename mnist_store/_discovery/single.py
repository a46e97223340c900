"""Arrays that the caller names one by one, so that nothing has to be found."""

import os

from mnist_store._base.errors import FormatError
from mnist_store._base.text import listed
from mnist_store._discovery import plan, reading, shaping
from mnist_store._discovery.plan import Offer
from mnist_store._discovery.selection import select_alone
from mnist_store._formats.contents import Asked
from mnist_store._formats.names import Name
from mnist_store._formats.registry import ZARR
from mnist_store._rows.base import Rows
from mnist_store._storage.paths import PathLike, absolute, is_url, redacted
from mnist_store._table.labels import with_labels
from mnist_store._table.table import IMAGES, Table


def pair(images: PathLike, labels: PathLike | None, asked: Asked) -> Table:
    image_offer, image_rows = _one_array(images, asked)
    label_offer, label_rows = (
        (None, None) if labels is None else _one_array(labels, asked._replace(channels=None))
    )
    shaping.check_pair(image_offer, image_rows, label_offer, label_rows)
    if label_offer is not None:
        plan.check_counts(image_offer, label_offer)
    return shaping.with_channels(
        with_labels(Table({IMAGES: image_rows}), label_rows), asked.channels
    )


def _one_array(source: PathLike, asked: Asked) -> tuple[Offer, Rows]:
    location = str(source) if is_url(source) else absolute(source)
    outer, is_in_zip, inner = location.partition(".zip/")
    location, inner = (
        (f"{outer}.zip", inner) if is_in_zip and os.path.isfile(f"{outer}.zip") else (location, "")
    )
    selection = select_alone(location, asked)
    (found,) = selection.files
    if found.format is ZARR:
        from mnist_store._formats.zarr import reader

        selection.tree = selection.tree or reader.locate(found.entry.path)
        inner = inner or selection.tree.inner
    arrays, where = reading.read_one(found, selection, asked).arrays, redacted(source)
    if inner not in arrays and (len(arrays) != 1 or inner):
        raise FormatError(
            f"{where} is not one array: it holds {listed(arrays)}. Name one, or use open()."
        )
    rows = arrays[inner] if inner in arrays else next(iter(arrays.values()))
    return Offer(where, "", Name(), "", rows.shape), rows
