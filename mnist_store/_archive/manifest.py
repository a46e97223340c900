"""The root attributes of an archive: everything that we need to read it, under one checksum."""

import json
import re
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from mnist_store._archive import codecs, extensions, shard
from mnist_store._archive.shard import ShardInfo
from mnist_store._archive.sharding import DTYPES, MARK, MOST_CHUNKS_PER_SHARD, Sharding
from mnist_store._base.errors import CorruptDataError, FormatError
from mnist_store._base.limits import MAX_CHUNK_BYTES, check_shape
from mnist_store._base.text import byte_size
from mnist_store._disk.paths import check_split_name
from mnist_store._table.table import IMAGES, LABELS

FORMAT = 2
METADATA = "zarr.json"
GROUP = {"zarr_format": 3, "node_type": "group"}


class Traits(NamedTuple):
    """A split's class names, and where its images have their channels."""

    classes: dict[int, str] | None
    channels: Literal["first", "last"] | None


class Record(NamedTuple):
    """Which version an archive is. A first version's root leaves this out."""

    number: int = 1
    time: float | None = None
    message: str = ""
    past: tuple[str, ...] = ()
    """The `write_id` of each earlier version that was kept in a past of format 1."""
    archive_id: str | None = None
    """Stored as `lineage`."""
    parent: str | None = None
    tags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Manifest:
    write_id: str
    splits: dict[str, Traits]
    arrays: dict[Sharding, list[ShardInfo]]
    unrelated: tuple[str, ...] = ()
    """Arrays that others added, and that only happen to be as long as a split."""
    record: Record = field(default_factory=Record)
    consolidated: tuple[str, ...] = ()
    """The nodes in the root's consolidated metadata, which shows them without a listing."""

    @property
    def archive_id(self) -> str:
        """The `write_id` of the archive's first version."""
        if self.record.archive_id:
            return self.record.archive_id
        return self.record.past[0] if self.record.past else self.write_id

    @cached_property
    def shards(self) -> dict[str, ShardInfo]:
        """By key."""
        return {
            sharding.shard_key(which): info
            for sharding, shard_infos in self.arrays.items()
            for which, info in enumerate(shard_infos)
        }

    @property
    def documents(self) -> list[str]:
        """The keys of the archive's own metadata files."""
        nodes = (*self.splits, *(sharding.key for sharding in self.arrays))
        return [METADATA, *(f"{node}/{METADATA}" for node in nodes)]

    def has_same_data_as(self, other: "Manifest") -> bool:
        # As lists, since the order of the splits counts.
        return [*self.splits.items()] == [*other.splits.items()] and self.arrays == other.arrays

    def root(self) -> dict[str, Any]:
        content: dict[str, Any] = {
            "format": FORMAT,
            "write_id": self.write_id,
            "splits": [_split_entry(name, traits) for name, traits in self.splits.items()],
            "arrays": [
                _array_entry(sharding, shard_infos) for sharding, shard_infos in self.arrays.items()
            ],
        }
        if self.unrelated:
            content["unrelated"] = self.unrelated
        number, time, message, past, archive_id, parent, tags = self.record
        if time is not None:
            content["version"] = {"number": number, "time": time, "message": message, "past": past}
        if archive_id or tags:
            content["history"] = {"lineage": archive_id, "parent": parent, "tags": tags}
        return {**GROUP, "attributes": {MARK: {**content, "checksum": checksum(content)}}}


def rewritten(document: bytes, root: Manifest) -> bytes:
    """A root's file with another manifest, and all that users have added to it."""
    content = json.loads(document)
    content["attributes"][MARK] = root.root()["attributes"][MARK]
    return json.dumps(content, separators=(",", ":")).encode()


def inner_metadata(arrays: Collection[Sharding]) -> dict[str, dict[str, Any]]:
    """The metadata files below the root, which only other Zarr readers need."""
    return {
        **{f"{sharding.split}/{METADATA}": {**GROUP, "attributes": {}} for sharding in arrays},
        **{f"{sharding.key}/{METADATA}": sharding.zarr_metadata() for sharding in arrays},
    }


def _channel_side(split: dict[str, Any]) -> Literal["first", "last"] | None:
    if split["channels_first"]:
        return "first"
    return "last" if split.get("channels_last") else None


def _split_entry(name: str, traits: Traits) -> dict[str, Any]:
    entry = {
        "name": name,
        "classes": list(traits.classes.items()) if traits.classes else traits.classes,
        "channels_first": traits.channels == "first",
    }
    if traits.channels == "last":
        entry["channels_last"] = True
    return entry


def _array_entry(sharding: Sharding, shard_infos: list[ShardInfo]) -> dict[str, Any]:
    entry = asdict(sharding)
    return {"role": entry.pop("column"), **entry, "shards": shard_infos}


def checksum(content: dict[str, Any]) -> str:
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


def check_extensions(metadata: dict[str, Any], where: str) -> None:
    if reason := extensions.objection(metadata):
        raise damaged_error(where, reason)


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
    if content.pop("checksum", None) != checksum(content) or not GROUP.items() <= root.items():
        raise damaged_error(where, "it fails its checksum")
    check_extensions(root, where)
    try:
        splits = {check_split_name(own["name"]): _parse_traits(own) for own in content["splits"]}
        arrays = dict(_parse_array(where, **array) for array in content["arrays"])
        counts = {(sharding.split, sharding.shape[0]) for sharding in arrays}
        with_images = {sharding.split for sharding in arrays if sharding.column == IMAGES}
        if with_images != set(splits) or len(counts) != len(splits):
            raise ValueError("its arrays do not pair up")
        unrelated = tuple(map(str, content.get("unrelated", ())))
        write_id = content["write_id"]
        record = _parse_record(content)
        summary = root.get("consolidated_metadata") or {}
        nodes = tuple(map(str, summary.get("metadata", ()))) if isinstance(summary, dict) else ()
        return Manifest(write_id, splits, arrays, unrelated, record, nodes)
    except FormatError:
        raise
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise damaged_error(where, f"it is inconsistent ({error})") from error


def _parse_traits(split: dict[str, Any]) -> Traits:
    classes = split["classes"]
    if classes:
        classes = {int(label): str(name) for label, name in classes}
    return Traits(classes, _channel_side(split))


def _parse_record(content: dict[str, Any]) -> Record:
    history = {**content.get("history", {})}
    archive_id = history.pop("lineage", None)
    given = Record(**content.get("version", {}), **history, archive_id=archive_id)
    write_id = content["write_id"]
    folder_names = (write_id, *given.past, archive_id or write_id)
    if not all(re.fullmatch(r"\w{1,64}", name) for name in folder_names):
        raise ValueError("it has a write_id that cannot name a folder")
    return given._replace(
        number=int(given.number),
        time=float(given.time) if given.time else given.time,
        message=str(given.message),
        past=tuple(given.past),
        tags=tuple(map(str, given.tags)),
    )


def _parse_array(
    where: str, role: Any, shape: Any, shards: Any, **fields: Any
) -> tuple[Sharding, list[ShardInfo]]:
    sharding = Sharding(column=role, shape=tuple(shape), **fields)
    shard_infos = [ShardInfo(*info) for info in shards]
    if not _can_occur(sharding):
        raise ValueError(f"{sharding} cannot occur")
    check_shape(where, sharding.shape, sharding.stored_dtype.itemsize)
    check_chunk_size(where, sharding.chunk_bytes.start)
    least = shard.tail_bytes(sharding.chunks_per_shard)
    most = least + sharding.chunks_per_shard * (2 * sharding.chunk_bytes.stop + 64)
    sizes_fit = all(type(size) is int and least < size <= most for size, _ in shard_infos)
    if len(shard_infos) != sharding.shard_count or not sizes_fit:
        raise ValueError(f"the shards of {sharding.key} do not match its shape")
    return sharding, shard_infos


def check_chunk_size(where: str, nbytes: int) -> None:
    if nbytes > MAX_CHUNK_BYTES:
        raise FormatError(
            f"{where} declares chunks of {byte_size(nbytes)}, and the limit is "
            f"{byte_size(MAX_CHUNK_BYTES)}. If that is real, rewrite it with smaller chunks."
        )


def _can_occur(sharding: Sharding) -> bool:
    """Its values come from JSON, and so may be of any type."""
    shape, column = sharding.shape, sharding.column
    if not shape or type(shape[0]) is not int:
        return False
    sizes = [*shape[1:], sharding.chunk_rows, sharding.chunks_per_shard]
    if not all(type(size) is int and size > 0 for size in sizes):
        return False
    if type(column) is not str or not column:
        return False
    if sharding.is_text and (column in (IMAGES, LABELS) or len(shape) > 1):
        return False
    is_known = sharding.dtype in DTYPES and sharding.codec in codecs.NAMES
    return is_known and sharding.chunks_per_shard <= MOST_CHUNKS_PER_SHARD
