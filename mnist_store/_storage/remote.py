"""Archives behind a URL, through fsspec."""

import io
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO

from mnist_store._base.threads import each
from mnist_store._storage.keyed import Request, Target

_TRIES = 4
_FIRST_PAUSE = 0.1
_CONCURRENT_REQUESTS = 64


class Remote(Target):
    def __init__(self, url: str, options: Mapping[str, Any] | None) -> None:
        self.location = self.origin = url.rstrip("/")
        self.options = dict(options or {})
        self._connection: tuple[int, Any, str] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Remote, (self.location, self.options)

    def spare(self) -> "Remote":
        """Where a new archive waits, whole, while it replaces this one."""
        return Remote(f"{self.location}.partial", self.options)

    def _connect(self) -> tuple[Any, str]:
        """The file system and our path in it. A forked child cannot use its parent's."""
        if self._connection is None or self._connection[0] != os.getpid():
            try:
                from fsspec.core import url_to_fs

                # A remembered listing would hide what other processes write.
                options = {"use_listings_cache": False, **self.options}
                system, root = url_to_fs(self.location, **options)
                self._connection = (os.getpid(), system, root)
            except ImportError as error:
                raise ImportError(
                    f"{self.location} needs more packages ({error}). Install mnist-store with its "
                    "'remote' extra."
                ) from error
        return self._connection[1:]

    def read(self, request: Request) -> bytes | None:
        return self.read_many([request])[0]

    def read_many(self, requests: list[Request]) -> list[bytes | None]:
        answers = self._fetch(requests)
        for number, ((_, start, stop), data) in enumerate(zip(requests, answers, strict=True)):
            if data is not None and len(data) > stop - start:
                answers[number] = data[start:stop]  # the server ignored the range
        return answers

    def read_each(self, requests: list[Request], use: Callable[[int, bytes | None], None]) -> None:
        answers = self.read_many(requests)
        each(lambda place: use(place, answers[place]), range(len(requests)))

    def read_metadata(self, keys: list[str]) -> list[bytes | None]:
        return self._fetch([(key, None, None) for key in keys])

    def _fetch(self, requests: list[Any]) -> list[bytes | None]:
        answers: list[bytes | None] = [None] * len(requests)
        waiting = list(range(len(requests)))
        for attempt in range(_TRIES):
            failed = {}
            for number, answer in zip(
                waiting, self._try([requests[n] for n in waiting]), strict=True
            ):
                if not isinstance(answer, Exception):
                    answers[number] = answer
                elif _is_past_the_end(answer):
                    answers[number] = b""
                elif not isinstance(answer, FileNotFoundError):
                    failed[number] = answer
            waiting = list(failed)
            if not waiting:
                return answers
            error = failed[waiting[0]]
            if isinstance(error, PermissionError) or attempt == _TRIES - 1:
                break
            time.sleep(_FIRST_PAUSE * 2**attempt)
        raise (PermissionError if isinstance(error, PermissionError) else OSError)(
            f"cannot read {self.where(requests[waiting[0]][0])}: {str(error) or repr(error)}. "
            "Check the address, the network and your storage_options, and try again."
        ) from error

    def _try(self, requests: list[Any]) -> list[Any]:
        """The bytes for each request, or the exception that it ended in."""
        system, root = self._connect()
        answers: list[Any] = [None] * len(requests)
        waiting = list(enumerate(requests))

        async def drain() -> None:
            while waiting:
                number, (key, start, stop) = waiting.pop()
                try:
                    answers[number] = await system._cat_file(
                        self._path(root, key), start=start, end=stop
                    )
                except Exception as error:
                    answers[number] = error

        def fetch(number: int) -> None:
            key, start, stop = requests[number]
            try:
                answers[number] = system.cat_file(self._path(root, key), start, stop)
            except Exception as error:
                answers[number] = error

        if system.async_impl:
            import asyncio

            from fsspec.asyn import sync

            async def drain_all() -> None:
                await asyncio.gather(
                    *(drain() for _ in range(min(_CONCURRENT_REQUESTS, len(requests))))
                )

            sync(system.loop, drain_all)
        else:
            each(fetch, range(len(requests)), 8)
        return answers

    def _path(self, root: str, key: str) -> str:
        from urllib.parse import quote

        return f"{root}/{quote(key) if root.startswith(('http://', 'https://')) else key}"

    def size(self, key: str) -> int | None:
        system, root = self._connect()
        try:
            size: int | None = system.size(self._path(root, key))
        except FileNotFoundError:
            return None
        return size

    @contextmanager
    def create(self, key: str) -> Iterator[BinaryIO]:
        buffer = io.BytesIO()
        yield buffer
        system, path = self._prepared(key)
        system.pipe_file(path, buffer.getvalue())

    def _prepared(self, key: str) -> tuple[Any, str]:
        system, root = self._connect()
        # Object stores have no folders, and asking for one can create a bucket.
        if not system.async_impl:
            system.makedirs(f"{root}/{key}".rpartition("/")[0], exist_ok=True)
        return system, f"{root}/{key}"

    def sizes(self) -> dict[str, int]:
        system, root = self._connect()
        return {
            path[len(root) + 1 :]: info["size"]
            for path, info in system.find(root, detail=True).items()
            # Some stores list a folder as an empty object.
            if info["size"] or not (path == root or path.endswith("/"))
        }

    def delete(self, keys: list[str]) -> None:
        system, root = self._connect()
        each(lambda key: system.rm_file(f"{root}/{key}"), keys, 8)

    def copy_from(self, other: "Remote", keys: list[str]) -> None:
        """Copy within one store, without the bytes coming here."""
        source = other._connect()[1]

        def copy(key: str) -> None:
            system, path = self._prepared(key)
            system.cp_file(f"{source}/{key}", path)

        each(copy, keys, 8)


def _is_past_the_end(error: Exception) -> bool:
    """HTTP 416, as aiohttp and botocore report it. The file is shorter than it should be."""
    response = getattr(error.__cause__, "response", None) or {}
    status = isinstance(response, dict) and response.get("ResponseMetadata", {}).get(
        "HTTPStatusCode"
    )
    return 416 in (getattr(error, "status", None), status)
