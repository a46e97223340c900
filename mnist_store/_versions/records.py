"""What the past stores about a version, and the JSON that holds it."""

import json
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple

from mnist_store._archive import manifest
from mnist_store._archive.manifest import METADATA, Manifest
from mnist_store._base.errors import CorruptDataError, FormatError

FORMAT = 2


class Object(NamedTuple):
    """A file of a version that lies in the past."""

    hash: str
    size: int
    stamp: str = ""
    """For an added file: its inode, size and times, by which open readers recognise it."""


class VersionId(NamedTuple):
    """Identifies a version permanently."""

    archive_id: str
    number: int
    write_id: str

    @classmethod
    def of(cls, root: Manifest) -> "VersionId":
        return cls(root.archive_id, root.record.number, root.write_id)


@dataclass(frozen=True)
class Snapshot:
    """The record of one version. A shard that is not among its `objects` is borrowed."""

    archive_id: str
    number: int
    write_id: str
    parent: str | None
    time: float
    message: str
    documents: dict[str, str]
    """The text of the archive's own metadata files, by key."""
    objects: dict[str, Object]
    links: dict[str, str]
    """Symbolic links that others added, and where each points."""
    empty_folders: list[str]
    executables: dict[str, int] = field(default_factory=dict)
    """The execute bits of added files. An object cannot keep them, as equal files share one."""

    @property
    def version_id(self) -> VersionId:
        return VersionId(self.archive_id, self.number, self.write_id)

    def document(self, key: str) -> bytes:
        return self.documents[key].encode(errors="surrogateescape")

    @cached_property
    def root(self) -> Manifest:
        where = f"the root of version {self.number}"
        root = manifest.parse(manifest.load_json(self.document(METADATA), where), where)
        if root is None:
            raise damaged_error(where, "it has no manifest")
        return root

    @property
    def borrowed(self) -> list[str]:
        return [key for key in self.root.shards if key not in self.objects]

    def as_json(self) -> dict[str, Any]:
        content = {own.name: getattr(self, own.name) for own in fields(self)}
        return {"lineage": content.pop("archive_id"), **content}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Snapshot":
        objects = {key: Object(*entry) for key, entry in content["objects"].items()}
        values: dict[str, Any] = content | {"objects": objects}
        found = cls(archive_id=values.pop("lineage"), **values)
        _check_types(int, found.number, *(one.size for one in objects.values()))
        _check_types(int, *found.executables.values())
        _check_types(str, found.archive_id, found.write_id, found.message)
        _check_types(str | None, found.parent)
        _check_types(list, found.empty_folders)
        _check_types(str, *found.links.values(), *found.empty_folders)
        _check_types(str, *(text for one in objects.values() for text in (one.hash, one.stamp)))
        _check_time(found.time)
        for key in (METADATA, *found.documents.keys()):
            found.document(key)  # raises unless it is there, as a text that can be encoded
        return found


class Latest(NamedTuple):
    """The last number that was given. An edit notes it before its swap, which may never come."""

    number: int
    write_id: str
    parent: str | None = None
    parents_stamp: str | None = None
    """While the archive's root is still this very file, the swap has not happened."""

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Latest":
        found = cls(**content)
        _check_types(int, found.number)
        _check_types(str, found.write_id)
        _check_types(str | None, found.parent, found.parents_stamp)
        return found

    def given(self, root_stamp: str | None) -> "Latest":
        """This number, or the one before if the edit that noted it was never published."""
        if self.parent and root_stamp == self.parents_stamp:
            return Latest(self.number - 1, self.parent)
        return self


class Tag(NamedTuple):
    name: str
    time: float
    snapshot: Snapshot | None
    """`None` once the tag is deleted. Its name stays taken."""

    def as_json(self) -> dict[str, Any]:
        version = self.snapshot.as_json() if self.snapshot else None
        return {"name": self.name, "time": self.time, "version": version}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Tag":
        snapshot = Snapshot.from_json(content["version"]) if content["version"] else None
        _check_types(str, content["name"])
        _check_time(content["time"])
        return cls(content["name"], content["time"], snapshot)


def moves_from_json(content: dict[str, Any]) -> list[tuple[int, str]]:
    moves = [(number, hash) for number, hash in content["departures"]]
    for number, hash in moves:
        _check_types(int, number)
        _check_types(str, hash)
    return moves


def _check_types(expected: Any, *values: object) -> None:
    """A record's checksum shows that it is as it was written, but not that we wrote it."""
    for value in values:
        if not isinstance(value, expected) or isinstance(value, bool):
            raise TypeError(f"{repr(value)[:80]} has the wrong type")


def _check_time(seconds: float) -> None:
    try:
        datetime.fromtimestamp(seconds, UTC)
    except (OSError, OverflowError):
        raise ValueError(f"{seconds} is no time") from None


def encoded(content: dict[str, Any]) -> bytes:
    content = {"format": FORMAT, **content}
    checked = content | {"checksum": manifest.checksum(content)}
    return json.dumps(checked, separators=(",", ":")).encode()


def decoded(data: bytes, where: str) -> dict[str, Any]:
    try:
        content = dict(json.loads(data))
    except (RecursionError, TypeError, ValueError):
        raise damaged_error(where, "it is not a JSON object") from None
    if type(content.get("format")) is int and content["format"] > FORMAT:
        raise FormatError(
            f"{where} belongs to a past of format {content['format']}, and this mnist-store reads "
            f"up to format {FORMAT}. Upgrade mnist-store."
        )
    if content.pop("checksum", None) != manifest.checksum(content):
        raise damaged_error(where, "it fails its checksum")
    del content["format"]
    return content


def damaged_error(where: str, reason: str) -> CorruptDataError:
    return CorruptDataError(
        f"{where} is damaged: {reason}. Restore it from a copy of the past, or remove it to give "
        "up what it records."
    )
