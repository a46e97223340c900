"""Carries a source's attributes, README and LICENSE to the destination of a write."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mnist_store._base.errors import MnistStoreError, warn
from mnist_store._base.text import listed
from mnist_store._rows.base import stored
from mnist_store._storage import documents
from mnist_store._storage.documents import Documents
from mnist_store._storage.entry import Entry
from mnist_store._storage.keyed import Storage
from mnist_store._table import cards
from mnist_store._table.cards import Card
from mnist_store._table.table import Splits, Table


def checked_attributes(given: Mapping[str, Any] | None) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise TypeError(f"attributes is a dict such as {{'license': 'CC0'}}, not {given!r}.")
    from mnist_store._archive.attributes import RESERVED

    checked: dict[str, Any] = {}
    for key, value in given.items():
        if not isinstance(key, str):
            raise TypeError(f"an attribute's name is a text, not {key!r}.")
        if not key or key in RESERVED:
            raise ValueError(f"{key!r} cannot name an attribute. Choose another name.")
        try:
            checked |= cards.as_json_values({key: value})
        except (RecursionError, TypeError, ValueError) as error:
            raise TypeError(
                f"the attribute {key!r} cannot be stored: {error}. Give a text, a number, or lists "
                "and dicts of those."
            ) from None
    return checked


def cards_of(tables: list[Table]) -> list[Card]:
    """Zarr's attributes are read from the rows' storage, and so match the version opened."""
    found = [card for table in tables for card in table.cards]
    if not (roots := _zarr_roots(tables)):
        return found
    from mnist_store._archive import attributes

    own = (attributes.read(root, [""])[""] for root in roots)
    return [*(Card(cards.as_json_values(values)) for values in own), *found]


def nodes_with_attributes(tables: list[Table]) -> list[str]:
    """The Zarr groups and arrays of these rows that have attributes, which only Zarr can hold."""
    keys: dict[Storage, set[str]] = {}
    for rows in stored(*(column for table in tables for column in table.columns.values())):
        if place := getattr(rows, "zarr_place", None):
            storage, key = place
            keys.setdefault(storage, set()).update((key, key.rpartition("/")[0]))
    if not keys:
        return []
    from mnist_store._archive import attributes

    found = [attributes.read(storage, sorted(own - {""})) for storage, own in keys.items()]
    return sorted({key for by_key in found for key, values in by_key.items() if values})


def _zarr_roots(tables: list[Table]) -> list[Storage]:
    sources = stored(*(table.images for table in tables))
    places = (getattr(rows, "zarr_place", None) for rows in sources)
    return list(dict.fromkeys(place[0] for place in places if place))


def with_attributes(splits: Splits, sources: list[Table], changes: Mapping[str, Any]) -> Splits:
    """The splits, with one card that has the attributes of the sources. `None` removes one."""
    found = cards_of(sources)
    merged = cards.merged(found)
    disputed = {
        key for card in found for key in card.attributes if card.attributes[key] != merged[key]
    }
    if disputed := disputed - changes.keys():
        warn(
            f"The sources differ in the attributes {listed(sorted(disputed))}. The first one's "
            "values are kept, and the others are left out."
        )
    removed = {key for key, value in changes.items() if value is None}
    card = Card({key: value for key, value in {**merged, **changes}.items() if key not in removed})
    return {name: table.with_columns({}, cards=(card,)) for name, table in splits.items()}


def documents_of(sources: list[Table], existing: Documents, splits: Splits) -> Documents:
    """The documents already at the destination, which are never replaced, and the sources'."""
    found = dict(existing)
    spellings = {name.casefold(): name for name in found}
    split_names = {name.casefold() for name in splits}
    for where, name, data in _source_documents(sources):
        if name.casefold() in split_names:
            warn(f"{where}/{name} is left out, as a split has that name.")
            continue
        spelling = spellings.setdefault(name.casefold(), name)
        if found.setdefault(spelling, data) != data:
            warn(
                f"{where}/{name} is left out, as the destination has or gets another {name}. "
                "Merge them yourself if you need both."
            )
    return found


def _source_documents(sources: list[Table]) -> Iterator[tuple[str, str, bytes]]:
    """The folder, name and content of each of their documents."""
    places: list[tuple[Entry | Storage, str]] = [(root, "") for root in _zarr_roots(sources)]
    for card in cards.distinct(card for table in sources for card in table.cards):
        if card.source is not None:
            places += ((card.source, folder) for folder in card.folders)
    for place, below in places:
        where = f"{place.location}/{below}".rstrip("/")
        try:
            found = _read(place, below)
        except (MnistStoreError, OSError) as error:
            warn(f"Any README or LICENSE of {where} is left out: {error}")
            continue
        yield from ((where, name, data) for name, data in found.items())


def documents_at(destination: Path | Storage, is_zip: bool = False) -> Documents:
    """The documents in a folder or a zip that is about to be replaced."""
    import zipfile

    with suppress(MnistStoreError, OSError):  # one that is not read keeps it from being replaced
        if isinstance(destination, Storage):
            return _read(destination)
        is_there = zipfile.is_zipfile(destination) if is_zip else destination.is_dir()
        if is_there:
            return _read(Entry(str(destination)))
    return {}


def write_documents(found: Documents, folder: Path) -> None:
    from mnist_store._formats import parquet

    for name, data in found.items():
        path = folder / name
        path.write_bytes(parquet.with_card(data, path.read_bytes()) if path.exists() else data)


def _read(place: Entry | Storage, below: str = "") -> Documents:
    from mnist_store._formats import parquet

    found = documents.read(place, below)
    if parquet.CARD in found:
        found[parquet.CARD] = parquet.without_card(found[parquet.CARD])
        if not found[parquet.CARD]:
            del found[parquet.CARD]
    return found
