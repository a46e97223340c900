"""WebDataset's shards: tars in which the neighbouring files `KEY.png` and `KEY.cls` are one row.

A key is a path up to the first dot of its last part. The tar is streamed, and never copied.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any

from mnist_store._base.errors import FormatError, explained
from mnist_store._base.limits import MAX_CHUNK_BYTES
from mnist_store._formats import names, npy
from mnist_store._formats.base import File, Format, Kind
from mnist_store._formats.contents import Asked, Contents
from mnist_store._formats.imported import imported
from mnist_store._formats.pictures.decoding import SUFFIXES, Decoder, Encoded
from mnist_store._formats.records import spool_records
from mnist_store._formats.spool import Spool
from mnist_store._storage import containers
from mnist_store._storage.entry import Entry
from mnist_store._table.table import IMAGES

_MEMBER = re.compile(r"((?:.*/)?[^./]+)\.([^/]*)")
_INTEGERS = ("cls", "cls2", "class", "count", "index", "inx", "id")
_PICTURES_AT_ONCE = 1024


def _recognises(head: bytes, entry: Entry) -> bool:
    """By a label beside its first picture, or else by a shard's numbered name."""
    if not containers.is_tar(head):
        return False
    with containers.tar_files(entry.path, progress=False) as files:
        first = [name.lower() for name, _, _ in islice(files, 8)]
    is_shard = names.parse(entry.name).part is not None and not any("/" in n for n in first)
    has_label = any(name.endswith(".cls") for name in first)
    return (has_label or is_shard) and any(name.endswith((*SUFFIXES, ".npy")) for name in first)


def _claim(file: File, asked: Asked) -> Contents:
    kept = Asked(images=asked.images, labels=asked.labels, channels=asked.channels, size=asked.size)
    return imported(file.entry, _unpack, kept)


def _members(entry: Entry) -> Iterator[tuple[str, str, bytes]]:
    """Each file's key, extension and bytes."""
    with containers.tar_files(entry.path) as files:
        for name, size, stream in files:
            if (parts := _MEMBER.fullmatch(name)) and not name.startswith("__"):
                if stream is None or size > MAX_CHUNK_BYTES:
                    raise FormatError(f"{entry}: {name} is a link, or too large. Remove it.")
                yield parts[1], parts[2].lower(), stream.read()


def _decoded(extension: str, data: bytes, where: str) -> dict[str, Any]:
    """The values in one file. What is left as bytes makes no array."""
    kind = extension.rpartition(".")[2]
    if kind == "json":
        content = json.loads(data)
        return content if isinstance(content, dict) else {extension: content}
    title = "label" if extension == "cls" else extension.removesuffix(f".{kind}")
    if kind == "npy":
        return {title: npy.from_bytes(data, where)}
    if kind in _INTEGERS:
        return {title: int(data)}
    return {title: data.decode() if kind in ("txt", "text") else data}


def _unpack(entry: Entry, spool: Spool, asked: Asked) -> None:
    decoders: dict[str, Decoder] = defaultdict(lambda: Decoder(spool, asked.channels, asked.size))
    waiting: dict[str, list[Encoded]] = {}

    def decode_waiting() -> None:
        for title, pictures in waiting.items():
            decoders[title].add(title, pictures)
        waiting.clear()

    def records() -> Iterator[dict[str, Any]]:
        for count, (key, files) in enumerate(groupby(_members(entry), lambda file: file[0])):
            record: dict[str, Any] = {"key": key}
            for _, extension, data in files:
                if f".{extension}".endswith(SUFFIXES):
                    title = extension.rpartition(".")[0] or IMAGES
                    waiting.setdefault(title, []).append(Encoded(f"{entry}: {key}", data))
                else:
                    record |= _decoded(extension, data, f"{entry}: {key}.{extension}")
            if count % _PICTURES_AT_ONCE == 0:
                decode_waiting()
            yield record
        decode_waiting()

    with explained(str(entry), "a WebDataset shard"):
        spool_records(records(), asked, spool)
    for title, decoder in decoders.items():
        decoder.finish()
        if spool.length(title) != spool.length("key"):
            raise FormatError(
                f"{entry} has {spool.length(title):,} pictures for {spool.length('key'):,} keys. "
                "Give each key one picture, and keep the files of a key side by side."
            )
    if not decoders:  # the arrays' own names and shapes must say which are the images
        roles = spool.contents.roles.items()
        spool.contents.roles = {k: r for k, r in roles if k not in spool or not spool.row_shape(k)}


FORMAT = Format("webdataset", _claim, _recognises, glance=lambda file: Kind.TABLE)
