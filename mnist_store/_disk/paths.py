"""Paths and URLs as users give them."""

import hashlib
import os
import re
import stat
from collections.abc import Iterable
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

_URL = re.compile(r"([a-z]+::)*[A-Za-z][A-Za-z0-9+.-]+://")
# On Windows, file:///C:/data is C:/data.
_LOCAL = re.compile("^(file|local)://" + ("(/(?=[A-Za-z]:))?" if os.name == "nt" else ""))
_PASSWORD = re.compile(r"(?<=://)[^/?#\s]*@")
_QUERY = re.compile(r"(https?://[^?#\s]*)[?#][^\s'\"]*", re.IGNORECASE)


def is_url(location: object) -> bool:
    return isinstance(location, str) and _URL.match(location) is not None


def redacted(text: object) -> str:
    """With the user, password and query of each URL taken out, as any may be a secret."""
    return _QUERY.sub(r"\1", _PASSWORD.sub("", str(text)))


def absolute(path: PathLike) -> str:
    """Anchor a path now, so that it survives a change of directory or of process."""
    expanded = os.path.expanduser(path)
    # Dropping `..` as text would be wrong after a symbolic link.
    return os.path.realpath(expanded) if ".." in expanded else os.path.abspath(expanded)


def contains(outer: str, inner: str) -> bool:
    """Whether `inner` is `outer` or lies under it, through any links."""
    outer, inner = (_LOCAL.sub("", redacted(place)) for place in (outer, inner))
    if not is_url(outer):
        outer, inner = os.path.realpath(outer), os.path.realpath(inner)
    prefix = outer.replace(os.sep, "/").rstrip("/") + "/"
    return (inner.replace(os.sep, "/") + "/").startswith(prefix)


def stamp(status: os.stat_result) -> str:
    """What tells one version of a file from the next.

    Tools put an old modification time back, but none can set the change time. Windows gives the
    time of creation in its place.
    """
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def file_hash(path: PathLike) -> str:
    """The SHA-256 of a file."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def folders_of(keys: Iterable[str]) -> set[str]:
    """Every folder that leads to one of these files: `a` and `a/b` for `a/b/c`."""
    return {key[: found.start()] for key in keys for found in re.finditer("/", key)}


def statuses(root: PathLike) -> dict[str, os.stat_result]:
    """The `lstat` of `root` and all in it, parents first. Keys are "", "/a", "/a/b" and so on."""
    found, keys = {}, [""]
    for key in keys:
        found[key] = os.lstat(f"{root}{key}")
        if stat.S_ISDIR(found[key].st_mode):
            keys += [f"{key}/{name}" for name in os.listdir(f"{root}{key}")]
    return found


def is_plain_name(name: str) -> bool:
    """Whether it is safe as the name of a file on every system."""
    pattern = r'(?!__|zarr\.json$)[^. /\\:*?"<>|][^/\\:*?"<>|]{0,99}(?<![. ])'
    return re.fullmatch(pattern, name) is not None and name.isprintable()


def check_split_name(split: object) -> str:
    if not isinstance(split, str) or not is_plain_name(split):
        raise ValueError(
            f"{split!r} cannot name a split, because it could not name a file. "
            "Use up to 100 letters, digits, spaces, '-' or '_'."
        )
    return split


def safe_name(name: str) -> str:
    """Any text as a file's name, with what some system would refuse or misread spelled %XX."""
    unsafe = r"[^A-Za-z0-9_ .-]|^[. ]|[. ]$|^_(?=_)|^z(?=arr\.json$)"
    return re.sub(unsafe, lambda found: "".join(f"%{b:02X}" for b in found[0].encode()), name)
