"""Files behind a URL, through fsspec."""

import io
import os
import re
import string
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeGuard
from urllib.parse import quote, unquote

from mnist_store import _cache as cache
from mnist_store._base.errors import changed_error
from mnist_store._base.threads import each
from mnist_store._disk.paths import redacted
from mnist_store._storage import retries
from mnist_store._storage.connection import Call, Connection, RefusedError, RequestError
from mnist_store._storage.keyed import Request, Target, read_bytes
from mnist_store._storage.replies import Info, Start, WholeFile, has_validator, version_of

_SPARE = ".partial"
LOCK_KEY = ".lock"
_DOWNLOADS_AT_ONCE = 4
_PROBES = 4
_WITHOUT_SECRETS = (
    "This dataset was unpickled, and a pickle holds no storage_options, password or query. "
    "Put the credentials in the environment, or open() it again."
)


class _Redacted(NamedTuple):
    """All that a plain pickle holds of an address's secrets."""

    identity: str
    had_query: bool


class Remote(Target):
    """A storage at a URL. `location` has no password or query, so that messages can show it."""

    is_remote = True

    def __init__(self, url: str, options: Mapping[str, Any] | None) -> None:
        self.is_http = re.match(r"(?i)([a-z]+::)*https?://", url) is not None
        self.set_credentials(url, options)
        self.location = self.origin = redacted(self._url)
        self._ignores_ranges: bool | None = None if self.is_http else False
        self._is_readable = self._is_listable = False
        self._hides_absence = False
        self._prefetched: dict[str, bytes | None] = {}
        self._copies: cache.Temporary | None = None
        self._copies_lock = threading.Lock()

    def set_credentials(self, url: str, options: Mapping[str, Any] | None) -> None:
        """Take the address with all its secrets."""
        if self.is_http:  # only what cannot be sent as it is
            url = quote(url.partition("#")[0], safe=string.punctuation)
        address, mark, query = url.partition("?") if self.is_http else (url, "", "")
        self._url, self._query = address.rstrip("/"), mark + query
        self._options = dict(options or {})
        self._redacted: _Redacted | None = None
        self._connection: Connection | None = None

    @property
    def credentials(self) -> tuple[str, dict[str, Any]] | None:
        """`None` if a plain pickle has left them behind."""
        return None if self._redacted else (self._url + self._query, self._options)

    def __reduce__(self) -> tuple[Any, ...]:
        stub = self._redacted
        if stub is None and self.credentials != (self.location, {}):
            stub = _Redacted(self.identity, had_query=bool(self._query))
        return _restore, (self.location, stub)

    def __deepcopy__(self, memo: object) -> "Remote":
        return self._at(self._url)

    def _at(self, url: str) -> "Remote":
        other = Remote(url + self._query, self._options)
        stub = self._redacted
        if stub and url != self._url:
            stub = stub._replace(identity=cache.digest(stub.identity + url))
        other._redacted = stub
        return other

    def spare(self) -> "Remote":
        """Where a new archive waits, whole, while it replaces this one. Never on another host."""
        return self.beside(_SPARE)

    @property
    def identity(self) -> str:
        return self._redacted.identity if self._redacted else cache.digest(self._url + self._query)

    def below(self, key: str) -> "Remote":
        return self._at(self._joined(self._url, key)) if key else self

    def _joined(self, root: str, key: str) -> str:
        return f"{root}/{quote(key) if self.is_http else key}"

    def beside(self, suffix: str) -> "Remote":
        """A host or a bucket has no siblings, so there the folder lies inside it."""
        separator = "" if self.outer(1) else "/"
        return self._at(self._url + separator + suffix)

    def outer(self, depth: int) -> "tuple[Remote, str] | None":
        scheme, _, path = self._url.partition("://")
        parts = path.split("/")
        if len(parts) <= depth or "::" in path:
            return None
        key = "/".join(parts[-depth:])
        parent = self._at(f"{scheme}://{'/'.join(parts[:-depth])}")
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

    def start_of(self, key: str, count: int) -> Start:
        if not self._connected().is_plain_http:
            (data,) = self.read_ranges([Request(key, 0, count)])
            return Start(data or b"", is_range=not self.is_http, info={})
        (found,) = self._ask("start", [self._call(key, count)])
        if not isinstance(found, Start):
            raise changed_error(self.where(key))
        return found

    def read_metadata(self, keys: list[str], likely_next: Sequence[str] = ()) -> list[bytes | None]:
        known, self._prefetched = self._prefetched, {}
        if not known.keys() >= set(keys):
            wanted = [*keys, *likely_next]
            known = dict(zip(wanted, self._read_metadata(wanted), strict=True))
            self._prefetched = {key: known[key] for key in likely_next}
        return [known[key] for key in keys]

    def _read_metadata(self, keys: list[str]) -> list[bytes | None]:
        calls = [*map(self._call, keys)]
        # One byte is asked for alongside, to learn at no cost whether the server honours ranges.
        if is_probing := self._ignores_ranges is None:
            calls.append(self._call(keys[0] if keys else "zarr.json", start=0, end=1))
        answers = self._connected().call("cat_file", calls)
        self._is_readable |= any(isinstance(answer, bytes) for answer in answers)
        if is_probing and isinstance(probe := answers.pop(), bytes):
            self._ignores_ranges = isinstance(probe, WholeFile) or len(probe) > 1
        is_hidden = not self.withheld(answers)
        for call, answer in zip(calls, answers, strict=False):
            # A store that has refused everything so far may just be refusing our credentials.
            if _is_refusal(answer) and not (is_hidden and self._is_readable):
                raise self._connected().failure(f"cannot read {call.where}", answer, is_hidden)
        return [None if isinstance(answer, Exception) else answer for answer in answers]

    def withheld(self, answers: Sequence[object]) -> list[Exception]:
        """The refusals among these answers that mean "it is there, but not for you".

        That is all of them, unless the store also refuses what it lacks, as S3 does where a bucket
        may not be listed. There a refusal means no more than "not found".
        """
        refusals = [answer for answer in answers if _is_refusal(answer)]
        errors = [answer for answer in answers if isinstance(answer, Exception)]
        if not refusals or any(map(retries.is_missing, errors)):
            return refusals
        if not self._hides_absence:  # a store that is refusing at random passes one test, not all
            calls = [self._call(f"absent-{os.urandom(8).hex()}") for _ in range(_PROBES)]
            self._hides_absence = all(map(_is_refusal, self._connected().call("cat_file", calls)))
        return [] if self._hides_absence else refusals

    def read_error(self, key: str, error: Exception) -> OSError:
        return self._connected().failure(f"cannot read {self.where(key)}", error)

    def read_ranges(self, requests: list[Request]) -> list[bytes | None]:
        def is_cut(number: int, data: bytes) -> bool:
            """Only the file's size can tell a short reply from a short file."""
            key, start, stop = requests[number]
            is_short = len(data) < stop - start and not isinstance(data, WholeFile)
            return is_short and (self.size(key) or 0) >= stop

        calls = [self._call(key, start=start, end=stop) for key, start, stop in requests]
        answers = self._ask("cat_file", calls, is_cut)
        for number, (_, start, stop) in enumerate(requests):
            data = answers[number]
            if isinstance(data, WholeFile) or len(data or b"") > stop - start:
                self._ignores_ranges = True
                answers[number] = data[start:stop]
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
        with cache.locked(path, self.where(key)) as new:
            if not path.exists() and self.download(key, new, self.size(key)) is not None:
                new.replace(path)

    def download(self, key: str, path: Path, size: int | None, **options: Any) -> Info | None:
        """What is known of the file that came, if any. `options` go to fsspec."""

        def is_cut(number: int, info: Info | None) -> bool:
            expected = (info or {}).get("size") or size or 0
            return path.exists() and path.stat().st_size < expected

        path.unlink(missing_ok=True)
        call = self._call(key, str(path), **options)
        (info,) = self._connected().call("get_file", [call], "read", is_cut)
        if isinstance(info, Exception):
            if retries.is_missing(info):
                return None
            raise self.read_error(key, info)
        return (info or {}) if path.exists() else None

    def size(self, key: str) -> int | None:
        size: int | None = (self.info(key) or {}).get("size")
        return size

    def version(self, key: str) -> str | None:
        info = self.info(key)
        return None if info is None else version_of(info)

    def version_of_tree(self, key: str) -> str | None:
        try:
            files = [] if self.is_http else sorted(self._files_under(key).items())
        except RefusedError:  # a bucket may be read and yet not listed
            return None
        if not files or not all(has_validator(info) for _, info in files):
            return None
        return cache.digest(repr([(path, version_of(info)) for path, info in files]))

    def _files_under(self, key: str) -> dict[str, Info]:
        return self._ask("find", [self._call(key, detail=True)])[0] or {}

    def info(self, key: str) -> Info | None:
        """A file's metadata, or `None` if it is missing. A refusal raises."""
        info: Info | None = self._ask("info", [self._call(key)])[0]
        return info

    def infos(self, keys: list[str]) -> list[Info | Exception]:
        """Each file's metadata, or the error if it is missing or refused. See `withheld`."""
        return self._connected().call("info", [self._call(key) for key in keys])

    def listing(self, key: str) -> dict[str, Info] | None:
        """What a folder holds, by name, or `None` if it cannot be listed."""
        folder = self._path(key).removesuffix(self._query).rstrip("/") + "/"
        url = folder + self._query if self.is_http else self._path(key)
        (found,) = self._connected().call("ls", [Call(self.where(key), (url,), {"detail": True})])
        if _is_refusal(found) and self._is_listable:
            raise self._connected().failure(f"cannot list {self.where(key)}", found)
        if isinstance(found, Exception):
            return None
        listed = {}
        for info in found:
            name = info["name"].rstrip("/").removeprefix(folder)
            if name and "/" not in name and not (self.is_http and "?" in name):
                listed[unquote(name) if self.is_http else name] = info
        self._is_listable |= bool(listed)
        return listed or None

    def children(self, key: str) -> list[str] | None:
        return sorted(self.listing(key) or ()) or None

    @contextmanager
    def create(self, key: str) -> Iterator[BinaryIO]:
        buffer = io.BytesIO()
        yield buffer
        self.put(key, buffer.getvalue())

    def sizes(self) -> dict[str, int]:
        root = self._connected().root
        sizes = {
            path[len(root) + 1 :]: info["size"]
            for path, info in self._files_under("").items()
            # Some stores list a folder as an empty object.
            if info["size"] or not (path == root or path.endswith("/"))
        }
        return {
            key: size
            for key, size in sizes.items()
            if key != LOCK_KEY and not key.startswith(f"{_SPARE}/")
        }

    def put(self, key: str, data: bytes, only_if_absent: bool = False) -> None:
        """A store that has no conditional writes is first asked whether the file is there."""
        self._make_folder(key)
        if only_if_absent:
            call = self._call(key, data, mode="create")
            with suppress(RequestError):
                (answer,) = self._connected().call("pipe_file", [call], "write")
                if not isinstance(answer, Exception) or retries.already_exists(answer):
                    return
            if self.read_files([key])[0] is not None:
                return
        self._change("pipe_file", [self._call(key, data)])

    def delete(self, keys: list[str]) -> None:
        self._ask("rm_file", [*map(self._call, keys)])

    def copy_from(self, other: "Remote", keys: list[str]) -> None:
        """Copy within one store, without the bytes coming here."""
        for key in keys:
            self._make_folder(key)
        calls = [Call(self.where(key), (other._path(key), self._path(key)), {}) for key in keys]
        self._change("cp_file", calls)

    def _make_folder(self, key: str) -> None:
        # Object stores have no folders, and asking for one can create a bucket.
        if not self._connected().system.async_impl:
            folder = self._path(key).rpartition("/")[0]
            self._change("makedirs", [Call(self.where(key), (folder, True), {})])

    def _connected(self) -> Connection:
        if self._connection is None or self._connection.process != os.getpid():
            # Without its query, the address is another source's.
            if self._redacted and self._redacted.had_query:
                raise PermissionError(f"cannot read {self.location}. {_WITHOUT_SECRETS}")
            remedy = _WITHOUT_SECRETS if self._redacted else None
            self._connection = Connection(self._url, self._options, remedy)
        return self._connection

    def _path(self, key: str) -> str:
        root = self._connected().root
        path = self._joined(root, key) if key else root
        return path + self._query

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
                if retries.is_refused(answer):
                    raise self._connected().failure(f"cannot read {calls[number].where}", answer)
                answers[number] = None if retries.is_missing(answer) else b""  # past the end
        return answers

    def _change(self, method: str, calls: list[Call]) -> None:
        for call, answer in zip(calls, self._connected().call(method, calls, "write"), strict=True):
            if isinstance(answer, Exception):
                raise self._connected().failure(f"cannot write {call.where}", answer)


def _is_refusal(answer: object) -> TypeGuard[Exception]:
    return isinstance(answer, Exception) and retries.is_refused(answer)


def _restore(location: str, stub: _Redacted | None) -> Remote:
    remote = Remote(location, None)
    remote._redacted = stub
    return remote


def _for_a_worker(remote: Remote) -> tuple[Any, ...]:
    """What multiprocessing pickles goes through a pipe, and is kept nowhere."""
    return (Remote, remote.credentials) if remote.credentials else remote.__reduce__()


ForkingPickler.register(Remote, _for_a_worker)
