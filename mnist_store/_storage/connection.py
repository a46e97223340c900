"""Calls to an fsspec file system: many at once, timed out, tried again, showing no secret."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import wait
from functools import cache
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from mnist_store._base.extras import missing_extra
from mnist_store._base.threads import stop_if_abandoned
from mnist_store._disk import atomic
from mnist_store._disk.paths import redacted
from mnist_store._storage import retries

TIMEOUT_SECONDS = 20
"""How long a server may take to accept a connection, or stay silent in a reply."""
_AT_ONCE = 64
_PUBLIC_OPTIONS = ("endpoint_url", "region_name", "host")
_CHECK = "Check the address, the network and your storage_options, and try again."
_systems: WeakValueDictionary[int, Any] = WeakValueDictionary()
_inherited: list[Any] = []


def _keep_inherited() -> None:
    """A forked child must never collect its parent's file systems, as fsspec would have it do.

    That takes their sockets out of the selector which both share, so the parent hears no replies.
    """
    for system in _systems.values():
        _inherited.extend([system, *type(system)._cache.values()])


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_inherited)


class Call(NamedTuple):
    where: str
    """Its file, as messages name it."""
    arguments: tuple[Any, ...]
    options: dict[str, Any]


class RequestError(OSError):
    reason: str
    """Without the address and the remedy."""


class RefusedError(RequestError, PermissionError):
    pass


class HiddenError(RefusedError):
    """From a store that also refuses what it lacks, so that the file may just not be there."""


class Connection:
    """An fsspec file system for one process. A forked child cannot use its parent's."""

    def __init__(self, url: str, options: Mapping[str, Any], remedy: str | None = None) -> None:
        self.process = os.getpid()
        self._lock = threading.Lock()
        self._remedy = remedy or _CHECK
        atomic.load_locks()
        self._secrets = sorted(_secret_words(options), key=len, reverse=True)
        try:
            self.system, self.root = _file_system(url, _with_defaults(url, options))
        except ImportError as error:
            raise missing_extra(f"more packages ({error})", "remote", redacted(url)) from error
        except Exception as error:
            raise self.failure(f"cannot reach {redacted(url)}", error) from None
        _systems[id(self.system)] = self.system
        self.is_plain_http = _is_plain_http(url)
        if url.lower().startswith(("s3://", "s3a://")):
            self.system.retries = 1  # ours are the only ones, or they would multiply

    def call(
        self,
        method: str,
        calls: Sequence[Call],
        verb: str = "read",
        is_cut: Callable[[int, Any], bool] = lambda number, result: False,
    ) -> list[Any]:
        """The result of each call, or the error if that says that the file is missing or refused.

        Other failures are tried again, and then raised. `is_cut` tells a result that ended early.
        """

        def attempt(numbers: list[int]) -> dict[int, Any]:
            done = self._try(method, {number: calls[number] for number in numbers})
            for number, answer in done.items():
                if not isinstance(answer, Exception) and is_cut(number, answer):
                    done[number] = retries.BadReplyError("its replies are cut short")
            return done

        answers = retries.retried(len(calls), attempt)
        for number, answer in sorted(answers.items()):
            if isinstance(answer, OSError) and retries.is_disk_error(answer):
                raise answer
            if retries.is_retryable(answer):
                raise self.failure(f"cannot {verb} {calls[number].where}", answer) from None
        return [answers[number] for number in range(len(calls))]

    def failure(self, problem: str, error: BaseException, is_hidden: bool = False) -> OSError:
        """Our error for a failed request. It drops the cause, which may show secret headers."""
        status = retries.status_of(error)
        reason = f"HTTP {status}" if status else f"{type(error).__name__}: {redacted(error)}"
        if code := retries.code_of(error):
            reason += f" ({code})"
        if retries.is_timeout(error):
            reason = f"no answer in {TIMEOUT_SECONDS} seconds"
        elif pause := retries.retry_after(error):
            reason += f", and the server asks for a wait of {pause:,.0f} seconds"
        for secret in self._secrets:
            reason = reason.replace(secret, "...")
        kind: type[RequestError] = RequestError
        if is_hidden:
            kind = HiddenError
        elif retries.is_refused(error):
            kind = RefusedError
        failure = kind(f"{problem}: {reason}. {self._remedy}")
        failure.reason = reason
        return failure

    def _try(self, method: str, calls: dict[int, Call]) -> dict[int, Any]:
        """The result or error of each call, up to an error after which we back off."""
        done: dict[int, Any] = {}
        waiting = list(reversed(calls.items()))

        def note(number: int, error: Exception) -> None:
            done[number] = error
            if retries.should_back_off(error):
                waiting.clear()

        if not self.system.async_impl:
            while waiting:
                number, (_, arguments, options) = waiting.pop()
                stop_if_abandoned()
                try:
                    with self._lock:  # FTP and its like have one connection, which threads garble
                        done[number] = getattr(self.system, method)(*arguments, **options)
                except Exception as error:
                    note(number, error)
            return done

        import asyncio

        function = getattr(self.system, f"_{method}")

        async def drain() -> None:
            while waiting:
                number, (_, arguments, options) = waiting.pop()
                try:
                    done[number] = await function(*arguments, **options)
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


def _is_plain_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def _file_system(url: str, options: dict[str, Any]) -> tuple[Any, str]:
    if _is_plain_http(url):
        from mnist_store._storage.http import CheckedHTTP

        return CheckedHTTP(**options), url
    from fsspec.core import url_to_fs

    system, root = url_to_fs(url, **options)
    return system, root


def _with_defaults(url: str, options: Mapping[str, Any]) -> dict[str, Any]:
    from fsspec import get_filesystem_class

    protocol = url.partition("://")[0].rpartition("::")[2].lower()
    is_chained = "::" in url.partition("://")[0]
    given = options.get(protocol, {}) if is_chained else options
    # A remembered listing would hide what other processes write.
    full = {"use_listings_cache": False, **given}
    if protocol in ("http", "https"):
        full = _for_http(protocol, full)
    elif protocol in ("s3", "s3a"):
        limits = dict.fromkeys(("connect_timeout", "read_timeout"), TIMEOUT_SECONDS)
        defaults = {**limits, "retries": {"total_max_attempts": 1}}
        full["config_kwargs"] = {**defaults, **full.get("config_kwargs", {})}
    elif not get_filesystem_class(protocol).async_impl:
        full["skip_instance_cache"] = True  # so that our lock guards all use of it
    return {**options, protocol: full} if is_chained else full


def _for_http(protocol: str, given: dict[str, Any]) -> dict[str, Any]:
    from urllib.request import getproxies

    from aiohttp import ClientTimeout

    session = {
        "timeout": ClientTimeout(sock_connect=TIMEOUT_SECONDS, sock_read=TIMEOUT_SECONDS),
        # With this, aiohttp reads the environment for each request. Only a proxy needs it.
        "trust_env": not getproxies().keys().isdisjoint(("http", "https")),
        "requote_redirect_url": False,  # as with `encoded`: a signature covers the exact bytes
        **given.get("client_kwargs", {}),
    }
    has_own_client = "get_client" in given or "connector" in session
    tls = {"ssl": _certificates()} if protocol == "https" and not has_own_client else {}
    return {"encoded": True, **tls, **given, "client_kwargs": session}


@cache
def _certificates() -> Any:
    import ssl

    import certifi

    context = ssl.create_default_context()
    context.load_verify_locations(os.environ.get("REQUESTS_CA_BUNDLE") or certifi.where())
    return context


def _secret_words(options: Any) -> Iterator[str]:
    """Any option may be a secret."""
    if isinstance(options, Mapping):
        for name, value in options.items():
            if name not in _PUBLIC_OPTIONS:
                yield from _secret_words(value)
    elif isinstance(options, str):
        yield from (word for word in options.split() if len(word) > 3)
