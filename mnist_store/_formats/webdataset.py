"""WebDataset's shards: tars in which the neighbouring files `KEY.png` and `KEY.cls` are one row.

A key is a path up to the first dot of its last part. The tar is streamed, and never copied.
"""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import groupby, islice
from typing import Any

from mnist_store._base.advice import ChoiceError, advice
from mnist_store._base.errors import FormatError, explained
from mnist_store._base.limits import MAX_CHUNK_BYTES, MAX_FIELDS, MAX_METADATA_BYTES
from mnist_store._base.text import listed
from mnist_store._formats import columns, names, npy
from mnist_store._formats.base import File, Format, Kind
from mnist_store._formats.contents import Contents, OpenOptions
from mnist_store._formats.imported import imported
from mnist_store._formats.pictures.decoder import SUFFIXES, Decoder, Encoded, PictureForm
from mnist_store._formats.records import name_labels, spool_records
from mnist_store._formats.spool import Spool
from mnist_store._storage import containers
from mnist_store._storage.entry import Entry
from mnist_store._table.table import IMAGES, LABELS

_MEMBER = re.compile(r"((?:.*/)?[^./]+)\.([^/]*)")
_METADATA = re.compile(r"__[^/]*__($|/)")
_KEY = "key"
_INTEGERS = ("cls", "cls2", "class", "count", "index", "inx", "id")
_PICTURES_AT_ONCE = 1024
_RENAME_KEYS = "A key ends at the first dot of a name, so replace any other dots in the keys."


def _recognises(head: bytes, entry: Entry) -> bool:
    """By a label beside its first pictures, or else by a shard's numbered name."""
    if not containers.is_tar(head):
        return False
    first, labelled = [], set()
    with containers.tar_files(entry.path, progress=False) as files:
        for name, _, stream in islice(files, 8):
            name = name.lower()
            first.append(name)
            if name.endswith(".json") and stream and _has_label(stream.read(MAX_METADATA_BYTES)):
                labelled.add(_key_of(name))
    pictures = {_key_of(name) for name in first if name.endswith((*SUFFIXES, ".npy"))}
    if not pictures:
        return False
    if any(name.endswith(".cls") for name in first):
        return True
    folders = [folder for name in first for folder in name.split("/")[:-1]]
    if names.parse(entry.name).part is not None:
        others = {_key_of(name) for name in first if not name.endswith(SUFFIXES)}
        return not folders or bool(pictures & others)
    # A tar of split folders is a whole dataset, and no shard.
    return pictures <= labelled and not any(names.parse(folder).split for folder in folders)


def _key_of(name: str) -> str:
    parts = _MEMBER.fullmatch(name)
    return parts[1] if parts else name


def _has_label(data: bytes) -> bool:
    try:
        content = json.loads(data)
    except (RecursionError, ValueError):
        return False
    return isinstance(content, dict) and any(map(columns.is_label, content))


def _claim(file: File, options: OpenOptions) -> Contents:
    kept = OpenOptions(
        images=options.images,
        labels=options.labels,
        channels=options.channels,
        size=options.size,
        fit=options.fit,
    )
    return imported(file.entry, _unpack, kept)


def _members(entry: Entry) -> Iterator[tuple[str, str, bytes]]:
    """Each file's key, extension and bytes."""
    with containers.tar_files(entry.path) as files:
        for name, size, stream in files:
            if (parts := _MEMBER.fullmatch(name)) and not _METADATA.match(name):
                if stream is None or size > MAX_CHUNK_BYTES:
                    raise FormatError(f"{entry}: {name} is a link, or too large. Remove it.")
                yield parts[1], parts[2].lower(), stream.read()


def _samples(entry: Entry) -> Iterator[tuple[str, dict[str, bytes]]]:
    """Each key, and its files by their extensions."""
    for key, members in groupby(_members(entry), lambda member: member[0]):
        files: dict[str, bytes] = {}
        for _, extension, data in members:
            if extension in files:
                raise FormatError(f"{entry} holds {key}.{extension} twice. Remove one.")
            if len(files) == MAX_FIELDS:
                raise FormatError(f"{entry} has too many files of the key {key!r}. {_RENAME_KEYS}")
            files[extension] = data
        yield key, files


def _is_picture(extension: str) -> bool:
    return f".{extension}".endswith(SUFFIXES)


def _pictures(entry: Entry, key: str, files: dict[str, bytes]) -> dict[str, Encoded]:
    """By their columns. Some keys may have a `.png` where others have a `.jpg`."""
    pictures = {}
    for extension in filter(_is_picture, files):
        title = extension.rpartition(".")[0] or IMAGES
        title = f"{title}_" if title == _KEY else title
        if title in pictures:
            raise FormatError(
                f"{entry} has two pictures for the key {key!r}. Remove {key}.{extension}, or give "
                f"each key's second picture a name such as {key}.mask.png."
            )
        pictures[title] = Encoded(f"{entry}: {key}.{extension}", files[extension])
    return pictures


def _decoded(extension: str, data: bytes, where: str) -> dict[str, Any]:
    """The values in one file, as `extension/name`. What is left as bytes makes no array."""
    kind = extension.rpartition(".")[2]
    title = "label" if extension == "cls" else extension.removesuffix(f".{kind}")
    values: dict[str, Any]
    if kind == "json":
        content = json.loads(data)
        values = content if isinstance(content, dict) else {extension: content}
    elif kind == "npy":
        values = {title: npy.from_bytes(data, where)}
    elif kind in _INTEGERS:
        values = {title: int(data)}
    else:
        values = {title: data.decode() if kind in ("txt", "text") else data}
    return {f"{extension}/{name}": value for name, value in values.items()}


def _record(entry: Entry, key: str, files: dict[str, bytes]) -> dict[str, Any]:
    record: dict[str, Any] = {_KEY: key}
    for extension, data in files.items():
        if not _is_picture(extension):
            record |= _decoded(extension, data, f"{entry}: {key}.{extension}")
    return record


def _titles(addresses: list[str], reserved: Collection[str]) -> dict[str, str]:
    """For each `extension/name`, the name alone, unless another file's value has it too."""
    counts = Counter(address.partition("/")[2] for address in addresses)
    titles, taken = {}, {*reserved, *counts}
    for address in addresses:
        extension, _, name = address.partition("/")
        if name not in reserved and (counts[name] == 1 or extension == "cls"):
            titles[address] = name
            continue
        title = f"{extension.removesuffix('.json')}_{name}".replace(".", "_")
        while title in taken:
            title += "_"
        taken.add(title)
        titles[address] = title
    return titles


def _name_columns(pictures: Collection[str], options: OpenOptions, spool: Spool) -> None:
    """Runs after all rows, since the file that deserves a name may be missing from the first."""
    contents = spool.contents
    titles = _titles([key for key in contents.roles if key != _KEY], {_KEY, *pictures})
    contents.roles = {titles.get(key, key): role for key, role in contents.roles.items()}
    contents.unread = {titles[key]: why for key, why in contents.unread.items()}
    titles = {address: title for address, title in titles.items() if address in spool}
    for address, title in titles.items():
        spool.rename(address, title)
    classes = [title for address, title in titles.items() if ".cls/" in address]
    name_labels(options, spool, fallback=classes if len(classes) == 1 else ())
    rivals = [title for key, title in titles.items() if columns.is_label(key.partition("/")[2])]
    if len(rivals) > 1 and options.labels is None and LABELS not in contents.roles.values():
        raise ChoiceError(
            f"{spool.source} has several files for each key that could give the label: "
            f"{listed(rivals)}.",
            *(advice("To choose", labels=title) for title in rivals[:3]),
        )


def _uneven_error(entry: Entry, keys: tuple[str, str], titles: set[str]) -> FormatError:
    remedy = "Give each key the same pictures, and keep the files of a key side by side."
    return FormatError(
        f"{entry}: the keys {keys[0]!r} and {keys[1]!r} do not have the same pictures, as only one "
        f"has {listed(sorted(titles))}. {remedy if titles == {IMAGES} else _RENAME_KEYS}"
    )


def _unpack(entry: Entry, spool: Spool, options: OpenOptions) -> None:
    form = PictureForm(options.channels, options.size, options.fit)
    decoders: dict[str, Decoder] = {}
    waiting: dict[str, list[Encoded]] = {}

    def decode_waiting() -> None:
        for title, pictures in waiting.items():
            fresh = Decoder(spool, form.for_column(title, form))
            decoders.setdefault(title, fresh).add(title, pictures)
        waiting.clear()

    def records() -> Iterator[dict[str, Any]]:
        first_key, due = "", set[str]()
        for count, (key, files) in enumerate(_samples(entry)):
            pictures = _pictures(entry, key, files)
            if not count:
                first_key, due = key, set(pictures)
            if differing := due ^ set(pictures):
                raise _uneven_error(entry, (first_key, key), differing)
            for title, picture in pictures.items():
                waiting.setdefault(title, []).append(picture)
            if count % _PICTURES_AT_ONCE == 0:
                decode_waiting()
            yield _record(entry, key, files)
        decode_waiting()

    with explained(str(entry), "a WebDataset shard"):
        spool_records(records(), spool)
    for decoder in decoders.values():
        decoder.finish()
    are_numbered = len(decoders) > 1 and all(re.search(r"\d", title) for title in decoders)
    if are_numbered and spool.length(_KEY) == 1:
        raise FormatError(f"{entry} has one key for all its pictures. {_RENAME_KEYS}")
    _name_columns(decoders, options, spool)
    if not decoders:  # the arrays' own names and shapes must say which are the images
        roles = spool.contents.roles.items()
        spool.contents.roles = {k: r for k, r in roles if k not in spool or not spool.row_shape(k)}


FORMAT = Format("webdataset", _claim, _recognises, glance=lambda file: Kind.TABLE)
