"""Gives the tables of a source its attributes, and the place of its README and LICENSE."""

from mnist_store._discovery.load import Loaded
from mnist_store._discovery.source import Source
from mnist_store._formats import sidecar
from mnist_store._formats.spec import Spec
from mnist_store._table.cards import Card
from mnist_store._table.table import IMAGES, Table


def with_cards(spec: Spec, loaded: Loaded, source: Source) -> dict[str, Table]:
    """A README beside a single file is mostly that of a project, so only a folder's counts."""
    is_folder = source.file is None
    attributes = spec.attributes
    for file in source.listing.files if is_folder else ():
        if file.address == sidecar.NAME and isinstance(file.found, Spec):
            attributes = file.found.attributes | attributes  # though options may have overruled it
    tables = {}
    for name, table in loaded.tables.items():
        images = loaded.columns[name].get(IMAGES)
        own = (images.array.contents.attributes if images else {}) | attributes
        card = Card(own, source.entry if is_folder else None)
        tables[name] = table.with_columns({}, cards=(card,)) if own or is_folder else table
    return tables
