"""A server's metadata for a file, and the validators in it that identify a version."""

from typing import Any, NamedTuple, TypeAlias

from mnist_store import _cache as cache

Info: TypeAlias = dict[str, Any]
"""As fsspec has it."""

# The best first. Hugging Face gives git's id of the file, or in a bucket its Xet hash.
_STRONG = (
    *("ETag", "etag", "generation", "blob_id", "xet_hash"),
    *("Last-Modified", "LastModified", "last_modified", "mtime", "modify", "created"),
)
_WEAK = ("weak ETag", "weak date")


class WholeFile(bytes):
    """The answer to a request for a range, from a server that knows none."""


class Start(NamedTuple):
    """A file's first bytes."""

    data: bytes
    is_range: bool
    info: Info


def has_validator(info: Info) -> bool:
    """Whether `version_of` is sure to change with the content."""
    return any(map(info.get, _STRONG))


def _validator(info: Info) -> Any:
    """Only the best validator, as a listing may give a time more finely than a request."""
    return next(filter(None, map(info.get, (*_STRONG, *_WEAK))), None)


def version_of(info: Info) -> str:
    """A validator tells apart only the versions at one address, so the final one counts too."""
    address = cache.digest(f"{info.get('host')} {info.get('path')}")
    return f"{info.get('size')} {_validator(info)} {address}"


def may_be_same(first: Info, second: Info) -> bool:
    """Whether the values that both have are equal. The host may differ, as mirrors take turns."""
    pairs = [(first.get(name), second.get(name)) for name in ("size", "path")]
    pairs.append((_validator(first), _validator(second)))
    return all(one == other for one, other in pairs if None not in (one, other))
