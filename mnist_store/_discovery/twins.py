"""Whether a packed file is a copy of what lies beside it. Contents are compared, and only once."""

import hashlib
import os
from collections.abc import Callable, Iterator
from itertools import islice
from typing import IO, Any, NamedTuple

from mnist_store import _cache as cache
from mnist_store._base.advice import ChoiceError
from mnist_store._base.errors import MnistStoreError
from mnist_store._discovery.candidates import grouped
from mnist_store._discovery.failures import without_frames
from mnist_store._formats.base import File
from mnist_store._storage import containers
from mnist_store._storage.entry import Entry

_PIECE_BYTES = 2**20


class Unpacked(NamedTuple):
    """Where a zip or a tar also lies unpacked."""

    folder: str
    faults: list[str]
    """The members that are missing there, or differ."""


def spares(files: list[File]) -> list[tuple[File, File]]:
    """Of a plain file and its packed namesake, only the one that needs no unpacking is read."""

    def cost(file: File) -> tuple[bool, ...]:
        return file.problem is not None, file.entry.member is not None, file.packed

    def stands_for(used: File, spare: File) -> bool:
        starts_alike = spare.problem is not None or used.head[:4] == spare.head[:4]
        return cost(used) < cost(spare) and starts_alike and used.format is spare.format

    namesakes = grouped(sorted(files, key=cost), lambda file: file.name)
    found = ((file, [f for f in namesakes[file.name] if stands_for(f, file)]) for file in files)
    return [(spare, used[0]) for spare, used in found if used]


def difference(used: File, spare: File) -> Exception | None:
    """A `ChoiceError` if both are whole and differ, or else why the spare cannot be read."""
    try:
        if spare.problem is None and _are_equal(used.entry, spare.entry):
            return None
    except (MnistStoreError, PermissionError) as error:
        return without_frames(error)
    return spare.problem or ChoiceError(
        f"{spare} differs from its twin {used.entry.name}, and either could be the data. Remove "
        "the wrong one, or move it to another folder."
    )


def are_copies(used: File, other: File) -> bool:
    is_alike = used.head == other.head and used.entry.size() == other.entry.size()
    return is_alike and not used.entry.is_remote and difference(used, other) is None


def _are_equal(first: Entry, second: Entry) -> bool:
    def compare() -> bool:
        with first.unpacked() as ours, second.unpacked(progress=True) as theirs:
            while data := ours.read(_PIECE_BYTES):
                if data != theirs.read(_PIECE_BYTES):
                    return False
            return not theirs.read(1)

    versions = f"{first.version()} {second.version()}"
    return bool(cache.remembered(f"whether {first} equals {second}", versions, compare))


def unpacked_copy(path: str, head: bytes, is_wanted: Callable[[str], bool]) -> Unpacked | None:
    """Any of its first few files that `is_wanted` shows where it was unpacked."""
    folder, name = os.path.split(path)
    roots = (folder, os.path.join(folder, name.partition(".")[0]))
    is_tar, version = containers.is_tar(head), Entry(path).version()

    def start() -> list[str]:
        return [name for name, _ in islice(_files(path, is_tar, is_wanted), 1 if is_tar else 100)]

    first = cache.remembered(f"the start of {path}", version, start)
    places = [(root, os.path.join(root, member)) for root in roots for member in first]
    root = next((root for root, file in places if file != path and os.path.isfile(file)), None)
    if root is None:
        return None

    def digests() -> dict[str, str]:
        return {name: _digest(stream) for name, stream in _files(path, is_tar, is_wanted)}

    wanted: dict[str, str] = cache.remembered(f"the digests of {path}", version, digests)
    files = {member: Entry(os.path.join(root, member)) for member in wanted}
    present = {name: file.version() for name, file in files.items() if os.path.isfile(file.path)}

    def is_same(member: str) -> bool:
        with files[member].stored() as stream:
            return _digest(stream) == wanted[member]

    def faults() -> list[str]:
        return [member for member in wanted if member not in present or not is_same(member)]

    found = cache.remembered(f"what {root} lacks of {path}", f"{version}{present}", faults)
    return Unpacked(os.path.commonpath([os.path.dirname(f.path) for f in files.values()]), found)


def _files(
    path: str, is_tar: bool, is_wanted: Callable[[str], bool]
) -> Iterator[tuple[str, IO[bytes]]]:
    if is_tar:
        with containers.tar_files(path) as files:
            for name, _, stream in files:
                containers.check_inside(name, path)
                if stream is not None and is_wanted(name):
                    yield name, stream
        return
    for name in filter(is_wanted, Entry(path).members()):
        with Entry(path, name).stored() as stream:
            yield name, stream


def _digest(stream: Any) -> str:
    return hashlib.file_digest(stream, "sha256").hexdigest()[:32]
