"""Gives the tables of a source its attributes, and the place of its README and LICENSE."""

import posixpath
from glob import has_magic
from itertools import takewhile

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
    for file in source.listing.files:
        if is_folder and file.address == sidecar.NAME and isinstance(file.found, Spec):
            attributes = file.found.attributes | attributes  # even if options overrule that spec
    folders = _folders_above(spec, source)
    tables = {}
    for name, table in loaded.tables.items():
        images = loaded.columns[name].get(IMAGES)
        own = (images.array.contents.attributes if images else {}) | attributes
        card = Card(own, source.entry, folders) if is_folder else Card(own)
        tables[name] = table.with_columns({}, cards=(card,)) if own or is_folder else table
    return tables


def _folders_above(spec: Spec, source: Source) -> tuple[str, ...]:
    """From the one that holds all the images, up to the source itself."""
    files = {file.address for file in source.listing.files}
    homes = []
    for split in spec.splits.values():
        for address in split.images:
            path = address.partition(":")[0]
            homes.append((posixpath.dirname(path) if path in files else path).split("/"))
    shared = [names[0] for names in takewhile(_are_one_folder, zip(*homes, strict=False))]
    return tuple("/".join(shared[:depth]) for depth in range(len(shared), -1, -1))


def _are_one_folder(names: tuple[str, ...]) -> bool:
    return len(set(names)) == 1 and names[0] not in ("", ".", "..") and not has_magic(names[0])
