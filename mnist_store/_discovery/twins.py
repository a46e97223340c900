"""Telling cheaply whether a packed file is a copy of a plain one. `verify` compares them whole."""

import os
import zlib

from mnist_store._formats.pictures.decoding import SUFFIXES
from mnist_store._storage import containers
from mnist_store._storage.entry import Entry

_COMPARED_BYTES = 2**20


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


def unpacked_copy(path: str, is_tar: bool) -> str | None:
    """Where a tar, or a zip of pictures, also lies unpacked, by its files' names and sizes.

    Of a tar only the first file counts, as reaching the others would take a whole pass.
    """
    if is_tar:
        with containers.tar_files(path, progress=False) as files:
            sizes = {name: size for name, size, _ in [next(files, ("", 0, None))] if name}
    else:
        with containers.open_zip(path) as archive:
            sizes = {
                i.filename: i.file_size
                for i in archive.infolist()
                if i.filename.lower().endswith(SUFFIXES)
            }
    folder, name = os.path.split(path)
    for root in (folder, os.path.join(folder, name.partition(".")[0])) if sizes else ():
        paths = {os.path.join(root, member): size for member, size in sizes.items()}
        is_inside = not any(".." in member or os.path.isabs(member) for member in sizes)
        if is_inside and all(
            os.path.isfile(own) and os.path.getsize(own) == size for own, size in paths.items()
        ):
            return os.path.commonpath([os.path.dirname(own) for own in paths])
    return None
