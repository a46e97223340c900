"""Copies that are made in one go: an unpacked file, or a download. Each is a folder."""

import errno
import json
import os
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mnist_store._base.errors import changed_error
from mnist_store._base.progress import LONG_JOB_BYTES, Advance, ignore, progress_bar
from mnist_store._cache import eviction, verification
from mnist_store._cache.eviction import Held
from mnist_store._cache.location import copies_folder, digest, explained, locked, root, usage_lock
from mnist_store._disk.paths import redacted

_COPY_NAME = re.compile(r"[0-9a-f]{20}(-[0-9a-f]{20}){1,2}|\.[0-9a-f]{20}\.partial|\.used")
_VERSION_IN_PATH = re.compile(r"(?<=[0-9a-f]{20})-[0-9a-f]{20}(?=-[0-9a-f]{20})")
_CHECKSUMS, _MARKER = ".checksums", ".receipt"


def copy_of(source: object, version: str, build: Callable[[Path], None], reading: str = "") -> Held:
    """The folder that `build` filled for this version of `source`, built now if need be.

    A source has a copy for each way of `reading` it. Those of its other versions are removed.
    """
    # A source may itself be a download in the cache. All its versions share one slot.
    slot = copies_folder() / digest(_VERSION_IN_PATH.sub("", repr(source)))
    current = f"{slot.name}-{digest(version)}-"
    folder = slot.with_name(current + digest(reading))
    if held := _if_valid(folder):
        return held
    with locked(slot, source) as new:
        if held := _if_valid(folder):
            return held
        for name in os.listdir(slot.parent):
            if name.startswith(f"{slot.name}-") and not name.startswith(current):
                eviction.remove_if_unused(slot.with_name(name))
        new.mkdir()
        build(new)
        nbytes = _write_metadata(new, source)
        # Protect it from eviction before it gets its name. Windows could then not rename it.
        early = None if os.name == "nt" else eviction.held(new)
        if folder.exists():
            eviction.discard(folder)
        new.rename(folder)
        if (held := eviction.held(folder)) is None:
            raise changed_error(f"the cached copy of {redacted(source)}")
        del early
    with usage_lock(folder, source):
        eviction.note_added(nbytes, folder)
    return held


def _write_metadata(folder: Path, source: object) -> int:
    """Add the checksums, the label and the marker. Returns the size of the copy's files."""
    files = sorted(folder.iterdir())
    for path in files:
        verification.backdate(path)
    checksums = {path.name: _checksum(path) for path in files}
    (folder / _CHECKSUMS).write_text(json.dumps(checksums))
    _label(folder, source)
    statuses = [path.stat() for path in files]
    verification.record(folder / _MARKER, statuses)
    return sum(status.st_size for status in statuses)


def _if_valid(folder: Path) -> Held | None:
    if (held := eviction.held(folder)) is None:
        return None
    try:
        checksums = dict(json.loads((folder / _CHECKSUMS).read_bytes()))
        statuses = [(folder / name).stat() for name in checksums]

        def check() -> bool:
            total = sum(status.st_size for status in statuses)
            with progress_bar("Checking the cache", total, total > 8 * LONG_JOB_BYTES) as advance:
                return all(_checksum(folder / n, advance) == c for n, c in checksums.items())

        return held if verification.is_valid(folder / _MARKER, statuses, check) else None
    except (OSError, TypeError, ValueError):
        return None


def _checksum(path: Path, advance: Advance = ignore) -> int:
    from google_crc32c import extend

    checksum = 0
    with path.open("rb", buffering=0) as file:
        while data := file.read(2**20):
            checksum = extend(checksum, data)
            advance(len(data))
    return checksum


def folder_of(source: str, identity: str) -> Held:
    """A folder for the blocks of a source, which come one by one. It is made if need be."""
    folder = copies_folder() / _blocks_name(identity)
    if held := eviction.held(folder):
        return held
    with usage_lock(folder, source), explained(source):
        held = eviction.held(folder)
        if held is None:
            folder.mkdir(exist_ok=True)
            _label(folder, source)
            held = eviction.held(folder)
        if held is None:
            raise FileNotFoundError(errno.ENOENT, "it was cleared")
    return held


def has_folder(identity: str) -> bool:
    try:
        return (copies_folder() / _blocks_name(identity)).exists()
    except OSError:
        return False


def _blocks_name(identity: str) -> str:
    return "-".join([digest(identity), digest("any version"), digest("blocks")])


def _label(folder: Path, source: object) -> None:
    (folder / eviction.LABEL).write_text(f"{redacted(source)}\n", "utf-8", "backslashreplace")


def remembered(question: str, version: str, answer: Callable[[], Any]) -> Any:
    """What `answer` gives, as JSON values. It is asked once for each version, if there is room."""

    def build(folder: Path) -> None:
        (folder / "answer.json").write_text(json.dumps(answer()))

    try:
        held = copy_of(question, version, build)
        return json.loads(Path(held, "answer.json").read_bytes())
    except (OSError, json.JSONDecodeError):
        return answer()


def all_copies() -> list[Path]:
    """Every copy that we made, finished or not. Other things in the folder are not ours."""
    folders = [folder for folder in root().glob("unpacked*") if os.access(folder, os.W_OK)]
    return [path for top in folders for path in top.iterdir() if _COPY_NAME.fullmatch(path.name)]


def usage() -> Counter[str]:
    """The bytes that each source's copies take."""
    used: Counter[str] = Counter()
    for _, nbytes, folder in eviction.copies_in(copies_folder()):
        label = folder / eviction.LABEL
        source = "something older"
        if label.exists():
            source = label.read_text("utf-8", "replace")[:-1]  # without its newline
        used[source] += nbytes
    return used
