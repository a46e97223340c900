"""Zarr v3's rule for unknown metadata keys: skip those that allow it, and refuse any other."""

from typing import Any

_OF_EVERY_NODE = ("zarr_format", "node_type", "attributes", "consolidated_metadata")
_OF_ARRAYS = (
    *("shape", "data_type", "chunk_grid", "chunk_key_encoding", "fill_value", "codecs"),
    *("storage_transformers", "dimension_names"),
)


def is_skippable(value: Any) -> bool:
    return isinstance(value, dict) and value.get("must_understand") is False


def objection(metadata: dict[str, Any]) -> str | None:
    """Why a node with this metadata may not be read, if it has a key that forbids it."""
    known = _OF_EVERY_NODE + (_OF_ARRAYS if metadata.get("node_type") == "array" else ())
    for key, value in metadata.items():
        if key not in known and not is_skippable(value):
            return (
                f"it has the key {key!r}, a Zarr extension that mnist-store does not know. If "
                'readers may skip it, make it an object with "must_understand": false'
            )
    return None
