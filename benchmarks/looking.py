"""The audit, `diff` and `fingerprint`, and the browser's first images."""

import statistics
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import mnist_store
from benchmarks.data import Data
from benchmarks.race import BATCH, US, Result, race, scaled
from tests.support.browser import launched

_READING = "reading it in order"


def results(data: Data) -> Iterator[Result]:
    train = mnist_store.open(data.folder)["train"]
    images, labels = data.arrays()
    changed = mnist_store.Dataset.from_arrays(images[1:], labels[1:])
    copy = mnist_store.Dataset.from_arrays(images, labels)

    def read(*datasets: mnist_store.Dataset) -> bool:
        counts = [sum(len(batch.labels) for batch in one.batches(BATCH)) for one in datasets]
        return counts == list(map(len, datasets))

    def audit() -> bool:
        return sum(map(len, mnist_store.audit(train).distinct.values())) == len(train)

    def check(is_right: bool) -> None:
        assert is_right

    expected = copy.fingerprint()
    for job, run, datasets in (
        ("Audit", audit, [train]),
        ("Diff", lambda: "1 removed" in str(mnist_store.diff(train, changed)), [train, changed]),
        ("Fingerprint", lambda: train.fingerprint() == expected, [train]),
    ):
        seconds = race({US: run, _READING: partial(read, *datasets)}, check)
        yield Result(job, "ms", scaled(seconds, 1e3), {_READING: (0.2, 0.7)})


def first_images(source: Path) -> float:
    """Seconds from asking for the page until every image in sight is drawn, on a fresh server."""
    times = []
    with launched() as browser:
        for _ in range(3):
            with mnist_store.browse(source) as viewer:
                page = browser.new_page(viewport={"width": 1440, "height": 900})
                start = time.perf_counter()
                page.goto(viewer.url)
                page.wait_for_function("() => canvas.dataset.end > 0 && grid.ariaBusy == 'false'")
                times.append(time.perf_counter() - start)
                page.close()
    return statistics.median(times)
