"""Digests by which a loader's state recognises its images. They are cheap at any size."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mnist_store._rows.base import Rows, stored
from mnist_store._rows.views import Transformed


def marks_of(images: Rows) -> dict[str, str]:
    """A digest of five images. For an archive, also digests that cover all of its shards."""
    while isinstance(images, Transformed):
        images = images.source
    chosen = np.linspace(0, len(images) - 1, min(5, len(images))).astype(np.int64)
    marks = {"images": _digest(images.row(n).tobytes() for n in chosen.tolist())}
    sealed = [found for rows in stored(images) if (found := rows.sealed())]
    if sealed:
        marks["layout"] = _digest(layout.encode() for layout, _ in sealed)
        marks["shards"] = _digest(digest.encode() for _, digest in sealed)
    return marks


def are_same_images(state: Mapping[str, Any], marks: dict[str, str]) -> bool:
    """Equal images have equal digests only if they were chunked and compressed alike."""
    names = ("images", "shards") if state.get("layout") == marks.get("layout") else ("images",)
    return all(state[name] == marks[name] for name in names if name in state and name in marks)


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.blake2b(b"".join(parts), digest_size=8).hexdigest()
