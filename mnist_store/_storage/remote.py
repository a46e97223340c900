"""Files behind a URL, through fsspec."""

import io
import os
import re
import string
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias
from urllib.parse import quote, unquote

from mnist_store._base.errors import changed_error
from mnist_store._base.threads import each
from mnist_store._storage import cache, credentials, retrying
from mnist_store._storage.connection import START, Call, Connection
from mnist_store._storage.keyed import Request, Target, read_bytes
from mnist_store._storage.paths import redacted

Info: TypeAlias = dict[str, Any]
"""What fsspec tells of a file."""

_SPARE = ".partial"
_TAGS = ("ETag", "etag", "generation")
_TIMES = ("Last-Modified", "LastModified", "last_modified", "mtime", "modify", "created")
_VALIDATORS = (*_TAGS, *_TIMES)
_DOWNLOADS_AT_ONCE = 4
_WITHOUT_SECRETS = (
    "This dataset was unpickled, and a pickle holds no storage_options, password or signature. "
    "Put the credentials in the environment, or open() it in this process first."
)


class Remote(Target):
    """`location` has no password and no query, so that messages can show it."""

    is_far = True

    def __init__(self, url: str, options: Mapping[str, Any] | None) -> None:
        self.is_http = re.match(r"(?i)([a-z]+::)*https?://", url) is not None
        if self.is_http:  # only what cannot be sent as it is
            url = quote(url.partition("#")[0], safe=string.punctuation)
        address, mark, query = url.partition("?") if self.is_http else (url, "", "")
        self._url, self._query = address.rstrip("/"), mark + query
        self._options = dict(options or {})
        self.location = self.origin = redacted(self._url)
        self._credentials = credentials.Credentials(self._url + self._query, self._options)
        self._has_secrets = self._credentials != (self.location, {})
        if self._has_secrets:
            credentials.KNOWN[self.location] = self._credentials
        self._remedy: str | None = None
        self._connection: Connection | None = None
        self._ignores_ranges: bool | None = None if self.is_http else False
        self._is_readable = False
        self._foreseen: dict[str, bytes | None] = {}
        self._copies: cache.Temporary | None = None
        self._copies_lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.location, self._has_secrets)

    def spare(self) -> "Remote":
        """Where a new archive waits, whole, while it replaces this one. Never on another host."""
        return self.beside(_SPARE)

    @property
    def identity(self) -> str:
        """Unlike `location`, it tells `get?id=1` from `get?id=2`."""
        return cache.digest(self._url + self._query)

    def below(self, key: str) -> "Remote":
        url = f"{self._url}/{quote(key) if self.is_http else key}{self._query}"
        return Remote(url, self._options) if key else self

    def beside(self, suffix: str) -> "Remote":
        """A host or a bucket has nothing beside it, so there it lies inside."""
        separator = "" if self.outer(1) else "/"
        return Remote(self._url + separator + suffix + self._query, self._options)

    def outer(self, depth: int) -> "tuple[Remote, str] | None":
        scheme, _, path = self._url.partition("://")
        parts = path.split("/")
        if len(parts) <= depth or "::" in path:
            return None
        key = "/".join(parts[-depth:])
        parent = Remote(f"{scheme}://{'/'.join(parts[:-depth])}{self._query}", self._options)
        return parent, unquote(key) if self.is_http else key

    def read(self, request: Request) -> bytes | None:
        return self.read_many([request])[0]

    def read_many(self, requests: list[Request]) -> list[bytes | None]:
        if requests and self._ignores_ranges is None:
            self._read_metadata([])
        if self._ignores_ranges:
            return self._read_copies(requests)
        return self.read_ranges(requests)

    def read_whole(self, key: str, most: int) -> bytes | None:
        return self.read_files([key])[0]

    def read_files(self, keys: list[str]) -> list[bytes | None]:
        return self._ask("cat_file", [*map(self._call, keys)])

    def start_of(self, key: str, count: int) -> tuple[bytes, bool]:
        """A file's first bytes, and whether the server sent only those."""
        if not self._connected().is_plain_http:
            return self.read_ranges([Request(key, 0, count)])[0] or b"", not self.is_http
        (found,) = self._ask(START, [self._call(key, count)])
        if not found:
            raise changed_error(self.where(key))
        return found[0], found[1]

    def read_metadata(self, keys: list[str], likely_next: Sequence[str] = ()) -> list[bytes | None]:
        known, self._foreseen = self._foreseen, {}
        if not known.keys() >= set(keys):
            wanted = [*keys, *likely_next]
            known = dict(zip(wanted, self._read_metadata(wanted), strict=True))
            self._foreseen = {key: known[key] for key in likely_next}
        return [known[key] for key in keys]

    def _read_metadata(self, keys: list[str]) -> list[bytes | None]:
        """Some servers refuse what they lack, so a refusal counts as missing, unless all are."""
        calls = [*map(self._call, keys)]
        # One byte is asked for alongside, to learn at no cost whether the server honours ranges.
        if is_probing := self._ignores_ranges is None:
            calls.append(self._call(keys[0] if keys else "zarr.json", start=0, end=1))
        answers = self._connected().call("cat_file", calls)
        refusals = [a for a in answers if isinstance(a, Exception) and retrying.is_refused(a)]
        self._is_readable |= any(isinstance(answer, bytes) for answer in answers)
        if refusals and not self._is_readable:
            raise self._connected().failure(f"cannot read {calls[0].where}", refusals[0])
        documents = [None if isinstance(answer, Exception) else answer for answer in answers]
        if is_probing and (probe := documents.pop()) is not None:
            self._ignores_ranges = len(probe) > 1
        return documents

    def read_ranges(self, requests: list[Request]) -> list[bytes | None]:
        def is_cut(number: int, data: bytes) -> bool:
            """Only the file's size can tell a short reply from a short file."""
            key, start, stop = requests[number]
            return len(data) < stop - start and (self.size(key) or 0) >= stop

        calls = [self._call(key, start=start, end=stop) for key, start, stop in requests]
        answers = self._ask("cat_file", calls, is_cut)
        for number, (_, start, stop) in enumerate(requests):
            if len(answers[number] or b"") > stop - start:
                answers[number], self._ignores_ranges = answers[number][start:stop], True
        return answers

    def _read_copies(self, requests: list[Request]) -> list[bytes | None]:
        """From a server without ranges each file is fetched once, into a temporary folder."""
        with self._copies_lock:
            if self._copies is None or not self._copies.path.exists():
                self._copies = cache.Temporary()
        paths = {key: self._copies.path / cache.digest(key) for key, _, _ in requests}
        each(lambda key: self._copy_once(key, paths[key]), list(paths), _DOWNLOADS_AT_ONCE)
        return [read_bytes(str(paths[key]), start, stop) for key, start, stop in requests]

    def _copy_once(self, key: str, path: Path) -> None:
        if path.exists():
            return
        with cache.claimed(path, self.where(key)) as new:
            if not path.exists() and self.download(key, new, self.size(key)):
                new.replace(path)

    def download(self, key: str, path: Path, size: int | None, **options: Any) -> bool:
        """Whether the file is there. Less than `size` is a cut reply. `options` go to fsspec."""

        def is_cut(number: int, result: None) -> bool:
            return path.exists() and path.stat().st_size < (size or 0)

        path.unlink(missing_ok=True)
        self._ask("get_file", [self._call(key, str(path), **options)], is_cut)
        return path.exists()

    def size(self, key: str) -> int | None:
        size: int | None = (self.infos([key])[0] or {}).get("size")
        return size

    def version(self, key: str) -> str | None:
        (info,) = self.infos([key])
        return None if info is None else version_of(info)

    def version_of_tree(self, key: str) -> str | None:
        files = [] if self.is_http else sorted(self._files_under(key).items())
        if not files or not all(has_validator(info) for _, info in files):
            return None
        return cache.digest(repr([(path, version_of(info)) for path, info in files]))

    def _files_under(self, key: str) -> dict[str, Info]:
        return self._ask("find", [self._call(key, detail=True)])[0] or {}

    def infos(self, keys: list[str], may_be_refused: bool = False) -> list[Info | None]:
        calls = [*map(self._call, keys)]
        answers = (self._connected().call if may_be_refused else self._ask)("info", calls)
        return [None if isinstance(answer, Exception) else answer for answer in answers]

    def listing(self, key: str) -> dict[str, Info] | None:
        """What a folder holds, by name, or `None` if it cannot be listed."""
        folder = self._path(key).removesuffix(self._query).rstrip("/") + "/"
        url = folder + self._query if self.is_http else self._path(key)
        (found,) = self._connected().call("ls", [Call(self.where(key), (url,), {"detail": True})])
        listed = {}
        for info in () if isinstance(found, Exception) else found:
            name = info["name"].rstrip("/").removeprefix(folder)
            if name and "/" not in name and not (self.is_http and "?" in name):
                listed[unquote(name) if self.is_http else name] = info
        return listed or None

    def children(self, key: str) -> list[str] | None:
        return sorted(self.listing(key) or ()) or None

    @contextmanager
    def create(self, key: str) -> Iterator[BinaryIO]:
        buffer = io.BytesIO()
        yield buffer
        self._make_room(key)
        self._change("pipe_file", [self._call(key, buffer.getvalue())])

    def sizes(self) -> dict[str, int]:
        root = self._connected().root
        sizes = {
            path[len(root) + 1 :]: info["size"]
            for path, info in self._files_under("").items()
            # Some stores list a folder as an empty object.
            if info["size"] or not (path == root or path.endswith("/"))
        }
        return {key: size for key, size in sizes.items() if not key.startswith(f"{_SPARE}/")}

    def delete(self, keys: list[str]) -> None:
        self._ask("rm_file", [*map(self._call, keys)])

    def copy_from(self, other: "Remote", keys: list[str]) -> None:
        """Copy within one store, without the bytes coming here."""
        for key in keys:
            self._make_room(key)
        calls = [Call(self.where(key), (other._path(key), self._path(key)), {}) for key in keys]
        self._change("cp_file", calls)

    def _make_room(self, key: str) -> None:
        # Object stores have no folders, and asking for one can create a bucket.
        if not self._connected().system.async_impl:
            folder = self._path(key).rpartition("/")[0]
            self._change("makedirs", [Call(self.where(key), (folder, True), {})])

    def _connected(self) -> Connection:
        if self._connection is None or self._connection.process != os.getpid():
            self._connection = Connection(self._url, self._options, self._remedy)
        return self._connection

    def _path(self, key: str) -> str:
        root = self._connected().root
        return (f"{root}/{quote(key) if self.is_http else key}" if key else root) + self._query

    def _call(self, key: str, *arguments: Any, **options: Any) -> Call:
        """For a method whose first argument is the key's path."""
        return Call(self.where(key), (self._path(key), *arguments), options)

    def _ask(
        self,
        method: str,
        calls: list[Call],
        is_cut: Callable[[int, Any], bool] = lambda number, result: False,
    ) -> list[Any]:
        """The result of each call. A missing file gives `None`."""
        answers = self._connected().call(method, calls, "read", is_cut)
        for number, answer in enumerate(answers):
            if isinstance(answer, Exception):
                if retrying.is_refused(answer):
                    raise self._connected().failure(f"cannot read {calls[number].where}", answer)
                answers[number] = None if retrying.is_missing(answer) else b""  # past the end
        return answers

    def _change(self, method: str, calls: list[Call]) -> None:
        for call, answer in zip(calls, self._connected().call(method, calls, "write"), strict=True):
            if isinstance(answer, Exception):
                raise self._connected().failure(f"cannot write {call.where}", answer)


def _restore(location: str, had_secrets: bool) -> Remote:
    if had_secrets and location in credentials.KNOWN:
        return Remote(*credentials.KNOWN[location])
    remote = Remote(location, None)
    remote._remedy = _WITHOUT_SECRETS if had_secrets else None
    return remote


# What multiprocessing pickles goes through a pipe to a worker, and is kept nowhere.
ForkingPickler.register(Remote, lambda remote: (Remote, tuple(remote._credentials)))


def has_validator(info: Info) -> bool:
    return any(map(info.get, _VALIDATORS))


def version_of(info: Info) -> str:
    """By the best validator alone, as a listing may give a time more finely than a request."""
    return f"{info.get('size')} {next(filter(None, map(info.get, _VALIDATORS)), None)}"
