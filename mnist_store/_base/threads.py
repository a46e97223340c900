"""Short-lived threads. None outlives its call, so forks and abandoned loops leave nothing."""

import contextvars
import math
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_THREAD_NAME = "mnist-store"
_VARIABLE = "MNIST_STORE_THREADS"
# More than this adds memory and contention for the interpreter lock, not speed.
_MOST_THREADS = 16
_abandoned = contextvars.ContextVar[threading.Event | None]("abandoned", default=None)


class _AbandonedError(Exception):
    """Ends work whose result nobody waits for any more."""


def cores() -> int:
    """How many threads should compute at once."""
    worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    if worker_info is not None and worker_info() is not None:
        return 1  # its `DataLoader` already runs a process on each core
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return capped(min(allowed or 1, _container_cpus()))


def capped(threads: int) -> int:
    """So many threads, or fewer if the user's setting says so."""
    setting = os.environ.get(_VARIABLE, "").strip() or str(_MOST_THREADS)
    if not setting.isdecimal() or not int(setting):
        raise ValueError(f"{_VARIABLE} is {setting!r}. Set it to a number of threads, 1 or more.")
    return min(threads, int(setting))


@cache
def _container_cpus() -> int:
    """A container may see every CPU of its host and yet have the time of only a few."""
    try:
        with open("/sys/fs/cgroup/cpu.max") as file:
            quota, period = file.read().split()
        return math.ceil(int(quota) / int(period))
    except (OSError, ValueError):
        return sys.maxsize


def is_helper_thread() -> bool:
    """Whether `ahead` or `each` started the current thread."""
    return threading.current_thread().name == _THREAD_NAME


def stop_if_abandoned() -> None:
    """Long jobs call this now and then, so that leaving a loop does not wait for them."""
    if (event := _abandoned.get()) is not None and event.is_set():
        raise _AbandonedError


class _Call(Generic[T, R]):
    """One call running on its own thread."""

    def __init__(self, function: Callable[[T], R], item: T) -> None:
        self._function, self._item = function, item
        self._results: list[R] = []
        self._errors: list[BaseException] = []
        self._thread = threading.Thread(
            target=contextvars.copy_context().run,
            args=(self._run,),
            name=_THREAD_NAME,
            daemon=True,
        )

    def start(self) -> None:
        self._thread.start()

    def _run(self) -> None:
        try:
            self._results.append(self._function(self._item))
        except BaseException as error:
            self._errors.append(error)

    def wait(self) -> None:
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join()
        # This weak set would run Python code as the thread is freed, and lose a Ctrl-C there.
        getattr(threading, "_dangling", set()).discard(self._thread)

    def close(self) -> None:
        """Wait, and drop any error: its traceback would keep the data alive in a cycle."""
        self.wait()
        self._errors.clear()

    def result(self) -> R:
        self.wait()
        if self._errors:
            raise self._errors.pop()
        # A forked child inherits the call but not its thread.
        return self._results.pop() if self._results else self._function(self._item)


def ahead(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, with the next result computed in the background while this one is in use."""
    if capped(2) == 1:
        yield from map(function, items)
        return
    abandoned = threading.Event()

    def in_background(item: T) -> R:
        _abandoned.set(abandoned)
        return function(item)

    call: _Call[T, R] | None = None
    ready: list[R] = []
    try:
        for item in items:
            if call is None and not ready:
                ready.append(function(item))
                continue
            if call is not None:
                ready.append(call.result())
            call = _Call(in_background, item)
            call.start()
            yield ready.pop()
        if call is not None:
            ready.append(call.result())
            yield ready.pop()
        else:
            yield from ready
    finally:
        abandoned.set()
        if call is not None:
            call.close()


def each(function: Callable[[T], object], items: Sequence[T], threads: int | None = None) -> None:
    """Call `function` on every item, on several threads. The first error stops the rest."""
    waiting = list(reversed(items))

    def drain(_: None = None) -> None:
        try:
            while True:
                try:
                    item = waiting.pop()
                except IndexError:
                    return
                stop_if_abandoned()
                function(item)
        finally:
            waiting.clear()

    if len(items) < 2:
        count = 1
    else:
        allowed = cores() if threads is None else capped(threads)
        count = min(len(items), allowed)
    helpers = [_Call(drain, None) for _ in range(count - 1)]
    try:
        for helper in helpers:
            helper.start()
        drain()
        for helper in helpers:
            helper.result()
    finally:
        waiting.clear()  # also after a Ctrl-C while a helper was starting
        for helper in helpers:
            helper.close()
