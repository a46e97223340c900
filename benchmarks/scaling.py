"""Time and peak memory at 1, 10 and 135 times the data, each job in a process of its own."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.data import Data, repeated
from benchmarks.looking import first_images

SIZES = (1, 10, 135)
_EPOCH = "assert all(mnist_store.open({})['train'].batches(256, shuffle={!r}))"
_JOBS = {
    "Open, read one image": "mnist_store.open(idx)['train'][-1]",
    "Epoch in order": _EPOCH.format("idx", False),
    "Block-shuffled epoch": _EPOCH.format("idx", "block"),
    "Fully shuffled epoch": _EPOCH.format("idx", True),
    "Convert to Zarr": "mnist_store.convert(idx, archive)",
    "Block-shuffled epoch from Zarr": _EPOCH.format("archive", "block"),
    "Verify Zarr": "assert mnist_store.verify(archive).ok",
    "Verify IDX": "assert mnist_store.verify(idx).ok",
    "Stats": "mnist_store.open(idx)['train'].stats()",
    "Audit, where every image has copies": "mnist_store.audit(idx)",
    "Append 1,000 rows": """with mnist_store.edit(archive) as splits:
    splits['train'] = mnist_store.concat([splits['train'], splits['train'].select(slice(1000))])""",
    "First open of .gz": "mnist_store.open(packed)",
}
_PROGRAM = """
import sys, threading, time, mnist_store
idx, packed, archive = sys.argv[1:]

def megabytes(field):
    return int(open("/proc/self/status").read().split(field + ":")[1].split()[0]) * 1024 / 1e6

def watch():
    while True:
        own.append(megabytes("RssAnon"))
        time.sleep(0.02)

own = []
threading.Thread(target=watch, daemon=True).start()
start = time.perf_counter()
{}
print(time.perf_counter() - start, megabytes("VmHWM"), max(*own, megabytes("RssAnon")))
"""


def table(data: Data) -> Iterator[str]:
    columns = []
    for times in SIZES:
        with repeated(data, times) as idx, repeated(data, times, ".gz") as packed:
            cells = [_measure(job, idx, packed, packed / ".a.zarr") for job in _JOBS.values()]
            columns.append([*cells, f"{first_images(idx):.2f} s"])
    yield "| Job | " + " | ".join(f"{times}x ({times * 60_000:,} images)" for times in SIZES) + " |"
    yield "|---" * (1 + len(SIZES)) + "|"
    for title, *cells in zip([*_JOBS, "The browser's first images"], *columns, strict=True):
        yield f"| {title} | {' | '.join(cells)} |"


def _measure(job: str, *paths: Path) -> str:
    output = subprocess.check_output([sys.executable, "-c", _PROGRAM.format(job), *paths])
    seconds, resident, own = map(float, output.split())
    return f"{seconds:.3g} s, {resident:,.0f} MB" + f" ({own:.0f} its own)" * (resident > own + 100)
