"""Paths and URLs as users give them."""

import os
import re
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


def is_url(location: PathLike) -> bool:
    return isinstance(location, str) and _URL.match(location) is not None


def absolute(path: PathLike) -> str:
    """Anchor a path now, so that it survives a change of directory or of process."""
    expanded = os.path.expanduser(path)
    # Dropping `..` as text would be wrong after a symbolic link.
    return os.path.realpath(expanded) if ".." in expanded else os.path.abspath(expanded)


def contains(outer: str, inner: str) -> bool:
    """Whether `inner` is `outer` or lies under it, through any links."""
    outer, inner = (re.sub("^(file|local)://", "", place) for place in (outer, inner))
    if not is_url(outer):
        outer, inner = os.path.realpath(outer), os.path.realpath(inner)
    return (inner.replace(os.sep, "/") + "/").startswith(
        outer.replace(os.sep, "/").rstrip("/") + "/"
    )


def stamp(status: os.stat_result) -> str:
    """What tells one version of a file from the next."""
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"
