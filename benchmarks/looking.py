"""The audit, and the browser's first images."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import mnist_store
from benchmarks.data import Data
from benchmarks.race import BATCH, US, Result, race, scaled
from tests.support.browser import chromium

_READING = "reading it in order"


def results(data: Data) -> Iterator[Result]:
    train = mnist_store.open(data.folder)["train"]
    contestants = {
        US: lambda: sum(map(len, mnist_store.audit(train).distinct.values())),
        _READING: lambda: sum(len(batch.labels) for batch in train.batches(BATCH)),
    }

    def check(rows: int) -> None:
        assert rows == len(train)

    yield Result("Audit", "ms", scaled(race(contestants, check), 1e3), {_READING: (0.2, 0.7)})


def first_images(source: Path) -> float:
    """Seconds from asking for the page until every image in sight is drawn, on a fresh server."""
    times = []
    with chromium() as browser:
        for _ in range(3):
            with mnist_store.browse(source) as viewer:
                page = browser.new_page(viewport={"width": 1440, "height": 900})
                start = time.perf_counter()
                page.goto(viewer.url)
                page.wait_for_function("() => canvas.dataset.end > 0 && grid.ariaBusy == 'false'")
                times.append(time.perf_counter() - start)
                page.close()
    return statistics.median(times)
