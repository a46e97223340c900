"""Calls to an fsspec file system: many at once, timed out, tried again, showing no secret."""

import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import wait
from typing import Any, TypeAlias

from mnist_store._base.extras import missing_extra
from mnist_store._base.threads import stop_if_abandoned
from mnist_store._storage.paths import redacted

TRIES = 4
TIMEOUT_SECONDS = 20
"""How long a server may take to accept a connection, or stay silent in a reply."""
_TIMED_OUT_TRIES = 2
_FIRST_PAUSE = 0.1
_AT_ONCE = 64
_PUBLIC_OPTIONS = ("endpoint_url", "region_name", "host")

Call: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]
"""A method's arguments, by position and by name."""


class Connection:
    """It belongs to one process: a forked child cannot use its parent's."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self.process, self._lock = os.getpid(), threading.Lock()
        self._secrets = sorted(_texts(options), key=len, reverse=True)
        try:
            from fsspec.core import url_to_fs

            self.system, self.root = url_to_fs(url, **_with_defaults(url, options))
        except ImportError as error:
            raise missing_extra(f"more packages ({error})", "remote", redacted(url)) from error
        except Exception as error:
            raise self.failure(f"cannot reach {redacted(url)}", error) from None
        if url.lower().startswith(("s3://", "s3a://")):
            self.system.retries = 1  # ours are the only ones, or they would multiply

    def call(
        self, method: str, where: Sequence[str], calls: Sequence[Call], verb: str = "read"
    ) -> list[Any]:
        """The result of each call, or the error if that says that the file is missing or refused.

        Other failures are tried again, and then raised. `where` names each call's file.
        """
        answers: list[Any] = [None] * len(calls)
        waiting = list(range(len(calls)))
        for attempt in range(TRIES):
            if attempt:
                pause(attempt)
            done = self._try(method, {number: calls[number] for number in waiting})
            failed = {
                n: answer
                for n, answer in done.items()
                if isinstance(answer, Exception) and not _is_final(answer)
            }
            for number, answer in done.items():
                answers[number] = answer
            waiting = [number for number in waiting if number in failed or number not in done]
            if not waiting:
                return answers
            if attempt + 1 >= _TIMED_OUT_TRIES and any(map(_is_timeout, failed.values())):
                break
        number = min(failed)
        raise self.failure(f"cannot {verb} {where[number]}", failed[number]) from None

    def failure(self, problem: str, error: BaseException) -> OSError:
        """Without the error's own chain, in which other libraries show headers and signatures."""
        status = status_of(error)
        reason = f"HTTP {status}" if status else f"{type(error).__name__}: {redacted(error)}"
        if _is_timeout(error):
            reason = f"no answer in {TIMEOUT_SECONDS} seconds"
        for secret in self._secrets:
            reason = reason.replace(secret, "...")
        return (PermissionError if is_refused(error) else OSError)(
            f"{problem}: {reason}. Check the address, the network and your storage_options, and "
            "try again."
        )

    def _try(self, method: str, calls: dict[int, Call]) -> dict[int, Any]:
        """The result or error of each call. After a time-out, the rest are not begun."""
        done: dict[int, Any] = {}
        waiting = list(reversed(calls.items()))

        def note(number: int, error: Exception) -> None:
            done[number] = error
            if _is_timeout(error):
                waiting.clear()

        if not self.system.async_impl:
            while waiting:
                number, (arguments, options) = waiting.pop()
                stop_if_abandoned()
                try:
                    with self._lock:  # FTP and its like have one connection, which threads garble
                        done[number] = getattr(self.system, method)(*arguments, **options)
                except Exception as error:
                    note(number, error)
            return done

        import asyncio

        async def drain() -> None:
            while waiting:
                number, (arguments, options) = waiting.pop()
                try:
                    done[number] = await getattr(self.system, f"_{method}")(*arguments, **options)
                except Exception as error:
                    note(number, error)

        async def drain_all() -> None:
            await asyncio.gather(*(drain() for _ in range(min(_AT_ONCE, len(calls)))))

        running = asyncio.run_coroutine_threadsafe(drain_all(), self.system.loop)
        try:
            while not wait([running], 0.05).done:
                stop_if_abandoned()
        finally:
            running.cancel()
        return done


def pause(attempt: int) -> None:
    time.sleep(_FIRST_PAUSE * 2 ** (attempt - 1))


def _with_defaults(url: str, options: Mapping[str, Any]) -> dict[str, Any]:
    from fsspec import get_filesystem_class

    protocol = url.partition("://")[0].rpartition("::")[2].lower()
    is_chained = "::" in url.partition("://")[0]
    # A remembered listing would hide what other processes write.
    own = {"use_listings_cache": False, **(options.get(protocol, {}) if is_chained else options)}
    if protocol in ("http", "https"):
        from aiohttp import ClientTimeout

        timeout = ClientTimeout(sock_connect=TIMEOUT_SECONDS, sock_read=TIMEOUT_SECONDS)
        own["client_kwargs"] = {"timeout": timeout, **own.get("client_kwargs", {})}
    elif protocol in ("s3", "s3a"):
        limits = dict.fromkeys(("connect_timeout", "read_timeout"), TIMEOUT_SECONDS)
        own["config_kwargs"] = {
            **limits,
            "retries": {"total_max_attempts": 1},
            **own.get("config_kwargs", {}),
        }
    elif not get_filesystem_class(protocol).async_impl:
        own["skip_instance_cache"] = True  # so that our lock guards all use of it
    return {**options, protocol: own} if is_chained else own


def _texts(options: Any) -> Iterator[str]:
    """Any option may be a secret."""
    if isinstance(options, Mapping):
        for name, value in options.items():
            if name not in _PUBLIC_OPTIONS:
                yield from _texts(value)
    elif isinstance(options, str):
        yield from (word for word in options.split() if len(word) > 3)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def status_of(error: BaseException) -> int | None:
    """The HTTP status behind an error, as aiohttp and botocore report it."""
    for cause in _causes(error):
        response = getattr(cause, "response", None)
        metadata = response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}
        if status := getattr(cause, "status", None) or metadata.get("HTTPStatusCode"):
            return int(status)
    return None


def is_refused(error: BaseException) -> bool:
    return isinstance(error, PermissionError) or status_of(error) in (401, 403)


def is_missing(error: BaseException) -> bool:
    """fsspec also says `FileNotFoundError` for a server that it cannot reach, giving the cause."""
    if not isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError):
        return False
    status, cause = status_of(error), error.__cause__
    is_network = isinstance(cause, TimeoutError | ConnectionError) or type(
        cause
    ).__module__.startswith("aiohttp")
    return status == 404 if status else not is_network


def _is_final(error: Exception) -> bool:
    return is_missing(error) or is_refused(error) or status_of(error) == 416


def _is_timeout(error: BaseException) -> bool:
    return any("Timeout" in type(cause).__name__ for cause in _causes(error))
