"""A dataset's card: what its publisher says of it, such as the licence. It follows the rows."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from mnist_store._storage.entry import Entry


class Card(NamedTuple):
    attributes: Mapping[str, Any]
    source: Entry | None = None
    """The folder, zip or tar that was opened."""
    folders: tuple[str, ...] = ()
    """Where in it a README and a LICENSE may lie, the nearest to the data first."""


def merged(cards: Iterable[Card]) -> dict[str, Any]:
    """The attributes of all. Where they differ, the first card's value counts."""
    attributes: dict[str, Any] = {}
    for card in cards:
        attributes |= {
            key: value for key, value in card.attributes.items() if key not in attributes
        }
    return attributes


def distinct(cards: Iterable[Card]) -> tuple[Card, ...]:
    found: list[Card] = []
    for card in cards:
        if card not in found:
            found.append(card)
    return tuple(found)


def as_json_values(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """A copy. JSON has no NaN or Infinity. They become texts, as they do in Zarr's fill values."""
    text = json.dumps(dict(attributes), default=_from_numpy)
    return dict(json.loads(text, parse_constant=str))


def _from_numpy(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"JSON cannot hold a {type(value).__name__}")
    return value.tolist()
