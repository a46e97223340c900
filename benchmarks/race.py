"""Contestants in turns, the same values from each, and the median."""

import gc
import math
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

US = "mnist-store"
BATCH = 256
_ROUNDS = 21


class Result(NamedTuple):
    job: str
    unit: str
    figures: dict[str, float]
    targets: dict[str, tuple[float, float | None]]
    """The floor and the aim against a peer."""

    def against_best(self, peers: Iterable[str], floor: float, aim: float | None) -> "Result":
        """With a target against whichever of these peers is the fastest."""
        return self._replace(targets=self.targets | {min(peers, key=self.ratio): (floor, aim)})

    def ratio(self, peer: str) -> float:
        """Above 1, we win."""
        ours, theirs = self.figures[US], self.figures[peer]
        if self.unit.endswith(("/s", "%")):
            return ours / theirs if theirs else math.inf
        return theirs / ours


def race(
    contestants: Mapping[str, Any],
    check: Callable[[Any], None],
    *,
    finish: Callable[[Any], object] = lambda result: None,
    before: Callable[[], object] = lambda: None,
    calls: int = 1,
    seconds_each: float = 4,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """Median seconds of each. A list stands for several settings, of which the best counts."""
    runs = [
        (name, run, [])
        for name, settings in contestants.items()
        for run in (settings if isinstance(settings, list) else [settings])
    ]
    for _, run, _ in runs:
        before()
        check(run())
    gc.collect()
    gc.freeze()  # or a collection would charge one contestant for the others' imports
    for turn in range(_ROUNDS):
        for _, run, times in runs:
            if sum(times) < (seconds_each if turn >= 3 else 2 * seconds_each):
                before()
                start = clock()
                for _ in range(calls):
                    finish(run())
                times.append(clock() - start)
    return {
        name: min(statistics.median(times) for runner, _, times in runs if runner == name) / calls
        for name in contestants
    }


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """For races by CPU time, in which the spinning of PyTorch's idle threads would count."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def rates(
    contestants: Mapping[str, Callable[[], int]],
    clock: Callable[[], float],
    turns: int,
    before: Callable[[], object] = lambda: None,
) -> dict[str, float]:
    """The median count a second of each, for contestants that say how much they have done."""
    found: dict[str, list[float]] = {name: [] for name in contestants}
    gc.collect()
    gc.freeze()
    for _ in range(turns):
        for name, run in contestants.items():
            before()
            start = clock()
            count = run()
            found[name].append(count / (clock() - start))
    gc.unfreeze()
    return {name: statistics.median(own) for name, own in found.items()}


def exhaust(batches: Iterable[Any]) -> None:
    deque(batches, maxlen=1)


def same_rows_as(images: np.ndarray, labels: np.ndarray) -> Callable[[Iterable[Any]], None]:
    """A check that batches hold exactly these rows with these labels, in any order."""

    def fingerprint(batches: Iterable[Any]) -> list[tuple[int, int]]:
        return sorted(
            (hash(image.tobytes()), label)
            for x, y in batches
            for image, label in zip(np.asarray(x), np.asarray(y).tolist(), strict=True)
        )

    expected = fingerprint([(images, labels)])

    def check(batches: Iterable[Any]) -> None:
        assert fingerprint(batches) == expected, "a contestant gave other values"

    return check


def scaled(seconds: Mapping[str, float], factor: float) -> dict[str, float]:
    return {name: value * factor for name, value in seconds.items()}
