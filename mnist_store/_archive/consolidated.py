"""Consolidated metadata: the root's copy of all metadata below it.

xarray needs it to read from a server that lists no files. zarr-python trusts it over the files
themselves, so it is rebuilt at each write, and is either complete or absent.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from mnist_store._archive import extensions
from mnist_store._archive.manifest import METADATA
from mnist_store._archive.sharding import DTYPES
from mnist_store._base.limits import MAX_METADATA_BYTES
from mnist_store._storage.keyed import Storage

KEY = "consolidated_metadata"

# zarr-python opens no part of a hierarchy whose root names one type or codec that it lacks.
_USUAL_TYPES = (
    *(*DTYPES, "complex64", "complex128", "fixed_length_utf32", "null_terminated_bytes"),
    *("variable_length_bytes", "numpy.datetime64", "numpy.timedelta64"),
)
_USUAL_CODECS = (
    *("blosc", "bytes", "crc32c", "gzip", "sharding_indexed", "transpose"),
    *("vlen-bytes", "vlen-utf8", "zstd"),
)


def metadata_files(storage: Storage, keys: Iterable[str]) -> dict[str, bytes]:
    """Those of these files that describe a group or an array below the root."""
    wanted = [key for key in keys if key.endswith(f"/{METADATA}")]
    found = zip(wanted, storage.read_metadata(wanted) if wanted else [], strict=True)
    return {key: data for key, data in found if data is not None}


def with_summary(root: bytes, files: Mapping[str, bytes]) -> bytes:
    """The root's file, with a copy of these metadata files in place of any that it had."""
    document = json.loads(root)
    document.pop(KEY, None)
    if (nodes := _nodes(files)) is not None:
        whole = _encoded(document | {KEY: _inline(nodes)})
        if len(whole) < MAX_METADATA_BYTES // 2:  # a tag or another tool may yet add to it
            return whole
    return _encoded(document)


def summary_of(root: Mapping[str, Any]) -> dict[str, Any] | None:
    """The metadata that a root has a copy of, by node."""
    summary = root.get(KEY)
    nodes = summary.get("metadata") if isinstance(summary, dict) else None
    return nodes if isinstance(nodes, dict) else None


def _nodes(files: Mapping[str, bytes]) -> dict[str, Any] | None:
    """The metadata by node, or `None` if one node would keep a reader from opening the rest."""
    nodes: dict[str, Any] = {}
    groups = {""}
    # zarr-python needs the members of each group to stand together.
    for key in sorted(files, key=lambda key: (key.count("/"), key.split("/"))):
        path = key.removesuffix(f"/{METADATA}")
        if path.rpartition("/")[0] not in groups:
            continue
        try:
            metadata = json.loads(files[key], parse_constant=str)
            if not _is_usual(metadata):
                return None
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
            return None
        if metadata["node_type"] == "group":
            groups.add(path)
            metadata[KEY] = _inline({})
        nodes[path] = metadata
    return nodes


def _is_usual(metadata: dict[str, Any]) -> bool:
    if metadata["zarr_format"] != 3 or extensions.objection(metadata):
        return False
    if metadata["node_type"] == "group":
        return not any(map(extensions.is_skippable, (metadata | {KEY: None}).values()))
    return (
        _name(metadata["data_type"]) in _USUAL_TYPES
        and _name(metadata["chunk_grid"]) == "regular"
        and not metadata.get("storage_transformers")
        and all(name in _USUAL_CODECS for name in _codec_names(metadata["codecs"]))
    )


def _codec_names(codecs: list[Any]) -> Iterator[str]:
    for codec in codecs:
        yield _name(codec)
        if _name(codec) == "sharding_indexed":
            yield from _codec_names(codec["configuration"]["codecs"])


def _name(extension: Any) -> str:
    return extension if isinstance(extension, str) else str(extension["name"])


def _inline(nodes: dict[str, Any]) -> dict[str, Any]:
    return {"kind": "inline", "must_understand": False, "metadata": nodes}


def _encoded(document: dict[str, Any]) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()
