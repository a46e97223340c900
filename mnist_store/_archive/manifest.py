"""The root attributes of an archive: everything that we need to read it, under one checksum."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from mnist_store._archive import codecs, shard
from mnist_store._archive.layout import DTYPES, MARK, MOST_CHUNKS_PER_SHARD, Layout
from mnist_store._archive.shard import Seal
from mnist_store._base.errors import CorruptDataError, FormatError
from mnist_store._base.limits import MAX_CHUNK_BYTES, check_shape
from mnist_store._base.text import byte_size
from mnist_store._formats.names import check_split_name
from mnist_store._table.traits import Traits

FORMAT = 1
METADATA = "zarr.json"
GROUP = {"zarr_format": 3, "node_type": "group"}


@dataclass(frozen=True)
class Manifest:
    write_id: str
    splits: dict[str, Traits]
    arrays: dict[Layout, list[Seal]]

    def root(self) -> dict[str, Any]:
        content = {
            "format": FORMAT,
            "write_id": self.write_id,
            "splits": [
                {
                    "name": name,
                    "classes": traits.classes and list(traits.classes.items()),
                    "channels_first": traits.channels_first,
                }
                for name, traits in self.splits.items()
            ],
            "arrays": [
                {**asdict(layout), "shards": seals} for layout, seals in self.arrays.items()
            ],
        }
        return {**GROUP, "attributes": {MARK: {**content, "checksum": _checksum(content)}}}

    def inner_metadata(self) -> dict[str, dict[str, Any]]:
        """The metadata files below the root, which only other Zarr readers need."""
        return {
            **{f"{split}/{METADATA}": {**GROUP, "attributes": {}} for split in self.splits},
            **{f"{layout.key}/{METADATA}": layout.zarr_metadata() for layout in self.arrays},
        }


def _checksum(content: dict[str, Any]) -> str:
    return shard.digest(json.dumps(content, sort_keys=True, separators=(",", ":")).encode())


def damaged_error(where: str, reason: str) -> CorruptDataError:
    return CorruptDataError(
        f"{where} is damaged, or was changed by another program: {reason}. "
        "Restore it from a copy, or convert the source again."
    )


def load_json(data: bytes, where: str) -> dict[str, Any]:
    try:
        document = json.loads(data)
    except (RecursionError, ValueError) as error:
        raise damaged_error(where, f"it is not valid JSON ({error})") from error
    if not isinstance(document, dict):
        raise damaged_error(where, "it is not a JSON object")
    return document


def parse(root: dict[str, Any], where: str) -> Manifest | None:
    """The manifest in a node's metadata, or `None` if this is not the root of an archive."""
    attributes = root.get("attributes")
    content = attributes.get(MARK) if isinstance(attributes, dict) else None
    if not isinstance(content, dict):
        return None
    if type(content.get("format")) is int and content["format"] > FORMAT:
        raise FormatError(
            f"{where} describes an archive of format {content['format']}, and this mnist-store "
            f"reads up to format {FORMAT}. Upgrade mnist-store."
        )
    content = dict(content)
    if content.pop("checksum", None) != _checksum(content) or not GROUP.items() <= root.items():
        raise damaged_error(where, "it fails its checksum")
    try:
        splits = {
            check_split_name(split["name"]): Traits(
                split["classes"] and {int(label): str(name) for label, name in split["classes"]},
                channels_first=bool(split["channels_first"]),
            )
            for split in content["splits"]
        }
        arrays = dict(_parse_array(where, **array) for array in content["arrays"])
        counts = {(layout.split, layout.shape[0]) for layout in arrays}
        with_images = {layout.split for layout in arrays if layout.role == "images"}
        if with_images != set(splits) or len(counts) != len(splits):
            raise ValueError("its arrays do not pair up")
        return Manifest(str(content["write_id"]), splits, arrays)
    except FormatError:
        raise
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise damaged_error(where, f"it is inconsistent ({error})") from error


def _parse_array(where: str, shape: Any, shards: Any, **fields: Any) -> tuple[Layout, list[Seal]]:
    layout = Layout(shape=tuple(shape), **fields)
    seals = [Seal(*seal) for seal in shards]
    sizes = [*layout.shape[1:], layout.chunk_rows, layout.chunks_per_shard]
    if (
        not all(type(size) is int and size > 0 for size in sizes)
        or type(layout.shape[0] if layout.shape else None) is not int
        or layout.role not in ("images", "labels")
        or layout.dtype not in DTYPES
        or layout.codec not in codecs.NAMES
        or layout.chunks_per_shard > MOST_CHUNKS_PER_SHARD
    ):
        raise ValueError(f"{layout} cannot occur")
    check_shape(where, layout.shape, layout.stored_dtype.itemsize)
    check_chunk_size(where, layout.chunk_bytes)
    least = shard.tail_bytes(layout.chunks_per_shard)
    most = least + layout.chunks_per_shard * (2 * layout.chunk_bytes + 64)
    if len(seals) != layout.shard_count or not all(
        type(size) is int and least < size <= most for size, _ in seals
    ):
        raise ValueError(f"the shards of {layout.key} do not match its shape")
    return layout, seals


def check_chunk_size(where: str, nbytes: int) -> None:
    if nbytes > MAX_CHUNK_BYTES:
        raise FormatError(
            f"{where} declares chunks of {byte_size(nbytes)}, and the limit is "
            f"{byte_size(MAX_CHUNK_BYTES)}. If that is real, rewrite it with smaller chunks."
        )
