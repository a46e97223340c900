"""Short-lived threads. None outlives its call, so forks and abandoned loops leave nothing."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# More than this adds memory and contention for the interpreter lock, not speed.
CORES = min(
    16, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
)


class _Call(Generic[T, R]):
    """One call running on its own thread."""

    def __init__(self, function: Callable[[T], R], item: T) -> None:
        self._function, self._item = function, item
        self._results: list[R] = []
        self._errors: list[BaseException] = []
        self._thread = threading.Thread(target=self._run, name="mnist-store", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        try:
            self._results.append(self._function(self._item))
        except BaseException as error:
            self._errors.append(error)

    def wait(self) -> None:
        if self._thread is not threading.current_thread():
            self._thread.join()

    def result(self) -> R:
        self.wait()
        if self._errors:
            raise self._errors.pop()
        # A forked child inherits the call but not its thread.
        return self._results.pop() if self._results else self._function(self._item)


def ahead(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, with the next result computed in the background while this one is in use."""
    call: _Call[T, R] | None = None
    ready: list[R] = []
    try:
        for item in items:
            if call is None and not ready:
                ready.append(function(item))
                continue
            if call is not None:
                ready.append(call.result())
            call = _Call(function, item)
            yield ready.pop()
        yield from ready if call is None else [call.result()]
    finally:
        if call is not None:
            call.wait()


def each(function: Callable[[T], object], items: Sequence[T], threads: int = CORES) -> None:
    """Call `function` on every item, on several threads. The first error stops the rest."""
    waiting = list(reversed(items))

    def drain(_: None = None) -> None:
        try:
            while True:
                try:
                    item = waiting.pop()
                except IndexError:
                    return
                function(item)
        finally:
            waiting.clear()

    helpers = [_Call(drain, None) for _ in range(min(threads, len(items)) - 1)]
    try:
        drain()
    finally:
        for helper in helpers:
            helper.wait()
    for helper in helpers:
        helper.result()
