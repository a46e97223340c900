"""Time and peak memory at 1, 10 and 135 times the data, each job in a process of its own."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import mnist_store
from benchmarks.data import Data, repeated
from benchmarks.looking import first_images
from mnist_store import augment

SIZES = (1, 10, 135)
_EPOCH = "assert all(mnist_store.open({})['train'].batches(256, shuffle={!r}))"
_JOBS = {
    "Open, read one image": "mnist_store.open(idx)['train'][-1]",
    "Epoch in order": _EPOCH.format("idx", False),
    "Block-shuffled epoch": _EPOCH.format("idx", "block"),
    "Fully shuffled epoch": _EPOCH.format("idx", True),
    "Rotated and normalized epoch": """
train, turn = mnist_store.open(idx)['train'], mnist_store.augment.RandomAffine(15)
assert all(train.normalize().batches(256, shuffle='block', augment=turn))""",
    "Convert to Zarr": "mnist_store.convert(idx, archive)",
    "Block-shuffled epoch from Zarr": _EPOCH.format("archive", "block"),
    "Verify Zarr": "assert mnist_store.verify(archive).ok",
    "Verify IDX": "assert mnist_store.verify(idx).ok",
    "Stats": "mnist_store.open(idx)['train'].stats()",
    "Audit, where every image has copies": "mnist_store.audit(idx)",
    "Fingerprint": "mnist_store.open(idx)['train'].fingerprint()",
    "Diff": "assert not mnist_store.diff(idx, archive)",
    "Append 1,000 rows": """with mnist_store.edit(archive) as splits:
    splits['train'] = mnist_store.concat([splits['train'], splits['train'].select(slice(1000))])""",
    "First open of .gz": "mnist_store.open(packed)",
}
_PROGRAM = """
import sys, threading, time, mnist_store, mnist_store.augment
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
            columns.append([*cells, _deep_audit(data, times), f"{first_images(idx):.2f} s"])
    yield "| Job | " + " | ".join(f"{times}x ({times * 60_000:,} images)" for times in SIZES) + " |"
    yield "|---" * (1 + len(SIZES)) + "|"
    titles = [*_JOBS, "Deep audit, of warped digits", "The browser's first images"]
    for title, *cells in zip(titles, *columns, strict=True):
        yield f"| {title} | {' | '.join(cells)} |"


def _deep_audit(data: Data, times: int) -> str:
    """Each repeat is warped anew, as exact copies would be set aside before the search."""
    if times > 10:
        return "not run"
    warp = augment.RandomAffine(20, (0.1, 0.1), (0.8, 1.2), 10, "bilinear")
    loader = mnist_store.open(data.folder)["train"].batches(60_000, augment=warp)
    parts = [mnist_store.Dataset.from_arrays(*batch) for batch in islice(loader.repeat(), times)]
    with tempfile.TemporaryDirectory(dir=data.root) as folder:
        mnist_store.convert(mnist_store.concat(parts), warped := Path(folder, "warped"), to="idx")
        return _measure("mnist_store.audit(idx, deep=True)", warped, warped, warped)


def _measure(job: str, *paths: Path) -> str:
    output = subprocess.check_output([sys.executable, "-c", _PROGRAM.format(job), *paths])
    seconds, resident, own = map(float, output.split())
    return f"{seconds:.3g} s, {resident:,.0f} MB" + f" ({own:.0f} its own)" * (resident > own + 100)
