"""Telling cheaply whether a packed file is a copy of a plain one. `verify` compares them whole."""

import json
import os
import zlib
from itertools import islice
from pathlib import Path

from mnist_store._formats.pictures.decoding import SUFFIXES
from mnist_store._storage import cache, containers
from mnist_store._storage.entry import Entry

_COMPARED_BYTES = 2**20
# Listing a tar takes a whole pass, so of a larger one only the first file is looked for.
_LISTED_TAR_BYTES = 2**28


def look_alike(used: Entry, is_plain: bool, spare: Entry) -> bool:
    """Small files are compared whole, and large ones by their sizes or their first megabyte."""
    recorded = _recorded(spare)
    if is_plain and recorded is not None and recorded[0] == used.size() % 2**32:
        return (
            used.size() > _COMPARED_BYTES or zlib.crc32(used.read(_COMPARED_BYTES)) == recorded[1]
        )
    most = max(_COMPARED_BYTES, used.size() + 1 if is_plain and recorded else 0)
    with used.unpacked() as own, spare.unpacked() as other:
        steps = range(0, most, _COMPARED_BYTES)
        return all(own.read(_COMPARED_BYTES) == other.read(_COMPARED_BYTES) for _ in steps)


def _recorded(entry: Entry) -> tuple[int, int] | None:
    """The size and CRC-32 that a gzip file ends in."""
    with open(entry.path, "rb") as file:
        if entry.member is not None or file.read(2) != b"\x1f\x8b":
            return None
        file.seek(-8, os.SEEK_END)
        checksum, size = (int.from_bytes(file.read(4), "little") for _ in range(2))
    return size, checksum


def unpacked_copy(path: str, is_tar: bool) -> tuple[str, list[str]] | None:
    """Where a tar, or a zip of pictures, also lies unpacked, and which files are missing there."""
    sizes = _tar_sizes(path) if is_tar else _zip_sizes(path)
    if any(".." in member or os.path.isabs(member) for member in sizes):
        return None
    # That the pictures are there, or else the first file, shows that it was unpacked.
    telling = list(sizes)[:1] if is_tar else [m for m in sizes if m.lower().endswith(SUFFIXES)]
    folder, name = os.path.split(path)
    for root in (folder, os.path.join(folder, name.partition(".")[0])) if telling else ():
        if all(_is_there(root, member, sizes[member]) for member in telling):
            if is_tar and os.path.getsize(path) <= _LISTED_TAR_BYTES:
                sizes = _all_tar_sizes(path)
            missing = [m for m in sizes if not _is_there(root, m, sizes[m])]
            return os.path.commonpath([os.path.dirname(f"{root}/{m}") for m in telling]), missing
    return None


def _is_there(root: str, member: str, size: int) -> bool:
    path = os.path.join(root, member)
    return os.path.isfile(path) and os.path.getsize(path) == size


def _zip_sizes(path: str) -> dict[str, int]:
    with containers.open_zip(path) as archive:
        return {info.filename: info.file_size for info in archive.infolist() if not info.is_dir()}


def _tar_sizes(path: str, most: int | None = 1) -> dict[str, int]:
    with containers.tar_files(path, progress=False) as files:
        return {name: size for name, size, _ in islice(files, most)}


def _all_tar_sizes(path: str) -> dict[str, int]:
    def build(folder: Path) -> None:
        (folder / "sizes.json").write_text(json.dumps(_tar_sizes(path, None)))

    folder = cache.copy_of(f"the listing of {path}", Entry(path).version(), build)
    return dict(json.loads((folder / "sizes.json").read_bytes()))
